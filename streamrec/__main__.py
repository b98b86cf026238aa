"""`python -m streamrec` is the `streamrec` command."""

from importlib import import_module

if __name__ == "__main__":
    import_module("streamrec.pipelines.cli.main").main()

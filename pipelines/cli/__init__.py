"""The `streamrec` command."""

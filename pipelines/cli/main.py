"""The `streamrec` command. It imports neither Dask nor numba until a command needs them."""

import pkgutil
import signal
import sys
from importlib import import_module
from io import TextIOWrapper
from typing import Annotated

import typer

from streamrec import __version__
from streamrec.errors import StreamrecError
from streamrec.pipelines.cli import commands
from streamrec.pipelines.terminal import note, say
from streamrec.systems import check_system

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for _module in pkgutil.iter_modules(commands.__path__):
    _command = getattr(import_module(f"{commands.__name__}.{_module.name}"), _module.name)
    app.command(short_help=_command.__doc__)(_command)  # or the list of commands cuts it short


@app.callback(invoke_without_command=True)
def _options(
    version: Annotated[bool, typer.Option("--version", help="Print the version and exit.")] = False,
) -> None:
    """Learn a recommender from a shop's transaction log, and serve it."""
    if version:
        say(f"streamrec {__version__}")
        raise typer.Exit


def main() -> None:
    """Run a command. A user's mistake ends it with one message and status 1."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that it tidies up, as after Ctrl-C
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        check_system()
        app(prog_name="streamrec")
    except (StreamrecError, OSError) as error:
        note(f"error: {error}")
        sys.exit(1)

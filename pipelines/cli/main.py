"""The `streamrec` command. It imports neither Dask nor numba until a command needs them."""

import pkgutil
import signal
import sys
from importlib import import_module
from inspect import getmembers, getmodule, isfunction
from io import TextIOWrapper
from typing import Annotated

import typer

from streamrec import __version__
from streamrec.errors import StreamrecError
from streamrec.pipelines.cli import commands
from streamrec.pipelines.cli.commands import lists
from streamrec.pipelines.cli.startup import collect_seldom, do_without_pandas, share_one_heap
from streamrec.pipelines.terminal import note, say
from streamrec.systems import check_system

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
_COMMANDS = {
    name: command
    for _, module, _ in pkgutil.iter_modules(commands.__path__, f"{commands.__name__}.")
    for name, command in getmembers(import_module(module), isfunction)
    if command.__module__ == module and not name.startswith("_")
}
for _, _command in sorted(_COMMANDS.items()):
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
        collect_seldom()
        share_one_heap()
        if sys.argv[1:] and getmodule(_COMMANDS.get(sys.argv[1])) is lists:
            do_without_pandas()
        app(prog_name="streamrec")
    except (StreamrecError, OSError) as error:
        note(f"error: {error}")
        sys.exit(1)

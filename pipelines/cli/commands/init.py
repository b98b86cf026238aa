import shlex
from pathlib import Path
from typing import Annotated

import typer

from streamrec.pipelines import terminal

Column = Annotated[str | None, typer.Option(metavar="COLUMN", help="Name this column yourself.")]


def init(
    log: Annotated[str, typer.Argument(metavar="LOG", help="The log: a file, folder, glob or URL.")],
    items: Annotated[str | None, typer.Option(metavar="FILE", help="The catalogue.")] = None,
    out: Annotated[Path, typer.Option(metavar="CONFIG", help="The file to write.")] = Path("streamrec.toml"),
    user: Column = None,
    item: Column = None,
    time: Column = None,
    encoding: Annotated[str, typer.Option(metavar="NAME", help="That of text files.")] = "utf-8",
    force: Annotated[bool, typer.Option("--force", help="Replace CONFIG if it exists.")] = False,
) -> None:
    """Look at a sample of a log, and write a settings file for it."""
    from streamrec.pipelines.cli.init.proposals import propose, write_new

    given = {role: name for role, name in {"user": user, "item": item, "time": time}.items() if name}
    proposal = propose(log, items, out, encoding, given)
    write_new(out, proposal.text(), force)
    terminal.out.print(terminal.table(["setting", "column", "values", "or perhaps"], proposal.rows()))
    for doubt in proposal.doubts():
        terminal.say(doubt)
    terminal.say(f"\nWrote {out}. Check it, then run: streamrec fit {shlex.quote(str(out))}")

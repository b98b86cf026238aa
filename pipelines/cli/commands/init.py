import shlex
from pathlib import Path
from typing import Annotated

import typer

from streamrec.pipelines import terminal

Column = Annotated[str | None, typer.Option(metavar="COLUMN", help="Name this column yourself.")]


def init(
    log: Annotated[str, typer.Argument(metavar="LOG", help="The log: a file, folder, glob or URL.")],
    items: Annotated[str | None, typer.Option(metavar="FILE", help="The catalogue.")] = None,
    users: Annotated[str | None, typer.Option(metavar="FILE", help="The table of users.")] = None,
    join: Annotated[
        list[str] | None, typer.Option(metavar="FILE", help="A table to join, such as the lines' orders.")
    ] = None,
    columns: Annotated[
        str | None, typer.Option(metavar="A,B,C", help="The names of the columns, if LOG has no header.")
    ] = None,
    out: Annotated[Path, typer.Option(metavar="CONFIG", help="The file to write.")] = Path("streamrec.toml"),
    user: Column = None,
    item: Column = None,
    time: Column = None,
    encoding: Annotated[str, typer.Option(metavar="NAME", help="That of text files.")] = "utf-8",
    force: Annotated[bool, typer.Option("--force", help="Replace CONFIG if it exists.")] = False,
) -> None:
    """Look at a sample of a log, and write a settings file for it."""
    from streamrec.pipelines.cli.init.proposals import propose
    from streamrec.pipelines.cli.init.settings_file import write_new

    given = {role: name for role, name in {"user": user, "item": item, "time": time}.items() if name}
    header = [name.strip() for name in columns.split(",")] if columns else []
    proposal = propose(
        log, out, given, items=items, users=users, joins=join or (), columns=header, encoding=encoding
    )
    write_new(out, proposal.text(), force)
    terminal.out.print(terminal.table(["setting", "column", "values", "or perhaps"], proposal.rows()))
    terminal.say("\n".join(["", *proposal.sentences()]))
    terminal.say(f"\nWrote {out}. Check it, then run: streamrec fit {shlex.quote(str(out))}")

from typing import Annotated

import typer

from streamrec.pipelines.cli.options import AsJson, StoreLocation
from streamrec.pipelines.terminal import plain, say_json

Rejected = Annotated[bool, typer.Option("--rejected", help="List the rejected rows instead, one a line.")]


def info(store: StoreLocation, as_json: AsJson = False, rejected: Rejected = False) -> None:
    """Show what a store holds, its forests, and the versions that it keeps."""
    from streamrec.pipelines.cli.overview import overview, rejected_rows, show_overview
    from streamrec.storage import Commit, Store

    opened = Store(store)

    def show(head: Commit) -> None:
        if rejected and as_json:
            for row in rejected_rows(opened, head):
                say_json(row)
        elif rejected:
            for row in rejected_rows(opened, head):
                print(plain("{file}:{line}: {reason}: {row}".format(**row)).replace("\n", r"\n"))
        elif as_json:
            say_json(overview(opened, head))
        else:
            show_overview(opened, head)

    opened.with_head(show)

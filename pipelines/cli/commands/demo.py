from pathlib import Path
from typing import Annotated

import typer

from streamrec.pipelines.cli.options import Scheduler


def demo(
    user: Annotated[
        str | None, typer.Option(metavar="ID", help="A household. Default: one of median activity.")
    ] = None,
    store: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Keep the store in this new folder.")
    ] = None,
    scheduler: Scheduler = None,
) -> None:
    """Learn a real grocery log, and show a household's home page, a product page and a cart."""
    from streamrec.pipelines.cli.demonstration import demonstrate

    demonstrate(user, store, scheduler)

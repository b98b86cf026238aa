"""Arguments that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from streamrec.settings import Settings


def store_and_shelves(target: str) -> tuple[str, "Settings | None"]:
    """The store that an argument names, and its settings file, whose shelves stand in for the stored ones."""
    from streamrec.settings import read_settings

    if not target.endswith(".toml"):
        return target, None
    settings = read_settings(target)
    return settings.store, settings


Config = Annotated[Path, typer.Argument(metavar="CONFIG", help="The settings file.")]
_STORE: dict[str, Any] = {"metavar": "STORE", "help": "A folder or s3://bucket/prefix, or its settings file."}
StoreLocation = Annotated[str, typer.Argument(**_STORE, callback=lambda target: store_and_shelves(target)[0])]
StoreOrConfig = Annotated[str, typer.Argument(**_STORE)]  # for `store_and_shelves`
Shelf = Annotated[str | None, typer.Option(metavar="NAME", help="Start from this shelf of the settings.")]
UserFile = Annotated[
    str | None,
    typer.Option(metavar="FILE", help="Only these users: one id a line, or a table with their column."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Scheduler = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", help="A Dask scheduler. Default: a local cluster on loopback."),
]

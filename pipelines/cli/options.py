"""Arguments that several commands share."""

from pathlib import Path
from typing import Annotated

import typer


def _store(target: str) -> str:
    from streamrec.settings import read_settings

    return read_settings(target).store if target.endswith(".toml") else target


Config = Annotated[Path, typer.Argument(metavar="CONFIG", help="The settings file.")]
StoreLocation = Annotated[
    str,
    typer.Argument(
        metavar="STORE", help="A folder or s3://bucket/prefix, or its settings file.", callback=_store
    ),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Length = Annotated[int, typer.Option("-n", help="How many items a list holds.")]
Scheduler = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", help="A Dask scheduler. Default: a local cluster on loopback."),
]

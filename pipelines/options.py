"""Arguments that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

Config = Annotated[Path, typer.Argument(metavar="CONFIG", help="The settings file.")]
StoreLocation = Annotated[
    str, typer.Argument(metavar="STORE", help="A store's folder, or s3://bucket/prefix.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Length = Annotated[int, typer.Option("-n", help="How many items a list holds.")]
Scheduler = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", help="A Dask scheduler. Default: a local cluster on loopback."),
]

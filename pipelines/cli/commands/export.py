from typing import Annotated

import typer

from streamrec.pipelines.cli.options import Length, Scheduler, StoreLocation
from streamrec.pipelines.terminal import say


def export(
    store: StoreLocation,
    out: Annotated[str, typer.Argument(metavar="OUT.parquet", help="The file to write.")],
    n: Length = 10,
    exclude_seen: Annotated[bool, typer.Option("--exclude-seen", help="Only items new to the user.")] = False,
    scheduler: Scheduler = None,
) -> None:
    """Write every user's list to a Parquet file with the columns user, rank, item and score."""
    from streamrec.pipelines.exporting import export_lists

    done = export_lists(store, out, n, exclude_seen, scheduler=scheduler, processes=True, quiet=False)
    say(f"Wrote {done.rows:,} rows for {done.users:,} users of version {done.version} to {out}.")

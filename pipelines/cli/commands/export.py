from typing import Annotated, Any

import typer

from streamrec.errors import InputError
from streamrec.pipelines.cli.lists import RULES, with_options
from streamrec.pipelines.cli.options import Scheduler, Shelf, StoreOrConfig, UserFile, store_and_shelves
from streamrec.pipelines.terminal import say


@with_options(*RULES, "only_bought")
def export(
    store: StoreOrConfig,
    out: Annotated[str, typer.Argument(metavar="OUT.parquet", help="The file to write.")],
    users: UserFile = None,
    shelf: Shelf = None,
    events: Annotated[bool, typer.Option("--events", help="Write the stored events, and no lists.")] = False,
    record: Annotated[bool, typer.Option("--record", help="These lists count as shown.")] = False,
    scheduler: Scheduler = None,
    **given: Any,
) -> None:
    """Write users' lists to a Parquet file with the columns user, rank, item, score, name and fields."""
    from streamrec.pipelines.exporting import Cluster, export_events, export_lists

    store, file = store_and_shelves(store)
    shelves = file.shelves if file else None
    if events and (users or shelf or record or given):
        raise InputError("--events writes every event, so it takes none of the options for lists.")
    cluster = Cluster(scheduler=scheduler, processes=True, quiet=False)
    if events:
        done = export_events(store, out)
    else:
        done = export_lists(store, out, users, shelves, cluster, record, shelf=shelf, **given)
    say(f"Wrote {done.rows:,} rows for {done.users:,} users of version {done.version} to {out}.")
    if record:
        say("They count as shown once `fit` or `watch` has next committed.")

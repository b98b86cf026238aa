from typing import Annotated, Any

import typer

from streamrec.pipelines.cli.lists import with_options
from streamrec.pipelines.cli.options import AsJson, Scheduler, StoreLocation, UserFile
from streamrec.pipelines.terminal import out, say, say_json, table


@with_options("exclude_seen")
def audience(
    store: StoreLocation,
    item: Annotated[str, typer.Argument(metavar="ITEM", help="An item's id.")],
    n: Annotated[int, typer.Option("-n", metavar="COUNT", help="How many users to name.")] = 1000,
    users: UserFile = None,
    file: Annotated[str | None, typer.Option("--out", metavar="OUT.parquet", help="Write a file.")] = None,
    as_json: AsJson = False,
    scheduler: Scheduler = None,
    **given: Any,
) -> None:
    """Name the users who are likeliest to take an item."""
    from streamrec.pipelines.exporting import Cluster, find_audience

    cluster = Cluster(scheduler=scheduler, processes=True, quiet=False)
    found = find_audience(store, item, n, users, file, cluster, **given)
    if as_json:
        say_json(found.to_dict("list"))
    elif file:
        say(f"Wrote {len(found):,} users to {file}.")
    else:
        out.print(table(["", "user", "score"], zip(found["rank"], found["user"], found["score"].round(3))))

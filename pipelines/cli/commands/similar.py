from typing import Annotated

import typer

from streamrec.pipelines.cli.options import AsJson, Length, StoreLocation
from streamrec.pipelines.terminal import out, ranking_table, say_json


def similar(
    store: StoreLocation,
    item: Annotated[str, typer.Argument(metavar="ITEM", help="An item's id.")],
    n: Length = 10,
    as_json: AsJson = False,
) -> None:
    """Print the items most often taken with an item."""
    from streamrec.storage.loading import load

    top = load(store).similar(item, n)
    if as_json:
        say_json(top.to_json())
    else:
        out.print(ranking_table(top))

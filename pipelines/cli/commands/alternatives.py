from typing import Annotated, Any

import typer

from streamrec.pipelines.cli.lists import RULES, show, with_options
from streamrec.pipelines.cli.options import AsJson, StoreLocation


@with_options("user", *RULES)
def alternatives(
    store: StoreLocation,
    items: Annotated[list[str], typer.Argument(metavar="ITEM...", help="One item, or a cart.")],
    as_json: AsJson = False,
    **given: Any,
) -> None:
    """Print what could stand in an item's place."""
    from streamrec.storage.loading import load

    show(load(store).alternatives(items, **given), as_json)

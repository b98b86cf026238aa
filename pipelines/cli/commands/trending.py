from typing import Annotated, Any

import typer

from streamrec.pipelines.cli.lists import RULES, show, with_options
from streamrec.pipelines.cli.options import AsJson, StoreLocation


@with_options(*RULES)
def trending(
    store: StoreLocation,
    over: Annotated[str, typer.Option(metavar="SPAN", help="hours, days or weeks.")] = "days",
    as_json: AsJson = False,
    **given: Any,
) -> None:
    """Print what sells most now."""
    from streamrec.storage.loading import load

    show(load(store).trending(over=over, **given), as_json)

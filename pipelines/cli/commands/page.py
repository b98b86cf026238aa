from typing import Annotated, Any

import typer

from streamrec.pipelines.cli.lists import RULES, open_with_shelves, show, with_options
from streamrec.pipelines.cli.options import AsJson, StoreOrConfig
from streamrec.pipelines.terminal import say, say_json


@with_options("user", "context", *RULES)
def page(
    store: StoreOrConfig,
    shelves: Annotated[list[str], typer.Argument(metavar="SHELF...", help="Names from the settings.")],
    as_json: AsJson = False,
    **given: Any,
) -> None:
    """Print several shelves, with no item twice. An experiment does not record this."""
    lists = open_with_shelves(store, given).page(given.pop("user", None), shelves, record=False, **given)
    if as_json:
        say_json({"shelves": {name: top.to_json() for name, top in lists.items()}})
        return
    for name, top in lists.items():
        say(f"[{name}]" + f" arm {top.arm}" * (top.arm is not None))
        if top.items or top.arm is None:
            show(top, as_json)

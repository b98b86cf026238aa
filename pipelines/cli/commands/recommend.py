from typing import Annotated, Any

import typer

from streamrec.pipelines.cli.lists import HISTORY, RULES, open_with_shelves, show, with_options
from streamrec.pipelines.cli.options import AsJson, Shelf, StoreOrConfig
from streamrec.pipelines.terminal import say_json


@with_options("user", "context", *RULES, *HISTORY, "repeat_context")
def recommend(
    store: StoreOrConfig,
    shelf: Shelf = None,
    explain: Annotated[bool, typer.Option("--explain", help="Give the reasons for each item.")] = False,
    as_json: AsJson = False,
    **given: Any,
) -> None:
    """Print the best items for a user."""
    model, user = open_with_shelves(store, given), given.pop("user", None)
    top = (
        model.recommend(user, **given)
        if shelf is None
        else model.page(user, [shelf], record=False, **given)[shelf]
    )
    own = model.shelves[shelf].get("boost", []) if shelf else []
    boost = [*([own] if isinstance(own, dict) else own), *given.get("boost", ())]
    explanations = [
        model.explain(user, item, context=given.get("context"), boost=boost) for item in top.items if explain
    ]
    if as_json and explain:
        say_json(top.to_json() | {"explanations": [one.parts for one in explanations]})
    else:
        show(top, as_json, ["; ".join(one.reasons()) for one in explanations])

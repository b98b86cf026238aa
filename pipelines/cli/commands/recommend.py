from typing import Annotated

import typer

from streamrec.errors import RequestError
from streamrec.pipelines.cli.options import AsJson, Length, StoreLocation
from streamrec.pipelines.terminal import note, out, ranking_table, say_json


def recommend(
    store: StoreLocation,
    user: Annotated[
        str | None, typer.Option(metavar="ID", help="Whom the list is for. Default: a guest.")
    ] = None,
    n: Length = 10,
    context: Annotated[
        list[str] | None, typer.Option(metavar="ITEM", help="An item just viewed or in the cart; may repeat.")
    ] = None,
    exclude_seen: Annotated[bool, typer.Option("--exclude-seen", help="Only items new to the user.")] = False,
    where: Annotated[
        list[str] | None, typer.Option(metavar="ATTRIBUTE=VALUE", help="Only such items; may repeat.")
    ] = None,
    explain: Annotated[bool, typer.Option("--explain", help="Give the reasons for each item.")] = False,
    as_json: AsJson = False,
) -> None:
    """Print the best items for a user."""
    wanted: dict[str, list[str]] = {}
    for condition in where or ():
        attribute, equals, value = condition.partition("=")
        if not equals:
            raise RequestError("--where", f"expected ATTRIBUTE=VALUE, not {condition!r}.")
        wanted.setdefault(attribute.strip(), []).append(value)

    from streamrec.lists.visits import known_items
    from streamrec.storage.loading import load

    model = load(store)
    top = model.recommend(user, n, context=context, exclude_seen=exclude_seen, where=wanted)
    explanations = [model.explain(user, item, context=context) for item in top.items if explain]
    if as_json:
        say_json(top.to_json() | ({"explanations": [one.parts for one in explanations]} if explain else {}))
        return
    if top.guest and user is not None:
        note(f"The store has no user {user!r}, so this is a guest's list.")
    for item in context or ():
        if not known_items(model.ranker.catalogue, [item]).size:
            note(f"The store has no item {item!r}, so the context leaves it out.")
    if top.items:
        out.print(ranking_table(top, ["; ".join(one.reasons()) for one in explanations]))
    else:
        note("No available item passes the filters.")

"""The commands that print lists from a store."""

from typing import Annotated, Any

import typer

import streamrec
from streamrec.pipelines.cli.lists import RULES, open_with_shelves, show, with_options
from streamrec.pipelines.cli.options import AsJson, Shelf, StoreLocation, StoreOrConfig
from streamrec.pipelines.terminal import say, say_json

Items = Annotated[list[str], typer.Argument(metavar="ITEM...", help="One item, or a cart.")]


@with_options("user", "visitor", "context", *RULES, "only_bought", "repeat_context")
def recommend(
    store: StoreOrConfig,
    shelf: Shelf = None,
    explain: Annotated[bool, typer.Option("--explain", help="Give the reasons for each item.")] = False,
    as_json: AsJson = False,
    **given: Any,
) -> None:
    """Print the best items for a user."""
    model = open_with_shelves(store, given)
    user = given.pop("user", None)
    boost = given.get("boost", [])
    if shelf is None:
        top = model.recommend(user, **given)
    else:
        top = model.page(user, [shelf], record=False, **given)[shelf]
        own = model.shelves[shelf].get("boost", [])
        boost = [own, *boost] if isinstance(own, dict) else [*own, *boost]
    visit: dict[str, Any] = {name: given.get(name) for name in ("visitor", "context", "at")}
    explanations = [model.explain(user, item, boost=boost, **visit) for item in top.items if explain]
    if as_json and explain:
        say_json(top.to_json() | {"explanations": [one.parts for one in explanations]})
    else:
        show(top, as_json, ["; ".join(one.reasons()) for one in explanations])


@with_options("user", "visitor", "context", *RULES)
def page(
    store: StoreOrConfig,
    shelves: Annotated[list[str], typer.Argument(metavar="SHELF...", help="Names from the settings.")],
    as_json: AsJson = False,
    **given: Any,
) -> None:
    """Print several shelves, with no item twice. It is a preview, and does not count as shown."""
    lists = open_with_shelves(store, given).page(given.pop("user", None), shelves, record=False, **given)
    if as_json:
        say_json({"shelves": {name: top.to_json() for name, top in lists.items()}})
        return
    for name, top in lists.items():
        say(f"[{name}]" if top.arm is None else f"[{name}] arm {top.arm}")
        if top.items or top.arm is None:
            show(top, as_json)


@with_options("user", "visitor", "context", "n", "at", "where", "boost", "exclude_seen", "exclude_bought")
def recommend_values(
    store: StoreOrConfig,
    attribute: Annotated[str, typer.Argument(help="An attribute or a field, such as brand.")],
    as_json: AsJson = False,
    **given: Any,
) -> None:
    """Print a user's likeliest brands, categories or other values."""
    model = open_with_shelves(store, given)
    given.setdefault("n", 10)  # as for every command
    show(model.recommend_values(given.pop("user", None), attribute, **given), as_json)


def _one_or_cart(items: list[str]) -> str | list[str]:
    """A mistyped item is an error, unless it is one of a cart."""
    return items[0] if len(items) == 1 else items


@with_options("user", "visitor", *RULES)
def similar(store: StoreLocation, items: Items, as_json: AsJson = False, **given: Any) -> None:
    """Print what goes with an item or a cart."""
    show(streamrec.load(store).similar(_one_or_cart(items), **given), as_json)


@with_options("user", "visitor", *RULES)
def alternatives(store: StoreLocation, items: Items, as_json: AsJson = False, **given: Any) -> None:
    """Print what could stand in an item's place."""
    show(streamrec.load(store).alternatives(_one_or_cart(items), **given), as_json)


@with_options("user", "visitor", *RULES)
def trending(
    store: StoreLocation,
    over: Annotated[str, typer.Option(metavar="SPAN", help="hours, days or weeks.")] = "days",
    as_json: AsJson = False,
    **given: Any,
) -> None:
    """Print what sells most now."""
    show(streamrec.load(store).trending(over=over, **given), as_json)


@with_options("user", "visitor", *RULES)
def newest(store: StoreLocation, as_json: AsJson = False, **given: Any) -> None:
    """Print the items that appeared last."""
    show(streamrec.load(store).newest(**given), as_json)

"""Named lists from the settings, and a page of them."""

from collections.abc import Callable, Mapping
from typing import Any

from streamrec.arguments import one_of
from streamrec.errors import RequestError
from streamrec.lists import ordered, personal, related, values
from streamrec.lists.listing import Asked, Shop, ranking_of
from streamrec.lists.visits import known_items, user_number
from streamrec.requests import REQUESTS, REQUIRED
from streamrec.results import Ranking
from streamrec.settings.shelves import read_shelf

OF_VALUES = "recommend_values"  # the one kind of shelf that lists no items
# The function for each kind of shelf.
LISTS: Mapping[str, Callable[[Shop, Asked], Ranking]] = {
    "recommend": personal.recommend,
    "similar": related.similar,
    "alternatives": related.alternatives,
    "trending": ordered.trending,
    "newest": ordered.newest,
    OF_VALUES: values.recommend_values,
}

_ADDED = ("exclude", "where", "boost", "fields")  # to a shelf's own; other arguments take their place
_VISIT = ("context", "features")  # a kind that has no use for these ignores them


def shelf_request(shop: Shop, name: str | None, given: Asked) -> tuple[str, dict[str, Any]]:
    """A shelf's kind, and its arguments under further checked ones, of which none is a default.

    No name stands for a plain `recommend`.
    """
    request, own = read_shelf({} if name is None else shop.shelves[name])
    asked = request.defaults | own
    for key, value in given.items():
        if key in request.parameters:
            asked[key] = (*(asked[key] or ()), *value) if key in _ADDED else value
        elif key not in _VISIT and request.name != OF_VALUES:
            raise RequestError(
                key, f"the shelf {name!r} is of the kind {request.name!r}, which has no {key}."
            )
    if "context" not in request.parameters:
        asked["exclude"] = (*(asked["exclude"] or ()), *given.get("context", ()))
    if asked.get("item") is REQUIRED:
        catalogue = shop.ranker.catalogue
        asked["item"] = catalogue.ids(known_items(catalogue, given.get("context")))
    return request.name, asked


def fill_shelf(shop: Shop, name: str | None, given: Asked) -> Ranking:
    """A shelf's list. The arguments are those of `shelf_request`."""
    kind, asked = shelf_request(shop, name, given)
    if asked.get("item") == []:  # it starts from the context, and has none
        return empty_list(shop, asked)
    try:
        return LISTS[kind](shop, asked)
    except RequestError as error:
        if name is None or error.field not in shop.shelves[name]:
            raise
        raise RequestError("shelves", f"the shelf {name!r} is wrong. {error}") from None


def empty_list(shop: Shop, asked: Asked) -> Ranking:
    return ranking_of(shop, asked, [], [], [], [], user_number(shop.ranker, asked.get("user")) < 0, 0)


def lists_items(shelf: Mapping[str, Any]) -> bool:
    return shelf.get("kind") != OF_VALUES


def not_defaults(request: str, asked: Asked, *others: str) -> dict:
    """The arguments that a request was given, less some others."""
    defaults = REQUESTS[request].defaults
    return {key: value for key, value in asked.items() if value is not defaults[key] and key not in others}


def page(shop: Shop, asked: Asked) -> dict[str, Ranking]:
    given, lists = not_defaults("page", asked, "shelves"), {}
    for name in [one_of("shelves", name, list(shop.shelves)) for name in asked["shelves"]]:
        lists[name] = top = fill_shelf(shop, name, given)
        if lists_items(shop.shelves[name]):
            given["exclude"] = (*given.get("exclude", ()), *top.items)
            given.pop("pin", None)
    return lists

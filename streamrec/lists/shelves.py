"""Named lists from the settings, and a page of them."""

from collections.abc import Callable, Mapping

from streamrec.arguments import one_of
from streamrec.errors import RequestError
from streamrec.lists import ordered, personal, related
from streamrec.lists.listing import Asked, Shop
from streamrec.lists.visits import known_items, user_number
from streamrec.requests import REQUESTS, REQUIRED
from streamrec.results import Ranking
from streamrec.settings.shelves import read_shelf

# The function for each kind of shelf.
LISTS: Mapping[str, Callable[[Shop, Asked], Ranking]] = {
    "recommend": personal.recommend,
    "similar": related.similar,
    "alternatives": related.alternatives,
    "trending": ordered.trending,
    "newest": ordered.newest,
}

_ADDED = ("exclude", "where", "boost")  # to a shelf's own; other arguments take their place
_VISIT = ("user", "context", "features", "at")  # a kind that has no use for these ignores them


def fill_shelf(shop: Shop, name: str | None, given: Asked) -> Ranking:
    """A shelf's list under further checked arguments, of which none is a default. No name is `recommend`."""
    request, own = read_shelf({} if name is None else shop.shelves[name])
    asked = request.defaults | own
    for key, value in given.items():
        if key in request.parameters:
            asked[key] = (*(asked[key] or ()), *value) if key in _ADDED else value
        elif key not in _VISIT:
            raise RequestError(
                key, f"the shelf {name!r} is of the kind {request.name!r}, which has no {key}."
            )
    if "context" not in request.parameters:
        asked["exclude"] = (*(asked["exclude"] or ()), *given.get("context", ()))
    if asked.get("item") is REQUIRED:
        catalogue = shop.ranker.catalogue
        asked["item"] = catalogue.ids(known_items(catalogue, given.get("context")))
        if not asked["item"]:
            return Ranking(
                [], [], [], [], [], user_number(shop.ranker, given.get("user")) < 0, 0, shop.version
            )
    try:
        return LISTS[request.name](shop, asked)
    except RequestError as error:
        if error.field not in own:
            raise
        raise RequestError("shelves", f"the shelf {name!r} is wrong. {error}") from None


def not_defaults(request: str, asked: Asked, *others: str) -> dict:
    """The arguments that a request was given, less some others."""
    defaults = REQUESTS[request].defaults
    return {key: value for key, value in asked.items() if value is not defaults[key] and key not in others}


def page(shop: Shop, asked: Asked) -> dict[str, Ranking]:
    given, lists = not_defaults("page", asked, "shelves"), {}
    for name in [one_of("shelves", name, list(shop.shelves)) for name in asked["shelves"]]:
        lists[name] = top = fill_shelf(shop, name, given)
        given["exclude"] = (*given.get("exclude", ()), *top.items)
        given.pop("pin", None)
    return lists

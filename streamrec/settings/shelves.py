"""`[shelves.NAME]`: a kind of list with its arguments, under a name that a page can ask for."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import AfterValidator
from pydantic_core import to_jsonable_python

from streamrec.arguments import one_of
from streamrec.errors import RequestError
from streamrec.requests import REQUESTS, RequestSpec
from streamrec.results import Ranking

# Every request for a list that needs no items but a page's context.
KINDS = [name for name, each in REQUESTS.items() if each.gives is Ranking and "items" not in each.parameters]


def read_shelf(shelf: Mapping[str, Any]) -> tuple[RequestSpec, dict[str, Any]]:
    """A shelf's kind of request, and the arguments that it gives, checked."""
    request = REQUESTS[one_of("kind", shelf.get("kind", "recommend"), KINDS)]
    for name in ("user", "visitor"):
        if name in shelf:
            raise RequestError(name, "a shelf is for whoever asks for the page. Remove the key.")
    return request, request.checked({name: value for name, value in shelf.items() if name != "kind"})


def check_against(shelf: Mapping[str, Any], columns: tuple[str, ...]) -> None:
    """Refuse a shelf that names a column which the items lack, or pins past its own end."""
    request, given = read_shelf(shelf)
    named = [("where", condition.column) for condition in given.get("where", ())]
    named += [("boost", condition.column) for boost in given.get("boost", ()) for condition in boost.where]
    named += [("boost", boost.by) for boost in given.get("boost", ()) if boost.by is not None]
    named += [(field, column) for field in ("max_per", "fields") for column in given.get(field, ())]
    if "attribute" in request.parameters:
        named.append(("attribute", given.get("attribute", "")))
    for field, column in named:
        one_of(field, column, columns)
    n = (request.defaults | given)["n"]
    if (last := max(given.get("pin", ()), default=0)) > n:
        raise RequestError("pin", f"position {last} is past the end of a list of {n}. Raise n.")


def as_json(table: dict[str, Any]) -> dict[str, Any]:
    return to_jsonable_python(
        table, fallback=lambda value: value.tolist() if hasattr(value, "tolist") else str(value)
    )


def _as_stored(shelf: dict[str, Any]) -> dict[str, Any]:
    read_shelf(shelf)
    return as_json(shelf)


Shelf = Annotated[dict[str, Any], AfterValidator(_as_stored)]

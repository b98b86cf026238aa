"""What a replica can be asked: any picklable function of its model."""

from collections.abc import Callable
from typing import Any

from streamrec.recommender import Recommender
from streamrec.requests import REQUESTS, Call

Question = Call | Callable[[Recommender], Any]

_SHORT_LIST = 100
_FEW_IDS = 1_000  # in any one argument
# The requests that go through many users.
_BULK = frozenset(name for name, request in REQUESTS.items() if "users" in (name, *request.parameters))


def is_light(question: Question) -> bool:
    """Whether its work is bounded: it is about one user, and wants short lists from the default search."""
    if not isinstance(question, Call) or question.name in _BULK:
        return False
    given = question.arguments
    return (
        (given.get("n") or 0) <= _SHORT_LIST
        and given.get("search") in (None, "auto")
        and given.get("budget") is None
        and not any(type(value) is list and len(value) > _FEW_IDS for value in given.values())
    )

"""What an arm shows, in words."""

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from streamrec.arguments import Boost
from streamrec.conditions import Condition
from streamrec.pipelines.reports.words import counted, decimal
from streamrec.settings.shelves import read_shelf

_KINDS = {
    "recommend": "Personal recommendations",
    "similar": "Items that go with those on the page",
    "alternatives": "Alternatives to the items on the page",
    "trending": "Trending items",
    "newest": "The newest items",
    "recommend_values": "The likeliest values of {attribute} for the user",
}
# What a flag means when it is true, and when it is false.
_FLAGS = {
    "exclude_seen": ("only items that the user has never had", "also items that the user has had"),
    "exclude_bought": ("nothing that the user has bought", "also items that the user has bought"),
    "only_bought": ("only items that the user has bought before", "not only items bought before"),
    "explore": ("trying out little-known items", "without trying out little-known items"),
    "rerank": ("reordered by the forest", "not reordered by the forest"),
}
_NAMED_VALUES = 5  # of a longer list, the rest are counted


def describe(shelf: Mapping[str, Any] | None) -> str:
    """A sentence for a shelf as `[shelves]` would have it, or for a holdout.

    >>> describe({"kind": "trending", "n": 4, "where": {"price": {"lte": 5}}, "max_per": {"brand": 2}})
    'Trending items: up to 4; only where price is at most 5; at most 2 for each brand.'
    """
    if shelf is None:
        return "No list from streamrec, so the shop shows what it had before."
    request, given = read_shelf(shelf)
    rules = [f"up to {(request.defaults | given)['n']}"]
    for key, checked in given.items():
        if key not in ("n", "attribute", "fields") and shelf[key] is not None:
            rules += _rule(key, checked, shelf[key])
    return f"{_KINDS[request.name].format(attribute=given.get('attribute'))}: {'; '.join(rules)}."


def _rule(key: str, checked: Any, written: Any) -> Iterator[str]:
    if key == "where":
        yield from (f"only where {_condition(condition)}" for condition in checked)
    elif key == "boost":
        yield from map(_boost, checked)
    elif key == "max_per":
        yield from (f"at most {most} for each {column}" for column, most in checked.items())
    elif key == "pin":
        yield from (f"{item} in place {place}" for place, item in checked.items())
    elif key == "exclude":
        yield f"never {_either(checked)}"
    elif key == "max_shown":
        times, days = counted(written["times"], "time"), counted(written["days"], "day")
        yield f"nothing that was ignored {times} in {days}"
    elif key == "exclude_bought" and 0 < checked < math.inf:
        yield f"nothing that the user bought in the last {counted(checked, 'day')}"
    elif key in _FLAGS:
        if_true, if_false = _FLAGS[key]
        yield if_true if checked else if_false
    else:
        yield f"with {key.replace('_', ' ')} set to {written}"


def _boost(boost: Boost) -> str:
    words = "favouring items" if boost.times >= 1 else "holding back items"
    if boost.where:
        words += f" where {' and '.join(map(_condition, boost.where))}"
    if boost.by:
        words += f" by their {boost.by}" + (
            f" to the power {decimal(boost.power)}" if boost.power != 1 else ""
        )
    if boost.times != 1:
        words += f" (×{decimal(boost.times)})"
    if boost.start:
        words += f" from {boost.start:%Y-%m-%d}"
    return f"{words} before {boost.end:%Y-%m-%d}" if boost.end else words


def _condition(condition: Condition) -> str:
    tests = []
    if condition.wanted is not None:
        tests.append(f"is {_either(condition.wanted)}")
    if condition.barred:
        tests.append(f"is not {_either(condition.barred)}")
    for words, end in zip(("at least", "at most"), condition.span or ()):
        if math.isfinite(end):
            tests.append(f"is {words} {decimal(end)}")
    if condition.contains:
        tests.append(f"contains {_either(condition.contains)}")
    if condition.lacks:
        tests.append(f"does not contain {_either(condition.lacks)}")
    return f"{condition.column} {' and '.join(tests)}"


def _either(values: Iterable[Any]) -> str:
    texts = [str(value) or "empty" for value in values]
    if len(texts) > _NAMED_VALUES + 1:
        texts[_NAMED_VALUES:] = [f"one of {len(texts) - _NAMED_VALUES:,} others"]
    return " or ".join(texts)

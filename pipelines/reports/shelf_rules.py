"""A shelf's settings as rules in a merchandiser's words, each of which can be taken out."""

import json
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from streamrec.pipelines.reports.words import counted

Shelf = Mapping[str, Any]  # as in the settings

BOUNDS = {"gt": "over {}", "gte": "{} or more", "lt": "under {}", "lte": "up to {}"}

_NAMED_VALUES = 8  # a longer list of values is one rule, which names only so many
_NO_RULES = ("kind", "n")
_FLAGS = {
    "exclude_seen": "Only items never had",
    "exclude_bought": "Hide what they have bought",
    "only_bought": "Only what they have bought",
    "repeat_context": "May repeat the cart",
    "explore": "Tries out less certain items",
}


class ShelfRule(NamedTuple):
    """One rule. `rest` is what the shelf's `key` holds without it, which is empty if nothing."""

    label: str
    key: str
    rest: Any = None
    where: Mapping[str, Any] | None = None  # the items that it concerns
    boost: Mapping[str, Any] | None = None  # as in the settings, if it is one


def rules_of(shelf: Shelf) -> list[ShelfRule]:
    """Everything that a shelf sets, but for its kind and its length.

    >>> shelf = {"where": {"price": {"lte": 5, "not": 2}}, "boost": {"by": "margin"}}
    >>> [rule.label for rule in rules_of(shelf)]
    ['Show only price up to 5', 'Hide price 2', 'Boost by margin']
    """
    return [
        rule
        for key, value in shelf.items()
        if key not in _NO_RULES and value is not None
        for rule in _rules_under(key, value)
    ]


def listed(given: Any) -> list[Any]:
    """The settings take one value wherever they take a list."""
    if given is None:
        return []
    return given if isinstance(given, list) else [given]


def spoken(column: str) -> str:
    return column.replace("_", " ")


def _rules_under(key: str, value: Any) -> Iterator[ShelfRule]:
    if key == "where":
        for column, test in value.items():
            yield from _conditions(value, column, test)
    elif key == "boost":
        for boost, others in _each_with_the_others(listed(value)):
            yield ShelfRule(_boost_in_words(boost), key, others, boost.get("where"), boost)
    elif key == "fields":
        for column, others in _each_with_the_others(listed(value)):
            yield ShelfRule(f"Send each item's {spoken(column)}", key, others)
    elif key == "max_per":
        for column, most in value.items():
            yield ShelfRule(f"At most {most} of one {spoken(column)}", key, _without(value, column))
    elif key == "pin":
        for place, item in value.items():
            yield ShelfRule(f"Pin {item} at place {place}", key, _without(value, place))
    elif label := _setting_in_words(key, value):
        yield ShelfRule(label, key)


def _setting_in_words(key: str, value: Any) -> str:
    """Empty for a setting that is switched off."""
    if key in (*_FLAGS, "variety", "exclude") and not value:
        return ""
    if key == "exclude_bought" and value is not True:
        return f"Hide what they bought in the last {counted(value, 'day')}"
    if key in _FLAGS:
        return _FLAGS[key]
    if key == "variety":
        return f"Variety {value:g}"
    if key == "exclude":
        return f"Hide the item {_either(listed(value))}"
    if key == "max_shown":
        return f"Hide what they ignored {counted(value['times'], 'time')} in {counted(value['days'], 'day')}"
    if key == "rerank":
        return "Reordered by the forest" if value else "Not reordered by the forest"
    if key == "over":
        return f"Sales of the last few {value}"
    return f"{key} = {json.dumps(value, ensure_ascii=False)}"


def _conditions(where: Mapping[str, Any], column: str, test: Any) -> Iterator[ShelfRule]:
    for action, part, rest in _parts(test):
        others = {**where, column: rest} if rest else _without(where, column)
        yield ShelfRule(f"{action} {_test_in_words(column, part)}", "where", others, {column: part})


def _parts(test: Any) -> Iterator[tuple[str, Any, Mapping[str, Any]]]:
    """Each part of a column's test: what it does, to which items, and the test without it."""
    if not isinstance(test, Mapping):
        yield "Show only", test, {}
        return
    if bounds := {name: test[name] for name in BOUNDS if name in test}:
        yield "Show only", bounds, _without(test, *bounds)
    if "contains" in test:
        yield "Show only", {"contains": test["contains"]}, _without(test, "contains")
    hidden, allowed = test.get("not"), _without(test, "not")
    if isinstance(hidden, Mapping):
        for text, others in _each_with_the_others(listed(hidden["contains"])):
            yield "Hide", {"contains": text}, {**test, "not": {"contains": others}} if others else allowed
    elif len(listed(hidden)) > _NAMED_VALUES:
        yield "Hide", hidden, allowed
    else:
        for value, others in _each_with_the_others(listed(hidden)):
            yield "Hide", value, {**test, "not": others} if others else allowed


def _test_in_words(column: str, test: Any) -> str:
    if not isinstance(test, Mapping):
        return f"{spoken(column)} {_either(listed(test))}"
    if "contains" in test:
        return f"{spoken(column)} with {_either([f'“{text}”' for text in listed(test['contains'])])}"
    if test.keys() == {"gte", "lte"}:
        return f"{spoken(column)} {test['gte']} to {test['lte']}"
    return f"{spoken(column)} {' and '.join(BOUNDS[name].format(test[name]) for name in test)}"


def _boost_in_words(boost: Mapping[str, Any]) -> str:
    times = boost.get("times", 1)
    words = ["Bury" if times < 1 else "Boost"]
    if times != 1 or "by" not in boost:
        words.append(f"×{times:.10g}")
    concerned = [
        f"{'all but ' if action == 'Hide' else ''}{_test_in_words(column, part)}"
        for column, test in (boost.get("where") or {}).items()
        for action, part, _ in _parts(test)
    ]
    if concerned:
        words.append(", ".join(concerned))
    for key, phrase in (("by", "by"), ("power", "to the power"), ("from", "from"), ("until", "until")):
        if key in boost:
            words.append(f"{phrase} {spoken(str(boost[key]))}")
    return " ".join(words)


def _either(values: list[Any]) -> str:
    names = [str(value) or "(empty)" for value in values[:_NAMED_VALUES]]
    if len(values) > _NAMED_VALUES:
        names.append(f"{len(values) - _NAMED_VALUES:,} more")
    return " or ".join(names) or "(no value)"


def _each_with_the_others(values: list[Any]) -> Iterator[tuple[Any, list[Any]]]:
    for place, value in enumerate(values):
        yield value, values[:place] + values[place + 1 :]


def _without(table: Mapping[str, Any], *keys: str) -> dict[str, Any]:
    return {key: value for key, value in table.items() if key not in keys}

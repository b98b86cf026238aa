"""A merchandiser's changes to shelves, and the settings that would put them in force.

A draft holds the new value of each key that differs from the live shelf. It is not a list of steps, so
nothing is applied twice once the settings have taken it up.
"""

import math
from collections.abc import Mapping
from contextlib import suppress
from typing import Annotated, Any, Literal

import tomli_w
from pydantic import Field

from streamrec.arguments import MAX_BOOSTS, MAX_SHELVES
from streamrec.conditions import folded, magnitude
from streamrec.errors import StreamrecError
from streamrec.pipelines.reports.shelf_rules import BOUNDS, Shelf, listed, rules_of, spoken
from streamrec.pipelines.serving.bodies import Body, Text

Draft = dict[Text, Any]  # None stands for a key that is taken out

# The keys to which a draft may give a value. The others, such as `budget`, can only be taken out.
_EDITABLE = ("where", "boost", "exclude_seen", "variety", "fields", "max_per", "pin")


class RefusedEdit(StreamrecError):
    """A change that cannot be made, in words that the page shows as they are."""


class ShelfEdit(Body):
    """One change to some shelves.

    "boost", "only" and "hide" concern the items that have a `value`, contain a text, or else lie in a
    range. A boost may instead go `by` the column's value, and may have dates. Bounds and dates are as typed.
    """

    action: Literal["boost", "only", "hide", "send", "unseen", "variety", "remove"]
    shelves: list[Text] = Field([], max_length=8 * MAX_SHELVES)
    column: Text = ""
    value: Text | None = None
    contains: Text = ""
    least: Text = ""
    most: Text = ""
    by: bool = False
    times: float = 1.0
    start: Text = ""
    end: Text = ""
    unseen: bool = False
    variety: Annotated[float, Field(ge=0, le=1)] = 0.0
    label: Text = ""  # of the rule to remove


def drafted(shelf: Shelf, draft: Draft) -> Shelf:
    """A shelf with a draft's keys in place of its own."""
    allowed = {key: value for key, value in draft.items() if value is None or key in _EDITABLE}
    return {key: value for key, value in {**shelf, **allowed}.items() if value is not None}


def draft_of(shelf: Shelf, live: Shelf) -> Draft:
    """The keys in which a shelf has other rules than the live one. Their order and form do not count."""

    def meaning(each: Shelf, key: str) -> list[str]:
        rules = rules_of({key: each.get(key)})
        return sorted(f"{rule.label} {list(map(listed, (rule.where or {}).values()))}" for rule in rules)

    return {key: shelf.get(key) for key in {**live, **shelf} if meaning(shelf, key) != meaning(live, key)}


def edited(shelf: Shelf, edit: ShelfEdit) -> Shelf:
    """The shelf after a change. Making the same change again changes nothing."""
    key, value = _change(shelf, edit)
    changed = {**shelf, key: value}
    if not value:
        del changed[key]
    return changed


def _change(shelf: Shelf, edit: ShelfEdit) -> tuple[str, Any]:
    """The key that an edit changes, and its new value."""
    if edit.action == "remove":
        found = [(rule.key, rule.rest) for rule in rules_of(shelf) if rule.label == edit.label]
        return found[0] if found else ("", None)
    if edit.action == "unseen":
        return "exclude_seen", edit.unseen
    if edit.action == "variety":
        return "variety", edit.variety
    if edit.action == "send":
        return "fields", _joined(shelf.get("fields"), edit.column)
    if edit.action == "boost":
        return "boost", _with_boost(listed(shelf.get("boost")), edit)
    where = shelf.get("where") or {}
    narrowed = _only if edit.action == "only" else _hidden
    return "where", {**where, edit.column: narrowed(where.get(edit.column, {}), edit)}


def _with_boost(boosts: list[Any], edit: ShelfEdit) -> list[Any]:
    """A boost of the same items on the same days takes the place of the earlier one."""
    if edit.start and edit.end and edit.end < edit.start:
        raise RefusedEdit(f"The last day, {edit.end}, is before the first day, {edit.start}.")
    boost: dict[str, Any] = {"by": edit.column}
    if not edit.by:
        boost = {"where": {edit.column: _test(edit)}, "times": edit.times}
    boost |= {key: day for key, day in (("from", edit.start), ("until", edit.end)) if day}
    others = [other for other in boosts if _subject(other) != _subject(boost)]
    if len(others) >= MAX_BOOSTS:
        raise RefusedEdit(f"A shelf can have {MAX_BOOSTS} boosts. Remove one first.")
    return [*others, boost]


def _subject(boost: Mapping[str, Any]) -> str:
    """What a boost concerns, however strong it is and however its values are spelled."""
    return folded(rules_of({"boost": {**boost, "times": 1}})[0].label)


def _only(test: Any, edit: ShelfEdit) -> Any:
    """Values join values, and texts join texts. Otherwise the new test stands in for the one that it must."""
    names_values = not isinstance(test, Mapping)
    if edit.value is not None:
        return _joined(test if names_values else None, edit.value)
    table = {} if names_values else test
    if edit.contains:
        return {**table, "contains": _joined(table.get("contains"), edit.contains)}
    return _test(edit) | {name: operand for name, operand in table.items() if name not in BOUNDS}


def _hidden(test: Any, edit: ShelfEdit) -> Any:
    column = spoken(edit.column)
    if edit.value is None and not edit.contains:
        raise RefusedEdit(f"Choose the {column} to hide.")
    if not isinstance(test, Mapping):
        if edit.value is None:
            raise RefusedEdit(f"A shelf shows only some values of {column}. Remove that rule first.")
        return [value for value in listed(test) if folded(str(value)) != folded(edit.value)]
    hidden = test.get("not")
    if hidden and isinstance(hidden, Mapping) != bool(edit.contains):
        raise RefusedEdit(
            f"A shelf can hide by {column} either with “is” or with “contains”. Remove the other rule first."
        )
    if edit.value is None:
        return {**test, "not": {"contains": _joined(hidden["contains"] if hidden else None, edit.contains)}}
    return {**test, "not": _joined(hidden, edit.value)}


def _joined(given: Any, new: str) -> list[Any]:
    values = listed(given)
    return values if folded(new) in [folded(str(value)) for value in values] else [*values, new]


def _test(edit: ShelfEdit) -> Any:
    """What the column must hold for an edit to concern an item, in the grammar of conditions."""
    if edit.value is not None:
        return edit.value
    if edit.contains:
        return {"contains": edit.contains}
    bounds = {name: _bound(text) for name, text in (("gte", edit.least), ("lte", edit.most)) if text}
    if not bounds:
        raise RefusedEdit(f"Type the lowest {spoken(edit.column)}, the highest, or both.")
    if magnitude(edit.least) > magnitude(edit.most):
        raise RefusedEdit(f"Nothing lies between {edit.least} and {edit.most}. Put the lower one first.")
    return bounds


def _bound(text: str) -> float | str:
    if math.isnan(magnitude(text)):
        raise RefusedEdit(f"“{text}” is not a number such as 2.50, or a date such as 2024-12-25.")
    for kind in (int, float):
        with suppress(ValueError):
            return kind(text)
    return text  # a date


def settings_text(shelves: Mapping[str, Shelf]) -> str:
    """The shelves as TOML for a settings file."""
    return tomli_w.dumps({"shelves": dict(shelves)}, indent=2) if shelves else ""

"""The rules that a merchandiser tries, and the shelves that they would give in the settings."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, Literal

import tomli_w

from streamrec.conditions import folded
from streamrec.errors import RequestError
from streamrec.pipelines.serving.bodies import Body, Text

Shelf = Mapping[str, Any]  # as in the settings


class DraftRule(Body):
    """Boost, keep or hide the items that have a value, contain a text, or else lie in a range.

    A boost may instead go `by` the column's value, and may have dates. Bounds and dates are as typed.
    """

    action: Literal["boost", "only", "hide"]
    column: Text
    value: Text | None = None
    contains: Text = ""
    by: bool = False
    least: Text = ""
    most: Text = ""
    times: float = 1.0
    start: Text = ""
    end: Text = ""
    shelf: Text | None = None  # None stands for all

    @property
    def test(self) -> Any:
        """What the column must hold for the rule to concern an item, in the grammar of conditions."""
        if self.value is not None:
            return self.value
        if self.contains:
            return {"contains": self.contains}
        if self.by and self.action == "boost":
            return {"gt": 0}
        if self.action == "hide" or not (self.least or self.most):
            raise RequestError(self.column, "give a value, or a bound to boost or to show a range.")
        return {name: _bound(text) for name, text in (("gte", self.least), ("lte", self.most)) if text}

    @property
    def boost(self) -> dict[str, Any]:
        rule = {"by": self.column} if self.by else {"where": {self.column: self.test}, "times": self.times}
        return rule | {name: date for name, date in (("from", self.start), ("until", self.end)) if date}


def _bound(text: str) -> float | str:
    for kind in (int, float):
        with suppress(ValueError):
            return kind(text)
    return text  # a date, or a mistake that the conditions name


def drafted(
    name: str, shelf: Shelf, rules: Sequence[DraftRule], unseen: bool, variety: float | None = None
) -> Shelf:
    """A shelf under the rules that are meant for it. Values or a range replace its own for that column."""
    draft, chosen = dict(shelf), set()
    for rule in (rule for rule in rules if rule.shelf in (None, name)):
        if rule.action == "boost":
            draft["boost"] = [*_listed(draft.get("boost")), rule.boost]
            continue
        where = draft["where"] = dict(draft.get("where") or {})
        where[rule.column] = _narrowed(where.get(rule.column), rule, rule.column in chosen)
        if rule.action == "only":
            chosen.add(rule.column)
    if unseen and shelf.get("kind", "recommend") == "recommend" and not shelf.get("only_bought"):
        draft["exclude_seen"] = True
    if variety is not None:
        draft["variety"] = variety
    return draft


def _narrowed(test: Any, rule: DraftRule, is_drafted: bool) -> Any:
    table, values = (test, None) if isinstance(test, Mapping | None) else (None, _listed(test))
    barred = _listed((table or {}).get("not"))
    hides_texts = isinstance((table or {}).get("not"), Mapping)
    if rule.action == "hide" and (rule.contains or hides_texts):
        if values is not None or not rule.contains or (barred and not hides_texts):
            raise RequestError(rule.column, "hide by a text or name the values, but not both in one column.")
        hidden = _listed(barred[0]["contains"]) if hides_texts else []
        return {**(table or {}), "not": {"contains": [*hidden, rule.contains]}}
    if rule.action == "hide" and values is not None:
        return [value for value in values if folded(str(value)) != folded(rule.test)]
    if rule.action == "hide":
        return {**(table or {}), "not": [*barred, rule.test]}
    if rule.value is None:
        return rule.test | ({"not": barred[0] if hides_texts else barred} if barred else {})
    return [*values, rule.value] if values and is_drafted else [rule.value]


def _listed(given: Any) -> list[Any]:
    return [] if given is None else given if isinstance(given, list) else [given]


def settings_text(shelves: Mapping[str, Shelf]) -> str:
    """The shelves as TOML for a settings file."""
    given = {
        name: {key: value for key, value in shelf.items() if value is not None}
        for name, shelf in shelves.items()
    }
    return tomli_w.dumps({"shelves": given}, indent=2) if given else ""

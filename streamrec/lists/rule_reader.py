"""A request's rules, in the catalogue's numbers."""

import math
from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import lru_cache
from typing import Any

import numpy as np

from streamrec.arguments import Boost, item_column
from streamrec.errors import InputError, RequestError
from streamrec.lists.visits import items_named, known_item
from streamrec.ranking.ranker import Ranker
from streamrec.ranking.token_index import NO_INDEX
from streamrec.rows import instant
from streamrec.search.boosts import ColumnLogs, ScoreBoost
from streamrec.search.filters import numbered
from streamrec.search.rule_sets import make_rules
from streamrec.search.rules import RuleSet
from streamrec.search.searcher import Searcher
from streamrec.search.variety import Variety, strength_of

Asked = Mapping[str, Any]  # a request's checked arguments

_RULES = ("where", "boost", "max_per", "variety", "pin")  # the arguments that a `RuleSet` follows from
_MOST_KEPT = 256  # rule sets


class RuleReader:
    """Shelves repeat their rules, so it keeps the latest ones. `timezone` is that of the boosts' dates."""

    def __init__(self, ranker: Ranker, searcher: Searcher, timezone: str) -> None:
        self._ranker = ranker
        self._catalogue = ranker.catalogue
        self._searcher = searcher
        self._timezone = timezone
        self._kept: dict[tuple, RuleSet] = {}
        self._kept_for: tuple = ()

    def read(self, asked: Asked, n: int, time: int) -> RuleSet:
        """The rules of a list of `n` at a time."""
        if asked.get("pin") and (last := max(asked["pin"])) > n:
            raise RequestError("pin", f"position {last} is past the end of a list of {n}. Raise n.")
        state = len(self._catalogue), self._catalogue.revision, self._ranker.model
        if state != self._kept_for or len(self._kept) >= _MOST_KEPT:
            self._kept = {}
            self._kept_for = state
        in_force = self.in_force(asked.get("boost") or (), time)
        # As text, since 1, 1.0 and True are equal in Python and need not name the same value.
        key = in_force, *[repr(asked[name]) if asked.get(name) else None for name in _RULES]
        rule_set = self._kept.get(key)
        if rule_set is None:
            rule_set = self._kept[key] = self._numbered(asked, in_force)
        return rule_set

    def in_force(self, boosts: Sequence[Boost], time: int) -> tuple[bool, ...]:
        """Whether a time lies between the dates of each boost."""
        return tuple([self._has_begun(boost, time) and not self._has_ended(boost, time) for boost in boosts])

    def _has_begun(self, boost: Boost, time: int) -> bool:
        return boost.start is None or _microseconds(boost.start, self._timezone) <= time

    def _has_ended(self, boost: Boost, time: int) -> bool:
        return boost.end is not None and _microseconds(boost.end, self._timezone) <= time

    def _numbered(self, asked: Asked, in_force: Sequence[bool]) -> RuleSet:
        columns, names = self._searcher.columns, self._catalogue.columns.columns
        where = [numbered("where", condition, columns) for condition in asked.get("where") or ()]
        # A boost is checked before its time too, so that a mistake shows while somebody is looking.
        boosts = [self._boost(boost) for boost in asked.get("boost") or ()]
        boosts = [boost for boost, is_in_force in zip(boosts, in_force) if is_in_force]
        caps = [0] * len(names) if asked.get("max_per") else []
        for name, most in (asked.get("max_per") or {}).items():
            caps[names.index(item_column("max_per", name, names))] = min(most, len(self._catalogue) + 1)
        strength = strength_of(asked.get("variety") or 0.0)
        tokens = self._searcher.tokens.current() if strength else NO_INDEX
        variety = Variety(strength, self._ranker.model, tokens.weights)
        return make_rules(columns, variety, where, boosts, caps, self._pins(asked.get("pin") or {}))

    def _boost(self, boost: Boost) -> ScoreBoost:
        columns, values = self._searcher.columns, self._catalogue.columns
        plain = ScoreBoost([numbered("boost", one, columns) for one in boost.where], math.log(boost.times))
        if boost.by is None:
            return plain
        column = values.columns.index(item_column("boost", boost.by, values.columns))
        if values.distinct[column] and not values.measurable[column]:
            raise RequestError("boost", f"{boost.by!r} holds no numbers to multiply by. Use where and times.")
        if boost.power == 0:
            return plain
        logs = columns.logs(column)
        logs = logs[np.isfinite(logs) & self._catalogue.stock.listed[: len(logs)]]
        by = ColumnLogs(column, np.sort(logs) if len(logs) else np.zeros(1))
        return plain._replace(by=by, power=boost.power)

    def _pins(self, pins: Mapping[int, Any]) -> list[tuple[int, np.ndarray]]:
        catalogue = self._catalogue
        found, products = [], set()
        for position, item in pins.items():
            number = known_item(catalogue, item, "pin")
            product = catalogue.variants.product[number]
            if product in products:
                raise RequestError("pin", f"{item!r:.100}, or a variant of it, is pinned twice.")
            products.add(product)
            found.append(
                (min(position, len(catalogue) + 1), items_named(catalogue, np.array([number], np.int32)))
            )
        return found


@lru_cache(maxsize=1024)
def _microseconds(moment: datetime, timezone: str) -> int:
    try:
        return instant(moment, timezone)
    except InputError as error:
        raise RequestError("boost", str(error)) from None

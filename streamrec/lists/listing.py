"""What all lists share in Python: a request's rules in the catalogue's numbers, and the answer's wording."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from streamrec.arguments import one_of
from streamrec.errors import RequestError
from streamrec.features.catalogue import Catalogue
from streamrec.lists.path import ListMaker
from streamrec.lists.visits import items_named, known_item
from streamrec.ranking.ranker import Ranker
from streamrec.reranking.reranker import Reranker
from streamrec.results import Ranking
from streamrec.search.filters import numbered
from streamrec.search.rules import RuleSet, ScoreBoost, make_rules
from streamrec.search.searcher import Searcher
from streamrec.settings import Settings
from streamrec.settings.experiments import Experiment

Asked = Mapping[str, Any]  # a request's checked arguments

_RULES = ("where", "boost", "max_per", "pin")  # the arguments that a `RuleSet` follows from
_MOST_KEPT = 256  # rule sets


class RuleReader:
    """Puts requests' rules into a catalogue's numbers. Shelves repeat theirs, so it keeps the latest ones."""

    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue = catalogue
        self._kept: dict[tuple, RuleSet] = {}
        self._kept_for = (-1, -1)

    def read(self, asked: Asked, n: int) -> RuleSet:
        """The rules of a list of `n`."""
        if asked.get("pin") and (last := max(asked["pin"])) > n:
            raise RequestError("pin", f"position {last} is past the end of a list of {n}. Raise n.")
        state = len(self._catalogue), self._catalogue.revision
        if state != self._kept_for or len(self._kept) >= _MOST_KEPT:
            self._kept = {}
            self._kept_for = state
        # As text, since 1, 1.0 and True are equal in Python and need not name the same value.
        key = tuple([repr(asked[name]) if asked.get(name) else None for name in _RULES])
        rule_set = self._kept.get(key)
        if rule_set is None:
            rule_set = self._kept[key] = self._numbered(asked)
        return rule_set

    def _numbered(self, asked: Asked) -> RuleSet:
        catalogue, values = self._catalogue, self._catalogue.columns
        where = [numbered("where", condition, values) for condition in asked.get("where") or ()]
        boosts = [
            ScoreBoost(
                [numbered("boost", condition, values) for condition in boost.where], math.log(boost.times)
            )
            for boost in asked.get("boost") or ()
        ]
        caps = [0] * len(values.columns) if asked.get("max_per") else []
        for name, most in (asked.get("max_per") or {}).items():
            caps[values.columns.index(one_of("max_per", name, values.columns))] = min(
                most, len(catalogue) + 1
            )
        return make_rules(catalogue, where, boosts, caps, self._pins(asked.get("pin") or {}))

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


class ListTools:
    """What is kept for one ranker between requests. Threads may share it while the ranker does not learn."""

    def __init__(self, ranker: Ranker) -> None:
        self.searcher = Searcher(ranker)
        self.maker = ListMaker(self.searcher)
        self.rules = RuleReader(ranker.catalogue)


class Shop(NamedTuple):
    """One version of a model, as it answers one request."""

    settings: Settings
    ranker: Ranker
    reranker: Reranker
    tools: ListTools
    shelves: Mapping[str, Mapping[str, Any]]
    version: int
    experiments: Mapping[str, Experiment]  # by shelf
    # The visit whose seeds this thread has scored last, if any. The next shelf of a page may reuse them.
    latest: dict[tuple, Any]


def ranking_of(
    shop: Shop,
    items: list[int],
    scores: list[float],
    probabilities: list[float],
    spreads: list[float],
    guest: bool,
    scored: int,
) -> Ranking:
    catalogue = shop.ranker.catalogue
    return Ranking(
        catalogue.ids(items),
        scores,
        probabilities,
        spreads,
        catalogue.names(items),
        guest,
        scored,
        shop.version,
    )

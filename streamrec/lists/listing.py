"""The one path of every list: a source finds and scores products, and the request's rules make the list."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from streamrec.arguments import one_of
from streamrec.errors import RequestError
from streamrec.features.catalogue import Catalogue
from streamrec.features.users import Users
from streamrec.lists.visits import items_named, known_item, known_products
from streamrec.ranking.arrays import distinct
from streamrec.ranking.ranker import Ranker
from streamrec.ranking.scoring.query import NO_ITEMS, Query
from streamrec.reranking.reranker import Reranker, Verdict
from streamrec.results import Ranking
from streamrec.search.filters import hiding, numbered
from streamrec.search.rules import Lift, Pool, Rules
from streamrec.search.searcher import Searcher
from streamrec.search.top_n import NO_CAPS, best_rows
from streamrec.settings import Settings
from streamrec.settings.experiments import Experiment

Asked = Mapping[str, Any]  # a request's checked arguments


class Shop(NamedTuple):
    """One version of a model, as it answers a request."""

    settings: Settings
    ranker: Ranker
    reranker: Reranker
    searcher: Searcher
    shelves: Mapping[str, Mapping[str, Any]]
    version: int
    experiments: Mapping[str, Experiment]  # by shelf
    latest: dict[tuple, Query]  # the latest query, by its visit, which the next shelf of a page may share


class Source(ABC):
    """Where a list's products come from, and how they score."""

    users: Users  # those of the request's query
    hidden = NO_ITEMS  # products to leave out, beside those that the request excludes
    unseen_by = -1  # the row of `users` whose products are left out too
    guest = False
    shortlist = 0  # how many of the best are judged, if that can change their order

    @abstractmethod
    def find(self, pool: Pool, n: int) -> None:
        """Add products to the pool, until it holds the best list of `n`."""

    @abstractmethod
    def judge(self, products: np.ndarray) -> tuple[np.ndarray, Verdict]:
        """The products' final scores without boosts, and the forests' verdict on them."""


def make_list(shop: Shop, source: Source, asked: Asked, n: int) -> Ranking:
    """The source's best `n` items under the request's `exclude`, `where`, `max_per`, `boost` and `pin`."""
    catalogue = shop.ranker.catalogue
    rules = read_rules(catalogue, source, asked)
    positions = _pin(rules, asked["pin"], n) if asked["pin"] else []
    pool, free = Pool(rules), n - len(positions)
    source.find(pool, n)

    best = best_rows(catalogue, pool.items, pool.scores, max(n, source.shortlist))
    capped = rules.best_rows(pool.items, pool.scores, free) if len(rules.caps) else best[:0]
    items = pool.items[distinct(best, capped) if len(capped) else best]
    count, items = len(items), np.concatenate([items, rules.pinned]) if positions else items
    scores, verdict = source.judge(rules.stock.product[items])
    scores = rules.lifted(items, scores)
    rows = rules.best_rows(items[:count], scores[:count], free).tolist()
    if len(rows) < len(capped):  # under several caps, the forest's favourites can block each other
        kept = np.flatnonzero(np.isin(items, pool.items[capped]))
        rows = kept[best_rows(catalogue, items[kept], scores[kept], free)].tolist()
    for row, position in enumerate(positions, count):
        rows.insert(position - 1, row)

    chosen = np.array(rows, np.int64)
    ids, names = catalogue.ids(numbers := items[chosen].tolist()), catalogue.names(numbers)
    figures = (
        scores[chosen].tolist(),
        verdict.probabilities[chosen].tolist(),
        verdict.spreads[chosen].tolist(),
    )
    return Ranking(ids, *figures, names, source.guest, pool.scored, shop.version)


def read_rules(catalogue: Catalogue, source: Source, asked: Asked) -> Rules:
    """The rules that a request gives, pins aside."""
    values, excluded = catalogue.columns, source.hidden
    if asked.get("exclude"):
        excluded = np.concatenate([excluded, known_products(catalogue, asked["exclude"])])
    where = [numbered("where", condition, values) for condition in asked.get("where") or ()]
    lifts = [
        Lift([numbered("boost", condition, values) for condition in boost.where], math.log(boost.times))
        for boost in asked.get("boost") or ()
    ]
    caps = np.zeros(len(values.columns), np.int64) if asked.get("max_per") else NO_CAPS
    for name, most in (asked.get("max_per") or {}).items():
        caps[values.columns.index(one_of("max_per", name, values.columns))] = min(most, len(catalogue) + 1)
    return Rules(catalogue, source.users, hiding(source.unseen_by, excluded), where, lifts, caps)


def best_variant(rules: Rules, items: np.ndarray) -> np.ndarray:
    """The one of a product's items that a list would show, in an array that is empty if they are none."""
    return items[best_rows(rules.catalogue, items, rules.lifted(items, np.zeros(len(items))), 1)]


def _pin(rules: Rules, pins: Mapping[int, Any], n: int) -> list[int]:
    """Pin those of the items that the rules allow, and give their positions."""
    catalogue, chosen, products = rules.catalogue, {}, set()
    for position, item in pins.items():
        number = known_item(catalogue, item, "pin")
        if position > n:
            raise RequestError("pin", f"position {position} is past the end of a list of {n}. Raise n.")
        if (product := rules.stock.product[number]) in products:
            raise RequestError("pin", f"{item!r:.100}, or a variant of it, is pinned twice.")
        products.add(product)
        items = items_named(catalogue, np.array([number], np.int32))
        if len(best := best_variant(rules, items[rules.allowed(items)])):
            chosen[position] = best[0]
    rules.pin(np.array(list(chosen.values()), np.int32))
    return list(chosen)

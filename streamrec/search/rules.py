"""The rules of one list, in the catalogue's numbers, and the pool of items found under them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from streamrec.features.catalogue import Catalogue
from streamrec.features.users import Users
from streamrec.ranking.arrays import among, distinct
from streamrec.ranking.scoring.query import NO_ITEMS
from streamrec.search.filters import Filter, Test, allowed, barring, passing, with_tests
from streamrec.search.top_n import NO_CAPS, best_rows, use_values


class Lift(NamedTuple):
    """A boost: what the items that pass some tests gain in score."""

    tests: Sequence[Test]
    amount: float


class Side(NamedTuple):
    """A part of the allowed items, to be searched on its own."""

    tests: Sequence[Test]  # that they all pass
    unless: Sequence[Test]  # of which they fail one, if there are any
    only: Filter
    ceiling: float  # the most that boosts add to one of them, unless an earlier side holds it


class Rules:
    """What a list may hold, what boosts add, and how many items may share a value."""

    def __init__(
        self,
        catalogue: Catalogue,
        users: Users,
        hidden: Filter,
        where: Sequence[Test] = (),
        lifts: Sequence[Lift] = (),
        caps: np.ndarray = NO_CAPS,
    ) -> None:
        self.catalogue, self.stock, self.users = catalogue, catalogue.stock, users
        self.where, self.lifts, self.caps = where, lifts, caps
        self.only = with_tests(hidden, catalogue.columns, where)
        self.pinned = NO_ITEMS
        self.ceiling = sum([max(lift.amount, 0.0) for lift in lifts])  # the most that boosts add
        self._lifted = [with_tests(hidden, catalogue.columns, lift.tests) for lift in lifts]

    def pin(self, items: np.ndarray) -> None:
        """Give items their places: they count against the caps, and their products need not be found."""
        self.pinned = items
        self.only = self.only._replace(excluded=distinct(self.only.excluded, self.stock.product[items]))

    def allowed(self, items: np.ndarray, only: Filter | None = None) -> np.ndarray:
        return allowed(only or self.only, self.stock, self.users, items)

    def lifted(self, items: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """The items' scores with their boosts."""
        for lift, only in zip(self.lifts, self._lifted):
            scores = scores + lift.amount * passing(only, self.stock, items)
        return scores

    def best_rows(self, items: np.ndarray, scores: np.ndarray, count: int) -> np.ndarray:
        """The rows of the best items that the caps admit, after the pinned ones."""
        return best_rows(self.catalogue, items, scores, count, self.caps, self.pinned)

    def used_up(self, items: np.ndarray) -> np.ndarray:
        """The exact values that no item may have beside these and the pinned ones."""
        return use_values(self.catalogue, np.concatenate([self.pinned, items]), self.caps)[1]

    def sides(self, barred: np.ndarray = NO_ITEMS) -> Iterator[Side]:
        """For each boost, strongest first, the items that it favours; then all. None has a barred value.

        A boost under 1 favours the items that it does not match.
        """
        values, tests = self.catalogue.columns, list(self.where)
        if len(barred):
            columns = values.column[barred]
            tests += [barring(column, barred[columns == column]) for column in sorted(set(columns.tolist()))]
        ceiling = self.ceiling
        for lift in sorted(self.lifts, key=lambda lift: -abs(lift.amount)):
            more, unless = (lift.tests, ()) if lift.amount > 0 else ((), lift.tests)
            yield Side(
                [*tests, *more], unless, with_tests(self.only, values, [*tests, *more], unless), ceiling
            )
            ceiling -= abs(lift.amount)
        yield Side(tests, (), with_tests(self.only, values, tests) if len(barred) else self.only, ceiling)


class Pool:
    """The allowed items of the products that have been scored, in the order that they were found."""

    def __init__(self, rules: Rules) -> None:
        self.rules, self.items, self.scores = rules, NO_ITEMS, np.zeros(0)  # the scores include boosts
        self.scored = 0  # products

    def add(self, products: np.ndarray, scores: np.ndarray) -> None:
        """Take products that it has not had, with their scores."""
        self.scored += len(products)
        items, variants = products, self.rules.catalogue.variants
        if variants.any:
            items, rows = variants.items_of(products)
            scores = scores[rows]
        self.add_items(items, scores)

    def add_items(self, items: np.ndarray, scores: np.ndarray) -> None:
        kept = self.rules.allowed(items)
        items = items[kept]
        scores = self.rules.lifted(items, scores[kept].astype(float))
        if len(self.items):
            items, scores = np.concatenate([self.items, items]), np.concatenate([self.scores, scores])
        self.items, self.scores = items, scores

    def products_of(self, items: np.ndarray) -> np.ndarray:
        """The distinct products of distinct items."""
        return distinct(self.rules.stock.product[items]) if self.rules.catalogue.variants.any else items

    def without_found(self, products: np.ndarray) -> np.ndarray:
        """Those of some products that the pool has no item of."""
        return (
            products[~among(products, np.sort(self.rules.stock.product[self.items]))]
            if len(self.items)
            else products
        )


class Leaders:
    """Follows the best `n` products of a growing pool, caps aside, among those that a filter allows."""

    def __init__(self, pool: Pool, n: int, only: Filter) -> None:
        self._pool, self._n, self._only = pool, n, only
        self._scores, self._read = np.zeros(0), 0

    @property
    def last(self) -> float:
        """The score of the n-th; minus infinity while there are too few."""
        pool, rules, n = self._pool, self._pool.rules, self._n
        if self._read < len(pool.items):
            items, scores = pool.items[self._read :], pool.scores[self._read :]
            if self._only is not rules.only:
                kept = rules.allowed(items, self._only)
                items, scores = items[kept], scores[kept]
            if rules.catalogue.variants.any:
                scores = scores[best_rows(rules.catalogue, items, scores, n)]
            scores = np.concatenate([self._scores, scores])
            scores.sort()
            self._scores, self._read = scores[-n:], len(pool.items)
        return self._scores[0] if len(self._scores) == n else -np.inf

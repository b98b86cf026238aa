"""The items that have each value, so that a condition which few items meet need not be searched for."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamrec.features.catalogue import Catalogue
from streamrec.ranking.arrays import distinct
from streamrec.ranking.scoring.query import NO_ITEMS
from streamrec.search.filters import NOTHING, SPAN, Test

FEW = 4096  # the most entries that are read for a condition


class _Index(NamedTuple):
    revision: int
    keys: np.ndarray  # float64, ascending: exact values or their magnitudes
    items: np.ndarray  # int32, one for each key


class Postings:
    """Indexes a column when a condition first names it, and follows the catalogue's rows from then on."""

    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue = catalogue
        self._indexes: dict[tuple[int, int], _Index] = {}

    def few(self, tests: Sequence[Test]) -> np.ndarray | None:
        """Items, ascending, among which are all that pass the tests. None unless one test leaves few."""
        found, least = None, FEW + 1
        for test in tests:
            if test.needs == NOTHING or test.empty:
                continue
            _, keys, items = self._current(test.column, test.needs)
            lows, highs = (
                ([test.least], [test.most]) if test.needs == SPAN else (test.wanted.astype(float),) * 2
            )
            starts, ends = keys.searchsorted(lows, "left"), keys.searchsorted(highs, "right")
            if (count := (ends - starts).sum()) < least:
                found, least = [items[start:end] for start, end in zip(starts, ends)], count
        return None if found is None else distinct(NO_ITEMS, *found)

    def _current(self, column: int, needs: int) -> _Index:
        catalogue, index = self._catalogue, self._indexes.get((column, needs))
        if index is None or index.revision != catalogue.revision:
            changed = None if index is None else catalogue.changed_since(index.revision)
            if index is None or changed is None:
                keys, items = self._entries(column, needs, np.arange(len(catalogue), dtype=np.int32))
            else:
                kept, (keys, items) = ~np.isin(index.items, changed), self._entries(column, needs, changed)
                places = index.keys[kept].searchsorted(keys)
                keys, items = (
                    np.insert(index.keys[kept], places, keys),
                    np.insert(index.items[kept], places, items),
                )
            index = self._indexes[column, needs] = _Index(catalogue.revision, keys, items)
        return index

    def _entries(self, column: int, needs: int, items: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        stock = self._catalogue.stock
        items = items[stock.listed[items]]
        counts, values = self._catalogue.exact_values_of(items)
        kept = stock.column[values] == column
        keys = stock.magnitude[values[kept]] if needs == SPAN else values[kept].astype(float)
        order = np.argsort(keys)
        return keys[order], items.repeat(counts)[kept][order]

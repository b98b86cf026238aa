"""The items that have each value, so that a condition which few items meet need not be searched for."""

import threading
from collections.abc import Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from streamrec.features.catalogue import Catalogue, in_slices
from streamrec.features.tables.registry import Registry
from streamrec.ranking.arrays import distinct
from streamrec.ranking.scoring.query import NO_ITEMS
from streamrec.search.filters import ANY_VALUE, ITEM_NUMBER, VALUE_IN_RANGE, ColumnTest, matching
from streamrec.search.rules import RuleSet

FEW = 4096  # the most entries that are read for a condition


class _ColumnIndex(NamedTuple):
    revision: int
    values: Registry  # the exact ones. A sweep of the catalogue replaces them
    keys: np.ndarray  # float64, ascending: exact values or their magnitudes
    items: np.ndarray  # int32, one for each key


class Postings:
    """Indexes a column when it is first named, and then follows the catalogue. Threads may share it."""

    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue = catalogue
        self._indexes: dict[tuple[int, bool], _ColumnIndex] = {}
        self._segments: WeakKeyDictionary[RuleSet, list[np.ndarray | None]] = WeakKeyDictionary()
        self._updating = threading.Lock()

    def of_segments(self, rule_set: RuleSet) -> list[np.ndarray | None]:
        """`few` for each segment of some rules."""
        found = self._segments.get(rule_set)
        if found is None:
            found = self._segments[rule_set] = [self.few(segment.tests) for segment in rule_set.segments]
        return found

    def few(self, tests: Sequence[ColumnTest]) -> np.ndarray | None:
        """The available items, ascending, that pass all tests. None unless one test alone leaves few."""
        runs = None
        fewest = FEW + 1
        for test in tests:
            if test.needs == ANY_VALUE or test.allows_empty:
                continue
            if test.column == ITEM_NUMBER:
                if len(test.wanted) < fewest:
                    runs = [test.wanted[self._catalogue.stock.listed[test.wanted]]]
                    fewest = len(test.wanted)
                continue
            is_range = test.needs == VALUE_IN_RANGE
            with self._updating:
                index = self._current(test.column, is_range)
            starts = index.keys.searchsorted([test.least] if is_range else test.wanted.astype(float), "left")
            ends = index.keys.searchsorted([test.most] if is_range else test.wanted.astype(float), "right")
            if (count := (ends - starts).sum()) < fewest:
                runs = [index.items[start:end] for start, end in zip(starts, ends)]
                fewest = count
        if runs is None:
            return None
        return matching(tests, self._catalogue.stock, distinct(NO_ITEMS, *runs))

    def _current(self, column: int, is_range: bool) -> _ColumnIndex:
        catalogue, index = self._catalogue, self._indexes.get((column, is_range))
        if index is not None and index.revision == catalogue.revision:
            return index
        changed = None if index is None else catalogue.changed_since(index.revision)
        if index is None or changed is None or index.values is not catalogue.columns.exact:
            keys, items = self._entries(column, is_range, np.arange(len(catalogue), dtype=np.int32))
        else:
            kept = ~np.isin(index.items, changed)
            new_keys, new_items = self._entries(column, is_range, changed)
            places = index.keys[kept].searchsorted(new_keys)
            keys = np.insert(index.keys[kept], places, new_keys)
            items = np.insert(index.items[kept], places, new_items)
        index = _ColumnIndex(catalogue.revision, catalogue.columns.exact, keys, items)
        self._indexes[column, is_range] = index
        return index

    def _entries(self, column: int, is_range: bool, items: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The keys, ascending, that some items have in a column, and the item of each."""
        stock = self._catalogue.stock
        found, owners = [], []
        for some in in_slices(items[stock.listed[items]]):
            counts, values = self._catalogue.exact_values_of(some)
            kept = stock.column.take(values) == column
            found.append(values[kept])
            owners.append(some.repeat(counts)[kept])
        values = np.concatenate(found)
        keys = stock.magnitude[values] if is_range else values.astype(float)
        order = np.argsort(keys)
        return keys[order], np.concatenate(owners)[order]

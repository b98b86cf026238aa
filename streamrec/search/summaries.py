"""Which values lie under each node of the tree, so that MCTS enters only where the rules can be met.

A column's values are put in order and cut into 63 buckets. A node has one word for the column, with a bit for
each bucket that an item under it has a value in, and a last bit for items that have none.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamrec.features.catalogue import Catalogue
from streamrec.features.items import Stock, value_at, value_words
from streamrec.jit.compiler import no_alloc_kernel
from streamrec.jit.structs import Struct
from streamrec.ranking.arrays import distinct
from streamrec.ranking.scoring.query import NO_ITEMS
from streamrec.search.filters import ANY_VALUE, ITEM_NUMBER, VALUE_IN_RANGE, ColumnTest
from streamrec.search.rules import Segment
from streamrec.search.tree import PARENT, ROOT, Tree

_BUCKETS = 63
_BITS = np.uint64(1) << np.arange(_BUCKETS, dtype=np.uint64)
_EMPTY_BIT = np.uint64(1 << _BUCKETS)
_ALL_BITS = np.uint64(2**64 - 1)


class NodeSummaries(Struct):
    """For kernels. Only the columns that a `Pruning` names are filled."""

    words: np.ndarray  # uint64 (columns, nodes)
    bucket_of: np.ndarray  # uint8 an exact value
    bucket_sizes: np.ndarray  # int64 (columns, 63): how many values each bucket holds
    label_of: np.ndarray  # int32 an exact value: the learned value that stands for it alone, or -1


class Pruning(Struct):
    """For kernels: which nodes can hold an item of one segment of the rules."""

    # At each of `levels`, a node needs one of the learned values in `bands`. None may have a `closed` one.
    levels: np.ndarray  # int32, ascending
    bands: np.ndarray  # int32, ascending
    closed: np.ndarray  # int32
    # A node's word in each of `columns` must share a bit with that column's mask.
    columns: np.ndarray  # int64
    masks: np.ndarray  # uint64


class _Buckets(NamedTuple):
    magnitudes: np.ndarray  # of the column's values, ascending, with NaN last
    bounds: np.ndarray  # where each bucket starts among those, and then their number


class Summaries:
    """The summaries of one shape of the tree. A column is summed up when a rule first names it."""

    def __init__(self, catalogue: Catalogue, tree: Tree) -> None:
        self._catalogue = catalogue
        self._buckets: dict[int, _Buckets] = {}
        self.tree = tree
        values = catalogue.columns
        self.nodes = NodeSummaries(
            words=np.zeros((len(values.columns), len(tree.nodes)), np.uint64),
            bucket_of=np.zeros(values.exact.count, np.uint8),
            bucket_sizes=np.zeros((len(values.columns), _BUCKETS), np.int64),
            label_of=values.learned.find(values.exact.hashes[: values.exact.count]),
        )

    def pruning(self, segment: Segment, capped: Sequence[int]) -> Pruning:
        """For a segment, in a list that has caps on some columns."""
        tests = [test for test in segment.tests if test.column != ITEM_NUMBER]  # the tree knows no texts
        bands: dict[int, np.ndarray] = {}
        for test in tests:
            if test.bands is not None:
                bands[test.column] = np.intersect1d(bands.get(test.column, test.bands), test.bands)
        closed = self.nodes.label_of[np.concatenate([NO_ITEMS, *(test.barred for test in tests)])]
        masks = [(test.column, self._mask(test, passes=True)) for test in tests]
        # Of several tests, any one may be the one that an item fails.
        if len(segment.unless) == 1 and segment.unless[0].column != ITEM_NUMBER:
            masks.append((segment.unless[0].column, self._mask(segment.unless[0], passes=False)))
        for column in capped:
            self._summed(column)
            masks.append((column, _ALL_BITS))
        return Pruning(
            levels=np.array(sorted(bands), np.int32),
            bands=distinct(NO_ITEMS, *bands.values()),
            closed=closed[closed >= 0],
            columns=np.array([column for column, _ in masks], np.int64),
            masks=np.array([mask for _, mask in masks], np.uint64),
        )

    def _summed(self, column: int) -> _Buckets:
        if column not in self._buckets:
            values, nodes = self._catalogue.columns, self.nodes
            own = np.flatnonzero(values.column[: values.exact.count] == column)
            own = own[np.argsort(values.magnitude[own], kind="stable")]
            bounds = np.arange(_BUCKETS + 1) * len(own) // _BUCKETS
            nodes.bucket_sizes[column] = np.diff(bounds)
            nodes.bucket_of[own] = np.arange(_BUCKETS).repeat(np.diff(bounds))
            _sum_up(self.tree, self._catalogue.stock, column, nodes.bucket_of, nodes.words[column])
            self._buckets[column] = _Buckets(values.magnitude[own], bounds)
        return self._buckets[column]

    def _mask(self, test: ColumnTest, passes: bool) -> np.uint64:
        """The buckets in which an item that passes the test must have a value; or else one that fails it."""
        magnitudes, bounds = self._summed(test.column)
        sizes, bucket_of = self.nodes.bucket_sizes[test.column], self.nodes.bucket_of
        if test.needs == VALUE_IN_RANGE:
            first = magnitudes.searchsorted(test.least)
            last = magnitudes.searchsorted(test.most, "right")
            good = np.minimum(bounds[1:], last) - np.maximum(bounds[:-1], first)
        elif test.needs == ANY_VALUE:
            good = sizes
        else:
            good = np.bincount(bucket_of[test.wanted], minlength=_BUCKETS)
        barred = np.bincount(bucket_of[test.barred], minlength=_BUCKETS)
        possible = (good > 0) & (barred < sizes) if passes else (good < sizes) | (barred > 0)
        mask = _BITS[possible].sum()
        return mask | _EMPTY_BIT if test.allows_empty == passes else mask


@no_alloc_kernel
def _sum_up(tree: Tree, stock: Stock, column: int, bucket_of: np.ndarray, words: np.ndarray) -> None:
    for item in range(len(tree.leaves)):
        if tree.leaves[item] < 0:
            continue
        bits = np.uint64(0)
        for word in value_words(stock, item):
            if stock.column[value_at(stock, word)] == column:
                bits |= np.uint64(1) << np.uint64(bucket_of[value_at(stock, word)])
        words[tree.nodes[tree.leaves[item], PARENT]] |= bits if bits else _EMPTY_BIT
    for node in range(len(tree.nodes) - 1, ROOT, -1):  # a node has a higher number than its parent
        if words[node]:
            words[tree.nodes[node, PARENT]] |= words[node]

"""Which values lie under each node of the tree, so that a search enters only where a condition can hold.

A column's values are put in order and cut into 63 buckets. A node has one word for the column, with a bit
for each bucket that an item under it has a value in, and a last bit for items that have none.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamrec.features.catalogue import Catalogue, Stock, value_at, value_words
from streamrec.jit.compiler import inline, no_alloc_kernel
from streamrec.jit.structs import Struct
from streamrec.search.filters import NOTHING, SPAN, Test
from streamrec.search.tree import PARENT, Tree

_BUCKETS = 63
_EMPTY = np.uint8(_BUCKETS)
_BITS = np.uint64(1) << np.arange(_BUCKETS + 1, dtype=np.uint64)


class Signs(Struct):
    """For kernels: a node may hold an allowed item only if its word in each column meets that mask."""

    words: np.ndarray  # uint64 (columns, nodes)
    columns: np.ndarray  # int64
    masks: np.ndarray  # uint64


_NO_SIGNS = Signs(np.zeros((0, 0), np.uint64), np.zeros(0, np.int64), np.zeros(0, np.uint64))


@inline
def may_hold(signs: Signs, node: int) -> bool:
    for row in range(len(signs.masks)):  # noqa: SIM110
        if not signs.words[signs.columns[row], node] & signs.masks[row]:
            return False
    return True


class _Buckets(NamedTuple):
    of_value: np.ndarray  # uint8 an exact value; only the column's own mean anything
    magnitudes: np.ndarray  # of the column's values, ascending, with NaN last
    bounds: np.ndarray  # where each bucket starts among those, and then their number
    sizes: np.ndarray


class Summaries:
    """Sums up a column when a search first needs it, and again after the tree's items have changed."""

    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue, self._shape, self._words = catalogue, -1, _NO_SIGNS.words
        self._buckets: dict[int, _Buckets] = {}

    def signs(self, tree: Tree, tests: Sequence[Test], unless: Sequence[Test]) -> Signs:
        """For items that pass all of `tests`, and not all of `unless`."""
        if not (tests or unless) or not tree.depth:
            return _NO_SIGNS
        if tree.shape != self._shape:
            self._shape, self._buckets = tree.shape, {}
            self._words = np.zeros((len(self._catalogue.columns.columns), len(tree.nodes)), np.uint64)
        wanted = [(test, True) for test in tests] + [(test, False) for test in unless if len(unless) == 1]
        columns = np.array([test.column for test, _ in wanted], np.int64)
        masks = [_mask(self._summed(tree, test.column), test, passes) for test, passes in wanted]
        return Signs(self._words, columns, np.array(masks, np.uint64))

    def _summed(self, tree: Tree, column: int) -> _Buckets:
        if column not in self._buckets:
            values = self._catalogue.columns
            own = np.flatnonzero(values.column[: values.exact.count] == column)
            own = own[np.argsort(values.magnitude[own], kind="stable")]
            bounds, of_value = (
                np.arange(_BUCKETS + 1) * len(own) // _BUCKETS,
                np.zeros(values.exact.count, np.uint8),
            )
            of_value[own] = np.arange(_BUCKETS).repeat(np.diff(bounds))
            _sum_up(tree, self._catalogue.stock, column, of_value, self._words[column])
            self._buckets[column] = _Buckets(of_value, values.magnitude[own], bounds, np.diff(bounds))
        return self._buckets[column]


def _mask(buckets: _Buckets, test: Test, passes: bool) -> np.uint64:
    """The buckets in which an item that passes the test must have a value; or else one that fails it."""
    sizes = buckets.sizes
    if test.needs == SPAN:
        ends = (
            buckets.magnitudes.searchsorted(test.least),
            buckets.magnitudes.searchsorted(test.most, "right"),
        )
        good = np.minimum(buckets.bounds[1:], ends[1]) - np.maximum(buckets.bounds[:-1], ends[0])
    else:
        good = (
            sizes if test.needs == NOTHING else np.bincount(buckets.of_value[test.wanted], minlength=_BUCKETS)
        )
    barred = np.bincount(buckets.of_value[test.barred], minlength=_BUCKETS)
    possible = (good > 0) & (barred < sizes) if passes else (good < sizes) | (barred > 0)
    return _BITS[:_BUCKETS] @ possible + _BITS[_EMPTY] * (test.empty == passes)


@no_alloc_kernel
def _sum_up(tree: Tree, stock: Stock, column: int, buckets: np.ndarray, words: np.ndarray) -> None:
    for item in range(len(tree.leaves)):
        if tree.leaves[item] < 0:
            continue
        bits = np.uint64(0)
        for word in value_words(stock, item):
            if stock.column[value_at(stock, word)] == column:
                bits |= np.uint64(1) << np.uint64(buckets[value_at(stock, word)])
        bits, node = (
            bits if bits else np.uint64(1) << np.uint64(_EMPTY),
            tree.nodes[tree.leaves[item], PARENT],
        )
        while node >= 0 and words[node] & bits != bits:
            words[node] |= bits
            node = tree.nodes[node, PARENT]

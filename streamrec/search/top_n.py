"""From scored items to a list: best first, one variant of each product, and at most so many of a kind."""

from typing import NamedTuple

import numpy as np

from streamrec.features.catalogue import Catalogue, Stock, value_at, value_words
from streamrec.jit.intrinsics import inline, inner, lean
from streamrec.ranking.scoring.query import NO_ITEMS

NO_CAPS = np.zeros(0, np.int64)
_NO_MARKS = np.zeros(0, bool)


class _Order(NamedTuple):
    """By score; then by the product's id; and among variants, by their sales and then their ids."""

    scores: np.ndarray  # float64 a row
    items: np.ndarray  # int32 a row
    product: np.ndarray
    sales: np.ndarray
    ends: np.ndarray  # of the ids
    ids: np.ndarray


@inner
def _wins_tie(order: _Order, one: int, other: int) -> bool:
    if order.product[one] != order.product[other]:
        one, other = order.product[one], order.product[other]
    elif order.sales[one] != order.sales[other]:
        return order.sales[one] > order.sales[other]
    mine = order.ids[order.ends[one] : order.ends[one + 1]]
    theirs = order.ids[order.ends[other] : order.ends[other + 1]]
    for place in range(min(len(mine), len(theirs))):
        if mine[place] != theirs[place]:
            return mine[place] < theirs[place]
    return len(mine) < len(theirs)


@inline
def _precedes(order: _Order, one: int, other: int) -> bool:
    if order.scores[one] != order.scores[other]:
        return order.scores[one] > order.scores[other]
    return _wins_tie(order, order.items[one], order.items[other])


@inline
def _sink(order: _Order, heap: np.ndarray, at: int) -> None:
    while 2 * at + 1 < len(heap):
        child = 2 * at + 1
        if child + 1 < len(heap):
            child += _precedes(order, heap[child + 1], heap[child])
        if _precedes(order, heap[at], heap[child]):
            return
        heap[at], heap[child], at = heap[child], heap[at], child


@inner
def _admit(stock: Stock, caps: np.ndarray, used: np.ndarray, item: int) -> bool:
    """Count an item's values as used, unless one of them has reached its column's cap."""
    for word in value_words(stock, item):
        if 0 < caps[stock.column[value_at(stock, word)]] <= used[value_at(stock, word)]:
            return False
    for word in value_words(stock, item):
        used[value_at(stock, word)] += 1
    return True


@lean
def _select(
    order: _Order,
    stock: Stock,
    caps: np.ndarray,
    used: np.ndarray,
    shown: np.ndarray,
    heap: np.ndarray,
    rows: np.ndarray,
) -> int:
    """Make a heap of the rows, then take from its top until `rows` is full. Returns how many were taken.

    `shown` has a mark for each product, or is empty where there are no variants.
    """
    size, count = len(heap), 0
    for at in range(size // 2 - 1, -1, -1):
        _sink(order, heap, at)
    while size and count < len(rows):
        item = order.items[heap[0]]
        again = len(shown) > 0 and shown[stock.product[item]]
        if not again and (not len(caps) or _admit(stock, caps, used, item)):
            rows[count] = heap[0]
            count += 1
            if len(shown):
                shown[stock.product[item]] = True
        size -= 1
        heap[0] = heap[size]
        _sink(order, heap[:size], 0)
    return count


def best_rows(
    catalogue: Catalogue,
    items: np.ndarray,
    scores: np.ndarray,
    count: int,
    caps: np.ndarray = NO_CAPS,
    pinned: np.ndarray = NO_ITEMS,
) -> np.ndarray:
    """The rows of the best `count` items, best first, each of another product.

    An item is skipped once `caps[column]` better or pinned ones share a value with it; a cap of 0 is none.
    """
    variants, registry, used = catalogue.variants, catalogue.registry, NO_ITEMS
    rows, heap = np.empty(min(count, len(items)), np.int64), np.arange(len(items))
    if len(caps):
        used = np.zeros(catalogue.columns.exact.count, np.int32)
        np.add.at(used, catalogue.exact_values_of(pinned)[1], 1)
    shown = np.zeros(len(catalogue), bool) if variants.any else _NO_MARKS
    order = _Order(
        np.asarray(scores, float), items, variants.product, variants.sales, registry.ends, registry.bytes
    )
    return rows[: _select(order, catalogue.stock, caps, used, shown, heap, rows)]


def full_values(catalogue: Catalogue, items: np.ndarray, caps: np.ndarray) -> np.ndarray:
    """The exact values, ascending, that these items have as often as `caps` allows."""
    values, counts = np.unique(catalogue.exact_values_of(items)[1], return_counts=True)
    limits = caps[catalogue.columns.column[values]]
    return values[(limits > 0) & (counts >= limits)]

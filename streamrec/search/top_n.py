"""From scored items to a list: best first, one variant of each product, and at most so many of a kind."""

from typing import NamedTuple

import numpy as np

from streamrec.features.catalogue import Catalogue, Stock, value_at, value_words
from streamrec.jit.compiler import inline, no_alloc_kernel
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


@no_alloc_kernel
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


@inline
def _admit(stock: Stock, caps: np.ndarray, used: np.ndarray, item: int) -> bool:
    """Count an item's values as used, unless one of them has reached its column's cap."""
    for word in value_words(stock, item):
        if 0 < caps[stock.column[value_at(stock, word)]] <= used[value_at(stock, word)]:
            return False
    for word in value_words(stock, item):
        used[value_at(stock, word)] += 1
    return True


@no_alloc_kernel
def _fill(stock: Stock, caps: np.ndarray, used: np.ndarray, items: np.ndarray, full: np.ndarray) -> int:
    """Count the items' values as used. Write each that so reaches its cap, and return how many did."""
    count = 0
    for item in items:
        for word in value_words(stock, item):
            value = value_at(stock, word)
            used[value] += 1
            if used[value] == caps[stock.column[value]]:
                full[count], count = value, count + 1
    return count


@no_alloc_kernel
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
    variants, registry = catalogue.variants, catalogue.registry
    rows, heap = np.empty(min(count, len(items)), np.int64), np.arange(len(items))
    used = use_values(catalogue, pinned, caps)[0] if len(caps) else NO_ITEMS
    shown = np.zeros(len(catalogue), bool) if variants.any else _NO_MARKS
    order = _Order(
        np.asarray(scores, float), items, variants.product, variants.sales, registry.ends, registry.bytes
    )
    return rows[: _select(order, catalogue.stock, caps, used, shown, heap, rows)]


def use_values(catalogue: Catalogue, items: np.ndarray, caps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How often some items have each exact value; and the values that they have as often as `caps` allows."""
    used, full = np.zeros((2, catalogue.columns.exact.count), np.int32)
    return used, full[: _fill(catalogue.stock, caps, used, items, full) if len(items) else 0]

"""From scored items to a list: best first, ties by id, and at most so many of a kind."""

import numpy as np

from streamrec.features.arena import LENGTH, START
from streamrec.features.catalogue import Catalogue, Items
from streamrec.jit.intrinsics import inline, inner, lean

NO_CAPS = np.zeros(0, np.int64)


@inline
def _precedes(
    scores: np.ndarray, items: np.ndarray, ends: np.ndarray, ids: np.ndarray, one: int, other: int
) -> bool:
    if scores[one] != scores[other]:
        return scores[one] > scores[other]
    mine = ids[ends[items[one]] : ends[items[one] + 1]]
    theirs = ids[ends[items[other]] : ends[items[other] + 1]]
    for place in range(min(len(mine), len(theirs))):
        if mine[place] != theirs[place]:
            return mine[place] < theirs[place]
    return len(mine) < len(theirs)


@inline
def _sink(
    scores: np.ndarray, items: np.ndarray, ends: np.ndarray, ids: np.ndarray, heap: np.ndarray, at: int
) -> None:
    while 2 * at + 1 < len(heap):
        child = 2 * at + 1
        if child + 1 < len(heap):
            child += _precedes(scores, items, ends, ids, heap[child + 1], heap[child])
        if _precedes(scores, items, ends, ids, heap[at], heap[child]):
            return
        heap[at], heap[child], at = heap[child], heap[at], child


@inner
def _admit(catalogue: Items, caps: np.ndarray, used: np.ndarray, item: int) -> bool:
    """Count an item's values as used, unless one of them has reached its attribute's cap."""
    start = catalogue.values.heads[item, START]
    values = catalogue.values.words[start : start + catalogue.values.heads[item, LENGTH]]
    for value in values:
        if 0 < caps[catalogue.attribute[value]] <= used[value]:
            return False
    for value in values:
        used[value] += 1
    return True


@lean
def _select(
    scores: np.ndarray,
    items: np.ndarray,
    ends: np.ndarray,
    ids: np.ndarray,
    catalogue: Items,
    caps: np.ndarray,
    used: np.ndarray,
    heap: np.ndarray,
    rows: np.ndarray,
) -> int:
    """Make a heap of the rows, then take from its top until `rows` is full. Returns how many were taken."""
    size, count = len(heap), 0
    for at in range(size // 2 - 1, -1, -1):
        _sink(scores, items, ends, ids, heap, at)
    while size and count < len(rows):
        if not len(caps) or _admit(catalogue, caps, used, items[heap[0]]):
            rows[count] = heap[0]
            count += 1
        size -= 1
        heap[0] = heap[size]
        _sink(scores, items, ends, ids, heap[:size], 0)
    return count


def best_rows(
    catalogue: Catalogue, items: np.ndarray, scores: np.ndarray, count: int, caps: np.ndarray = NO_CAPS
) -> np.ndarray:
    """The rows of the best `count` items, best first. Ties break by id.

    An item is skipped once `caps[attribute]` better ones share a value with it; a cap of 0 is none.
    """
    rows, heap = np.empty(min(count, len(items)), np.int64), np.arange(len(items))
    used = np.zeros(catalogue.values.count if len(caps) else 0, np.int32)
    texts = catalogue.registry.ends, catalogue.registry.bytes
    return rows[: _select(np.asarray(scores, float), items, *texts, catalogue.items, caps, used, heap, rows)]


def full_values(catalogue: Catalogue, items: np.ndarray, caps: np.ndarray) -> np.ndarray:
    """The values, ascending, that these items have as often as `caps` allows."""
    values, counts = np.unique(catalogue.values_of(items)[1], return_counts=True)
    limits = caps[catalogue.items.attribute[values]]
    return values[(limits > 0) & (counts >= limits)]

"""From scored items to a list: best first, ties by id, and at most so many of a kind."""

from collections import Counter
from collections.abc import Mapping

import numpy as np

from streamrec.features.catalogue import Catalogue
from streamrec.machine import inline, lean


@inline
def _precedes(
    scores: np.ndarray, items: np.ndarray, ends: np.ndarray, ids: np.ndarray, one: int, other: int
) -> bool:
    if scores[one] != scores[other]:
        return scores[one] > scores[other]
    mine, theirs = (
        ids[ends[items[one]] : ends[items[one] + 1]],
        ids[ends[items[other]] : ends[items[other] + 1]],
    )
    for place in range(min(len(mine), len(theirs))):
        if mine[place] != theirs[place]:
            return mine[place] < theirs[place]
    return len(mine) < len(theirs)


@lean
def _select(
    scores: np.ndarray, items: np.ndarray, ends: np.ndarray, ids: np.ndarray, heap: np.ndarray
) -> None:
    """Heap selection, with the worst row kept so far at the root; then heapsort, which leaves the best first."""
    size = len(heap)
    for row in range(size):
        heap[row] = row
    for step in range(-size, len(scores) - 1):
        if step < 0:
            at, row = -1 - step, heap[-1 - step]
        elif step + len(heap) < len(scores):
            at, row = 0, step + len(heap)
            if not _precedes(scores, items, ends, ids, row, heap[0]):
                continue
        else:
            size -= 1
            at, row, heap[size] = 0, heap[size], heap[0]
        while (child := 2 * at + 1) < size:
            if child + 1 < size and _precedes(scores, items, ends, ids, heap[child], heap[child + 1]):
                child += 1
            if not _precedes(scores, items, ends, ids, row, heap[child]):
                break
            heap[at], at = heap[child], child
        heap[at] = row


def best_rows(catalogue: Catalogue, items: np.ndarray, scores: np.ndarray, count: int) -> np.ndarray:
    """The rows of the best `count` items, best first. Ties break by id."""
    rows = np.empty(min(count, len(items)), np.int64)
    if len(rows):
        _select(scores.astype(np.float64), items, catalogue.registry.ends, catalogue.registry.bytes, rows)
    return rows


def capped_rows(
    catalogue: Catalogue, items: np.ndarray, scores: np.ndarray, count: int, caps: Mapping[int, int]
) -> np.ndarray:
    """Like `best_rows`, skipping an item once `caps[attribute]` better ones share a value with it."""
    if not caps:
        return best_rows(catalogue, items, scores, count)
    attribute, used, chosen = catalogue.items.attribute, Counter[int](), list[int]()
    left, full = np.arange(len(items)), np.zeros(0, np.int32)
    while len(left) and len(chosen) < count:
        rows = left[best_rows(catalogue, items[left], scores[left], 8 * count)]
        sizes, values = catalogue.values_of(items[rows])
        for row, own in zip(rows.tolist(), np.split(values, np.cumsum(sizes))):
            limits = {value: caps[attribute[value]] for value in own.tolist() if attribute[value] in caps}
            if all(used[value] < limit for value, limit in limits.items()):
                used.update(limits.keys())
                chosen.append(row)
                if len(chosen) == count:
                    return np.array(chosen)
        # Drop all that a full value rules out at once, so that a tight cap does not walk the catalogue.
        full = np.array([value for value, times in used.items() if times >= caps[attribute[value]]], np.int32)
        left = np.delete(left, np.searchsorted(left, rows))
        sizes, values = catalogue.values_of(items[left])
        left = np.delete(left, np.repeat(np.arange(len(left)), sizes)[np.isin(values, full)])
    return np.array(chosen, np.int64)

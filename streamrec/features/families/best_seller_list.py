"""Keeping `Trends.best_sellers` in the order of their `prior`, without a pass over the whole catalogue."""

import numpy as np

from streamrec.features.families.popularity import (
    BEST_SELLERS,
    COLUMNS,
    IS_BEST_SELLER,
    RING,
    Trends,
    prior,
)
from streamrec.jit.compiler import inline, no_alloc_kernel
from streamrec.jit.intrinsics import prefetch
from streamrec.records import MICROSECONDS_A_DAY

_SORT_AFTER = MICROSECONDS_A_DAY // 4  # at the latest


@inline
def _insert(items: np.ndarray, scores: np.ndarray, count: int, item: int, score: float) -> None:
    """Insert an item among the first `count`, whose scores descend."""
    place = count
    if count > 0 and scores[count - 1] < score:
        place, end = 0, count
        while place < end:
            middle = (place + end) // 2
            if scores[middle] < score:
                end = middle
            else:
                place = middle + 1
    # With a loop for each array and unsigned indexes, the compiler makes each loop one block move.
    for back in range(count - place):
        items[np.uint64(count - back)] = items[np.uint64(count - back - 1)]
    for back in range(count - place):
        scores[np.uint64(count - back)] = scores[np.uint64(count - back - 1)]
    items[place] = item
    scores[place] = score


@inline
def _is_due(trends: Trends) -> bool:
    """After a sixteenth of all events so far, up to 2,048; in a long log, after up to 16,384; or by time."""
    events = trends.event_count
    interval = max(min(events // 16, 2048), min(events // 256, 16384))
    return events - trends.sorted_at_event >= interval or trends.clock - trends.sorted_at_time >= _SORT_AFTER


@no_alloc_kernel
def refresh_best_sellers(trends: Trends, scores: np.ndarray) -> None:
    """When it is due, sort the best sellers again and let in the items that have sold since.

    `scores` is float32 scratch space, of BEST_SELLERS.
    """
    if not _is_due(trends):
        return
    counts, best_sellers = trends.counts, trends.best_sellers
    for place in range(trends.best_seller_count):  # in a loop of its own, the waits for memory overlap
        scores[place] = prior(counts, trends.scale, best_sellers[place])
    for place in range(trends.best_seller_count):
        _insert(best_sellers, scores, place, best_sellers[place], scores[place])
    for event in range(max(trends.sorted_at_event, trends.event_count - RING), trends.event_count):
        item = trends.ring[event % RING]
        prefetch(counts, COLUMNS * trends.ring[(event + 8) % RING])
        if counts[item, IS_BEST_SELLER]:
            continue
        score = prior(counts, trends.scale, item)
        if trends.best_seller_count < BEST_SELLERS:
            trends.best_seller_count += 1
        elif score > scores[BEST_SELLERS - 1]:
            counts[best_sellers[BEST_SELLERS - 1], IS_BEST_SELLER] = 0
        else:
            continue
        counts[item, IS_BEST_SELLER] = 1
        _insert(best_sellers, scores, trends.best_seller_count - 1, item, score)
    trends.sorted_at_event = trends.event_count
    trends.sorted_at_time = trends.clock

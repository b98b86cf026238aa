"""From scored items to a list: best first, one variant of a product, and under `max_per` and `variety`."""

import numpy as np

from streamrec.features.items import value_at, value_words
from streamrec.features.tables.number_set import add_member, clear_members, is_member
from streamrec.features.tables.row_map import clear_rows, has_row, row_of, set_row
from streamrec.jit.compiler import inline, no_alloc_kernel
from streamrec.jit.intrinsics import i64
from streamrec.search.pool import Listing, Pool
from streamrec.search.rules import Rules, product_of, wins_tie
from streamrec.search.variety import add_above, penalty_of


@inline
def _precedes(rules: Rules, items: np.ndarray, scores: np.ndarray, one: int, other: int) -> bool:
    """Whether one row goes before another."""
    if scores[one] != scores[other]:
        return scores[one] > scores[other]
    return wins_tie(rules, i64(items[one]), i64(items[other]))


@no_alloc_kernel
def _sink(rules: Rules, items: np.ndarray, scores: np.ndarray, heap: np.ndarray, place: int) -> None:
    """Move a row down a heap that has the best row on top."""
    row = np.uint32(heap[place])
    while 2 * place + 1 < len(heap):
        child = 2 * place + 1
        if child + 1 < len(heap):
            # A sum, since a branch here would be mispredicted every other time.
            child += _precedes(rules, items, scores, np.uint32(heap[child + 1]), np.uint32(heap[child]))
        if _precedes(rules, items, scores, row, np.uint32(heap[child])):
            break
        heap[place] = heap[child]
        place = child
    heap[place] = row


@inline
def _times_used(pool: Pool, value: int) -> int:
    return i64(row_of(pool.used, value)) if has_row(pool.used, value) else 0


@no_alloc_kernel
def _exceeds_cap(listing: Listing, item: int) -> bool:
    stock = listing.rules.stock
    for word in value_words(stock, item):
        value = i64(value_at(stock, word))
        if 0 < listing.rules.caps[stock.column[value]] <= _times_used(listing.pool, value):
            return True
    return False


@no_alloc_kernel
def _use_values(listing: Listing, item: int, is_settled: bool) -> None:
    """Count an item's values as on the list. A settled item bars those that it uses up."""
    stock, pool = listing.rules.stock, listing.pool
    for word in value_words(stock, item):
        value = i64(value_at(stock, word))
        times = _times_used(pool, value) + 1
        set_row(pool.used, value, times)
        is_used_up = times == listing.rules.caps[stock.column[value]]
        if is_settled and is_used_up and not is_member(pool.barred, value):
            add_member(pool.barred, value)
            pool.barred_values[pool.barred_count] = value
            pool.barred_count += 1


@no_alloc_kernel
def select_best(
    listing: Listing, items: np.ndarray, scores: np.ndarray, most: int, is_mixed: bool, settled_above: float
) -> int:
    """Write the rows of the best `most` items to `pool.selected`, and return how many there are.

    Only a mixed list heeds the caps and `variety`. `pool.ordering` gets the scores that ordered the rows.
    Under caps, the pinned items and those that score above `settled_above` bar the values that they use up.

    A penalty for likeness only grows with the list, so it is brought up to date only for the row on top.
    """
    rules, pool, above = listing.rules, listing.pool, listing.pool.above
    is_capped = is_mixed and len(rules.caps) > 0
    is_varied = is_mixed and rules.variety.strength > 0
    clear_members(pool.shown)
    clear_rows(pool.used)
    above.count = 0
    for pin in range(pool.pin_count):
        if is_capped:
            _use_values(listing, i64(pool.pins[pin]), True)
        if is_varied:
            add_above(above, product_of(rules, pool.pins[pin]))
    heap, ordering = pool.heap[: len(items)], pool.ordering
    for row in range(len(heap)):
        heap[row] = row
        ordering[row] = scores[row]
        pool.compared[row] = 0
    for place in range(len(heap) // 2 - 1, -1, -1):
        _sink(rules, items, ordering, heap, place)
    count = 0
    while len(heap) and count < most:
        row = heap[0]
        item = i64(items[row])
        product = product_of(rules, item)
        is_eligible = not is_member(pool.shown, product) and not (is_capped and _exceeds_cap(listing, item))
        if is_eligible and pool.compared[row] < above.count:
            ordering[row] -= penalty_of(rules.variety, above, product, i64(pool.compared[row]))
            pool.compared[row] = above.count
        else:
            if is_eligible:
                add_member(pool.shown, product)
                pool.selected[count] = row
                count += 1
                if is_capped:
                    _use_values(listing, item, ordering[row] > settled_above)
                if is_varied:
                    add_above(above, product)
            heap[0] = heap[len(heap) - 1]
            heap = heap[: len(heap) - 1]
        if len(heap):
            _sink(rules, items, ordering, heap, 0)
    return count


@no_alloc_kernel
def settle(listing: Listing, bound: float) -> bool:
    """Take it that nothing outside the pool scores above `bound`. Returns whether that settles the list.

    If it does not, the values that the settled part has used up are barred from the rest of the search.
    """
    pool = listing.pool
    count = select_best(listing, pool.items[: pool.size], pool.scores[: pool.size], pool.free, True, bound)
    return count == pool.free and (count == 0 or pool.ordering[pool.selected[count - 1]] > bound)


@no_alloc_kernel
def place_pins(pool: Pool, count: int, first_pin_row: int) -> int:
    """Insert the pins' rows, which follow each other, among `count` selected ones. Returns the new count."""
    for pin in range(pool.pin_count):
        place = min(pool.pin_positions[pin] - 1, count)
        for later in range(count, place, -1):
            pool.selected[later] = pool.selected[later - 1]
        pool.selected[place] = first_pin_row + pin
        count += 1
    return count

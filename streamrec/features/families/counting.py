"""Counting a basket in all of its user's own counters."""

import numpy as np

from streamrec.features.arena import LENGTH, SIZE, USED, allocate
from streamrec.features.catalogue import Items, value_at, value_words
from streamrec.features.families.habits import follow_item, follow_user, note_size, note_time
from streamrec.features.families.tastes import count_tastes
from streamrec.features.families.user_counters import (
    BASKET,
    COUNT,
    HABIT,
    SHORT_WIDTH,
    WIDTH,
    count_once,
    has_seen,
)
from streamrec.features.families.user_totals import count_basket
from streamrec.features.hash_table import entry, find, grow, has_room, resize, slots_of
from streamrec.features.users import (
    BASKETS,
    EVENTS,
    FADED,
    ITEMS,
    KINDS,
    MICROSECONDS_A_MINUTE,
    REPEATS,
    VALUES,
    Users,
    is_late,
    pause_of,
    push_recent,
)
from streamrec.jit.intrinsics import inner, lean

MOST_COUNTERS = 4096  # in one table; past that, the less recent half is evicted


@inner
def _evict(users: Users, user: int, kind: int, width: int) -> bool:
    """Keep the counters that the user's latest baskets touched, at most half of the limit."""
    tables, table, faded = users.tables, KINDS * user + kind, KINDS * user + FADED
    words, heads = tables.words, tables.heads
    if not grow(tables, faded, 1, heads[table, SIZE] if kind == ITEMS else 0):
        return False
    if allocate(tables, 3 * MOST_COUNTERS * WIDTH) < 0:  # so that the move below cannot fail halfway
        return False
    tables.space[USED] -= 3 * MOST_COUNTERS * WIDTH
    low, high = 0, users.totals[user, BASKETS] + 1
    while low < high:
        middle, kept = (low + high) // 2, 0
        for at in slots_of(tables, table, width):
            kept += words[at] != 0 and words[at + BASKET] >= middle
        low, high = (middle + 1, high) if kept > MOST_COUNTERS // 2 else (low, middle)
    for at in slots_of(tables, table, width):
        if words[at] and words[at + BASKET] < low:
            if kind == ITEMS:
                entry(tables, faded, 1, words[at] - 1)
            words[at] = 0
            heads[table, SIZE] -= 1
    return resize(tables, table, width, MOST_COUNTERS)


@lean
def make_room(users: Users, items: Items, user: int, basket: np.ndarray) -> bool:
    """Ready a user's tables for a basket. If the arena is full, return False; a repeat does no harm."""
    tables, of_items, of_values = users.tables, KINDS * user + ITEMS, KINDS * user + VALUES
    for kind, width in ((ITEMS, WIDTH), (VALUES, SHORT_WIDTH)):
        if tables.heads[KINDS * user + kind, SIZE] > MOST_COUNTERS and not _evict(users, user, kind, width):
            return False
    new_items, new_values = len(basket), 0
    for item in basket:
        new_values += items.values.heads[item, LENGTH]
    if has_room(tables, of_items, WIDTH, new_items) and has_room(tables, of_values, SHORT_WIDTH, new_values):
        return True
    for item in basket:  # before a table grows, see what is really new
        new_items -= find(tables, of_items, WIDTH, item) >= 0
        for word in value_words(items, item):
            new_values -= find(tables, of_values, SHORT_WIDTH, np.int64(value_at(items, word))) >= 0
    return grow(tables, of_items, WIDTH, new_items) and grow(tables, of_values, SHORT_WIDTH, new_values)


@lean
def remember(
    users: Users, items: Items, user: int, basket: np.ndarray, weights: np.ndarray, time: int, now: np.ndarray
) -> None:
    """Count a basket of distinct items, after `make_room`. `now` is scratch for its circumstances."""
    totals, late, words = users.totals[user], is_late(users, user, time), users.tables.words
    note_time(now, time, pause_of(users, user, time))
    note_size(now, len(basket))
    place, minute = count_basket(users, user, time), time // MICROSECONDS_A_MINUTE
    for row in range(len(basket)):
        item = np.int64(basket[row])
        totals[EVENTS] += 1
        totals[REPEATS] += has_seen(users.tables, user, item)
        at = count_once(users.tables, KINDS * user + ITEMS, WIDTH, item, minute, place, weights[row])
        if not late or words[at + COUNT] == 1:  # a habit follows the latest baskets
            follow_item(words, at + HABIT, np.int64(words[at + COUNT]), users.habits[user], now)
        if not late:
            push_recent(users.recent[user], item)
    count_tastes(users, items, user, basket, weights, minute, place)
    if not late:
        follow_user(users.habits[user], totals[BASKETS], now)

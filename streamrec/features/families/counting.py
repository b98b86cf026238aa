"""Counting a basket in all of its user's own counters."""

from typing import NamedTuple

import numpy as np

from streamrec.features.catalogue import Items
from streamrec.features.families.entries import COUNT, MINUTE, SHORT_WIDTH, count_entry, has_counted
from streamrec.features.families.evidence import (
    GOAL,
    TOUCHED_WIDTH,
    count_touch,
)
from streamrec.features.families.habits import count_item_habit, count_user_habit, note_size, note_time
from streamrec.features.families.tastes import TOUCHED_VALUE
from streamrec.features.families.user_counters import (
    VARIANT,
    WIDTH,
    count_item,
    has_taken,
)
from streamrec.features.families.user_totals import count_step
from streamrec.features.families.words import WORD, WORDS, Words, token_at, token_count
from streamrec.features.tables.arena import LENGTH, SIZE, USED, allocate
from streamrec.features.tables.hash_table import entry, find, grow, has_room, resize, slots_of
from streamrec.features.users import (
    BASKETS,
    EVENTS,
    FADED,
    ITEMS,
    KINDS,
    LINES,
    MICROSECONDS_A_MINUTE,
    MOST_LINES,
    PLACES,
    RECENT,
    REPEATS,
    STEPS,
    TOKENS,
    TOUCHED,
    Users,
    pause_of,
    push_recent,
)
from streamrec.jit.compiler import inline, no_alloc_kernel, noinline

MOST_COUNTERS = (
    4096  # of items in one table, and twice as many of tokens; then the less recent half is evicted
)


class Basket(NamedTuple):
    """Distinct items of one grade, taken at one time."""

    items: np.ndarray  # int32 products
    variants: np.ndarray  # int32: the item of each
    types: np.ndarray  # int32: the code of each item's type, or -1 where the log has none
    grade: int
    time: int
    late: bool


@noinline
def _evict(users: Users, user: int, kind: int, width: int, most: int) -> bool:
    """Keep the user's latest counters, at most half of the limit."""
    tables, table, faded = users.tables, KINDS * user + kind, KINDS * user + FADED
    words, heads = tables.words, tables.heads
    if not grow(tables, faded, 1, heads[table, SIZE] if kind != TOKENS else 0):
        return False
    if allocate(tables, 3 * most * width) < 0:  # so that the move below cannot fail halfway
        return False
    tables.space[USED] -= 3 * most * width
    low, high = -(1 << 31), 1 << 31
    while low < high:
        middle, kept = (low + high) // 2, 0
        for at in slots_of(tables, table, width):
            kept += words[at] != 0 and words[at + MINUTE] >= middle
        low, high = (middle + 1, high) if kept > most // 2 else (low, middle)
    for at in slots_of(tables, table, width):
        if words[at] and words[at + MINUTE] < low:
            if kind != TOKENS:
                entry(tables, faded, 1, words[at] - 1 + TOUCHED_VALUE * (kind == TOUCHED))
            words[at] = 0
            heads[table, SIZE] -= 1
    return resize(tables, table, width, most)


@inline
def _token(items: Items, words: Words, item: int, place: int, grade: int) -> int:
    """An item's values and then its words, as numbers in a user's table of tokens."""
    token = token_at(items, words, item, place)
    return WORD + token if token < WORDS else token - WORDS + TOUCHED_VALUE * (grade != GOAL)


@no_alloc_kernel
def make_room(users: Users, items: Items, words: Words, user: int, basket: Basket) -> bool:
    """Ready a user's tables for a basket. If the arena is full, return False; a repeat does no harm."""
    tables = users.tables
    for kind, width in ((ITEMS, WIDTH), (TOUCHED, TOUCHED_WIDTH), (TOKENS, SHORT_WIDTH)):
        table, most, new = KINDS * user + kind, MOST_COUNTERS * (1 + (kind == TOKENS)), 0
        if (kind == ITEMS and basket.grade != GOAL) or (kind == TOUCHED and basket.types[0] < 0):
            continue
        if tables.heads[table, SIZE] > most and not _evict(users, user, kind, width, most):
            return False
        for item in basket.items:
            new += token_count(items, words, item) if kind == TOKENS else 1
        if has_room(tables, table, width, new):
            continue
        for item in basket.items:  # before a table grows, see what is really new
            for place in range(token_count(items, words, item) if kind == TOKENS else 1):
                number = _token(items, words, item, place, basket.grade) if kind == TOKENS else np.int64(item)
                new -= find(tables, table, width, number) >= 0
        if not grow(tables, table, width, new):
            return False
    return True


@inline
def _count_tokens(
    users: Users, items: Items, words: Words, user: int, basket: Basket, place: int, step: int
) -> None:
    """Count each value and word of a basket once. Words go by the user's steps, whatever their grade."""
    tables, own, table = users.tables, users.tables.words, KINDS * user + TOKENS
    minute = basket.time // MICROSECONDS_A_MINUTE
    for item in basket.items:
        for at in range(token_count(items, words, item)):
            number = _token(items, words, item, at, basket.grade)
            position = step if number >= WORD else place
            at = entry(tables, table, SHORT_WIDTH, number)
            if own[at + COUNT] >= 0 and not has_counted(own, at, minute, position):
                count_entry(own, at, minute, position)
            if basket.late:  # an entry's clock does not show that it has counted a late basket
                own[at + COUNT] = -abs(own[at + COUNT])
    if basket.late:
        for item in basket.items:
            for at in range(token_count(items, words, item)):
                at = find(tables, table, SHORT_WIDTH, _token(items, words, item, at, basket.grade))
                own[at + COUNT] = abs(own[at + COUNT])


@no_alloc_kernel
def remember(users: Users, items: Items, words: Words, user: int, basket: Basket, now: np.ndarray) -> None:
    """Count a basket, after `make_room`. `now` is scratch for its circumstances."""
    totals, own, is_goal = users.totals[user], users.tables.words, basket.grade == GOAL
    note_time(now, basket.time, pause_of(users, user, basket.time))
    note_size(now, len(basket.items))
    place, minute = (
        count_step(users, user, basket.time, is_goal, basket.late),
        basket.time // MICROSECONDS_A_MINUTE,
    )
    step = place * totals[STEPS] // totals[BASKETS] if is_goal else place
    for row in range(len(basket.items)):
        item = np.int64(basket.items[row])
        if basket.types[row] >= 0:
            count_touch(users, user, item, basket.grade, basket.types[row], minute, step)
        if is_goal:
            totals[EVENTS] += 1
            totals[REPEATS] += has_taken(users.tables, user, item)
            at = count_item(users.tables, user, item, minute, place)
            if not basket.late or own[at + COUNT] == 1:  # these follow the latest baskets
                own[at + VARIANT] = basket.variants[row]
                count_item_habit(own, at, np.int64(own[at + COUNT]), users.habits[user], now)
        if not basket.late:
            push_recent(users.recent[user], item)
    _count_tokens(users, items, words, user, basket, place, step)
    if is_goal and not basket.late:
        count_user_habit(users.habits[user], totals[BASKETS], now)


@inline
def clear_counters(users: Users, user: int) -> None:
    """Empty all that `remember` counts, so that the user can be counted again from their lines."""
    keeps_faded = users.tables.heads[KINDS * user + LINES, SIZE] >= MOST_LINES  # as some lines are gone
    for kind in (ITEMS, TOUCHED, TOKENS, FADED):
        if kind != FADED or not keeps_faded:
            users.tables.heads[KINDS * user + kind, LENGTH] = 0
            users.tables.heads[KINDS * user + kind, SIZE] = 0
    for total in (BASKETS, EVENTS, REPEATS, STEPS):
        users.totals[user, total] = 0
    for age in range(RECENT):
        users.recent[user, age] = -1
    for place in range(PLACES):
        users.habits[user, place] = 0

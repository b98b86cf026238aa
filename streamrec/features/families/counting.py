"""Counting a basket in all of its user's own counters. Each family counts its own columns.

A user's tables grow inside an arena that a kernel cannot enlarge. So `make_room` first grows them, and fails
without having counted anything if the arena is full. `remember` then counts, and cannot fail.
"""

from typing import NamedTuple

import numpy as np

from streamrec.features.families.entries import COUNT, KEY, MINUTE, SHORT_WIDTH, count_entry, has_counted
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
from streamrec.features.items import Items
from streamrec.features.tables.arena import LENGTH, SIZE, Tables, can_allocate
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
from streamrec.jit.compiler import inline, no_alloc_kernel

# The entries in a user's table of items. Beyond them, the less recent half is evicted.
MOST_COUNTERS = 4096
_MOST_TOKENS = 2 * MOST_COUNTERS


class Basket(NamedTuple):
    """Distinct items of one grade, taken at one time."""

    items: np.ndarray  # int32 products
    variants: np.ndarray  # int32: the item of each
    types: np.ndarray  # int32: the code of each item's type, or -1 where the log has none
    grade: int
    time: int
    late: bool  # it is older than its user's latest basket, so it follows no item and changes no habit


@inline
def _earliest_minute_to_keep(tables: Tables, table: int, width: int, most: int) -> int:
    """The earliest minute from which a table has at most so many entries, by bisection."""
    low, high = -(1 << 31), 1 << 31
    while low < high:
        middle = (low + high) // 2
        kept = 0
        for at in slots_of(tables, table, width):
            if tables.words[at + KEY] and tables.words[at + MINUTE] >= middle:
                kept += 1
        if kept > most:
            low = middle + 1
        else:
            high = middle
    return low


@no_alloc_kernel
def _evict(users: Users, user: int, kind: int, width: int, most: int) -> bool:
    """Keep only the latest `most // 2` entries of a table. False, with none evicted, if the arena is full.

    An evicted item leaves its key in the table FADED.
    """
    tables, words = users.tables, users.tables.words
    table = KINDS * user + kind
    faded = KINDS * user + FADED
    if not grow(tables, faded, 1, 0 if kind == TOKENS else tables.heads[table, SIZE]):
        return False
    # Freeing slots breaks the table until `resize` has rebuilt it, so make sure that there is room for that.
    if not can_allocate(tables, 3 * most * width):
        return False
    earliest = _earliest_minute_to_keep(tables, table, width, most // 2)
    for at in slots_of(tables, table, width):
        if words[at + KEY] and words[at + MINUTE] < earliest:
            item = words[at + KEY] - 1
            if kind == ITEMS:
                entry(tables, faded, 1, item)
            elif kind == TOUCHED:
                entry(tables, faded, 1, item + TOUCHED_VALUE)
            words[at + KEY] = 0
            tables.heads[table, SIZE] -= 1
    return resize(tables, table, width, most)


@inline
def _token(items: Items, words: Words, item: int, place: int, grade: int) -> int:
    """One of an item's values or words, as its number in a user's table of tokens."""
    token = token_at(items, words, item, place)
    is_word = token < WORDS
    if is_word:
        return WORD + token
    value = token - WORDS
    return value if grade == GOAL else value + TOUCHED_VALUE


@no_alloc_kernel
def _make_room_for_items(users: Users, user: int, kind: int, width: int, basket: np.ndarray) -> bool:
    tables, table = users.tables, KINDS * user + kind
    if tables.heads[table, SIZE] > MOST_COUNTERS and not _evict(users, user, kind, width, MOST_COUNTERS):
        return False
    if has_room(tables, table, width, len(basket)):
        return True
    new = 0  # before the table grows, see what is really new
    for item in basket:
        if find(tables, table, width, item) < 0:
            new += 1
    return grow(tables, table, width, new)


@inline
def _make_room_for_tokens(users: Users, items: Items, words: Words, user: int, basket: Basket) -> bool:
    tables, table = users.tables, KINDS * user + TOKENS
    if tables.heads[table, SIZE] > _MOST_TOKENS and not _evict(
        users, user, TOKENS, SHORT_WIDTH, _MOST_TOKENS
    ):
        return False
    tokens = 0
    for item in basket.items:
        tokens += token_count(items, words, item)
    if has_room(tables, table, SHORT_WIDTH, tokens):
        return True
    new = 0
    for item in basket.items:
        for place in range(token_count(items, words, item)):
            if find(tables, table, SHORT_WIDTH, _token(items, words, item, place, basket.grade)) < 0:
                new += 1
    return grow(tables, table, SHORT_WIDTH, new)


@no_alloc_kernel
def make_room(users: Users, items: Items, words: Words, user: int, basket: Basket) -> bool:
    """Grow a user's tables for a basket. If the arena is full it returns False, and can be called again."""
    if basket.grade == GOAL and not _make_room_for_items(users, user, ITEMS, WIDTH, basket.items):
        return False
    has_types = basket.types[0] >= 0
    if has_types and not _make_room_for_items(users, user, TOUCHED, TOUCHED_WIDTH, basket.items):
        return False
    return _make_room_for_tokens(users, items, words, user, basket)


@inline
def _count_tokens(
    users: Users, items: Items, words: Words, user: int, basket: Basket, position: int, step: int
) -> None:
    """Count each value and word of a basket once, however many of its items have it.

    A value's entry goes by the basket's `position` among those of its grade, and a word's by the user's
    `step`.
    """
    tables, entries = users.tables, users.tables.words
    table = KINDS * user + TOKENS
    minute = basket.time // MICROSECONDS_A_MINUTE
    for item in basket.items:
        for place in range(token_count(items, words, item)):
            number = _token(items, words, item, place, basket.grade)
            own_position = step if number >= WORD else position
            at = entry(tables, table, SHORT_WIDTH, number)
            if entries[at + COUNT] >= 0 and not has_counted(entries, at, minute, own_position):
                count_entry(entries, at, minute, own_position)
            # `has_counted` cannot see a late basket, which is not the entry's latest. A negative count marks
            # the entry as done, until the loop below.
            if basket.late:
                entries[at + COUNT] = -abs(entries[at + COUNT])
    if basket.late:
        for item in basket.items:
            for place in range(token_count(items, words, item)):
                at = find(tables, table, SHORT_WIDTH, _token(items, words, item, place, basket.grade))
                entries[at + COUNT] = abs(entries[at + COUNT])


@no_alloc_kernel
def remember(users: Users, items: Items, words: Words, user: int, basket: Basket, now: np.ndarray) -> None:
    """Count a basket for which `make_room` has made room. `now` is scratch space for its circumstances."""
    totals, entries = users.totals[user], users.tables.words
    is_goal = basket.grade == GOAL
    minute = basket.time // MICROSECONDS_A_MINUTE
    note_time(now, basket.time, pause_of(users, user, basket.time))
    note_size(now, len(basket.items))
    position = count_step(users, user, basket.time, is_goal, basket.late)
    # A goal basket's position is among the goal's baskets. This is the same point among all steps.
    step = position * totals[STEPS] // totals[BASKETS] if is_goal else position
    for row in range(len(basket.items)):
        item = np.int64(basket.items[row])
        if basket.types[row] >= 0:
            count_touch(users, user, item, basket.grade, basket.types[row], minute, step)
        if is_goal:
            totals[EVENTS] += 1
            if has_taken(users.tables, user, item):
                totals[REPEATS] += 1
            at = count_item(users.tables, user, item, minute, position)
            count = np.int64(entries[at + COUNT])
            if not basket.late or count == 1:
                entries[at + VARIANT] = basket.variants[row]
                count_item_habit(entries, at, count, users.habits[user], now)
        if not basket.late:
            push_recent(users.recent[user], item)
    _count_tokens(users, items, words, user, basket, position, step)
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

"""A user's history counters: exact tables of what they took, by item and by attribute value."""

from typing import NamedTuple

import numpy as np

from streamrec.features.arena import LENGTH, SIZE, START, USED, Tables, allocate
from streamrec.features.catalogue import Items
from streamrec.features.habits import NO_EARLIER_BASKET, WORDS, follow_item, follow_user, note_size, note_time
from streamrec.jit.intrinsics import as_float, as_word, f32, halved, inline, inner, lean, prefetch

# Each user has four tables. FADED holds only the keys of the items whose counters were evicted, so
# that "seen" stays exact. PROFILE holds the hashes of the user's attributes, two words each.
ITEMS, VALUES, FADED, PROFILE = range(4)
KINDS = 4

# An entry's words. KEY is the item's or value's number plus one, and 0 in a free slot. The three
# decayed counts are float32, as of the entry's MINUTE and BASKET.
KEY, MINUTE, BASKET, COUNT, PACE, FAST, SLOW, FIRST, HABIT = range(9)
WIDTH, VALUE_WIDTH = HABIT + WORDS, 5  # a value's entry ends after PACE

BASKETS, EVENTS, REPEATS, EARLIEST, LATEST = range(5)  # columns of `totals`; times are in microseconds

RECENT = 20  # the latest items that are kept in order
RECENT_OF_REGULAR = 2  # those of them whose followers count, for a regular
MOST_COUNTERS = 4096  # in one table; past that, the less recent half is evicted
_SMALL = 96  # entries. Small tables are many, so they are kept full; large ones sparse, so searches are short
MICROSECONDS_A_MINUTE = 60_000_000
FAST_RATE = f32(1 / (20 * 1440))  # halvings a minute
SLOW_RATE = f32(1 / (120 * 1440))
PACE_RATE = f32(1 / 6)  # halvings a basket


class Users(NamedTuple):
    tables: Tables  # table `KINDS * user + kind`
    totals: np.ndarray  # int64 (users, 5)
    recent: np.ndarray  # int32 (users, RECENT): item numbers, latest first, then -1
    habits: np.ndarray  # float32 (users, habits.PLACES)
    hashes: np.ndarray  # uint64 a user


@inline
def home(start: int, slots: int, width: int, number: int) -> int:
    """The word where the search for a number's entry begins."""
    return start + (((number * 0x9E3779B1) & 0xFFFFFFFF) * slots >> 32) * width


@inline
def fetch(tables: Tables, table: int, width: int, number: int) -> None:
    """Start loading the place where a number's counters would be."""
    prefetch(
        tables.words, home(tables.heads[table, START], tables.heads[table, LENGTH] // width, width, number)
    )


@inline
def probe(words: np.ndarray, start: int, length: int, width: int, number: int) -> int:
    """The first word of a number's entry, or of the free slot where it belongs. The table is not empty."""
    at = home(start, length // width, width, number)
    while words[at] != number + 1 and words[at] != 0:
        at += width
        if at == start + length:
            at = start
    return at


@inline
def find(tables: Tables, table: int, width: int, number: int) -> int:
    """The first word of a number's entry, or -1."""
    if tables.heads[table, SIZE] == 0:
        return -1
    at = probe(tables.words, tables.heads[table, START], tables.heads[table, LENGTH], width, number)
    return at if tables.words[at] else -1


@lean
def has_seen(tables: Tables, user: int, item: int) -> bool:
    return (
        find(tables, KINDS * user + ITEMS, WIDTH, item) >= 0
        or find(tables, KINDS * user + FADED, 1, item) >= 0
    )


@inner
def _resize(tables: Tables, table: int, width: int, entries: int) -> bool:
    """Move a table's entries to a new one with room for `entries`. False if the arena is full."""
    words, heads = tables.words, tables.heads
    length = (entries * 3 // 2 + 2 if entries <= _SMALL else entries * 5 // 2) * width
    start = allocate(tables, length)
    if start < 0:
        return False
    for old in range(heads[table, START], heads[table, START] + heads[table, LENGTH], width):
        if words[old] > 0:
            new = probe(words, start, length, width, words[old] - 1)
            for word in range(width):
                words[new + word] = words[old + word]
    heads[table, START], heads[table, LENGTH] = start, length
    return True


@inline
def _holds(tables: Tables, table: int, width: int, more: int) -> bool:
    entries = tables.heads[table, SIZE] + more
    return 6 * entries * width <= (5 if entries <= _SMALL else 4) * tables.heads[table, LENGTH]


@inner
def _fit(tables: Tables, table: int, width: int, more: int) -> bool:
    entries = tables.heads[table, SIZE] + more
    return _holds(tables, table, width, more) or _resize(tables, table, width, entries)


@inner
def _evict(users: Users, user: int, kind: int, width: int) -> bool:
    """Keep the counters that the user's latest baskets touched, at most half of the limit."""
    tables, table, faded = users.tables, KINDS * user + kind, KINDS * user + FADED
    words, heads = tables.words, tables.heads
    if not _fit(tables, faded, 1, heads[table, SIZE] if kind == ITEMS else 0):
        return False
    if allocate(tables, 3 * MOST_COUNTERS * WIDTH) < 0:  # so that the move below cannot fail halfway
        return False
    tables.space[USED] -= 3 * MOST_COUNTERS * WIDTH
    entries = range(heads[table, START], heads[table, START] + heads[table, LENGTH], width)
    low, high = 0, users.totals[user, BASKETS] + 1
    while low < high:
        middle, kept = (low + high) // 2, 0
        for at in entries:
            kept += words[at] != 0 and words[at + BASKET] >= middle
        low, high = (middle + 1, high) if kept > MOST_COUNTERS // 2 else (low, middle)
    for at in entries:
        if words[at] and words[at + BASKET] < low:
            if kind == ITEMS:
                slot = probe(words, heads[faded, START], heads[faded, LENGTH], 1, words[at] - 1)
                heads[faded, SIZE] += words[slot] == 0
                words[slot] = words[at]
            words[at] = 0
            heads[table, SIZE] -= 1
    return _resize(tables, table, width, MOST_COUNTERS)


@lean
def make_room(users: Users, items: Items, user: int, basket: np.ndarray) -> bool:
    """Ready a user's tables for a basket. If the arena is full, return False; a repeat does no harm."""
    tables, heads, own = users.tables, items.values.heads, KINDS * user
    for kind, width in ((ITEMS, WIDTH), (VALUES, VALUE_WIDTH)):
        if tables.heads[own + kind, SIZE] > MOST_COUNTERS and not _evict(users, user, kind, width):
            return False
    new_items, new_values = len(basket), 0
    for item in basket:
        new_values += heads[item, LENGTH]
    if _holds(tables, own + ITEMS, WIDTH, new_items) and _holds(
        tables, own + VALUES, VALUE_WIDTH, new_values
    ):
        return True
    for item in basket:  # before a table grows, see what is really new
        new_items -= find(tables, own + ITEMS, WIDTH, item) >= 0
        for value in items.values.words[heads[item, START] : heads[item, START] + heads[item, LENGTH]]:
            new_values -= find(tables, own + VALUES, VALUE_WIDTH, items.learned_as[value]) >= 0
    return _fit(tables, own + ITEMS, WIDTH, new_items) and _fit(tables, own + VALUES, VALUE_WIDTH, new_values)


@inline
def _add_decayed(words: np.ndarray, at: int, rate: float, clock: int, now: int, weight: float) -> None:
    """Add to a count. Whichever is older, the count or a late event, is decayed to the other's clock."""
    old = as_float(words[at]) * halved(f32(max(now - clock, 0)) * rate)
    words[at] = as_word(old + (weight if now >= clock else weight * halved(f32(clock - now) * rate)))


@inline
def _count(
    tables: Tables, table: int, width: int, number: int, minute: int, basket: int, weight: float
) -> int:
    """Count a number once a basket, and return its entry. A negative COUNT says that it is counted."""
    words = tables.words
    at = probe(words, tables.heads[table, START], tables.heads[table, LENGTH], width, number)
    if not words[at]:
        words[at], words[at + MINUTE], words[at + BASKET] = number + 1, minute, basket
        tables.heads[table, SIZE] += 1
    elif words[at + COUNT] < 0 or (words[at + BASKET] == basket and words[at + MINUTE] == minute):
        return at
    _add_decayed(words, at + PACE, PACE_RATE, words[at + BASKET], basket, weight)
    if width == WIDTH:
        _add_decayed(words, at + FAST, FAST_RATE, words[at + MINUTE], minute, weight)
        _add_decayed(words, at + SLOW, SLOW_RATE, words[at + MINUTE], minute, weight)
        words[at + FIRST] = min(minute, words[at + FIRST]) if words[at + COUNT] else minute
    words[at + MINUTE], words[at + BASKET] = max(minute, words[at + MINUTE]), max(basket, words[at + BASKET])
    words[at + COUNT] = words[at + COUNT] + 1
    return at


@inline
def is_late(users: Users, user: int, time: int) -> bool:
    return users.totals[user, BASKETS] > 0 and time < users.totals[user, LATEST]


@inline
def is_regular(users: Users, user: int) -> bool:
    """A regular fills baskets and repeats items. Their own counters say more than their latest items do."""
    totals = users.totals[user]
    return totals[REPEATS] >= 20 and 2 * totals[EVENTS] >= 3 * totals[BASKETS]


@inline
def pause_of(users: Users, user: int, time: int) -> int:
    """Microseconds since the user's latest basket."""
    return max(time - users.totals[user, LATEST], 0) if users.totals[user, BASKETS] else NO_EARLIER_BASKET


@inline
def push_recent(recent: np.ndarray, item: int) -> None:
    for age in range(RECENT - 1, 0, -1):
        recent[age] = recent[age - 1]
    recent[0] = item


@lean
def remember(
    users: Users, items: Items, user: int, basket: np.ndarray, weights: np.ndarray, time: int, now: np.ndarray
) -> None:
    """Count a basket of distinct items, after `make_room`. `now` is scratch for its circumstances."""
    totals, late = users.totals[user], is_late(users, user, time)
    note_time(now, time, pause_of(users, user, time))
    note_size(now, len(basket))
    if totals[BASKETS] == 0:
        totals[EARLIEST] = totals[LATEST] = time
    totals[BASKETS] += 1
    totals[EARLIEST], totals[LATEST] = min(time, totals[EARLIEST]), max(time, totals[LATEST])
    place = totals[BASKETS]
    if late:  # it takes the place among the user's baskets that its time suggests
        place = int((place - 1) * ((time - totals[EARLIEST]) / (totals[LATEST] - totals[EARLIEST])))
    minute, words = time // MICROSECONDS_A_MINUTE, users.tables.words
    for row in range(len(basket)):
        item = np.int64(basket[row])
        totals[EVENTS] += 1
        totals[REPEATS] += has_seen(users.tables, user, item)
        at = _count(users.tables, KINDS * user + ITEMS, WIDTH, item, minute, place, weights[row])
        if not late or words[at + COUNT] == 1:  # a habit follows the latest baskets
            follow_item(words, at + HABIT, np.int64(words[at + COUNT]), users.habits[user], now)
        start = items.values.heads[item, START]
        for word in range(start, start + items.values.heads[item, LENGTH]):
            value = np.int64(items.learned_as[items.values.words[word]])
            at = _count(users.tables, KINDS * user + VALUES, VALUE_WIDTH, value, minute, place, weights[row])
            if late:  # an entry's clock does not show that it has counted a late basket
                words[at + COUNT] = -abs(words[at + COUNT])
        if not late:
            push_recent(users.recent[user], item)
    if not late:
        follow_user(users.habits[user], totals[BASKETS], now)
    heads = items.values.heads
    for taken in basket[: len(basket) * late]:
        for exact in items.values.words[heads[taken, START] : heads[taken, START] + heads[taken, LENGTH]]:
            at = find(users.tables, KINDS * user + VALUES, VALUE_WIDTH, items.learned_as[exact])
            words[at + COUNT] = abs(words[at + COUNT])

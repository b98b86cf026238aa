"""What the user has taken of an item: how often, how lately, and whether it is due again."""

import numpy as np

from streamrec.features.families.declaration import Columns, Facts, Family, ago, times
from streamrec.features.families.request import NOW, TAKEN, WHO, Request
from streamrec.features.tables.arena import Tables
from streamrec.features.tables.hash_table import entry, find
from streamrec.features.users import BASKETS, FADED, ITEMS, KINDS, MICROSECONDS_A_MINUTE, Users
from streamrec.jit.compiler import inline, lean
from streamrec.jit.intrinsics import as_float, as_word, f32, halved

# An entry's words. The decayed counts are float32, as of the entry's MINUTE and BASKET.
_ENTRY = Columns()
KEY, MINUTE, BASKET, COUNT, PACE = (_ENTRY.add() for _ in range(5))
SHORT_WIDTH = _ENTRY.width  # the entry of a value or a word ends here
FAST = _ENTRY.add()
SLOW = _ENTRY.add()
FIRST = _ENTRY.add()  # the minute of the first time
HELD = _ENTRY.add()  # float32: the quantity taken, less that returned
VARIANT = _ENTRY.add()  # the item of the product that was last taken
HABIT = _ENTRY.add(2)
WIDTH = _ENTRY.width

MINUTES_A_DAY = 1440
FAST_RATE = f32(1 / (20 * MINUTES_A_DAY))  # halvings a minute
SLOW_RATE = f32(1 / (120 * MINUTES_A_DAY))
PACE_RATE = f32(1 / 6)  # halvings a basket

# An input is log2(1 + x), which is flat below 1. These scales put the differences that matter above that.
SHARE_SCALE, PACE_SCALE = f32(64), f32(8)
_COUNT_SCALE, _DAYS_SCALE, _BASKETS_SCALE, _MOST_CYCLES = f32(4), f32(256), f32(128), f32(64)


def history(facts: Facts) -> str:
    tables, taken = facts.users.tables, facts.taken
    if facts.user < 0 or not has_taken(tables, facts.user, facts.item):
        return f"never {taken}"
    if facts.in_context:
        return "in the cart or just viewed"
    if (at := entry_of(tables, facts.user, facts.item)) < 0:
        return f"{taken} long ago"
    when, count = (
        ago(facts.time // MICROSECONDS_A_MINUTE - tables.words[at + MINUTE]),
        tables.words[at + COUNT],
    )
    return f"{taken} once, {when}" if count == 1 else f"{taken} {times(count)}, last {when}"


HISTORY = Family("history")
SEEN = HISTORY.input("seen", history, guess=0.05)
IN_WEEKS = HISTORY.input("taken in weeks", history)
IN_MONTHS = HISTORY.input("taken in months", history, guess=0.3)
SHARE = HISTORY.input("share of baskets", history)
LATEST_SHARE = HISTORY.input("share of latest baskets", history)
# Recencies fall with age. An age itself would earn the credit for being seen, and favour stale items.
RECENT_DAYS = HISTORY.input("recency in days", history, guess=0.1)
RECENT_BASKETS = HISTORY.input("recency in baskets", history)
CYCLES_SINCE = HISTORY.input("cycles since", history)


@lean
def entry_of(tables: Tables, user: int, item: int) -> int:
    return find(tables, KINDS * user + ITEMS, WIDTH, item)


@lean
def has_taken(tables: Tables, user: int, item: int) -> bool:
    return entry_of(tables, user, item) >= 0 or find(tables, KINDS * user + FADED, 1, item) >= 0


@inline
def add_decayed(words: np.ndarray, at: int, rate: float, clock: int, now: int, weight: float) -> None:
    """Add to a count. Whichever is older, the count or a late event, is decayed to the other's clock."""
    old = as_float(words[at]) * halved(f32(max(now - clock, 0)) * rate)
    words[at] = as_word(old + (weight if now >= clock else weight * halved(f32(clock - now) * rate)))


@inline
def count_once(
    tables: Tables, table: int, width: int, number: int, minute: int, basket: int, weight: float
) -> int:
    """Count a number once a basket, and return its entry. A negative COUNT says that it is counted."""
    words, at = tables.words, entry(tables, table, width, number)
    if not words[at + COUNT]:
        words[at + MINUTE], words[at + BASKET] = minute, basket
    elif words[at + COUNT] < 0 or (words[at + BASKET] == basket and words[at + MINUTE] == minute):
        return at
    add_decayed(words, at + PACE, PACE_RATE, words[at + BASKET], basket, weight)
    if table % KINDS == ITEMS:
        add_decayed(words, at + FAST, FAST_RATE, words[at + MINUTE], minute, weight)
        add_decayed(words, at + SLOW, SLOW_RATE, words[at + MINUTE], minute, weight)
        words[at + FIRST] = min(minute, words[at + FIRST]) if words[at + COUNT] else minute
    words[at + MINUTE], words[at + BASKET] = max(minute, words[at + MINUTE]), max(basket, words[at + BASKET])
    words[at + COUNT] += 1
    return at


@inline
def ages(words: np.ndarray, at: int, minute: int, baskets: int) -> tuple[float, float]:
    """The minutes and the baskets since an entry was last counted."""
    return f32(max(minute - words[at + MINUTE], 0)), f32(baskets - words[at + BASKET])


@inline
def fill_history(users: Users, request: Request, batch: np.ndarray, first: int) -> None:
    """It also leaves each item's entry, or -1, in `request.entries`."""
    user, words = request.state[WHO], users.tables.words
    minute, baskets = request.state[NOW] // MICROSECONDS_A_MINUTE, users.totals[user, BASKETS]
    for row in range(len(batch)):
        inputs = request.inputs[row, first:]
        at = request.entries[row] = find(users.tables, KINDS * user + ITEMS, WIDTH, batch[row])
        inputs[SEEN] = at >= 0 or find(users.tables, KINDS * user + FADED, 1, batch[row]) >= 0
        request.standing[row] = TAKEN * (inputs[SEEN] > 0)
        if at >= 0:
            age, since = ages(words, at, minute, baskets)
            count, span = f32(words[at + COUNT]), f32(words[at + MINUTE] - words[at + FIRST])
            inputs[IN_WEEKS] = _COUNT_SCALE * as_float(words[at + FAST]) * halved(age * FAST_RATE)
            inputs[IN_MONTHS] = _COUNT_SCALE * as_float(words[at + SLOW]) * halved(age * SLOW_RATE)
            inputs[SHARE] = SHARE_SCALE * count / f32(baskets + 1)
            inputs[LATEST_SHARE] = PACE_SCALE * as_float(words[at + PACE]) * halved(since * PACE_RATE)
            inputs[RECENT_DAYS] = _DAYS_SCALE / (age * f32(1 / MINUTES_A_DAY) + f32(1))
            inputs[RECENT_BASKETS] = _BASKETS_SCALE / (since + f32(1))
            cycles = _COUNT_SCALE * age * (count - f32(1)) / (span + f32(MINUTES_A_DAY))
            inputs[CYCLES_SINCE] = min(cycles, _MOST_CYCLES)


@inline
def count_lately(words: np.ndarray, at: int, minute: int) -> float:
    """How often an entry's item was taken in the weeks around a minute."""
    return as_float(words[at + FAST]) * halved(f32(abs(minute - words[at + MINUTE])) * FAST_RATE)


@inline
def uncount(words: np.ndarray, at: int, width: int) -> None:
    """Take back the latest of the times that an entry counts. The one before is put where it is likeliest."""
    words[at + COUNT] -= 1
    words[at + PACE] = as_word(max(as_float(words[at + PACE]) - f32(1), f32(0)))
    if width == WIDTH and words[at + COUNT]:
        back = (words[at + MINUTE] - words[at + FIRST]) // words[at + COUNT]
        words[at + MINUTE] -= back
        for count, rate in ((FAST, FAST_RATE), (SLOW, SLOW_RATE)):
            rest = (as_float(words[at + count]) - f32(1)) / halved(f32(back) * rate)
            words[at + count] = as_word(min(max(rest, f32(1)), f32(words[at + COUNT])))

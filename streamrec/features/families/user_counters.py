"""What the user has taken of an item: how often, how lately, and whether it is due again."""

import numpy as np

from streamrec.features.columns import Columns
from streamrec.features.families.batch import TAKEN, ItemBatch
from streamrec.features.families.declaration import Facts, Family, Signal, ago, times
from streamrec.features.families.entries import (
    COUNT,
    MINUTE,
    MINUTES_A_DAY,
    SHARE_SCALE,
    SHORT_ENTRY,
    add_decayed,
    baskets_since,
    count_entry,
    has_counted,
    latest_share,
    minutes_since,
)
from streamrec.features.families.visit import VisitState
from streamrec.features.tables.arena import Tables
from streamrec.features.tables.hash_table import entry, find
from streamrec.features.users import BASKETS, FADED, ITEMS, KINDS, MICROSECONDS_A_MINUTE, PLACES, Users
from streamrec.jit.compiler import inline, no_alloc_kernel
from streamrec.jit.intrinsics import as_float, f32, halved

# A user's entry for an item that they took. `count_item` counts a basket in it.
ITEM_ENTRY = Columns("item entry", extends=SHORT_ENTRY)
FAST = ITEM_ENTRY.add("fast")  # float32: the count, decayed over weeks, as of MINUTE
SLOW = ITEM_ENTRY.add("slow")  # float32: the count, decayed over months, as of MINUTE
FIRST = ITEM_ENTRY.add("first")  # the minute of the first basket
VARIANT = ITEM_ENTRY.add("variant")  # the item of the product that was last taken
HABIT = ITEM_ENTRY.add("habit", width=PLACES // 4)  # a byte for each number of a habit; see `habits`
WIDTH = ITEM_ENTRY.close()

FAST_RATE = f32(1 / (20 * MINUTES_A_DAY))  # halvings a minute
SLOW_RATE = f32(1 / (120 * MINUTES_A_DAY))

_COUNT_SCALE = f32(4)
_DAYS_SCALE = f32(256)
_BASKETS_SCALE = f32(128)
_MOST_CYCLES = f32(64)


def history(facts: Facts) -> str:
    tables, taken = facts.users.tables, facts.taken
    if facts.user < 0 or not has_taken(tables, facts.user, facts.item):
        return f"never {taken}"
    if facts.in_context:
        return "in the cart or just viewed"
    at = entry_of(tables, facts.user, facts.item)
    if at < 0:
        return f"{taken} long ago"
    when = ago(facts.time // MICROSECONDS_A_MINUTE - tables.words[at + MINUTE])
    count = tables.words[at + COUNT]
    return f"{taken} once, {when}" if count == 1 else f"{taken} {times(count)}, last {when}"


HISTORY = Family(Signal.HISTORY)
SEEN = HISTORY.input("seen", history, initial_weight=0.05)
IN_WEEKS = HISTORY.input("taken in weeks", history)
IN_MONTHS = HISTORY.input("taken in months", history, initial_weight=0.3)
SHARE = HISTORY.input("share of baskets", history)
LATEST_SHARE = HISTORY.input("share of latest baskets", history)
# Recencies fall with age. An age itself would earn the credit for being seen, and favour stale items.
RECENT_DAYS = HISTORY.input("recency in days", history, initial_weight=0.1)
RECENT_BASKETS = HISTORY.input("recency in baskets", history)
CYCLES_SINCE = HISTORY.input("cycles since", history)


@no_alloc_kernel
def entry_of(tables: Tables, user: int, item: int) -> int:
    """The first word of the user's entry for an item, or -1."""
    return find(tables, KINDS * user + ITEMS, WIDTH, item)


@no_alloc_kernel
def has_taken(tables: Tables, user: int, item: int) -> bool:
    """Whether the user ever took an item, even if its entry was evicted."""
    return entry_of(tables, user, item) >= 0 or find(tables, KINDS * user + FADED, 1, item) >= 0


@inline
def count_item(tables: Tables, user: int, item: int, minute: int, basket: int) -> int:
    """Count an item of the user's basket at the position `basket`. Returns the first word of its entry."""
    words = tables.words
    at = entry(tables, KINDS * user + ITEMS, WIDTH, item)
    if has_counted(words, at, minute, basket):
        return at
    is_new = words[at + COUNT] == 0
    previous_minute = minute if is_new else words[at + MINUTE]
    add_decayed(words, at + FAST, FAST_RATE, previous_minute, minute, f32(1))
    add_decayed(words, at + SLOW, SLOW_RATE, previous_minute, minute, f32(1))
    if is_new or minute < words[at + FIRST]:
        words[at + FIRST] = minute
    count_entry(words, at, minute, basket)
    return at


@inline
def count_lately(words: np.ndarray, at: int, minute: int) -> float:
    """How often an entry's item was taken in the weeks around a minute."""
    return as_float(words[at + FAST]) * halved(f32(abs(minute - words[at + MINUTE])) * FAST_RATE)


@inline
def look_up_items(users: Users, user: int, items: np.ndarray, batch: ItemBatch) -> None:
    """Find the user's entries for a batch of items. Several families read them."""
    for row in range(len(items)):
        at = find(users.tables, KINDS * user + ITEMS, WIDTH, items[row])
        batch.entries[row] = at
        if at >= 0 or find(users.tables, KINDS * user + FADED, 1, items[row]) >= 0:
            batch.taken[row] = True
            batch.standing[row] = TAKEN


@inline
def fill_history(users: Users, visit: VisitState, items: np.ndarray, batch: ItemBatch, first: int) -> None:
    words = users.tables.words
    minute = visit.time // MICROSECONDS_A_MINUTE
    baskets = users.totals[visit.user, BASKETS]
    for row in range(len(items)):
        inputs = batch.inputs[row, first:]
        inputs[SEEN] = batch.taken[row]
        at = batch.entries[row]
        if at < 0:
            continue
        age = minutes_since(words, at, minute)
        count = f32(words[at + COUNT])
        inputs[IN_WEEKS] = _COUNT_SCALE * as_float(words[at + FAST]) * halved(age * FAST_RATE)
        inputs[IN_MONTHS] = _COUNT_SCALE * as_float(words[at + SLOW]) * halved(age * SLOW_RATE)
        inputs[SHARE] = SHARE_SCALE * count / f32(baskets + 1)
        inputs[LATEST_SHARE] = latest_share(words, at, baskets)
        inputs[RECENT_DAYS] = _DAYS_SCALE / (age * f32(1 / MINUTES_A_DAY) + f32(1))
        inputs[RECENT_BASKETS] = _BASKETS_SCALE / (baskets_since(words, at, baskets) + f32(1))
        # A cycle is the mean time between two of the user's baskets with the item.
        span = f32(words[at + MINUTE] - words[at + FIRST])
        cycles = _COUNT_SCALE * age * (count - f32(1)) / (span + f32(MINUTES_A_DAY))
        inputs[CYCLES_SINCE] = min(cycles, _MOST_CYCLES)

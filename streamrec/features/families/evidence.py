"""Touches: events of other types than the goal, such as views and additions to the cart.

The two heaviest of those types each have a grade, and the rest share the third.
"""

import numpy as np

from streamrec.features.columns import Columns
from streamrec.features.families.batch import OPEN, ItemBatch
from streamrec.features.families.declaration import Facts, Family, Needs, Signal, ago
from streamrec.features.families.entries import (
    BASKET,
    COUNT,
    MINUTE,
    SHORT_ENTRY,
    count_entry,
    has_counted,
    latest_share,
)
from streamrec.features.families.tastes import TOUCHED_VALUE
from streamrec.features.families.user_counters import entry_of, has_taken
from streamrec.features.families.visit import VisitState
from streamrec.features.tables.arena import Tables
from streamrec.features.tables.hash_table import entry, find
from streamrec.features.users import FADED, KINDS, MICROSECONDS_A_MINUTE, STEPS, TOUCHED, Users
from streamrec.jit.compiler import inline, no_alloc_kernel
from streamrec.jit.intrinsics import f32, i64, log2

NEVER = -(1 << 40)  # as a minute
GOAL = 0  # as a grade. The other types have 1 to GRADES
GRADES = 3

# In a log with types, a user has this entry for each item with an event of any grade. `count_touch` counts in
# it. The short columns count touches alone, and their BASKET is a position among all of the user's steps.
TOUCHED_ENTRY = Columns("touched entry", extends=SHORT_ENTRY)
TYPE = TOUCHED_ENTRY.add("type")  # the code of the latest event's type
STEP_OF = TOUCHED_ENTRY.add("step of", width=1 + GRADES)  # of each grade's latest event; 0 if there is none
MINUTE_OF = TOUCHED_ENTRY.add("minute of", width=1 + GRADES)  # of the same events
TOUCHED_WIDTH = TOUCHED_ENTRY.close()

_STEPS_SCALE = f32(128)
_LONG_AGO = f32(20)  # log2 of the minutes, about two years, from which an event is not recent at all
_RECENCY_SCALE = f32(0.4)


def _touched(facts: Facts) -> str:
    if facts.in_context:
        return "in the cart or just viewed"
    words = facts.users.tables.words
    at = touched_entry(facts.users.tables, facts.user, facts.item)
    latest = words[at + MINUTE_OF : at + MINUTE_OF + 1 + GRADES].max()
    return f"last {facts.types[words[at + TYPE]]} {ago(facts.time // MICROSECONDS_A_MINUTE - latest)}"


EVIDENCE = Family(Signal.HISTORY, Needs.TYPES)
TOUCHES = EVIDENCE.input("other events", _touched)
LATEST_TOUCHES = EVIDENCE.input("latest other events", _touched)


def _declare_recency(subject: str, initial_weight: float) -> tuple[int, int]:
    steps = EVIDENCE.input(f"recency of {subject} in steps", _touched, initial_weight=initial_weight)
    minutes = EVIDENCE.input(
        f"recency of {subject} in minutes", _touched, initial_weight=initial_weight, is_count=False
    )
    return steps, minutes


# An item that was touched a moment ago starts 7 to 9 higher, which lifts it over a catalogue of thousands.
_INITIAL_WEIGHTS = (0.6, 0.5, 0.5)  # by grade

# For each grade, the columns of its recency in steps and in minutes.
_RECENCY_COLUMNS = np.array(
    [_declare_recency("the goal", 0)]
    + [_declare_recency(f"grade {grade}", weight) for grade, weight in enumerate(_INITIAL_WEIGHTS, 1)]
)


@no_alloc_kernel
def touched_entry(tables: Tables, user: int, item: int) -> int:
    """The first word of the user's touched entry for an item, or -1."""
    return find(tables, KINDS * user + TOUCHED, TOUCHED_WIDTH, item)


@inline
def has_touched(tables: Tables, user: int, item: int) -> bool:
    at = touched_entry(tables, user, item)
    return at >= 0 and tables.words[at + COUNT] > 0


@inline
def latest_minute(users: Users, user: int, item: int) -> int:
    """The minute of the user's latest event of any type for an item, or NEVER."""
    words = users.tables.words
    at = touched_entry(users.tables, user, item)
    minute = i64(words[at + MINUTE]) if at >= 0 else NEVER
    return max(minute, taken_minute(users, user, item))


@inline
def taken_minute(users: Users, user: int, item: int) -> int:
    """The minute in which the user last took an item, or NEVER."""
    at = entry_of(users.tables, user, item)
    return i64(users.tables.words[at + MINUTE]) if at >= 0 else NEVER


@no_alloc_kernel
def has_seen(tables: Tables, user: int, item: int) -> bool:
    """Whether the user has an event of any type for the item."""
    was_evicted = find(tables, KINDS * user + FADED, 1, item + TOUCHED_VALUE) >= 0
    return was_evicted or has_taken(tables, user, item) or touched_entry(tables, user, item) >= 0


@inline
def count_touch(users: Users, user: int, item: int, grade: int, code: int, minute: int, step: int) -> None:
    """Count an event of any grade, whose type has the `code`, at the user's `step`."""
    words = users.tables.words
    at = entry(users.tables, KINDS * user + TOUCHED, TOUCHED_WIDTH, item)
    if grade != GOAL and not has_counted(words, at, minute, step):
        count_entry(words, at, minute, step)
    # The step of a late event is an estimate, so the time tells which event is the latest.
    is_latest = True
    for other in range(1 + GRADES):
        if words[at + STEP_OF + other] > 0 and words[at + MINUTE_OF + other] > minute:
            is_latest = False
    if is_latest:
        words[at + TYPE] = code
    if words[at + STEP_OF + grade] == 0 or minute >= words[at + MINUTE_OF + grade]:
        words[at + STEP_OF + grade] = max(step, words[at + STEP_OF + grade], 1)
        words[at + MINUTE_OF + grade] = minute
    if words[at + COUNT] == 0:  # eviction goes by MINUTE, which only a touch has set so far
        words[at + MINUTE] = words[at + MINUTE_OF + grade]


@inline
def _recency(minutes: int) -> float:
    """It rises by the same amount each time that the age halves."""
    return _RECENCY_SCALE * max(_LONG_AGO - log2(f32(1 + max(minutes, 0))), f32(0))


@inline
def fill_evidence(users: Users, visit: VisitState, items: np.ndarray, batch: ItemBatch, first: int) -> None:
    """A touch counts as recent only until the item is taken. Until then the item stands as OPEN."""
    words = users.tables.words
    minute = visit.time // MICROSECONDS_A_MINUTE
    steps = users.totals[visit.user, STEPS]
    for row in range(len(items)):
        at = find(users.tables, KINDS * visit.user + TOUCHED, TOUCHED_WIDTH, items[row])
        if at < 0 or words[at + COUNT] == 0:
            continue
        inputs = batch.inputs[row, first:]
        inputs[TOUCHES] = words[at + COUNT]
        taken_at = words[at + STEP_OF + GOAL]
        if words[at + BASKET] > taken_at:
            batch.standing[row] |= OPEN
            inputs[LATEST_TOUCHES] = latest_share(words, at, steps)
        for grade in range(1 + GRADES):
            step = words[at + STEP_OF + grade]
            if step > taken_at or (grade == GOAL and step > 0):
                inputs[_RECENCY_COLUMNS[grade, 0]] = _STEPS_SCALE / f32(steps - step + 1)
                inputs[_RECENCY_COLUMNS[grade, 1]] = _recency(minute - words[at + MINUTE_OF + grade])

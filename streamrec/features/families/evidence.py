"""Events of other types than the goal, such as views and additions to the cart, with counters of their own.

The two heaviest of those types each have a grade, and the rest share the third.
"""

import numpy as np

from streamrec.features.families.declaration import Columns, Facts, Family, ago
from streamrec.features.families.request import NOW, OPEN, WHO, Request
from streamrec.features.families.tastes import TOUCHED_VALUE
from streamrec.features.families.user_counters import (
    BASKET,
    COUNT,
    MINUTE,
    PACE,
    PACE_RATE,
    PACE_SCALE,
    SHORT_WIDTH,
    ages,
    count_once,
    has_taken,
)
from streamrec.features.tables.arena import Tables
from streamrec.features.tables.hash_table import entry, find
from streamrec.features.users import FADED, KINDS, MICROSECONDS_A_MINUTE, STEPS, TOUCHED, Users
from streamrec.jit.compiler import inline, lean
from streamrec.jit.intrinsics import as_float, f32, halved, log2

GOAL = 0  # as a grade. The other types have 1 to GRADES
GRADES = 3

# An entry starts as any other, with BASKET among the user's steps. In a log with types, each goal event has
# one too. A step of 0 is never.
_ENTRY = Columns()
_ENTRY.add(SHORT_WIDTH)
TYPE = _ENTRY.add()  # the code of the latest event's type
STEP_OF = _ENTRY.add(1 + GRADES)  # the latest of each grade
MINUTE_OF = _ENTRY.add(1 + GRADES)
TOUCHED_WIDTH = _ENTRY.width

_STEPS_SCALE = f32(128)
_LONG_AGO, _AGE_SCALE = (
    f32(20),
    f32(0.4),
)  # an age enters as the doublings by which it is under 2 ** 20 minutes


def _touched(facts: Facts) -> str:
    if facts.in_context:
        return "in the cart or just viewed"
    words, at = facts.users.tables.words, touched_entry(facts.users.tables, facts.user, facts.item)
    minutes = facts.time // MICROSECONDS_A_MINUTE - words[at + MINUTE_OF :][: 1 + GRADES].max()
    return f"last {facts.types[words[at + TYPE]]} {ago(minutes)}"


EVIDENCE = Family("history", needs="types")
TOUCHES = EVIDENCE.input("other events", _touched)
LATEST_TOUCHES = EVIDENCE.input("latest other events", _touched)
TAKEN_STEPS = EVIDENCE.input("recency of the goal in steps", _touched)
TAKEN_MINUTES = EVIDENCE.input("recency of the goal in minutes", _touched, is_count=False)
OPEN_STEPS, OPEN_MINUTES = TAKEN_MINUTES + 1, TAKEN_MINUTES + 2  # of the first grade; the others follow
for _grade in range(1, 1 + GRADES):
    EVIDENCE.input(f"recency of grade {_grade} in steps", _touched, guess=0.2 / _grade)
    EVIDENCE.input(f"recency of grade {_grade} in minutes", _touched, guess=0.2 / _grade, is_count=False)


@lean
def touched_entry(tables: Tables, user: int, item: int) -> int:
    return find(tables, KINDS * user + TOUCHED, TOUCHED_WIDTH, item)


@lean
def has_seen(tables: Tables, user: int, item: int) -> bool:
    """Whether the user has an event of any type for the item."""
    faded = find(tables, KINDS * user + FADED, 1, item + TOUCHED_VALUE) >= 0
    return faded or has_taken(tables, user, item) or touched_entry(tables, user, item) >= 0


@inline
def count_touch(users: Users, user: int, item: int, grade: int, code: int, minute: int, step: int) -> None:
    tables, words, table = users.tables, users.tables.words, KINDS * user + TOUCHED
    at = entry(tables, table, TOUCHED_WIDTH, item)
    if grade != GOAL:
        count_once(tables, table, TOUCHED_WIDTH, item, minute, step, f32(1))
    latest = 0
    for other in range(1 + GRADES):
        latest = max(latest, words[at + STEP_OF + other])
    if step >= latest:
        words[at + TYPE] = code
    if step >= words[at + STEP_OF + grade]:
        words[at + STEP_OF + grade], words[at + MINUTE_OF + grade] = max(step, 1), minute
    if not words[at + COUNT]:  # so that it is evicted in its turn
        words[at + MINUTE] = words[at + MINUTE_OF + grade]


@inline
def _recency(minutes: int) -> float:
    return _AGE_SCALE * max(_LONG_AGO - log2(f32(1 + max(minutes, 0))), f32(0))


@inline
def fill_evidence(users: Users, request: Request, batch: np.ndarray, first: int) -> None:
    """A touch counts as recent only until the item is taken."""
    user, words = request.state[WHO], users.tables.words
    minute, steps = request.state[NOW] // MICROSECONDS_A_MINUTE, users.totals[user, STEPS]
    for row in range(len(batch)):
        at = find(users.tables, KINDS * user + TOUCHED, TOUCHED_WIDTH, batch[row])
        if at < 0 or not words[at + COUNT]:
            continue
        inputs, taken = request.inputs[row, first:], words[at + STEP_OF + GOAL]
        inputs[TOUCHES] = words[at + COUNT]
        if taken:
            inputs[TAKEN_STEPS] = _STEPS_SCALE / f32(steps - taken + 1)
            inputs[TAKEN_MINUTES] = _recency(minute - words[at + MINUTE_OF + GOAL])
        if words[at + BASKET] > taken:
            request.standing[row], since = OPEN, ages(words, at, minute, steps)[1]
            inputs[LATEST_TOUCHES] = PACE_SCALE * as_float(words[at + PACE]) * halved(since * PACE_RATE)
        for grade in range(1, 1 + GRADES):
            if words[at + STEP_OF + grade] > taken:
                own = inputs[2 * (grade - 1) :]
                own[OPEN_STEPS] = _STEPS_SCALE / f32(steps - words[at + STEP_OF + grade] + 1)
                own[OPEN_MINUTES] = _recency(minute - words[at + MINUTE_OF + grade])

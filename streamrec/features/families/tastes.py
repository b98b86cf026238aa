"""How much the user has taken and touched of an attribute value. These are inputs of a value, not an item.

The user's table of tokens has a short entry for each value that they took, and one for each that they
touched.
"""

import numpy as np

from streamrec.features.families.declaration import Facts, Family, Needs, Signal
from streamrec.features.families.entries import (
    COUNT,
    MINUTES_A_DAY,
    SHARE_SCALE,
    SHORT_WIDTH,
    baskets_since,
    latest_share,
    minutes_since,
)
from streamrec.features.families.visit import VisitState
from streamrec.features.tables.hash_table import fetch, find
from streamrec.features.users import BASKETS, KINDS, MICROSECONDS_A_MINUTE, STEPS, TOKENS, Users
from streamrec.jit.compiler import inline
from streamrec.jit.intrinsics import f32

# Added to the number of what was only touched, in a table that also holds what was taken.
TOUCHED_VALUE = 1 << 28

_RECENCY_SCALE = f32(128)
_BASKETS_SCALE = f32(64)


def _taken(facts: Facts) -> str:
    return facts.value


def _touched(facts: Facts) -> str:
    return f"recent interest in {facts.value}"


# Each input comes once for each attribute, so the forest is given only the two that say most.
TASTES = Family(Signal.HISTORY)
SHARE = TASTES.input("share of baskets", _taken, initial_weight=0.05)
LATEST_SHARE = TASTES.input("share of latest baskets", _taken)
RECENT_DAYS = TASTES.input("recency in days", _taken, for_forest=False)
RECENT_BASKETS = TASTES.input("recency in baskets", _taken, for_forest=False)
LATEST_TOUCHES = TASTES.input(
    "share of latest other events", _touched, initial_weight=0.1, needs=Needs.TYPES, for_forest=False
)
RECENT_TOUCH = TASTES.input("recency of other events", _touched, needs=Needs.TYPES, for_forest=False)


@inline
def fill_tastes(users: Users, visit: VisitState, values: np.ndarray, rows: np.ndarray, first: int) -> None:
    """Fill a row of inputs for each of the values."""
    words = users.tables.words
    table = KINDS * visit.user + TOKENS
    minute = visit.time // MICROSECONDS_A_MINUTE
    baskets = users.totals[visit.user, BASKETS]
    steps = users.totals[visit.user, STEPS]
    for value in values:
        fetch(users.tables, table, SHORT_WIDTH, value)
    for row in range(len(values)):
        inputs = rows[row, first:]
        at = find(users.tables, table, SHORT_WIDTH, values[row])
        if at >= 0:
            days = minutes_since(words, at, minute) * f32(1 / MINUTES_A_DAY)
            inputs[SHARE] = SHARE_SCALE * f32(words[at + COUNT]) / f32(baskets + 1)
            inputs[LATEST_SHARE] = latest_share(words, at, baskets)
            inputs[RECENT_DAYS] = _RECENCY_SCALE / (days + f32(1))
            inputs[RECENT_BASKETS] = _BASKETS_SCALE / (baskets_since(words, at, baskets) + f32(1))
        if steps == baskets:  # the user has touched nothing
            continue
        at = find(users.tables, table, SHORT_WIDTH, values[row] + TOUCHED_VALUE)
        if at >= 0:
            hours = minutes_since(words, at, minute) * f32(24 / MINUTES_A_DAY)
            inputs[LATEST_TOUCHES] = latest_share(words, at, steps)
            inputs[RECENT_TOUCH] = _RECENCY_SCALE / (hours + f32(1))

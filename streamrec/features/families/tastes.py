"""What the user has taken of an attribute value, and touched. Each of the first attributes has these."""

import numpy as np

from streamrec.features.families.declaration import Facts, Family
from streamrec.features.families.request import NOW, WHO, Request
from streamrec.features.families.user_counters import (
    COUNT,
    MINUTES_A_DAY,
    PACE,
    PACE_RATE,
    PACE_SCALE,
    SHARE_SCALE,
    SHORT_WIDTH,
    ages,
)
from streamrec.features.tables.hash_table import fetch, find
from streamrec.features.users import BASKETS, KINDS, MICROSECONDS_A_MINUTE, STEPS, TOKENS, Users
from streamrec.jit.compiler import inline
from streamrec.jit.intrinsics import as_float, f32, halved

# Added to the number of what was only touched, in a table that also holds what was taken.
TOUCHED_VALUE = 1 << 28

_DAYS_SCALE, _BASKETS_SCALE = f32(128), f32(64)


def _taken(facts: Facts) -> str:
    return facts.value


def _touched(facts: Facts) -> str:
    return f"recent interest in {facts.value}"


TASTES = Family("history")
SHARE = TASTES.input("share of baskets", _taken, guess=0.05)
LATEST_SHARE = TASTES.input("share of latest baskets", _taken)
RECENT_DAYS = TASTES.input("recency in days", _taken)
RECENT_BASKETS = TASTES.input("recency in baskets", _taken)
LATEST_TOUCHES = TASTES.input("share of latest other events", _touched, guess=0.1, needs="types")
RECENT_TOUCH = TASTES.input("recency of other events", _touched, needs="types")


@inline
def fill_tastes(users: Users, request: Request, values: np.ndarray, rows: np.ndarray, first: int) -> None:
    user, words, minute = request.state[WHO], users.tables.words, request.state[NOW] // MICROSECONDS_A_MINUTE
    table, baskets, steps = KINDS * user + TOKENS, users.totals[user, BASKETS], users.totals[user, STEPS]
    for value in values:
        fetch(users.tables, table, SHORT_WIDTH, value)
    for row in range(len(values)):
        at, inputs = find(users.tables, table, SHORT_WIDTH, values[row]), rows[row, first:]
        if at >= 0:
            age, since = ages(words, at, minute, baskets)
            inputs[SHARE] = SHARE_SCALE * f32(words[at + COUNT]) / f32(baskets + 1)
            inputs[LATEST_SHARE] = PACE_SCALE * as_float(words[at + PACE]) * halved(since * PACE_RATE)
            inputs[RECENT_DAYS] = _DAYS_SCALE / (age * f32(1 / MINUTES_A_DAY) + f32(1))
            inputs[RECENT_BASKETS] = _BASKETS_SCALE / (since + f32(1))
        at = find(users.tables, table, SHORT_WIDTH, values[row] + TOUCHED_VALUE) if steps > baskets else -1
        if at >= 0:
            age, since = ages(words, at, minute, steps)
            inputs[LATEST_TOUCHES] = PACE_SCALE * as_float(words[at + PACE]) * halved(since * PACE_RATE)
            inputs[RECENT_TOUCH] = _DAYS_SCALE / (age * f32(24 / MINUTES_A_DAY) + f32(1))

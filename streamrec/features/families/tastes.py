"""What the user has taken of an attribute value. Each of the first attributes has these inputs."""

import numpy as np

from streamrec.features.catalogue import Items, value_at, value_words
from streamrec.features.families.declaration import Family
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
    count_once,
)
from streamrec.features.hash_table import fetch, find
from streamrec.features.users import BASKETS, KINDS, MICROSECONDS_A_MINUTE, VALUES, Users
from streamrec.jit.intrinsics import as_float, f32, halved, inline

_DAYS_SCALE, _BASKETS_SCALE = f32(128), f32(64)

TASTES = Family("history")  # `explain` names the value itself
SHARE = TASTES.input("share of baskets", guess=0.05)
LATEST_SHARE = TASTES.input("share of latest baskets")
RECENT_DAYS = TASTES.input("recency in days")
RECENT_BASKETS = TASTES.input("recency in baskets")


@inline
def count_tastes(
    users: Users, items: Items, user: int, basket: np.ndarray, weights: np.ndarray, minute: int, place: int
) -> None:
    """Count each value of a basket once. `place` is the basket's among the user's."""
    tables, words, table = users.tables, users.tables.words, KINDS * user + VALUES
    late = place < users.totals[user, BASKETS]
    for row in range(len(basket)):
        for word in value_words(items, basket[row]):
            value = np.int64(value_at(items, word))
            at = count_once(tables, table, SHORT_WIDTH, value, minute, place, weights[row])
            if late:  # an entry's clock does not show that it has counted a late basket
                words[at + COUNT] = -abs(words[at + COUNT])
    if late:
        for item in basket:
            for word in value_words(items, item):
                at = find(tables, table, SHORT_WIDTH, np.int64(value_at(items, word)))
                words[at + COUNT] = abs(words[at + COUNT])


@inline
def fill_tastes(users: Users, request: Request, values: np.ndarray, rows: np.ndarray, first: int) -> None:
    user, words = request.state[WHO], users.tables.words
    minute, baskets = request.state[NOW] // MICROSECONDS_A_MINUTE, users.totals[user, BASKETS]
    for value in values:
        fetch(users.tables, KINDS * user + VALUES, SHORT_WIDTH, value)
    for row in range(len(values)):
        at, inputs = find(users.tables, KINDS * user + VALUES, SHORT_WIDTH, values[row]), rows[row, first:]
        if at >= 0:
            age, since = ages(words, at, minute, baskets)
            inputs[SHARE] = SHARE_SCALE * f32(words[at + COUNT]) / f32(baskets + 1)
            inputs[LATEST_SHARE] = PACE_SCALE * as_float(words[at + PACE]) * halved(since * PACE_RATE)
            inputs[RECENT_DAYS] = _DAYS_SCALE / (age * f32(1 / MINUTES_A_DAY) + f32(1))
            inputs[RECENT_BASKETS] = _BASKETS_SCALE / (since + f32(1))

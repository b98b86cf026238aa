"""The items that a basket is ranked against, and the chance that each was drawn."""

from typing import NamedTuple

import numpy as np

from streamrec.features.arena import LENGTH, SIZE, START
from streamrec.features.families.popularity import COLUMNS, IN_RING, KNOWN, RING, TAKEN
from streamrec.features.families.request import STAMP, WHO, Request
from streamrec.features.families.user_counters import WIDTH
from streamrec.features.hash_table import fetch, find
from streamrec.features.hashing import combine, scramble
from streamrec.features.users import ITEMS, KINDS, Users
from streamrec.jit.intrinsics import f32, inline, inner, prefetch
from streamrec.ranking.model import Model

_STEP = np.uint64(0x9E3779B97F4A7C15)
_HALF = np.uint64(32)
# A small catalogue stays in the processor's cache, where more negatives cost little and still help.
_FEW_ITEMS, MORE_NEGATIVES = 2048, 3


class Contest(NamedTuple):
    """One row for each distinct item: the basket's, then those passed over, then those drawn."""

    items: np.ndarray  # int32
    weights: np.ndarray  # float32: a basket item's weight by its event type
    drawn: np.ndarray  # float32: the times that it was drawn, over the times expected
    passed: np.ndarray  # float32: 1 if it was shown and not chosen
    scores: np.ndarray  # float32
    slopes: np.ndarray  # float32: the loss's slope in its score
    keys: np.ndarray  # float32 scratch


def blank_contest(rows: int) -> Contest:
    return Contest(np.zeros(rows, np.int32), *np.zeros((6, rows), np.float32))


@inline
def enter(request: Request, contest: Contest, count: int, item: int) -> int:
    """The item's row. If that is `count`, the row is new."""
    if request.item_place[item] >> 32 != request.state[STAMP]:
        request.item_place[item] = request.state[STAMP] << 32 | count
        contest.items[count] = item
        contest.weights[count] = contest.drawn[count] = contest.passed[count] = contest.slopes[count] = 0
    return request.item_place[item] & 0xFFFFFFFF


@inline
def below(word: np.uint64, limit: int) -> np.int64:
    return np.int64((scramble(word) >> _HALF) * np.uint64(limit) >> _HALF)


@inner
def draw_negatives(
    model: Model, users: Users, request: Request, contest: Contest, count: int, sequence: int
) -> int:
    """Add negatives from the user's history, the whole catalogue and the latest events. Returns the rows."""
    recipe, trends, words = model.recipe, model.trends, users.tables.words
    table = KINDS * max(request.state[WHO], 0) + ITEMS
    start, slots = users.tables.heads[table, START], users.tables.heads[table, LENGTH] // WIDTH
    history = users.tables.heads[table, SIZE] if recipe.history and request.state[WHO] >= 0 else 0
    known, ring = trends.marks[KNOWN], min(trends.marks[TAKEN], RING)
    negatives = recipe.negatives * (MORE_NEGATIVES if known <= _FEW_ITEMS and not recipe.paper else 1)
    own = min(negatives * 3 // 10, history)
    anywhere = max(negatives // 5, 1) if ring else negatives - own
    popular = negatives - own - anywhere
    word = combine(np.uint64(recipe.seed), np.uint64(sequence))
    for draw in range(negatives):
        word += _STEP
        if draw < own:
            while not words[start + WIDTH * below(word, slots)]:
                word += _STEP
            item = words[start + WIDTH * below(word, slots)] - 1
        else:
            item = below(word, known) if draw < own + anywhere else trends.ring[below(word, ring)]
        contest.items[count + draw] = item
        prefetch(request.item_place, item)
        prefetch(trends.counts, COLUMNS * item)
        prefetch(model.items.values.heads, 3 * item)
        fetch(users.tables, table, WIDTH, item)
    for item in contest.items[count : count + negatives]:
        row = enter(request, contest, count, item)
        count += row == count
        contest.drawn[row] += 1
    for row in range(count):
        item = contest.items[row]
        expected = f32(anywhere / known) + trends.counts[item, IN_RING] * f32(popular / max(ring, 1))
        if own and find(users.tables, table, WIDTH, item) >= 0:
            expected += f32(own / history)
        contest.drawn[row] = (contest.drawn[row] if contest.weights[row] == 0 else f32(1)) / expected
    return count

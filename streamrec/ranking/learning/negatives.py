"""The items that a basket is ranked against, and the chance that each was drawn."""

import numpy as np

from streamrec.features.families.covisits import DRAW
from streamrec.features.families.evidence import TOUCHED_WIDTH
from streamrec.features.families.popularity import (
    COLUMNS,
    DAYS,
    IN_RING,
    KNOWN,
    RING,
    TAKEN,
    TOUCHED_DAYS,
    sales,
)
from streamrec.features.families.request import IN_CART, SOURCES, STAMP, WHO, Request
from streamrec.features.families.user_counters import WIDTH
from streamrec.features.hashing import combine, scramble
from streamrec.features.tables.arena import LENGTH, SIZE, START
from streamrec.features.tables.hash_table import fetch, find
from streamrec.features.tables.pair_counts import way_at
from streamrec.features.users import BASKETS, ITEMS, KINDS, STEPS, TOUCHED, Users
from streamrec.jit.compiler import inline, inner
from streamrec.jit.intrinsics import f32, prefetch
from streamrec.jit.structs import Struct
from streamrec.ranking.model import Model, effort

_STEP = np.uint64(0x9E3779B97F4A7C15)
_HALF = np.uint64(32)
# A small catalogue stays in the processor's cache, where more negatives cost little and still help.
_FEW_ITEMS, MORE_NEGATIVES = 2048, 3
_OWN, _NEARBY, _ANYWHERE = 0.28, 0.3, 0.12  # the most of the draws; the rest are from the latest events
_FEWEST = 8  # negatives, so that each way of drawing gives some
_FEW_SOURCES = 2  # this many get half of their draws
_BARRED = 0xFFFFFFFF  # as a row
_UNSOLD = f32(0.01)  # people in recent days: what is left of one after three weeks

# Places in `Contest.sizes`: where the basket's rows end, those passed over, and all; how many rows have
# inputs, which is all or none; the draws from the latest events; and whether the vectors learn.
WINNERS, SHOWN, ROWS, DESCRIBED, POPULAR, MOVES_VECTORS = range(_SIZES := 6)


class Contest(Struct):
    """One row for each distinct item: the basket's, then those passed over, then those drawn."""

    sizes: np.ndarray  # int64
    items: np.ndarray  # int32
    popular: np.ndarray  # int32, no rows: the draws from the latest events
    weights: np.ndarray  # float32: a basket item's weight by its event type
    fresh: np.ndarray  # float32: a basket item's weight in pairs, less the more often its user has had it
    drawn: np.ndarray  # float32: the times that it was drawn, over the times expected
    expected: np.ndarray  # float32
    passed: np.ndarray  # float32: 1 if it was shown and not chosen
    scores: np.ndarray  # float32
    slopes: np.ndarray  # float32: the loss's slope in its score
    keys: np.ndarray  # float32 scratch


def blank_contest(rows: int) -> Contest:
    return Contest(
        np.zeros(_SIZES, np.int64), *np.zeros((2, rows), np.int32), *np.zeros((8, rows), np.float32)
    )


@inline
def enter(request: Request, contest: Contest, count: int, item: int) -> int:
    """The item's row. If that is `count`, the row is new."""
    if request.item_place[item] >> 32 != request.state[STAMP]:
        request.item_place[item] = request.state[STAMP] << 32 | count
        contest.items[count] = item
        contest.weights[count] = contest.drawn[count] = contest.passed[count] = 0
    return request.item_place[item] & 0xFFFFFFFF


@inline
def bar(request: Request, item: int) -> None:
    """Keep an item out of the contest."""
    request.item_place[item] = request.state[STAMP] << 32 | _BARRED


@inline
def is_barred(row: int) -> bool:
    return row == _BARRED


@inline
def below(word: np.uint64, limit: int) -> np.int64:
    return np.int64((scramble(word) >> _HALF) * np.uint64(limit) >> _HALF)


@inline
def _is_gone(model: Model, item: int) -> bool:
    """Whether no list may show an item, and nobody has lately taken it.

    A log's past is learned with today's catalogue. What was on offer then must still be able to lose.
    """
    if model.items.available[item]:
        return False
    return sales(model.trends, item, DAYS) + sales(model.trends, item, TOUCHED_DAYS) < _UNSOLD


@inline
def _own_item(users: Users, table: int, width: int, word: np.uint64) -> int:
    start, slots = users.tables.heads[table, START], users.tables.heads[table, LENGTH] // width
    while not users.tables.words[start + width * below(word, slots)]:
        word = scramble(word)
    return users.tables.words[start + width * below(word, slots)] - 1


@inner
def draw_negatives(
    model: Model, users: Users, request: Request, contest: Contest, count: int, sequence: int
) -> tuple[int, int]:
    """Add negatives: the user's own items, co-visits of the context, any items, and the latest events'.

    Returns the rows, and how many were drawn from the latest events. `weigh_negatives` follows.
    """
    recipe, trends, heads = model.recipe, model.trends, users.tables.heads
    user, known, ring = request.state[WHO], trends.marks[KNOWN], min(trends.marks[TAKEN], RING)
    table, word = KINDS * max(user, 0), combine(np.uint64(recipe.seed), np.uint64(sequence))
    negatives = recipe.negatives
    if not recipe.paper:
        negatives += negatives * (MORE_NEGATIVES - 1) * _FEW_ITEMS // (_FEW_ITEMS + known)
        negatives = max(int(negatives * effort(model.tally)), min(negatives, _FEWEST))
    personal = recipe.history and user >= 0
    taken, touched = (heads[table + ITEMS, SIZE], heads[table + TOUCHED, SIZE]) if personal else (0, 0)
    if personal and users.totals[user, STEPS] == users.totals[user, BASKETS]:
        touched = 0  # all are taken, too
    own = min(int(negatives * _OWN), 2 * (taken + touched))
    of_touched = min(own, (own + 1) // 2 if taken else own) if touched else 0
    sources, in_cart = request.state[SOURCES], request.state[IN_CART] * recipe.followers
    nearby = int(negatives * _NEARBY * (1 if in_cart else sources / (sources + _FEW_SOURCES)))
    anywhere = max(int(negatives * _ANYWHERE), 1) if ring else negatives - own - nearby
    popular, drawn = negatives - own - nearby - anywhere, contest.items[count : count + negatives]
    # The latest source is drawn from most often. A draw that meets an empty way is lost.
    for source in range(0 if in_cart else sources):
        chance = np.sqrt((source + 1) / sources) - np.sqrt(source / sources)
        request.source_weights[source, DRAW] = nearby * chance / (request.sources[source, 1] // 4)
    request.cart_draws[0] = nearby / max(in_cart, 1)
    for draw in range(negatives):
        word += _STEP
        if draw < nearby:
            if in_cart:
                item = request.cart[below(~word, in_cart)]
                start, length = (
                    model.covisits.tables.heads[item, START],
                    model.covisits.tables.heads[item, LENGTH],
                )
            else:
                source = below(~word, 1 << 16) ** 2 * sources >> 32
                start, length = request.sources[source, 0], request.sources[source, 1]
            item = model.covisits.tables.words[way_at(start, below(word, length // 4))] - 1 if length else -1
        elif draw < nearby + of_touched:
            item = _own_item(users, table + TOUCHED, TOUCHED_WIDTH, word)
        elif draw < nearby + own:
            item = _own_item(users, table + ITEMS, WIDTH, word)
        elif draw < negatives - popular:
            item = below(word, known)
        else:
            item = contest.popular[negatives - 1 - draw] = trends.ring[below(word, ring)]
        drawn[draw] = item
    for item in drawn:
        prefetch(request.item_place, item)
        prefetch(model.items.available, item)
        prefetch(trends.counts, COLUMNS * item)
        prefetch(model.items.values.heads, 3 * item)
        fetch(users.tables, table + ITEMS, WIDTH, item)
    for item in drawn:
        row = enter(request, contest, count, item) if item >= 0 and not _is_gone(model, item) else _BARRED
        if not is_barred(row):
            count += row == count
            contest.drawn[row] += 1
    for row in range(count):
        item = contest.items[row]
        expected = f32(anywhere / known) + trends.counts[item, IN_RING] * f32(popular / max(ring, 1))
        if own > of_touched and find(users.tables, table + ITEMS, WIDTH, item) >= 0:
            expected += f32((own - of_touched) / taken)
        if of_touched and find(users.tables, table + TOUCHED, TOUCHED_WIDTH, item) >= 0:
            expected += f32(of_touched / touched)
        contest.expected[row] = expected
    return count, popular


@inline
def weigh_negatives(request: Request, contest: Contest, count: int) -> None:
    """Correct each row for its chance of being drawn, which `describe_items` has completed."""
    for row in range(count):
        drawn = contest.drawn[row] if contest.weights[row] == 0 else f32(1)
        contest.drawn[row] = drawn / (contest.expected[row] + request.reach[row])

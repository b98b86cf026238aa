"""The fold over the log: each basket is scored against its negatives, learned, and only then counted."""

from typing import NamedTuple

import numpy as np

from streamrec.features.arena import LENGTH, START
from streamrec.features.counters import (
    LATEST,
    SLOW_RATE,
    MICROSECONDS_A_MINUTE,
    Users,
    ITEMS,
    KINDS,
    fetch,
    has_seen,
    is_late,
    make_room,
    remember,
)
from streamrec.features.followers import count_followers, widen
from streamrec.features.trends import KNOWN, advance, count_sale, refresh_head
from streamrec.machine import f32, halved, inner, lean, prefetch, tick
from streamrec.ranking.losses import pair_slopes, softmax_slopes
from streamrec.ranking.model import BY_VALUE, DENSE, GAINS, SOFTMAX, Model
from streamrec.ranking.negatives import Contest, draw_negatives, enter
from streamrec.ranking.published import learn_pairs
from streamrec.ranking.request import VALUE_CONTEXTS, Request, prepare
from streamrec.ranking.inputs import fill_inputs
from streamrec.ranking.network import forward
from streamrec.ranking.updates import Gradients, step_weights

# Beside items that were passed over, drawn ones only keep the rest of the catalogue in its place.
_DRAWN_BESIDE_PASSED = f32(0.1)


class Baskets(NamedTuple):
    """A block in numbers. Basket `k` has the events `bounds[k]:bounds[k + 1]`."""

    bounds: np.ndarray  # int64
    sequence: np.ndarray  # int64 a basket
    user: np.ndarray  # int32 a basket
    time: np.ndarray  # int64 a basket
    occasion_bounds: np.ndarray  # int64: each basket's run of `occasion`
    occasion: np.ndarray  # uint64 tokens
    passed_bounds: np.ndarray  # int64: each basket's run of `passed`
    passed: np.ndarray  # int32 items
    item: np.ndarray  # int32 an event
    weight: np.ndarray  # float32 an event


@lean
def fold(
    model: Model,
    users: Users,
    request: Request,
    contest: Contest,
    gradients: Gradients,
    baskets: Baskets,
    first: int,
    last: int,
) -> int:
    """Learn the baskets from `first` to before `last`. Returns where it stopped: early if an arena is full."""
    recipe, trends = model.recipe, model.trends
    for basket in range(first, last):
        user, time = np.int64(baskets.user[basket]), baskets.time[basket]
        occasion = baskets.occasion[baskets.occasion_bounds[basket] : baskets.occasion_bounds[basket + 1]]
        prepare(model, users, request, user, time, baskets.item[:0], occasion)
        tick(model, 1)
        count = np.int64(0)
        for event in range(baskets.bounds[basket], baskets.bounds[basket + 1]):
            row = enter(request, contest, count, baskets.item[event])
            count += row == count
            fetch(users.tables, KINDS * user + ITEMS, baskets.item[event])
            prefetch(trends.counts, 8 * baskets.item[event])
            contest.weights[row] = max(contest.weights[row], baskets.weight[event])
        winners = count
        for item in baskets.passed[baskets.passed_bounds[basket] : baskets.passed_bounds[basket + 1]]:
            row = enter(request, contest, count, item)
            count += row == count
            contest.passed[row] = row >= winners
        taken, shown = contest.items[:winners], count
        for item in contest.items[:shown]:
            trends.marks[KNOWN] = max(trends.marks[KNOWN], item + 1)

        if not make_room(users, model.items, user, taken):
            return basket
        for item in taken[: winners if recipe.followers else 0]:
            if not widen(model.followers, trends, np.int64(item)):
                return basket

        tick(model, 2)
        late = is_late(users, user, time)
        weight = (
            halved(f32((users.totals[user, LATEST] - time) / MICROSECONDS_A_MINUTE) * SLOW_RATE)
            if late
            else f32(1)
        )
        count = draw_negatives(model, users, request, contest, count, baskets.sequence[basket])
        if recipe.paper:
            learn_pairs(model, request, contest, winners, shown if shown > winners else count, contest.codes)
        elif count > winners:
            tick(model, 4)
            fill_inputs(model, users, request, contest.items[:count])
            forward(model.weights.dense, request.inputs, recipe.inputs, request.hidden, contest.scores[:count])
            tick(model, 13)
            weight = f32(weight / winners ** recipe.knobs[38])
            for sampled in (False, True):
                if sampled or shown > winners:
                    odds = contest.drawn if sampled else contest.passed
                    share = weight * (_DRAWN_BESIDE_PASSED if sampled and shown > winners else f32(1))
                    if recipe.loss == SOFTMAX:
                        softmax_slopes(contest, winners, count, odds, sampled, share, recipe.knobs)
                    else:
                        pair_slopes(contest, winners, count, odds, recipe.loss, share)
            tick(model, 14)
            step_weights(model, request, gradients, contest.items[:count], contest.slopes[:count])

        advance(trends, time)
        for row in range(winners):
            count_sale(
                trends,
                np.int64(taken[row]),
                contest.weights[row],
                has_seen(users.tables, user, np.int64(taken[row])),
                time,
            )
        tick(model, 19)
        refresh_head(trends, contest.keys)
        tick(model, 20)
        if recipe.followers:
            for age in range(len(request.recent) if late else 0):
                request.recent[age] = -1  # a late basket did not follow the user's latest items
            count_followers(model.followers, trends, request.recent, taken)
        tick(model, 21)
        remember(users, model.items, user, taken, contest.weights, time)
        tick(model, 22)
    return last

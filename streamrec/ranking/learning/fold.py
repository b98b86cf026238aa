"""The fold over the log: each basket is scored against its negatives, learned, and only then counted."""

from typing import NamedTuple

import numpy as np

from streamrec.features.arena import START
from streamrec.features.covisits import count_followers, widen
from streamrec.features.popularity import (
    BASKETS_TAKEN,
    KNOWN,
    LAST_GUEST,
    Trends,
    advance,
    count_sale,
    refresh_head,
)
from streamrec.features.user_counters import (
    BASKETS,
    ITEMS,
    KINDS,
    LATEST,
    MICROSECONDS_A_MINUTE,
    PROFILE,
    RECENT,
    RECENT_OF_REGULAR,
    SLOW_RATE,
    WIDTH,
    Users,
    fetch,
    has_seen,
    is_late,
    is_regular,
    make_room,
    remember,
)
from streamrec.jit.intrinsics import f32, halved, inline, lean, prefetch
from streamrec.ranking.learning.losses import pair_slopes, softmax_slopes
from streamrec.ranking.learning.negatives import Contest, draw_negatives, enter
from streamrec.ranking.learning.updates import Gradients, step_weights
from streamrec.ranking.model import SOFTMAX, Model
from streamrec.ranking.paper import learn_pairs
from streamrec.ranking.scoring.contexts import prepare
from streamrec.ranking.scoring.inputs import fill_inputs
from streamrec.ranking.scoring.network import forward
from streamrec.ranking.scoring.request import Request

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


@inline
def _enter_basket(request: Request, contest: Contest, baskets: Baskets, basket: int) -> tuple[int, int]:
    """Give rows to a basket's distinct items, then to those passed over. Returns where each run ends."""
    count = 0
    for event in range(baskets.bounds[basket], baskets.bounds[basket + 1]):
        row = enter(request, contest, count, baskets.item[event])
        count += row == count
        contest.weights[row] = max(contest.weights[row], baskets.weight[event])
    winners = count
    for item in baskets.passed[baskets.passed_bounds[basket] : baskets.passed_bounds[basket + 1]]:
        row = enter(request, contest, count, item)
        count += row == count
        contest.passed[row] = row >= winners
    return winners, count


@inline
def _find_slopes(model: Model, contest: Contest, winners: int, shown: int, count: int, weight: float) -> None:
    """The loss's slope in each score. A large basket weighs more than a small one, but not in proportion."""
    weight /= np.sqrt(f32(winners))
    for sampled in (False, True):
        if sampled or shown > winners:
            odds = contest.drawn if sampled else contest.passed
            share = weight * (_DRAWN_BESIDE_PASSED if sampled and shown > winners else f32(1))
            if model.recipe.loss == SOFTMAX:
                softmax_slopes(contest, winners, count, odds, sampled, share)
            else:
                pair_slopes(contest, winners, count, odds, model.recipe.loss, share)


@inline
def _make_way(model: Model, users: Users, user: int, shown: np.ndarray, winners: int) -> bool:
    """Grow every table that a basket will change. False if an arena is full; a repeat does no harm."""
    for item in shown:
        model.trends.marks[KNOWN] = max(model.trends.marks[KNOWN], item + 1)
        fetch(users.tables, KINDS * user + ITEMS, WIDTH, item)
        prefetch(model.items.values.words, model.items.values.heads[item, START])
    for item in shown[: winners * model.recipe.followers]:
        if not widen(model.followers, model.trends, item):
            return False
    return make_room(users, model.items, user, shown[:winners])


@inline
def _guest_is_due(trends: Trends) -> bool:
    """Where newcomers are rare, some baskets are also learned as a guest's, or guests' lists would go stale.

    It is every basket at first, and one in 49 later. The gap is odd, so that both kinds of guest get turns.
    """
    taken = trends.marks[BASKETS_TAKEN]
    return taken - trends.marks[LAST_GUEST] >= min(taken // 200, 48) | 1


@inline
def _look_ahead(model: Model, users: Users, baskets: Baskets, basket: int) -> None:
    """Start loading what the next two baskets begin with, which is nearly always out of the cache."""
    if basket + 2 < len(baskets.user):
        later, user = np.int64(baskets.user[basket + 2]), np.int64(baskets.user[basket + 1])
        prefetch(users.totals, later * users.totals.shape[1])
        prefetch(users.hashes, later)
        for word in (0, RECENT - 1):
            prefetch(users.recent, later * RECENT + word)
        for kind in (ITEMS, PROFILE):
            prefetch(users.tables.heads, 3 * (KINDS * later + kind))
        for item in users.recent[user, : RECENT_OF_REGULAR if is_regular(users, user) else RECENT]:
            prefetch(model.followers.tables.heads, 3 * item)
            prefetch(model.followers.totals, 4 * item)
        for item in baskets.item[baskets.bounds[basket + 1] : baskets.bounds[basket + 2]]:
            prefetch(model.trends.counts, 8 * item)
            prefetch(model.items.values.heads, 3 * item)
            prefetch(model.followers.tables.heads, 3 * item)
            prefetch(model.followers.totals, 4 * item)


@lean
def fold(
    model: Model,
    users: Users,
    request: Request,
    contest: Contest,
    gradients: Gradients,
    codes: np.ndarray | None,
    baskets: Baskets,
    first: int,
    last: int,
) -> int:
    """Learn the baskets from `first` to before `last`. Returns where it stopped: early if an arena is full.

    `codes` is scratch for the paper's preset, and otherwise None, so that only one learner is compiled.
    """
    recipe, trends = model.recipe, model.trends
    for basket in range(first, last):
        user, time = np.int64(baskets.user[basket]), baskets.time[basket]
        occasion = baskets.occasion[baskets.occasion_bounds[basket] : baskets.occasion_bounds[basket + 1]]
        late, newcomer = is_late(users, user, time), users.totals[user, BASKETS] == 0
        minutes_late = late * (users.totals[user, LATEST] - time) / MICROSECONDS_A_MINUTE
        # The collective kernel knows no user's past, so a guest's turn is its one way to learn of contexts.
        impersonal = not (recipe.personal or recipe.paper)
        also_as_guest = not newcomer and (impersonal or (recipe.history and _guest_is_due(trends)))
        winners = 0
        for turn in range(1 + also_as_guest):
            # Every other guest arrives with the user's last item as the context.
            cart = users.recent[user, : turn * ((trends.marks[BASKETS_TAKEN] | impersonal) % 2)]
            prepare(model, users, request, -1 if turn else user, time, cart, occasion)
            winners, shown = _enter_basket(request, contest, baskets, basket)
            if not turn and not _make_way(model, users, user, contest.items[:shown], winners):
                return basket
            count = draw_negatives(model, users, request, contest, shown, 2 * baskets.sequence[basket] + turn)
            if codes is not None:
                learn_pairs(model, request, contest, winners, shown if shown > winners else count, codes)
            elif count > winners:
                fill_inputs(model, users, request, contest.items[:count])
                forward(
                    model.weights.dense, request.inputs, recipe.inputs, request.hidden, contest.scores[:count]
                )
                _find_slopes(model, contest, winners, shown, count, halved(f32(minutes_late) * SLOW_RATE))
                step_weights(model, request, gradients, contest.items[:count], contest.slopes[:count])
        if newcomer or also_as_guest:
            trends.marks[LAST_GUEST] = trends.marks[BASKETS_TAKEN]

        _look_ahead(model, users, baskets, basket)
        taken = contest.items[:winners]
        advance(trends, time)
        for row in range(winners):
            seen = has_seen(users.tables, user, np.int64(taken[row]))
            count_sale(trends, taken[row], contest.weights[row], seen, time)
        refresh_head(trends, contest.keys)
        if recipe.followers:
            # A late basket did not follow the user's latest items.
            sources = 0 if late else RECENT_OF_REGULAR if is_regular(users, user) else RECENT
            for age in range(RECENT):
                request.recent[age] = users.recent[user, age] if age < sources else -1
            count_followers(model.followers, trends, request.recent, taken)
        remember(users, model.items, user, taken, contest.weights, time, request.now)
    return last

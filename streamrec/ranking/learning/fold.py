"""The fold over the log. Each basket is described beside its negatives, learned, and only then counted.

Describing and counting never read a weight, and learning reads no counter.
"""

import numpy as np

from streamrec.features.families.popularity import BASKETS_TAKEN, LAST_GUEST, Trends
from streamrec.features.families.request import Request
from streamrec.features.families.user_counters import SLOW_RATE
from streamrec.features.users import BASKETS, LATEST, MICROSECONDS_A_MINUTE, Users, is_late, shard_of
from streamrec.jit.intrinsics import f32, halved, inline, lean
from streamrec.ranking.learning.baskets import Baskets
from streamrec.ranking.learning.count import count_basket, look_ahead, make_way
from streamrec.ranking.learning.negatives import Contest, draw_negatives, enter
from streamrec.ranking.learning.paper import learn_pairs
from streamrec.ranking.learning.updates import Gradients, learn_contest
from streamrec.ranking.model import Model
from streamrec.ranking.scoring.dense import describe_items, prepare
from streamrec.ranking.scoring.hashed import weigh_contexts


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
def _guest_is_due(trends: Trends) -> bool:
    """Where newcomers are rare, some baskets are also learned as a guest's, or guests' lists would go stale.

    It is every basket at first, and one in 49 later. The gap is odd, so that both kinds of guest get turns.
    """
    taken = trends.marks[BASKETS_TAKEN]
    return taken - trends.marks[LAST_GUEST] >= min(taken // 200, 48) | 1


@inline
def _weight_of(users: Users, user: int, time: int) -> float:
    """A late basket teaches less."""
    if not is_late(users, user, time):
        return f32(1)
    return halved(f32((users.totals[user, LATEST] - time) / MICROSECONDS_A_MINUTE) * SLOW_RATE)


@lean
def fold(
    model: Model,
    shards: np.ndarray,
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
        (users, user), time = shard_of(shards, baskets.user[basket]), baskets.time[basket]
        occasion = baskets.occasion[baskets.occasion_bounds[basket] : baskets.occasion_bounds[basket + 1]]
        newcomer, weight = users.totals[user, BASKETS] == 0, _weight_of(users, user, time)
        # The collective kernel knows no user's past, so a guest's turn is its one way to learn of contexts.
        impersonal = not (recipe.personal or recipe.paper)
        also_as_guest = not newcomer and (impersonal or (recipe.history and _guest_is_due(trends)))
        winners = 0
        for turn in range(1 + also_as_guest):
            # Every other guest arrives with the user's last item as the context.
            with_context = turn == 1 and (impersonal or trends.marks[BASKETS_TAKEN] % 2 == 1)
            cart = users.recent[user, : 1 if with_context else 0]
            prepare(model, users, request, -1 if turn else user, time, cart, occasion)
            winners, shown = _enter_basket(request, contest, baskets, basket)
            if not turn and not make_way(model, users, user, contest.items[:shown], winners):
                return basket
            count = draw_negatives(model, users, request, contest, shown, 2 * baskets.sequence[basket] + turn)
            if codes is not None:
                weigh_contexts(model, request)
                learn_pairs(model, request, contest, winners, shown if shown > winners else count, codes)
            elif count > winners:
                describe_items(model, users, request, contest.items[:count])
                learn_contest(model, request, contest, gradients, winners, shown, count, weight)
        if newcomer or also_as_guest:
            trends.marks[LAST_GUEST] = trends.marks[BASKETS_TAKEN]
        look_ahead(model, shards, baskets, basket)
        count_basket(model, users, user, request, contest, winners, time)
    return last

"""The one function from (state, user, context, item) to a score, for learning and serving alike."""

import numpy as np

from streamrec.features.arena import LENGTH, START
from streamrec.features.covisits import WITH, slot_of
from streamrec.features.popularity import SEASON
from streamrec.features.user_counters import Users
from streamrec.jit.intrinsics import as_float, f32, lean
from streamrec.ranking.model import Model
from streamrec.ranking.scoring.inputs import fill_inputs
from streamrec.ranking.scoring.network import forward
from streamrec.ranking.scoring.request import IN_CART, Request

_DOUBT = 3.0  # shared baskets that count as chance
_CART_WEIGHT = 1.5


@lean
def cart_lift(model: Model, request: Request, item: int) -> float:
    """How much likelier an item is beside the cart's items than by chance, as a log of odds.

    It is counted, not learned: no basket may see itself, so training never meets a cart.
    """
    words, heads, totals = model.followers.tables.words, model.followers.tables.heads, model.followers.totals
    share, lift = model.trends.counts[item, SEASON] / max(model.trends.total[SEASON], 1e-9), 1.0
    for source in request.recent[: request.state[IN_CART]]:
        if heads[source, LENGTH]:
            at = slot_of(heads[source, START], heads[source, LENGTH], item)
            if words[at] == item + 1:
                lift += max(
                    (as_float(words[at + WITH]) + _DOUBT) / (totals[source, WITH] * share + _DOUBT) - 1, 0
                )
    return f32(_CART_WEIGHT * np.log(lift))


@lean
def score_items(model: Model, users: Users, request: Request, items: np.ndarray, scores: np.ndarray) -> None:
    """scores[k] = the float32 score of item number `items[k]`, for the request that was last prepared."""
    step = min(len(request.inputs), 128)
    for start in range(0, len(items), step):
        fill_inputs(model, users, request, items[start : start + step])
        forward(
            model.weights.dense,
            request.inputs,
            model.recipe.inputs,
            request.hidden,
            scores[start : min(start + step, len(items))],
        )
    for row in range(len(items) if request.state[IN_CART] else 0):
        scores[row] += cart_lift(model, request, np.int64(items[row]))

"""The one function from (state, user, context, item) to a score, for learning and serving alike."""

import numpy as np

from streamrec.features.arena import LENGTH, START
from streamrec.features.families.covisits import WITH, slot_of
from streamrec.features.families.popularity import SEASON
from streamrec.features.families.request import IN_CART, VALUES_MET, Request
from streamrec.features.users import Users
from streamrec.jit.intrinsics import as_float, f32, inline, lean
from streamrec.ranking.model import Model
from streamrec.ranking.scoring.dense import describe_items
from streamrec.ranking.scoring.hashed import fill_terms
from streamrec.ranking.scoring.network import forward

BATCH = 128  # the items whose inputs a request can hold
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


@inline
def score_described(model: Model, request: Request, batch: np.ndarray, met: int, scores: np.ndarray) -> None:
    """Score a batch that was just described. The request had met `met` values before."""
    fill_terms(model, request, batch, met)
    forward(model.weights.dense, request.inputs, model.recipe.inputs, request.hidden, scores)


@lean
def score_items(model: Model, users: Users, request: Request, items: np.ndarray, scores: np.ndarray) -> None:
    """scores[k] = the float32 score of item number `items[k]`, for the request that was last prepared."""
    for start in range(0, len(items), BATCH):
        batch, met = items[start : start + BATCH], request.state[VALUES_MET]
        describe_items(model, users, request, batch)
        score_described(model, request, batch, met, scores[start : start + len(batch)])
    if request.state[IN_CART]:
        for row in range(len(items)):
            scores[row] += cart_lift(model, request, np.int64(items[row]))

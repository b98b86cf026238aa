"""The one function from (state, user, context, item) to a score, for learning and serving alike."""

import numpy as np

from streamrec.features.arena import LENGTH, START
from streamrec.features.counters import Users
from streamrec.features.followers import WITH, slot_of
from streamrec.features.trends import SEASON
from streamrec.machine import LANES, as_float, f32, inner, lean, mix_rows
from streamrec.ranking.inputs import fill_inputs
from streamrec.ranking.model import *
from streamrec.ranking.request import IN_CART, Request

_DOUBT = 3.0  # shared baskets that count as chance
_CART_WEIGHT = 1.5


@inner
def score_batch(model: Model, users: Users, request: Request, batch: np.ndarray, scores: np.ndarray) -> None:
    """Score as many items as the request has rows for, leaving their inputs and hidden units there."""
    fill_inputs(model, users, request, batch)
    dense, inputs, hidden, k = model.weights.dense, request.inputs, request.hidden, model.recipe.knobs
    if k[40]:
        dense = model.weights.average
    for row in range(len(batch)):
        score, side = inputs[row, ID_TERMS] + inputs[row, VALUE_TERMS], INPUTS * int(inputs[row, SEEN] > 0.5)
        for column in range(SEEN, model.recipe.inputs):
            score += k[23] * inputs[row, column] * dense[SLOPES + side + column]
        for column in range(SEEN, model.recipe.inputs if k[24] else 0):
            y = min(inputs[row, column], f32(KNOTS - 1.001))
            knot = np.int32(y)
            at = CURVES + (side + column) * KNOTS + knot
            score += dense[at] + (y - f32(knot)) * (dense[at + 1] - dense[at])
        scores[row] = score
    if model.recipe.network:
        for row in range(len(batch)):
            mix_rows(hidden[row], inputs, row * INPUTS, 1, dense, model.recipe.inputs)
        for row in range(len(batch)):
            total = f32(0)
            for unit in range(LANES):
                hidden[row, unit] = max(k[25] * hidden[row, unit] + dense[BIAS + unit], f32(0))
                total += hidden[row, unit] * dense[OUTPUT + unit]
            scores[row] += total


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
        score_batch(model, users, request, items[start : start + step], scores[start : start + step])
    for row in range(len(items) if request.state[IN_CART] else 0):
        scores[row] += cart_lift(model, request, np.int64(items[row]))

"""The fold's second stage: scoring a contest that was described, and one step for all the weights."""

from typing import NamedTuple

import numpy as np

from streamrec.features.catalogue import value_at, value_words
from streamrec.features.families.popularity import BASKETS_TAKEN
from streamrec.features.families.request import VALUES_MET, Request, value_row
from streamrec.jit.intrinsics import f32, inline, inner
from streamrec.ranking.learning.losses import find_slopes
from streamrec.ranking.learning.negatives import Contest
from streamrec.ranking.model import Model
from streamrec.ranking.scoring.hashed import step_terms, weigh_contexts
from streamrec.ranking.scoring.layout import BIAS, BY_ID, BY_VALUE, DENSE, GAINS, OUTPUT
from streamrec.ranking.scoring.network import backward
from streamrec.ranking.scoring.score import score_described

# AdaGrad's rate for each run of the dense weights. Their sums fade, so that an old model still adapts.
_RATES = ((0, BIAS, 0.025), (BIAS, OUTPUT, 0.1), (OUTPUT, GAINS, 0.03), (GAINS, DENSE, 0.02))
_LEAST_GAIN, _MOST_GAIN = f32(0.05), f32(6)
_FADE = f32(1 - 5e-5)
_WARM_UP = 400  # baskets over which the rates rise, so that a few events cannot overturn the first guess


class Gradients(NamedTuple):
    dense: np.ndarray  # float32 (DENSE,)
    values: np.ndarray  # float32: the slope in each attribute value's term, by its row in the request


@inner
def _step_dense(dense: np.ndarray, sums: np.ndarray, gradient: np.ndarray, rate: float) -> None:
    for place in range(len(dense)):
        sums[place] = max(sums[place] * _FADE, f32(1e-3)) + gradient[place] * gradient[place]
        dense[place] -= rate * gradient[place] / np.sqrt(sums[place])
        gradient[place] = 0


@inline
def _step_weights(
    model: Model, request: Request, gradients: Gradients, batch: np.ndarray, slopes: np.ndarray
) -> None:
    """Step against `slopes`, the loss's slope in the score of each item of the batch that was just scored."""
    dense, sums, gradient = model.weights.dense, model.weights.sums, gradients.dense
    met = request.state[VALUES_MET]
    for row in range(met):
        gradients.values[row] = 0
    for row in range(len(batch)):
        for word in value_words(model.items, batch[row]):
            gradients.values[value_row(request, value_at(model.items, word))] += slopes[row]
    backward(dense, request.inputs, model.recipe.inputs, request.hidden, slopes, gradient)
    step_terms(model, request, BY_ID, request.item_number[: len(batch)], slopes, gradient)
    step_terms(model, request, BY_VALUE, request.value_number[:met], gradients.values, gradient)
    pace = min((model.trends.marks[BASKETS_TAKEN] + 1) / _WARM_UP, 1) ** 2
    for start, stop, rate in _RATES:
        _step_dense(dense[start:stop], sums[start:stop], gradient[start:stop], f32(rate * pace))
    for place in range(GAINS, DENSE):
        dense[place] = min(max(dense[place], _LEAST_GAIN), _MOST_GAIN)


@inline
def learn_contest(
    model: Model,
    request: Request,
    contest: Contest,
    gradients: Gradients,
    winners: int,
    shown: int,
    count: int,
    weight: float,
) -> None:
    """Learn that the first rows beat those passed over, up to `shown`, and those drawn, up to `count`."""
    weigh_contexts(model, request)
    score_described(model, request, contest.items[:count], 0, contest.scores[:count])
    find_slopes(model, contest, winners, shown, count, weight)
    _step_weights(model, request, gradients, contest.items[:count], contest.slopes[:count])

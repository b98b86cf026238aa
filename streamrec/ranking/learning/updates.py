"""The fold's second stage: scoring a contest that was described, and one step for all the weights."""

import numpy as np

from streamrec.features.catalogue import value_at, value_words
from streamrec.features.families.request import NEXT_GOAL, TASK, VALUES_MET, Request, value_row
from streamrec.jit.compiler import inline, inner
from streamrec.jit.intrinsics import f32
from streamrec.jit.simd import LANES
from streamrec.jit.structs import Struct
from streamrec.ranking.layout import BIAS, BY_ID, BY_VALUE, DENSE, GAINS, HIDDEN, OUTPUT
from streamrec.ranking.learning.losses import find_slopes
from streamrec.ranking.learning.negatives import Contest
from streamrec.ranking.model import Model, Weights
from streamrec.ranking.scoring.hashed import step_terms
from streamrec.ranking.scoring.network import backward
from streamrec.ranking.scoring.score import score_described

# AdaGrad's rate for each run of the dense weights. Their sums fade, so that an old model still adapts.
_HIDDEN_RATE, _GAIN_RATE, _OTHER_RATES = 0.025, 0.02, ((BIAS, OUTPUT, 0.1), (OUTPUT, GAINS, 0.03))
_LEAST_GAIN, _MOST_GAIN = f32(0.05), f32(6)
_FADE = f32(1 - 5e-5)
_WARM_UP = 400  # baskets over which the rates rise, so that a few events cannot overturn the first guess
# Requests get a running mean of the network, over this share of its steps. It is steadier than the network,
# which one visitor's run of clicks can turn.
_AVERAGED, _MOST_AVERAGED, _STRIDE = 0.15, 3000, 8


class Gradients(Struct):
    dense: np.ndarray  # float32 (DENSE,)
    values: np.ndarray  # float32: the slope in each attribute value's term, by its row in the request


@inner
def _step_dense(dense: np.ndarray, sums: np.ndarray, gradient: np.ndarray, rate: float) -> None:
    for place in range(len(dense)):
        sums[place] = max(sums[place] * _FADE, f32(1e-3)) + gradient[place] * gradient[place]
        dense[place] -= rate * gradient[place] / np.sqrt(sums[place])
        gradient[place] = 0


@inline
def _step_network(weights: Weights, task: int, columns: np.ndarray, gradient: np.ndarray) -> None:
    """Step a task's dense weights, and the gains, which all tasks share."""
    dense, sums, first = weights.dense[task], weights.sums[task], 0
    weights.steps[task] += 1
    steps = weights.steps[task]
    pace = min(steps / _WARM_UP, 1) ** 2
    for at in range(len(columns)):  # a run of neighbouring columns at a time
        if at + 1 == len(columns) or columns[at + 1] != columns[at] + 1:
            run, first = slice(HIDDEN + columns[first] * LANES, HIDDEN + (columns[at] + 1) * LANES), at + 1
            _step_dense(dense[run], sums[run], gradient[run], f32(_HIDDEN_RATE * pace))
    for start, stop, rate in _OTHER_RATES:
        _step_dense(dense[start:stop], sums[start:stop], gradient[start:stop], f32(rate * pace))
    gains = weights.dense[NEXT_GOAL, GAINS:]
    _step_dense(gains, weights.sums[NEXT_GOAL, GAINS:], gradient[GAINS:], f32(_GAIN_RATE * pace))
    for place in range(len(gains)):
        gains[place] = min(max(gains[place], _LEAST_GAIN), _MOST_GAIN)
    if steps % _STRIDE == 0:
        share = f32(min(_STRIDE / min(steps * _AVERAGED, _MOST_AVERAGED), 1))
        for place in range(DENSE):
            weights.served[task, place] += share * (dense[place] - weights.served[task, place])


@inline
def _step_weights(
    model: Model, request: Request, gradients: Gradients, batch: np.ndarray, slopes: np.ndarray
) -> None:
    """Step against `slopes`, the loss's slope in the score of each item of the batch that was just scored."""
    task, gradient, met = request.state[TASK], gradients.dense, request.state[VALUES_MET]
    columns = model.recipe.columns[task, : model.recipe.widths[task]]
    for row in range(met):
        gradients.values[row] = 0
    for row in range(len(batch)):
        for word in value_words(model.items, batch[row]):
            gradients.values[value_row(request, value_at(model.items, word))] += slopes[row]
    backward(request.network, request, columns, slopes, gradient)
    step_terms(model, request, BY_ID, request.item_token[: len(batch)], slopes, gradient)
    step_terms(model, request, BY_VALUE, request.value_token[:met], gradients.values, gradient)
    _step_network(model.weights, task, columns, gradient)


@inner
def learn_contest(
    model: Model,
    request: Request,
    contest: Contest,
    gradients: Gradients,
    winners: int,
    shown: int,
    count: int,
) -> None:
    """Learn that the first rows beat those passed over, up to `shown`, and those drawn, up to `count`."""
    score_described(model, request, contest.items[:count], 0, contest.scores[:count])
    find_slopes(model, contest, winners, shown, count)
    _step_weights(model, request, gradients, contest.items[:count], contest.slopes[:count])

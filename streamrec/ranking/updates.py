"""One basket's step for all the weights, from the slopes of its contest."""

from typing import NamedTuple

import numpy as np

from streamrec.machine import f32, inline, inner, tick
from streamrec.ranking.hashed import step_terms
from streamrec.ranking.inputs import value_row, values_of
from streamrec.ranking.model import BIAS, BY_ID, BY_VALUE, DENSE, GAINS, OUTPUT, Model
from streamrec.ranking.network import backward
from streamrec.ranking.request import VALUES_MET, Request


class Gradients(NamedTuple):
    dense: np.ndarray  # float32 (DENSE,)
    values: np.ndarray  # float32: the slope in each attribute value's term, by its row in the request


@inner
def _step_dense(dense: np.ndarray, sums: np.ndarray, gradient: np.ndarray, rate: float, fade: float) -> None:
    for place in range(len(dense)):
        sums[place] = max(sums[place] * fade, f32(1e-3)) + gradient[place] * gradient[place]
        dense[place] -= rate * gradient[place] / np.sqrt(sums[place])
        gradient[place] = 0


@inline
def step_weights(model: Model, request: Request, gradients: Gradients, batch: np.ndarray, slopes: np.ndarray) -> None:
    """Step against `slopes`, the loss's slope in the score of each item of the batch that was just scored."""
    dense, sums, gradient, k = model.weights.dense, model.weights.sums, gradients.dense, model.recipe.knobs
    met = request.state[VALUES_MET]
    for row in range(met):
        gradients.values[row] = 0
    for row in range(len(batch)):
        for value in values_of(model, batch[row]):
            gradients.values[value_row(request, model.items.learned_as[np.uint32(value)])] += slopes[row]
    tick(model, 15)
    backward(dense, request.inputs, model.recipe.inputs, request.hidden, slopes, gradient)
    tick(model, 16)
    step_terms(model, request, np.int64(BY_ID), request.item_number[: len(batch)], slopes, gradient)
    step_terms(model, request, np.int64(BY_VALUE), request.value_number[:met], gradients.values, gradient)
    tick(model, 17)
    fade = f32(1) - k[32]
    _step_dense(dense[:BIAS], sums[:BIAS], gradient[:BIAS], k[33], fade)
    _step_dense(dense[BIAS:OUTPUT], sums[BIAS:OUTPUT], gradient[BIAS:OUTPUT], k[35], fade)
    _step_dense(dense[OUTPUT:GAINS], sums[OUTPUT:GAINS], gradient[OUTPUT:GAINS], k[34], fade)
    _step_dense(dense[GAINS:], sums[GAINS:], gradient[GAINS:], k[36], fade)
    for place in range(GAINS, DENSE):
        dense[place] = min(max(dense[place], f32(0.05)), f32(6))
    tick(model, 18)

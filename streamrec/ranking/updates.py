"""One basket's step for all the weights, from the slopes of its contest."""

from typing import NamedTuple

import numpy as np

from streamrec.features.arena import LENGTH, START
from streamrec.machine import f32, inner, tick
from streamrec.ranking.hashed import step_terms
from streamrec.ranking.inputs import value_row
from streamrec.ranking.model import *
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


@inner
def step_weights(
    model: Model, request: Request, gradients: Gradients, batch: np.ndarray, slopes: np.ndarray
) -> None:
    """Step against `slopes`, the loss's slope in the score of each item of the batch that was just scored."""
    dense, sums, gradient, k = model.weights.dense, model.weights.sums, gradients.dense, model.recipe.knobs
    inputs, hidden, count, met = request.inputs, request.hidden, len(batch), request.state[VALUES_MET]
    items, heads = model.items, model.items.values.heads
    for row in range(met):
        gradients.values[row] = 0
    for row in range(count):
        slope = slopes[row]
        for group in range(GROUPS):
            gradient[GAINS + group] += slope * request.item_sums[row, group]
        for word in range(heads[batch[row], START], heads[batch[row], START] + heads[batch[row], LENGTH]):
            gradients.values[value_row(request, items.learned_as[items.values.words[word]])] += slope
    for row in range(met):
        for group in range(GROUPS):
            gradient[GAINS + GROUPS + group] += gradients.values[row] * request.value_sums[row, group]
    tick(model, 15)
    backward(dense, inputs, model.recipe.inputs, hidden, slopes[:count], gradient)
    tick(model, 16)
    rate = f32(model.recipe.rate)
    step_terms(model, request, np.int64(BY_ID), request.item_tokens[:count], slopes, rate * k[30])
    step_terms(model, request, np.int64(BY_VALUE), request.value_tokens[:met], gradients.values, rate * k[31])
    tick(model, 17)
    fade = f32(1) - k[32]
    _step_dense(dense[:BIAS], sums[:BIAS], gradient[:BIAS], k[33], fade)
    _step_dense(dense[BIAS:OUTPUT], sums[BIAS:OUTPUT], gradient[BIAS:OUTPUT], k[35], fade)
    _step_dense(dense[OUTPUT:GAINS], sums[OUTPUT:GAINS], gradient[OUTPUT:GAINS], k[34], fade)
    _step_dense(dense[GAINS:], sums[GAINS:], gradient[GAINS:], k[36], fade)
    for place in range(GAINS, DENSE):
        dense[place] = min(max(dense[place], f32(0.05)), f32(6))
    tick(model, 18)

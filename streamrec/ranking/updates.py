"""One basket's step for all the weights, from the slopes of its contest."""

from typing import NamedTuple

import numpy as np

from streamrec.features.arena import LENGTH, START
from streamrec.machine import LANES, f32, inner, mix_rows
from streamrec.ranking.hashed import step_terms
from streamrec.ranking.inputs import value_row
from streamrec.ranking.model import *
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
        slope, side = slopes[row], INPUTS * int(inputs[row, SEEN] > 0.5)
        for column in range(SEEN, model.recipe.inputs):
            gradient[SLOPES + side + column] += k[23] * slope * inputs[row, column]
        for column in range(SEEN, model.recipe.inputs if k[24] else 0):
            y = min(inputs[row, column], f32(KNOTS - 1.001))
            knot = np.int32(y)
            at = CURVES + (side + column) * KNOTS + knot
            gradient[at] += slope * (f32(knot + 1) - y)
            gradient[at + 1] += slope * (y - f32(knot))
        for group in range(GROUPS):
            gradient[GAINS + group] += slope * request.item_sums[row, group]
        for word in range(heads[batch[row], START], heads[batch[row], START] + heads[batch[row], LENGTH]):
            gradients.values[value_row(request, items.learned_as[items.values.words[word]])] += slope
    for row in range(met):
        for group in range(GROUPS):
            gradient[GAINS + GROUPS + group] += gradients.values[row] * request.value_sums[row, group]
    if model.recipe.network:
        for row in range(count):
            for unit in range(LANES):
                gradient[OUTPUT + unit] += slopes[row] * hidden[row, unit]
                hidden[row, unit] = slopes[row] * dense[OUTPUT + unit] if hidden[row, unit] > 0 else f32(0)
                gradient[BIAS + unit] += hidden[row, unit]
        for column in range(0 if k[29] else SEEN, model.recipe.inputs):
            mix_rows(gradient[column * LANES :], inputs, column, INPUTS, hidden, count)
    rate = f32(model.recipe.rate)
    step_terms(model, request, np.int64(BY_ID), request.item_tokens[:count], slopes, rate * k[30])
    step_terms(model, request, np.int64(BY_VALUE), request.value_tokens[:met], gradients.values, rate * k[31])
    fade = f32(1) - k[32]
    _step_dense(dense[:OUTPUT], sums[:OUTPUT], gradient[:OUTPUT], k[33], fade)
    _step_dense(dense[OUTPUT:CURVES], sums[OUTPUT:CURVES], gradient[OUTPUT:CURVES], k[34], fade)
    _step_dense(dense[CURVES:GAINS], sums[CURVES:GAINS], gradient[CURVES:GAINS], k[35], fade)
    _step_dense(dense[GAINS:], sums[GAINS:], gradient[GAINS:], k[36], fade)
    for place in range(GAINS, DENSE):
        dense[place] = min(max(dense[place], f32(0.05)), f32(6))
    if k[37]:
        pace = max(k[37], f32(10 / (model.trends.marks[3] + 10)))
        for place in range(DENSE):
            model.weights.average[place] += pace * (dense[place] - model.weights.average[place])

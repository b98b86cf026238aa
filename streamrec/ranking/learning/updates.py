"""Scoring a training example that was described, and one AdaGrad step for all of the ranker's weights."""

import numpy as np

from streamrec.features.families.value_cache import value_row
from streamrec.features.families.visit import NEXT_GOAL
from streamrec.features.items import value_at, value_words
from streamrec.jit.compiler import inline, no_alloc_kernel
from streamrec.jit.intrinsics import f32
from streamrec.jit.simd import LANES
from streamrec.jit.structs import Struct
from streamrec.ranking.examples import TrainingBatch
from streamrec.ranking.layout import (
    ANY_CART,
    BIAS,
    BY_ID,
    BY_VALUE,
    CART_ITEMS,
    CORRECTIONS,
    DENSE,
    GAINS,
    HIDDEN,
    OUTPUT,
)
from streamrec.ranking.learning.losses import find_slopes
from streamrec.ranking.model import Model, Weights
from streamrec.ranking.scoring.hashed import gain_index, weight_index
from streamrec.ranking.scoring.network import backward
from streamrec.ranking.scoring.score import score_described
from streamrec.ranking.tokens import ContextTokens, sign_of
from streamrec.ranking.workspace import Workspace

# The learning rate of each part of the dense weights. That of the hashed weights is a setting.
_HIDDEN_RATE = 0.025
_BIAS_RATE = 0.1
_OUTPUT_RATE = 0.03
_GAIN_RATE = 0.02
_LEAST_GAIN = f32(0.05)
_MOST_GAIN = f32(6)
SUM_DECAY = f32(1 - 5e-5)  # of the dense weights' AdaGrad sums in a step, so that an old model still adapts
_LEAST_SUM = f32(1e-3)

# The steps over which the rates rise, so that the first few events cannot overturn the initial weights.
_DENSE_WARM_UP = 400
_HASHED_WARM_UP = 100

# Visits are served by a running mean of the dense weights, which one visitor's run of clicks cannot turn.
_AVERAGED_SHARE = 0.15  # of all steps so far
_MOST_AVERAGED = 3000  # steps
_AVERAGE_EVERY = 8  # steps


class Gradients(Struct):
    """Scratch space for a step. All are float32, and a slope is that of the loss."""

    scores: np.ndarray  # a row of the example
    slopes: np.ndarray  # a row: the slope in its score
    value_slopes: np.ndarray  # a row of the value cache: the slope in the sum of its terms
    dense: np.ndarray  # (DENSE,): the slope in each dense weight; all zero between two steps
    correction: np.ndarray  # (CORRECTIONS,): the slope in each weight of the correction
    # For each item token of one kind.
    signed_slopes: np.ndarray
    squares: np.ndarray
    steps: np.ndarray


def new_gradients(rows: int, values: int) -> Gradients:
    tokens = max(rows, values)
    return Gradients(
        scores=np.zeros(rows, np.float32),
        slopes=np.zeros(rows, np.float32),
        value_slopes=np.zeros(values, np.float32),
        dense=np.zeros(DENSE, np.float32),
        correction=np.zeros(CORRECTIONS, np.float32),
        signed_slopes=np.zeros(tokens, np.float32),
        squares=np.zeros(tokens, np.float32),
        steps=np.zeros(tokens, np.float32),
    )


@no_alloc_kernel
def _step_terms(
    model: Model,
    contexts: ContextTokens,
    task: int,
    kind: int,
    item_tokens: np.ndarray,
    slopes: np.ndarray,
    gradients: Gradients,
) -> None:
    """Step the weight of every term of some item tokens, given the slope in each token's sum of terms.

    It also adds the slopes in the groups' gains to `gradients.dense`. A cart steps only its own groups: the
    same basket is learned as the goal next, and the other terms must not know it by then.
    """
    hashed = model.weights.hashed
    warm_up = min((model.weights.steps[NEXT_GOAL] + 1) / _HASHED_WARM_UP, 1)
    rate = f32(model.recipe.rate * warm_up)
    l2 = f32(model.recipe.l2)
    signed, squares, steps = gradients.signed_slopes, gradients.squares, gradients.steps
    for row in range(len(item_tokens)):
        signed[row] = slopes[row] * sign_of(item_tokens[row])
    for at in range(contexts.counts[kind]):
        if task != NEXT_GOAL and contexts.groups[kind, at] not in (ANY_CART, CART_ITEMS):
            continue
        slot, amount = contexts.slots[kind, at], contexts.weighted[kind, at]
        slope_in_amount = f32(0)
        # Three loops, so that the one with the roots is vector code. The others add, so tokens may share a
        # slot.
        for row in range(len(item_tokens)):
            place = weight_index(model, slot, item_tokens[row])
            its_sum = place + np.uint64(1)
            slope_in_amount += signed[row] * hashed[place]
            slope = amount * signed[row] + l2 * hashed[place]
            square = hashed[its_sum] + slope * slope
            hashed[its_sum] = square
            squares[row] = square
            steps[row] = slope
        for row in range(len(item_tokens)):
            steps[row] *= rate / np.sqrt(f32(1) + squares[row])
        for row in range(len(item_tokens)):
            hashed[weight_index(model, slot, item_tokens[row])] -= steps[row]
        gain = gain_index(contexts, kind, at)
        gradients.dense[gain] += slope_in_amount * amount / model.weights.dense[NEXT_GOAL, gain]


@no_alloc_kernel
def _step_dense(
    weights: Weights, task: int, start: int, stop: int, gradient: np.ndarray, rate: float
) -> None:
    """Step a run of a task's dense weights, and set their gradient back to zero."""
    dense, sums, slopes = (
        weights.dense[task, start:stop],
        weights.sums[task, start:stop],
        gradient[start:stop],
    )
    for place in range(len(dense)):
        sums[place] = max(sums[place] * SUM_DECAY, _LEAST_SUM) + slopes[place] * slopes[place]
        dense[place] -= rate * slopes[place] / np.sqrt(sums[place])
        slopes[place] = 0


@inline
def _step_network(weights: Weights, task: int, columns: np.ndarray, gradient: np.ndarray) -> None:
    """Step a task's dense weights, and the gains, which all tasks share."""
    weights.steps[task] += 1
    steps = weights.steps[task]
    warm_up = min(steps / _DENSE_WARM_UP, 1) ** 2
    run_start = 0  # the weights of neighbouring columns are stepped in one run
    for at in range(len(columns)):
        if at + 1 == len(columns) or columns[at + 1] != columns[at] + 1:
            start = HIDDEN + columns[run_start] * LANES
            stop = HIDDEN + (columns[at] + 1) * LANES
            _step_dense(weights, task, start, stop, gradient, f32(_HIDDEN_RATE * warm_up))
            run_start = at + 1
    _step_dense(weights, task, BIAS, OUTPUT, gradient, f32(_BIAS_RATE * warm_up))
    _step_dense(weights, task, OUTPUT, GAINS, gradient, f32(_OUTPUT_RATE * warm_up))
    _step_dense(weights, NEXT_GOAL, GAINS, DENSE, gradient, f32(_GAIN_RATE * warm_up))
    for place in range(GAINS, DENSE):
        weights.dense[NEXT_GOAL, place] = min(max(weights.dense[NEXT_GOAL, place], _LEAST_GAIN), _MOST_GAIN)
    if steps % _AVERAGE_EVERY == 0:
        share = f32(min(_AVERAGE_EVERY / min(steps * _AVERAGED_SHARE, _MOST_AVERAGED), 1))
        for place in range(DENSE):
            weights.served[task, place] += share * (weights.dense[task, place] - weights.served[task, place])


@no_alloc_kernel
def learn_ranking(model: Model, workspace: Workspace, example: TrainingBatch, gradients: Gradients) -> None:
    """Learn that an example's positives should outscore its other rows."""
    batch, values, task = workspace.batch, workspace.values, workspace.visit.task
    items = example.items[: example.rows]
    scores = gradients.scores[: example.rows]
    slopes = gradients.slopes[: example.rows]
    score_described(model, workspace, items, scores)
    find_slopes(model.recipe.loss, example, scores, slopes, gradients.steps)

    for row in range(values.count):
        gradients.value_slopes[row] = 0
    for row in range(len(items)):
        for word in value_words(model.items, items[row]):
            gradients.value_slopes[value_row(values, value_at(model.items, word))] += slopes[row]
    columns = model.recipe.columns[task, : model.recipe.widths[task]]
    backward(workspace.network, batch, columns, workspace.hidden, slopes, gradients.dense)
    contexts = workspace.contexts
    _step_terms(model, contexts, task, BY_ID, batch.tokens[: len(items)], slopes, gradients)
    _step_terms(
        model, contexts, task, BY_VALUE, values.tokens[: values.count], gradients.value_slopes, gradients
    )
    _step_network(model.weights, task, columns, gradients.dense)

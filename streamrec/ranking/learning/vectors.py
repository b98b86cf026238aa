"""Learning the items' vectors, whose blend over a user's history points to what they take next.

Each positive has a context: a blend of the user's past, their latest items and the rest of its basket. The
loss is a softmax of the positive against popular items, by their vectors' dot products with that context.
Under this loss of their own, the vectors find the groups that items fall into. The ranker reads their
products as inputs, in `streamrec.features.families.likeness`, and sends no gradient back.
"""

import numpy as np

from streamrec.features.families.likeness import (
    OF_PAST,
    OF_RECENT,
    RECENT_WEIGHTS,
    add_scaled,
    blend_scale,
    clear_vector,
    product,
)
from streamrec.features.hashing import combine, uniform
from streamrec.features.tables.item_vectors import DIMENSIONS, ItemVectors, own_vector_at, vector_at
from streamrec.jit.compiler import inline, no_alloc_kernel
from streamrec.jit.intrinsics import f32, halved
from streamrec.jit.structs import Struct
from streamrec.ranking.examples import TrainingBatch
from streamrec.ranking.learning.losses import LOG2_E
from streamrec.ranking.model import Model
from streamrec.ranking.workspace import Workspace

_RATE = f32(0.7)
_INITIAL_SUM = f32(0.5)  # added to each AdaGrad sum, so that the first steps are not too long
_INITIAL_RANGE = 0.1  # of the random numbers that a vector starts with
_BLEND_SHARE = f32(0.5)  # of each of the three blends in a context
_MOST_SCORE = f32(20)


class VectorGradients(Struct):
    """Scratch space for a step. All are float32, and the first three are vectors."""

    context: np.ndarray  # with all of the basket's items
    own_context: np.ndarray  # the same, less one positive
    slope: np.ndarray  # of the loss in the context
    exponentials: np.ndarray  # of each popular item's score


def new_vector_gradients(rows: int) -> VectorGradients:
    return VectorGradients(
        context=np.zeros(DIMENSIONS, np.float32),
        own_context=np.zeros(DIMENSIONS, np.float32),
        slope=np.zeros(DIMENSIONS, np.float32),
        exponentials=np.zeros(rows, np.float32),
    )


@inline
def _exponential(vectors: ItemVectors, item: int, context: np.ndarray) -> float:
    """e to an item's score, times a constant that keeps it from overflowing."""
    score = product(vectors.values, vector_at(vectors, item), context, 0)
    return halved((_MOST_SCORE - min(score, _MOST_SCORE)) * LOG2_E)


@inline
def _step(vectors: ItemVectors, item: int, factor: float, direction: np.ndarray, square: float) -> None:
    """An AdaGrad step, with one sum a vector, for the gradient `factor * direction`.

    `square` is |direction|².
    """
    vectors.sums[item] += factor * factor * square
    length = -_RATE * factor / np.sqrt(vectors.sums[item] + _INITIAL_SUM)
    add_scaled(vectors.values, own_vector_at(vectors, item), 1, length, direction, 0)


@inline
def _step_blend(
    vectors: ItemVectors, items: np.ndarray, item_weights: np.ndarray, slope: np.ndarray, square: float
) -> None:
    """Step the vector of each item of a blend, by its share in the context."""
    scale = _BLEND_SHARE * blend_scale(items, item_weights)
    for row in range(len(items)):
        if items[row] >= 0:
            _step(vectors, items[row], item_weights[row] * scale, slope, square)


@inline
def _start_vector(model: Model, item: int) -> None:
    """A vector starts at random, since among vectors that are all zero none has a gradient."""
    model.vectors.sums[item] = 1e-9
    row = own_vector_at(model.vectors, item) // DIMENSIONS
    for place in range(DIMENSIONS):
        centred = uniform(combine(model.items.hashes[item], place)) - 0.5
        model.vectors.values[row, place] = centred * _INITIAL_RANGE


@no_alloc_kernel
def learn_vectors(
    model: Model, workspace: Workspace, example: TrainingBatch, gradients: VectorGradients
) -> None:
    """Step the vectors of an example's positives, its popular negatives, and the items of its context."""
    vectors, blended = model.vectors, workspace.vectors
    context, own_context, slope = gradients.context, gradients.own_context, gradients.slope
    positives = example.items[: example.positives]
    popular = example.popular[: example.popular_count]

    share_in_basket = _BLEND_SHARE / f32(len(positives) - 1) if len(positives) > 1 else f32(0)
    clear_vector(context, 0)
    for item in positives:
        if vectors.sums[item] == 0:
            _start_vector(model, item)
        add_scaled(context, 0, 1, share_in_basket, vectors.values, vector_at(vectors, item))
    if len(positives) == 1 and workspace.visit.recent[0] < 0:  # there is no context
        return
    add_scaled(context, 0, 1, _BLEND_SHARE, blended.blends, OF_PAST)
    add_scaled(context, 0, 1, _BLEND_SHARE, blended.blends, OF_RECENT)

    negatives_sum = f32(1e-30)
    for row in range(len(popular)):
        gradients.exponentials[row] = _exponential(vectors, popular[row], context)
        negatives_sum += gradients.exponentials[row]

    clear_vector(slope, 0)
    total = f32(0)
    for row in range(len(positives)):
        item = positives[row]
        add_scaled(own_context, 0, 0, 1, context, 0)
        add_scaled(own_context, 0, 1, -share_in_basket, vectors.values, vector_at(vectors, item))
        weight = example.pair_weights[row] * example.pair_weights[row]
        part = weight / (_exponential(vectors, item, own_context) + negatives_sum)
        total += part
        add_scaled(slope, 0, 1, -part * negatives_sum, vectors.values, vector_at(vectors, item))
        _step(vectors, item, -part * negatives_sum, own_context, product(own_context, 0, own_context, 0))

    square = product(context, 0, context, 0)
    for row in range(len(popular)):
        factor = total * gradients.exponentials[row]
        add_scaled(slope, 0, 1, factor, vectors.values, vector_at(vectors, popular[row]))
        _step(vectors, popular[row], factor, context, square)

    square = product(slope, 0, slope, 0)
    _step_blend(vectors, blended.past[: blended.past_count], blended.past_weights, slope, square)
    _step_blend(vectors, workspace.visit.recent, RECENT_WEIGHTS, slope, square)
    if len(positives) > 1:
        for item in positives:
            _step(vectors, item, share_in_basket, slope, square)

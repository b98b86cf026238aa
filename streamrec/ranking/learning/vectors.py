"""Learning the items' vectors: a softmax of each item of a basket against popular ones, given its context."""

import numpy as np

from streamrec.features.families.request import PAST, Request
from streamrec.features.hashing import combine, uniform
from streamrec.jit.compiler import inline, inner
from streamrec.jit.intrinsics import f32, halved
from streamrec.ranking.learning.negatives import Contest
from streamrec.ranking.model import DIMENSIONS, Model
from streamrec.ranking.scoring.vectors import (
    OF_BASKET,
    OF_CONTEXT,
    OF_PAST,
    OF_RECENT,
    RECENT_WEIGHTS,
    SLOPE,
    STEP,
    add_scaled,
    blend_scale,
    product,
)

_RATE, _FIRST_SUM, _FIRST_WIDTH = f32(0.7), f32(0.5), 0.1
_SHARE = f32(0.5)  # of each of the three blends in a context
_LOG2_E, _MOST_SCORE = f32(1 / np.log(2)), f32(20)


@inline
def _odds(score: float) -> float:
    return halved((_MOST_SCORE - min(score, _MOST_SCORE)) * _LOG2_E)


@inline
def _step(model: Model, item: int, factor: float, blends: np.ndarray, at: int, square: float) -> None:
    """AdaGrad, with one sum a vector, along `factor` times a blend whose square is given."""
    sums = model.weights.vector_sums
    sums[item] += factor * factor * square
    add_scaled(
        model.weights.vectors,
        item * DIMENSIONS,
        1,
        -_RATE * factor / np.sqrt(sums[item] + _FIRST_SUM),
        blends,
        at,
    )


@inline
def _step_blend(
    model: Model, items: np.ndarray, weights: np.ndarray, blends: np.ndarray, square: float
) -> None:
    scale = _SHARE * blend_scale(items, weights)
    for row in range(len(items)):
        if items[row] >= 0:
            _step(model, items[row], weights[row] * scale, blends, SLOPE, square)


@inner
def learn_vectors(model: Model, request: Request, contest: Contest, winners: int, popular: int) -> None:
    """Each of the first rows has as its context the user's past, their latest items and its basket."""
    vectors, blends = model.weights.vectors, request.blends
    add_scaled(blends, OF_BASKET, 0, 0, vectors, 0)
    mate = _SHARE / f32(winners - 1) if winners > 1 else f32(0)
    for item in contest.items[:winners]:
        if not model.weights.vector_sums[item]:  # a vector starts at random, or all would stay zero
            model.weights.vector_sums[item] = 1e-9
            for place in range(DIMENSIONS):
                vectors[item, place] = (
                    uniform(combine(model.items.hashes[item], place)) - 0.5
                ) * _FIRST_WIDTH
        add_scaled(blends, OF_BASKET, 1, mate, vectors, item * DIMENSIONS)
    if winners == 1 and request.recent[0] < 0:
        return
    add_scaled(blends, OF_CONTEXT, 0, 1, blends, OF_BASKET)
    add_scaled(blends, OF_CONTEXT, 1, _SHARE, blends, OF_PAST)
    add_scaled(blends, OF_CONTEXT, 1, _SHARE, blends, OF_RECENT)
    add_scaled(blends, SLOPE, 0, 0, vectors, 0)
    rest, share, square = f32(1e-30), f32(0), product(blends, OF_CONTEXT, blends, OF_CONTEXT)
    for row in range(popular):
        contest.keys[row] = _odds(product(vectors, contest.popular[row] * DIMENSIONS, blends, OF_CONTEXT))
        rest += contest.keys[row]
    for row in range(winners):
        item = contest.items[row]
        add_scaled(blends, STEP, 0, 1, blends, OF_CONTEXT)
        add_scaled(blends, STEP, 1, -mate, vectors, item * DIMENSIONS)
        part = (
            contest.fresh[row]
            * contest.fresh[row]
            / (_odds(product(vectors, item * DIMENSIONS, blends, STEP)) + rest)
        )
        share += part
        add_scaled(blends, SLOPE, 1, -part * rest, vectors, item * DIMENSIONS)
        _step(model, item, -part * rest, blends, STEP, product(blends, STEP, blends, STEP))
    for row in range(popular):
        add_scaled(blends, SLOPE, 1, share * contest.keys[row], vectors, contest.popular[row] * DIMENSIONS)
        _step(model, contest.popular[row], share * contest.keys[row], blends, OF_CONTEXT, square)
    square = product(blends, SLOPE, blends, SLOPE)
    _step_blend(model, request.past[: request.state[PAST]], request.past_weights, blends, square)
    _step_blend(model, request.recent, RECENT_WEIGHTS, blends, square)
    if winners > 1:
        for item in contest.items[:winners]:
            _step(model, item, mate, blends, SLOPE, square)

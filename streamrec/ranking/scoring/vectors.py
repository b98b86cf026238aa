"""The item-to-item model: a vector for each item, whose blend over a history points to what is next.

It is a regression of low rank from faded history to the next basket. It has a loss of its own, under which
it finds the groups that items fall into, and the network reads its products as inputs.
"""

import numpy as np

from streamrec.features.families.likeness import (
    LENGTH_OF_VECTOR,
    LIKE_CART,
    LIKE_LAST,
    LIKE_PAST,
    LIKE_RECENT,
)
from streamrec.features.families.request import IN_CART, PAST, Request
from streamrec.features.users import RECENT
from streamrec.jit.compiler import inline, inner
from streamrec.jit.intrinsics import f32, prefetch
from streamrec.jit.simd import LANES, add_product, dot, load, spread, store
from streamrec.ranking.model import DIMENSIONS, Model

# Where each blend starts in `Request.blends`. The last three are scratch for learning.
OF_PAST, OF_RECENT, OF_LAST, OF_CART, OF_BASKET, OF_CONTEXT, SLOPE, STEP = range(
    0, 8 * DIMENSIONS, DIMENSIONS
)
RECENT_WEIGHTS = (0.85 ** np.arange(RECENT)).astype(np.float32)
_EVEN = np.ones(RECENT, np.float32)


@inline
def product(one: np.ndarray, at: int, other: np.ndarray, to: int) -> float:
    total = spread(f32(0))
    for lane in range(0, DIMENSIONS, LANES):
        total = add_product(total, load(one, at + lane), load(other, to + lane))
    return dot(total, spread(f32(1)))


@inline
def add_scaled(target: np.ndarray, to: int, kept: float, factor: float, source: np.ndarray, at: int) -> None:
    """target = kept * target + factor * source, for the vectors that start at `to` and `at`."""
    for lane in range(0, DIMENSIONS, LANES):
        old = add_product(spread(f32(0)), spread(f32(kept)), load(target, to + lane))
        store(target, to + lane, add_product(old, spread(f32(factor)), load(source, at + lane)))


@inline
def fetch_vector(vectors: np.ndarray, item: int) -> None:
    for lane in range(0, DIMENSIONS, 16):
        prefetch(vectors, item * DIMENSIONS + lane)


@inline
def blend_scale(items: np.ndarray, weights: np.ndarray) -> float:
    total = f32(1e-6)
    for row in range(len(items)):
        total += weights[row] if items[row] >= 0 else f32(0)
    return f32(1) / total


@inner
def _blend(vectors: np.ndarray, items: np.ndarray, weights: np.ndarray, blends: np.ndarray, to: int) -> None:
    """The weighted mean of some items' vectors."""
    for item in items:
        fetch_vector(vectors, max(item, 0))
    add_scaled(blends, to, 0, 0, vectors, 0)
    scale = blend_scale(items, weights)
    for row in range(len(items)):
        if items[row] >= 0:
            add_scaled(blends, to, 1, weights[row] * scale, vectors, items[row] * DIMENSIONS)


@inline
def blend_context(model: Model, request: Request) -> None:
    vectors, blends = model.weights.vectors, request.blends
    _blend(vectors, request.past[: request.state[PAST]], request.past_weights, blends, OF_PAST)
    _blend(vectors, request.recent, RECENT_WEIGHTS, blends, OF_RECENT)
    _blend(vectors, request.recent[:1], _EVEN, blends, OF_LAST)
    _blend(vectors, request.cart[: request.state[IN_CART]], _EVEN, blends, OF_CART)


@inline
def fill_likeness(model: Model, request: Request, batch: np.ndarray, first: int) -> None:
    vectors, blends = model.weights.vectors, request.blends
    for row in range(len(batch)):
        at, inputs = batch[row] * DIMENSIONS, request.inputs[row, first:]
        inputs[LIKE_PAST] = product(vectors, at, blends, OF_PAST)
        inputs[LIKE_RECENT] = product(vectors, at, blends, OF_RECENT)
        inputs[LIKE_LAST] = product(vectors, at, blends, OF_LAST)
        inputs[LIKE_CART] = product(vectors, at, blends, OF_CART)
        inputs[LENGTH_OF_VECTOR] = np.sqrt(product(vectors, at, vectors, at))

"""How like the user's history, latest items and cart an item is, by the items' learned vectors.

Each of those contexts is a blend: the weighted mean of its items' vectors. An input is the dot product of a
blend with the item's vector. `streamrec.ranking.learning.vectors` learns the vectors.
"""

import numpy as np

from streamrec.features.families.batch import ItemBatch
from streamrec.features.families.carts import with_cart
from streamrec.features.families.covisits import with_latest
from streamrec.features.families.declaration import Facts, Family, Needs, Signal
from streamrec.features.families.entries import KEY, PACE, PACE_RATE, baskets_since
from streamrec.features.families.user_counters import WIDTH
from streamrec.features.families.visit import NO_EXAMPLE, VisitState
from streamrec.features.tables.arena import LENGTH, SIZE, START
from streamrec.features.tables.item_vectors import DIMENSIONS, ItemVectors, fetch_vector, vector_at
from streamrec.features.users import BASKETS, ITEMS, KINDS, RECENT, Users
from streamrec.jit.compiler import inline, no_alloc_kernel
from streamrec.jit.intrinsics import as_float, f32, halved, prefetch
from streamrec.jit.simd import LANES, add_product, dot, load, spread, store
from streamrec.jit.structs import Scalar, Struct

# Where each blend starts in `VectorScratch.blends`. OF_CONTEXT is room for a caller's own mix of the others.
OF_PAST, OF_RECENT, OF_LAST, OF_CART, OF_CONTEXT = range(0, 5 * DIMENSIONS, DIMENSIONS)
RECENT_WEIGHTS = (0.85 ** np.arange(RECENT)).astype(np.float32)
_EVEN_WEIGHTS = np.ones(RECENT, np.float32)

# About how many of a user's items are blended. Learning sees a user many times, so a small sample will do.
_PAST_TO_SERVE = 240
_PAST_TO_LEARN = 32
_MOST_PAST = 255


def _like_past(facts: Facts) -> str:
    return f"{facts.taken} by people with a similar history"


LIKENESS = Family(Signal.VECTORS)
LIKE_PAST = LIKENESS.input("likeness to the history", _like_past, is_count=False)
LIKE_RECENT = LIKENESS.input("likeness to the latest items", with_latest, is_count=False)
LIKE_LAST = LIKENESS.input("likeness to the last item", with_latest, is_count=False)
LIKE_CART = LIKENESS.input("likeness to the cart", with_cart, is_count=False, needs=Needs.CART)
LENGTH_OF_VECTOR = LIKENESS.input("length of the vector", is_count=False)


class VectorScratch(Struct):
    past: np.ndarray  # int32: the first `past_count` are the user's items, or an even sample of them
    past_weights: np.ndarray  # float32, like `past`
    blends: np.ndarray  # float32: vectors, end to end
    past_count = Scalar()


def new_vector_scratch() -> VectorScratch:
    return VectorScratch(
        past=np.zeros(_MOST_PAST, np.int32),
        past_weights=np.zeros(_MOST_PAST, np.float32),
        blends=np.zeros(OF_CONTEXT + DIMENSIONS, np.float32),
    )


@inline
def product(one: np.ndarray, at: int, other: np.ndarray, to: int) -> float:
    """The dot product of the vectors that start at the flat indexes `at` and `to`."""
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
def clear_vector(target: np.ndarray, to: int) -> None:
    for lane in range(0, DIMENSIONS, LANES):
        store(target, to + lane, spread(f32(0)))


@inline
def blend_scale(items: np.ndarray, weights: np.ndarray) -> float:
    """What makes the weights of some items add up to 1. An item of -1 is none."""
    total = f32(1e-6)
    for row in range(len(items)):
        if items[row] >= 0:
            total += weights[row]
    return f32(1) / total


@inline
def list_past(users: Users, visit: VisitState, scratch: VectorScratch) -> None:
    """List the user's items, or every so many of them. Each weighs as the root of its decayed count."""
    words, heads = users.tables.words, users.tables.heads
    table = KINDS * visit.user + ITEMS
    baskets = users.totals[visit.user, BASKETS]
    if visit.example == NO_EXAMPLE:
        stride = heads[table, SIZE] // _PAST_TO_SERVE + 1
        first_slot = 0
    else:
        stride = heads[table, SIZE] // _PAST_TO_LEARN + 1
        first_slot = visit.example % stride  # so that each example sees another sample
    start = heads[table, START]
    count = 0
    for at in range(start + first_slot * WIDTH, start + heads[table, LENGTH], stride * WIDTH):
        prefetch(words, at + 8 * stride * WIDTH)
        if words[at + KEY] and count < _MOST_PAST:
            decay = halved(baskets_since(words, at, baskets) * PACE_RATE)
            scratch.past[count] = words[at + KEY] - 1
            scratch.past_weights[count] = np.sqrt(as_float(words[at + PACE]) * decay)
            count += 1
    scratch.past_count = count


@no_alloc_kernel
def _blend(vectors: ItemVectors, items: np.ndarray, weights: np.ndarray, blends: np.ndarray, to: int) -> None:
    """Write the weighted mean of some items' vectors to `blends`, from `to` on."""
    for item in items:
        fetch_vector(vectors, max(item, 0))
    clear_vector(blends, to)
    scale = blend_scale(items, weights)
    for row in range(len(items)):
        if items[row] >= 0:
            add_scaled(blends, to, 1, weights[row] * scale, vectors.values, vector_at(vectors, items[row]))


@inline
def blend_contexts(vectors: ItemVectors, visit: VisitState, scratch: VectorScratch) -> None:
    blends = scratch.blends
    _blend(vectors, scratch.past[: scratch.past_count], scratch.past_weights, blends, OF_PAST)
    _blend(vectors, visit.recent, RECENT_WEIGHTS, blends, OF_RECENT)
    _blend(vectors, visit.recent[:1], _EVEN_WEIGHTS, blends, OF_LAST)
    _blend(vectors, visit.cart[: visit.cart_size], _EVEN_WEIGHTS, blends, OF_CART)


@inline
def fill_likeness(
    vectors: ItemVectors, scratch: VectorScratch, items: np.ndarray, batch: ItemBatch, first: int
) -> None:
    values, blends = vectors.values, scratch.blends
    for row in range(len(items)):
        at = vector_at(vectors, items[row])
        inputs = batch.inputs[row, first:]
        inputs[LIKE_PAST] = product(values, at, blends, OF_PAST)
        inputs[LIKE_RECENT] = product(values, at, blends, OF_RECENT)
        inputs[LIKE_LAST] = product(values, at, blends, OF_LAST)
        inputs[LIKE_CART] = product(values, at, blends, OF_CART)
        inputs[LENGTH_OF_VECTOR] = np.sqrt(product(values, at, values, at))

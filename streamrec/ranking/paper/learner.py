"""The published learner: a linear ranking SVM, which wants θ·(ψ(winner) - ψ(loser)) > 0 (eq. 8).

It is stochastic gradient descent on max(0, 1 - θ·(ψ(winner) - ψ(loser))) + l2 |θ|² / 2, one pair at a time.
θ is kept as `scale * weights`, so that L2 shrinks every weight in one multiplication.

ψ(winner) - ψ(loser) is a list of codes, one for each feature that the two items do not share. A code is a
uint32 whose top `bits` bits are the feature's slot, and whose lowest bit is set if the feature is -1.
"""

import numpy as np

from streamrec.features.families.visit import NEXT_GOAL
from streamrec.features.items import value_at, value_words
from streamrec.jit.compiler import inline, no_alloc_kernel
from streamrec.jit.intrinsics import f32
from streamrec.ranking.examples import TrainingBatch
from streamrec.ranking.layout import BY_ID, BY_VALUE, DENSE, GAINS
from streamrec.ranking.model import Model
from streamrec.ranking.tokens import ContextTokens, sign_of

MOST_CODES = 1 << 16  # of a pair; any further features are dropped
_LEAST_SCALE = 1e-3  # a smaller scale is multiplied into the weights, before they lose their precision
_MOST_WEIGHT = 4  # of an event type, as a factor of the learning rate


@inline
def _signed(code: int, amount: float) -> np.float32:
    """The amount, with the code's sign. The code's lowest bit flips the float's sign bit."""
    return np.uint32(f32(amount).view(np.uint32) ^ np.uint32(code << np.uint32(31))).view(np.float32)


@inline
def margin(weights: np.ndarray, codes: np.ndarray, bits: int) -> float:
    """weights·(ψ(winner) - ψ(loser))."""
    shift = np.uint32(32 - bits)
    even = odd = f32(0)  # two sums, so that an addition need not wait for the one before
    for half in range(len(codes) // 2):
        first, second = codes[2 * half], codes[2 * half + 1]
        even += _signed(first, weights[first >> shift])
        odd += _signed(second, weights[second >> shift])
    if len(codes) % 2:
        even += _signed(codes[-1], weights[codes[-1] >> shift])
    return even + odd


@no_alloc_kernel
def step_pair(
    weights: np.ndarray, scale: float, codes: np.ndarray, bits: int, rate: float, l2: float
) -> float:
    """One step on the codes of a pair. Returns the new scale."""
    is_violated = scale * margin(weights, codes, bits) < 1
    scale *= 1 - rate * l2
    if is_violated:
        shift = np.uint32(32 - bits)
        step = f32(rate / scale)
        for code in codes:
            weights[code >> shift] += _signed(code, step)
    if scale < _LEAST_SCALE:
        for place in range(len(weights)):
            weights[place] *= f32(scale)
        return 1.0
    return scale


@inline
def _add_products(
    contexts: ContextTokens, kind: int, token: int, side: float, bits: int, codes: np.ndarray, count: int
) -> int:
    """Append the codes of an item token's products with every context token. Returns the new count."""
    for at in range(min(contexts.counts[kind], len(codes) - count)):
        slot = contexts.slots[kind, at] + token
        is_negative = side * sign_of(token) * contexts.amounts[kind, at] < 0
        codes[count] = ((slot << (32 - bits)) | is_negative) & 0xFFFFFFFF
        count += 1
    return count


@inline
def _add_item(
    model: Model, contexts: ContextTokens, item: int, other: int, side: float, codes: np.ndarray, count: int
) -> int:
    """Append `side` times an item's features, less those that the other shares. Returns the new count."""
    catalogue, bits = model.items, model.recipe.bits
    words = value_words(catalogue, item)
    if words.start == words.stop:
        return _add_products(contexts, BY_ID, np.int64(item), side, bits, codes, count)
    for word in words:
        value = np.int64(value_at(catalogue, word))
        is_shared = False
        for others in value_words(catalogue, other):
            is_shared |= value_at(catalogue, others) == value
        if not is_shared:
            count = _add_products(contexts, BY_VALUE, value, side, bits, codes, count)
    return count


@no_alloc_kernel
def learn_pairs(model: Model, contexts: ContextTokens, example: TrainingBatch, codes: np.ndarray) -> None:
    """Learn that each positive beat each item that was passed over, or else each that was drawn."""
    recipe = model.recipe
    # Scoring multiplies each term by its group's gain, so every gain holds the scale.
    dense = model.weights.dense[NEXT_GOAL]
    scale = np.float64(dense[GAINS])
    losers_end = example.shown if example.shown > example.positives else example.rows
    for row in range(example.positives):
        winner = example.items[row]
        rate = recipe.rate * min(example.type_weights[row], _MOST_WEIGHT)
        for loser in example.items[example.positives : losers_end]:
            count = _add_item(model, contexts, winner, loser, f32(1), codes, 0)
            count = _add_item(model, contexts, loser, winner, f32(-1), codes, count)
            scale = step_pair(model.weights.hashed, scale, codes[:count], recipe.bits, rate, recipe.l2)
    for place in range(GAINS, DENSE):
        dense[place] = scale

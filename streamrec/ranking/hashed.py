"""The hashed terms: context tokens times item tokens, each product a signed slot of the weights (eq. 3)."""

import numpy as np

from streamrec.machine import f32, inline, inner, prefetch
from streamrec.ranking.model import GAINS, GROUPS, Model
from streamrec.ranking.request import ID_CONTEXTS, Request

_ONE = np.uint64(1)
_SIGN_BIT = np.uint64(32)


@inline
def slot(context: np.uint64, token: np.uint64, bits: int) -> np.uint64:
    """Multiply-shift hashing, with the context token, which is odd, as the multiplier."""
    return context * token >> np.uint64(64 - bits)


@inline
def sign(context: np.uint64, token: np.uint64) -> float:
    return f32(np.int32(1 - 2 * np.int32(context * token >> _SIGN_BIT & _ONE)))


@inner
def fetch_terms(model: Model, request: Request, kind: int, tokens: np.ndarray) -> None:
    """Start loading the weights that `sum_terms` will read."""
    hashed, bits, spacing = model.weights.hashed, model.recipe.bits, np.uint64(not model.recipe.paper)
    for at in range(request.state[ID_CONTEXTS + kind]):
        context = request.tokens[kind, at]
        for token in tokens:
            prefetch(hashed, slot(context, token, bits) << spacing)


@inner
def sum_terms(model: Model, request: Request, kind: int, tokens: np.ndarray, sums: np.ndarray) -> None:
    """sums[row, group] = the terms of `tokens[row]` with that group's context tokens, before its gain."""
    hashed, bits, spacing = model.weights.hashed, model.recipe.bits, np.uint64(not model.recipe.paper)
    for row in range(len(tokens)):
        for group in range(GROUPS):
            sums[row, group] = 0
    for at in range(request.state[ID_CONTEXTS + kind]):
        context, amount = request.tokens[kind, at], request.amounts[kind, at]
        group = np.uint32(request.groups[kind, at])
        for row in range(len(tokens)):
            weight = hashed[slot(context, tokens[row], bits) << spacing]
            sums[row, group] += amount * sign(context, tokens[row]) * weight


@inline
def with_gains(dense: np.ndarray, kind: int, sums: np.ndarray, row: int) -> float:
    total = f32(0)
    for group in range(GROUPS):
        total += dense[GAINS + kind * GROUPS + group] * sums[row, group]
    return total


@inner
def step_terms(
    model: Model, request: Request, kind: int, tokens: np.ndarray, slopes: np.ndarray, rate: float
) -> None:
    """One AdaGrad step for every term of `tokens`, where `slopes[row]` is the loss's slope in their sum."""
    hashed, bits, l2 = model.weights.hashed, model.recipe.bits, f32(model.recipe.l2)
    squares, steps = request.steps[0], request.steps[1]
    for at in range(request.state[ID_CONTEXTS + kind]):
        context, group = request.tokens[kind, at], request.groups[kind, at]
        amount = request.amounts[kind, at] * model.weights.dense[GAINS + kind * GROUPS + group]
        # Gather, a vector loop for the roots, and scatter. Both passes add, so tokens may share a slot.
        for row in range(len(tokens)):
            place = slot(context, tokens[row], bits) << _ONE
            steps[row] = amount * sign(context, tokens[row]) * slopes[row] + l2 * hashed[place]
            squares[row] = hashed[place + _ONE] = hashed[place + _ONE] + steps[row] * steps[row]
        for row in range(len(tokens)):
            steps[row] *= rate / np.sqrt(f32(1) + squares[row])
        for row in range(len(tokens)):
            hashed[slot(context, tokens[row], bits) << _ONE] -= steps[row]

"""The hashed terms: each product of a context token and an item token has a signed slot of the weights.

As in a tensor sketch, a product's slot is the sum of its tokens' slots, and its sign the product of
theirs. An item token's slot is its number in the catalogue, so a scan reads the weights in order.
"""

import numpy as np

from streamrec.features.catalogue import value_at, value_words
from streamrec.features.families.request import ID_CONTEXTS, NEXT_GOAL, VALUES_MET, Request, value_row
from streamrec.features.tables.arena import LENGTH
from streamrec.jit.compiler import inline, inner, lean
from streamrec.jit.intrinsics import f32, prefetch
from streamrec.ranking.layout import BY_ID, BY_VALUE, GAINS, GROUPS, ID_TERMS, VALUE_TERMS
from streamrec.ranking.model import Model

_WARM_UP = 100  # steps over which the rate rises, so that the order of the first few events decides nothing


@inline
def sign_of(number: int) -> float:
    return f32(np.int32(1 - (np.int32(number) * 0x9E3779B1 >> 30 & 2)))


@inline
def _place(model: Model, context: int, number: int) -> np.uint64:
    """Where a product's weight lies. By default its AdaGrad sum follows it."""
    return np.uint64((context + number & (1 << model.recipe.bits) - 1) << np.int64(not model.recipe.paper))


@inner
def fetch_terms(model: Model, request: Request, kind: int, numbers: np.ndarray) -> None:
    """Start loading the weights that `terms_of` will read."""
    for context in request.slots[kind, : request.state[ID_CONTEXTS + kind]]:
        for number in numbers:
            prefetch(model.weights.hashed, _place(model, context, number))


@inline
def terms_of(model: Model, request: Request, kind: int, number: int) -> float:
    """The sum of an item token's terms with every context token."""
    total = f32(0)
    for at in range(request.state[ID_CONTEXTS + kind]):
        total += (
            request.amounts[kind, at] * model.weights.hashed[_place(model, request.slots[kind, at], number)]
        )
    return total * sign_of(number)


@inline
def weigh_contexts(model: Model, request: Request) -> None:
    """Multiply each context token by its group's gain, once after `prepare`."""
    for kind in range(2):
        for at in range(request.state[ID_CONTEXTS + kind]):
            request.amounts[kind, at] *= model.weights.dense[
                NEXT_GOAL, GAINS + kind * GROUPS + request.groups[kind, at]
            ]


@inner
def weigh_values(model: Model, request: Request, first: int) -> None:
    """Sum the terms of the values that the request has met, from row `first` on."""
    values = request.value_token[first : request.state[VALUES_MET]]
    fetch_terms(model, request, BY_VALUE, values)
    for row in range(len(values)):
        request.value_terms[first + row] = terms_of(model, request, BY_VALUE, values[row])


@inner
def fill_terms(model: Model, request: Request, batch: np.ndarray, first_value: int) -> None:
    """Complete the inputs of a batch that was just described, and met the values from `first_value` on."""
    items, inputs, numbers = model.items, request.inputs, request.item_token[: len(batch)]
    fetch_terms(model, request, BY_ID, numbers)
    weigh_values(model, request, first_value)
    for row in range(len(batch)):
        total = f32(0)
        for word in value_words(items, batch[row]):
            total += request.value_terms[value_row(request, value_at(items, word))]
        inputs[row, VALUE_TERMS] = total
        # The paper's model knows an item by its attributes alone, unless it has none.
        if not model.recipe.paper or not items.values.heads[batch[row], LENGTH]:
            inputs[row, ID_TERMS] = terms_of(model, request, BY_ID, numbers[row])


@lean
def each_term(model: Model, request: Request, kind: int, number: int, terms: np.ndarray) -> None:
    """The terms that `terms_of` adds up, one for each context token."""
    for at in range(len(terms)):
        weight = model.weights.hashed[_place(model, request.slots[kind, at], number)]
        terms[at] = request.amounts[kind, at] * weight * sign_of(number)


@inner
def step_terms(
    model: Model, request: Request, kind: int, numbers: np.ndarray, slopes: np.ndarray, gradient: np.ndarray
) -> None:
    """One AdaGrad step for every term of the item tokens, from the loss's slope in each token's sum.

    It adds the gains' share to the dense `gradient`.
    """
    pace = min((model.weights.steps[NEXT_GOAL] + 1) / _WARM_UP, 1)
    hashed, rate, l2, one = (
        model.weights.hashed,
        f32(model.recipe.rate * pace),
        f32(model.recipe.l2),
        np.uint64(1),
    )
    signed, squares, steps = request.steps[0], request.steps[1], request.steps[2]
    for row in range(len(numbers)):
        signed[row] = slopes[row] * sign_of(numbers[row])
    for at in range(request.state[ID_CONTEXTS + kind]):
        context, amount, total = request.slots[kind, at], request.amounts[kind, at], f32(0)
        # Gather, a vector loop for the roots, then scatter. Both passes add, so tokens may share a slot.
        for row in range(len(numbers)):
            place = _place(model, context, numbers[row])
            total += signed[row] * hashed[place]
            step = steps[row] = amount * signed[row] + l2 * hashed[place]
            squares[row] = hashed[place + one] = hashed[place + one] + step * step
        for row in range(len(numbers)):
            steps[row] *= rate / np.sqrt(f32(1) + squares[row])
        for row in range(len(numbers)):
            hashed[_place(model, context, numbers[row])] -= steps[row]
        gain = GAINS + kind * GROUPS + request.groups[kind, at]
        gradient[gain] += total * amount / model.weights.dense[NEXT_GOAL, gain]

"""The sums of the hashed terms. `streamrec.ranking.tokens` says where each term's weight lies."""

import numpy as np

from streamrec.features.families.batch import ItemBatch
from streamrec.features.families.value_cache import ValueCache, value_row
from streamrec.features.families.visit import NEXT_GOAL
from streamrec.features.items import value_at, value_words
from streamrec.features.tables.arena import LENGTH
from streamrec.jit.compiler import inline, no_alloc_kernel
from streamrec.jit.intrinsics import f32, prefetch
from streamrec.ranking.layout import BY_ID, BY_VALUE, GAINS, GROUPS, ID_TERMS, TOKEN_KINDS, VALUE_TERMS
from streamrec.ranking.model import Model
from streamrec.ranking.tokens import ContextTokens, sign_of


@inline
def weight_index(model: Model, context_slot: int, item_token: int) -> np.uint64:
    """Where the weight of a product of two tokens lies in `Weights.hashed`."""
    place = (context_slot + item_token) * model.recipe.weight_stride
    return np.uint64(place & (len(model.weights.hashed) - 1))


@inline
def gain_index(contexts: ContextTokens, kind: int, at: int) -> int:
    """Where the gain of a context token's group lies among the dense weights."""
    return GAINS + kind * GROUPS + contexts.groups[kind, at]


@inline
def weigh_contexts(model: Model, contexts: ContextTokens) -> None:
    """Multiply each context token by its group's gain."""
    for kind in range(TOKEN_KINDS):
        for at in range(contexts.counts[kind]):
            gain = model.weights.dense[NEXT_GOAL, gain_index(contexts, kind, at)]
            contexts.weighted[kind, at] = contexts.amounts[kind, at] * gain


@no_alloc_kernel
def _fetch_terms(model: Model, contexts: ContextTokens, kind: int, item_tokens: np.ndarray) -> None:
    """Start loading the weights that `_sum_terms` will read."""
    for slot in contexts.slots[kind, : contexts.counts[kind]]:
        for token in item_tokens:
            prefetch(model.weights.hashed, weight_index(model, slot, token))


@inline
def _sum_terms(model: Model, contexts: ContextTokens, kind: int, item_token: int) -> float:
    """The sum of an item token's terms with every context token."""
    total = f32(0)
    for at in range(contexts.counts[kind]):
        weight = model.weights.hashed[weight_index(model, contexts.slots[kind, at], item_token)]
        total += contexts.weighted[kind, at] * weight
    return total * sign_of(item_token)


@no_alloc_kernel
def each_term(model: Model, contexts: ContextTokens, kind: int, item_token: int, terms: np.ndarray) -> None:
    """Write an item token's terms one by one, for an explanation: one for each context token."""
    for at in range(len(terms)):
        weight = model.weights.hashed[weight_index(model, contexts.slots[kind, at], item_token)]
        terms[at] = contexts.weighted[kind, at] * weight * sign_of(item_token)


@no_alloc_kernel
def sum_value_terms(model: Model, contexts: ContextTokens, values: ValueCache) -> None:
    """Fill the terms of those values in the cache that have their tokens, and no terms yet."""
    _fetch_terms(model, contexts, BY_VALUE, values.tokens[values.scored : values.described])
    for row in range(values.scored, values.described):
        values.terms[row] = _sum_terms(model, contexts, BY_VALUE, values.tokens[row])
    values.scored = values.described


@no_alloc_kernel
def fill_terms(
    model: Model, contexts: ContextTokens, values: ValueCache, items: np.ndarray, batch: ItemBatch
) -> None:
    """Fill the inputs ID_TERMS and VALUE_TERMS."""
    catalogue = model.items
    _fetch_terms(model, contexts, BY_ID, batch.tokens[: len(items)])
    sum_value_terms(model, contexts, values)
    for row in range(len(items)):
        total = f32(0)
        for word in value_words(catalogue, items[row]):
            total += values.terms[value_row(values, value_at(catalogue, word))]
        batch.inputs[row, VALUE_TERMS] = total
        if model.recipe.ids_beside_values or catalogue.values.heads[items[row], LENGTH] == 0:
            batch.inputs[row, ID_TERMS] = _sum_terms(model, contexts, BY_ID, batch.tokens[row])

"""The tokens of the hashed terms. Each product of a context token and an item token has a signed weight.

As in a tensor sketch, a product's slot is the sum of its tokens' slots, and its sign the product of theirs.
An item token's slot is its number in the catalogue, so a scan of the catalogue reads the weights in order.
"""

import numpy as np

from streamrec.features.hashing import combine
from streamrec.features.items import Items
from streamrec.features.tables.arena import LENGTH, START
from streamrec.jit.compiler import inline, no_alloc_kernel
from streamrec.jit.intrinsics import f32
from streamrec.jit.structs import Struct
from streamrec.ranking.layout import TOKEN_KINDS

MOST_CONTEXTS = 512  # of each kind; any further ones are dropped
_MOST_VALUES = 16  # of an item, that become context tokens

# Added to the number of an item or a value that the user has had, which so has other weights.
AGAIN = 0x2545F49


class ContextTokens(Struct):
    """A visit's context tokens. Row BY_ID has those that multiply an item's id, and BY_VALUE its values."""

    counts: np.ndarray  # int64 (TOKEN_KINDS,): the tokens in each row
    slots: np.ndarray  # int64 (TOKEN_KINDS, MOST_CONTEXTS)
    groups: np.ndarray  # int32, like `slots`
    amounts: np.ndarray  # float32, like `slots`: the token's value, with its sign
    weighted: np.ndarray  # float32, like `slots`: that times its group's gain


def new_context_tokens() -> ContextTokens:
    shape = (TOKEN_KINDS, MOST_CONTEXTS)
    return ContextTokens(
        counts=np.zeros(TOKEN_KINDS, np.int64),
        slots=np.zeros(shape, np.int64),
        groups=np.zeros(shape, np.int32),
        amounts=np.zeros(shape, np.float32),
        weighted=np.zeros(shape, np.float32),
    )


@no_alloc_kernel
def add_context(contexts: ContextTokens, group: int, token: np.uint64, amounts: tuple[float, float]) -> None:
    """Add a context token with its two values: beside ids, and beside attribute values. 0 leaves one out."""
    for kind in range(TOKEN_KINDS):
        at = contexts.counts[kind]
        if at < MOST_CONTEXTS and amounts[kind] > 0:
            hashed = combine(np.uint64(TOKEN_KINDS * group + kind), token)
            is_negative = hashed & np.uint64(1)
            contexts.slots[kind, at] = hashed >> np.uint64(32)
            contexts.groups[kind, at] = group
            contexts.amounts[kind, at] = -amounts[kind] if is_negative else amounts[kind]
            contexts.counts[kind] += 1


@inline
def sign_of(number: int) -> float:
    """An item token's sign: -1 if bit 31 of its multiplicative hash is set, and otherwise 1."""
    twice_the_bit = (np.int32(number) * 0x9E3779B1 >> 30) & 2
    return f32(np.int32(1 - twice_the_bit))


@inline
def value_token_count(catalogue: Items, item: int) -> int:
    """How many of an item's attribute values become context tokens. The item -1 has none."""
    return min(catalogue.values.heads[item, LENGTH], _MOST_VALUES) if item >= 0 else 0


@inline
def value_token(catalogue: Items, item: int, place: int) -> np.uint64:
    """The context token for one of an item's attribute values."""
    return catalogue.value_hashes[catalogue.values.words[catalogue.values.heads[item, START] + place]]

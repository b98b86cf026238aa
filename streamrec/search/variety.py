"""`variety`: what an item loses in score for being like those above it on a list.

As in maximal marginal relevance (Carbonell and Goldstein 1998), a list is filled greedily by

    score(item) - strength * sum(likeness(item, above) ** 2 for each item above it)

The sum makes each further item of one kind cost more, and the square lets a faint likeness cost nothing.
Likeness is the cosine of two products' attribute values, words and learned vectors, laid end to end. Rare
values and words weigh most, and the vector decides only where those say little.
"""

import numpy as np

from streamrec.features.families.likeness import product as dot_product
from streamrec.features.families.words import WORDS, token_at, token_count
from streamrec.features.tables.item_vectors import ItemVectors, vector_at
from streamrec.features.tables.number_set import (
    NumberSet,
    add_member,
    clear_members,
    is_member,
    new_number_set,
)
from streamrec.jit.compiler import inline, no_alloc_kernel
from streamrec.jit.intrinsics import f32, i64
from streamrec.jit.structs import Scalar, Struct
from streamrec.ranking.model import Model

# An item is compared with this many from the top of the list, so that a long list takes linear time.
MOST_COMPARED = 64
_VECTOR_WEIGHT = f32(4)  # that of a value which a quarter of the products have
_FULL_STRENGTH = 30.0  # at a variety of 1, where scores hardly matter any more
_EASING = 9  # the larger, the later on the way from 0 to 1 the strength rises


class Variety(Struct):
    strength: float  # 0 for none
    model: Model
    weights: np.ndarray  # float32 a token, as in `ProductsByToken`


class ProductsAbove(Struct):
    """Scratch: the products that are on the list so far."""

    products: np.ndarray  # int32 (MOST_COMPARED,)
    tokens: NumberSet  # of one product
    count = Scalar()


def new_products_above(values: int) -> ProductsAbove:
    return ProductsAbove(np.empty(MOST_COMPARED, np.int32), new_number_set(WORDS + values))


def strength_of(variety: float) -> float:
    """What a copy of an item above loses.

    >>> [round(strength_of(variety), 2) for variety in (0, 0.25, 0.5, 1)]
    [0.0, 0.97, 2.73, 30.0]
    """
    return _FULL_STRENGTH * variety / (1 + _EASING * (1 - variety))


@inline
def add_above(above: ProductsAbove, product: int) -> None:
    if above.count < MOST_COMPARED:
        above.products[above.count] = product
        above.count += 1


@inline
def _vector_cosine(vectors: ItemVectors, one: int, other: int) -> float:
    values, at, to = vectors.values, vector_at(vectors, one), vector_at(vectors, other)
    lengths = np.sqrt(dot_product(values, at, values, at) * dot_product(values, to, values, to))
    return dot_product(values, at, values, to) / (lengths + f32(1e-9))


@no_alloc_kernel
def penalty_of(variety: Variety, above: ProductsAbove, product: int, first: int) -> float:
    """What a product loses for its likeness to those above it, from the place `first` on."""
    items, words = variety.model.items, variety.model.words
    clear_members(above.tokens)
    own = _VECTOR_WEIGHT
    for place in range(token_count(items, words, product)):
        token = token_at(items, words, product, place)
        add_member(above.tokens, token)
        own += variety.weights[token]
    total = 0.0
    for row in range(first, above.count):
        other = i64(above.products[row])
        shared = _VECTOR_WEIGHT * max(_vector_cosine(variety.model.vectors, product, other), f32(0))
        whole = _VECTOR_WEIGHT
        for place in range(token_count(items, words, other)):
            token = token_at(items, words, other, place)
            whole += variety.weights[token]
            if is_member(above.tokens, token):
                shared += variety.weights[token]
        total += shared * shared / (own * whole)
    return variety.strength * total

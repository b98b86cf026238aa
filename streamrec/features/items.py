"""The catalogue's arrays, as kernels read them."""

import numpy as np

from streamrec.features.tables.arena import LENGTH, START, Tables
from streamrec.jit.compiler import inline
from streamrec.jit.structs import Struct

UNDATED = np.iinfo(np.int64).max  # the product was in the first catalogue, and has no event


class Items(Struct):
    """The products, as the ranker's kernels read them. Arrays may be longer than the catalogue."""

    hashes: np.ndarray  # uint64 a product
    available: np.ndarray  # bool a product; false for a variant's own number
    values: Tables  # table `product` holds the numbers of its learned values
    attribute: np.ndarray  # int32 a learned value: its attribute's place in the settings
    value_hashes: np.ndarray  # uint64 a learned value


class Stock(Struct):
    """The items, as the kernels of filters and lists read them."""

    listed: np.ndarray  # bool an item: a list may show it
    product: np.ndarray  # int32 an item
    values: Tables  # table `item` holds the numbers of its exact values
    column: np.ndarray  # int32 an exact value: its place in `Values.columns`
    magnitude: np.ndarray  # float64 an exact value


@inline
def value_words(items: Items | Stock, item: int) -> range:
    """Where an item's values lie."""
    heads, number = items.values.heads, np.uint32(item)
    return range(heads[number, START], heads[number, START] + heads[number, LENGTH])


@inline
def value_at(items: Items | Stock, word: int) -> np.uint32:
    """The value in one of those words."""
    return np.uint32(items.values.words[np.uint64(word)])

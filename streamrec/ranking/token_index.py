"""The products that have each attribute value or word, so that look-alikes are found without a scan."""

import threading

import numpy as np

from streamrec.features.families.words import WORDS, Words, rarity, token_at, token_count
from streamrec.features.items import Items
from streamrec.features.tables.arena import START
from streamrec.jit.compiler import inline, no_alloc_kernel
from streamrec.jit.intrinsics import f32, prefetch
from streamrec.jit.structs import Struct
from streamrec.ranking.ranker import Ranker

_LOWER_HALF = 0xFFFFFFFF
_NO_TOKEN = 1 << 62
_AHEAD = 8  # the products whose tokens are on their way from memory
_LEAST_WEIGHT = f32(0.1)  # so that attributes from coarse to fine all count somewhat


class ProductsByToken(Struct):
    """A token is a word's number, or WORDS plus a value's."""

    products: np.ndarray  # int32: the available ones that have each token in turn, ascending
    starts: np.ndarray  # int64: where each token's products start, and the last one's end
    weights: np.ndarray  # float32 a token


NO_INDEX = ProductsByToken(np.zeros(0, np.int32), np.zeros(1, np.int64), np.zeros(0, np.float32))


class TokenIndex:
    """Is built when first needed, and follows the catalogue's rows from then on. Threads may share it."""

    def __init__(self, ranker: Ranker) -> None:
        self._ranker = ranker
        self._index = NO_INDEX
        self._revision = -1
        self._updating = threading.Lock()

    def current(self) -> ProductsByToken:
        with self._updating:
            if self._revision != self._ranker.catalogue.revision:
                self._update()
            return self._index

    def _update(self) -> None:
        """Sort all tokens by counting. That is quicker than to move the others aside for a changed few."""
        catalogue, model = self._ranker.catalogue, self._ranker.model
        starts = np.zeros(WORDS + catalogue.values.count + 1, np.int64)
        described = _count_tokens(model.items, model.words, len(catalogue), starts)
        weights = np.empty(len(starts) - 1, np.float32)
        _weigh_tokens(starts, described, weights)
        index = ProductsByToken(np.empty(starts.sum(), np.int32), starts.cumsum(), weights)
        _place_products(model.items, model.words, len(catalogue), index)
        self._index, self._revision = index, catalogue.revision


@no_alloc_kernel
def _count_tokens(items: Items, words: Words, products: int, counts: np.ndarray) -> int:
    """Count the available products that have each token. Returns how many have any."""
    described = 0
    for product in range(products):
        if items.available[product] and token_count(items, words, product):
            described += 1
            for place in range(token_count(items, words, product)):
                counts[token_at(items, words, product, place)] += 1
    return described


@no_alloc_kernel
def _place_products(items: Items, words: Words, products: int, index: ProductsByToken) -> None:
    """Fill an index from the back. Its `starts` say at first where each token's products end."""
    for product in range(products - 1, -1, -1):
        if items.available[product]:
            for place in range(token_count(items, words, product)):
                token = token_at(items, words, product, place)
                index.starts[token] -= 1
                index.products[index.starts[token]] = product


@inline
def _product_count(index: ProductsByToken, token: int) -> int:
    return index.starts[token + 1] - index.starts[token]


@no_alloc_kernel
def sharing_tokens(index: ProductsByToken, items: Items, words: Words, product: int, out: np.ndarray) -> int:
    """Write products that share a token with one: of its rarest first, and the newest first. Some repeat."""
    count = 0
    done = -1  # tokens are taken in the order of: how many products have it << 32 | the token
    while count < len(out):
        rarest = _NO_TOKEN
        for place in range(token_count(items, words, product)):
            token = token_at(items, words, product, place)
            order = _product_count(index, token) << 32 | token
            if order > done:
                rarest = min(rarest, order)
        if rarest == _NO_TOKEN:
            break
        done = rarest
        token = rarest & _LOWER_HALF
        for back in range(min(_product_count(index, token), len(out) - count)):
            out[count] = index.products[index.starts[token + 1] - 1 - back]
            count += 1
    return count


@no_alloc_kernel
def _weigh_tokens(counts: np.ndarray, products: int, weights: np.ndarray) -> None:
    """A token of one product alone links it to nothing."""
    for token in range(len(weights)):
        weights[token] = rarity(counts[token], products) + _LEAST_WEIGHT if counts[token] > 1 else f32(0)


@no_alloc_kernel
def token_cosines(
    index: ProductsByToken,
    items: Items,
    words: Words,
    product: int,
    others: np.ndarray,
    is_own: np.ndarray,
    out: np.ndarray,
) -> None:
    """The cosine of a product's values and words with each other's, where rare ones weigh more.

    `is_own` is scratch with a bool for each token, and is all false before and after.
    """
    own = f32(1e-6)
    for place in range(token_count(items, words, product)):
        token = token_at(items, words, product, place)
        is_own[token] = True
        own += index.weights[token]
    for row in range(len(others)):
        soon = others[min(row + _AHEAD, len(others) - 1)]
        later = others[min(row + 2 * _AHEAD, len(others) - 1)]
        for tables in (items.values, words.tables):
            prefetch(tables.heads, later * tables.heads.shape[1])
            prefetch(tables.words, tables.heads[soon, START])
        shared = f32(0)
        whole = f32(1e-6)
        for place in range(token_count(items, words, others[row])):
            token = token_at(items, words, others[row], place)
            shared += index.weights[token] if is_own[token] else f32(0)
            whole += index.weights[token]
        out[row] = shared / np.sqrt(own * whole)
    for place in range(token_count(items, words, product)):
        is_own[token_at(items, words, product, place)] = False

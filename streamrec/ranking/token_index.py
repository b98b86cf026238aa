"""The products that have each attribute value or word, so that look-alikes are found without a scan."""

import numpy as np

from streamrec.features.catalogue import Items
from streamrec.features.families.words import WORDS, Words, rarity, token_at, token_count
from streamrec.features.tables.arena import START
from streamrec.jit.compiler import inline, no_alloc_kernel
from streamrec.jit.intrinsics import f32, prefetch
from streamrec.jit.structs import Struct
from streamrec.ranking.ranker import Ranker

_PRODUCT = 0xFFFFFFFF
_AHEAD = 8  # the products whose tokens are on their way from memory


class Index(Struct):
    """A token is a word's number, or WORDS plus a value's."""

    keys: np.ndarray  # int64, ascending: token << 32 | product, for the available products
    starts: np.ndarray  # int64: where each token's keys start, and the last one's end
    weights: np.ndarray  # float32 a token
    marks: np.ndarray  # bool a token: scratch that is left false


class TokenIndex:
    """Is built when first needed, and follows the catalogue's rows from then on."""

    def __init__(self, ranker: Ranker) -> None:
        self._ranker, self._revision = ranker, -1
        self._index: Index

    def current(self) -> Index:
        catalogue = self._ranker.catalogue
        if self._revision != catalogue.revision:
            changed = catalogue.changed_since(self._revision) if self._revision >= 0 else None
            if changed is None:
                keys = self._keys(np.arange(len(catalogue)))
            else:
                keys, new = self._index.keys, self._keys(changed)
                keys = keys[~np.isin(keys & _PRODUCT, changed)]
                keys = np.insert(keys, keys.searchsorted(new), new)
            counts = np.bincount(keys >> 32, minlength=WORDS + catalogue.values.count)
            described = int(np.count_nonzero(np.bincount(keys & _PRODUCT)))
            _weigh_tokens(counts, described, weights := np.empty(len(counts), np.float32))
            self._index = Index(keys, np.append(0, counts.cumsum()), weights, np.zeros(len(counts), bool))
            self._revision = catalogue.revision
        return self._index

    def _keys(self, products: np.ndarray) -> np.ndarray:
        catalogue = self._ranker.catalogue
        products = products[catalogue.items.available[products]]
        both = (0, self._ranker.vocabulary.arena.read(products)), (WORDS, catalogue.values_of(products))
        keys = [
            first + tokens.astype(np.int64) << 32 | products.repeat(counts)
            for first, (counts, tokens) in both
        ]
        return np.sort(np.concatenate(keys))


@inline
def _having(index: Index, token: int) -> int:
    return index.starts[token + 1] - index.starts[token]


@no_alloc_kernel
def sharing_tokens(index: Index, items: Items, words: Words, product: int, out: np.ndarray) -> int:
    """Write products that share a token with one: of its rarest first, and the newest first. Some repeat."""
    count, done = 0, -1
    while count < len(out):
        rarest = 1 << 62  # with the token in its lower half
        for place in range(token_count(items, words, product)):
            token = token_at(items, words, product, place)
            if done < _having(index, token) << 32 | token:
                rarest = min(rarest, _having(index, token) << 32 | token)
        if rarest == 1 << 62:
            break
        done, token = rarest, rarest & _PRODUCT
        for at in range(min(_having(index, token), len(out) - count)):
            out[count] = index.keys[index.starts[token + 1] - 1 - at] & _PRODUCT
            count += 1
    return count


@no_alloc_kernel
def _weigh_tokens(having: np.ndarray, products: int, weights: np.ndarray) -> None:
    """A token of one product alone links it to nothing. Attributes from coarse to fine all count somewhat."""
    for token in range(len(having)):
        weights[token] = rarity(having[token], products) + f32(0.1) if having[token] > 1 else f32(0)


@no_alloc_kernel
def likeness(
    index: Index, items: Items, words: Words, product: int, others: np.ndarray, out: np.ndarray
) -> None:
    """The cosine of a product's values and words with each other's, where rare ones weigh more."""
    own = f32(1e-6)
    for place in range(token_count(items, words, product)):
        token = token_at(items, words, product, place)
        index.marks[token], own = True, own + index.weights[token]
    for row in range(len(others)):
        soon, later = (
            others[min(row + _AHEAD, len(others) - 1)],
            others[min(row + 2 * _AHEAD, len(others) - 1)],
        )
        for tables in (items.values, words.tables):
            prefetch(tables.heads, later * tables.heads.shape[1])
            prefetch(tables.words, tables.heads[soon, START])
        shared, whole = f32(0), f32(1e-6)
        for place in range(token_count(items, words, others[row])):
            token = token_at(items, words, others[row], place)
            weight = index.weights[token]
            shared, whole = shared + weight * f32(index.marks[token]), whole + weight
        out[row] = shared / np.sqrt(own * whole)
    for place in range(token_count(items, words, product)):
        index.marks[token_at(items, words, product, place)] = False

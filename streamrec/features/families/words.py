"""The words of items' names and texts, as hashed tokens, and how like the user's or the cart's they are.

The user's table of tokens has a short entry for each word of the items that they took or touched.
"""

import re
import unicodedata
from collections.abc import Mapping
from itertools import pairwise

import numpy as np
import pyarrow as pa

from streamrec.features.families.batch import ItemBatch
from streamrec.features.families.declaration import Facts, Family, Needs, Signal
from streamrec.features.families.entries import COUNT, PACE, PACE_RATE, SHORT_WIDTH, baskets_since
from streamrec.features.families.user_counters import has_taken, history
from streamrec.features.families.visit import VisitState
from streamrec.features.hashing import hash_texts
from streamrec.features.items import Items
from streamrec.features.tables.arena import LENGTH, START, Arena, Tables, lengths_key
from streamrec.features.tables.hash_table import fetch, find
from streamrec.features.users import KINDS, STEPS, TOKENS, Users
from streamrec.jit.compiler import inline, no_alloc_kernel
from streamrec.jit.intrinsics import as_float, f32, halved, i64, log2
from streamrec.jit.structs import Struct

WORDS = 1 << 19  # the tokens that words are hashed into
WORD = 2 << 28  # added to a word's token in the user's table of tokens
MOST_TOKENS = 32  # of an item
_PAIRED = 10  # an item's first words also count in pairs
_MOST_CHARACTERS = 2000

# Scripts without spaces between words go by single characters, and so by pairs of them. The marks of
# Indic and Arabic scripts are part of a word, though they are no letters.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]|(?:[^\W_{_UNSPACED}]|[\u0900-\u0dff\u064b-\u065f])+")
_MARKUP = re.compile(r"<[^<>]*>|&#?\w+;|[\u0300-\u036f]")  # and accents

_LIKENESS_SCALE = f32(32)
_RARE_SCALE = f32(1 / 16)
_CART_SLOTS = 1024


def _like_past(facts: Facts) -> str:
    if facts.user >= 0 and has_taken(facts.users.tables, facts.user, facts.item):
        return history(facts)  # of course an item's name is like its own
    return f"its name is like those of items {facts.taken} before"


def _like_cart(facts: Facts) -> str:
    return f"its name is like that of {facts.cart}"


TITLES = Family(Signal.WORDS, Needs.WORDS)
KNOWN_WORDS = TITLES.input("words known to the user", _like_past, initial_weight=0.1)
USUAL_WORDS = TITLES.input("words usual for the user", _like_past, initial_weight=0.1)
LATEST_WORDS = TITLES.input("words of the latest baskets", _like_past)
LAST_WORDS = TITLES.input("words of the last basket", _like_past)
RARE_WORDS = TITLES.input("rare words known to the user", _like_past)

CART_TITLES = Family(Signal.WORDS, Needs.WORDS | Needs.CART)
WORDS_IN_CART = CART_TITLES.input("words of the cart", _like_cart)
RARE_IN_CART = CART_TITLES.input("rare words of the cart", _like_cart)


class Words(Struct):
    tables: Tables  # table `item` holds its tokens
    items: np.ndarray  # int32 (WORDS + 1,): how many items have each token, and then how many have any


class WordScratch(Struct):
    # int32: each token of the cart plus one, in the slot that its lowest bits give. Of two, the later stays.
    cart_words: np.ndarray


def new_word_scratch() -> WordScratch:
    return WordScratch(np.zeros(_CART_SLOTS, np.int32))


def _without_markup(found: re.Match[str]) -> str:
    """A tag or an entity parts two words, and an accent does not."""
    is_accent = len(found[0]) == 1
    return "" if is_accent else " "


def tokens_of(text: str) -> list[str]:
    """The distinct words of a text and pairs of its first ones, whatever their case and accents.

    >>> tokens_of("Crème <b>BRÛLÉE</b>, 2x")
    ['creme', 'brulee', '2x', 'creme brulee', 'brulee 2x']
    >>> tokens_of("緑茶")
    ['緑', '茶', '緑 茶']
    """
    plain = unicodedata.normalize("NFKD", text[:_MOST_CHARACTERS]).casefold()
    words = _WORD.findall(_MARKUP.sub(_without_markup, plain))
    first = words[:_PAIRED]
    rest = sorted(words[_PAIRED:], key=len, reverse=True)  # in any language, long words are the telling ones
    return list(dict.fromkeys([*first, *map(" ".join, pairwise(first)), *rest]))[:MOST_TOKENS]


class Vocabulary:
    """The words of each item. It grows and stores the arrays that kernels read as `Words`."""

    TABLES = "words"  # the key in `state` of each item's tokens

    def __init__(self) -> None:
        self.arena = Arena()
        self._items = np.zeros(WORDS + 1, np.int32)

    @property
    def words(self) -> Words:
        return Words(self.arena.tables, self._items)

    def learn(self, items: np.ndarray, texts: pa.Array) -> None:
        """Give distinct items the words of their texts."""
        distinct = texts.fill_null("").dictionary_encode()
        lists = pa.array(map(tokens_of, distinct.dictionary.to_pylist()), pa.list_(pa.string()))
        hashed = (hash_texts(lists.flatten()) % WORDS).astype(np.int32)
        tokens = pa.ListArray.from_arrays(lists.offsets, hashed).take(distinct.indices)
        self._count(*self.arena.read(items), -1)
        self.arena.write(items, tokens.value_lengths().to_numpy(), tokens.flatten().to_numpy())
        self._count(*self.arena.read(items), 1)

    def _count(self, lengths: np.ndarray, tokens: np.ndarray, sign: int) -> None:
        np.add.at(self._items, tokens, np.int32(sign))
        self._items[WORDS] += sign * np.count_nonzero(lengths)

    def state(self, items: int) -> dict[str, np.ndarray]:
        return self.arena.state(self.TABLES, np.arange(items))

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        self.arena.restore(self.TABLES, arrays)
        self._count(arrays[lengths_key(self.TABLES)], arrays[self.TABLES], 1)


@inline
def words_of(words: Words, item: int) -> slice:
    """Where an item's tokens lie in `words.tables.words`."""
    start = words.tables.heads[item, START]
    return slice(start, start + words.tables.heads[item, LENGTH])


@inline
def token_count(items: Items, words: Words, item: int) -> int:
    """How many attribute values and words an item has."""
    return items.values.heads[item, LENGTH] + words.tables.heads[item, LENGTH]


@inline
def token_at(items: Items, words: Words, item: int, place: int) -> int:
    """An item's token at `place`: first its values, each as WORDS plus its number, and then its words."""
    values = items.values.heads[item, LENGTH]
    if place < values:
        return WORDS + i64(items.values.words[items.values.heads[item, START] + place])
    return i64(words.tables.words[words.tables.heads[item, START] + place - values])


@inline
def rarity(having: int, items: int) -> float:
    """The weight of a token that some of the items have: the square of its inverse document frequency."""
    doublings = log2(f32(items + 1) / (f32(having) + f32(0.5)))
    return doublings * doublings


@no_alloc_kernel
def fill_titles(
    words: Words, users: Users, user: int, items: np.ndarray, batch: ItemBatch, first: int
) -> None:
    """Each input sums the rarities of the item's words that the user has had, weighted in its own way."""
    tables, entries = users.tables, users.tables.words
    table = KINDS * user + TOKENS
    steps = users.totals[user, STEPS]
    for row in range(len(items)):
        ahead = items[min(row + 1, len(items) - 1)]
        for word in words.tables.words[words_of(words, ahead)]:
            fetch(tables, table, SHORT_WIDTH, WORD + word)
        whole = known = usual = latest = last = f32(0)
        for word in words.tables.words[words_of(words, items[row])]:
            if words.items[word] <= 1:  # a word of one item links it to nothing
                continue
            weight = rarity(words.items[word], words.items[WORDS])
            whole += weight
            at = find(tables, table, SHORT_WIDTH, WORD + word)
            if at >= 0:
                since = baskets_since(entries, at, steps)
                known += weight
                usual += weight * f32(entries[at + COUNT]) / f32(steps + 1)
                latest += weight * as_float(entries[at + PACE]) * halved(since * PACE_RATE)
                last += weight * halved(f32(2) * since)
        if known:
            inputs = batch.inputs[row, first:]
            scale = _LIKENESS_SCALE / whole
            inputs[KNOWN_WORDS] = scale * known * known / whole
            inputs[USUAL_WORDS] = scale * usual
            inputs[LATEST_WORDS] = scale * latest / f32(4)
            inputs[LAST_WORDS] = scale * last
            inputs[RARE_WORDS] = _RARE_SCALE * known


@inline
def prepare_cart_titles(words: Words, visit: VisitState, scratch: WordScratch) -> None:
    for slot in range(_CART_SLOTS):
        scratch.cart_words[slot] = 0
    for item in visit.cart[: visit.cart_size]:
        for word in words.tables.words[words_of(words, item)]:
            scratch.cart_words[word % _CART_SLOTS] = word + 1


@inline
def fill_cart_titles(
    words: Words, scratch: WordScratch, items: np.ndarray, batch: ItemBatch, first: int
) -> None:
    for row in range(len(items)):
        whole = shared = f32(0)
        for word in words.tables.words[words_of(words, items[row])]:
            if words.items[word] <= 1:
                continue
            weight = rarity(words.items[word], words.items[WORDS])
            whole += weight
            if scratch.cart_words[word % _CART_SLOTS] == word + 1:
                shared += weight
        if shared:
            inputs = batch.inputs[row, first:]
            inputs[WORDS_IN_CART] = _LIKENESS_SCALE * shared / whole
            inputs[RARE_IN_CART] = _RARE_SCALE * shared

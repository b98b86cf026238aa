"""The words of items' names and texts, as hashed tokens, and how like the user's or the cart's they are."""

import re
import unicodedata
from collections.abc import Mapping
from itertools import pairwise

import numpy as np
import pyarrow as pa

from streamrec.features.catalogue import Items
from streamrec.features.families.declaration import Facts, Family
from streamrec.features.families.request import CART_WORDS, IN_CART, WHO, Request
from streamrec.features.families.user_counters import BASKET, COUNT, PACE, PACE_RATE, SHORT_WIDTH
from streamrec.features.hashing import hash_texts
from streamrec.features.tables.arena import LENGTH, START, Arena, Tables
from streamrec.features.tables.hash_table import fetch, find
from streamrec.features.users import KINDS, STEPS, TOKENS, Users
from streamrec.jit.compiler import inline, inner
from streamrec.jit.intrinsics import as_float, f32, halved, i64, log2
from streamrec.jit.structs import Struct

WORDS = 1 << 19  # the tokens that words are hashed into
WORD = 2 << 28  # added to one in the user's table of tokens
MOST_TOKENS = 32  # of an item
_PAIRED = 10  # an item's first words also count in pairs
_MOST_CHARACTERS = 2000

# Scripts without spaces between words go by single characters, and so by pairs of them. The marks of
# Indic and Arabic scripts are part of a word, though they are no letters.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]|(?:[^\W_{_UNSPACED}]|[\u0900-\u0dff\u064b-\u065f])+")
_MARKUP = re.compile(r"<[^<>]*>|&#?\w+;|[\u0300-\u036f]")  # and accents

_LIKENESS_SCALE, _RARE_SCALE = f32(32), f32(1 / 16)


def _like_past(facts: Facts) -> str:
    return f"its name is like those of items {facts.taken} before"


def _like_cart(facts: Facts) -> str:
    return f"its name is like that of {facts.cart}"


TITLES = Family("words", needs="words")
KNOWN_WORDS = TITLES.input("words known to the user", _like_past, guess=0.1)
USUAL_WORDS = TITLES.input("words usual for the user", _like_past, guess=0.1)
LATEST_WORDS = TITLES.input("words of the latest baskets", _like_past)
LAST_WORDS = TITLES.input("words of the last basket", _like_past)
RARE_WORDS = TITLES.input("rare words known to the user", _like_past)
CART_TITLES = Family("words", needs="words cart")
WORDS_IN_CART = CART_TITLES.input("words of the cart", _like_cart)
RARE_IN_CART = CART_TITLES.input("rare words of the cart", _like_cart)


class Words(Struct):
    tables: Tables  # table `item` holds its tokens
    items: np.ndarray  # int32 (WORDS + 1,): how many items have each token, and then how many have any


def tokens_of(text: str) -> list[str]:
    """The distinct words of a text and pairs of its first ones, whatever their case and accents.

    >>> tokens_of("Crème <b>BRÛLÉE</b>, 2x")
    ['creme', 'brulee', '2x', 'creme brulee', 'brulee 2x']
    >>> tokens_of("緑茶")
    ['緑', '茶', '緑 茶']
    """
    plain = unicodedata.normalize("NFKD", text[:_MOST_CHARACTERS]).casefold()
    words = _WORD.findall(_MARKUP.sub(lambda found: " " * (len(found[0]) > 1), plain))
    first = words[:_PAIRED]
    rest = sorted(words[_PAIRED:], key=len, reverse=True)  # in any language, long words are the telling ones
    return list(dict.fromkeys([*first, *map(" ".join, pairwise(first)), *rest]))[:MOST_TOKENS]


class Vocabulary:
    """Owns `Words`."""

    def __init__(self) -> None:
        self.arena, self._items = Arena(), np.zeros(WORDS + 1, np.int32)

    @property
    def words(self) -> Words:
        return Words(self.arena.tables, self._items)

    def learn(self, items: np.ndarray, texts: pa.Array) -> None:
        """Give distinct items the words of their texts."""
        distinct = texts.fill_null("").dictionary_encode()
        lists = pa.array(map(tokens_of, distinct.dictionary.to_pylist()), pa.list_(pa.string()))
        hashed = (hash_texts(lists.flatten()) % WORDS).astype(np.int32)
        tokens = pa.ListArray.from_arrays(lists.offsets, hashed).take(distinct.indices)
        self._count(items, -1)
        self.arena.write(items, tokens.value_lengths().to_numpy(), tokens.flatten().to_numpy())
        self._count(items, 1)

    def _count(self, items: np.ndarray, sign: int) -> None:
        lengths, tokens = self.arena.read(items)
        np.add.at(self._items, tokens, np.int32(sign))
        self._items[WORDS] += sign * np.count_nonzero(lengths)

    def state(self, items: int) -> dict[str, np.ndarray]:
        return self.arena.state("words", np.arange(items))

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        self.arena.restore("words", arrays)
        self._count(np.arange(len(arrays["words_lengths"])), 1)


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
    """One of an item's values, as WORDS plus its number, or after those one of its words."""
    values = items.values.heads[item, LENGTH]
    if place < values:
        return WORDS + i64(items.values.words[items.values.heads[item, START] + place])
    return i64(words.tables.words[words.tables.heads[item, START] + place - values])


@inline
def rarity(having: int, items: int) -> float:
    """The weight of a token that some of the items have: the square of its inverse document frequency."""
    doublings = log2(f32(items + 1) / (f32(having) + f32(0.5)))
    return doublings * doublings


@inner
def fill_titles(words: Words, users: Users, request: Request, batch: np.ndarray, first: int) -> None:
    tables, own, user = users.tables, users.tables.words, request.state[WHO]
    table, steps = KINDS * user + TOKENS, users.totals[user, STEPS]
    for row in range(len(batch)):
        whole = known = usual = latest = last = f32(0)
        for word in words.tables.words[words_of(words, batch[min(row + 1, len(batch) - 1)])]:
            fetch(tables, table, SHORT_WIDTH, WORD + word)
        for word in words.tables.words[words_of(words, batch[row])]:
            weight, at = (
                rarity(words.items[word], words.items[WORDS]),
                find(tables, table, SHORT_WIDTH, WORD + word),
            )
            whole += weight if words.items[word] > 1 else f32(0)  # a word of one item links it to nothing
            if at >= 0 and words.items[word] > 1:
                since = f32(steps - own[at + BASKET])
                known, last = known + weight, last + weight * halved(f32(2) * since)
                usual += weight * f32(own[at + COUNT]) / f32(steps + 1)
                latest += weight * as_float(own[at + PACE]) * halved(since * PACE_RATE)
        if known:
            inputs, scale = request.inputs[row, first:], _LIKENESS_SCALE / whole
            inputs[KNOWN_WORDS], inputs[USUAL_WORDS] = scale * known * known / whole, scale * usual
            inputs[LATEST_WORDS], inputs[LAST_WORDS] = scale * latest / f32(4), scale * last
            inputs[RARE_WORDS] = _RARE_SCALE * known


@inline
def note_cart_words(words: Words, request: Request) -> None:
    for slot in range(CART_WORDS):
        request.cart_words[slot] = 0
    for item in request.cart[: request.state[IN_CART]]:
        for word in words.tables.words[words_of(words, item)]:
            request.cart_words[word % CART_WORDS] = word + 1


@inline
def fill_cart_titles(words: Words, request: Request, batch: np.ndarray, first: int) -> None:
    for row in range(len(batch)):
        whole = shared = f32(0)
        for word in words.tables.words[words_of(words, batch[row])]:
            weight = rarity(words.items[word], words.items[WORDS]) if words.items[word] > 1 else f32(0)
            whole, shared = (
                whole + weight,
                shared + weight * f32(request.cart_words[word % CART_WORDS] == word + 1),
            )
        if shared:
            inputs = request.inputs[row, first:]
            inputs[WORDS_IN_CART], inputs[RARE_IN_CART] = (
                _LIKENESS_SCALE * shared / whole,
                _RARE_SCALE * shared,
            )

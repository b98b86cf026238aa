"""The items that a user does not want, and how like them another item is."""

import numpy as np

from streamrec.features.families.evidence import taken_minute
from streamrec.features.families.likeness import product
from streamrec.features.families.words import WORDS, Words, rarity, token_at, token_count
from streamrec.features.items import Items
from streamrec.features.tables.arena import SIZE, START
from streamrec.features.tables.item_vectors import ItemVectors, vector_at
from streamrec.features.tables.journal import (
    ENTRY_WORDS,
    ITEM,
    SECOND,
    append,
    entries_of,
    make_room,
    remove,
    second_of,
)
from streamrec.features.tables.row_map import RowMap, has_row
from streamrec.features.users import DISMISSED_ITEMS, KINDS, MICROSECONDS_A_MINUTE, Users
from streamrec.jit.compiler import inline, no_alloc_kernel
from streamrec.jit.intrinsics import f32, log2
from streamrec.jit.structs import Scalar, Struct

MOST_DISMISSED = 1 << 14  # a user's latest dismissals stand. It bounds the time that a robot takes
_COMPARED = 16  # the latest dismissed items, with which others are compared
_SLOTS = 4096  # for their values and words. Of two that share a slot, the later stays
_SETTLED_SQUARE = f32(0.25)  # added to a vector's square, since a short one has learned little


class DismissalScratch(Struct):
    items: np.ndarray  # int32: the first `count` are the user's latest dismissed items
    tokens: np.ndarray  # int32 (_SLOTS, 2): a value or word of theirs, and how many of them have it
    count = Scalar()


def new_dismissal_scratch() -> DismissalScratch:
    return DismissalScratch(np.zeros(_COMPARED, np.int32), np.zeros((_SLOTS, 2), np.int32))


@no_alloc_kernel
def count_dismissal(users: Users, user: int, item: int, time: int) -> bool:
    """Note that a user does not want an item, unless they have taken it since. False if the arena is full."""
    tables, table, second = users.tables, KINDS * user + DISMISSED_ITEMS, second_of(time)
    if taken_minute(users, user, item) > time // MICROSECONDS_A_MINUTE:
        return True
    if not make_room(tables, table, 1, MOST_DISMISSED):
        return False
    for at in entries_of(tables, table):
        if tables.words[at + ITEM] == item:
            second = max(second, tables.words[at + SECOND])
            remove(tables, table, at)
            break
    append(tables, table, item, second, 0)
    return True


@no_alloc_kernel
def lift_dismissals(users: Users, user: int, taken: RowMap, time: int) -> None:
    """End the earlier dismissals of the items that a user has taken."""
    tables, table = users.tables, KINDS * user + DISMISSED_ITEMS
    for entry in range(tables.heads[table, SIZE] - 1, -1, -1):
        at = tables.heads[table, START] + ENTRY_WORDS * entry
        if has_row(taken, tables.words[at + ITEM]) and tables.words[at + SECOND] < second_of(time):
            remove(tables, table, at)


@no_alloc_kernel
def prepare_dismissals(
    items: Items, words: Words, users: Users, user: int, scratch: DismissalScratch
) -> None:
    tables, table = users.tables, KINDS * user + DISMISSED_ITEMS
    size = tables.heads[table, SIZE] if user >= 0 else 0
    scratch.count = min(size, _COMPARED)
    if size == 0:
        return
    for slot in range(_SLOTS):
        scratch.tokens[slot, 1] = 0
    for row in range(scratch.count):
        item = tables.words[tables.heads[table, START] + ENTRY_WORDS * (size - scratch.count + row) + ITEM]
        scratch.items[row] = item
        for place in range(token_count(items, words, item)):
            token = token_at(items, words, item, place)
            slot = token % _SLOTS
            if scratch.tokens[slot, 0] != token:
                scratch.tokens[slot, 0] = token
                scratch.tokens[slot, 1] = 0
            scratch.tokens[slot, 1] += 1


@inline
def _likeness_of_tokens(items: Items, words: Words, scratch: DismissalScratch, item: int) -> float:
    """The share of its values that dismissed items have, averaged with that of its words, by rarity."""
    values = shared_values = weights = shared_words = f32(0)
    for place in range(token_count(items, words, item)):
        token = token_at(items, words, item, place)
        slot = token % _SLOTS
        shared = log2(f32(1 + scratch.tokens[slot, 1])) if scratch.tokens[slot, 0] == token else f32(0)
        if token >= WORDS:
            values += f32(1)
            shared_values += shared
        elif words.items[token] > 1:
            weight = rarity(words.items[token], words.items[WORDS])
            weights += weight
            shared_words += weight * shared
    by_values = shared_values / values if values else f32(0)
    by_words = shared_words / weights if weights else f32(0)
    return (by_values + by_words) / f32(2) if values and weights else by_values + by_words


@no_alloc_kernel
def likeness_to_dismissed(
    items: Items, words: Words, vectors: ItemVectors, scratch: DismissalScratch, item: int
) -> float:
    """About 1 for an item that is just like one dismissed item, by its values and words or by its vector."""
    likeness = _likeness_of_tokens(items, words, scratch, item)
    values, at = vectors.values, vector_at(vectors, item)
    square = product(values, at, values, at) + _SETTLED_SQUARE
    for other in scratch.items[: scratch.count]:
        to = vector_at(vectors, other)
        shared = max(product(values, at, values, to), f32(0))
        likeness = max(
            likeness, shared * shared / (square * (product(values, to, values, to) + _SETTLED_SQUARE))
        )
    return likeness

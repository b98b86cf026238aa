"""A user's whole state as one run of bytes, which is how it lies on disk."""

import threading
from collections.abc import Mapping
from typing import Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamrec.features.families.entries import COUNT, KEY, MINUTE, SHORT_WIDTH
from streamrec.features.families.evidence import TOUCHED_WIDTH
from streamrec.features.families.user_counters import FIRST, VARIANT, WIDTH
from streamrec.features.hashing import text_buffers
from streamrec.features.lines import LINE
from streamrec.features.tables.arena import HEAD_COLUMNS, LENGTH, SIZE, START, Tables
from streamrec.features.tables.delta_coding import (
    MOST_BYTES_A_WORD,
    NO_COLUMN,
    PADDING,
    RECALLED,
    read_numbers,
    read_table,
    whole_groups,
    write_numbers,
    write_table,
)
from streamrec.features.tables.journal import ENTRY_WORDS
from streamrec.features.users import (
    DISMISSED_ITEMS,
    ITEMS,
    KINDS,
    LINES,
    PLACES,
    RECENT,
    SHOWN_ITEMS,
    TOKENS,
    TOTALS,
    TOUCHED,
    Users,
)
from streamrec.jit.compiler import no_alloc_kernel

# A packed user is this head and then their tables, both in `delta_coding`, and then their id.
HEAD = np.dtype(
    [
        ("counters_lengths", "<i4", (KINDS,)),
        ("counters_sizes", "<i4", (KINDS,)),
        ("totals", "<i8", (TOTALS,)),
        ("recent", "<i4", (RECENT,)),
        ("habits", "<f4", (PLACES,)),
    ]
)
_FIELDS = HEAD.names or ()
_WORD = 4  # bytes
_HEAD_WORDS = HEAD.itemsize // _WORD
_MOST_NUMBERS = whole_groups(_HEAD_WORDS)  # no row of a table is as wide

# The words in a row of each kind of table. The other kinds have little in common from row to row.
_WIDTHS = np.ones(KINDS, np.int64)
_WIDTHS[[ITEMS, TOUCHED, TOKENS, LINES]] = WIDTH, TOUCHED_WIDTH, SHORT_WIDTH, LINE.itemsize // _WORD
_WIDTHS[[SHOWN_ITEMS, DISMISSED_ITEMS]] = ENTRY_WORDS
_ECHOES = np.full((KINDS, _WIDTHS.max()), NO_COLUMN)
_ECHOES[ITEMS, [VARIANT, FIRST]] = KEY, MINUTE
_PADDING = np.zeros(PADDING, np.uint8)


class Layer(Protocol):
    """Packed users who never change, in the order of their hashes."""

    hashes: np.ndarray

    def one(self, position: int) -> np.ndarray:
        """One user's bytes."""

    def take(self, positions: np.ndarray) -> pa.Array:
        """The bytes of the users at ascending positions."""


def runs(lengths: np.ndarray, data: np.ndarray | bytes) -> pa.Array:
    """Bytes cut into runs of these lengths, without a copy."""
    bounds = pa.py_buffer(np.append(0, np.cumsum(lengths, dtype=np.int64)))
    return pa.Array.from_buffers(pa.large_binary(), len(lengths), [None, bounds, pa.py_buffer(data)])


@no_alloc_kernel
def _write_users(
    heads: np.ndarray,
    words: np.ndarray,
    scratch: tuple[np.ndarray, np.ndarray],
    data: np.ndarray,
    lengths: np.ndarray,
) -> None:
    """Write each user's head and tables, and give the `lengths` of their bytes."""
    at = start = 0
    for user in range(len(heads)):
        first = at
        at = write_numbers(heads[user], _HEAD_WORDS, data, at)
        for kind in range(KINDS):
            table = start, np.int64(heads[user, kind]), _WIDTHS[kind]
            at = write_table(words, table, _ECHOES[kind], (MINUTE, COUNT), scratch, data, at)
            start += heads[user, kind]
        lengths[user] = at - first


@no_alloc_kernel
def _read_heads(
    data: np.ndarray, places: np.ndarray, numbers: np.ndarray, heads: np.ndarray, table_heads: np.ndarray
) -> int:
    """Read the heads at some `places`, which move past them. Returns the words that the tables need."""
    start = 0
    for user in range(len(places)):
        places[user] = read_numbers(numbers, _HEAD_WORDS, data, places[user])
        for word in range(_HEAD_WORDS):
            heads[user, word] = numbers[word]
        for kind in range(KINDS):
            table_heads[KINDS * user + kind, START] = start
            table_heads[KINDS * user + kind, LENGTH] = numbers[kind]
            table_heads[KINDS * user + kind, SIZE] = numbers[KINDS + kind]
            start += numbers[kind]
    return start


@no_alloc_kernel
def _read_tables(
    data: np.ndarray, places: np.ndarray, numbers: np.ndarray, words: np.ndarray, table_heads: np.ndarray
) -> None:
    """Read the tables at some `places`, which move past them."""
    for user in range(len(places)):
        for kind in range(KINDS):
            head = table_heads[KINDS * user + kind]
            table = head[START], head[LENGTH], _WIDTHS[kind]
            places[user] = read_table(words, table, _ECHOES[kind], numbers, data, places[user])


def pack(state: Mapping[str, np.ndarray]) -> pa.Array:
    """The bytes of each user in what `Shard.state` gives."""
    heads, words = np.empty(len(state["totals"]), HEAD), state["counters"]
    for name in _FIELDS:
        heads[name] = state[name].reshape(heads[name].shape)
    data = np.empty(MOST_BYTES_A_WORD * (len(words) + len(heads) * _HEAD_WORDS), np.uint8)
    lengths = np.empty(len(heads), np.int64)
    scratch = np.empty(_MOST_NUMBERS, np.int32), np.full(RECALLED, -1)
    _write_users(heads.view(np.int32).reshape(-1, _HEAD_WORDS), words, scratch, data, lengths)
    ids = runs(state["user_lengths"], state["user_bytes"])
    return pc.binary_join_element_wise(runs(lengths, data), ids, pa.scalar(b"", pa.large_binary()))


def _read(data: np.ndarray, places: np.ndarray) -> tuple[np.ndarray, Tables]:
    """The heads and the tables of the users who start at some `places`, which move on to their ids."""
    data, numbers = np.concatenate([data, _PADDING]), np.empty(_MOST_NUMBERS, np.int32)
    heads = np.empty((len(places), _HEAD_WORDS), np.int32)
    table_heads = np.empty((KINDS * len(places), HEAD_COLUMNS), np.int64)
    words = np.zeros(_read_heads(data, places, numbers, heads, table_heads), np.int32)
    _read_tables(data, places, numbers, words, table_heads)
    return heads.view(HEAD)[:, 0], Tables(words, table_heads, np.array([len(words), 0]))


def unpack(packed: pa.Array) -> dict[str, np.ndarray]:
    """The inverse of `pack`."""
    bounds, data = text_buffers(packed)
    places = bounds[:-1].astype(np.int64)
    heads, tables = _read(data, places)
    parts = runs(np.column_stack([places - bounds[:-1], bounds[1:] - places]).ravel(), data)
    id_bounds, id_bytes = text_buffers(parts.take(np.arange(1, len(parts), 2)))
    own = {name: heads[name].copy() for name in _FIELDS}
    for name in ("counters_lengths", "counters_sizes"):  # an arena has one row for each table
        own[name] = own[name].ravel()
    ids = {"user_lengths": np.diff(id_bounds).astype(np.int32), "user_bytes": id_bytes}
    return ids | own | {"counters": tables.words}


def ids_where(packed: pa.Array, total: int) -> pa.Array:
    """The ids of the users for whom a column of the totals is not zero."""
    state = unpack(packed)
    ids = runs(state["user_lengths"], state["user_bytes"]).cast(pa.large_string())
    return ids.filter(state["totals"][:, total] != 0)


def view(data: np.ndarray, starts: np.ndarray, hashes: np.ndarray) -> Users:
    """The packed users who start at some bytes, as the rows of a shard that has no room to grow."""
    heads, tables = _read(data, starts.astype(np.int64))
    return Users(tables, heads["totals"].copy(), heads["recent"].copy(), heads["habits"].copy(), hashes)


class ResidentUser(threading.local):
    """One row of users for each thread, which stays at one address.

    A kernel needs a table of a struct's addresses. To make that for a user who was just read takes a tenth of
    a list's time, which is four times as long as to copy the user here.
    """

    _users: Users | None = None

    def holding(self, users: Users) -> Users:
        """The same users, to be read until this thread's next call. A shard of several rows is not copied."""
        if len(users.hashes) > 1:
            return users
        words, own = users.tables.words, self._users
        if own is None or len(own.tables.words) < len(words):
            tables = Tables(
                np.zeros(2 * len(words), np.int32), np.zeros((KINDS, 3), np.int64), np.zeros(2, np.int64)
            )
            own = self._users = Users(tables, *(np.zeros_like(row) for row in tuple(users)[1:]))
        own.tables.words[: len(words)] = words
        own.tables.heads[:] = users.tables.heads
        own.totals[:] = users.totals
        own.recent[:] = users.recent
        own.habits[:] = users.habits
        own.hashes[:] = users.hashes
        return own

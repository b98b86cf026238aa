"""A user's whole state as one run of bytes, which is how it lies on disk."""

import threading
from collections.abc import Mapping
from itertools import accumulate
from typing import Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamrec.features.hashing import text_buffers
from streamrec.features.tables.arena import Tables
from streamrec.features.users import KINDS, PLACES, RECENT, TOTALS, Users

# A packed user is this head, then the words of their tables, and then their id.
HEAD = np.dtype(
    [
        ("totals", "<i8", (TOTALS,)),
        ("recent", "<i4", (RECENT,)),
        ("habits", "<f4", (PLACES,)),
        ("counters_lengths", "<i4", (KINDS,)),
        ("counters_sizes", "<i4", (KINDS,)),
    ]
)
_FIELDS = HEAD.names or ()
_WORD = 4  # bytes


class Layer(Protocol):
    """Packed users who never change, in the order of their hashes."""

    hashes: np.ndarray

    def one(self, position: int) -> bytearray:
        """One user's bytes, as the caller's own."""

    def take(self, positions: np.ndarray) -> pa.Array:
        """The bytes of the users at ascending positions."""


def runs(lengths: np.ndarray, data: np.ndarray | bytes) -> pa.Array:
    """Bytes cut into runs of these lengths, without a copy."""
    bounds = pa.py_buffer(np.append(0, np.cumsum(lengths, dtype=np.int64)))
    return pa.Array.from_buffers(pa.large_binary(), len(lengths), [None, bounds, pa.py_buffer(data)])


def pack(state: Mapping[str, np.ndarray]) -> pa.Array:
    """The bytes of each user in what `Shard.state` gives."""
    heads = np.empty(len(state["totals"]), HEAD)
    for name in _FIELDS:
        heads[name] = state[name].reshape(heads[name].shape)
    return pc.binary_join_element_wise(
        runs(np.full(len(heads), HEAD.itemsize), heads.view(np.uint8)),
        runs(_WORD * heads["counters_lengths"].sum(axis=1), state["counters"]),
        runs(state["user_lengths"], state["user_bytes"]),
        pa.scalar(b"", pa.large_binary()),
    )


def _parts(packed: pa.Array) -> tuple[np.ndarray, pa.Array]:
    """The users' heads; and three runs for each: the head, the words and the id."""
    bounds, data = text_buffers(packed)
    heads = text_buffers(pc.binary_slice(packed, 0, HEAD.itemsize))[1].view(HEAD)
    words = _WORD * heads["counters_lengths"].sum(axis=1)
    lengths = np.column_stack([np.full_like(words, HEAD.itemsize), words, np.diff(bounds) - words])
    lengths[:, 2] -= HEAD.itemsize
    return heads, runs(lengths.ravel(), data)


def unpack(packed: pa.Array) -> dict[str, np.ndarray]:
    """The inverse of `pack`."""
    heads, parts = _parts(packed)
    words, ids = (text_buffers(parts.take(np.arange(at, len(parts), 3))) for at in (1, 2))
    own = {name: heads[name].copy() for name in _FIELDS}
    for name in ("counters_lengths", "counters_sizes"):  # an arena has one row for each table
        own[name] = own[name].ravel()
    texts = {"user_lengths": np.diff(ids[0]).astype(np.int32), "user_bytes": ids[1]}
    return texts | own | {"counters": words[1].view(np.int32)}


def ids_where(packed: pa.Array, total: int) -> pa.Array:
    """The ids of the users for whom a column of the totals is not zero."""
    heads, parts = _parts(packed)
    return parts.take(3 * np.flatnonzero(heads["totals"][:, total]) + 2).cast(pa.large_string())


def view(packed: bytearray, hashed: np.ndarray) -> Users:
    """One packed user as row 0 of a shard that has no room to grow. `hashed` holds their hash."""
    head = np.frombuffer(packed, HEAD, 1)
    lengths, sizes = head["counters_lengths"][0].tolist(), head["counters_sizes"][0].tolist()
    starts = accumulate(lengths, initial=HEAD.itemsize // _WORD)
    heads = np.array(list(zip(starts, lengths, sizes)), np.int64)  # START, LENGTH and SIZE
    words = np.frombuffer(packed, np.int32, len(packed) // _WORD)
    tables = Tables(words, heads, np.array([len(words), 0]))
    return Users(tables, head["totals"], head["recent"], head["habits"], hashed)


def view_many(packed: pa.Array, hashes: np.ndarray) -> Users:
    """Packed users as the rows of a shard that has no room to grow."""
    heads, parts = _parts(packed)
    lengths = heads["counters_lengths"].ravel().astype(np.int64)
    words = np.frombuffer(parts.take(np.arange(1, len(parts), 3)).buffers()[2], np.int32, lengths.sum())
    table_heads = np.column_stack([lengths.cumsum() - lengths, lengths, heads["counters_sizes"].ravel()])
    tables = Tables(words, table_heads, np.array([len(words), 0]))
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

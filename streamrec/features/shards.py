"""A shard of users. Those who changed since it was opened are in memory, and the others in layers on disk."""

from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa

from streamrec.features.hashing import text_buffers
from streamrec.features.packing import Layer, ids_where, pack, unpack, view
from streamrec.features.tables.arena import LENGTH, SIZE, START, USED, Arena
from streamrec.features.tables.registry import Registry, grown
from streamrec.features.users import KINDS, LINES, LINKS, PLACES, RECENT, STEPS, TOTALS, Users

# Rows from here on stand for users on disk: `STORED * (layer + 1) + position`. Kernels never see them.
STORED = 1 << 32
_BATCH = 2048  # the users that are read from the layers at once
_NOBODY = np.zeros(0, np.uint64)
_FIRST_BYTE = np.zeros(1, np.int64)
_BLANK = {"totals": 0, "recent": -1, "habits": 0}  # what a new user's row of each array is filled with


def _tables_of(rows: np.ndarray) -> np.ndarray:
    return (KINDS * rows[:, None].astype(np.int64) + np.arange(KINDS)).ravel()


def table_of(users: Users, row: int, kind: int) -> np.ndarray:
    """The words of one of a user's tables, as a view."""
    head = users.tables.heads[KINDS * row + kind]
    return users.tables.words[head[START] : head[START] + head[LENGTH]]


class Shard:
    """Some users' ids, attributes, counters and latest items. A user's row holds only in this process.

    It starts with the users in `arrays`, as `state` gave them, or in the layers that `opener` gives when
    they are first needed. A later layer overrides an earlier one. `idle` of their users have a basket.
    """

    def __init__(
        self,
        arrays: Mapping[str, np.ndarray] | None = None,
        opener: Callable[[], Sequence[Layer]] = tuple,
        idle: int = 0,
    ) -> None:
        self.changed = False
        self.dropped = _NOBODY  # the hashes of forgotten users, whom layers may still hold
        self._opener = opener
        self._idle = idle
        self._layers: Sequence[Layer] | None = None
        self._viewed: tuple[int, Users] | None = None  # a request asks for its user several times
        self._users: Users | None = None
        self._clear()
        if arrays is not None:
            self._append(arrays)

    def _clear(self) -> None:
        self.registry = Registry()
        self.arena = Arena()
        self.rows: dict[str, np.ndarray] = {
            "totals": np.zeros((1, TOTALS), np.int64),
            "recent": np.full((1, RECENT), -1, np.int32),
            "habits": np.zeros((1, PLACES), np.float32),
        }
        self.arena.extend(KINDS)

    def open(self) -> Sequence[Layer]:
        """The layers. From now on the shard no longer needs its store."""
        if self._layers is None:
            self._layers = self._opener()
        return self._layers

    @property
    def users(self) -> Users:
        """Those in memory."""
        if self._users is None or self._users.tables is not self.arena.tables:
            self._users = Users(self.arena.tables, hashes=self.registry.hashes, **self.rows)
        return self._users

    @property
    def count(self) -> int:
        """The users who have a basket."""
        return self._idle + int(np.count_nonzero(self.rows["totals"][:, STEPS]))

    @property
    def nbytes(self) -> int:
        """The memory of the users who are not on disk."""
        tables = self.arena.tables
        arrays = (tables.words[: tables.space[USED]], tables.heads, *self.rows.values())
        return sum(array.nbytes for array in arrays)

    def find(self, hashed: int) -> int:
        """A user's row, or -1."""
        key = np.uint64(hashed)
        if self.registry.count and (row := int(self.registry.find(np.array([key]))[0])) >= 0:
            return row
        if len(self.dropped) and key in self.dropped:
            return -1
        for number, layer in reversed(list(enumerate(self.open()))):  # `_stored_rows` is slow for one
            position = int(layer.hashes.searchsorted(key))
            if position < len(layer.hashes) and layer.hashes[position] == key:
                return STORED * (number + 1) + position
        return -1

    def has(self, hashes: np.ndarray) -> np.ndarray:
        """Whether each of some users is known."""
        return (self.registry.find(hashes) >= 0) | (self._stored_rows(hashes) >= 0)

    def _stored_rows(self, hashes: np.ndarray) -> np.ndarray:
        rows = np.full(len(hashes), -1)
        for number, layer in enumerate(self.open()):
            positions = layer.hashes.searchsorted(hashes)
            held = layer.hashes.take(positions, mode="clip") == hashes
            rows[held] = STORED * (number + 1) + positions[held]
        if len(self.dropped):
            rows[np.isin(hashes, self.dropped)] = -1
        return rows

    def users_at(self, row: int) -> tuple[Users, int]:
        """A user as kernels read them, and their row there. One who is on disk stays there."""
        if row < STORED:
            return self.users, row
        viewed = self._viewed  # another reader may replace it
        if viewed is None or viewed[0] != row:
            layer, position = self.open()[row // STORED - 1], row % STORED
            hashes = layer.hashes[position : position + 1]
            viewed = self._viewed = row, view(layer.one(position), _FIRST_BYTE, hashes)
        return viewed[1], 0

    def gathered(
        self, hashes: np.ndarray, most: int, most_read: int
    ) -> Iterator[tuple[Users, np.ndarray, np.ndarray]]:
        """The known ones of some users, whose hashes ascend, as kernels read them. Those on disk stay there.

        It gives up to `most` from memory or `most_read` from disk at a time, with their rows, and their
        places among the hashes.
        """
        rows = self.registry.find(hashes).astype(np.int64)
        in_memory = np.flatnonzero(rows >= 0)
        for start in range(0, len(in_memory), most):
            places = in_memory[start : start + most]
            yield self.users, rows[places], places
        stored = (
            np.where(rows < 0, self._stored_rows(hashes), -1) if len(in_memory) < len(hashes) else rows[:0]
        )
        for number in np.unique(stored[stored >= 0] // STORED).tolist():
            in_layer = np.flatnonzero(stored // STORED == number)
            for start in range(0, len(in_layer), most_read):
                places = in_layer[start : start + most_read]
                bounds, data = text_buffers(self.open()[number - 1].take(stored[places] % STORED))
                yield view(data, bounds[:-1], hashes[places]), np.arange(len(places)), places

    def add(self, ids: pa.Array | pa.ChunkedArray, places: np.ndarray, hashes: np.ndarray) -> np.ndarray:
        """The rows in memory of users who are about to change, given their `places` among some ids."""
        self.changed = True
        rows = self.registry.find(hashes)
        if rows.min(initial=0) < 0:
            self.wake(hashes)
            rows = self.registry.add(ids.take(places), hashes)
            self._extend()
        return rows

    def wake(self, hashes: np.ndarray) -> None:
        """Bring into memory those of some users who are on disk, since they are about to change."""
        self.changed = True
        if self.open():
            absent = np.unique(hashes[self.registry.find(hashes) < 0])
            for packed in self.packed(absent[self._stored_rows(absent) >= 0]):
                arrays = unpack(packed)
                self._append(arrays)
                self._idle -= int(np.count_nonzero(arrays["totals"][:, STEPS]))

    def _append(self, arrays: Mapping[str, np.ndarray]) -> None:
        first = self.registry.count
        self.registry.restore("user", arrays)
        self._extend()
        tables = _tables_of(np.arange(first, self.registry.count))
        self.arena.write(tables, arrays["counters_lengths"], arrays["counters"])
        self.arena.tables.heads[tables, SIZE] = arrays["counters_sizes"]
        for name, rows in self.rows.items():
            rows[first : self.registry.count] = arrays[name]

    def _extend(self) -> None:
        count = self.registry.count
        self._users = None  # its arrays may move
        self.rows = {name: grown(rows, count, _BLANK[name]) for name, rows in self.rows.items()}
        self.arena.extend(KINDS * count)

    def forget(self, hashes: np.ndarray) -> None:
        """Drop all that is kept for some users, their ids included."""
        self.wake(hashes)
        rest = self._state_of(np.flatnonzero(~np.isin(self.registry.hashes[: self.registry.count], hashes)))
        self.dropped = np.union1d(self.dropped, hashes)
        self._viewed = None
        self._clear()
        self._append(rest)

    def hashes(self, first_layer: int = 0) -> np.ndarray:
        """The ascending hashes of the users in memory, and in the layers from one on."""
        stored = np.concatenate([_NOBODY, *(layer.hashes for layer in self.open()[first_layer:])])
        known = np.append(stored[~np.isin(stored, self.dropped)], self.registry.hashes[: self.registry.count])
        known.sort()
        return np.delete(known, np.flatnonzero(known[1:] == known[:-1]))

    def packed(self, hashes: np.ndarray) -> Iterator[pa.Array]:
        """The bytes of known users, whose hashes ascend, a few at a time."""
        for start in range(0, len(hashes), _BATCH):
            some = hashes[start : start + _BATCH]
            rows = self.registry.find(some)
            rows = np.where(rows >= 0, rows, self._stored_rows(some))
            homes, parts = rows // STORED, []
            for home in np.unique(homes).tolist():
                own = rows[homes == home] % STORED
                parts.append(self.open()[home - 1].take(own) if home else pack(self._state_of(own)))
            order = np.argsort(homes, kind="stable").argsort()
            yield parts[0] if len(parts) == 1 else pa.concat_arrays(parts).take(order)

    def ids(self, most: int | None = None) -> pa.Array:
        """The users who have a basket, in the order of their hashes; or `most` of them."""
        found = pa.chunked_array([], pa.large_string())
        for packed in self.packed(self.hashes()):
            found = pa.chunked_array([*found.chunks, ids_where(packed, STEPS)])
            if most is not None and len(found) >= most:
                break
        return found.combine_chunks()[:most]

    def state(self) -> dict[str, np.ndarray]:
        """All users as arrays, in the order of their hashes."""
        return unpack(pa.concat_arrays([pa.array([], pa.large_binary()), *self.packed(self.hashes())]))

    def _state_of(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        own = {name: array[rows] for name, array in self.rows.items()}
        return self.registry.state("user", rows) | self.arena.state("counters", _tables_of(rows)) | own

    @classmethod
    def copy_of(cls, users: Users, row: int) -> "Shard":
        """A shard whose row 0 has that user's counters, or a guest's for -1."""
        copy = cls()
        if row >= 0:
            heads = users.tables.heads[KINDS * row : KINDS * (row + 1)].copy()
            heads[[LINES, LINKS]] = 0  # scoring never reads them
            words = np.concatenate([users.tables.words[at : at + length] for at, length, _ in heads.tolist()])
            copy.arena.write(np.arange(KINDS), heads[:, LENGTH], words)
            copy.arena.tables.heads[:KINDS, SIZE] = heads[:, SIZE]
            copy.registry.hashes[0] = users.hashes[row]
            for name, rows in copy.rows.items():
                rows[0] = getattr(users, name)[row]
        return copy

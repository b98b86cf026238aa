"""Everything that is kept for each user, in shards that each own their memory."""

from collections.abc import Collection, Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamrec.features.arena import Arena
from streamrec.features.bands import banded
from streamrec.features.catalogue import Items, latest_given
from streamrec.features.families.counting import make_room, remember
from streamrec.features.families.user_counters import BASKET, KEY, MINUTE, WIDTH
from streamrec.features.hashing import hash_text, hash_texts
from streamrec.features.registry import Registry, grown
from streamrec.features.users import (
    BASKETS,
    ITEMS,
    KINDS,
    MICROSECONDS_A_MINUTE,
    PLACES,
    PROFILE,
    RECENT,
    SHARDS,
    TOTALS,
    Users,
    locate,
)


def _tables_of(rows: np.ndarray) -> np.ndarray:
    return (KINDS * rows[:, None].astype(np.int64) + np.arange(KINDS)).ravel()


class Shard:
    """Some users' ids, attributes, counters and latest items. A user's row holds only in this process."""

    def __init__(self, arrays: Mapping[str, np.ndarray] | None = None) -> None:
        self.registry, self.arena, self.changed = Registry(), Arena(), False
        self._rows: dict[str, np.ndarray] = {
            "totals": np.zeros((1, TOTALS), np.int64),
            "recent": np.full((1, RECENT), -1, np.int32),
            "habits": np.zeros((1, PLACES), np.float32),
        }
        if arrays is not None:
            self.registry.restore("user", arrays)
            self._extend()
            self.arena.restore("counters", arrays)
            for name, rows in self._rows.items():
                rows[: self.registry.count] = arrays[name]

    @property
    def users(self) -> Users:
        return Users(self.arena.tables, **self._rows, hashes=self.registry.hashes)

    def active(self) -> np.ndarray:
        """The rows of the users who have a basket."""
        return np.flatnonzero(self._rows["totals"][:, BASKETS])

    def add(self, ids: pa.Array | pa.ChunkedArray, hashes: np.ndarray) -> np.ndarray:
        """The rows of users who are about to change."""
        rows, self.changed = self.registry.add(ids, hashes), True
        self._extend()
        return rows

    def _extend(self) -> None:
        count = self.registry.count
        self._rows = {name: grown(rows, count, -(name == "recent")) for name, rows in self._rows.items()}
        self.arena.extend(KINDS * count)

    def state(self, rows: np.ndarray | None = None) -> dict[str, np.ndarray]:
        """Some users, or all in the order of their hashes."""
        rows = np.argsort(self.registry.hashes[: self.registry.count]) if rows is None else rows
        own = {name: array[rows] for name, array in self._rows.items()}
        return self.registry.state("user", rows) | self.arena.state("counters", _tables_of(rows)) | own

    def copy_of(self, row: int) -> "Shard":
        """A shard whose row 0 is that user, or a guest for -1."""
        copy = Shard()
        if row >= 0:
            copy.arena.restore("tables", self.arena.state("tables", _tables_of(np.array([row]))))
            copy.registry.hashes[0] = self.registry.hashes[row]
            for name, rows in copy._rows.items():
                rows[0] = self._rows[name][row]
        return copy


class Histories:
    """All users. `amounts` names the attributes that fall into bands."""

    def __init__(self, amounts: Sequence[str] = (), shards: Sequence[Shard] = ()) -> None:
        self.shards, self._amounts = list(shards) or [Shard() for _ in range(SHARDS)], tuple(amounts)
        self.places = np.array([locate(shard.users) for shard in self.shards])  # for `users.shard_of`

    def shard_of(self, user: int) -> tuple[Shard, int]:
        """A user's shard and their row in it. A guest, -1, has row -1."""
        return self.shards[user % SHARDS], user // SHARDS

    def find(self, user_id: str) -> int:
        """A user's number, or -1."""
        hashed = hash_text(user_id)
        shard = int(hashed) % SHARDS
        return max(SHARDS * int(self.shards[shard].registry.find(np.array([hashed]))[0]) + shard, -1)

    def add(self, ids: pa.Array | pa.ChunkedArray, hashes: np.ndarray) -> np.ndarray:
        """The numbers of users who are about to change."""
        numbers = np.empty(len(hashes), np.int64)
        for shard, own in _by_shard(hashes):
            numbers[own] = SHARDS * self.shards[shard].add(ids.take(own), hashes[own]) + shard
            self.places[shard] = locate(self.shards[shard].users)
        return numbers

    def reserve(self, user: int) -> None:
        """Make the room that a kernel lacked for a user."""
        shard, _ = self.shard_of(user)
        shard.arena.reserve()
        self.places[user % SHARDS] = locate(shard.users)

    def learn(self, profiles: pa.Table) -> None:
        """Take user rows, in the form of `records.PROFILES`."""
        numbers = self.add(profiles["id"], hash_texts(profiles["id"]))
        users, tokens = latest_given(numbers, profiles["attributes"])
        for shard, own in _by_shard(users):
            lists = tokens.take(own)
            texts = lists.flatten().dictionary_encode()
            bands = [banded(text, self._amounts) for text in texts.dictionary.to_pylist()]
            words = hash_texts(pa.array(bands, pa.string()))[texts.indices.to_numpy()].view(np.int32)
            lengths = 2 * pc.list_value_length(lists).to_numpy()
            self.shards[shard].arena.write(KINDS * (users[own] // SHARDS) + PROFILE, lengths, words)
            self.places[shard] = locate(self.shards[shard].users)

    def entries(self, user: int) -> np.ndarray:
        """The user's item counters, a row of words each."""
        shard, row = self.shard_of(user)
        entries = shard.arena.read(np.array([KINDS * row + ITEMS]))[1].reshape(-1, WIDTH)
        return entries[entries[:, KEY] > 0]

    def latest(self, user: int, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The user's latest distinct items, newest first, and when each was last taken, to the minute."""
        entries = self.entries(user).astype(np.int64)
        entries = entries[np.lexsort((entries[:, KEY], -entries[:, BASKET], -entries[:, MINUTE]))[:count]]
        return entries[:, KEY] - 1, entries[:, MINUTE] * MICROSECONDS_A_MINUTE

    def supposing(self, user: int, items: Items, taken: np.ndarray, time: int) -> Users:
        """A copy of one user, in row 0, who has also just taken each of `taken`. A guest is -1."""
        shard, row = self.shard_of(user)
        copy = shard.copy_of(row)
        recent, scratch = copy.users.recent.copy(), np.empty(PLACES, np.float32)
        for basket in taken.reshape(-1, 1):
            while not make_room(copy.users, items, 0, basket):
                copy.arena.reserve()
            remember(copy.users, items, 0, basket, np.ones(1, np.float32), time, scratch)
        return copy.users._replace(recent=recent)  # a request puts its context in front of them itself

    def forget(self, user_ids: Collection[str]) -> None:
        """Drop all that is kept for some users, their ids included."""
        users = np.array([user for user in map(self.find, user_ids) if user >= 0], np.int64)
        for shard, own in _by_shard(users):
            old = self.shards[shard]
            rest = self.shards[shard] = Shard(
                old.state(np.delete(np.arange(old.registry.count), users[own] // SHARDS))
            )
            rest.changed, self.places[shard] = True, locate(rest.users)


def _by_shard(keys: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Each shard that some of the users' hashes or numbers fall into, and their positions."""
    shards = (keys % SHARDS).astype(np.uint8)
    for shard in np.flatnonzero(np.bincount(shards)).tolist():
        yield shard, np.flatnonzero(shards == shard)

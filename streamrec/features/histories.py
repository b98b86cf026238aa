"""Everything that is kept for each user, saved in shards by user."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamrec.features.arena import Arena
from streamrec.features.bands import banded
from streamrec.features.catalogue import Items, latest_given
from streamrec.features.habits import PLACES
from streamrec.features.hashing import hash_texts
from streamrec.features.registry import Registry, grown
from streamrec.features.user_counters import (
    BASKET,
    BASKETS,
    ITEMS,
    KEY,
    KINDS,
    MICROSECONDS_A_MINUTE,
    MINUTE,
    PROFILE,
    RECENT,
    WIDTH,
    Users,
    make_room,
    remember,
)

SHARDS = 16


def _tables_of(users: np.ndarray) -> np.ndarray:
    return (KINDS * users[:, None].astype(np.int64) + np.arange(KINDS)).ravel()


class Histories:
    """The users' ids, attributes, counters and latest items. A user's number holds only in this process."""

    def __init__(self, amounts: Sequence[str] = ()) -> None:
        self.registry, self.arena, self._amounts = Registry(), Arena(), tuple(amounts)
        self.changed = np.zeros(SHARDS, bool)
        self._totals = np.zeros((1, 5), np.int64)
        self._recent = np.full((1, RECENT), -1, np.int32)
        self._habits = np.zeros((1, PLACES), np.float32)

    @property
    def users(self) -> Users:
        return Users(self.arena.tables, self._totals, self._recent, self._habits, self.registry.hashes)

    def active(self) -> np.ndarray:
        """The numbers of the users who have a basket."""
        return np.flatnonzero(self._totals[:, BASKETS])

    def add(self, ids: pa.Array | pa.ChunkedArray, hashes: np.ndarray | None = None) -> np.ndarray:
        """The numbers of users who are about to change."""
        numbers = self.registry.add(ids, hashes)
        self.changed[self.registry.hashes[numbers] % np.uint64(SHARDS)] = True
        self._extend()
        return numbers

    def _extend(self) -> None:
        count = self.registry.count
        self._totals, self._recent = grown(self._totals, count), grown(self._recent, count, fill=-1)
        self._habits = grown(self._habits, count)
        self.arena.extend(KINDS * count)

    def learn(self, profiles: pa.Table) -> None:
        """Take user rows, in the form of `records.PROFILES`."""
        users, tokens = latest_given(self.add(profiles["id"]), profiles["attributes"])
        texts = tokens.flatten().dictionary_encode()
        bands = pa.array([banded(text, self._amounts) for text in texts.dictionary.to_pylist()], pa.string())
        words = hash_texts(bands)[texts.indices.to_numpy()].view(np.int32)
        self.arena.write(KINDS * users + PROFILE, 2 * pc.list_value_length(tokens).to_numpy(), words)

    def entries(self, user: int) -> np.ndarray:
        """The user's item counters, a row of words each."""
        entries = self.arena.read(np.array([KINDS * user + ITEMS]))[1].reshape(-1, WIDTH)
        return entries[entries[:, KEY] > 0]

    def latest(self, user: int, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The user's latest distinct items, newest first, and when each was last taken, to the minute."""
        entries = self.entries(user).astype(np.int64)
        entries = entries[np.lexsort((entries[:, KEY], -entries[:, BASKET], -entries[:, MINUTE]))[:count]]
        return entries[:, KEY] - 1, entries[:, MINUTE] * MICROSECONDS_A_MINUTE

    def supposing(self, user: int, items: Items, taken: np.ndarray, time: int) -> Users:
        """A copy of one user, as user 0, who has also just taken each of `taken`. A guest is -1."""
        copy = Histories()
        if user >= 0:
            copy.arena.restore("tables", self.arena.state("tables", _tables_of(np.array([user]))))
            copy._totals[0], copy.registry.hashes[0] = self._totals[user], self.registry.hashes[user]
            copy._recent[0], copy._habits[0] = self._recent[user], self._habits[user]
        recent, scratch = copy._recent.copy(), np.empty(PLACES, np.float32)
        for basket in taken.reshape(-1, 1):
            while not make_room(copy.users, items, 0, basket):
                copy.arena.reserve()
            remember(copy.users, items, 0, basket, np.ones(1, np.float32), time, scratch)
        return copy.users._replace(recent=recent)  # a request puts its context in front of them itself

    def forget(self, user_id: str) -> None:
        """Drop all that is kept for a user, the id included."""
        (user,) = self.registry.find_texts([user_id])
        if user < 0:
            return
        shard = int(self.registry.hashes[user] % np.uint64(SHARDS))
        rest = Histories(self._amounts)
        rest.restore(self._state(np.delete(np.arange(self.registry.count), user)))
        self.registry, self.arena = rest.registry, rest.arena
        self._totals, self._recent, self._habits = rest._totals, rest._recent, rest._habits
        self.changed[shard] = True

    def shard_state(self, shard: int) -> dict[str, np.ndarray]:
        hashes = self.registry.hashes[: self.registry.count]
        users = np.flatnonzero(hashes % np.uint64(SHARDS) == shard)
        return self._state(users[np.argsort(hashes[users])])

    def _state(self, users: np.ndarray) -> dict[str, np.ndarray]:
        return {
            **self.registry.state("user", users),
            **self.arena.state("counters", _tables_of(users)),
            "totals": self._totals[users],
            "recent": self._recent[users],
            "habits": self._habits[users],
        }

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        """Add the users of one shard."""
        first = self.registry.count
        self.registry.restore("user", arrays)
        self._extend()
        self.arena.restore("counters", arrays, KINDS * first)
        self._totals[first : self.registry.count] = arrays["totals"]
        self._recent[first : self.registry.count] = arrays["recent"]
        self._habits[first : self.registry.count] = arrays["habits"]

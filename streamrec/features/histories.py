"""Everything that is kept for each user, in shards that each own their memory."""

from collections.abc import Collection, Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamrec.conditions import folded
from streamrec.features.bands import banded
from streamrec.features.catalogue import Items, latest_given
from streamrec.features.event_types import NO_TYPE
from streamrec.features.families.counting import Basket, make_room, remember
from streamrec.features.families.entries import BASKET, KEY, MINUTE
from streamrec.features.families.evidence import GRADES, MINUTE_OF, STEP_OF, TOUCHED_WIDTH, TYPE
from streamrec.features.families.tastes import TOUCHED_VALUE
from streamrec.features.families.user_counters import VARIANT, WIDTH
from streamrec.features.families.words import Words
from streamrec.features.hashing import hash_text, hash_texts
from streamrec.features.shards import Shard, table_of
from streamrec.features.users import (
    FADED,
    GUEST,
    ITEMS,
    KINDS,
    LINK,
    MICROSECONDS_A_MINUTE,
    PLACES,
    PROFILE,
    SHARDS,
    TOUCHED,
    Shards,
    Users,
)


class Histories:
    """All users. `amounts` names the attributes that fall into bands."""

    def __init__(self, amounts: Sequence[str] = (), shards: Sequence[Shard] = ()) -> None:
        self.shards, self._amounts = list(shards) or [Shard() for _ in range(SHARDS)], tuple(amounts)

    def in_memory(self) -> Shards:
        """The users who are in memory, as kernels read them, until any of their arrays grows."""
        return Shards(tuple(shard.users for shard in self.shards))

    def shard_of(self, user: int) -> tuple[Shard, int]:
        """A user's shard and their row in it. A guest, -1, has row -1."""
        return self.shards[user % SHARDS], user // SHARDS

    def users_of(self, user: int) -> tuple[Users, int]:
        """A user as kernels read them, and their row there."""
        return self.shards[user % SHARDS].users_at(user // SHARDS)

    def find(self, user_id: str) -> int:
        """A user's number, or -1, until more is learned. A visitor who has logged in has their account's."""
        return self._account(self._number(int(hash_text(user_id))))

    def _number(self, hashed: int) -> int:
        return max(SHARDS * self.shards[hashed % SHARDS].find(hashed) + hashed % SHARDS, GUEST)

    def _woken(self, user: int) -> int:
        """The number in memory of a user who is about to change."""
        users, row = self.users_of(user)
        hashed, shard = users.hashes[row : row + 1].copy(), self.shards[user % SHARDS]
        shard.wake(hashed)
        return self._number(int(hashed[0]))

    def totals(self, user: int) -> np.ndarray:
        users, row = self.users_of(user)
        return users.totals[row]

    def _account(self, user: int) -> int:
        link = int(self.totals(user)[LINK]) if user >= 0 else 0
        return account if link and (account := self._number(link % 2**64)) >= 0 else user

    def link(self, users: np.ndarray, visitors: np.ndarray) -> None:
        """Follow logins through baskets, given the numbers of their users and of their visitors, or -1.

        A visitor's later baskets become those of the account that they last logged in to. `visitors` keeps
        those who are to join their basket's account. One account never joins another.
        """
        linked = np.isin(users, visitors[visitors >= 0]) | (visitors >= 0)
        for shard, own in _by_shard(users):
            linked[own] |= self.shards[shard].rows["totals"][users[own] // SHARDS, LINK] != 0
        for basket in np.flatnonzero(linked & (users >= 0)).tolist():
            user, visitor = int(users[basket]), int(visitors[basket])
            if visitor < 0:
                account = self._account(user)
                users[basket] = account if account == user else self._woken(account)
                continue
            home, row = self.shard_of(user)
            self.totals(user)[LINK] = home.registry.hashes.view(np.int64)[row]
            if self.totals(visitor)[LINK] and self._account(visitor) == visitor:
                visitors[basket] = GUEST
            else:
                self.totals(visitor)[LINK] = self.totals(user)[LINK]

    def add(self, ids: pa.Array | pa.ChunkedArray, hashes: np.ndarray) -> np.ndarray:
        """The numbers of users who are about to change."""
        numbers = np.empty(len(hashes), np.int64)
        for shard, own in _by_shard(hashes):
            numbers[own] = SHARDS * self.shards[shard].add(ids.take(own), hashes[own]) + shard
        return numbers

    def reserve(self, user: int) -> None:
        """Make the room that a kernel lacked for a user."""
        self.shard_of(user)[0].arena.reserve()

    def learn(self, profiles: pa.Table) -> None:
        """Take user rows, in the form of `records.PROFILES`."""
        numbers = self.add(profiles["id"], hash_texts(profiles["id"]))
        users, tokens = latest_given(numbers, profiles["attributes"])
        for shard, own in _by_shard(users):
            lists = tokens.take(own)
            texts = lists.flatten().dictionary_encode()
            bands = [folded(banded(text, self._amounts)) for text in texts.dictionary.to_pylist()]
            words = hash_texts(pa.array(bands, pa.string()))[texts.indices.to_numpy()].view(np.int32)
            lengths = 2 * pc.list_value_length(lists).to_numpy()
            self.shards[shard].arena.write(KINDS * (users[own] // SHARDS) + PROFILE, lengths, words)

    def entries(self, user: int, kind: int = ITEMS) -> np.ndarray:
        """The user's counters of items that they took, or touched: a row of words each."""
        entries = table_of(*self.users_of(user), kind).reshape(-1, WIDTH if kind == ITEMS else TOUCHED_WIDTH)
        return entries[entries[:, KEY] > 0]

    def taken(self, user: int, since: int | None = None) -> np.ndarray:
        """The items that a user took with a goal event, since a time or ever: the latest of each product."""
        if user < 0:
            return np.zeros(0, np.int32)
        entries = self.entries(user)
        if since is not None:
            return entries[entries[:, MINUTE] >= since // MICROSECONDS_A_MINUTE, VARIANT]
        if not len(faded := table_of(*self.users_of(user), FADED)):
            return entries[:, VARIANT].copy()
        return np.append(
            entries[:, VARIANT],
            np.setdiff1d(faded[(faded > 0) & (faded <= TOUCHED_VALUE)], entries[:, KEY]) - 1,
        )

    def latest(self, user: int, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The user's latest distinct items, newest first; each one's latest time, to the minute, and type."""
        if len(entries := self.entries(user, TOUCHED).astype(np.int64)):
            steps, minutes = (entries[:, at:][:, : 1 + GRADES].max(axis=1) for at in (STEP_OF, MINUTE_OF))
            types = entries[:, TYPE]
        else:
            entries = self.entries(user).astype(np.int64)
            steps, minutes, types = entries[:, BASKET], entries[:, MINUTE], np.full(len(entries), NO_TYPE)
        rows = np.lexsort((entries[:, KEY], -steps, -minutes))[:count]
        return entries[rows, KEY] - 1, minutes[rows] * MICROSECONDS_A_MINUTE, types[rows]

    def supposing(self, user: int, items: Items, words: Words, clicks: Iterable[Basket]) -> Users:
        """A copy of one user, in row 0, who has also just had some baskets. A guest is -1."""
        shard, row = self.shard_of(user)
        copy = shard.copy_of(row)
        recent, scratch = copy.users.recent.copy(), np.empty(PLACES, np.float32)
        for basket in clicks:
            while not make_room(copy.users, items, words, 0, basket):
                copy.arena.reserve()
            remember(copy.users, items, words, 0, basket, scratch)
        return copy.users._replace(recent=recent)  # a request puts its context in front of them itself

    def sample(self, count: int) -> list[str]:
        """The ids of up to `count` users who have a basket."""
        ids: list[str] = []
        for shard in self.shards:
            ids += shard.ids(count - len(ids)).to_pylist() if len(ids) < count else []
        return ids

    def forget(self, user_ids: Collection[str]) -> None:
        """Drop all that is kept for some users, their ids included."""
        known = [hashed for hashed in map(hash_text, user_ids) if self._number(int(hashed)) >= 0]
        hashes = np.array(known, np.uint64)
        for shard, own in _by_shard(hashes):
            self.shards[shard].forget(hashes[own])


def _by_shard(keys: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Each shard that some of the users' hashes or numbers fall into, and their positions."""
    shards = (keys % SHARDS).astype(np.uint8)
    for shard in np.flatnonzero(np.bincount(shards)).tolist():
        yield shard, np.flatnonzero(shards == shard)

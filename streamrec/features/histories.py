"""Everything that is kept for each user, in shards that each own their memory."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from operator import is_

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamrec.conditions import folded
from streamrec.features.bands import banded
from streamrec.features.event_types import NO_TYPE
from streamrec.features.families.counting import Basket, clear_counters, make_room, remember
from streamrec.features.families.entries import BASKET, KEY, MINUTE
from streamrec.features.families.evidence import GRADES, MINUTE_OF, STEP_OF, TOUCHED_WIDTH, TYPE
from streamrec.features.families.tastes import TOUCHED_VALUE
from streamrec.features.families.user_counters import VARIANT, WIDTH
from streamrec.features.families.words import Words
from streamrec.features.hashing import hash_text, hash_texts
from streamrec.features.items import Items
from streamrec.features.lines import LINE, times_of_orders
from streamrec.features.logins import owners_on, plain_ids_of, visitor_ids
from streamrec.features.occurrences import occurrences
from streamrec.features.shards import Shard, table_of
from streamrec.features.tables.arena import SIZE
from streamrec.features.users import (
    FADED,
    GUEST,
    ITEMS,
    KINDS,
    LINES,
    LINK,
    LINKS,
    MICROSECONDS_A_MINUTE,
    MOST_LINES,
    NO_PERSON,
    ORIGIN,
    PLACES,
    PROFILE,
    SHARDS,
    STEPS,
    TOTALS,
    TOUCHED,
    Shards,
    Users,
)
from streamrec.records import VISITOR_MARK, latest_given

# A visitor's entries are its logins: their times, and their accounts' hashes. An account's are the hashes of
# its visitors, with this in the place of a time.
LINK_ENTRY = np.dtype([("time", "<i8"), ("other", "<u8")])
AN_ACCOUNTS_VISITOR = np.iinfo(np.int64).max


class Histories:
    """All users. `amounts` names the attributes that fall into bands."""

    def __init__(self, amounts: Sequence[str] = (), shards: Sequence[Shard] = ()) -> None:
        self.shards = list(shards) or [Shard() for _ in range(SHARDS)]
        self._amounts = tuple(amounts)
        self._in_memory: Shards | None = None
        self.unmarked_visitors = np.zeros(0, np.uint64)  # see `visitor_ids`
        # Gives a copy of a user who is counted again, if their items have come under other products.
        self.regrouped: Callable[[Histories, int], Users | None] | None = None

    def in_memory(self) -> Shards:
        """The users who are in memory, as kernels read them, until any of their arrays grows."""
        users = tuple(shard.users for shard in self.shards)
        if self._in_memory is None or not all(map(is_, users, self._in_memory.users)):
            self._in_memory = Shards(users)
        return self._in_memory

    def shard_of(self, user: int) -> tuple[Shard, int]:
        """A user's shard and their row in it. A guest, -1, has row -1."""
        return self.shards[user % SHARDS], user // SHARDS

    def users_of(self, user: int) -> tuple[Users, int]:
        """A user as kernels read them, and their row there."""
        if self.regrouped and user >= 0 and (copy := self.regrouped(self, user)):
            return copy, 0
        return self._as_stored(user)

    def _as_stored(self, user: int) -> tuple[Users, int]:
        return self.shards[user % SHARDS].users_at(user // SHARDS)

    def find(self, user_id: str) -> int:
        """The number of the account with an id, or else of the visitor, or -1.

        It holds until more is learned. A visitor stands for the account that last logged in there.
        """
        hashed = int(hash_text(user_id))
        user = self.number_of(hashed)
        if user < 0 or self._is_only_nominal(user, hashed):
            user = self.number_of(int(hash_text(VISITOR_MARK + user_id)))
        link = int(self.totals(user)[LINK]) if user >= 0 else 0
        return self.number_of(link % 2**64) if link else user

    def _is_only_nominal(self, user: int, hashed: int) -> bool:
        """Whether an account is no more than a visitor's id, which a tool gave as the user until a login."""
        totals = self.totals(user)
        if totals[STEPS] or int(totals[ORIGIN]) % 2**64 != hashed:
            return False
        return not any(self._has_logged_in(hashed, other) for other in self.links(user)["other"].tolist())

    def _has_logged_in(self, account: int, visitor: int) -> bool:
        number = self.number_of(visitor)
        return number >= 0 and account in self.links(number)["other"].tolist()

    def shopper_id(self, user_id: str, visitor_id: str) -> str:
        """The id by which to `find` someone who has an account, a visitor's id or both; empty for nobody.

        An account that is not known yet goes by its visitor, unless another account has logged in there.
        """
        if not visitor_id:
            return user_id
        (marked,) = visitor_ids(pa.array([visitor_id]), self.unmarked_visitors).to_pylist()
        if not user_id:
            return marked
        if self.number_of(int(hash_text(user_id))) >= 0:
            return user_id
        visitor = self.number_of(int(hash_text(marked)))
        return user_id if visitor >= 0 and self.totals(visitor)[LINK] else marked

    def number_of(self, hashed: int) -> int:
        """The number of the account or the visitor whose id has a hash, or -1."""
        return max(SHARDS * self.shards[hashed % SHARDS].find(hashed) + hashed % SHARDS, GUEST)

    def woken(self, hashed: int) -> int:
        """The number in memory of a user who is about to change."""
        self.shards[hashed % SHARDS].wake(np.array([hashed], np.uint64))
        return self.number_of(hashed)

    def hash_of(self, user: int) -> int:
        users, row = self._as_stored(user)
        return int(users.hashes[row])

    def id_of(self, user: int) -> str:
        """The id of a user who is in memory."""
        shard, row = self.shard_of(user)
        return shard.registry.texts([row])[0]

    def totals(self, user: int) -> np.ndarray:
        users, row = self._as_stored(user)
        return users.totals[row]

    def totals_of(self, users: np.ndarray) -> np.ndarray:
        """A row of totals for each of some users in memory. A guest's are zero."""
        totals = np.empty((len(users), TOTALS), np.int64)
        for shard, own in _by_shard(users):
            totals[own] = self.shards[shard].rows["totals"][users[own] // SHARDS]
        totals[users < 0] = 0
        return totals

    def table(self, user: int, kind: int, entry: np.dtype) -> np.ndarray:
        """One of a user's tables that are plain lists, as a view."""
        users, row = self._as_stored(user)
        return table_of(users, row, kind).view(entry)[: users.tables.heads[KINDS * row + kind, SIZE]]

    def links(self, user: int) -> np.ndarray:
        return self.table(user, LINKS, LINK_ENTRY)

    def append(self, kind: int, users: np.ndarray, entries: np.ndarray) -> None:
        """Add entries to such tables of users in memory. A guest's are dropped."""
        words = entries.view(np.int32).reshape(len(entries), -1)
        for shard, own in _by_shard(users):
            own = own[users[own] >= 0]
            self.shards[shard].arena.append(KINDS * (users[own] // SHARDS) + kind, words[own])

    def replace(self, user: int, kind: int, entries: np.ndarray) -> None:
        """Put entries in the place of such a table."""
        shard, row = self.shard_of(user)
        words, table = entries.copy().view(np.int32), KINDS * row + kind
        shard.arena.write(np.array([table]), np.array([len(words)]), words)
        shard.arena.tables.heads[table, SIZE] = len(entries)

    def trim_lines(self, users: np.ndarray) -> None:
        """Keep only the latest lines of those of some users who have too many."""
        for shard, own in _by_shard(users):
            sizes = self.shards[shard].arena.tables.heads[KINDS * (users[own] // SHARDS) + LINES, SIZE]
            for user in set(users[own[sizes > MOST_LINES]].tolist()) - {GUEST}:
                self.replace(user, LINES, self.table(user, LINES, LINE)[-MOST_LINES:])

    def add(self, ids: pa.Array | pa.ChunkedArray, hashes: np.ndarray) -> np.ndarray:
        """The numbers of users who are about to change."""
        numbers = np.empty(len(hashes), np.int64)
        for shard, own in _by_shard(hashes):
            numbers[own] = SHARDS * self.shards[shard].add(ids, own, hashes[own]) + shard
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
        faded = table_of(*self.users_of(user), FADED)
        if not len(faded):
            return entries[:, VARIANT].copy()
        evicted = faded[(faded > 0) & (faded <= TOUCHED_VALUE)]  # as keys; the others were only touched
        return np.append(entries[:, VARIANT], np.setdiff1d(evicted, entries[:, KEY]) - 1)

    def latest(self, user: int, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The user's latest distinct items, newest first; each one's latest time, to the minute, and type."""
        if len(entries := self.entries(user, TOUCHED).astype(np.int64)):
            steps = entries[:, STEP_OF : STEP_OF + 1 + GRADES].max(axis=1)
            minutes = entries[:, MINUTE_OF : MINUTE_OF + 1 + GRADES].max(axis=1)
            types = entries[:, TYPE]
        else:
            entries = self.entries(user).astype(np.int64)
            steps, minutes, types = entries[:, BASKET], entries[:, MINUTE], np.full(len(entries), NO_TYPE)
        rows = np.lexsort((entries[:, KEY], -steps, -minutes))[:count]
        return entries[rows, KEY] - 1, minutes[rows] * MICROSECONDS_A_MINUTE, types[rows]

    def supposing(self, user: int, items: Items, words: Words, clicks: Iterable[Basket]) -> Users:
        """A copy of one user, in row 0, who has also just had some baskets. A guest is -1."""
        copy = Shard.copy_of(*self.users_of(user))
        recent = copy.users.recent.copy()
        _count(copy, items, words, clicks)
        return copy.users._replace(recent=recent)  # a request puts its context in front of them itself

    def recounted(self, user: int, items: Items, words: Words, baskets: Iterable[Basket]) -> Users:
        """A copy of one user, in row 0, who has had just these baskets."""
        copy = Shard.copy_of(*self._as_stored(user))
        clear_counters(copy.users, 0)
        _count(copy, items, words, baskets)
        return copy.users

    def public_ids(self, ids: pa.Array) -> pa.Array:
        """Some users' ids as the shop spells them. A visitor is left out where an account has the same id."""
        is_visitor = pc.starts_with(ids, VISITOR_MARK)
        if not is_visitor.true_count:
            return ids
        plain = plain_ids_of(ids)
        hashes, hidden = hash_texts(plain), is_visitor.to_numpy(zero_copy_only=False, writable=True)
        for shard, own in _by_shard(hashes):
            hidden[own] &= self.shards[shard].has(hashes[own])
        return plain.filter(~hidden)

    def sample(self, count: int) -> list[str]:
        """The ids of up to `count` users who have a basket."""
        ids: list[str] = []
        for shard in self.shards:
            if len(ids) < count:
                ids += self.public_ids(shard.ids(count - len(ids))).to_pylist()
        return ids

    def forget(self, hashes: Collection[int]) -> None:
        """Drop all that is kept for some accounts and visitors, and the accounts' part of other visitors."""
        gone = {hashed for hashed in hashes if self.number_of(hashed) >= 0}
        links = [self.links(self.number_of(hashed)) for hashed in gone]
        visitors = {other for own in links for time, other in own.tolist() if time == AN_ACCOUNTS_VISITOR}
        for visitor in sorted(visitors - gone):
            if self.number_of(visitor) >= 0 and not self._leave_visitor(
                visitor, np.fromiter(gone, np.uint64)
            ):
                gone.add(visitor)
        keys = np.fromiter(gone, np.uint64)
        for shard, own in _by_shard(keys):
            self.shards[shard].forget(keys[own])

    def _leave_visitor(self, hashed: int, accounts: np.ndarray) -> bool:
        """Take some accounts' logins and anonymous lines from a visitor. Returns whether anything is left."""
        visitor = self.woken(hashed)
        if self.totals(visitor)[LINK] == NO_PERSON:
            return True
        links, lines = self.links(visitor).copy(), self.table(visitor, LINES, LINE).copy()
        owners = owners_on(hashed, links.tolist(), times_of_orders(lines))
        links = links[~np.isin(links["other"], accounts)]
        self.replace(visitor, LINES, lines[~np.isin(owners, accounts)])
        self.replace(visitor, LINKS, links)
        if len(links):
            self.totals(visitor).view(np.uint64)[LINK] = links["other"][
                links["time"].argsort(kind="stable")[-1]
            ]
        return bool(len(links))


def shard_ties(shard: Shard) -> np.ndarray:
    """Two rows of hashes: each visitor in a shard's memory, beside each account that has logged in there."""
    rows = np.flatnonzero(shard.rows["totals"][: shard.registry.count, LINK])
    lengths, words = shard.arena.read(KINDS * rows + LINKS)
    links, owners = words.view(LINK_ENTRY), rows.repeat(lengths * words.itemsize // LINK_ENTRY.itemsize)
    places = occurrences(owners)
    in_use = places < shard.arena.tables.heads[KINDS * owners + LINKS, SIZE]
    return np.unique(np.stack([shard.registry.hashes[owners], links["other"]])[:, in_use], axis=1)


def _count(copy: Shard, items: Items, words: Words, baskets: Iterable[Basket]) -> None:
    scratch = np.empty(PLACES, np.float32)
    for basket in baskets:
        while not make_room(copy.users, items, words, 0, basket):
            copy.arena.reserve()
        remember(copy.users, items, words, 0, basket, scratch)


def _by_shard(keys: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Each shard that some of the users' hashes or numbers fall into, and their positions."""
    shards = (keys % SHARDS).astype(np.uint8)
    for shard in np.bincount(shards).nonzero()[0].tolist():
        yield shard, (shards == shard).nonzero()[0]

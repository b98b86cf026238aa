"""Many users at once, in groups that a kernel can loop over."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from streamrec.features.hashing import hash_texts
from streamrec.features.histories import Histories
from streamrec.features.users import GUEST, LINK, SHARDS, Users

_MOST_READ = (
    64  # users who are read from disk at once. More would leave the processor's cache before their turn
)


class UserGroup(NamedTuple):
    users: Users
    rows: np.ndarray  # int64: each one's row in `users`, or GUEST
    positions: np.ndarray  # int64: each one's place among the ids


def groups_of(histories: Histories, ids: Sequence[str], most: int, is_regrouped: bool) -> Iterator[UserGroup]:
    """The users that `Histories.find` gives for distinct ids, up to `most` at a time and in any order.

    Once an item `is_regrouped` under another product, any user may have to be counted again, and comes alone.
    """
    hashes = hash_texts(pa.array(ids, pa.large_string()))
    is_left = np.ones(len(ids), bool)
    if not is_regrouped:
        for group in _own_accounts(histories, hashes, most):
            is_left[group.positions] = False
            yield group
    guests = []
    for position in np.flatnonzero(is_left).tolist():
        user = histories.find(ids[position])
        if user == GUEST:
            guests.append(position)
        else:
            users, row = histories.users_of(user)
            yield UserGroup(users, np.array([row]), np.array([position]))
    for start in range(0, len(guests), most):
        positions = np.array(guests[start : start + most])
        yield UserGroup(histories.users_of(GUEST)[0], np.full(len(positions), GUEST), positions)


def _own_accounts(histories: Histories, hashes: np.ndarray, most: int) -> Iterator[UserGroup]:
    """Those users whose ids are known and lead to no other account, which is nearly all."""
    order = hashes.argsort()
    for number, shard in enumerate(histories.shards):
        positions = order[hashes[order] % SHARDS == number]
        for users, rows, places in shard.gathered(hashes[positions], most, min(most, _MOST_READ)):
            links = users.totals[rows, LINK].view(np.uint64)
            is_own = (links == 0) | (links == users.hashes[rows])
            yield UserGroup(users, rows[is_own], positions[places[is_own]])

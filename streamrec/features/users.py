"""A shard of users as kernels see it. A user's number is `SHARDS * row + shard`."""

from typing import NamedTuple

import numpy as np

from streamrec.features.arena import SIZE, WANTED, Tables
from streamrec.jit.addresses import array_at
from streamrec.jit.intrinsics import inline

SHARDS = 16

# Each user's tables. FADED holds only the keys of the items whose counters were evicted, so that "seen"
# stays exact. PROFILE holds the hashes of the user's attributes, two words each.
ITEMS, VALUES, FADED, PROFILE = range(KINDS := 4)

BASKETS, EVENTS, REPEATS, EARLIEST, LATEST = range(TOTALS := 5)  # times are in microseconds

RECENT = 20  # the latest items that are kept in order
RECENT_OF_REGULAR = 2  # those of them whose co-visits count, for a regular
PLACES = 8  # the numbers of a habit
NO_EARLIER_BASKET = 1 << 60  # as a pause
MICROSECONDS_A_MINUTE = 60_000_000


class Users(NamedTuple):
    tables: Tables  # table `KINDS * row + kind`
    totals: np.ndarray  # int64 (rows, TOTALS)
    recent: np.ndarray  # int32 (rows, RECENT): item numbers, latest first, then -1
    habits: np.ndarray  # float32 (rows, PLACES)
    hashes: np.ndarray  # uint64 a row


def locate(users: Users) -> list[int]:
    """Where a shard's arrays lie, and their lengths. It holds until one of them grows."""
    return [len(users.tables.words), len(users.totals), *(a.ctypes.data for a in (*users.tables, *users[1:]))]


@inline
def shard_of(shards: np.ndarray, user: int) -> tuple[Users, int]:
    """A user's shard and their row in it. `shards` has what `locate` gives, for each shard."""
    at = shards[user % SHARDS]
    words, rows = at[0], at[1]
    tables = Tables(
        array_at(at[2], (words,), np.int32),
        array_at(at[3], (KINDS * rows, SIZE + 1), np.int64),
        array_at(at[4], (WANTED + 1,), np.int64),
    )
    totals = array_at(at[5], (rows, TOTALS), np.int64)
    recent = array_at(at[6], (rows, RECENT), np.int32)
    habits = array_at(at[7], (rows, PLACES), np.float32)
    return Users(tables, totals, recent, habits, array_at(at[8], (rows,), np.uint64)), user // SHARDS


@inline
def is_late(users: Users, user: int, time: int) -> bool:
    return users.totals[user, BASKETS] > 0 and time < users.totals[user, LATEST]


@inline
def is_regular(users: Users, user: int) -> bool:
    """A regular fills baskets and repeats items. Their own counters say more than their latest items do."""
    totals = users.totals[user]
    return totals[REPEATS] >= 20 and 2 * totals[EVENTS] >= 3 * totals[BASKETS]


@inline
def pause_of(users: Users, user: int, time: int) -> int:
    """Microseconds since the user's latest basket."""
    return max(time - users.totals[user, LATEST], 0) if users.totals[user, BASKETS] else NO_EARLIER_BASKET


@inline
def push_recent(recent: np.ndarray, item: int) -> None:
    for age in range(RECENT - 1, 0, -1):
        recent[age] = recent[age - 1]
    recent[0] = item

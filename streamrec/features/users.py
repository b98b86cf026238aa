"""A shard of users as kernels see it. A user's number is `SHARDS * row + shard`."""

import numpy as np

from streamrec.features.tables.arena import LENGTH, START, Tables
from streamrec.jit.compiler import inline
from streamrec.jit.structs import Struct

SHARDS = 16

# Each user's tables. ITEMS counts goal events, and TOUCHED those of other types. TOKENS counts attribute
# values and words. FADED holds only the keys of the items whose counters were evicted, so that "seen" stays
# exact. PROFILE holds the hashes of the user's attributes, two words each. LINES holds the rows from which
# the first four can be counted again, and LINKS a visitor's logins or an account's visitors.
ITEMS, TOUCHED, TOKENS, FADED, PROFILE, LINES, LINKS = range(KINDS := 7)

# BASKETS, EVENTS and REPEATS count goal events, and STEPS baskets of any type. Times are in microseconds.
# TOKEN keys the user's personal weights. It stems from their first basket, so those of a user who was
# forgotten are out of anyone's reach. LINK is the hash of the account that a visitor last logged in
# to, or NO_PERSON. ORIGIN is the hash of the visitor's id that an account began as. RETURNS counts the
# returns among the user's lines. GROUPING is `Variants.regroupings` when the user was last counted.
TOTALS = 12
BASKETS, EVENTS, REPEATS, EARLIEST, LATEST, STEPS, ACTIVITY, TOKEN, LINK, ORIGIN, RETURNS, GROUPING = range(
    TOTALS
)
NO_PERSON = 1  # in the place of an account's hash: so many accounts use the visitor that it is no person

GUEST = -1  # as a user's number or row
RECENT = 20  # the latest items that are kept in order
MOST_TRAITS = 16
MOST_LINES = 1 << 15  # a user's latest. It bounds the time of counting a robot again, and its room
PLACES = 8  # the numbers of a habit
NO_EARLIER_BASKET = 1 << 60  # as a pause
MICROSECONDS_A_MINUTE = 60_000_000


class Users(Struct):
    tables: Tables  # table `KINDS * row + kind`
    totals: np.ndarray  # int64 (rows, TOTALS)
    recent: np.ndarray  # int32 (rows, RECENT): item numbers, latest first, then -1
    habits: np.ndarray  # float32 (rows, PLACES)
    hashes: np.ndarray  # uint64 a row


class Shards(Struct):
    users: tuple[Users, ...]


@inline
def shard_of(shards: Shards, user: int) -> tuple[Users, int]:
    """A user's shard and their row in it."""
    return shards.users[user % SHARDS], user // SHARDS


@inline
def is_late(users: Users, user: int, time: int, clock: int) -> bool:
    """Whether a basket is older than the user's latest. One that lies past the log's clock may be wrong."""
    return users.totals[user, STEPS] > 0 and time < min(users.totals[user, LATEST], clock)


@inline
def pause_of(users: Users, user: int, time: int) -> int:
    """Microseconds since the user's latest basket."""
    return max(time - users.totals[user, LATEST], 0) if users.totals[user, STEPS] else NO_EARLIER_BASKET


@inline
def trait_count(users: Users, user: int) -> int:
    """How many of a user's attribute values count."""
    return min(users.tables.heads[KINDS * user + PROFILE, LENGTH] // 2, MOST_TRAITS) if user >= 0 else 0


@inline
def trait_at(users: Users, user: int, place: int) -> np.uint64:
    words, at = users.tables.words, users.tables.heads[KINDS * user + PROFILE, START] + 2 * place
    return np.uint64(np.int64(words[at + 1]) << 32 | np.int64(words[at]) & 0xFFFFFFFF)


@inline
def push_recent(recent: np.ndarray, item: int) -> None:
    for age in range(RECENT - 1, 0, -1):
        recent[age] = recent[age - 1]
    recent[0] = item

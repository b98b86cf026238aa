"""A shard of users as kernels see it. A user's number is `SHARDS * row + shard`."""

import numpy as np

from streamrec.features.columns import Columns
from streamrec.features.tables.arena import LENGTH, START, Tables
from streamrec.jit.compiler import inline
from streamrec.jit.structs import Struct

SHARDS = 16

# The kinds of table that each user has. The first three are hash tables of entries: see `families.entries`.
ITEMS = 0  # the items that they took
TOUCHED = 1  # the items with an event of any type, in a log that has types
TOKENS = 2  # the attribute values and the words of those items
FADED = 3  # only the keys of the items whose entries were evicted, so that "seen" stays exact
PROFILE = 4  # the hashes of the user's attribute values, two words each
LINES = 5  # the lines of their orders, from which the first four can be counted again
LINKS = 6  # a visitor's logins, or an account's visitors
SHOWN_ITEMS = 7  # a journal of what they were shown
DISMISSED_ITEMS = 8  # and of what they do not want
KINDS = 9

# Each user's row of int64 totals. Times are in microseconds since 1970.
TOTAL_COLUMNS = Columns("row of a user's totals")
BASKETS = TOTAL_COLUMNS.add("baskets")  # of the goal
EVENTS = TOTAL_COLUMNS.add("events")  # the distinct items in those baskets
REPEATS = TOTAL_COLUMNS.add("repeats")  # those of them that the user had taken before
EARLIEST = TOTAL_COLUMNS.add("earliest")  # the time of their first step
LATEST = TOTAL_COLUMNS.add("latest")  # and of their latest
STEPS = TOTAL_COLUMNS.add("steps")  # baskets of any grade
ACTIVITY = TOTAL_COLUMNS.add("activity")  # the bits of a float32: see `influence`
# The token of their personal weights. It is a hash of their id and their first basket's time, so that nobody
# can reach the weights of a user who was forgotten.
TOKEN = TOTAL_COLUMNS.add("token")
LINK = TOTAL_COLUMNS.add("link")  # the hash of the account that a visitor last logged in to, or NO_PERSON
ORIGIN = TOTAL_COLUMNS.add("origin")  # the hash of the visitor's id that an account began as
RETURNS = TOTAL_COLUMNS.add("returns")  # among the user's lines
GROUPING = TOTAL_COLUMNS.add("grouping")  # `Variants.regroupings`, as it was when the user was last counted
TOTALS = TOTAL_COLUMNS.close()
NO_PERSON = 1  # in the place of an account's hash: so many accounts use the visitor that it is no person

GUEST = -1  # as a user's number or row
RECENT = 20  # the latest items that are kept in order
MOST_TRAITS = 16  # of a user's attribute values, that count
MOST_LINES = 1 << 15  # a user's latest. It bounds the time of counting a robot again, and its room
PLACES = 8  # the numbers of a habit: see `families.habits`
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
    """The hash of one of a user's attribute values."""
    at = users.tables.heads[KINDS * user + PROFILE, START] + 2 * place
    low, high = np.int64(users.tables.words[at]), np.int64(users.tables.words[at + 1])
    return np.uint64((high << 32) | (low & 0xFFFFFFFF))


@inline
def push_recent(recent: np.ndarray, item: int) -> None:
    """Put an item in front of the latest ones, and drop the oldest."""
    for age in range(RECENT - 1, 0, -1):
        recent[age] = recent[age - 1]
    recent[0] = item

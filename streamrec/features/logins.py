"""Whose the anonymous rows of a visitor are. The model, `forget`, evaluation and experiments all ask here.

A login is any row that names both an account and a visitor. An anonymous row belongs to the account that
last logged in on its visitor, by the rows' own times; before the first login, it belongs to the account of
that login. So each row has at most one account, whatever the order in which the rows arrive.
"""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamrec.features.hashing import hash_text, hash_texts
from streamrec.records import GUEST, VISITOR_MARK

# A family shares a tablet. A visitor with more accounts than this is a till or a kiosk, and no person.
MOST_ACCOUNTS = 4
NOBODY = hash_text(GUEST)  # each of these baskets is another person's

# The ids are hashes. A login is `nominal` if the account has the visitor's own id, which some tools fill in.
LOGIN_ENTRY = np.dtype(
    [("visitor", np.uint64), ("time", np.int64), ("account", np.uint64), ("nominal", bool)]
)
_MOMENT = np.dtype([("visitor", np.uint64), ("time", np.int64)])
EARLIEST, LATEST = np.iinfo(np.int64).min, np.iinfo(np.int64).max


def visitor_ids(ids: pa.Array, unmarked: np.ndarray) -> pa.Array:
    """Visitors' ids as the log spells them.

    Format 2 had no mark, and did not record which kind of id a row had. So a store keeps the hashes of the
    ids that it had then, and these stay `unmarked`.
    """
    marked = pc.binary_join_element_wise(VISITOR_MARK, ids, "")
    if not len(unmarked):
        return marked
    hashes = hash_texts(ids)
    return pc.if_else(unmarked.take(unmarked.searchsorted(hashes), mode="clip") == hashes, ids, marked)


def plain_ids_of(users: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """Ids of the log as the shop spells them, without the mark of a visitor."""
    return pc.utf8_ltrim(users, VISITOR_MARK)


def logins_in(rows: pa.Table) -> np.ndarray:
    """The distinct logins among rows of the log, as `LOGIN_ENTRY`."""
    if "visitor" not in rows.column_names:
        return np.zeros(0, LOGIN_ENTRY)
    rows = rows.select(["visitor", "time", "user"]).filter(rows["visitor"].is_valid())
    logins = np.empty(len(rows), LOGIN_ENTRY)
    logins["visitor"], logins["account"] = hash_texts(rows["visitor"]), hash_texts(rows["user"])
    logins["time"] = rows["time"].to_numpy()
    is_namesake = pc.equal(plain_ids_of(rows["visitor"]), rows["user"])
    logins["nominal"] = pc.and_not(is_namesake, pc.utf8_is_digit(rows["user"])).to_numpy()
    return np.delete(logins, np.flatnonzero(logins[1:] == logins[:-1]))


def owners_on(visitor: int, logins: Iterable[tuple[int, int]], times: np.ndarray) -> np.ndarray:
    """`Logins.owners` for rows of one visitor, given the time and the account of each login that counts."""
    entries = np.array([(visitor, time, account, False) for time, account in logins], LOGIN_ENTRY)
    return Logins([entries]).owners(np.full(len(times), visitor, np.uint64), times)


class Logins:
    """Some logins, given as arrays of `LOGIN_ENTRY` in the log's order. Of two at one time, the later stands.

    >>> logins = Logins([np.array([(7, 10, 100, False), (7, 20, 200, False)], LOGIN_ENTRY)])
    >>> logins.owners(np.array([7, 7, 7, 8], np.uint64), np.array([5, 15, 20, 15])).tolist()
    [100, 100, 200, 8]
    """

    def __init__(self, parts: Iterable[np.ndarray]) -> None:
        logins = np.concatenate([np.zeros(0, LOGIN_ENTRY), *parts])
        is_till = logins["visitor"] == logins["account"]  # as `forget` notes it
        # Only format 2 spelled both kinds of id alike. One account never joins another.
        logins = logins[~np.isin(logins["visitor"], logins["account"][~is_till])]
        logins = logins[
            ~(logins["nominal"] & np.isin(logins["visitor"], logins["visitor"][~logins["nominal"]]))
        ]
        logins = logins[np.lexsort((logins["time"], logins["visitor"]))]
        pairs = np.unique(logins[["visitor", "account"]])
        visitors, accounts = np.unique(pairs["visitor"], return_counts=True)
        tills = np.append(
            visitors[accounts > MOST_ACCOUNTS], pairs["visitor"][pairs["visitor"] == pairs["account"]]
        )
        logins["account"][np.isin(logins["visitor"], tills)] = NOBODY

        is_first = np.ones(len(logins), bool)
        is_first[1:] = logins["visitor"][1:] != logins["visitor"][:-1]
        changes_hands = is_first.copy()
        changes_hands[1:] |= logins["account"][1:] != logins["account"][:-1]
        logins["time"][is_first] = EARLIEST
        # Each of these starts a period in which a visitor's anonymous rows are one account's, or NOBODY's.
        self.periods = logins[changes_hands]

    def owners(self, users: np.ndarray, times: np.ndarray) -> np.ndarray:
        """The hash of the person whose each row is, given its user's hash and its time.

        A row stays its user's if that is an account, or a visitor who has never logged in.
        """
        owners, periods = users.copy(), self.periods
        rows = np.flatnonzero(np.isin(users, periods["visitor"]))
        starts, moments = np.empty(len(periods), _MOMENT), np.empty(len(rows), _MOMENT)
        starts["visitor"], starts["time"] = periods["visitor"], periods["time"]
        moments["visitor"], moments["time"] = users[rows], times[rows]
        owners[rows] = periods["account"][starts.searchsorted(moments, "right") - 1]
        return owners

    def ends(self) -> np.ndarray:
        """The last time of each of the `periods`."""
        ends = np.full(len(self.periods), LATEST)
        followed = np.flatnonzero(self.periods["visitor"][1:] == self.periods["visitor"][:-1])
        ends[followed] = self.periods["time"][followed + 1] - 1
        return ends

"""Whom `forget` is asked to erase: the accounts that some ids name, and their anonymous rows."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamrec.features.hashing import hash_texts
from streamrec.features.logins import LATEST, NOBODY, Logins, logins_in, visitor_ids
from streamrec.records import (
    EVENT,
    LOGIN,
    MOVED,
    VISITOR_MARK,
    as_outcomes_with,
    kinds_of,
)
from streamrec.rows.erased import Marks
from streamrec.rows.keys import has, hash_cells
from streamrec.storage.commits import TIMED_KINDS, Commit
from streamrec.storage.store import Store
from streamrec.storage.withdrawals import NO_SOURCE

ERASED_BY = ("user", "time", "basket", "item", "event_id", "kind")  # the columns that `Erasure.covers` reads
_LINE = ("basket", "item", "event_id")


def _no_keys() -> np.ndarray:
    return np.zeros(0, np.uint64)


@dataclass
class Erasure:
    """What is to be erased."""

    marks: Marks  # the accounts and their visitors, whatever the times of their rows
    linked: int = 0  # the further ids that a login ties to those given
    # Hashes of the erased visitors' ids as a caller may pass them for `user`.
    spelled_plainly: list[int] = field(default_factory=list)
    # Ids that were given as users and are left alone, since only a visitor has them.
    only_visitors: list[str] = field(default_factory=list)
    # Visitors that are tills, and that might look like persons without the erased accounts' logins.
    tills: list[str] = field(default_factory=list)
    # Hashes of a user and a basket on a shared visitor. A change to an order is always the buyer's.
    own_orders: np.ndarray = field(default_factory=_no_keys)
    others_orders: np.ndarray = field(default_factory=_no_keys)
    # Hashes of a user and a line: the anonymous rows that an erased account has claimed since.
    claimed_lines: np.ndarray = field(default_factory=_no_keys)

    def covers(self, rows: pa.Table) -> np.ndarray:
        """Which rows of a block or of outcomes are erased."""
        theirs = self.marks.cover(rows["user"], rows["time"].to_numpy())
        if len(self.own_orders) or len(self.others_orders):
            orders, is_change = hash_cells(rows, ("user", "basket")), kinds_of(rows) != EVENT
            theirs |= is_change & np.isin(orders, self.own_orders)
            theirs &= ~(is_change & np.isin(orders, self.others_orders))
        if len(self.claimed_lines):
            theirs |= np.isin(hash_cells(rows, ("user", *_LINE)), self.claimed_lines)
        return theirs

    def till_rows(self, time: int) -> pa.Table:
        """Outcomes that say that the `tills` are no persons: logins of each on itself."""
        rows = pa.table(dict.fromkeys(("user", "visitor"), pa.array(self.tills, pa.string())))
        return as_outcomes_with(rows, time=time, kind=LOGIN, source=NO_SOURCE)


class People:
    """The ids in every version of a store, and in the checked rows that are `waiting` to enter it."""

    def __init__(self, store: Store, head: Commit, marks: Marks, waiting: Sequence[pa.Table]) -> None:
        entries = [*head.withdrawn_entries(), *head.log]
        self._store, self._marks, self._waiting = store, marks, waiting
        self._refs = [entry.ref for entry in entries if entry.kind in TIMED_KINDS]
        self._outcomes = [entry.ref for entry in entries if entry.kind == "outcomes"]
        self._profiles = [entry.ref for entry in entries if entry.kind == "users"]

    def with_ids(self, users: Collection[str]) -> Erasure:
        """The accounts with some ids, in a log without visitors."""
        erasure = Erasure(Marks(dict.fromkeys(_hashes(users).tolist(), LATEST)))
        self._follow_lines(erasure)
        return erasure

    def named(self, users: Collection[str], visitors: Collection[str]) -> Erasure:
        """The accounts with some ids, and those that last logged in on some visitors.

        A user's id that no account has is taken for a visitor's, unless it could well be an account's.
        """
        unknown = set(users) - self._known(users)
        # Where accounts are numbered, a number is no sign of a visitor, and the wrong person would be lost.
        numbers = {user for user in unknown if user.isdigit()}
        doubtful = numbers if numbers and self._has_numbered_accounts() else set()
        named_visitors = self._marked({*visitors, *unknown - doubtful})
        logins = self._logins(named_visitors)
        last_accounts = logins.periods["account"][logins.ends() == LATEST]
        accounts = np.union1d(_hashes(users), last_accounts[last_accounts != NOBODY])

        erasure = self._with_visitors(accounts, named_visitors)
        given = {*_hashes(users).tolist(), *_hashes(named_visitors).tolist()}
        erasure.linked = len({*erasure.marks.until, *(period[0] for period in erasure.marks.periods)} - given)
        erasure.only_visitors = sorted(map(_plain, self._known(self._marked(doubtful))))
        self._follow_lines(erasure)
        return erasure

    def _with_visitors(self, accounts: np.ndarray, named: set[str]) -> Erasure:
        """Some accounts and visitors, with the accounts' own visitors and their periods on shared ones."""
        visitors = sorted(self._visitors_of(accounts) | named)
        logins = self._logins(visitors)
        periods = logins.periods
        is_theirs, is_till = np.isin(periods["account"], accounts), periods["account"] == NOBODY
        is_others = ~is_theirs & ~(is_till & np.isin(periods["visitor"], _hashes(named)))
        shared = periods["visitor"][is_others]
        own = [visitor for visitor, hashed in zip(visitors, _hashes(visitors)) if hashed not in shared]
        marks = Marks(dict.fromkeys([*accounts.tolist(), *_hashes(own).tolist()], LATEST))
        chosen = is_theirs & np.isin(periods["visitor"], shared)
        columns = periods["visitor"], periods["time"], logins.ends()
        marks.periods = list(zip(*(column[chosen].tolist() for column in columns)))

        plain = set(map(_plain, own))
        tills = periods["visitor"][is_till & is_others]
        return Erasure(
            marks,
            spelled_plainly=_hashes(plain - self._known(plain)).tolist(),
            tills=[visitor for visitor, hashed in zip(visitors, _hashes(visitors)) if hashed in tills],
        )

    def _follow_lines(self, erasure: Erasure) -> None:
        """Find the rows that are a person's by their order or their line, and not by their user and time."""
        marks = erasure.marks
        claimed = [_no_keys()]
        moved = [np.zeros((2, 0), np.uint64)]
        for ref in self._outcomes:
            rows = self._store.read_table(ref, ERASED_BY)
            lines, kinds = hash_cells(rows, _LINE), kinds_of(rows)
            is_theirs = marks.cover(rows["user"], rows["time"].to_numpy())
            claimed.append(lines[is_theirs & (kinds != MOVED)])
            is_line = (kinds == MOVED) & (has(rows, "basket") | has(rows, "event_id"))
            moved.append(np.stack([lines, lines + hash_cells(rows, ["user"])])[:, is_line])
        lines, with_users = np.concatenate(moved, axis=1)
        erasure.claimed_lines = with_users[np.isin(lines, np.concatenate(claimed))]

        shared = np.array([period[0] for period in marks.periods], np.uint64)
        if not len(shared):
            return
        for rows in self._tables("user", "time", "basket", "kind"):
            rows = rows.filter(
                np.isin(hash_texts(rows["user"]), shared) & has(rows, "basket") & (kinds_of(rows) == EVENT)
            )
            orders = hash_cells(rows, ("user", "basket"))
            is_theirs = marks.cover(rows["user"], rows["time"].to_numpy())
            erasure.own_orders = np.append(erasure.own_orders, orders[is_theirs])
            erasure.others_orders = np.append(erasure.others_orders, orders[~is_theirs])
        erasure.others_orders = np.setdiff1d(erasure.others_orders, erasure.own_orders)

    def _marked(self, ids: Collection[str]) -> set[str]:
        return set(visitor_ids(pa.array(list(ids), pa.string()), self._marks.unmarked).to_pylist())

    def _tables(self, *columns: str) -> Iterator[pa.Table]:
        yield from (self._store.read_table(ref, columns) for ref in self._refs)
        yield from (
            rows.select([name for name in columns if name in rows.column_names]) for rows in self._waiting
        )

    def _known(self, ids: Collection[str]) -> set[str]:
        """Those of some ids that rows or user rows have, or that were forgotten before."""
        if not ids:
            return set()
        wanted = pa.array(list(ids), pa.string())
        found = {one for one, hashed in zip(ids, _hashes(ids).tolist()) if hashed in self._marks.until}
        profiles = (self._store.read_table(ref, ["id"])["id"] for ref in self._profiles)
        for column in chain(profiles, (table["user"] for table in self._tables("user"))):
            found.update(column.filter(pc.is_in(column, wanted)).unique().to_pylist())
        # An id of format 2 that was logged in on is a visitor's, although rows have it as their user.
        visitors = self._logins(self._marked(found) & found).periods["visitor"]
        return {one for one, hashed in zip(found, _hashes(found)) if hashed not in visitors}

    def _has_numbered_accounts(self) -> bool:
        return any(pc.any(pc.utf8_is_digit(table["user"])).as_py() for table in self._tables("user"))

    def _rows_with_both_ids(self) -> Iterator[pa.Table]:
        for table in self._tables("visitor", "time", "user"):
            if "visitor" in table.column_names:
                yield table.filter(table["visitor"].is_valid())

    def _logins(self, ids: Collection[str]) -> Logins:
        """The logins of some visitors. Nobody else's are held in memory."""
        wanted = pa.array(list(ids), pa.string())
        tables = self._rows_with_both_ids() if ids else ()
        return Logins(logins_in(table.filter(pc.is_in(table["visitor"], wanted))) for table in tables)

    def _visitors_of(self, accounts: np.ndarray) -> set[str]:
        found = set[str]()
        for table in self._rows_with_both_ids():
            found.update(
                table["visitor"].filter(np.isin(hash_texts(table["user"]), accounts)).unique().to_pylist()
            )
        # One account never joins another, which only the ids of format 2 could seem to do.
        unmarked = pa.array([one for one in found if not one.startswith(VISITOR_MARK)], pa.string())
        if len(unmarked):
            for table in self._rows_with_both_ids():
                found -= set(table["user"].filter(pc.is_in(table["user"], unmarked)).to_pylist())
        return found


def _hashes(ids: Collection[str]) -> np.ndarray:
    return hash_texts(pa.array(list(ids), pa.string()))


def _plain(visitor: str) -> str:
    return visitor.removeprefix(VISITOR_MARK)

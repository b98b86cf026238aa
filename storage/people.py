"""Whom `forget` is asked to erase: the accounts that some ids name, and those accounts' anonymous rows."""

from collections.abc import Collection, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamrec.features.hashing import hash_texts
from streamrec.features.logins import LATEST, NOBODY, Logins, logins_in, visitor_ids
from streamrec.records import VISITOR_MARK
from streamrec.rows.erased import Marks
from streamrec.storage.commits import Commit
from streamrec.storage.store import Store


class Erasure(NamedTuple):
    """What is to be erased."""

    rows: Marks  # cover the rows, whatever their times
    linked: int  # the further ids that a login ties to those given
    spelled_plainly: list[int]  # hashes of the erased visitors' ids as a caller passes them for `user`
    only_visitors: list[str]  # ids that were given as users and left alone, since only a visitor has them


class People:
    """The ids in every version of a store, and in the checked rows that are `waiting` to enter it."""

    def __init__(self, store: Store, head: Commit, marks: Marks, waiting: Sequence[pa.Table]) -> None:
        entries = [*(entry for held in head.withdrawn for entry in held.log), *head.log]
        self._store, self._marks, self._waiting = store, marks, waiting
        self._refs = [entry.ref for entry in entries if entry.kind in ("block", "outcomes")]
        self._profiles = [entry.ref for entry in entries if entry.kind == "users"]

    def named(self, users: Collection[str], visitors: Collection[str]) -> Erasure:
        """The accounts with some ids, and those that last logged in on some visitors.

        A user's id that no account has is taken for a visitor's, unless it could well be an account's.
        """
        unknown = set(users) - self._known(users)
        # Where accounts are numbered, a number is no sign of a visitor, and the wrong person would be lost.
        doubtful = (
            {user for user in unknown if user.isdigit()}
            if unknown and self._has_numbered_accounts()
            else set()
        )
        given = self._marked({*visitors, *unknown - doubtful})
        logins = self._logins(given)
        last = logins.periods[logins.ends() == LATEST]
        accounts = np.union1d(_hashes(users), last["account"][last["account"] != NOBODY])

        devices = self._visitors_of(accounts) | given
        logins = self._logins(devices)
        periods, ends = logins.periods, logins.ends()
        theirs = np.isin(periods["account"], accounts)
        is_till = np.isin(periods["visitor"], _hashes(given)) & (periods["account"] == NOBODY)
        shared = periods["visitor"][~theirs & ~is_till]
        whole = [device for device, hashed in zip(devices, _hashes(devices)) if hashed not in shared]
        parts = theirs & np.isin(periods["visitor"], shared)
        rows = Marks(dict.fromkeys([*accounts.tolist(), *_hashes(whole).tolist()], LATEST))
        rows.periods = list(
            zip(*(column[parts].tolist() for column in (periods["visitor"], periods["time"], ends)))
        )

        named = {*_hashes(users).tolist(), *_hashes(given).tolist()}
        linked = len({*rows.until, *(visitor for visitor, _, _ in rows.periods)} - named)
        plain = {device.removeprefix(VISITOR_MARK) for device in whole}
        left = sorted(one.removeprefix(VISITOR_MARK) for one in self._known(self._marked(doubtful)))
        return Erasure(rows, linked, _hashes(plain - self._known(plain)).tolist(), left)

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
        wanted, tables = pa.array(list(ids), pa.string()), self._rows_with_both_ids() if ids else ()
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

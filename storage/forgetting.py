"""Erasing users from the log, and the marks that keep their rows from being read again."""

import time
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamrec.features.hashing import hash_texts
from streamrec.rows.erased import belonging_to
from streamrec.storage.backends.faults import Conflict, Unavailable
from streamrec.storage.cleanup import discard, own_names, sweep
from streamrec.storage.commits import Commit, Entry, ForestState, Ref, Withdrawal
from streamrec.storage.log import read_entry, write_entry
from streamrec.storage.store import Store
from streamrec.storage.withdrawals import rows_of_the_log


def forgotten(store: Store, commit: Commit) -> dict[int, int]:
    """The time up to which rows are erased, in microseconds, by the hash of each erased user's id."""
    if commit.forgotten is None:
        return {}
    marks = store.read_table(commit.forgotten)
    return dict(zip(marks["user_hash"].to_pylist(), marks["until"].to_pylist()))


@contextmanager
def heeding_forget(store: Store, draft: Commit) -> Iterator[Store]:
    """The store, for a long job on a draft. If a user is forgotten meanwhile, it ends in a `Conflict`.

    What the job wrote is then removed: it may hold the user, and be too young for the sweep of `forget`.
    """
    own = Store(store.location)
    try:
        yield own
    except Unavailable:
        discard(own)
        raise
    finally:
        head = store.head(missing_ok=True)
        if head.forgotten and head.forgotten != draft.forgotten:
            sweep(store, head, {*own_names(own), *(ref.name for ref in draft.refs())})
            raise Conflict(f"`forget` changed the store {store.location} meanwhile. Run again.")


def with_linked(store: Store, head: Commit, ids: Collection[str], waiting: Iterable[pa.Table]) -> set[str]:
    """Some ids, the accounts that those which are visitors' last logged in to, and all their visitors.

    No further account joins through a shared device. `waiting` are checked events that the log lacks.
    """
    entries = [*(entry for held in head.withdrawn for entry in held.log), *head.log]
    blocks, waiting = [entry.ref for entry in entries if entry.kind == "block"], list(waiting)

    def logins(column: str, among: Collection[str]) -> list[tuple[str, str]]:
        """The visitor and the account of some ids' logins, in order. Nobody else's are kept."""
        found, wanted = list[tuple[str, str]](), pa.array(list(among), pa.string())
        tables = chain((store.read_table(ref, ["user", "visitor"]) for ref in blocks), waiting)
        for table in tables if among else ():
            if "visitor" in table.column_names:
                own = table.select(["visitor", "user"]).filter(pc.is_in(table[column], wanted)).drop_null()
                found += zip(own["visitor"].to_pylist(), own["user"].to_pylist())
        return found

    latest = dict(logins("visitor", ids))
    links = logins("user", {*ids, *latest.values()})
    known = {account for _, account in links}  # one account never joins another
    accounts = {*ids, *(account for visitor, account in latest.items() if visitor not in known)}
    visitors = {visitor for visitor, account in links if account in accounts}
    return accounts | visitors - {account for _, account in logins("user", visitors)}


class Eraser:
    """Rewrites the tables that hold some users, each once, however many versions share it."""

    def __init__(self, store: Store, users: Collection[str]) -> None:
        self._store, self._users = store, pa.array(users, pa.string())
        self._hashes: list[int] = hash_texts(self._users).tolist()
        self._remains: dict[Entry, tuple[Entry, ...]] = {}
        self._erased: dict[Entry, Counter[str]] = {}
        self._timed: list[pa.Table] = []  # the user and the time of each erased row

    @property
    def found(self) -> bool:
        """Whether any version so far held one of them."""
        return any(rest != (entry,) for entry, rest in self._remains.items())

    def without_users(self, commit: Commit) -> Commit:
        """A copy of a commit whose log lacks the users. Their rows now count as skipped."""
        clean = commit.model_copy()
        clean.log = self._erase(commit.log)
        clean.withdrawn = tuple(
            Withdrawal(to=held.to, log=self._erase(held.log)) for held in commit.withdrawn
        )
        rows = self.count(commit)
        clean.baskets -= rows["baskets"]
        clean.totals = commit.totals.plus(
            events=-rows["block"], rejected=-rows["rejected"], skipped=rows["block"] + rows["rejected"]
        )
        return clean

    def without_traces(self, commit: Commit) -> Commit:
        """The same, less all that was learned with the users. A rollback to it learns its log again."""
        clean = self.without_users(commit)
        if clean.log != commit.log:
            clean.snapshot, clean.forest = None, ForestState()
        return clean

    def count(self, commit: Commit) -> Counter[str]:
        """The users' rows in a commit's log by kind, and their baskets."""
        return sum((self._erased[entry] for entry in commit.log), Counter())

    def mark(self, commit: Commit, elsewhere: Iterable[pa.Table] = ()) -> Ref:
        """Write a commit's marks with these users' added. `elsewhere` are their events outside the log.

        A mark is at the present, or at the user's latest row where a clock or a time zone was ahead.
        """
        marks, now = forgotten(self._store, commit), time.time_ns() // 1000
        marks |= {key: max(now, marks.get(key, now)) for key in self._hashes}
        for table in (*self._timed, *elsewhere):
            ahead = table.filter(table["time"].to_numpy() > now)
            for key, moment in zip(hash_texts(ahead["user"]).tolist(), ahead["time"].to_pylist()):
                marks[key] = max(moment, marks.get(key, now))
        columns = {"user_hash": pa.array(marks, pa.uint64()), "until": pa.array(marks.values(), pa.int64())}
        return self._store.write_table("forgotten", pa.table(columns))

    def _erase(self, log: tuple[Entry, ...]) -> tuple[Entry, ...]:
        for entry in log:
            if entry not in self._remains:
                self._erased[entry] = Counter()
                self._remains[entry] = (entry,) if entry.kind == "items" else self._erase_from(entry)
        return tuple(rest for entry in log for rest in self._remains[entry])

    def _erase_from(self, entry: Entry) -> tuple[Entry, ...]:
        theirs = self._theirs(entry)
        if not theirs.any():
            return (entry,)
        table = read_entry(self._store, entry)
        erased, rest = table.filter(theirs), table.filter(~theirs)
        self._erased[entry][entry.kind] = rows_of_the_log(erased) if entry.kind == "rejected" else len(erased)
        if entry.kind == "block":
            self._erased[entry]["baskets"] = pc.sum(erased["first"]).as_py()
        if entry.kind in ("block", "outcomes"):
            self._timed.append(erased.select(["user", "time"]))
        return (write_entry(self._store, entry.kind, rest),) if len(rest) else ()

    def _theirs(self, entry: Entry) -> np.ndarray:
        column = "id" if entry.kind == "users" else "user"
        table = self._store.read_table(entry.ref, [column, "row"])
        if entry.kind == "rejected":
            return belonging_to(table, self._hashes)
        return pc.is_in(table[column], self._users).to_numpy()

"""Erasing users from the log, and the marks that keep their rows from being read again."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import numpy as np
import pyarrow as pa

from streamrec.features.hashing import hash_texts
from streamrec.records import basket_count
from streamrec.rows.erased import Marks, among, belonging_to
from streamrec.storage.backends.faults import Conflict, Unavailable
from streamrec.storage.cleanup import discard, own_names, sweep
from streamrec.storage.commits import TIMED_KINDS, Commit, Entry, ForestState, Ref, Withdrawal
from streamrec.storage.log import read_entry, select, write_entry
from streamrec.storage.migration import unmarked_visitors
from streamrec.storage.people import ERASED_BY, Erasure
from streamrec.storage.store import Store
from streamrec.storage.withdrawals import rows_of_the_log

# The mark of a period on a shared visitor has a `since`, and that of a whole user has none.
_MARKS = pa.schema({"user_hash": pa.uint64(), "since": pa.int64(), "until": pa.int64()})


def forgotten(store: Store, commit: Commit) -> Marks:
    """Whose rows are erased, and up to when."""
    marks = Marks()
    if not commit.forgotten:
        return marks
    for row in store.read_table(commit.forgotten).to_pylist():
        if row.get("since") is None:
            marks.until[row["user_hash"]] = row["until"]
        else:
            marks.periods.append((row["user_hash"], row["since"], row["until"]))
    return marks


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


class Eraser:
    """Rewrites the tables that hold some people's rows, each once, however many versions share it."""

    def __init__(self, store: Store, erasure: Erasure) -> None:
        self._store, self._erasure, self._rows = store, erasure, erasure.marks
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
        latest = dict[int, int]()
        for table in (*self._timed, *elsewhere):
            ahead = table.filter(table["time"].to_numpy() > now)
            for key, moment in zip(hash_texts(ahead["user"]).tolist(), ahead["time"].to_pylist()):
                latest[key] = max(moment, latest.get(key, now))
        marks.until |= {key: max(latest.get(key, now), marks.until.get(key, now)) for key in self._rows.until}
        marks.periods += [
            (key, since, min(until, latest.get(key, now))) for key, since, until in self._rows.periods
        ]
        rows = [*((key, None, until) for key, until in marks.until.items()), *marks.periods]
        return self._store.write_table("forgotten", pa.table(list(zip(*rows)), schema=_MARKS))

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
        erased, rest = table.filter(theirs), select(entry.kind, table, ~theirs)
        self._erased[entry][entry.kind] = rows_of_the_log(erased) if entry.kind == "rejected" else len(erased)
        if entry.kind == "block":
            self._erased[entry]["baskets"] = basket_count(table) - basket_count(rest)
        if entry.kind in TIMED_KINDS:
            self._timed.append(erased.select(["user", "time"]))
        return (write_entry(self._store, entry.kind, rest),) if len(rest) else ()

    def _theirs(self, entry: Entry) -> np.ndarray:
        table = self._store.read_table(entry.ref, ["id", "row", *ERASED_BY])
        if entry.kind == "users":
            return among(table["id"], self._rows.until)
        if entry.kind == "rejected":
            return belonging_to(table, self._rows.until)
        return self._erasure.covers(table)


def marks_of(store: Store, commit: Commit) -> Marks:
    """All that checking new rows needs to know of the ids that a store has had."""
    marks = forgotten(store, commit)
    marks.unmarked = unmarked_visitors(store.read_table, commit)
    return marks

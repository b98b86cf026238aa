"""Erasing a user from the log, and the marks that keep their rows from being read again."""

import re
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import pyarrow as pa
import pyarrow.compute as pc

from streamrec.features.hashing import hash_text
from streamrec.storage.cleanup import discard, own_names, sweep
from streamrec.storage.commits import Commit, Entry, ForestState, Ref, Withdrawal
from streamrec.storage.faults import Conflict, Unavailable
from streamrec.storage.log import read_entry, write_entry
from streamrec.storage.store import Store
from streamrec.storage.withdrawals import rows_of_the_log

_NEVER = -(2**62)  # the time of the latest event, where there is none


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


class Eraser:
    """Rewrites the tables that hold a user, each once, however many versions share it."""

    def __init__(self, store: Store, user: str) -> None:
        self._store, self._user = store, user
        self._remains: dict[Entry, tuple[Entry, ...]] = {}
        self._erased: dict[Entry, Counter[str]] = {}
        self._until = _NEVER

    @property
    def found(self) -> bool:
        """Whether any version so far held the user."""
        return any(rest != (entry,) for entry, rest in self._remains.items())

    def without_user(self, commit: Commit) -> Commit:
        """A copy of a commit whose log lacks the user. Their rows now count as skipped."""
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
        """The same, less all that was learned with the user. A rollback to it learns its log again."""
        clean = self.without_user(commit)
        if clean.log != commit.log:
            clean.snapshot, clean.forest = None, ForestState()
        return clean

    def count(self, commit: Commit) -> Counter[str]:
        """The user's rows in a commit's log by kind, and their baskets."""
        return sum((self._erased[entry] for entry in commit.log), Counter())

    def mark(self, commit: Commit, elsewhere: Iterable[int] = ()) -> Ref:
        """Write a commit's marks with this user's added. `elsewhere`: the times of their inbox rows.

        The mark is no earlier than the log's end, as the sources may hold rows of theirs that were skipped.
        """
        marks, key = forgotten(self._store, commit), int(hash_text(self._user))
        now = time.time_ns() // 1000  # one mistyped year must not shut the user out until then
        ends = [min(ref.span[1], now) for ref in commit.log_refs() if ref.span]
        marks[key] = max(self._until, marks.get(key, _NEVER), *ends, *elsewhere)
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
        if not pc.any(theirs).as_py():
            return (entry,)
        table = read_entry(self._store, entry)
        erased, rest = table.filter(theirs), table.filter(pc.invert(theirs))
        self._erased[entry][entry.kind] = rows_of_the_log(erased) if entry.kind == "rejected" else len(erased)
        if entry.kind == "block":
            self._erased[entry]["baskets"] = pc.sum(erased["first"]).as_py()
        if entry.kind in ("block", "outcomes"):
            self._until = max(self._until, pc.max(erased["time"]).as_py() or _NEVER)
        return (write_entry(self._store, entry.kind, rest),) if len(rest) else ()

    def _theirs(self, entry: Entry) -> pa.ChunkedArray:
        column = "id" if entry.kind == "users" else "user"
        table = self._store.read_table(entry.ref, [column, "row"])
        theirs = pc.equal(table[column], self._user)
        if entry.kind == "rejected":  # a row too broken to have a user is theirs if their id is a word of it
            word = rf"(^|[^\pL\pN]){re.escape(self._user)}($|[^\pL\pN])"
            theirs = pc.coalesce(theirs, pc.match_substring_regex(table["row"], word))
        return theirs.fill_null(False)

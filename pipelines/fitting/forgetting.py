"""`forget`: erase a user from every version that a store keeps."""

import time
from collections import Counter
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from streamrec.pipelines import refresh
from streamrec.pipelines.ingestion import rejected, sources
from streamrec.storage.commits import Commit, Entry, ForestState, Withdrawal
from streamrec.storage.log import read_entry, write_entry
from streamrec.storage.snapshots import ranker_at, save_snapshot, usable_snapshot
from streamrec.storage.store import Store
from streamrec.storage.stored_settings import settings_of
from streamrec.storage.upkeep import amend, sweep


class Forgotten(NamedTuple):
    """The store's latest commit, whether it is new, and the rows erased from its log, by kind."""

    commit: Commit
    committed: bool
    rows: Counter[str]


def forget_user(store: Store, user: str) -> Forgotten:
    """Commit the store without a user, then remove every file that held them."""

    def attempt(head: Commit) -> Forgotten:
        began = time.time()
        eraser = _Eraser(store, user)
        draft = eraser.without_user(head).draft("forget")
        amend(store, head, draft, eraser.earlier)
        if not any(eraser.erased.values()):
            return Forgotten(head, False, Counter())

        snapshot = usable_snapshot(head)
        ranker = ranker_at(store, settings_of(store, head), head)
        ranker.forget(user)
        draft.snapshot = save_snapshot(store, ranker, draft.version, snapshot)
        draft.forest = refresh.forget_user(store, head.forest, user) if snapshot else ForestState()
        draft.users, draft.items = ranker.user_count, ranker.item_count
        draft.parts["inputs"] = sources.forget(store, head, user, eraser.sources, eraser.latest)
        draft.start_lineage()
        draft.horizon = began  # no grace: readers and writers that hold older files start again
        return Forgotten(store.commit(draft), True, eraser.count(head))

    done = store.with_head(attempt)
    # Also when nothing was found, which finishes a run that was cut short after its commit.
    store.drop_retired(done.commit)
    store.with_head(lambda head: sweep(store, head))
    return done


class _Eraser:
    """Rewrites the tables that hold a user, each once, however many versions share it."""

    def __init__(self, store: Store, user: str) -> None:
        self._store, self._user = store, user
        self._remains: dict[Entry, tuple[Entry, ...]] = {}
        self.erased: dict[Entry, Counter[str]] = {}
        self.sources: set[int] = set()
        self.latest = -(2**63)

    def without_user(self, commit: Commit) -> Commit:
        """A commit whose log lacks the user. Their rows now count as skipped."""
        log = self._erase(commit.log)
        withdrawn = tuple(Withdrawal(to=held.to, log=self._erase(held.log)) for held in commit.withdrawn)
        rows = self.count(commit)
        moved = {"events": -rows["block"], "rejected": -rows["rejected"]}
        totals = commit.totals.plus(**moved, skipped=-sum(moved.values()))
        baskets = commit.baskets - rows["baskets"]
        return commit.model_copy(
            update={"log": log, "withdrawn": withdrawn, "totals": totals, "baskets": baskets}
        )

    def earlier(self, commit: Commit) -> Commit:
        """An earlier version. What it learned from the user goes; a rollback to it learns its log again."""
        clean = self.without_user(commit)
        if clean.log != commit.log:
            clean.snapshot, clean.forest = None, ForestState()
        return clean

    def count(self, commit: Commit) -> Counter[str]:
        """The user's rows in a commit's log by kind, and their baskets."""
        return sum((self.erased[entry] for entry in commit.log), Counter())

    def _erase(self, log: tuple[Entry, ...]) -> tuple[Entry, ...]:
        for entry in log:
            if entry not in self._remains:
                self.erased[entry] = Counter()
                self._remains[entry] = self._erase_from(entry)
        return tuple(rest for entry in log for rest in self._remains[entry])

    def _erase_from(self, entry: Entry) -> tuple[Entry, ...]:
        if entry.kind == "items":
            return (entry,)
        if entry.kind == "rejected":
            rest = rejected.without_user(read_entry(self._store, entry), self._user)
        else:
            column = "id" if entry.kind == "users" else "user"
            theirs = pc.equal(self._store.read_table(entry.ref, [column])[column], self._user)
            if not pc.any(theirs).as_py():
                return (entry,)
            table = read_entry(self._store, entry)
            self._note(entry, table.filter(theirs))
            rest = table.filter(pc.invert(theirs))
        if len(rest) == entry.ref.rows:
            return (entry,)
        self.erased[entry][entry.kind] = entry.ref.rows - len(rest)
        return (write_entry(self._store, entry.kind, rest),) if len(rest) else ()

    def _note(self, entry: Entry, rows: pa.Table) -> None:
        if entry.kind != "users":
            self.sources.update(rows["source"].to_pylist())
            self.latest = max(self.latest, pc.max(rows["time"]).as_py())
        if entry.kind == "block":
            self.erased[entry]["baskets"] = pc.sum(rows["first"]).as_py()

"""The ranker of a version: the last snapshot, and then the later records."""

from collections.abc import Iterable

import pyarrow as pa

from streamrec.ranking.ranker import RECIPE, SHARDS, Ranker
from streamrec.settings import Settings
from streamrec.storage.commits import Commit, Kind, Snapshot
from streamrec.storage.log import records
from streamrec.storage.store import Store


def save_snapshot(store: Store, ranker: Ranker, version: int, previous: Snapshot | None) -> Snapshot:
    """Write a ranker that has learned all up to `version`.

    `previous` is the snapshot that it was restored from; shards that are unchanged since are not written.
    """
    changed = set(ranker.changed_shards())
    shards = tuple(
        previous.shards[shard]
        if previous and shard not in changed
        else store.write_arrays("snapshot-users", ranker.shard_state(shard))
        for shard in range(SHARDS)
    )
    shared = store.write_arrays("snapshot-shared", *ranker.shared_state())
    return Snapshot(version=version, recipe=RECIPE, shared=shared, shards=shards)


def usable_snapshot(commit: Commit) -> Snapshot | None:
    """A commit's snapshot, unless it comes from a release whose ranker learned differently."""
    return commit.snapshot if commit.snapshot and commit.snapshot.recipe == RECIPE else None


def open_snapshot(store: Store, settings: Settings, snapshot: Snapshot | None) -> Ranker:
    """The ranker in a snapshot, or one that has learned nothing."""
    if snapshot is None:
        return Ranker(settings)
    shards = (store.read_arrays(shard)[0] for shard in snapshot.shards)
    return Ranker.restore(settings, *store.read_arrays(snapshot.shared), shards)


def ranker_at(store: Store, settings: Settings, commit: Commit) -> Ranker:
    """The ranker that has learned a commit's whole log."""
    snapshot = usable_snapshot(commit)
    ranker = open_snapshot(store, settings, snapshot)
    learn_records(ranker, records(store, commit, after=snapshot.version if snapshot else 0))
    return ranker


def learn_records(ranker: Ranker, tables: Iterable[tuple[Kind, pa.Table]]) -> None:
    """Learn what `log.records` yields."""
    for kind, table in tables:
        if kind == "items":
            ranker.learn_items(table)
        elif kind == "users":
            ranker.learn_users(table)
        else:
            ranker.learn(table)

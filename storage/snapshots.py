"""The ranker of a version: the last snapshot, and then the later records."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa

from streamrec.ranking.ranker import RECIPE, SHARDS, Ranker
from streamrec.settings import Settings
from streamrec.storage.commits import Commit, ForestState, Kind, Ref, Snapshot
from streamrec.storage.log import records
from streamrec.storage.store import Store

_THREADS = 3  # one compresses while another waits for the disk; each holds a copy of a shard
_LARGE_BYTES = 1 << 30  # of counters. Beyond this, one thread writes, since the copies would set the peak


def save_snapshot(store: Store, ranker: Ranker, version: int, previous: Snapshot | None) -> Snapshot:
    """Write a ranker that has learned all up to `version`.

    `previous` is the snapshot that it was restored from; shards that are unchanged since are not written.
    """
    changed = set(ranker.changed_shards())

    def save_shard(shard: int) -> Ref:
        if previous and shard not in changed:
            return previous.shards[shard]
        return store.write_arrays("snapshot-users", ranker.shard_state(shard))

    large = ranker.user_bytes > _LARGE_BYTES
    with ThreadPoolExecutor(1 if large else _THREADS) as pool:
        shared = pool.submit(store.write_arrays, "snapshot-shared", *ranker.shared_state())
        shards = tuple(pool.map(save_shard, range(SHARDS)))
    return Snapshot(version=version, recipe=RECIPE, shared=shared.result(), shards=shards)


def is_outdated(commit: Commit) -> bool:
    """Whether a commit's snapshot and forests come from a release whose ranker learned differently."""
    return commit.snapshot is not None and commit.snapshot.recipe != RECIPE


def usable_snapshot(commit: Commit) -> Snapshot | None:
    """A commit's snapshot, if this release can go on from it."""
    return None if is_outdated(commit) else commit.snapshot


def usable_forest(commit: Commit) -> ForestState:
    """A commit's forests and shortlists, or none if they belong to another release's ranker."""
    return ForestState() if is_outdated(commit) else commit.forest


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

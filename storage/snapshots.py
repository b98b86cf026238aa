"""The ranker of a version: the last snapshot, and then the later records."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from streamrec.features.shards import Shard
from streamrec.ranking.ranker import RECIPE, SHARDS, Ranker
from streamrec.settings import Settings
from streamrec.storage.commits import Commit, ForestState, Kind, Ref, Snapshot, Stack
from streamrec.storage.layers import StoredLayer, write_layer
from streamrec.storage.log import records
from streamrec.storage.objects import StoredObject
from streamrec.storage.patches import apply_patch, make_patch
from streamrec.storage.store import Store

_THREADS = 3  # one compresses while another waits for the disk; each holds a compressed layer
_GROWTH = 4  # a layer is merged with those above it unless it has this many times their users


def save_snapshot(store: Store, ranker: Ranker, version: int, previous: Snapshot | None) -> Snapshot:
    """Write a ranker that has learned all up to `version`: what changed since it was opened at `previous`."""
    with ThreadPoolExecutor(_THREADS) as pool:
        shared = pool.submit(_save_shared, store, ranker, previous)
        shards = tuple(pool.map(partial(_save_shard, store, ranker, previous=previous), range(SHARDS)))
    return Snapshot(version=version, recipe=RECIPE, shards=shards, **shared.result())


def page_out(store: Store, ranker: Ranker, previous: Snapshot) -> Snapshot:
    """Move a ranker's users from memory to the store. The result is the next call's `previous`."""
    shards = tuple(_save_shard(store, ranker, number, previous) for number in range(SHARDS))
    paged = previous.model_copy(update={"shards": shards})
    ranker.histories.shards = shards_of(store, paged)
    return paged


def _save_shard(store: Store, ranker: Ranker, number: int, previous: Snapshot | None) -> Stack:
    """Write the users of one shard who changed since the ranker was opened at `previous`, as a new layer."""
    shard = ranker.histories.shards[number]
    if previous and not shard.changed:
        return previous.shards[number]
    # No layer that may hold a forgotten user stays.
    layers = list(previous.shards[number].layers) if previous and not len(shard.dropped) else []
    return _topped(store, shard, layers, shard.registry.count)


def restack(store: Store, stack: Stack) -> Stack:
    """Merge the top layer of a shard with those below that are not much larger."""
    *layers, top = stack.layers
    return _topped(store, _shard_of(store, stack), layers, top.rows) if _is_near(layers, top.rows) else stack


def _is_near(layers: list[Ref], rows: int) -> bool:
    return bool(layers) and layers[-1].rows < _GROWTH * rows


def _topped(store: Store, shard: Shard, layers: list[Ref], rows: int) -> Stack:
    """A shard's lower layers, and a new one. That has the `rows` above them, and the layers near its size."""
    while _is_near(layers, rows):
        rows += layers.pop().rows
    if len(hashes := shard.hashes(len(layers))):
        layers.append(write_layer(store, hashes, shard.packed(hashes)))
    return Stack(layers=tuple(layers), users=shard.count)


def _save_shared(store: Store, ranker: Ranker, previous: Snapshot | None) -> dict[str, Any]:
    """Write a patch, until the patches would together outweigh the whole, or a user is forgotten."""
    arrays, meta = ranker.shared_state()
    if previous and not any(len(shard.dropped) for shard in ranker.histories.shards):
        base, spent = previous.shared, previous.patched
        made = make_patch(StoredObject(store.files, base), arrays, ranker.table_lengths(), base.size - spent)
        if made:
            patch = store.write_arrays("snapshot-patch", made[0], {"meta": meta, "layout": made[1]})
            return {"shared": base, "patch": patch, "patched": spent + patch.size}
    return {"shared": store.write_arrays("snapshot-shared", arrays, meta)}


def read_shared(store: Store, snapshot: Snapshot) -> tuple[dict[str, np.ndarray], Any]:
    """What `Ranker.shared_state` gave for a snapshot."""
    if snapshot.patch is None:
        return store.read_arrays(snapshot.shared)
    patch, notes = store.read_arrays(snapshot.patch)
    return apply_patch(StoredObject(store.files, snapshot.shared), patch, notes["layout"]), notes["meta"]


def shards_of(store: Store, snapshot: Snapshot) -> list[Shard]:
    """A snapshot's shards. Each reads the store when it is first needed."""
    return [_shard_of(store, stack) for stack in snapshot.shards]


def _shard_of(store: Store, stack: Stack) -> Shard:
    return Shard(opener=partial(_layers, store, stack), idle=stack.users)


def _layers(store: Store, stack: Stack) -> list[StoredLayer]:
    return [StoredLayer(store, ref) for ref in stack.layers]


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
    return Ranker.restore(settings, *read_shared(store, snapshot), shards_of(store, snapshot))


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

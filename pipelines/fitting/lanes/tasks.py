"""The tasks of a round. Each reads objects and writes new ones, so it is safe to repeat."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from streamrec.features.tables.pair_merging import Part
from streamrec.pipelines.cluster.memory import release_memory
from streamrec.pipelines.fitting.lanes.checkpoints import Checkpoint
from streamrec.pipelines.fitting.lanes.dealing import Dealt, LaneSpill, add_items
from streamrec.ranking.lanes.merging import Lane, LaneClocks, merge, merge_part
from streamrec.ranking.ranker import Ranker
from streamrec.settings import Settings
from streamrec.storage.commits import Commit, Ref, Snapshot, Stack
from streamrec.storage.layers import write_layer
from streamrec.storage.log import records_between
from streamrec.storage.snapshots import learn_records, open_snapshot, save_snapshot
from streamrec.storage.store import Scratch


class Outcome(NamedTuple):
    """What a lane leaves."""

    tops: dict[int, Stack]  # by shard: a layer of the lane's users, and how many of them are new
    changes: Ref
    pairs: list[Ref]  # the changes of each part
    clocks: LaneClocks

    def refs(self) -> list[Ref]:
        return [self.changes, *self.pairs, *(layer for top in self.tops.values() for layer in top.layers)]


def stacked(start: Snapshot, outcomes: list[Outcome]) -> list[Stack]:
    """The shards, with the lanes' layers on top. No user is in two lanes of a round."""
    shards = list(start.shards)
    for number, top in (top for outcome in outcomes for top in outcome.tops.items()):
        shards[number] = Stack(
            layers=shards[number].layers + top.layers, users=shards[number].users + top.users
        )
    return shards


@dataclass(frozen=True)
class LaneJob:
    """What all tasks of a run share. A shared state that they give knows the items of the coming round."""

    scratch: Scratch
    settings: Settings

    def open_run(self, commit: Commit, stop: int, coming: list[Dealt]) -> Snapshot:
        """Learn the first events in order."""
        store = self.scratch.store
        ranker = self._open(commit.snapshot)
        ranker.grow_weights(commit.totals.events)  # for the whole run, since lanes cannot
        learn_records(ranker, records_between(store, commit, 0, stop))
        add_items(ranker, coming)
        return save_snapshot(store, ranker, commit.version, commit.snapshot)

    def learn_lane(self, start: Snapshot, spills: list[LaneSpill], parts: list[Part]) -> Outcome:
        store = self.scratch.store
        ranker = self._open(start)
        ranker.threads = 1  # the other lanes keep the cores busy
        own, tops = Lane(ranker), {}
        learn_records(ranker, ((kind, scratch.read(key)) for kind, scratch, key in spills))
        for number, shard in enumerate(ranker.histories.shards):
            if shard.registry.count:
                hashes = np.sort(shard.registry.hashes[: shard.registry.count])
                layer = write_layer(store, hashes, shard.packed(hashes))
                tops[number] = Stack(layers=(layer,), users=shard.count - start.shards[number].users)
        pairs = [store.write_arrays("lane", own.pair_changes(part)) for part in parts]
        return Outcome(tops, store.write_arrays("lane", own.changes()), pairs, own.clocks())

    def merge_pairs(self, start: Snapshot, part: Part, changes: list[Ref]) -> Ref:
        store = self.scratch.store
        ranker = self._open(start)
        return store.write_arrays("lane", merge_part(ranker, part, self._read(changes)))

    def merge_lanes(
        self, start: Checkpoint, outcomes: list[Outcome], parts: list[Ref], coming: list[Dealt]
    ) -> tuple[Ref, list[list[float]]]:
        """The shared state after a round, and its `Checkpoint.mean`. `parts` are what `merge_pairs` gave."""
        store = self.scratch.store
        ranker, mean = self._open(start.snapshot), np.array(start.mean, np.float32)
        if outcomes:
            clocks, changes = zip(*((outcome.clocks, outcome.changes) for outcome in outcomes))
            mean = merge(ranker, clocks, self._read(changes), self._read(parts), mean)
        add_items(ranker, coming)
        return store.write_arrays("snapshot-shared", *ranker.shared_state()), mean.tolist()

    def _open(self, snapshot: Snapshot | None) -> Ranker:
        release_memory()  # that of the worker's last task
        return open_snapshot(self.scratch.store, self.settings, snapshot)

    def _read(self, refs: Iterable[Ref]) -> Iterator[dict[str, np.ndarray]]:
        return (self.scratch.store.read_arrays(ref)[0] for ref in refs)

"""The tasks of a round. Each reads objects and writes new ones, so it is safe to repeat."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from streamrec.pipelines.fitting.lanes.dealing import Dealt, Spill, stock
from streamrec.ranking.lanes.merging import Lane, Standing, merge
from streamrec.settings import Settings
from streamrec.storage.commits import Commit, Ref, Snapshot, Stack
from streamrec.storage.layers import write_layer
from streamrec.storage.log import records_between
from streamrec.storage.snapshots import learn_records, open_snapshot, save_shard, save_snapshot
from streamrec.storage.store import Scratch


class Outcome(NamedTuple):
    """What a lane leaves."""

    lane: int
    shard: Stack
    borrowed: dict[int, Stack]  # of other shards: a layer of those whom logins brought, and the users gained
    changes: Ref
    standing: Standing


@dataclass(frozen=True)
class Job:
    """What all tasks of a run share. A snapshot that they give knows the items of the coming round."""

    scratch: Scratch
    settings: Settings

    def open_run(self, commit: Commit, stop: int, coming: list[Dealt]) -> Snapshot:
        """Learn the first events in order."""
        store = self.scratch.store
        ranker = open_snapshot(store, self.settings, commit.snapshot)
        learn_records(ranker, records_between(store, commit, 0, stop))
        stock(ranker, coming)
        return save_snapshot(store, ranker, commit.version, commit.snapshot)

    def learn_lane(self, start: Snapshot, lane: int, spills: list[Spill]) -> Outcome:
        store = self.scratch.store
        ranker = open_snapshot(store, self.settings, start)
        own = Lane(ranker)
        learn_records(ranker, ((kind, scratch.read(key)) for kind, scratch, key in spills))
        changes = store.write_arrays("lane", own.changes())
        borrowed = {}
        for number, shard in enumerate(ranker.histories.shards):
            if number != lane and shard.registry.count:
                hashes = np.sort(shard.registry.hashes[: shard.registry.count])
                layer = write_layer(store, hashes, shard.packed(hashes))
                borrowed[number] = Stack(layers=(layer,), users=shard.count - start.shards[number].users)
        return Outcome(lane, save_shard(store, ranker, lane, start), borrowed, changes, own.standing())

    def merge_lanes(self, start: Snapshot, outcomes: list[Outcome], coming: list[Dealt]) -> Snapshot:
        store = self.scratch.store
        ranker = open_snapshot(store, self.settings, start)
        if outcomes:
            changes = (store.read_arrays(outcome.changes)[0] for outcome in outcomes)
            merge(ranker, [outcome.standing for outcome in outcomes], changes)
        stock(ranker, coming)
        shards = dict(enumerate(start.shards)) | {outcome.lane: outcome.shard for outcome in outcomes}
        for outcome in outcomes:
            for number, top in outcome.borrowed.items():
                under = shards[number]
                shards[number] = Stack(layers=under.layers + top.layers, users=under.users + top.users)
        shared = store.write_arrays("snapshot-shared", *ranker.shared_state())
        return Snapshot(version=start.version, recipe=start.recipe, shared=shared, shards=(*shards.values(),))

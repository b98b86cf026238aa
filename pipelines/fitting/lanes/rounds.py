"""Running the rounds on a cluster. Only names and positions pass through the client."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any
from uuid import uuid4

from distributed import Client, Future, as_completed

from streamrec.pipelines.cluster.connection import away_from_serving
from streamrec.pipelines.cluster.progress import Progress
from streamrec.pipelines.fitting.damage import DamageFinder
from streamrec.pipelines.fitting.lanes.checkpoints import Checkpoint, Checkpoints
from streamrec.pipelines.fitting.lanes.dealing import Dealt, deal
from streamrec.pipelines.fitting.lanes.logins import find_moves, find_ties
from streamrec.pipelines.fitting.lanes.plan import LanePlan
from streamrec.pipelines.fitting.lanes.tasks import LaneJob, Outcome, stacked
from streamrec.settings import Settings
from streamrec.storage.commits import Commit, Ref, Snapshot, Stack
from streamrec.storage.forgetting import heeding_forget
from streamrec.storage.snapshots import restack
from streamrec.storage.store import Store

_MOST_LAYERS = 16  # of a shard, between rounds; a lane keeps them open
_RETRIES = 2  # a worker that has lost its way to the store may fail a task before the scheduler drops it


class Rounds:
    """One run's rounds. A task's result is fetched and passed on as a value, so none is ever made again."""

    def __init__(self, client: Client, store: Store, draft: Commit, plan: LanePlan) -> None:
        self._client, self._store, self._draft, self._plan = client, store, draft, plan
        self._checkpoints = Checkpoints(store, draft, plan)
        self._options = away_from_serving(client)
        self._running: list[Future] = []

    def learn(self, settings: Settings, progress: Progress, events: int) -> Snapshot:
        """The ranker after the last round. The run has so many events."""
        rounds, done = self._plan.rounds, self._checkpoints.latest()
        if done and DamageFinder(self._client, self._store)(done.snapshot.refs()):
            done = None
        with self._job(settings) as job:
            first = done.rounds if done else 0
            progress("Learning", rounds[first - 1][-1][1] if first else 0, events, "events")
            pieces = self._gather(self._deal(job, first))
            dealing = self._deal(job, first + 1)
            if not done:
                task = self._submit("learn", job.open_run, self._draft, self._plan.start, pieces)
                done = Checkpoint(rounds=0, snapshot=self._gather([task])[0])
                self._checkpoints.keep(done)
            for number in range(first, len(rounds)):
                start, stop = rounds[number][0][0], rounds[number][-1][1]
                if settings.events.visitor:
                    pieces = self._deal_by_logins(job, number, done.snapshot)
                lanes = self._lanes(job, done.snapshot, pieces)
                for count, _ in enumerate(as_completed(lanes, with_results=True, loop=self._client.loop), 1):
                    stage = f"Learning: round {number + 1} of {len(rounds)}"
                    progress(stage, start + (stop - start) * count // len(lanes), events, "events")
                outcomes: list[Outcome] = self._gather(lanes)
                learned, pieces = pieces, self._gather(dealing)
                parts = self._merge_pairs(job, done.snapshot, outcomes)
                task = self._submit("merge", job.merge_lanes, done, outcomes, parts, pieces)
                dealing = self._deal(job, number + 2)  # work for those who do not merge, as are the shards
                shards = self._restack(stacked(done.snapshot, outcomes), number + 1 == len(rounds))
                spent = [*done.snapshot.refs(), *parts, *(ref for each in outcomes for ref in each.refs())]
                shared, mean = self._gather([task])[0]
                before = done.snapshot
                merged = Snapshot(version=before.version, recipe=before.recipe, shared=shared, shards=shards)
                done = Checkpoint(rounds=number + 1, snapshot=merged, mean=mean)
                self._checkpoints.keep(done)
                self._remove(set(spent) - set(done.snapshot.refs()))
                self._store.files.each(self._store.files.delete, [piece.scratch.folder for piece in learned])
        return done.snapshot

    def finish(self, merged: Snapshot, final: Snapshot) -> None:
        """Remove what the run's final snapshot has replaced of the last round's."""
        self._checkpoints.clear()
        self._remove(set(merged.refs()) - set(final.refs()))

    @contextmanager
    def _job(self, settings: Settings) -> Iterator[LaneJob]:
        with heeding_forget(self._store, self._draft) as own, own.scratch() as scratch:
            self._own = own  # the names of this run's objects end in its `writer`
            try:
                yield LaneJob(scratch, settings)
            finally:
                with suppress(Exception):  # the error that ended the run says more
                    self._client.cancel(self._running)

    def _deal(self, job: LaneJob, number: int, moved: str = "") -> list[Future]:
        pieces = self._plan.rounds[number] if number < len(self._plan.rounds) else []
        run = job.scratch, job.settings, self._draft
        return [self._submit("deal", deal, *run, at, self._plan.lanes, moved) for at in pieces]

    def _deal_by_logins(self, job: LaneJob, number: int, start: Snapshot) -> list[Dealt]:
        """Deal a round again, now that it is known who had logged in before it."""
        scratch, draft, pieces = job.scratch, self._draft, self._plan.rounds[number]
        ties = self._gather([self._submit("logins", find_ties, scratch, draft, at, start) for at in pieces])
        (moved,) = self._gather([self._submit("logins", find_moves, scratch, ties)])
        return self._gather(self._deal(job, number, moved))

    def _lanes(self, job: LaneJob, start: Snapshot, pieces: list[Dealt]) -> list[Future]:
        shares = ([spill for piece in pieces for spill in piece.lanes[at]] for at in range(self._plan.lanes))
        return [self._submit("lane", job.learn_lane, start, own, self._plan.parts) for own in shares if own]

    def _merge_pairs(self, job: LaneJob, start: Snapshot, outcomes: list[Outcome]) -> list[Ref]:
        changes = zip(self._plan.parts, zip(*(outcome.pairs for outcome in outcomes)))
        return self._gather(
            [self._submit("pairs", job.merge_pairs, start, at, [*own]) for at, own in changes]
        )

    def _restack(self, shards: list[Stack], last: bool) -> tuple[Stack, ...]:
        """Merge each shard's layers once they are many, and before the one task that closes the run."""
        due = [at for at, stack in enumerate(shards) if len(stack.layers) > (1 if last else _MOST_LAYERS)]
        merged = dict(
            zip(due, self._gather([self._submit("shard", restack, self._own, shards[at]) for at in due]))
        )
        return tuple(merged.get(at, stack) for at, stack in enumerate(shards))

    def _submit(self, name: str, task: Callable[..., Any], *arguments: Any) -> Future:
        # As one object, so that Dask does not search the arguments for tasks.
        call, key = partial(task, *arguments), f"{name}-{uuid4().hex}"
        self._running.append(self._client.submit(call, key=key, retries=_RETRIES, **self._options))
        return self._running[-1]

    def _gather(self, tasks: list[Future]) -> Any:
        results = self._client.gather(tasks)
        for task in tasks:
            self._running.remove(task)
            task.release()
        return results

    def _remove(self, refs: Iterable[Ref]) -> None:
        """Only this run's own objects: an earlier version, or another run, may need the others."""
        keys = [f"objects/{ref.name}" for ref in refs if ref.name.endswith(self._own.writer)]
        self._store.files.each(self._store.files.delete, keys)

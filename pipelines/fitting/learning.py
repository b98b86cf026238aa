"""The `learn` task: from a version's last snapshot to the end of its log."""

import os
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import pairwise
from math import inf
from operator import getitem
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from streamrec.lists.shortlisting import learn_and_shortlist
from streamrec.pipelines import quality
from streamrec.pipelines.cluster.memory import release_memory
from streamrec.pipelines.cluster.progress import Progress
from streamrec.pipelines.cluster.task_progress import follow, reporter
from streamrec.pipelines.cluster.tasks import Tasks
from streamrec.pipelines.fitting.lanes.plan import plan_lanes
from streamrec.pipelines.forests import refresh
from streamrec.pipelines.forests.shortlists import WindowWriter, choose_baskets, sample_baskets
from streamrec.records import basket_bounds
from streamrec.settings import Settings
from streamrec.storage.commits import Commit, ForestState, Kind, Part, Snapshot
from streamrec.storage.forgetting import heeding_forget
from streamrec.storage.log import records_between, unlearned_events, unlearned_lists
from streamrec.storage.snapshots import learn_records, open_snapshot, ranker_at, save_snapshot
from streamrec.storage.store import Store

if TYPE_CHECKING:
    from distributed import Client

Record = tuple[Kind, pa.Table]

_SLICE_ROWS = 1 << 16
_SLICE_SHORTLISTS = 500  # each takes 30 KB until it is put in bins
_FEW_EVENTS = 100_000  # such a log is learned in about the time that a cluster takes to start

# A snapshot takes megabytes however little is new, so `fit` waits for this share of the log, or for these
# many rows. Whoever opens the store learns those rows, which takes about a tenth of a second.
SNAPSHOT_SHARE, SNAPSHOT_ROWS = 0.05, 10_000


@dataclass(frozen=True)
class Learned:
    """What follows from a log up to `snapshot.version`."""

    snapshot: Snapshot
    forest: ForestState
    quality: Part
    users: int
    items: int

    def add_to(self, draft: Commit) -> None:
        """Put it in a draft of the same lineage."""
        draft.snapshot, draft.forest, draft.parts[quality.PART] = self.snapshot, self.forest, self.quality
        draft.users, draft.items = self.users, self.items


@dataclass(frozen=True)
class Closing:
    """What lanes leave to be learned in order: their ranker, and the position of its next event."""

    snapshot: Snapshot
    start: int


def unlearn(draft: Commit) -> None:
    """Drop all that was learned from a draft's log, so that `learn_draft` starts at its first record."""
    draft.snapshot, draft.forest = None, ForestState()
    draft.parts.pop(quality.PART, None)
    draft.start_lineage()


def is_snapshot_due(draft: Commit) -> bool:
    """Whether enough has arrived since a draft's snapshot to be worth another."""
    if not draft.snapshot:
        return True
    # Part of a merged table may be older than the snapshot. Counting it all brings the next one sooner.
    later = [e.ref.rows for e in draft.log if e.last > draft.snapshot.version and e.kind != "rejected"]
    return sum(later) >= min(SNAPSHOT_SHARE * draft.totals.events, SNAPSHOT_ROWS)


def is_large(store: Store, settings: Settings, draft: Commit) -> bool:
    """Whether `learn_draft` should have a cluster."""
    if draft.totals.events + unlearned_lists(draft) > _FEW_EVENTS:
        return True
    return bool(plan_lanes(settings, unlearned_events(store, draft)))


def count_draft(client: "Client | None", store: Store, settings: Settings, draft: Commit) -> None:
    """Bring a draft's counts of users and items up to date, and leave its snapshot as it is."""
    draft.users, draft.items = Tasks(client).run("count", _count, store, settings, draft)


def _count(store: Store, settings: Settings, commit: Commit) -> tuple[int, int]:
    ranker = ranker_at(store, settings, commit)
    return ranker.user_count, ranker.item_count


def learn_draft(
    client: "Client | None",
    store: Store,
    settings: Settings,
    draft: Commit,
    progress: Progress,
    nice: int = 0,
) -> None:
    """Bring a draft's snapshot and forests up to the end of its log.

    `nice` lowers the learner's priority. It is for a job beside the stream, which never has lanes.
    """
    events = unlearned_events(store, draft)
    plan = plan_lanes(settings, events, unlearned_lists(draft))
    if nice or not client or not plan:
        _learn_in_order(client, store, settings, draft, progress, events, nice=nice)
        return
    from streamrec.pipelines.fitting.lanes.rounds import Rounds

    rounds = Rounds(client, store, draft, plan)
    merged = rounds.learn(settings, progress, events)
    _learn_in_order(client, store, settings, draft, progress, events, closing=Closing(merged, plan.stop))
    draft.start_lineage()  # a reader that learned these records in order would get another ranker
    assert draft.snapshot
    rounds.finish(merged, draft.snapshot)


def _learn_in_order(
    client: "Client | None",
    store: Store,
    settings: Settings,
    draft: Commit,
    progress: Progress,
    events: int,
    *,
    nice: int = 0,
    closing: Closing | None = None,
) -> None:
    tasks, held = Tasks(client), []
    try:
        if client is None:
            progress("Learning", 0, events, "events")
            learned, items = learn(
                store, settings, draft, lambda done: progress("Learning", done, events, "events")
            )
        else:
            task = tasks.submit("learn", _learn_on_worker, store, settings, draft, nice, closing)
            # The items' attributes stay on the cluster, where the forests need them.
            learned, items = (tasks.submit("half", getitem, task, half) for half in (0, 1))
            held = [learned, items, task]
            follow(client, task, progress, "Learning", events, "events", closing.start if closing else 0)
        tasks.result(learned).add_to(draft)
        progress("Fitting forests")
        draft.forest = refresh.refresh_forests(
            client, store, settings, draft.forest, draft.version, draft.log, items
        )
    finally:
        for future in held:
            future.release()


def learn(
    store: Store,
    settings: Settings,
    commit: Commit,
    report: Callable[[int], None],
    closing: Closing | None = None,
) -> tuple[Learned, Any]:
    """Learn the records after a commit's snapshot. It writes only new objects, so it is safe to repeat.

    `report` hears how many events are done. The second result is what the forests need of the items.
    """
    previous, start = (closing.snapshot, closing.start) if closing else (commit.snapshot, 0)
    ranker = open_snapshot(store, settings, previous)
    last = unlearned_events(store, commit) - start if closing else inf
    figure, done = commit.part(quality.PART).state, 0
    release_memory()
    with heeding_forget(store, commit) as heeding, ThreadPoolExecutor(1) as aside:
        window, writes = WindowWriter(heeding, settings, commit.forest), []
        chosen = aside.submit(choose_baskets, store, settings, commit, last)
        for kind, table in _read_ahead(records_between(store, commit, start), aside):
            if kind != "block":
                learn_records(ranker, [(kind, table)])
                continue
            if len(table) > _SLICE_ROWS:  # the ranker has left smaller arrays behind
                release_memory()
            for baskets, sample in _slices(table, sample_baskets(table, chosen.result())):
                lists = learn_and_shortlist(ranker, baskets, sample)
                writes.append(aside.submit(window.add, lists))
                figure = quality.observe(figure, lists)
                done += int((baskets["sequence"].to_numpy() >= 0).sum())  # the other rows are no events
                report(done)
        for write in writes:
            write.result()
        forest = aside.submit(window.finish)
        release_memory()
        snapshot = save_snapshot(heeding, ranker, commit.version, previous)
        learned = Learned(snapshot, forest.result(), Part(state=figure), ranker.user_count, ranker.item_count)
    return learned, refresh.describe_items(ranker, settings)


def _read_ahead(records: Iterator[Record], aside: Executor) -> Iterator[Record]:
    """Each record, while the next is being read."""
    record = next(records, None)
    while record:
        coming = aside.submit(next, records, None)
        yield record
        record = coming.result()


def _slices(block: pa.Table, sample: np.ndarray) -> list[tuple[pa.Table, np.ndarray]]:
    """A block and its `sample` in runs of baskets, so short that progress shows and Ctrl-C is heeded."""
    bounds = basket_bounds(block)
    by_rows = np.searchsorted(bounds, [*range(0, len(block), _SLICE_ROWS), len(block)])
    cuts = np.union1d(by_rows, np.flatnonzero(sample)[_SLICE_SHORTLISTS::_SLICE_SHORTLISTS])
    return [(block[bounds[first] : bounds[last]], sample[first:last]) for first, last in pairwise(cuts)]


def _learn_on_worker(
    store: Store, settings: Settings, commit: Commit, nice: int, closing: Closing | None
) -> tuple[Learned, Any]:
    # On Linux a priority belongs to a thread and to those that it starts, and cannot be raised again.
    # On macOS it belongs to the process, so the worker would stay slow for good.
    nice = nice if sys.platform == "linux" else 0
    with ThreadPoolExecutor(1, initializer=os.nice, initargs=(nice,)) as thread:
        return thread.submit(learn, store, settings, commit, reporter(), closing).result()

"""A watcher's slow work. It runs beside the batches, and commits nothing itself."""

import threading
import time
from concurrent.futures import CancelledError, Future
from functools import partial

from distributed import Client

from streamrec.errors import ClusterError, StoreError
from streamrec.pipelines import quality
from streamrec.pipelines.background import in_background
from streamrec.pipelines.cluster.connection import connect
from streamrec.pipelines.cluster.progress import Progress
from streamrec.pipelines.fitting.damage import DamageFinder
from streamrec.pipelines.fitting.learning import Learned, learn_draft, unlearn
from streamrec.pipelines.fitting.trimming import Trimming, trim_log
from streamrec.pipelines.watching.report import WatchReport, log
from streamrec.settings import Settings
from streamrec.storage import Commit, Damaged, Store
from streamrec.storage.cleanup import sweep
from streamrec.storage.log import rows_since
from streamrec.storage.snapshots import usable_snapshot

RETRY_SECONDS = 10.0
NICE = 5  # a snapshot is written by several threads, which would take the cores from fresh events


def stopping_on(event: threading.Event) -> Progress:
    """A silent `Progress` that ends its job once an event is set."""

    def look(_: str) -> None:
        if event.is_set():
            raise CancelledError

    return Progress(look)


class Snapshots:
    """Has a worker bring the snapshot, live quality and the forests up to a recent version."""

    def __init__(self, client: Client, store: Store, settings: Settings, report: WatchReport) -> None:
        self._client, self._settings, self._report = client, settings, report
        self._store = Store(store.location)  # another writer, whose objects outlive a batch that fails
        self._job: Future[tuple[Commit, Trimming]] | None = None
        self._base = Commit()  # the version that the last job was given
        self._unwanted = threading.Event()
        self._began = self._due = self._retry = time.monotonic()

    def tend(self, head: Commit) -> None:
        """Start a job if one is due, and drop one that `head` has overtaken."""
        now, plan = time.monotonic(), self._settings.watch
        if self._job and not self._applies_to(head):
            self.drop()
            # The waits double, so that a new watcher soon has something to show.
            self._due = now + min(plan.snapshot_seconds, now - self._began)
        elif self._job and self._job.done() and (error := self._job.exception()):
            if not isinstance(error, StoreError | ClusterError):
                raise error
            self._report.problems("Learning", [error])
            self._job, self._due, self._retry = None, now, now + RETRY_SECONDS
        many = rows_since(self._base, head) >= plan.snapshot_events
        if not self._job and now >= self._retry and (many or now >= self._due) and _has_unlearned(head):
            self._base, self._unwanted = head, threading.Event()
            copy = head.model_copy(update={"parts": dict(head.parts)})
            self._job = in_background(partial(self._learn_and_trim, copy, stopping_on(self._unwanted)))

    def add_to(self, draft: Commit) -> bool:
        """Put a finished job's results in a draft. False if there are none for it."""
        if not (self._job and self._job.done() and not self._job.exception() and self._applies_to(draft)):
            return False
        done, trimming = self._job.result()
        assert done.snapshot
        Learned(done.snapshot, done.forest, done.part(quality.PART), done.users, done.items).add_to(draft)
        draft.lineage = done.lineage
        trimming.add_to(draft)
        return True

    def drop(self) -> None:
        """End the job, or forget its results."""
        self._unwanted.set()
        self._job, self._due = None, 0.0

    def learn(self, commit: Commit, progress: Progress) -> Commit:
        """Learn a commit's whole log into it: from its snapshot, or from the start if that is of no use."""
        began, store = time.monotonic(), self._store
        if commit.snapshot and not usable_snapshot(commit):
            unlearn(commit)
        with connect(self._client) as client:  # workers that joined meanwhile are checked too
            try:
                learn_draft(client, store, self._settings, commit, progress, NICE)
            except Damaged as damage:
                overtaken = store.head(missing_ok=True).lineage != commit.lineage
                if overtaken or not DamageFinder(client, store)(commit.learned_refs()):
                    raise
                log(f"Learning the whole log again, because {damage}")
                unlearn(commit)
                learn_draft(client, store, self._settings, commit, progress, NICE)
        self._report.problems("Learning")
        figure = f" {quality.sentence(state)}" if (state := commit.part(quality.PART).state) else ""
        log(f"Made the snapshot of version {commit.version} in {time.monotonic() - began:.1f} s.{figure}")
        return commit

    def _learn_and_trim(self, commit: Commit, progress: Progress) -> tuple[Commit, Trimming]:
        learned = self.learn(commit, progress)
        return learned, trim_log(self._store, learned)

    def _applies_to(self, commit: Commit) -> bool:
        return (commit.lineage, commit.snapshot) == (self._base.lineage, self._base.snapshot)


class Sweeps:
    """Removes what no kept version needs, each time that the horizon has moved."""

    def __init__(self, store: Store, report: WatchReport) -> None:
        self._store, self._report = store, report
        self._job: Future[None] | None = None
        self._horizon = self._retry = 0.0

    def tend(self, head: Commit) -> None:
        """Start a sweep if one is due."""
        if self._job and self._job.done():
            self._job.result()  # a fault that is not the store's ends the watcher
            self._job = None
        if not self._job and head.horizon > self._horizon and time.monotonic() >= self._retry:
            self._job = in_background(partial(self._sweep, head.horizon))

    def _sweep(self, horizon: float) -> None:
        try:
            self._store.with_head(partial(sweep, self._store))
            self._horizon = horizon
            self._report.problems("Cleaning up")
        except StoreError as error:
            self._retry = time.monotonic() + RETRY_SECONDS
            self._report.problems("Cleaning up", [error])


def _has_unlearned(head: Commit) -> bool:
    snapshot = usable_snapshot(head)
    after = snapshot.version if snapshot else 0
    return any(entry.last > after and entry.kind != "rejected" for entry in head.log)

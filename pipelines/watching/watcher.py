"""The watcher's loop. All that it knows is in the latest commit, so it may be killed at any moment."""

import gc
import json
import math
import threading
import time
from collections.abc import Iterator
from concurrent.futures import wait
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from distributed import Client
from prometheus_client import CollectorRegistry

from streamrec.errors import ClusterError, InputError, SettingsError, StoreError, StreamrecError
from streamrec.pipelines.background import in_background
from streamrec.pipelines.cluster.connection import explaining_losses
from streamrec.pipelines.cluster.preflight import check_workers
from streamrec.pipelines.fitting import run_fit
from streamrec.pipelines.ingestion import Feed, Ingested, ingest
from streamrec.pipelines.ingestion.feeds.batch import Batch
from streamrec.pipelines.ingestion.feeds.intake import Intake
from streamrec.pipelines.ingestion.ledger import PART
from streamrec.pipelines.reading.paths import find_places, public_name
from streamrec.pipelines.watching.chores import Snapshots, Sweeps, stopping_on
from streamrec.pipelines.watching.problems import WatchProblems
from streamrec.pipelines.watching.report import SHELVES_JOB, WatchReport, log
from streamrec.pipelines.watching.shelf_file import ShelfFile
from streamrec.rows import table_of
from streamrec.settings import Settings, read_settings
from streamrec.storage import Commit, Conflict, Damaged, Store, Unavailable
from streamrec.storage.cleanup import discard
from streamrec.storage.loading import CATCH_UP_EVENTS
from streamrec.storage.log import compact, rows_since
from streamrec.storage.store import REPAIR
from streamrec.storage.stored_settings import changes, check_settings, only_adds_amount, stored_form
from streamrec.storage.writer_pause import WATCH, PauseRequests

BATCH_ROWS = 50_000  # from each feed
IDLE_SECONDS = 0.1  # more between two looks while nothing arrives, since S3 charges for each
RETRY_SECONDS = 5.0  # the longest wait after a failure
STOP_SECONDS = 5.0  # for the batch under way; after that it is left to the next run


def watch(
    settings: Settings,
    client: Client,
    stop: threading.Event,
    registry: CollectorRegistry,
    config: str | Path | None = None,
    problems: WatchProblems | None = None,
) -> None:
    """Follow the files, the inbox and Kafka until `stop` is set. Metrics go into `registry`.

    It rides out faults of the store, the sources and the workers. Settings that no longer match the store,
    and a scheduler that stays away, end it with an error. Changed shelves in the file `config` are committed.
    """
    address, store = client.scheduler.address, Store(settings.store)
    check_workers(client, settings)
    problems = problems or WatchProblems(store)
    in_background(partial(problems.renew_until, stop))
    _warm_up()
    gc.freeze()  # or else each full collection halts every thread while it walks all the loaded code

    def run() -> None:
        if only_adds_amount(store, store.head(missing_ok=True), settings):
            log("events.amount is new, so the log is read and learned again first.")
            run_fit(settings, {}, client, quiet=True)
        Watcher(settings, client, stop, WatchReport(registry, problems), config).run()

    running = in_background(run)
    while not (stop.wait(0.1) or running.done() or client.status == "closed"):
        pass
    asked = stop.is_set()
    stop.set()
    if wait([running], STOP_SECONDS).done:
        running.result()
    if not asked:
        raise ClusterError(f"Lost the Dask scheduler at {address}. Watch again once it is back.")


def _warm_up() -> None:
    """Ingest one made-up row elsewhere. Loading the code takes seconds, which no real event should wait."""
    with suppress(OSError, StoreError), TemporaryDirectory() as folder:
        columns = {name: name for name in ("user", "item", "time", "id")}
        toy = Settings.model_validate({"store": folder, "events": columns})
        rows = table_of([{"user": "u", "item": "i", "time": "2020-01-01T00:00:00Z", "id": "e"}], toy)
        ingest(toy, Store(folder), Commit(), None, feeds=[Feed("warm-up", rows)])


class Watcher:
    """Commits one batch after another."""

    def __init__(
        self,
        settings: Settings,
        client: Client,
        stop: threading.Event,
        report: WatchReport,
        config: str | Path | None = None,
    ) -> None:
        self._settings, self._client, self._stop, self._report = settings, client, stop, report
        self._store = store = Store(settings.store)
        self._head = self._checked_head()
        self._unsaved_settings = bool(changes(store, self._head, settings))
        self._intake, self._requests = Intake(store, settings), PauseRequests(store)
        self._snapshots, self._sweeps = Snapshots(client, store, settings, report), Sweeps(store, report)
        self._shelves = ShelfFile(config, settings) if config else None
        self._next_scan = self._retry = 0.0
        self._committed = -math.inf  # when the last step did, by `time.monotonic`

    def run(self) -> None:
        """Go round until it is time to stop."""
        log(f"Watching {', '.join(_sources(self._settings))}. The store is at version {self._head.version}.")
        with closing(self):
            while not self._stop.wait(self.round()):
                pass
        self._report.sum_up(self._head, at_once=True)
        log(f"Stopped at version {self._head.version}.")

    def round(self) -> float:
        """Commit what has arrived, or report why not. Returns the seconds to wait before the next round."""
        began, plan = time.monotonic(), self._settings.watch
        scan = began >= self._next_scan
        if self._shelves:
            self._follow_shelves(self._shelves)
        try:
            with explaining_losses(self._client):
                batch = self._step(scan, began)
        except (StoreError, ClusterError, InputError) as error:
            return self._fail(error)
        if batch is None:
            return plan.batch_seconds
        if scan:
            self._next_scan, self._retry = time.monotonic() + plan.scan_seconds, 0
            self._report.problems("Committing")
        if not (batch.more or self._retry):
            self._report.caught_up(min(began, batch.complete))
        self._snapshots.tend(self._head)
        self._sweeps.tend(self._head)
        self._report.sum_up(self._head)
        if batch.more and batch.feeds:
            return 0
        pause = plan.batch_seconds if self._committed >= began else plan.batch_seconds + IDLE_SECONDS
        return max(0, began + pause - time.monotonic())

    def close(self) -> None:
        self._snapshots.drop()
        self._intake.close()

    def _step(self, scan: bool, began: float) -> Batch | None:
        """What the feeds gave, or None if another writer was in the way."""
        store, is_streaming = self._store, began < self._committed + IDLE_SECONDS
        self._committed = -math.inf  # if this step fails, the next must read the latest commit
        if self._requests.pending():
            self._report.once("Waiting while another command writes to the store.")
            self._snapshots.drop()  # it may hold a user who is about to be forgotten
            return None
        # Just after its own commit another writer's is unlikely, and would show as a conflict.
        if not is_streaming and (latest := store.latest_version()) != self._head.version:
            if not latest:  # a disk that is not mounted must not get a new store in its place
                raise Unavailable(f"The store {store.location} has vanished. Bring it back, or watch anew.")
            self._head = self._checked_head()
        head = self._head
        try:
            batch = self._intake.take(head, BATCH_ROWS)
            self._report.problems("Reading", batch.problems)
            self._commit(head, batch, self._ingest(head, batch, scan), began)
            self._report.lost(batch)
        except (Conflict, Damaged) as error:
            if store.latest_version() != head.version:
                self._report.once("Another writer committed first. Going on from its commit.")
            elif isinstance(error, Conflict):
                self._report.once("Dropped a snapshot that took too long. Raise retention.grace_seconds.")
                self._snapshots.drop()
            else:
                raise
            return None
        return batch

    def _follow_shelves(self, file: ShelfFile) -> None:
        """Let the next commit carry a file's new shelves, to the services that have only the store."""
        file.look()
        problem = file.problem
        if file.shelves != self._settings.shelving():
            try:
                self._settings = read_settings({**dict(self._settings), **json.loads(file.shelves)})
                self._unsaved_settings = True
            except SettingsError as error:  # they need other changes, which take a restart
                problem = problem or str(error)
        self._report.problems(SHELVES_JOB, filter(None, [problem]))

    def _fail(self, error: StreamrecError) -> float:
        if not self._stop.is_set():
            problem = f"{error} {REPAIR}" if isinstance(error, Damaged) else error
            self._report.problems("Committing", [problem])
        if isinstance(error, Unavailable):
            discard(self._store)
        self._retry = min(max(2 * self._retry, self._settings.watch.batch_seconds), RETRY_SECONDS)
        # Where the store is not at fault, the files are: the feeds get some rounds without them.
        self._next_scan = 0 if isinstance(error, StoreError) else time.monotonic() + 2 * RETRY_SECONDS
        return self._retry

    def _ingest(self, head: Commit, batch: Batch, scan: bool) -> Ingested:
        ingested = ingest(
            self._settings,
            self._store,
            head,
            self._client,
            feeds=batch.feeds,
            scan=scan,
            settle=self._settings.watch.settle_seconds,
            progress=stopping_on(self._stop),
        )
        self._report.read(ingested, scan)
        return ingested

    def _commit(self, head: Commit, batch: Batch, ingested: Ingested, began: float) -> None:
        draft = head.draft(WATCH)
        if not (self._snapshots.add_to(draft) or ingested.changed or batch.feeds or self._unsaved_settings):
            head.parts[PART] = ingested.part  # so that files which brought nothing are not read again
            return
        if not head.version:
            draft.start_lineage()
        draft.settings = stored_form(self._settings)
        draft.parts |= batch.parts
        ingested.add_to(draft)
        # Or else each replica would stop serving to learn them.
        if rows_since(head, draft) > CATCH_UP_EVENTS or ingested.corrected:
            self._snapshots.learn(draft, stopping_on(self._stop))
        compact(self._store, draft)
        self._head, self._unsaved_settings = self._store.commit(draft), False
        self._committed = time.monotonic()
        self._report.committed(ingested, began)
        self._intake.inbox.clear(draft)

    def _checked_head(self) -> Commit:
        head = self._store.head(missing_ok=True)
        check_settings(self._store, head, self._settings)
        return head


def _sources(settings: Settings) -> Iterator[str]:
    for path in (*settings.events.path, *settings.items.path, *settings.users.path):
        with suppress(InputError):  # the first round reports it
            yield public_name(path) + ("" if find_places(path) else " (no file there yet)")
    if settings.kafka:
        for topic in settings.kafka.topic:
            yield f"the Kafka topic {topic}"
    yield f"the inbox of {settings.store}"

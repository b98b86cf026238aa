"""What a watcher tells its operator: lines on standard error, Prometheus metrics, and its problems."""

import math
import os
import time
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import prometheus_client as prometheus

from streamrec.pipelines import quality
from streamrec.pipelines.ingestion import Ingested
from streamrec.pipelines.ingestion.feeds.batch import Batch
from streamrec.pipelines.ingestion.ingested import reason_lines
from streamrec.pipelines.terminal import note
from streamrec.pipelines.watching.problems import HealthProblem, WatchProblems, refused_settings
from streamrec.rows import Counts
from streamrec.storage import Commit
from streamrec.storage.commits import Kind

SUMMARY_SECONDS = 10.0
REMINDER_SECONDS = 600.0  # before the same message is written again
SHELVES_JOB = "Changing the shelves"

_NAMED_FAULTS = 3  # in one problem; the log has them all
_FATES = ("events", "rejected", "skipped", "duplicates")
_OTHER_ROWS: dict[Kind, str] = {"items": "rows of items", "users": "rows of users", "shown": "shown lists"}


def log(message: str) -> None:
    """Write a line with the time. A log on a full disk does not stop the watcher."""
    with suppress(OSError):
        note(f"{datetime.now(UTC):%FT%TZ} {message}")


class WatchReport:
    """Sums up commits now and then, and writes a lasting problem once."""

    def __init__(
        self, registry: prometheus.CollectorRegistry, published: WatchProblems | None = None
    ) -> None:
        self._published = published
        named: dict[str, Any] = {"namespace": "streamrec", "subsystem": "watch", "registry": registry}
        self._rows = prometheus.Counter("rows", "Rows committed, by their fate.", ["fate"], **named)
        self._aside = prometheus.Counter("files_set_aside", "Bad files that were set aside.", **named)
        self._lost = prometheus.Counter("messages_lost", "Deleted by Kafka before they were read.", **named)
        self._seconds = prometheus.Histogram("commit_seconds", "Time to read and commit a batch.", **named)
        self._version = prometheus.Gauge("version", "The latest version.", **named)
        self._snapshot = prometheus.Gauge("snapshot_version", "The version of the latest snapshot.", **named)
        self._quality = {
            figure: prometheus.Gauge(*gauge, **named) for figure, gauge in quality.GAUGES.items()
        }
        problems = prometheus.Gauge("problems", "Things that now fail or are set aside.", **named)
        lag = prometheus.Gauge("lag_seconds", "All that arrived longer ago than this is committed.", **named)
        problems.set_function(lambda: sum(map(len, [self._unusable, *self._problems.values()])))
        lag.set_function(lambda: time.monotonic() - self._caught_up)
        for fate in _FATES:
            self._rows.labels(fate)

        self._caught_up, self._summed_up = time.monotonic(), -math.inf
        self._commits, self._counts, self._lag = 0, Counts(), 0.0  # since the last summary
        self._others: Counter[str] = Counter()
        self._examples: dict[str, str] = {}
        self._problems: dict[str, list[str]] = {}
        self._unusable: dict[str, str] = {}  # the sources that are set aside, each with its fault
        self._written: dict[str, float] = {}  # the chores write here too, from their threads

    def once(self, message: str) -> bool:
        """Write a message, unless it was written lately. Returns whether it was now."""
        now = time.monotonic()
        if now < self._written.get(message, -math.inf) + REMINDER_SECONDS:
            return False
        self._written[message] = now
        log(message)
        return True

    def problems(self, job: str, messages: Iterable[object] = ()) -> None:
        """Note what now keeps a job from its work, which may be nothing."""
        before, self._problems[job] = self._problems.get(job), list(map(str, messages))
        for message in self._problems[job]:
            self.once(f"{job} is held up, and will be tried again. {message}")
        if before and not self._problems[job]:
            log(f"{job} goes on.")
            self._written = {old: at for old, at in self._written.copy().items() if not old.startswith(job)}
        self._publish()

    def read(self, ingested: Ingested, scanned: bool) -> None:
        """Write what an ingestion says of its sources. Only one that `scanned` has looked at the files."""
        if scanned:
            # A fault is told only when it is found.
            aside = ingested.set_aside.items()
            self._unusable = {name: fault or self._unusable.get(name, "") for name, fault in aside}
            self._publish()
        for name, fault in ingested.set_aside.items():
            if fault and self.once(f"Set aside {name} until it changes. {fault}"):
                self._aside.inc()
        if ingested.notes:
            self.once("\n".join(ingested.notes[:20]))

    def _publish(self) -> None:
        if self._published is None:
            return
        problems = []
        if aside := self._unusable:
            first = os.path.basename(next(iter(aside)))
            sources = f"the source {first} is" if len(aside) == 1 else f"{len(aside):,} sources are"
            faults = " ".join(list(aside.values())[:_NAMED_FAULTS])
            detail = f"Nothing is learned from a source that is set aside, until it changes. {faults}"
            problems.append(HealthProblem("source", f"{sources} set aside", detail))
        for job, messages in self._problems.copy().items():
            detail = " ".join(messages[:_NAMED_FAULTS])
            if messages and job == SHELVES_JOB:
                problems.append(refused_settings(detail))
            elif messages:
                summary = f"{job.lower()} is held up"
                problems.append(HealthProblem("watcher", summary, f"The watcher will try again. {detail}"))
        self._published.publish(problems)

    def committed(self, ingested: Ingested, began: float) -> None:
        """Count a batch whose reading began at a time of `time.monotonic`."""
        now = time.monotonic()
        self._seconds.observe(now - began)
        for fate in _FATES:
            self._rows.labels(fate).inc(getattr(ingested.counts, fate))
        self._others += Counter(dismissals=ingested.counts.dismissed)
        for kind, name in _OTHER_ROWS.items():
            if rows := sum(ref.rows for ref in ingested.tables[kind]):
                self._others[name] += rows
        if ingested.changed:
            self._commits += 1
            self._counts += ingested.counts
            self._lag = max(self._lag, now - self._caught_up)
            self._examples = ingested.examples | self._examples

    def lost(self, batch: Batch) -> None:
        """Count and write what a feed dropped before it was read."""
        self._lost.inc(sum(batch.lost.values()))
        for loss in batch.losses:
            log(loss)

    def caught_up(self, moment: float) -> None:
        """Note that all which had arrived by a time of `time.monotonic` is committed."""
        self._caught_up = max(self._caught_up, moment)

    def sum_up(self, head: Commit, at_once: bool = False) -> None:
        """Write the counts since the last summary, if there are some and it is time."""
        self._version.set(head.version)
        self._snapshot.set(head.snapshot.version if head.snapshot else 0)
        live = quality.figures(head.part(quality.PART).state) or {}
        for figure, gauge in self._quality.items():
            gauge.set(live.get(figure, math.nan))
        if not self._commits or not (at_once or time.monotonic() > self._summed_up + SUMMARY_SECONDS):
            return
        counts = self._counts
        rows = {fate: getattr(counts, fate) for fate in _FATES} | self._others
        fates = ", ".join(f"{count:,} {fate}" for fate, count in rows.items())
        line = f"Version {head.version}: {fates}; lag up to {self._lag:.1f} s."
        line += f" The store holds {head.totals.events:,} events."
        log("\n".join([line, *reason_lines(counts.rejections, self._examples)]))
        self._commits, self._counts, self._lag, self._examples = 0, Counts(), 0.0, {}
        self._others.clear()
        self._summed_up = now = time.monotonic()
        self._written = {old: at for old, at in self._written.copy().items() if now < at + REMINDER_SECONDS}

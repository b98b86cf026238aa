"""Whether a service is healthy and up to date, and what is wrong if not."""

import asyncio
import math
import time
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, NamedTuple

from pydantic import BaseModel

from streamrec.errors import SettingsError, StoreError
from streamrec.pipelines import quality
from streamrec.pipelines.attribution import clocks
from streamrec.pipelines.ingestion.feeds.inbox import Inbox
from streamrec.pipelines.reports.words import in_largest_unit
from streamrec.pipelines.serving.replicas import Replicas
from streamrec.pipelines.watching.problems import HealthProblem, WatchProblems, refused_settings
from streamrec.settings import Settings, read_settings
from streamrec.storage import Commit, Store
from streamrec.storage.log import newest_time
from streamrec.storage.retention import DAY
from streamrec.storage.stored_settings import check_settings, only_adds_amount

HOUR = 3600
STALE_SECONDS = 3 * DAY  # a nightly export of a shop that closes at weekends is younger
UNLEARNED_SECONDS = 10.0  # beyond two of the watcher's batches
REJECTED_SHARE = 0.01  # of a day's posted rows. Fewer are mentioned, but any shop has some

_LOOK_SECONDS = 1.0  # for so long, all who ask share one look at the store
_STORE_SECONDS = 5.0  # a store that takes longer counts as silent


class HealthVerdict(BaseModel):
    """`summary` is the page's line. Each problem has a `kind`, a `summary` and a `detail` with its remedy."""

    healthy: bool
    summary: str
    problems: list[dict[str, str]]
    facts: list[str]
    newest_event: datetime | None
    version: int | None


@dataclass
class _Hour:
    number: int
    posted: int = 0
    rejected: int = 0


class PostedRows:
    """The rows that were posted to this process in the last day, and why the latest bad one was rejected."""

    def __init__(self) -> None:
        self._hours: deque[_Hour] = deque(maxlen=DAY // HOUR)
        self.reason = ""

    def count(self, posted: int, rejected: Sequence[dict[str, Any]]) -> None:
        number = int(time.time() // HOUR)
        if not self._hours or self._hours[-1].number != number:
            self._hours.append(_Hour(number))
        self._hours[-1].posted += posted
        self._hours[-1].rejected += len(rejected)
        if rejected:
            self.reason = rejected[-1]["reason"]

    def last_day(self) -> tuple[int, int]:
        """How many were posted, and how many of those were rejected."""
        hours = [hour for hour in self._hours if (hour.number + 1) * HOUR > time.time() - DAY]
        return sum(hour.posted for hour in hours), sum(hour.rejected for hour in hours)


class _StoreHealth(NamedTuple):
    problems: list[HealthProblem]
    newest_event: float | None = None  # in seconds since 1970


class HealthMonitor:
    """Gathers what the replicas, the watcher, the settings file and the store know, when it is asked."""

    def __init__(self, replicas: Replicas, settings: Settings, config: str | None) -> None:
        self._replicas, self._settings, self._config = replicas, settings, config
        self._store = Store(settings.store)
        self.posted, self.watcher = PostedRows(), WatchProblems(self._store)
        self._look: asyncio.Task[_StoreHealth] | None = None
        self._looked = -math.inf

    async def verdict(self) -> HealthVerdict:
        stored = await self._of_the_store()
        found = [*self._of_the_service(), *self.watcher.own, *stored.problems]
        problems = list({problem.summary: problem for problem in found}.values())
        newest = stored.newest_event
        if problems:
            summary = f"Needs attention: {'; '.join(problem.summary for problem in problems)}."
        else:
            summary = f"Healthy and up to date. The newest event is {_age(newest or 0)} old."
        if self.posted.last_day()[1] and not any(problem.kind == "rejected" for problem in problems):
            summary += f" {self._rejections()}."
        return HealthVerdict(
            healthy=not problems,
            summary=summary,
            problems=[problem._asdict() for problem in problems],
            facts=list(self._facts(newest)),
            newest_event=None if newest is None else datetime.fromtimestamp(newest, UTC),
            version=self._replicas.version,
        )

    def _facts(self, newest: float | None) -> Iterator[str]:
        if ready := len(self._replicas.ready):
            yield f"Version {self._replicas.version} is served. Replicas ready: {ready}."
        if newest is not None:
            yield f"The newest event is from {_moment(newest)}."

    def _rejections(self) -> str:
        posted, rejected = self.posted.last_day()
        return f"{rejected:,} of {posted:,} posted rows {'was' if rejected == 1 else 'were'} rejected"

    def _of_the_service(self) -> Iterator[HealthProblem]:
        replicas = self._replicas
        if not replicas.ready:
            detail = "No replica has loaded the store yet. If this lasts, check the Dask workers."
            yield HealthProblem("replicas", "no list can be served yet", detail)
        elif len(replicas.ready) < replicas.wanted:
            summary = f"only {len(replicas.ready)} of {replicas.wanted} replicas are ready"
            yield HealthProblem("replicas", summary, "Each replica needs a Dask worker. Check the workers.")
        if replicas.error:
            yield _unreadable(replicas.error)
        if replicas.shelf_problem:
            yield refused_settings(replicas.shelf_problem)
        if replicas.recorder.problem:
            detail = f"Reports and experiments will miss these lists. {replicas.recorder.problem}"
            yield HealthProblem("recording", "served lists cannot be recorded", detail)
        posted, rejected = self.posted.last_day()
        if rejected and rejected >= REJECTED_SHARE * posted:
            detail = (
                f"{self._rejections()} in the last day, the latest for this reason: {self.posted.reason}. "
                "The answer to each post names its rejected rows. Mend them and post them again."
            )
            yield HealthProblem("rejected", self._rejections(), detail)

    async def _of_the_store(self) -> _StoreHealth:
        if self._look is None or (self._look.done() and time.monotonic() > self._looked + _LOOK_SECONDS):
            self._look = asyncio.create_task(asyncio.to_thread(self._look_at_the_store))
            self._looked = time.monotonic()
        look = self._look
        await asyncio.wait([look], timeout=_STORE_SECONDS)
        if not look.done():
            return _StoreHealth([_unreadable(f"It has not answered for {_STORE_SECONDS:g} s.")])
        return look.result()

    def _look_at_the_store(self) -> _StoreHealth:
        try:
            head = self._store.head()
            newest = _newest_event(head)
            problems = [*self.watcher.elsewhere(head), *self._mismatch(head), *self._unlearned(head)]
        except StoreError as error:
            return _StoreHealth([_unreadable(error)])
        return _StoreHealth([*problems, *_staleness(newest), *_fall_of_quality(head)], newest)

    def _mismatch(self, head: Commit) -> Iterator[HealthProblem]:
        """A running service takes only the shelves from its file, so the rest would fail much later."""
        if self._config is None:
            return
        try:
            settings = read_settings(self._config)
        except SettingsError:
            return  # the replicas report it
        try:
            if not only_adds_amount(self._store, head, settings):
                check_settings(self._store, head, settings)
        except SettingsError as error:
            detail = f"The next `fit` or `watch` will refuse to start. {error}"
            yield HealthProblem("settings", "the settings no longer match the store", detail)

    def _unlearned(self, head: Commit) -> Iterator[HealthProblem]:
        since = Inbox(self._store).waiting_since(head)
        patience = UNLEARNED_SECONDS + 2 * self._settings.watch.batch_seconds
        if since is not None and time.time() > since + patience:
            detail = (
                f"Rows that were accepted at {_moment(since)} are safe in the store, but nothing has learned "
                "them. Serve with `--watch`, or run `streamrec watch` or `streamrec fit`."
            )
            yield HealthProblem("unlearned", "posted rows are accepted, but nothing learns them", detail)


def _newest_event(head: Commit) -> float | None:
    latest = newest_time(head.log)
    return None if latest is None else latest // clocks.SECOND


def _staleness(newest: float | None) -> Iterator[HealthProblem]:
    remedy = "Check that new orders reach the source, and that `watch` or `fit` runs."
    if newest is None:
        yield HealthProblem("stale", "no event has been learned", f"The store holds no event. {remedy}")
    elif time.time() > newest + STALE_SECONDS:
        detail = f"The lists know nothing that happened after {_moment(newest)}. {remedy}"
        yield HealthProblem("stale", f"the newest event is {_age(newest)} old", detail)


def _fall_of_quality(head: Commit) -> Iterator[HealthProblem]:
    if fall := quality.lasting_fall(head.part(quality.PART).state):
        before, now = round(100 * fall.before), round(100 * fall.now)
        summary = f"live quality fell from {before} to {now} around {fall.day}"
        detail = (
            f"The top ten foresaw a purchase in {before} of 100 visits until about {fall.day}, "
            f"and now does in {now}. Look for new item ids, a missing source or robots."
        )
        yield HealthProblem("quality", summary, detail)


def _unreadable(cause: object) -> HealthProblem:
    return HealthProblem("store", "the store cannot be read", f"Nothing new is served from it. {cause}")


def _moment(seconds: float) -> str | None:
    return clocks.spelled_time(int(seconds) * clocks.SECOND, "UTC")


def _age(moment: float) -> str:
    units = {"year": 365 * DAY, "month": 30 * DAY, "day": DAY, "hour": HOUR, "minute": 60}
    return in_largest_unit(time.time() - moment, units) or "under 2 minutes"

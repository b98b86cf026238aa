"""Checking posted rows, and putting the good ones in the inbox."""

import secrets
from bisect import bisect_left
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import accumulate, pairwise
from operator import itemgetter
from typing import Any, NamedTuple

import pyarrow as pa

from streamrec.pipelines.ingestion.feeds.inbox import Inbox
from streamrec.rows import check_events, check_profiles, table_of
from streamrec.rows.columns import REQUEST, Subject
from streamrec.rows.events import Checked
from streamrec.settings import Settings
from streamrec.storage import Store
from streamrec.storage.log import is_dated
from streamrec.storage.stored_settings import conventions_of

GROUP_ROWS = 10_000  # no further request joins a group of this size


class Unaccepted(NamedTuple):
    """The rows of a request that the model will not learn from. Each has an `index` and a `reason`."""

    rejected: list[dict[str, Any]]
    skipped: list[dict[str, Any]]  # they are stored, so that `info` counts them


def check_fed(table: pa.Table, store: Store, settings: Settings) -> Checked:
    """What ingestion will make of a feed's events."""
    checked = check_events(table, settings)
    if checked.evidence["ambiguous"] or checked.evidence["small"]:  # the log may settle what these mean
        head = store.head(missing_ok=True)
        day_first = conventions_of(head).day_first
        return check_events(table, settings, day_first=day_first, is_dated=is_dated(head.log))
    return checked


class Reception:
    """Handles requests in one thread. Those that gathered meanwhile share one check and one file.

    So a backlog makes each request cheaper. With a thread for each, they would starve the watcher of the GIL.
    """

    def __init__(self, store: Store, settings: Settings, subject: Subject) -> None:
        self._store, self._settings, self._subject = store, settings, subject
        self._waiting: deque[tuple[list[Any], Future[Unaccepted]]] = deque()
        self._thread = ThreadPoolExecutor(1, "streamrec-receive")

    def receive(self, rows: list[Any]) -> Future[Unaccepted]:
        """The rows that are rejected or skipped, once all but the rejected ones are durable."""
        answer: Future[Unaccepted] = Future()
        self._waiting.append((rows, answer))
        self._thread.submit(self._answer_group)
        return answer

    def _answer_group(self) -> None:
        group, size = {}, 0
        while self._waiting and size < GROUP_ROWS:
            rows, answer = self._waiting.popleft()
            if answer.set_running_or_notify_cancel():
                group[answer], size = rows, size + len(rows)
        try:
            verdicts = self._store_good(list(group.values())) if group else []
        except Exception as error:
            for answer in group:
                answer.set_exception(error)
        else:
            for answer, verdict in zip(group, verdicts):
                answer.set_result(verdict)

    def _store_good(self, requests: list[list[Any]]) -> list[Unaccepted]:
        together = self._check([row for rows in requests for row in rows])
        if len(requests) > 1 and together.rejected:
            # A time's form is judged by its neighbours, so no row is rejected for another request's rows.
            verdicts = [self._check(rows) for rows in requests]
        else:
            bounds = pairwise(accumulate(map(len, requests), initial=0))
            verdicts = [Unaccepted(together.rejected, _between(together.skipped, *span)) for span in bounds]
        good = []
        for rows, verdict in zip(requests, verdicts):
            refused = {row["index"] for row in verdict.rejected}
            mark = {REQUEST: secrets.token_hex(8)} if self._subject == "events" else {}
            good += [row | mark for index, row in enumerate(rows) if index not in refused]
        if good:
            Inbox(self._store).put(self._subject, good)
        return verdicts

    def _check(self, rows: list[Any]) -> Unaccepted:
        store, settings = self._store, self._settings
        table = table_of(rows, settings, self._subject)
        if self._subject != "events":
            return Unaccepted(_listed(check_profiles(table, settings, self._subject).rejected), [])
        checked = check_fed(table, store, settings)
        skipped = sorted((index, skip.reason) for skip in checked.skipped for index in skip.rows.tolist())
        return Unaccepted(
            _listed(checked.rejected), [{"index": index, "reason": reason} for index, reason in skipped]
        )


def _listed(rejected: pa.Table) -> list[dict[str, Any]]:
    return rejected.select(["index", "reason"]).to_pylist()


def _between(rows: list[dict[str, Any]], start: int, end: int) -> list[dict[str, Any]]:
    """Of a group's rows, which are in order, those of one request, by their places in it."""
    first, last = (bisect_left(rows, index, key=itemgetter("index")) for index in (start, end))
    return [row | {"index": row["index"] - start} for row in rows[first:last]]

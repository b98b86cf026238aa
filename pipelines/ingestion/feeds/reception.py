"""Checking posted rows, and putting the good ones in the inbox."""

import secrets
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import pyarrow as pa

from streamrec.pipelines.ingestion import sources
from streamrec.pipelines.ingestion.feeds.inbox import Inbox
from streamrec.rows import check_events, check_profiles, table_of
from streamrec.rows.columns import REQUEST, Subject
from streamrec.rows.events import Checked
from streamrec.settings import Settings
from streamrec.storage import Store

Rejections = list[dict[str, Any]]  # each has an `index` and a `reason`

GROUP_ROWS = 10_000  # no further request joins a group of this size


def check_fed(table: pa.Table, store: Store, settings: Settings) -> Checked:
    """What ingestion will make of a feed's events."""
    checked = check_events(table, settings)
    if checked.evidence["ambiguous"]:  # the log's files may have settled how such dates are read
        return check_events(table, settings, day_first=sources.day_first(store, store.head(missing_ok=True)))
    return checked


class Reception:
    """Handles requests in one thread. Those that gathered meanwhile share one check and one file.

    So a backlog makes each request cheaper. With a thread for each, they would starve the watcher of the GIL.
    """

    def __init__(self, store: Store, settings: Settings, subject: Subject) -> None:
        self._store, self._settings, self._subject = store, settings, subject
        self._waiting: deque[tuple[list[Any], Future[Rejections]]] = deque()
        self._thread = ThreadPoolExecutor(1, "streamrec-receive")

    def receive(self, rows: list[Any]) -> Future[Rejections]:
        """The rows that are rejected, once the others are durable."""
        answer: Future[Rejections] = Future()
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
            for answer, rejected in zip(group, verdicts):
                answer.set_result(rejected)

    def _store_good(self, requests: list[list[Any]]) -> list[Rejections]:
        # A time's form is judged by its neighbours, so no row is rejected for another request's rows.
        clean = len(requests) > 1 and not self._rejected([row for rows in requests for row in rows])
        verdicts = [[] if clean else self._rejected(rows) for rows in requests]
        good = []
        for rows, rejected in zip(requests, verdicts):
            refused = {row["index"] for row in rejected}
            mark = {REQUEST: secrets.token_hex(8)} if self._subject == "events" else {}
            good += [row | mark for index, row in enumerate(rows) if index not in refused]
        if good:
            Inbox(self._store).put(self._subject, good)
        return verdicts

    def _rejected(self, rows: list[Any]) -> Rejections:
        store, settings = self._store, self._settings
        table = table_of(rows, settings, self._subject)
        if self._subject != "events":
            rejected = check_profiles(table, settings, self._subject).rejected
        else:
            rejected = check_fed(table, store, settings).rejected
        return rejected.select(["index", "reason"]).to_pylist()

"""Asking a database whether it has new rows, without burdening it and without waiting for it."""

import secrets
import time
from concurrent.futures import Future, wait
from dataclasses import dataclass
from functools import cache, partial

from streamrec.pipelines.background import in_background
from streamrec.pipelines.reading.paths import Place, Unreachable, public_name
from streamrec.pipelines.reading.sql.cursors import Cursor
from streamrec.pipelines.reading.sql.databases import Database

_ROW_BYTES = 10  # of a database's row, as if it were packed

# Between polls, wait ten times as long as the last took, and without a cursor a second for so many rows.
_REST = 10
_ROWS_A_SECOND = 20_000
_RETRY_SECONDS = 10  # the longest wait after a poll that failed
# Between counts of the whole table, which find late and changed rows, wait so many times as long as one took.
_WHOLE_REST = 200
_WHOLE_SECONDS = 60  # and at least so long

_ANSWER_SECONDS = 1  # after this, the other sources go on while the poll runs
_SILENT_SECONDS = 10  # after this, a poll that still runs is reported


def database_place(database: Database, cursor: Cursor | None, bookmark: str, whole: bool = True) -> Place:
    """A database's query as a source. Without a cursor, its stamp is always new."""
    if not cursor:
        with database.session() as session:
            [(count,)] = session.select(["count(*)"])
        return Place(database.name, secrets.token_hex(8), _ROW_BYTES * int(count), 0, database.scan)
    stamp, standing, rows = cursor.recount(bookmark, whole)
    return Place(database.name, stamp, _ROW_BYTES * rows, 0, partial(cursor.scan, standing))


@dataclass
class Poller:
    """Polls a database that `watch` follows, in a thread. Times are those of `time.monotonic`."""

    database: Database
    cursor: Cursor | None
    _running: Future[Place] | None = None
    _bookmark: str = ""  # that the running poll was given
    _began: float = 0
    _next_poll: float = 0
    _next_whole: float = 0
    _fault: str = ""  # of the last poll

    def places(self, bookmark: str) -> list[Place]:
        """The source, or nothing between polls. From a failed poll to the next good one, it raises."""
        if not self._running and time.monotonic() >= self._next_poll:
            self._bookmark, self._began = bookmark, time.monotonic()
            self._running = in_background(self._poll)
            wait([self._running], _ANSWER_SECONDS)
        if self._running and self._running.done():
            done, self._running = self._running, None
            self._fault = str(done.exception() or "")
            place = done.result()
            return [place] if bookmark == self._bookmark else []  # or else another writer has read on
        if self._running and time.monotonic() > self._began + _SILENT_SECONDS:
            shown = public_name(self.database.address)
            raise Unreachable(f"{shown} has not answered {self.database.name} in {_SILENT_SECONDS} seconds.")
        if self._fault:
            raise Unreachable(self._fault)
        return []

    def _poll(self) -> Place:
        whole = self._began >= self._next_whole
        try:
            place = database_place(self.database, self.cursor, self._bookmark, whole)
        except Exception:
            now = time.monotonic()
            self._next_poll = now + min(_REST * (now - self._began), _RETRY_SECONDS)
            raise
        took = time.monotonic() - self._began
        if not self.cursor:
            self._next_poll = self._began + _REST * took + (place.size or 0) / _ROW_BYTES / _ROWS_A_SECOND
        elif whole and self._bookmark:  # the next poll is a quick one, and need not wait
            self._next_whole = self._began + max(_WHOLE_REST * took, _WHOLE_SECONDS)
        else:
            self._next_poll = self._began + _REST * took
        return place


@cache
def poller_of(store: str, database: Database, cursor: Cursor | None) -> Poller:
    """The one poller that this process has for a store's query."""
    return Poller(database, cursor)

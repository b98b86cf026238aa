"""That a watcher lives, and what keeps it from its work, where a service on any host can read it.

A watcher keeps renewing a note in the store, which lists its problems. So an old note tells of a watcher
that has ended. It is a scratch file, which a sweep removes once another writer has gone on.
"""

import json
import threading
import time
from contextlib import suppress
from typing import NamedTuple

from streamrec.errors import StoreError
from streamrec.storage import Commit, Store
from streamrec.storage.backends.local import birth, new_name

RENEW_SECONDS = 10.0
SILENT_SECONDS = 45.0  # longer than a restart takes, and than two hosts' clocks differ

_FOLDER, _KIND = "scratch", "problems"


class HealthProblem(NamedTuple):
    """Something that is wrong with a service."""

    kind: str
    summary: str  # a clause
    detail: str  # sentences, with the cause and the remedy


_SILENT = HealthProblem(
    "watcher",
    "the watcher has stopped",
    "It has ended, or cannot write to the store, so nothing new is learned. Start `streamrec watch` again, "
    "or serve with `--watch`. If you now run `fit` instead, this notice ends with its next commit.",
)


def refused_settings(cause: str) -> HealthProblem:
    """Both a service and a watcher may find this, and it is one problem."""
    detail = f"The last good shelves are still served. {cause}"
    return HealthProblem("settings", "the changed settings were refused", detail)


class WatchProblems:
    """The problems of a store's watcher, whether that runs in this process or in another."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._own: list[HealthProblem] | None = None  # None until a watcher in this process publishes
        self._lock = threading.Lock()  # the chores have threads of their own

    def publish(self, problems: list[HealthProblem]) -> None:
        """Replace the known problems."""
        if problems != self._own:
            self._own = problems
            self._write()

    def renew_until(self, stop: threading.Event) -> None:
        """Keep the note fresh. This takes a thread, since one batch may last for many minutes."""
        while not stop.is_set():
            self._write()
            stop.wait(RENEW_SECONDS)

    @property
    def own(self) -> list[HealthProblem]:
        """Those of this process's watcher, which are known even while the store fails."""
        return self._own or []

    def elsewhere(self, head: Commit) -> list[HealthProblem]:
        """Those of another process's watcher."""
        if self._own is not None or not (names := self._names()):
            return []
        silent_from = birth(names[-1]) + SILENT_SECONDS
        if time.time() > silent_from:
            return [] if head.time > silent_from else [_SILENT]
        content = self._store.files.get(f"{_FOLDER}/{names[-1]}")
        return [HealthProblem(*problem) for problem in json.loads(content or "[]")]

    def _write(self) -> None:
        """A store that refuses the note is asked again at the next renewal."""
        with self._lock, suppress(StoreError):
            earlier = self._names()
            # A disk that is not mounted must not get a new folder in the store's place.
            if self._store.latest_version():
                self._store.files.create(f"{_FOLDER}/{new_name(_KIND)}", json.dumps(self.own).encode())
            for name in earlier:
                self._store.files.delete(f"{_FOLDER}/{name}")

    def _names(self) -> list[str]:
        return [name for name in self._store.files.names(_FOLDER) if name.startswith(_KIND)]

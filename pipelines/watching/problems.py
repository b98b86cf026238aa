"""What keeps a watcher from its work, where a service on any host can read it.

While there are problems, a note in the store lists them. It is a scratch file, so a sweep removes the note
of a watcher that has ended.
"""

import json
import math
import threading
import time
from contextlib import suppress
from typing import NamedTuple

from streamrec.errors import StoreError
from streamrec.storage import Store
from streamrec.storage.backends.local import birth, new_name

RENEW_SECONDS = 60.0
EXPIRY_SECONDS = 600.0  # longer than a large batch takes, during which no note is renewed

_FOLDER, _KIND = "scratch", "problems"


class HealthProblem(NamedTuple):
    """Something that is wrong with a service."""

    kind: str
    summary: str  # a clause
    detail: str  # sentences, with the cause and the remedy


def refused_settings(cause: str) -> HealthProblem:
    """Both a service and a watcher may find this, and it is one problem."""
    detail = f"The last good shelves are still served. {cause}"
    return HealthProblem("settings", "the changed settings were refused", detail)


class WatchProblems:
    """The problems of a store's watcher, whether that runs in this process or in another."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._own: list[HealthProblem] = []
        self._noted: list[HealthProblem] | None = None
        self._tried = -math.inf
        self._lock = threading.Lock()  # the chores have threads of their own

    def publish(self, problems: list[HealthProblem]) -> None:
        """Replace the known problems. A store that refuses the note is asked again later."""
        with self._lock:
            is_due = time.monotonic() > self._tried + RENEW_SECONDS
            has_changed, self._own = problems != self._own, problems
            if has_changed or (is_due and (problems or problems != self._noted)):
                self._tried = time.monotonic()
                with suppress(StoreError):
                    self._write(problems)
                    self._noted = problems

    @property
    def own(self) -> list[HealthProblem]:
        """Those of this process's watcher, which are known even while the store fails."""
        return self._own

    def noted(self) -> list[HealthProblem]:
        """Those in the store's latest note."""
        recent = [name for name in self._names() if birth(name) > time.time() - EXPIRY_SECONDS]
        content = self._store.files.get(f"{_FOLDER}/{recent[-1]}") if recent else None
        return [HealthProblem(*problem) for problem in json.loads(content or "[]")]

    def _write(self, problems: list[HealthProblem]) -> None:
        earlier = self._names()
        # A disk that is not mounted must not get a new folder in the store's place.
        if problems and self._store.latest_version():
            self._store.files.create(f"{_FOLDER}/{new_name(_KIND)}", json.dumps(problems).encode())
        for name in earlier:
            self._store.files.delete(f"{_FOLDER}/{name}")

    def _names(self) -> list[str]:
        return [name for name in self._store.files.names(_FOLDER) if name.startswith(_KIND)]

"""How a slow writer gets a turn beside `watch`, which would otherwise win every commit.

This is only a courtesy, and expires by itself. The create-only commit is what keeps writers apart.
"""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from streamrec.storage.backends.faults import Unavailable
from streamrec.storage.backends.local import new_name
from streamrec.storage.cleanup import discard, tidy
from streamrec.storage.commits import WATCH, Commit
from streamrec.storage.store import Result, Store

RENEW_SECONDS = 1.0
EXPIRY_SECONDS = 5.0

_FOLDER = "turns"


def in_turn(store: Store, job: Callable[[Commit], Result], missing_ok: bool = False) -> Result:
    """`Store.with_head`, during which a watcher holds its commits back. It first frees what has expired."""
    with ExitStack() as stack:
        asked = False

        def attempt(head: Commit) -> Result:
            nonlocal asked
            if head.action == WATCH and not asked:
                asked = True
                stack.enter_context(_asking(store))
                time.sleep(RENEW_SECONDS)  # for the batch that is under way
                head = store.head()
            tidy(store, head)
            try:
                return job(head)
            except Unavailable:
                discard(store)
                raise

        return store.with_head(attempt, missing_ok)


class PauseRequests:
    """A watcher's view of who asks for a turn. It goes by its own clock alone."""

    def __init__(self, store: Store) -> None:
        self._files = store.files
        self._seen: dict[str, float] = {}

    def pending(self) -> bool:
        """Whether a writer has asked lately. The request of one that died is removed."""
        now = time.monotonic()
        self._seen = {name: self._seen.get(name, now) for name in self._files.names(_FOLDER)}
        expired = [name for name, since in self._seen.items() if now - since > EXPIRY_SECONDS]
        for name in expired:
            self._files.delete(f"{_FOLDER}/{name}")
        return len(expired) < len(self._seen)


@contextmanager
def _asking(store: Store) -> Iterator[None]:
    done = threading.Event()

    def renew() -> None:
        keys: list[str] = []
        while keys or not done.is_set():
            fresh = [] if done.is_set() else [f"{_FOLDER}/{new_name('turn')}"]
            with suppress(Unavailable):  # the job itself reports that
                store.files.put(dict.fromkeys(fresh, b""), durable=False)
                for key in keys:
                    store.files.delete(key)
            keys = fresh
            done.wait(RENEW_SECONDS)

    renewer = threading.Thread(target=renew, name="streamrec-turn", daemon=True)
    renewer.start()
    try:
        yield
    finally:
        done.set()
        renewer.join(EXPIRY_SECONDS)

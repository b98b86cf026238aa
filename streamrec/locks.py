"""A lock that lets any number of threads read a model at once, or one thread change it."""

import threading
from typing import Any
from weakref import WeakSet


class ReadWriteLock:
    """`with lock:` changes, and `with lock.shared():` reads.

    Each reading thread has a lock of its own, and a writer takes all of those. So to read costs no more than
    an uncontended lock. Both may be nested, and a writer may read. A reader must not go on to write.
    """

    def __init__(self) -> None:
        self._writing = threading.RLock()
        self._own = threading.local()
        self._readers: WeakSet[Any] = WeakSet()  # a thread's lock goes when the thread ends
        self._held: list[list[Any]] = []  # by the writer, for each level of nesting

    def shared(self) -> Any:
        """The `threading.RLock` that the calling thread holds while it reads. This call never waits."""
        own = getattr(self._own, "lock", None)
        if own is not None:
            return own
        if not self._writing.acquire(blocking=False):
            return self._writing  # a writer does not know of a new thread, so it waits in the writers' queue
        try:
            self._own.lock = threading.RLock()
            self._readers.add(self._own.lock)
        finally:
            self._writing.release()
        return self._own.lock

    def __enter__(self) -> None:
        self._writing.acquire()
        self._held.append(held := [])
        try:
            for lock in list(self._readers):
                lock.acquire()
                held.append(lock)
        except BaseException:  # such as Ctrl-C while it waits
            self.__exit__()
            raise

    def __exit__(self, *_: object) -> None:
        for lock in self._held.pop():
            lock.release()
        self._writing.release()

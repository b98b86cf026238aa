"""Stopping a command on SIGTERM or Ctrl-C."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing import resource_tracker

_STOPS = (signal.SIGTERM, signal.SIGINT)


def stop_on_signal() -> threading.Event:
    """The first SIGTERM or Ctrl-C sets the event. A second one ends the process at once."""
    stop = threading.Event()

    def handle(number: int, _: object) -> None:
        signal.signal(number, signal.SIG_DFL)
        threading.Thread(target=stop.set).start()  # the code that was interrupted may hold the event's lock

    for number in _STOPS:
        signal.signal(number, handle)
    return stop


@contextmanager
def starting_processes() -> Iterator[None]:
    """Put off a stop until the block ends, and keep Ctrl-C from the processes that it starts.

    Ctrl-C signals a whole process group, but a job needs its workers while it winds down.
    """
    resource_tracker.ensure_running()  # its start would unblock the signal
    caught: list[int] = []
    handlers = {number: signal.signal(number, lambda number, _: caught.append(number)) for number in _STOPS}
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])  # new threads and processes inherit it
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        for number, handler in handlers.items():
            signal.signal(number, handler)
        if caught:
            signal.raise_signal(caught[0])

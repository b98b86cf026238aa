"""Work that runs beside a loop."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

Result = TypeVar("Result")


def in_background(job: Callable[[], Result]) -> Future[Result]:
    """Run a job in a thread. Unlike a pool's, it cannot keep the process from ending."""
    future: Future[Result] = Future()

    def run() -> None:
        try:
            future.set_result(job())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, name="streamrec-watch", daemon=True).start()
    return future

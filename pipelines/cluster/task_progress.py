"""A long task's progress, from the worker that runs it to the client that shows it."""

from collections.abc import Callable
from concurrent.futures import CancelledError
from contextlib import suppress
from typing import TYPE_CHECKING

from streamrec.pipelines.cluster.progress import Progress

if TYPE_CHECKING:
    from distributed import Client, Future

_TOPIC = "streamrec-progress"


def reporter() -> Callable[[int], None]:
    """Inside a task: a function that tells `follow` how much is done, and stops a task that nobody wants."""
    from distributed import get_worker

    worker = get_worker()
    task = worker.state.tasks[worker.get_current_task()]

    def report(done: int) -> None:
        # Dask cannot stop a running task, so the task looks whether it is still wanted.
        if task.state == "cancelled" or worker.status.name.startswith("clos"):
            raise CancelledError
        worker.log_event(_TOPIC, {"task": task.key, "done": done})

    return report


def follow(
    client: "Client", task: "Future", progress: Progress, stage: str, total: int, unit: str, before: int = 0
) -> None:
    """Show what a task's `reporter` says, on top of what was done `before`, until the task ends."""
    done = 0
    while not task.done():
        progress(stage, before + done, total, unit)
        with suppress(TimeoutError):
            task.exception(timeout=0.25)
        reports = [event["done"] for _, event in client.get_events(_TOPIC) if event["task"] == task.key]
        done = reports[-1] if reports else 0

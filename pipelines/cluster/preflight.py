"""Whether every worker of a user's cluster sees the store and the logs."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from streamrec.errors import ClusterError, InputError
from streamrec.pipelines.cluster.connection import ask_workers, is_local
from streamrec.pipelines.reading.paths import find_places, is_web
from streamrec.settings import Settings
from streamrec.storage import Damaged, Scratch, Store

if TYPE_CHECKING:
    from distributed import Client


def check_workers(client: "Client", settings: Settings) -> None:
    """Before a job that writes: refuse a cluster with a worker that cannot reach the store or the logs."""
    if is_local(client):
        return
    # Two disks may each have a folder at the store's path, so the workers must find a fresh file in it.
    with Store(settings.store).scratch() as scratch:
        _require(client, f"the store {settings.store}", _reads, scratch, scratch.write(pa.table({})))
    for path in (*settings.events.path, *settings.items.path, *settings.users.path):
        with suppress(InputError):  # a path that fails here too is no worker's fault, and reading names it
            if not is_web(path) and _has_files(path):
                _require(client, path, _has_files, path)


def check_store(client: "Client", store: Store) -> None:
    """Before a job that only reads: refuse a cluster with a worker that cannot reach the store."""
    if not is_local(client):
        _require(client, f"the store {store.location}", _has_version, store, store.latest_version())


def out_of_reach(worker: str, place: str, cause: object = "") -> ClusterError:
    """The error for a worker that does not find what the job does."""
    return ClusterError(
        f"The worker {worker} cannot reach {place}. Mount it at the same path on every worker, "
        f"or keep it on S3 and give the workers the AWS_* variables. {cause}".rstrip()
    )


def _has_files(path: str) -> bool:
    return bool(find_places(path))


def _reads(scratch: Scratch, key: str) -> bool:
    with suppress(Damaged):
        return scratch.read(key) is not None
    return False


def _has_version(store: Store, version: int) -> bool:
    return store.latest_version() >= version


def _require(client: "Client", place: str, reaches: Callable[..., bool], *arguments: Any) -> None:
    # In a thread, since a slow disk or bucket would stall the worker's event loop and its actors.
    for worker, answer in ask_workers(client, _in_thread, reaches, *arguments).items():
        if answer is not True:
            raise out_of_reach(worker, place, answer or "")


async def _in_thread(function: Callable[..., bool], *arguments: Any) -> bool:
    return await asyncio.to_thread(function, *arguments)

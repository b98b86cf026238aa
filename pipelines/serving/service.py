"""`streamrec.serve`: the replicas, for callers in Python."""

import asyncio
import atexit
import os
import threading
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import CancelledError
from contextlib import AsyncExitStack, ExitStack, contextmanager, suppress
from functools import partial
from typing import Any, Self
from weakref import WeakSet

from distributed import Client

from streamrec.arguments import positive, whole
from streamrec.errors import ClusterError
from streamrec.pipelines.cluster.connection import actors_by_worker, connect
from streamrec.pipelines.cluster.preflight import check_store
from streamrec.pipelines.serving.replica import POLL_SECONDS
from streamrec.pipelines.serving.replicas import Replicas, start_replicas
from streamrec.pipelines.shelf_report import ShelfReport, report
from streamrec.pipelines.watching.shelf_file import ShelfFile
from streamrec.requests import Call, Requests
from streamrec.settings import read_settings
from streamrec.storage import Store

_CLOSED = "The service is closed. Call streamrec.serve again."

_services: WeakSet["Service"] = WeakSet()


def serve(
    store: str | os.PathLike[str],
    client: Client | None = None,
    replicas: int = 1,
    timeout: float = 30.0,
    scheduler: str | None = None,
) -> "Service":
    """Serve a store from `replicas` actors on different workers, and return once all are ready.

    Parameters
    ----------
    store
        The store's folder, or its `s3://` address. Or its settings file, whose shelves are then followed.
    client, scheduler
        A Dask client, or a scheduler's address. Without either, a local cluster starts.
    replicas
        How many copies of the model answer.
    timeout
        A call that no replica answers within this many seconds raises `ClusterError`.

    Examples
    --------
    >>> import streamrec
    >>> from streamrec import examples
    >>> _ = streamrec.fit(examples.settings("shop.store"), examples.events(), examples.items(), quiet=True)
    >>> with streamrec.serve("shop.store") as service:
    ...     sorted(service.recommend("bo", n=3))
    ['biscuits', 'milk', 'tea']
    """
    replicas, timeout = whole("replicas", replicas, 1), positive("timeout", timeout)
    shelves = None
    if os.fspath(store).endswith(".toml"):
        settings = read_settings(store)
        store, shelves = settings.store, ShelfFile(store, settings)
    source = Store(store)
    source.head()  # a missing store is reported before a cluster starts
    with ExitStack() as opened:
        client = opened.enter_context(connect(client, scheduler, workers=replicas, dashboard=False))
        if (workers := len(actors_by_worker(client))) < replicas:
            raise ClusterError(
                f"{replicas} replicas need a worker each, and the cluster has {workers}. "
                "Add workers, or ask for fewer replicas."
            )
        check_store(client, source)
        loop = opened.enter_context(_background_loop())
        running = AsyncExitStack()
        opened.callback(lambda: _run(running.aclose(), loop))
        started = _run(running.enter_async_context(start_replicas(client, source, replicas, shelves)), loop)
        _run(_all_loaded(started), loop)
        return Service(started, loop, timeout, partial(report, store, client=client), opened.pop_all())


class Service(Requests):
    """A `Recommender`'s reading methods, answered by actors that follow the store. Thread-safe.

    Parameters
    ----------
    replicas, loop, timeout, report, opened
        What `serve` has started. Get a service from there.

    Examples
    --------
    >>> import streamrec
    >>> from streamrec import examples
    >>> _ = streamrec.fit(examples.settings("shop.store"), examples.events(), examples.items(), quiet=True)
    >>> service = streamrec.serve("shop.store")
    >>> service
    <Service: version 1, 1 of 1 replicas>
    >>> service.close()
    """

    def __init__(
        self,
        replicas: Replicas,
        loop: asyncio.AbstractEventLoop,
        timeout: float,
        report: Callable[[int, float], ShelfReport],
        opened: ExitStack,
    ) -> None:
        self._replicas, self._loop, self._timeout, self._opened = replicas, loop, timeout, opened
        self._report = report
        _services.add(self)

    @property
    def version(self) -> int | None:
        """The oldest version that any replica serves, or None while none is ready."""
        return self._replicas.version

    @property
    def workers(self) -> list[str]:
        """The addresses of the workers whose replicas are ready."""
        return [replica.worker for replica in self._replicas.ready]

    def answer(self, call: Call) -> Any:
        if self._loop.is_running():
            with suppress(CancelledError):  # another thread closed the service meanwhile
                return _run(self._replicas.ask(call, self._timeout), self._loop)
        raise ClusterError(_CLOSED)

    def report(self, days: int = 30, window_days: float = 7) -> ShelfReport:
        """What each shelf showed and sold on each day, counted on the service's cluster.

        Parameters
        ----------
        days, window_days
            As for `streamrec.report`.

        Examples
        --------
        >>> import streamrec
        >>> from streamrec import examples
        >>> settings = examples.settings("shop.store")
        >>> _ = streamrec.fit(settings, examples.events(), examples.items(), quiet=True)
        >>> with streamrec.serve("shop.store") as service:
        ...     _ = service.page("bo", ["home"])
        ...     service.report(days=7).to_frame()["lists"].tolist()
        [1]
        """
        if not self._loop.is_running():
            raise ClusterError(_CLOSED)
        return self._report(days, window_days)

    def close(self) -> None:
        """Remove the actors, and stop the cluster if `serve` started it."""
        self._opened.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Service: version {self.version}, {len(self.workers)} of {self._replicas.wanted} replicas>"


@atexit.register
def _close_services() -> None:
    """Before Dask closes its clusters, which a service would take for a failure."""
    for service in list(_services):
        service.close()


async def _all_loaded(replicas: Replicas) -> None:
    while len(replicas.ready) < replicas.wanted:
        replicas.check_scheduler()
        if replicas.error:
            raise replicas.error
        if replicas.failures > 2 * replicas.wanted:
            raise ClusterError("The workers keep dying while they load the store. Give them more memory.")
        await asyncio.sleep(POLL_SECONDS / 10)


def _run(coroutine: Coroutine[Any, Any, Any], loop: asyncio.AbstractEventLoop) -> Any:
    running = asyncio.run_coroutine_threadsafe(coroutine, loop)
    try:
        return running.result()
    finally:
        running.cancel()  # after Ctrl-C, nobody waits for it


@contextmanager
def _background_loop() -> Iterator[asyncio.AbstractEventLoop]:
    """An event loop in a thread, since the caller's thread may run one already, as in Jupyter."""
    runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
    loop, stop = runner.get_loop(), asyncio.Event()

    def run() -> None:
        with runner:
            runner.run(stop.wait())

    thread = threading.Thread(target=run, name="streamrec-serve", daemon=True)
    thread.start()
    try:
        yield loop
    finally:
        loop.call_soon_threadsafe(stop.set)
        thread.join()

"""`streamrec serve`: the cluster, the replicas, uvicorn and perhaps the watcher, started and drained."""

import asyncio
import os
import socket
import sys
import threading
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import partial
from ipaddress import ip_address

import uvicorn
import uvloop
from distributed import Client
from prometheus_client import CollectorRegistry

from streamrec.errors import SettingsError
from streamrec.pipelines import watching
from streamrec.pipelines.cluster.connection import actors_by_worker, connect
from streamrec.pipelines.cluster.preflight import check_store
from streamrec.pipelines.cluster.signals import stop_on_signal
from streamrec.pipelines.serving.app import TIMEOUT_SECONDS, create_app
from streamrec.pipelines.serving.health import HealthMonitor
from streamrec.pipelines.serving.protocol import Protocol
from streamrec.pipelines.serving.replica import POLL_SECONDS
from streamrec.pipelines.serving.replicas import Replicas, start_replicas
from streamrec.pipelines.terminal import note
from streamrec.pipelines.watching.shelf_file import ShelfFile
from streamrec.settings import Settings
from streamrec.storage import Store

# Longer than proxies keep an idle connection, or they would send requests on one that is being closed.
_IDLE_SECONDS = 120


class _Server(uvicorn.Server):
    def capture_signals(self) -> AbstractContextManager[None]:  # type: ignore[override]
        return nullcontext()  # uvicorn would raise them again, before the cluster is closed


def run_server(
    settings: Settings,
    config: str | None,
    host: str,
    port: int,
    replicas: int,
    watch: bool,
    scheduler: str | None,
) -> None:
    """Serve until SIGTERM or Ctrl-C, then answer the requests in flight and stop what was started.

    `config` is the file that the settings came from, whose shelves are followed.
    """
    key = os.environ.get("STREAMREC_API_KEY", "").strip() or None
    if key is None and not _is_loopback(host):
        raise SettingsError(
            f"--host {host} would open the service to other machines. Set STREAMREC_API_KEY to a long "
            "random key, or leave --host out."
        )
    if watch:  # or after each of its many short reads, the watcher waits 5 ms for HTTP to yield the GIL
        sys.setswitchinterval(0.0005)
    # Workers are processes, so that neither HTTP nor learning competes with a search for the GIL.
    cluster = connect(scheduler=scheduler, processes=True, workers=replicas + watch, dashboard=False)
    with _listen(host, port) as listener, cluster as client:
        check_store(client, Store(settings.store))
        if (workers := len(actors_by_worker(client))) < replicas:
            note(f"{replicas} replicas need a worker each. {workers} start now, the rest later.")
        uvloop.run(serve_http(settings, config, client, listener, replicas, key, watch, stop_on_signal()))


async def serve_http(
    settings: Settings,
    config: str | None,
    client: Client,
    listener: socket.socket,
    count: int,
    key: str | None,
    watch: bool,
    stop: threading.Event,
) -> None:
    """Answer on `listener` from `count` replicas until `stop` is set."""
    registry = CollectorRegistry()
    host, port = listener.getsockname()[:2]
    host = f"[{host}]" if ":" in host else host
    url = f"http://{host}:{port}"
    shelves = ShelfFile(config, settings) if config else None
    async with start_replicas(client, Store(settings.store), count, shelves) as replicas:
        monitor = HealthMonitor(replicas, settings, config)
        options = uvicorn.Config(
            create_app(replicas, monitor, client, settings, host, key, registry),
            log_level="error",
            access_log=False,
            lifespan="off",
            http=Protocol,
            ws="none",
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=_IDLE_SECONDS,
            timeout_graceful_shutdown=int(TIMEOUT_SECONDS) + 1,
        )
        server = _Server(options)
        jobs = [asyncio.create_task(server.serve([listener]))]
        if watch:
            watcher = partial(watching.watch, settings, client, stop, registry, config, monitor.watcher)
            jobs.append(asyncio.create_task(asyncio.to_thread(watcher)))
        note(f"Listening on {url}; loading {settings.store}.")
        try:
            await _supervise(replicas, jobs, stop, url)
        finally:
            stop.set()
            server.should_exit = True
            await asyncio.wait(jobs)
        await asyncio.gather(*jobs)


async def _supervise(
    replicas: Replicas, jobs: list[asyncio.Task[None]], stop: threading.Event, url: str
) -> None:
    """Report changes until it is time to stop. Once it has served, only a lost scheduler ends the service."""
    served, reported = False, ""
    while not stop.is_set() and not any(job.done() for job in jobs):
        replicas.check_scheduler()
        if not served and replicas.ready:
            served = True
            note(f"Ready at {url} with version {replicas.version}.")
        if replicas.error and not served:
            raise replicas.error
        problem = f"Cannot follow the store: {replicas.error}" if replicas.error else ""
        if problem != reported:
            note(problem or "Following the store again.")
            reported = problem
        await asyncio.sleep(POLL_SECONDS)


def _is_loopback(host: str) -> bool:
    """Whether a host name or address can only mean this machine."""
    with suppress(ValueError):
        return host == "localhost" or ip_address(host).is_loopback
    return False


def _listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise SettingsError(
            f"Cannot listen on {host} port {port}: {error.strerror}. Choose another --host or --port."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # asyncio sets it only on its own sockets
    return listener

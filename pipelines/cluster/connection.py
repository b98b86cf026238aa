"""The Dask cluster of a job: the user's where there is one, or else a local one on loopback.

`distributed` is imported where it is used, since a small job does without it.
"""

import logging
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from typing import TYPE_CHECKING, Any
from uuid import uuid4

import dask
from dask.system import CPU_COUNT
from dask.utils import parse_timedelta

from streamrec import __version__
from streamrec.errors import ClusterError, StreamrecError
from streamrec.pipelines.cluster.signals import starting_processes

if TYPE_CHECKING:
    from distributed import Client, LocalCluster, Scheduler

_LOCAL = "streamrec"  # the name of a cluster that `connect` started
_ADDRESS = "scheduler-address"
_CONNECT_TIMEOUT = "distributed.comm.timeouts.connect"
# By default, these take the GIL from a job a hundred times a second each, and see nothing inside a kernel.
_NO_SAMPLING = {"distributed.worker.profile.enabled": False, "distributed.admin.tick.interval": "1s"}
_NO_STEALING = {"distributed.scheduler.work-stealing": False}  # an idle worker that serves would take tasks


@contextmanager
def connect(
    client: "Client | None" = None,
    scheduler: str | None = None,
    processes: bool = False,
    workers: int | None = None,
    dashboard: bool = True,
) -> Iterator["Client"]:
    """Yield a client, and afterwards close only what was opened here.

    The first of these is used: `client`, the address `scheduler`, a client that the user has open,
    the address in Dask's configuration, a local cluster. `processes`, `workers` and `dashboard`
    describe the last; only the main thread can start processes. The client is not made Dask's default,
    so submit work through it. The block runs inside `explaining_losses`.
    """
    from distributed import Client

    with ExitStack() as opened:
        if client is None and scheduler is None:
            client, scheduler = _open_client(), dask.config.get(_ADDRESS, None)
        if client is not None:
            _check_client(client)
        elif scheduler:
            client = opened.enter_context(_client_for(scheduler))
        else:
            if processes:  # or else the cluster gives up a killed worker that takes 15 s to restart
                opened.enter_context(dask.config.set({"distributed.deploy.lost-worker-timeout": "1h"}))
            with starting_processes() if processes else nullcontext():
                cluster = opened.enter_context(_local_cluster(processes, workers, dashboard))
            client = opened.enter_context(Client(cluster, set_as_default=False, direct_to_workers=True))
        with explaining_losses(client):
            if not is_local(client):
                _check_versions(client)
            yield client


def has_cluster(client: "Client | None", scheduler: str | None) -> bool:
    """Whether `connect` would use a cluster of the user's."""
    return client is not None or bool(scheduler or _open_client() or dask.config.get(_ADDRESS, None))


def is_local(client: "Client") -> bool:
    """Whether `connect` started the client's cluster, which therefore shares this machine and install."""
    return getattr(client.cluster, "name", None) == _LOCAL


def away_from_serving(client: "Client") -> dict[str, Any]:
    """Options for `submit`, `map` and `compute` that keep tasks off serving workers, if there are others."""
    actors = actors_by_worker(client)
    free = [worker for worker, count in actors.items() if not count]
    return {"workers": free, "allow_other_workers": True} if 0 < len(free) < len(actors) else {}


def actors_by_worker(client: "Client") -> Any:
    """How many actors each running worker holds, by its address; awaitable from an asynchronous client."""
    return client.run_on_scheduler(_count_actors)


def ask_workers(client: "Client", question: Callable[..., Any], *arguments: Any) -> dict[str, Any]:
    """Each worker's answer. A worker that leaves meanwhile has none."""
    answers = client.run(question, *arguments, on_error="return")
    return {worker: answer for worker, answer in answers.items() if not isinstance(answer, OSError)}


def _count_actors(dask_scheduler: "Scheduler") -> dict[str, int]:
    return {worker.address: len(worker.actors) for worker in dask_scheduler.running}


def _open_client() -> "Client | None":
    if "distributed" not in sys.modules:
        return None
    from distributed import Client

    with suppress(ValueError):
        client = Client.current()
        if client.status == "running" and not client.asynchronous:
            return client
    return None


def _check_client(client: "Client") -> None:
    from distributed import Client

    if not isinstance(client, Client):
        raise ClusterError(f"client is a {type(client).__name__}; pass a distributed.Client.")
    if client.asynchronous:
        raise ClusterError("The client is asynchronous; pass one made without asynchronous=True.")
    if client.status != "running":
        raise ClusterError(f"The client is {client.status}; pass one that is connected to its scheduler.")


def _client_for(scheduler: str) -> "Client":
    from distributed import Client

    try:
        return Client(scheduler, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError, ImportError) as error:
        raise ClusterError(
            f"Cannot connect to the Dask scheduler at {scheduler}: {error.__cause__ or error}. Check the "
            "address (such as tcp://127.0.0.1:8786), that the scheduler runs, and Dask's TLS settings."
        ) from None


def _local_cluster(processes: bool, workers: int | None, dashboard: bool) -> "LocalCluster":
    from distributed import LocalCluster, Security

    workers = workers or (CPU_COUNT if processes else 1)
    with dask.config.set(_NO_SAMPLING | _NO_STEALING):
        return LocalCluster(
            name=_LOCAL,
            n_workers=workers,
            threads_per_worker=max(1, CPU_COUNT // workers),
            processes=processes,
            host="127.0.0.1",
            protocol="tls" if Security().require_encryption else "tcp",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": dashboard},
            memory_limit=0,  # a worker would count the user's own data, pause, and never resume
            silence_logs=logging.CRITICAL,  # a task's error reaches the user once, through its future
        )


def _check_versions(client: "Client") -> None:
    def installed() -> str:  # nested, so that it travels by value to where streamrec is missing
        try:
            import streamrec
        except ImportError:
            return "no streamrec"
        return f"streamrec {streamrec.__version__}"

    if not client.nthreads():
        _wait_for_a_worker(client)
    found = {f"worker {worker}": answer for worker, answer in ask_workers(client, installed).items()}
    found[f"scheduler {client.scheduler.address}"] = client.run_on_scheduler(installed)
    for node, version in found.items():
        if version != f"streamrec {__version__}":
            raise ClusterError(
                f"The {node} has {version}. Install streamrec {__version__} there and restart it."
            )


def _wait_for_a_worker(client: "Client") -> None:
    seconds = parse_timedelta(dask.config.get(_CONNECT_TIMEOUT))
    task = client.submit(int, key=f"wait-{uuid4().hex}")  # an adaptive cluster grows only for a task
    try:
        task.result(seconds)
    except TimeoutError:
        address = client.scheduler.address
        raise ClusterError(
            f"The scheduler at {address} has had no worker for {seconds} s. Start one with "
            f"`dask worker {address}`, or raise Dask's {_CONNECT_TIMEOUT}."
        ) from None
    finally:
        task.release()


@contextmanager
def explaining_losses(client: "Client") -> Iterator[None]:
    """Turn a lost scheduler, or a task that keeps killing its worker, into a `ClusterError`."""
    from distributed import KilledWorker
    from distributed.comm import CommClosedError

    address = client.scheduler.address
    try:
        yield
    except StreamrecError:
        raise
    except KilledWorker as error:
        raise ClusterError(
            f"The task {error.task} kept killing its worker, last {error.last_worker.address}. Nothing "
            "committed is lost. Give the workers more memory, or see their logs."
        ) from None
    except Exception as error:
        if client.status == "running" and not isinstance(error, CancelledError | CommClosedError):
            raise
        raise ClusterError(
            f"Lost the Dask scheduler at {address}, or it was restarted. Nothing committed is lost. "
            "Run the job again once the scheduler is back."
        ) from None

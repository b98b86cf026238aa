"""The replicas of a service: kept at their number, on different workers, behind one queue."""

import asyncio
import logging
import pickle
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any, NoReturn

from distributed import Client
from distributed.comm import connect

from streamrec.errors import ClusterError, RequestError
from streamrec.lists.arms import Page
from streamrec.pipelines.cluster.connection import actors_by_worker
from streamrec.pipelines.serving.questions import Question, is_light
from streamrec.pipelines.serving.queue import RequestQueue
from streamrec.pipelines.serving.replica import POLL_SECONDS, Replica, Shelves
from streamrec.pipelines.terminal import plain
from streamrec.pipelines.watching.shelf_file import ShelfFile
from streamrec.storage import Store
from streamrec.storage.recorder import Recorder

logger = logging.getLogger("streamrec.serving")

_DIAL_SECONDS = 2.0


class Replicas:
    """Lives in one event loop, with an asynchronous client of its own; see `start_replicas`."""

    def __init__(self, client: Client, store: Store, wanted: int) -> None:
        self.wanted = wanted
        self.failures = 0
        self.shelves, self.shelf_problem = Shelves(), ""
        self.queue, self.recorder = RequestQueue(), Recorder(store, to_be_learned=True)
        self.placed: list[Replica] = []
        self._client, self._store = client, store
        self._address = client.scheduler.address
        self._last_failed: str | None = None

    @property
    def ready(self) -> list[Replica]:
        """Those that answer requests."""
        return [replica for replica in self.placed if replica.ready]

    @property
    def version(self) -> int | None:
        """The oldest version that any replica serves."""
        versions = (replica.status.version for replica in self.placed)
        return min((version for version in versions if version is not None), default=None)

    @property
    def error(self) -> Exception | None:
        """What keeps a replica from reading the store."""
        return next((replica.status.error for replica in self.placed if replica.status.error), None)

    def check_scheduler(self) -> None:
        """Raise once the client has given up reconnecting."""
        if self._client.status == "closed":
            raise ClusterError(f"Lost the Dask scheduler at {self._address}. Serve again once it is back.")

    async def ask(self, question: Question, timeout: float) -> Any:
        """`question(model)`, from the first replica that is free."""
        try:
            pickled = pickle.dumps(question)
        except (pickle.PicklingError, TypeError, AttributeError) as error:
            raise RequestError("arguments", f"{error}. Pass plain lists, dicts and values.") from None
        try:
            async with asyncio.timeout(timeout):
                answer = await self.queue.put(pickled, is_light(question))
        except TimeoutError:
            self.check_scheduler()
            raise ClusterError(
                f"No replica answered within {timeout:g} s; {len(self.ready)} of {self.wanted} are ready. "
                "Try again, and check the workers."
            ) from None
        if isinstance(answer, Exception):
            raise answer
        if isinstance(answer, Page):
            self.recorder(answer.exposures)
        return answer

    async def keep_one(self) -> NoReturn:
        """Keep one replica running, and replace it when it is lost."""
        logged = ""
        while True:
            try:
                if replica := await self._place():
                    await self._run(replica)
                    logged = ""
            # Dask fails in many ways while it reconnects; `check_scheduler` reports when it gives up.
            except Exception as error:
                if logged != (logged := repr(error)):
                    logger.warning("Cannot place a replica, and will try again.", exc_info=True)
            await asyncio.sleep(POLL_SECONDS * 2)

    async def follow_shelves(self, file: ShelfFile | None) -> NoReturn:
        """Offer the replicas a settings file's shelves as they change, and log those that are refused."""
        while True:
            problems = [replica.status.shelf_problem for replica in self.placed]
            if file:
                self.shelves.wanted = file.shelves
                await asyncio.to_thread(file.look)
                problems.insert(0, file.problem)
            before, self.shelf_problem = self.shelf_problem, next(filter(None, problems), "")
            if self.shelf_problem not in (before, ""):
                logger.warning("Keeping the last good shelves. %s", plain(self.shelf_problem))
            await asyncio.sleep(POLL_SECONDS)

    async def _place(self) -> Replica | None:
        if self._client.status != "running":
            return None
        actors = await actors_by_worker(self._client)
        free = actors.keys() - {replica.worker for replica in self.placed}
        if not free:
            return None
        worker = min(free, key=lambda worker: (worker == self._last_failed, actors[worker], worker))
        self.placed.append(Replica(self._client, self._store, worker))
        return self.placed[-1]

    async def _run(self, replica: Replica) -> None:
        try:
            self._client.direct_to_workers = await self._reaches(replica.worker)
            await replica.run(self.queue, self.shelves)
        except ExceptionGroup as errors:
            self.failures += 1
            self._last_failed = replica.worker
            logger.warning("Replacing the replica on %s: %r", replica.worker, errors.exceptions[0])
        finally:
            self.placed.remove(replica)

    async def _reaches(self, worker: str) -> bool:
        """Calls go straight to a worker where the network allows it; the scheduler's route is slower."""
        try:
            async with asyncio.timeout(_DIAL_SECONDS):
                (await connect(worker, **self._client.connection_args)).abort()
        except OSError:
            return False
        return True


@asynccontextmanager
async def start_replicas(
    client: Client, store: Store, count: int, file: ShelfFile | None
) -> AsyncIterator[Replicas]:
    """Run `count` replicas on `client`'s cluster. Leaving closes their client, which frees the actors."""
    options = {"security": client.security, "asynchronous": True, "set_as_default": False}
    async with Client(client.scheduler.address, name="streamrec-serve", **options) as own:
        replicas = Replicas(own, store, count)
        jobs = [replicas.follow_shelves(file), *(replicas.keep_one() for _ in range(count))]
        keepers = list(map(asyncio.create_task, jobs))
        try:
            yield replicas
        finally:
            for keeper in keepers:
                keeper.cancel()
            await asyncio.wait(keepers)
            replicas.recorder.flush()

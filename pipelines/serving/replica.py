"""One actor, seen from the service: it is placed, polled, given batches, and given up when lost."""

import asyncio
import pickle
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import NoReturn
from uuid import uuid4

from distributed import Actor, Client

from streamrec.errors import StoreError
from streamrec.pipelines.serving.actor import ServingActor, Status
from streamrec.pipelines.serving.queue import QueuedRequest, RequestQueue
from streamrec.storage import Store

POLL_SECONDS = 0.1
_HEDGE_SECONDS = 2.0  # after which a batch is offered to the other replicas too
_SILENCE_SECONDS = 60.0  # after which a call's actor counts as lost


@dataclass
class Shelves:
    """What all replicas of a service share, as JSON."""

    wanted: str | None = None  # those in the settings file; None stands for the store's
    good: str | None = None  # the last that a replica took, for one that starts while the wanted are wrong


class Replica:
    """A `ServingActor` on `worker`. Dask neither revives a lost actor nor ends the calls to it."""

    def __init__(self, client: Client, store: Store, worker: str) -> None:
        self.worker = worker
        self.status = Status()
        self._client, self._store = client, store
        self._loaded, self._on_heavy = asyncio.Event(), False
        key = f"serve-{uuid4().hex}"
        self._future = client.submit(ServingActor, store, worker, key=key, actor=True, workers=[worker])

    @property
    def ready(self) -> bool:
        """Whether it answers requests."""
        return self.status.version is not None

    async def run(self, queue: RequestQueue, shelves: Shelves) -> None:
        """Serve until the actor is lost. That raises an `ExceptionGroup`, and strands no request."""
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._watch())
                actor = await self._started()
                tasks.create_task(self._poll(actor, shelves))
                await self._loaded.wait()
                tasks.create_task(self._serve(actor, queue, queue.take))
                # Under load a second batch waits at the actor, which so never idles between two.
                await self._serve(actor, queue, partial(queue.take_crowd, lambda: not self._on_heavy))
        finally:
            self.status = Status()
            self._future.release()

    async def _started(self) -> Actor:
        while not self._future.done():
            if self.worker not in await self._client.nthreads():
                raise OSError("its worker left")
            await asyncio.sleep(POLL_SECONDS / 5)
        with self._client.as_current():  # a handle binds to the current client, whichever that is
            return Actor(ServingActor, self.worker, self._future.key)

    async def _watch(self) -> NoReturn:
        while self._future.status in ("pending", "finished"):
            await asyncio.sleep(POLL_SECONDS / 2)
        raise OSError("its worker is gone")

    async def _poll(self, actor: Actor, shelves: Shelves) -> NoReturn:
        with suppress(StoreError):  # the actor meets it too, and reports it
            while not await asyncio.to_thread(self._store.latest_version):
                await asyncio.sleep(POLL_SECONDS)
        while True:
            async with asyncio.timeout(_SILENCE_SECONDS):
                self.status = await actor.poll(shelves.wanted, shelves.good)
            shelves.good = self.status.shelves or shelves.good
            if self.ready:
                self._loaded.set()
            await asyncio.sleep(POLL_SECONDS)

    async def _serve(
        self, actor: Actor, queue: RequestQueue, take: Callable[[], Awaitable[list[QueuedRequest]]]
    ) -> NoReturn:
        while True:
            await self._answer_batch(actor, queue, await take())
            await asyncio.sleep(0)  # an idle replica has the first turn at what this one put back

    async def _answer_batch(self, actor: Actor, queue: RequestQueue, batch: list[QueuedRequest]) -> None:
        self._on_heavy |= not batch[0].light
        loop = asyncio.get_running_loop()
        began = loop.time()
        hedge = loop.call_later(_HEDGE_SECONDS, queue.put_back, batch)
        try:
            # Even to name a method of a lost actor raises.
            call = actor.answer_at_once if len(batch) == 1 and batch[0].light else actor.answer
            async with asyncio.timeout(_SILENCE_SECONDS):
                answers = await call(pickle.dumps([request.question for request in batch]))
            for request, answer in zip(batch, pickle.loads(answers)):
                if not request.answer.done():
                    request.answer.set_result(answer)
        finally:
            if not batch[0].light:
                self._on_heavy = False
                queue.spent_on_heavy(loop.time() - began)
            if loop.time() < hedge.when():
                hedge.cancel()
                queue.put_back(batch)

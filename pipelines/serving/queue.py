"""The requests that wait for a replica."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

MAX_BATCH = 16  # so that a few dozen callers fill two: one is computed while the other's answers are sent
_CROWD = MAX_BATCH // 2


class QueuedRequest(NamedTuple):
    """A pickled question. Its answer is done once a replica gave it, or the caller gave up."""

    question: bytes
    light: bool
    answer: asyncio.Future[Any]
    arrival: float


class RequestQueue:
    """Light and heavy requests wait in a lane each. A batch is what gathered in one of them.

    While both lanes are filled, light requests get at least half of the time.
    """

    def __init__(self) -> None:
        self._lanes: dict[bool, deque[QueuedRequest]] = {True: deque(), False: deque()}  # by `light`
        self._filled = asyncio.Event()
        self._heavy_turn = 0.0

    def __len__(self) -> int:
        return sum(len(self.lane(light)) for light in self._lanes)

    def lane(self, light: bool) -> deque[QueuedRequest]:
        """The light or the heavy requests, from the oldest whose caller still waits."""
        lane = self._lanes[light]
        while lane and lane[0].answer.done():
            lane.popleft()
        return lane

    def put(self, question: bytes, light: bool) -> asyncio.Future[Any]:
        """Add a request, and return the future of its answer."""
        request = QueuedRequest(question, light, asyncio.get_running_loop().create_future(), time.monotonic())
        self.lane(light).append(request)
        self._filled.set()
        return request.answer

    def put_back(self, batch: Sequence[QueuedRequest]) -> None:
        """Return the unanswered ones to the front."""
        for request in reversed(batch):
            if not request.answer.done():
                self._lanes[request.light].appendleft(request)
                self._filled.set()

    async def take(self) -> list[QueuedRequest]:
        """Wait for one request, and take those behind it too."""
        await self._until(self.__len__)
        light, heavy = self.lane(True), self.lane(False)
        return _batch((heavy or light) if time.monotonic() > self._heavy_turn else (light or heavy))

    async def take_crowd(self, allowed: Callable[[], bool]) -> list[QueuedRequest]:
        """Wait until many light requests have gathered and it is `allowed`, and take them."""
        await self._until(lambda: len(self.lane(True)) >= _CROWD and allowed())
        return _batch(self.lane(True))

    def spent_on_heavy(self, seconds: float) -> None:
        """Let light requests go first for as long as a heavy batch has just taken."""
        self._heavy_turn = time.monotonic() + seconds

    async def _until(self, condition: Callable[[], object]) -> None:
        while not condition():
            self._filled.clear()
            await self._filled.wait()


def _batch(lane: deque[QueuedRequest]) -> list[QueuedRequest]:
    batch = [lane.popleft() for _ in range(min(len(lane), MAX_BATCH))]
    return [request for request in batch if not request.answer.done()]

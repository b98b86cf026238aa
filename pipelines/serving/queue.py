"""The requests that wait for a replica."""

import asyncio
import time
from collections import deque
from collections.abc import Sequence
from typing import Any, NamedTuple

MAX_BATCH = 64


class Request(NamedTuple):
    """A pickled question. Its answer is done once a replica gave it, or the caller gave up."""

    question: bytes
    brief: bool
    answer: asyncio.Future[Any]
    arrival: float


class RequestQueue:
    """First in, first out. A batch is whatever gathered while the replicas were busy."""

    def __init__(self) -> None:
        self._requests: deque[Request] = deque()
        self._filled = asyncio.Event()

    def __len__(self) -> int:
        return len(self._requests)

    def put(self, question: bytes, brief: bool) -> asyncio.Future[Any]:
        """Add a request, and return the future of its answer."""
        self._drop_settled()
        request = Request(question, brief, asyncio.get_running_loop().create_future(), time.monotonic())
        self._requests.append(request)
        self._filled.set()
        return request.answer

    def put_back(self, requests: Sequence[Request]) -> None:
        """Return the unanswered ones to the front."""
        self._requests.extendleft(request for request in reversed(requests) if not request.answer.done())
        if self._requests:
            self._filled.set()

    async def take(self) -> list[Request]:
        """Wait for one request, and take those behind it too."""
        batch: list[Request] = []
        while not batch:
            await self._filled.wait()
            while self._requests and len(batch) < MAX_BATCH:
                if not (request := self._requests.popleft()).answer.done():
                    batch.append(request)
            if not self._requests:
                self._filled.clear()
        return batch

    def delay(self) -> float:
        """How many seconds the first request has waited."""
        self._drop_settled()
        return time.monotonic() - self._requests[0].arrival if self._requests else 0.0

    def _drop_settled(self) -> None:
        while self._requests and self._requests[0].answer.done():
            self._requests.popleft()

"""Reports and experiments, counted on the service's own cluster."""

import asyncio
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any

from distributed import Client

from streamrec.pipelines.attribution import stamp_of
from streamrec.pipelines.experiments import experiment
from streamrec.pipelines.shelf_report import report
from streamrec.settings.experiments import Experiment

Figures = dict[str, Any]


class Measurements:
    """Makes one count at a time, so that lists keep their share of the cluster.

    No result is kept. Callers share a count only if it has yet to begin, so each sees all that came before
    its call.
    """

    def __init__(self, store: str, client: Client) -> None:
        self._store, self._client = store, client
        self._waiting: dict[Hashable, asyncio.Task[Figures]] = {}
        self._turn = asyncio.Lock()

    async def report(self, **arguments: Any) -> Figures:
        return await self._shared(tuple(arguments.items()), partial(report, self._store, **arguments))

    async def experiment(self, design: Experiment) -> Figures:
        return await self._shared(design.key, partial(experiment, self._store, design))

    async def stamp(self) -> str:
        """The `stamp` that a count would have now."""
        return await asyncio.to_thread(stamp_of, self._store)

    async def _shared(self, key: Hashable, count: Callable[..., Any]) -> Figures:
        if key not in self._waiting:
            self._waiting[key] = asyncio.create_task(self._in_turn(key, count))
        return await asyncio.shield(self._waiting[key])

    async def _in_turn(self, key: Hashable, count: Callable[..., Any]) -> Figures:
        async with self._turn:
            del self._waiting[key]
            return (await asyncio.to_thread(count, client=self._client)).to_json()

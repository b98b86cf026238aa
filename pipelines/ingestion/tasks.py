"""Running the stages of an ingestion: on a cluster, or in this process for a small batch."""

import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import repeat
from math import inf
from typing import TYPE_CHECKING, Any, TypeVar
from uuid import uuid4

import dask
import pyarrow as pa

from streamrec.errors import InputError
from streamrec.pipelines.cluster.connection import away_from_serving
from streamrec.pipelines.reading.partitions import Partitions
from streamrec.pipelines.reading.pieces import Piece, Sizes
from streamrec.pipelines.reading.spills import Spill, bundled
from streamrec.settings import Settings
from streamrec.storage import Scratch, Store

if TYPE_CHECKING:
    from distributed import Client, Future

Result = TypeVar("Result")
Progress = Callable[[str, int, int], None]

# A row's position among the rows of all tasks is its task's number times this, plus its own number.
TASK_STRIDE = 2**32

_PACK_BYTES, _PACK_TASKS = 2**20, 100  # Dask spends more on a task than a tiny file takes to read


@dataclass(frozen=True)
class Job:
    """What every task of one ingestion knows. Without a scratch, its spills stay in memory."""

    settings: Settings
    store: Store
    scratch: Scratch | None
    sizes: Sizes

    def bundled(self, spills: Iterable[Spill]) -> list[list[Spill]]:
        """Neighbouring spills in groups that one task can hold."""
        return bundled(spills, self.sizes.task_rows, self.sizes.task_bytes)


@dataclass
class Runner:
    """Tasks read from the store and write new objects to it, so any of them can be repeated."""

    client: "Client | None" = None
    progress: Progress | None = None

    def run(
        self, stage: str, tasks: Iterable[Callable[[], Result]], sizes: Iterable[float] = repeat(inf)
    ) -> list[Result]:
        """The result of each task. `sizes` are as in `attempt`."""
        return _raised(self.attempt(stage, tasks, sizes))

    def attempt(
        self, stage: str, tasks: Iterable[Callable[[], Result]], sizes: Iterable[float] = repeat(inf)
    ) -> list[Result | InputError]:
        """The result of each task, or else the fault that it found in the input.

        Neighbours that read few bytes, as `sizes` tells, go to the cluster together.
        """
        todo = list(tasks)
        if self.client is None or not todo:
            return _all_attempted(todo)
        packs = _packed(todo, sizes)
        futures = self.client.map(operator.call, packs, key=[_key(stage) for _ in packs], **self._placement)
        return [result for results in self._results(stage, futures) for result in results]

    def read(
        self, pieces: Sequence[Piece], tasks: Sequence[Callable[[pa.Table], Result]]
    ) -> list[Result | InputError]:
        """Check each piece with its task."""
        checks = (partial(_read_for, task, piece) for piece, task in zip(pieces, tasks))
        return self.attempt("check", checks, (piece.size for piece in pieces))

    def each(
        self, stage: str, rows: Partitions, tasks: Sequence[Callable[[pa.Table], Result]]
    ) -> list[Result]:
        """The result of each task for its partition."""
        parts = (Partitions([read], rows.schema) for read in rows.reads)
        return self.run(stage, (partial(_for_only_part, task, part) for task, part in zip(tasks, parts)))

    def over(self, stage: str, frame: Any, task: Callable[[Any], Result]) -> list[Result]:
        """The result of a task for each partition of a Dask dataframe."""
        call = dask.delayed(operator.call, traverse=False)
        graph = [call(task, partition, dask_key_name=_key(stage)) for partition in frame.to_delayed()]
        if self.client is None:
            return list(dask.compute(*graph, scheduler="sync"))
        return _raised(self._results(stage, self.client.compute(graph, **self._placement)))

    def _results(self, stage: str, futures: list["Future"]) -> list[Any]:
        from distributed import as_completed

        assert self.client
        faults = {}
        for done, future in enumerate(as_completed(futures, loop=self.client.loop), 1):
            if future.status != "finished":
                faults[future.key] = _attempted(future.result)
            if self.progress:
                self.progress(stage, done, len(futures))
        results = self.client.gather({future.key: future for future in futures if future.key not in faults})
        results |= faults
        return [results[future.key] for future in futures]

    @cached_property
    def _placement(self) -> dict[str, Any]:
        assert self.client
        return away_from_serving(self.client)


def _key(stage: str) -> str:
    return f"{stage}-{uuid4().hex}"


def _packed(tasks: Sequence[Callable[[], Any]], sizes: Iterable[float]) -> list[Callable[[], list[Any]]]:
    packs: list[list[Callable[[], Any]]] = []
    room = 0.0
    for task, size in zip(tasks, sizes):
        if not packs or size > room or len(packs[-1]) == _PACK_TASKS:
            packs.append([])
            room = _PACK_BYTES
        packs[-1].append(task)
        room -= size
    return [partial(_all_attempted, pack) for pack in packs]


def _all_attempted(tasks: Sequence[Callable[[], Result]]) -> list[Result | InputError]:
    return [_attempted(task) for task in tasks]


def _attempted(task: Callable[[], Result]) -> Result | InputError:
    try:
        return task()
    except InputError as error:
        return error


def _raised(results: list[Result | InputError]) -> list[Result]:
    for result in results:
        if isinstance(result, InputError):
            raise result
    return [result for result in results if not isinstance(result, InputError)]


def _read_for(task: Callable[[pa.Table], Result], piece: Piece) -> Result:
    return task(piece.read())


def _for_only_part(task: Callable[[pa.Table], Result], rows: Partitions) -> Result:
    return task(rows.table(0))

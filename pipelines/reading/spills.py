"""Tables on their way from one task to the next. On a cluster they pass through the store."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from streamrec.storage import Scratch


@dataclass(frozen=True)
class Spill:
    """A table in a job's scratch, or in memory if the job has none."""

    rows: int
    size: int  # bytes in memory
    held: pa.Table | tuple[Scratch, str]

    def read(self) -> pa.Table:
        return self.held[0].read(self.held[1]) if isinstance(self.held, tuple) else self.held


def spill(scratch: Scratch | None, table: pa.Table) -> Spill:
    """Keep a table for a later task."""
    return _spill_all(scratch, [table])[0]


def scatter(scratch: Scratch | None, table: pa.Table, targets: np.ndarray) -> dict[int, Spill]:
    """Keep each row for the later task that `targets` numbers. Rows keep their order."""
    if (targets[1:] < targets[:-1]).any():
        table = table.take(np.argsort(targets.astype(np.min_scalar_type(targets.max())), kind="stable"))
    sizes = np.bincount(targets)
    starts, used = sizes.cumsum() - sizes, np.flatnonzero(sizes).tolist()
    return dict(zip(used, _spill_all(scratch, [table.slice(starts[k], sizes[k]) for k in used])))


def addressed_to(target: int, scattered: Iterable[dict[int, Spill]]) -> list[Spill]:
    """What several calls of `scatter` kept for one task."""
    return [spills[target] for spills in scattered if target in spills]


def bundled(spills: Iterable[Spill], rows: int, size: int) -> list[list[Spill]]:
    """Neighbouring spills in groups of at most so many rows and bytes, or alone."""
    bundles: list[list[Spill]] = []
    room = (0, 0)
    for each in spills:
        if each.rows > room[0] or each.size > room[1]:
            bundles.append([])
            room = (rows, size)
        bundles[-1].append(each)
        room = (room[0] - each.rows, room[1] - each.size)
    return bundles


def gather(spills: Iterable[Spill]) -> pa.Table:
    """One table of all the rows, of which there must be some."""
    return pa.concat_tables([each.read() for each in spills], promote_options="default").combine_chunks()


def _spill_all(scratch: Scratch | None, tables: Sequence[pa.Table]) -> list[Spill]:
    held = [(scratch, key) for key in scratch.write_all(tables)] if scratch and tables else tables
    return [Spill(len(table), table.nbytes, where) for table, where in zip(tables, held)]

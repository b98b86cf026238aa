"""The id index: the keys of all committed events, by which a later row is known as a duplicate.

It is a few runs. A run's 2^b segments divide the range of keys equally, and each is sorted. A batch
adds a run, and runs of like size are merged, so a key is rewritten only a few times in all.
"""

import tempfile
from collections.abc import Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from streamrec.pipelines.ingestion.tasks import Job, Runner
from streamrec.storage import Ref, Store

Run = list[Ref]

_MERGED_RUNS = 4
_MAPPED_KEYS = 2**16

# The segments that small batches look into. Large ones lie in temporary files, for the system to page.
_at_hand: dict[Ref, np.ndarray] = {}


def part_count(keys: int, job: Job) -> int:
    """Into how many ranges, a power of two, so many keys are divided."""
    return 1 << (max(keys - 1, 0) // job.sizes.task_rows).bit_length()


def parts_of(high: np.ndarray, count: int) -> np.ndarray:
    """The range in which each key lies."""
    return ((high >> np.uint64(32)) * np.uint64(count) >> np.uint64(32)).astype(np.int64)


def contains(job: Job, index: Sequence[Run], high: np.ndarray, low: np.ndarray) -> np.ndarray:
    """Whether the index has each key. Sorted keys are the quickest."""
    found = np.zeros(len(high), bool)
    for ref in _at_hand.keys() - {ref for run in index for ref in run}:
        _at_hand.pop(ref, None)
    for run in index:
        parts = parts_of(high, len(run))
        for part in np.unique(parts).tolist():
            if run[part].rows:
                rows = np.flatnonzero(parts == part)
                segment = _read(job.store, run[part]) if job.scratch else _kept(job.store, run[part])
                first = np.searchsorted(segment[0], high[rows])
                for places in (first, first + 1):  # two keys may share their first half
                    at = places.clip(max=run[part].rows - 1)
                    found[rows] |= (segment[0, at] == high[rows]) & (segment[1, at] == low[rows])
    return found


def write_segment(store: Store, high: np.ndarray, low: np.ndarray) -> Ref:
    order = np.argsort(high)
    return store.write_table("ids", pa.table({"high": high[order], "low": low[order]}))


def extended(job: Job, runner: Runner, index: Sequence[Run], new: Run) -> list[Run]:
    """The index with one more run."""
    runs = [run for run in (*index, new) if any(ref.rows for ref in run)]
    sizes = [sum(ref.rows for ref in run) for run in runs]
    for start in range(len(runs) - _MERGED_RUNS + 1):
        if 2 * sizes[start] <= sum(sizes[start + 1 :]):
            count = part_count(sum(sizes[start:]), job)
            merges = [partial(_merge, job.store, runs[start:], part, count) for part in range(count)]
            return [*runs[:start], runner.run("index", merges)]
    return runs


def _merge(store: Store, runs: Sequence[Run], part: int, count: int) -> Ref:
    keys = []
    for run in runs:
        first = part * len(run) // count
        for ref in run[first : first + max(1, len(run) // count)]:
            segment = _read(store, ref)
            keys.append(segment[:, parts_of(segment[0], count) == part])
    return write_segment(store, *np.concatenate(keys, axis=1))


def _read(store: Store, ref: Ref) -> np.ndarray:
    return np.stack([column.to_numpy() for column in store.read_table(ref, ["high", "low"]).columns])


def _kept(store: Store, ref: Ref) -> np.ndarray:
    segment = _at_hand.get(ref)
    if segment is None:
        segment = _read(store, ref)
        if ref.rows > _MAPPED_KEYS:
            with tempfile.TemporaryFile() as file:
                file.write(segment.data)
                file.flush()
                segment = np.memmap(file, np.uint64, "r", shape=segment.shape)
        _at_hand[ref] = segment
    return segment

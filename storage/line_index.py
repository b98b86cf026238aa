"""The index of lines: for each id and each order, the times at which the log has rows of it.

It only says where to look, so an entry that outlives its rows does no harm. It is made of a few runs. A run's
2^b segments divide the range of keys equally, and each is sorted. A batch adds a run, and runs of like size
are merged, so a key is rewritten only a few times.
"""

import tempfile
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from streamrec.rows.lookups import places_in
from streamrec.storage.commits import Part, Ref
from streamrec.storage.store import Store

Run = list[Ref]
LABEL = "lines"  # starts the names of the runs among a part's objects

_MERGED_RUNS = 4
_MAPPED_KEYS = 2**16

# The segments that small batches look into. Large ones lie in temporary files, for the system to page.
_at_hand: dict[Ref, np.ndarray] = {}


def runs_in(part: Part) -> list[Run]:
    return [refs for label, refs in part.objects.items() if label.startswith(LABEL)]


def parts_of(keys: np.ndarray, count: int) -> np.ndarray:
    """The range in which each key lies, of so many equal ones."""
    return ((keys >> np.uint64(32)) * np.uint64(count) >> np.uint64(32)).astype(np.int64)


def look_up(store: Store, index: Sequence[Run], keys: np.ndarray, keep: bool) -> np.ndarray:
    """The entries for some keys, as a row of keys and a row of times. `keep` caches the segments."""
    keys, found = np.unique(keys), [np.zeros((2, 0), np.uint64)]
    for ref in _at_hand.keys() - {ref for run in index for ref in run}:
        _at_hand.pop(ref, None)
    for run in index:
        parts = parts_of(keys, len(run))
        for part in np.unique(parts).tolist():
            if run[part].rows:
                segment = _kept(store, run[part]) if keep else _read(store, run[part])
                found.append(segment[:, places_in(segment[0], keys[parts == part])])
    return np.concatenate(found, axis=1)


def write_segment(store: Store, keys: np.ndarray, times: np.ndarray) -> Ref:
    order = np.argsort(keys)
    return store.write_table("ids", pa.table({"key": keys[order], "at": times[order].view(np.uint64)}))


def first_to_merge(runs: Sequence[Run]) -> int | None:
    """From where on the latest runs are due to be merged into one."""
    sizes = [sum(ref.rows for ref in run) for run in runs]
    starts = range(len(runs) - _MERGED_RUNS + 1)
    return next((start for start in starts if 2 * sizes[start] <= sum(sizes[start + 1 :])), None)


def merge(store: Store, runs: Sequence[Run], part: int, count: int) -> Ref:
    """One of the `count` segments of the run that some runs make."""
    entries = []
    for run in runs:
        first = part * len(run) // count
        for ref in run[first : first + max(1, len(run) // count)]:
            segment = _read(store, ref)
            entries.append(segment[:, parts_of(segment[0], count) == part])
    return write_segment(store, *np.concatenate(entries, axis=1))


def _read(store: Store, ref: Ref) -> np.ndarray:
    return np.stack([column.to_numpy() for column in store.read_table(ref, ["key", "at"]).columns])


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

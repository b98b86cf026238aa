"""The window of sampled shortlists: which baskets enter it, and its table, which has a row a shortlist."""

from math import inf

import numpy as np
import pyarrow as pa

from streamrec.features.hashing import combine, uniform
from streamrec.jit.compiler import kernel
from streamrec.ranking.shortlists import FEATURES, Shortlists

_EACH_LIST = ("sequence", "time", "user_hash", "history", "wanted", "wanted_new")
_EACH_ROW = ("item", "seen", "taken")
_CACHED_ROWS = 1024  # of features, which stay in the processor's cache from one step to the next
_WIDEST = 20  # the window spans at most this many baskets for each that it holds


def sampled(
    sequences: np.ndarray, size: int, seed: int, events: int, baskets: int, last: float = inf
) -> np.ndarray:
    """Which baskets enter a window of `size`, by their sequence numbers, in a log of these totals.

    The window spans the log's latest third, where the ranker is much like the one that will serve.
    A large basket teaches more than a small one, so down to a third as many are drawn. It spans no
    more than the `last` events.
    """
    size = int(size / min(max(events / max(baskets, 1) / 2, 1), 3))
    span = min(max(baskets // 3, size), _WIDEST * size, max(last * baskets / max(events, 1), 1))
    recent = sequences >= events - span * events / max(baskets, 1)
    return recent & (_lots(np.array(sequences, np.int64), seed) < size / span)


@kernel
def _lots(sequences: np.ndarray, seed: int) -> np.ndarray:
    lots = np.empty(len(sequences))
    for k in range(len(sequences)):
        lots[k] = uniform(combine(combine(seed, 0x5A17), sequences[k]))
    return lots


def halved(lists: Shortlists) -> Shortlists:
    """The shortlists with float16 features, which are finer than the trees' bins."""
    if lists.features.dtype == np.float16:
        return lists
    halves = np.empty(lists.features.shape, np.float16)
    for start in range(0, len(halves), _CACHED_ROWS):
        rows = slice(start, start + _CACHED_ROWS)
        clipped = pa.array(np.clip(lists.features[rows], -65_000, 65_000).ravel())
        halves[rows] = clipped.cast(pa.float16()).to_numpy().reshape(halves[rows].shape)
    return lists._replace(features=halves)


def to_table(lists: Shortlists) -> pa.Table:
    """Shortlists for storage, with `halved` features."""
    bounds = lists.bounds.astype(np.int32)
    columns = {name: pa.array(getattr(lists, name)) for name in _EACH_LIST}
    columns |= {name: pa.ListArray.from_arrays(bounds, getattr(lists, name)) for name in _EACH_ROW}
    halves = pa.array(halved(lists).features.ravel().view(np.uint16))
    return pa.table({**columns, "features": pa.ListArray.from_arrays(bounds * len(FEATURES), halves)})


def from_table(table: pa.Table) -> Shortlists:
    """The inverse of `to_table`, but that the features stay float16."""
    columns = {name: table[name].combine_chunks() for name in table.column_names}
    return Shortlists(
        **{name: columns[name].to_numpy() for name in _EACH_LIST},
        **{name: columns[name].flatten().to_numpy(zero_copy_only=False) for name in _EACH_ROW},
        bounds=np.append(0, np.cumsum(columns["item"].value_lengths(), dtype=np.int64)),
        features=columns["features"].flatten().to_numpy().view(np.float16).reshape(-1, len(FEATURES)),
    )


def cut(lists: Shortlists, start: int, stop: int | None = None) -> Shortlists:
    """A run of the shortlists, without a copy."""
    bounds = lists.bounds[start : None if stop is None else stop + 1]
    return Shortlists(
        **{name: getattr(lists, name)[start:stop] for name in _EACH_LIST},
        **{name: getattr(lists, name)[bounds[0] : bounds[-1]] for name in (*_EACH_ROW, "features")},
        bounds=bounds - bounds[0],
    )


def owners(lists: Shortlists) -> np.ndarray:
    """The shortlist of each row."""
    return np.repeat(np.arange(len(lists.sequence)), np.diff(lists.bounds))


def widened(features: np.ndarray) -> np.ndarray:
    """Features as float32. Arrow converts several times as fast as NumPy."""
    return np.array(pa.array(features.ravel()).cast(pa.float32())).reshape(features.shape)

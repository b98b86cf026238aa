"""Features cut into bins, so that a tree finds its splits in histograms and never sorts."""

from typing import NamedTuple

import numpy as np

from streamrec.jit.compiler import kernel

_SAMPLE = 100_000  # the most rows that the edges are chosen from
_RUN = 256  # the rows that are encoded together


class Binned(NamedTuple):
    """Rows as bin numbers. Bin 0 holds missing values; bin b holds (edges[b - 1], edges[b]]."""

    codes: np.ndarray  # uint16 (rows, features)
    edges: np.ndarray  # float32 (features, a power of two), padded with infinity
    sizes: np.ndarray  # int64 a feature: the bins in use


def bin_rows(rows: np.ndarray, max_bins: int | None = None) -> Binned:
    """Cut each column of float32 `rows` into at most `max_bins` bins, the missing one included.

    By default few rows get fine bins, and many rows get bins whose histograms fit the processor's cache.
    """
    max_bins = max_bins or (1024 if len(rows) <= _SAMPLE else 256)
    sample = rows
    if len(rows) > _SAMPLE:
        sample = rows[np.sort(np.random.default_rng(0).choice(len(rows), _SAMPLE, replace=False))]
    cuts = [_cuts(column, max_bins - 1) for column in sample.T]
    sizes = np.array([len(cut) + 2 for cut in cuts])
    edges = np.full((len(cuts), 1 << int(sizes.max() - 1).bit_length()), np.inf, np.float32)
    edges[:, 0] = -np.inf
    for feature, cut in enumerate(cuts):
        edges[feature, 1 : len(cut) + 1] = cut
    codes = np.zeros(rows.shape, np.uint16)
    _encode(rows, edges, codes)
    return Binned(codes, edges, sizes)


def _cuts(column: np.ndarray, bins: int) -> np.ndarray:
    values, counts = np.unique(column[~np.isnan(column)], return_counts=True)
    after = np.arange(len(values) - 1)
    if len(values) > bins:
        # A common value counts for one bin at most, so that a spike leaves its bins to the other values.
        mass = np.cumsum(np.minimum(counts, counts.sum() / bins))
        after = np.unique(np.searchsorted(mass[:-2], np.arange(1, bins) * mass[-1] / bins))
    low, high = values[after], values[after + 1]
    middle = low / 2 + high / 2
    return np.where(middle < high, middle, low)


@kernel
def _encode(rows: np.ndarray, edges: np.ndarray, codes: np.ndarray) -> None:
    """Find each value's bin by binary search, a run of rows at a time so that the searches overlap.

    The search adds its comparison in place of branching on it, which is seven times as fast.
    """
    found = np.empty(_RUN, np.uint64)
    values = np.empty(_RUN, np.float32)
    for start in range(0, len(rows), len(found)):
        count = min(len(found), len(rows) - start)
        for feature in range(len(edges)):
            cuts = edges[feature]
            for k in range(count):
                found[k] = 0
                values[k] = rows[start + k, feature]
            step = np.uint64(len(cuts) >> 1)
            while step:
                for k in range(count):
                    found[k] += step * np.uint64(cuts[found[k] + step] < values[k])
                step >>= np.uint64(1)
            for k in range(count):
                codes[start + k, feature] = 0 if np.isnan(values[k]) else found[k] + np.uint64(1)

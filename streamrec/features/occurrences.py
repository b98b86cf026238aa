"""Finding and counting the rows that have equal keys."""

import numpy as np

NONE = -1  # in the place of a row


def occurrences(*keys: np.ndarray) -> np.ndarray:
    """For each row, how many earlier ones equal it in all the keys.

    >>> occurrences(np.array([7, 3, 7, 7])).tolist()
    [0, 0, 1, 2]
    """
    order, places = np.lexsort(keys), np.arange(len(keys[0]))
    starts = np.any([np.diff(key[order], prepend=key[order[:1]]) != 0 for key in keys], axis=0)
    counts = np.empty_like(places)
    counts[order] = places - np.maximum.accumulate(np.where(starts, places, 0))
    return counts


def last_with_key(keys: np.ndarray, among: np.ndarray) -> np.ndarray:
    """For each row, the last one among some that has its key, or NONE."""
    rows = np.flatnonzero(among)[::-1]
    if not len(rows):
        return np.full(len(keys), NONE)
    known, places = np.unique(keys[rows], return_index=True)
    found = known.searchsorted(keys).clip(max=len(known) - 1)
    return np.where(known[found] == keys, rows[places[found]], NONE)


def previous_with_key(keys: np.ndarray, among: np.ndarray) -> np.ndarray:
    """For each of some rows, the one before it among them that has its key. NONE for all others."""
    rows = np.flatnonzero(among)
    rows = rows[np.argsort(keys[rows], kind="stable")]
    follows = keys[rows[1:]] == keys[rows[:-1]]
    previous = np.full(len(keys), NONE)
    previous[rows[1:][follows]] = rows[:-1][follows]
    return previous

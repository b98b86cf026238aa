"""Finding keys in an ascending array that may hold each several times."""

import numpy as np


def counts_in(ascending: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """How often the array holds each key."""
    return ascending.searchsorted(keys, "right") - ascending.searchsorted(keys)


def places_in(ascending: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """All places at which the array holds the keys, one key after another.

    >>> places_in(np.array([2, 2, 5, 7]), np.array([7, 3, 2])).tolist()
    [3, 0, 1]
    """
    return joined_ranges(ascending.searchsorted(keys), ascending.searchsorted(keys, "right"))


def joined_ranges(starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
    """The numbers from each start up to its stop, one range after another."""
    counts = stops - starts
    return np.arange(counts.sum()) + (stops - counts.cumsum()).repeat(counts)

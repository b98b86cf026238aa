"""Sets and selections of a few thousand numbers. NumPy's own take several times as long at that size."""

import numpy as np


def distinct(*parts: np.ndarray) -> np.ndarray:
    """The numbers in any of the arrays, once each and ascending."""
    numbers = np.concatenate(parts)
    numbers.sort()
    return numbers[run_starts(numbers)]


def run_starts(numbers: np.ndarray) -> np.ndarray:
    """Whether each number differs from the one before it."""
    starts = np.empty(len(numbers), bool)
    starts[:1], starts[1:] = True, numbers[1:] != numbers[:-1]
    return starts


def among(numbers: np.ndarray, ascending: np.ndarray) -> np.ndarray:
    """Whether each number is one of the others."""
    if not len(ascending):
        return np.zeros(len(numbers), bool)
    return ascending.take(ascending.searchsorted(numbers), mode="clip") == numbers


def highest(scores: np.ndarray, count: int) -> np.ndarray:
    """The rows of the highest `count` scores, highest first. Of equal ones, the earlier row is first."""
    if count >= len(scores):
        return (-scores).argsort(kind="stable")
    rows = (scores >= np.partition(scores, -count)[-count]).nonzero()[0]
    return rows[(-scores[rows]).argsort(kind="stable")[:count]]

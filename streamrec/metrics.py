"""How good a list is, judged by what the user then took."""

from collections.abc import Hashable, Iterable
from itertools import islice

import numpy as np

from streamrec.errors import InputError


def measure(hits: np.ndarray, wanted: np.ndarray) -> dict[str, np.ndarray]:
    """NDCG, recall, precision, hit rate and MRR of each list, under keys such as `ndcg@10`.

    Parameters
    ----------
    hits
        Booleans (lists, k): true where the item at that place was taken.
    wanted
        For each list, the number of distinct items taken; at least one.

    Examples
    --------
    >>> measure(np.array([[False, True], [True, True]]), np.array([1, 4]))["recall@2"].tolist()
    [1.0, 0.5]
    """
    k = hits.shape[1]
    places = np.arange(1, k + 1)
    discounts = 1 / np.log2(places + 1)
    found = hits.sum(axis=1)
    return {
        f"ndcg@{k}": hits @ discounts / discounts.cumsum()[np.minimum(wanted, k) - 1],
        f"recall@{k}": found / wanted,
        f"precision@{k}": found / k,
        f"hit_rate@{k}": (found > 0).astype(float),
        f"mrr@{k}": (hits / places).max(axis=1),
    }


def measure_list(ranked: Iterable[Hashable], truth: Iterable[Hashable], k: int = 10) -> dict[str, float]:
    """`measure` for one list of ids, best first. An item counts once, however often either names it.

    Parameters
    ----------
    ranked
        The list.
    truth
        What the user then took.
    k
        How many places of the list count.

    Examples
    --------
    >>> figures = measure_list(["a", "b", "c"], truth=["a", "a"], k=3)
    >>> round(figures["precision@3"], 3), figures["recall@3"]
    (0.333, 1.0)
    """
    missing = set(truth)
    if not missing or k < 1:
        raise InputError(f"truth holds {len(missing)} items and k is {k}; both must be at least 1.")
    wanted = np.array([len(missing)])
    hits = np.zeros((1, k), bool)
    for place, item in enumerate(islice(ranked, k)):
        hits[0, place] = item in missing
        missing.discard(item)
    return {name: float(values[0]) for name, values in measure(hits, wanted).items()}


def calibration(probabilities: np.ndarray, taken: np.ndarray, bins: int = 10) -> np.ndarray:
    """Rows of (mean probability, share taken, count), for equally large groups of rising probability.

    Parameters
    ----------
    probabilities, taken
        For each listed item, the chance that it was given, and whether it was taken.
    bins
        The number of groups.

    Examples
    --------
    >>> calibration(np.array([0.25, 0.25, 0.5, 1.0]), np.array([0, 0, 1, 1]), bins=2).tolist()
    [[0.25, 0.0, 2.0], [0.75, 1.0, 2.0]]
    """
    groups = np.array_split(np.argsort(probabilities, kind="stable"), min(bins, len(taken)))
    return np.array([(probabilities[group].mean(), taken[group].mean(), len(group)) for group in groups])


def calibration_error(rows: np.ndarray) -> float:
    """The mean gap between probability and share taken, over the groups of `calibration`.

    Parameters
    ----------
    rows
        What `calibration` gives.

    Examples
    --------
    >>> calibration_error(np.array([[0.25, 0.0, 2], [0.75, 1.0, 2]]))
    0.25
    """
    return float(np.average(np.abs(rows[:, 0] - rows[:, 1]), weights=rows[:, 2]))

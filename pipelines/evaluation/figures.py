"""From the models' lists to the figures of a report, as plain data."""

from itertools import pairwise
from typing import Any

import numpy as np

from streamrec.forest.bootstrap import bayesian_bootstrap
from streamrec.metrics import measure
from streamrec.pipelines.evaluation.cases import LENGTH, Case
from streamrec.pipelines.evaluation.rules import Lists

NDCG, NDCG_NEW = f"ndcg@{LENGTH}", f"ndcg@{LENGTH}_new"
STREAMREC, WITHOUT_FOREST = "streamrec", "streamrec-no-forest"

_SEGMENTS = {"guests": 0, "1": 1, "2–4": 2, "5–19": 5, "20–99": 20, "100+": 100}  # least earlier baskets
_MOST_PERIODS, _LEAST_A_PERIOD = 10, 25


class Scores:
    """Every model's metrics for every case. A metric for new items is NaN where none was taken."""

    def __init__(self, cases: list[Case], new: list[frozenset[int]], lists: dict[str, list[Lists]]) -> None:
        self.cases, self.lists = cases, lists
        self.history = np.array([case.history for case in cases])
        self.returning = self.history > 0
        self.metrics = {
            model: _measured([answer.all for answer in answers], [case.taken for case in cases], "")
            | _measured([answer.new for answer in answers], new, "_new")
            for model, answers in lists.items()
        }

    def headline(self, popular: frozenset[int], catalogue: int) -> dict[str, dict[str, float | None]]:
        """Each model's means over returning users, and how its lists spread over the catalogue."""
        figures = {}
        for model, metrics in self.metrics.items():
            listed = [item for row in np.flatnonzero(self.returning) for item in self.lists[model][row].all]
            figures[model] = {name: _mean(values[self.returning]) for name, values in metrics.items()} | {
                "coverage": len(set(listed)) / catalogue,
                "popularity_bias": _mean(np.array([item in popular for item in listed])),
            }
        return figures

    def differences(self) -> dict[str, dict[str, dict[str, float] | None]]:
        """streamrec's NDCG less each other model's, with a 95% interval."""
        users = np.array([case.user for case in self.cases])[self.returning]
        ours = self.metrics[STREAMREC]
        return {
            model: {
                name: interval((ours[name] - theirs[name])[self.returning], users)
                for name in (NDCG, NDCG_NEW)
            }
            for model, theirs in self.metrics.items()
            if model != STREAMREC
        }

    def segments(self) -> list[dict[str, Any]]:
        """By the number of baskets that the user had before."""
        segment = np.searchsorted(list(_SEGMENTS.values()), self.history, side="right") - 1
        groups = {name: np.flatnonzero(segment == number) for number, name in enumerate(_SEGMENTS)}
        return [{"history": name, **self._group(rows)} for name, rows in groups.items() if len(rows)]

    def periods(self) -> list[dict[str, Any]]:
        """Runs of equally many baskets of returning users, each with the time of its first."""
        rows = np.flatnonzero(self.returning)
        edges = np.linspace(0, len(rows), min(_MOST_PERIODS, len(rows) // _LEAST_A_PERIOD) + 1, dtype=int)
        return [{"from": self.cases[rows[a]].time, **self._group(rows[a:b])} for a, b in pairwise(edges)]

    def _group(self, rows: np.ndarray) -> dict[str, Any]:
        models = {
            model: {name: _mean(metrics[name][rows]) for name in (NDCG, NDCG_NEW)}
            for model, metrics in self.metrics.items()
        }
        return {"baskets": len(rows), "models": models}


def interval(values: np.ndarray, users: np.ndarray) -> dict[str, float] | None:
    """The mean of values that are not NaN, and its 95% interval under the Bayesian bootstrap.

    A user's baskets resemble each other, so the weights are drawn for users, not for baskets.
    """
    known = ~np.isnan(values)
    if not known.any():
        return None
    _, user = np.unique(users[known], return_inverse=True)
    sums, counts = np.bincount(user, values[known]), np.bincount(user)
    draws = bayesian_bootstrap(lambda weights: weights @ sums / (weights @ counts), len(sums), draws=2000)
    low, high = np.quantile(draws, [0.025, 0.975]).tolist()
    return {"mean": float(values[known].mean()), "low": low, "high": high, "users": len(sums)}


def _measured(lists: list[list[int]], truths: list[frozenset[int]], suffix: str) -> dict[str, np.ndarray]:
    hits = np.zeros((len(lists), LENGTH), bool)
    for row, items, truth in zip(hits, lists, truths):
        row[: len(items)] = [item in truth for item in items]
    wanted = np.array(list(map(len, truths)))
    metrics = measure(hits, np.maximum(wanted, 1))
    return {name + suffix: np.where(wanted > 0, values, np.nan) for name, values in metrics.items()}


def _mean(values: np.ndarray) -> float | None:
    known = values[~np.isnan(values)]
    return float(known.mean()) if len(known) else None

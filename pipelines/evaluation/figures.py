"""From the models' lists to the figures of a report, as plain data."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from streamrec.forest.bootstrap import bayesian_bootstrap
from streamrec.metrics import measure
from streamrec.pipelines.evaluation.cases import LENGTH, Case
from streamrec.pipelines.evaluation.rules import RULES

NDCG, NDCG_NEW = f"ndcg@{LENGTH}", f"ndcg@{LENGTH}_new"
HIT_RATE = f"hit_rate@{LENGTH}"
STREAMREC, WITHOUT_FOREST = "streamrec", "streamrec-no-forest"

_SEGMENTS = {"guests": 0, "1": 1, "2–4": 2, "5–19": 5, "20–99": 20, "100+": 100}  # least earlier baskets
_MOST_PERIODS, _LEAST_A_PERIOD = 10, 25


class Scores:
    """Every model's metrics for every case, by names such as `ndcg@10_new`. NaN where nothing was wanted.

    `truths` has what each case wants, by the suffix of each of a model's lists for it.
    """

    def __init__(
        self, cases: list[Case], truths: dict[str, list[frozenset[int]]], lists: Mapping[str, Sequence[Any]]
    ) -> None:
        self.cases, self.lists, self.suffixes = cases, lists, list(truths)
        self.history = np.array([case.history for case in cases])
        self.users = np.array([case.user if case.user >= 0 else -1 - case.row for case in cases])
        self.returning = np.flatnonzero(self.history)
        self.metrics = {
            model: {
                name: values
                for place, (suffix, wanted) in enumerate(truths.items())
                for name, values in _measured([answer[place] for answer in answers], wanted, suffix).items()
            }
            for model, answers in lists.items()
        }

    def means(self, rows: np.ndarray) -> dict[str, dict[str, float | None]]:
        """Each model's, over some cases."""
        return {
            model: {name: _mean(values[rows]) for name, values in metrics.items()}
            for model, metrics in self.metrics.items()
        }

    def headline(self, popular: frozenset[int], catalogue: int) -> dict[str, dict[str, float | None]]:
        """Each model's means over returning users, and how its lists spread over the catalogue."""
        figures = self.means(self.returning)
        for model, means in figures.items():
            listed = [item for row in self.returning.tolist() for item in self.lists[model][row].all]
            means["coverage"] = min(len(set(listed)) / catalogue, 1)
            means["popularity_bias"] = _mean(np.array([item in popular for item in listed]))
        return figures

    def differences(self, rows: np.ndarray) -> dict[str, dict[str, dict[str, float] | None]]:
        """streamrec's NDCG less each other model's, with a 95% interval."""
        return {
            model: {NDCG + suffix: self._lead(model, NDCG + suffix, rows) for suffix in self.suffixes}
            for model in self.metrics
            if model != STREAMREC
        }

    def segments(self) -> list[dict[str, Any]]:
        """By the number of baskets that the user had before. Each has streamrec's lead over its best rule."""
        numbers = np.searchsorted(list(_SEGMENTS.values()), self.history, side="right") - 1
        segments = []
        for number, name in enumerate(_SEGMENTS):
            if len(rows := np.flatnonzero(numbers == number)):
                group = self._group(rows)
                rule = best_rule(group["models"], NDCG)
                lead = {rule: {NDCG: self._lead(rule, NDCG, rows)}}
                segments.append({"history": name, **group, "differences": lead})
        return segments

    def periods(self) -> list[dict[str, Any]]:
        """Runs of equally many baskets of returning users, each with the time of its first."""
        rows = self.returning
        edges = np.linspace(0, len(rows), min(_MOST_PERIODS, len(rows) // _LEAST_A_PERIOD) + 1, dtype=int)
        return [{"from": self.cases[rows[a]].time, **self._group(rows[a:b])} for a, b in pairwise(edges)]

    def _group(self, rows: np.ndarray) -> dict[str, Any]:
        models = {
            model: {name: means[name] for name in (NDCG, NDCG_NEW, HIT_RATE)}
            for model, means in self.means(rows).items()
        }
        return {"baskets": len(rows), "models": models}

    def _lead(self, model: str, name: str, rows: np.ndarray) -> dict[str, float] | None:
        return interval((self.metrics[STREAMREC][name] - self.metrics[model][name])[rows], self.users[rows])


def best_rule(models: Mapping[str, Any], metric: str) -> str:
    return max((name for name in RULES if name in models), key=lambda name: models[name][metric])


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
    people = {"users": len(sums), "users_who_differ": int(np.count_nonzero(sums))}
    return {"mean": float(values[known].mean()), "low": low, "high": high, **people}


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

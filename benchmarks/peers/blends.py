"""A peer's score blended with trend and buy-again terms: its figure, and the search for its best settings.

A peer has one set of settings for each log and each target (`all` items, or `new` ones), where streamrec
has one for everything.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, lru_cache
from typing import Any

import numpy as np

from benchmarks.peers.models import MODELS, Scorer
from benchmarks.peers.queries import TERMS, Queries
from streamrec.metrics import measure

TARGETS = ("all", "new")
_POOL = 300  # candidates a query while tuning

# The search starts from the middle of each range. `days` and `baskets` are half-lives: of a purchase in
# the training matrix, and of one in the history that a query brings.
_RECENCY = {"baskets": (0.25, 0.5, 1, 2, 4, 8, 16, 32, 64, 128, 256), "days": (15, 45, 120, 360, 10_000)}
_RANGES: dict[str, dict[str, Sequence[float]]] = {
    "ALS": {
        **_RECENCY,
        "penalty": (0.1, 1, 10, 30, 100, 300, 1000),
        "alpha": (0.3, 1, 3, 10, 30),
        "factors": (16, 32, 64, 128),
    },
    "EASE": {**_RECENCY, "penalty": (10, 30, 100, 300, 1000, 3000, 10_000, 30_000, 100_000)},
    "SASRec": {"epochs": (2, 4, 8, 16, 32), "rate": (0.001, 0.002, 0.005, 0.01, 0.02)},
}
_WEIGHTS = (-8, -2, -1, -0.5, -0.25, -0.12, 0, 0.03, 0.06, 0.12, 0.25, 0.5, 1, 2, 4, 8)


def gains(queries: Queries, peer: str, target: str, settings: Mapping[str, Any]) -> np.ndarray:
    """NDCG@10 against the whole catalogue, for each query that wants something."""
    weights = np.float32([settings["weights"][term] for term in TERMS])
    hits = []
    for rows, terms in queries.terms(_scores(queries, peer, **settings["model"]), queries.width):
        blend = np.tensordot(weights, terms, 1)
        if target == "new":
            blend[queries.seen[rows].nonzero()] = -np.inf
        hits.append(np.take_along_axis(queries.truth[target][rows].toarray(), _best(blend, 10), 1))
    return _ndcg(np.concatenate(hits), queries.truth[target].getnnz(axis=1))


def tune(queries: Queries, peer: str) -> dict[str, Any]:
    """The best settings for each target. Every setting of the model is judged at its own best blend."""

    @cache
    def blends(**model: float) -> dict[str, tuple[float, dict[str, float]]]:
        scores = _scores(queries, peer, **model)
        return {target: _tune_weights(queries, scores, target) for target in TARGETS}

    def best(target: str) -> dict[str, Any]:
        start = {name: values[len(values) // 2] for name, values in _RANGES[peer].items()}
        model = _climb(lambda point: blends(**point)[target][0], _RANGES[peer], start, reach=1)
        return {"model": model, "weights": blends(**model)[target][1]}

    return {target: best(target) for target in TARGETS}


def _tune_weights(queries: Queries, scores: np.ndarray, target: str) -> tuple[float, dict[str, float]]:
    pooled, taken = [], []
    for rows, terms in queries.terms(scores, scores.shape[1]):
        if target == "new":
            terms[:, queries.seen[rows, : terms.shape[2]].toarray()] = 0
        promise = (terms / terms.max(axis=2, keepdims=True).clip(1e-9)).sum(axis=0)
        pool = _best(promise, min(_POOL, terms.shape[2]))
        pooled.append(np.take_along_axis(terms, pool[None], 2))
        taken.append(np.take_along_axis(queries.truth[target][rows, : terms.shape[2]].toarray(), pool, 1))
    terms, hits = np.concatenate(pooled, axis=1), np.concatenate(taken)
    wanted = queries.truth[target].getnnz(axis=1)

    def judge(weights: dict[str, float]) -> float:
        blend = np.tensordot(np.float32(list(weights.values())), terms, 1)
        return float(_ndcg(np.take_along_axis(hits, _best(blend, 10), 1), wanted).mean())

    # The model keeps weight 1. The buy-again terms say nothing of new items.
    free = TERMS[1:] if target == "all" else TERMS[1:3]
    start = dict.fromkeys(TERMS, 0.0) | {"model": 1.0}
    weights = _climb(judge, dict.fromkeys(reversed(free), _WEIGHTS), start, reach=3)
    return judge(weights), weights


def _climb(
    judge: Callable[[dict[str, float]], float],
    ranges: Mapping[str, Sequence[float]],
    point: dict[str, float],
    reach: int,
) -> dict[str, float]:
    """Move one setting at a time, by up to `reach` steps, until no move helps."""
    best, moved = judge(point), True
    while moved:
        moved = False
        for name, values in ranges.items():
            here = values.index(point[name])
            for value in {*values[max(here - reach, 0) : here + reach + 1]} - {point[name]}:
                if (result := judge(point | {name: value})) > best:
                    best, point, moved = result, point | {name: value}, True
    return point


def _scores(queries: Queries, peer: str, baskets: float = np.inf, **fitting: float) -> np.ndarray:
    return _fitted(queries, peer, **fitting)(baskets)


@lru_cache(maxsize=8)
def _fitted(queries: Queries, peer: str, **options: float) -> Scorer:
    return MODELS[peer](queries, **options)


def _best(scores: np.ndarray, n: int) -> np.ndarray:
    columns = np.argpartition(-scores, n - 1, axis=1)[:, :n]
    return np.take_along_axis(columns, np.argsort(-np.take_along_axis(scores, columns, 1), axis=1), 1)


def _ndcg(hits: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    return measure(hits[wanted > 0], wanted[wanted > 0])["ndcg@10"]

"""The gate: does a forest do no worse than the ranker alone, on shortlists that it never saw?"""

from typing import NamedTuple

import numpy as np

from streamrec.forest.posterior import in_threads
from streamrec.metrics import measure
from streamrec.ranking.shortlists import Shortlists
from streamrec.reranking.reranker import Reranker
from streamrec.reranking.window import owners

_RUN_ROWS, _THREADS = 8192, 2  # the gate is the only task of its stage
_DISCOUNTS = 1 / np.log2(np.arange(2, 12))


class Trial(NamedTuple):
    """Means over shortlists, each as (the ranker's, the forest's)."""

    baskets: int
    ndcg: tuple[float, float]  # NDCG@10
    ndcg_new: tuple[float, float]  # the same among the items that the user never had
    log_loss: tuple[float, float]
    clearly_worse: bool  # on any of the three, by two standard errors
    passed: bool


def ideal_gain(wanted: np.ndarray) -> np.ndarray:
    """The DCG@10 of a perfect list, for baskets of these sizes."""
    return _DISCOUNTS.cumsum()[np.clip(wanted, 1, len(_DISCOUNTS)) - 1]


def ndcg(lists: Shortlists, scores: np.ndarray, new: bool = False) -> np.ndarray:
    """NDCG@10 of each shortlist in the order of `scores`; with `new`, of those with a new item taken."""
    rows = np.flatnonzero(~lists.seen) if new else np.arange(len(scores))
    owner = owners(lists)[rows]
    # One key sorts much faster than two, and the rows are nearly in its order already.
    taken = lists.taken[
        rows[np.argsort(owner * (2.0 * np.abs(scores).max(initial=0) + 1) - scores[rows], kind="stable")]
    ]
    place = np.arange(len(rows)) - np.searchsorted(owner, owner)
    wanted, top = lists.wanted_new if new else lists.wanted, taken & (place < len(_DISCOUNTS))
    hits = np.zeros((len(wanted), len(_DISCOUNTS)), bool)
    hits[owner[top], place[top]] = True
    return measure(hits[wanted > 0], wanted[wanted > 0])["ndcg@10"]


def log_loss(lists: Shortlists, chances: np.ndarray) -> np.ndarray:
    """Each shortlist's surprise at which of its items were taken, weighted as NDCG weighs it."""
    owner, count = owners(lists), len(lists.wanted)
    shares = chances / np.bincount(owner, chances)[owner]
    return np.bincount(owner[lists.taken], -np.log(shares[lists.taken]), count) / ideal_gain(lists.wanted)


def reranked(reranker: Reranker, lists: Shortlists, rerank: bool = True) -> tuple[np.ndarray, np.ndarray]:
    """Each row's normalised score with the forest's part, and its chance."""

    def judge(start: int) -> tuple[np.ndarray, np.ndarray]:
        features = np.asarray(lists.features[start : start + _RUN_ROWS])
        verdict = reranker.judge(features, lists.item[start : start + _RUN_ROWS], rerank)
        return features[:, 0] + verdict.forest, verdict.probabilities

    scores, chances = zip(*in_threads(judge, range(0, len(lists.item) or 1, _RUN_ROWS), _THREADS))
    return np.concatenate(scores), np.concatenate(chances)


def try_out(reranker: Reranker, lists: Shortlists) -> Trial:
    """Rank `lists` with and without the reranker's forest."""
    sides = [
        (ndcg(lists, scores), ndcg(lists, scores, new=True), -log_loss(lists, chances))
        for scores, chances in (reranked(reranker, lists, rerank) for rerank in (False, True))
    ]
    every, new, loss = (_standard_errors(forest - ranker) for ranker, forest in zip(*sides))
    # NDCG is too noisy to tell a good forest from a lucky one, and among new items most of all.
    passed = every >= 0 and loss > 1 and new > -2
    means = ((_size(ranker), _size(forest)) for ranker, forest in zip(*sides))
    return Trial(len(lists.wanted), next(means), next(means), next(means), min(every, new, loss) < -2, passed)


def _standard_errors(rises: np.ndarray) -> float:
    """The mean rise, in standard errors."""
    return float(rises.sum() / (np.sqrt(len(rises)) * rises.std() + 1e-9)) if len(rises) else 0.0


def _size(values: np.ndarray) -> float:
    return abs(float(values.mean())) if len(values) else 0.0

"""The pairwise losses, as slopes in the scores of a contest."""

import numpy as np

from streamrec.jit.compiler import inline, inner
from streamrec.jit.intrinsics import f32, halved
from streamrec.ranking.learning.negatives import Contest
from streamrec.ranking.model import HINGE, SOFTMAX, Model

_LOG2_E = f32(1 / np.log(2))
# Beside items that were passed over, drawn ones only keep the rest of the catalogue in its place.
_DRAWN_BESIDE_PASSED = f32(0.1)


@inner
def softmax_slopes(
    contest: Contest, winners: int, count: int, odds: np.ndarray, sampled: bool, weight: float
) -> None:
    """Each winner against all losers at once, the hardest counting most: -log(e^s / (e^s + Σ e^s')).

    `odds` multiplies each e^s. For sampled losers it is 1 / (chance of being drawn), which takes
    the sampler's bias out of the scores.
    """
    scores, keys = contest.scores, contest.keys
    top = scores[0]
    for row in range(count):
        top = max(top, scores[row])
    rest = share = f32(0)
    for row in range(count):
        keys[row] = halved((top - scores[row]) * _LOG2_E) * (
            odds[row] if sampled or row >= winners else f32(1)
        )
        rest += keys[row] if row >= winners else f32(0)
    for row in range(winners):
        part = weight * contest.weights[row] / (keys[row] + rest)
        contest.slopes[row] -= part * rest
        share += part
    for row in range(winners, count):
        contest.slopes[row] += share * keys[row]


@inner
def pair_slopes(
    contest: Contest, winners: int, count: int, odds: np.ndarray, loss: int, weight: float
) -> None:
    """The hinge or logistic loss of each pair, averaged over the losers, which count by their `odds`."""
    total = f32(0)
    for loser in range(winners, count):
        total += odds[loser]
    for loser in range(winners, count):
        for winner in range(winners if odds[loser] else 0):
            margin = contest.scores[winner] - contest.scores[loser]
            slope = f32(margin < 1) if loss == HINGE else f32(1 / (1 + np.exp(margin)))
            slope *= weight * contest.weights[winner] * odds[loser] / total
            contest.slopes[winner] -= slope
            contest.slopes[loser] += slope


@inline
def find_slopes(model: Model, contest: Contest, winners: int, shown: int, count: int) -> None:
    """The loss's slope in each score. A large basket weighs more than a small one, but not in proportion."""
    weight = f32(1) / np.sqrt(f32(winners))
    for row in range(count):
        contest.slopes[row] = 0
    for sampled in (False, True):
        if sampled or shown > winners:
            odds = contest.drawn if sampled else contest.passed
            share = weight * (_DRAWN_BESIDE_PASSED if sampled and shown > winners else f32(1))
            if model.recipe.loss == SOFTMAX:
                softmax_slopes(contest, winners, count, odds, sampled, share)
            else:
                pair_slopes(contest, winners, count, odds, model.recipe.loss, share)

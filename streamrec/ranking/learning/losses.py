"""The ranking losses of a training example, as their slopes in its items' scores."""

import numpy as np

from streamrec.jit.compiler import inline, no_alloc_kernel
from streamrec.jit.intrinsics import f32, halved
from streamrec.ranking.examples import TrainingBatch
from streamrec.ranking.model import HINGE, SOFTMAX

LOG2_E = f32(1 / np.log(2))
# Beside items that were passed over, drawn negatives only keep the rest of the catalogue in its place.
_DRAWN_BESIDE_PASSED = f32(0.1)


@no_alloc_kernel
def _add_softmax_slopes(
    example: TrainingBatch,
    scores: np.ndarray,
    factors: np.ndarray,
    is_sampled: bool,
    weight: float,
    slopes: np.ndarray,
    exponentials: np.ndarray,
) -> None:
    """Each positive against all negatives at once, the hardest counting most: -log(e^s / (e^s + Σ e^s')).

    `factors` multiplies each negative's e^s. If they were sampled, it multiplies each positive's too, and is
    1 over the chance of being drawn. That takes the sampler's bias out of the scores (the log-Q correction).
    """
    positives = example.positives
    top = scores[0]
    for score in scores:
        top = max(top, score)
    for row in range(len(scores)):
        exponentials[row] = halved((top - scores[row]) * LOG2_E)
        if is_sampled or row >= positives:
            exponentials[row] *= factors[row]
    negatives_sum = f32(0)
    for row in range(positives, len(scores)):
        negatives_sum += exponentials[row]
    total = f32(0)
    for row in range(positives):
        part = weight * example.type_weights[row] / (exponentials[row] + negatives_sum)
        slopes[row] -= part * negatives_sum
        total += part
    for row in range(positives, len(scores)):
        slopes[row] += total * exponentials[row]


@no_alloc_kernel
def _add_pair_slopes(
    example: TrainingBatch,
    scores: np.ndarray,
    factors: np.ndarray,
    loss: int,
    weight: float,
    slopes: np.ndarray,
) -> None:
    """The hinge or logistic loss of each pair, averaged over the negatives, weighted by `factors`."""
    total = f32(0)
    for negative in range(example.positives, len(scores)):
        total += factors[negative]
    for negative in range(example.positives, len(scores)):
        if factors[negative] == 0:
            continue
        for positive in range(example.positives):
            margin = scores[positive] - scores[negative]
            slope = f32(margin < 1) if loss == HINGE else f32(1 / (1 + np.exp(margin)))
            slope *= weight * example.type_weights[positive] * factors[negative] / total
            slopes[positive] -= slope
            slopes[negative] += slope


@inline
def find_slopes(
    loss: int, example: TrainingBatch, scores: np.ndarray, slopes: np.ndarray, scratch: np.ndarray
) -> None:
    """Write the loss's slope in each score. A basket weighs as the root of its size."""
    for row in range(len(scores)):
        slopes[row] = 0
    weight = f32(1) / np.sqrt(f32(example.positives))
    if example.shown > example.positives:
        if loss == SOFTMAX:
            _add_softmax_slopes(example, scores, example.passed, False, weight, slopes, scratch)
        else:
            _add_pair_slopes(example, scores, example.passed, loss, weight, slopes)
        weight *= _DRAWN_BESIDE_PASSED
    if loss == SOFTMAX:
        _add_softmax_slopes(example, scores, example.importance, True, weight, slopes, scratch)
    else:
        _add_pair_slopes(example, scores, example.importance, loss, weight, slopes)

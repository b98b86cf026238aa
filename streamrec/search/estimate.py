"""The guide of MCTS: an estimate of an unscored item's score that adds up along its way through the tree.

Each value on the way adds its exact hashed term. The user's counters for the value, and the item's sales,
enter the true score through a network, with weights that differ tenfold between shops. So each visit fits a
straight line to them, from the seeds that it has scored.
"""

import numpy as np

from streamrec.features.families.popularity import WEEKS
from streamrec.features.families.tastes import SHARE, TASTES
from streamrec.features.families.value_cache import ValueCache, value_row
from streamrec.features.items import value_at, value_words
from streamrec.jit.compiler import inline, no_alloc_kernel
from streamrec.jit.intrinsics import as_float, as_word, f32, i64, log2
from streamrec.jit.structs import Scalar, Struct
from streamrec.ranking.layout import first_of
from streamrec.ranking.model import Model

CONSTANT, SEEN, POPULARITY, FIRST_TASTE = range(4)  # places among the slopes; there is a taste for each level

_SHARE = first_of(TASTES) + SHARE
_FEW_SALES = f32(0.3)  # added to every count, so that an unsold item has a logarithm
_SAMPLE = 96  # the most seeds that a fit reads
_SEEN_WEIGHT = 0.1  # a seen item's score is mostly its own history, which says little about others
_STRETCH = 1.3  # how well the tree's best item may suit the user's taste, against the best of the sample
_OPTIMISM = (
    1.2  # by how much that overrates the tree. With less, MCTS runs on many lists that it cannot improve
)
_USUAL_SLOPE = 0.5  # what a slope is drawn towards,
_RIDGE = 0.5  # and how strongly


class Guide(Struct):
    slopes: np.ndarray  # float32
    # float64 (1,): the score of an item that sells as the seeds do, and suits the user a little better than
    # any
    best_unscored_estimate: np.ndarray
    equations: np.ndarray  # float64 (slopes, slopes + 1): the normal equations, with their right side last
    sample: np.ndarray  # float64 (_SAMPLE, slopes + 1): each seed's inputs, and last its exact terms
    is_fitted = Scalar()  # to the visit that the workspace is prepared for


def new_guide(depth: int) -> Guide:
    """For a tree of so many attributes."""
    size = FIRST_TASTE + depth
    return Guide(np.zeros(size, f32), np.zeros(1), np.zeros((size, size + 1)), np.zeros((_SAMPLE, size + 1)))


@inline
def log_sales(model: Model, sales: int) -> float:
    """From the bits of a stored float32 count, as the tree keeps them."""
    return log2(_FEW_SALES + as_float(sales) * model.trends.scale[WEEKS])


@inline
def _log_share(values: ValueCache, row: int) -> float:
    return log2(f32(1) + values.inputs[row, _SHARE])


@no_alloc_kernel
def value_gain(values: ValueCache, guide: Guide, level: int, row: int) -> float:
    """What the scored value in a row of the workspace adds to the estimate."""
    return values.terms[row] + guide.slopes[FIRST_TASTE + level] * _log_share(values, row)


@inline
def _solve(equations: np.ndarray, solution: np.ndarray) -> None:
    """Gauss-Jordan on positive definite equations. Unlike LAPACK, it gives the same bits on any machine."""
    size = len(solution)
    for pivot in range(size):
        for row in range(size):
            if row != pivot:
                factor = equations[row, pivot] / equations[pivot, pivot]
                for column in range(pivot, size + 1):
                    equations[row, column] -= factor * equations[pivot, column]
    for row in range(size):
        solution[row] = equations[row, size] / equations[row, row]


@no_alloc_kernel
def fit_guide(
    guide: Guide,
    model: Model,
    values: ValueCache,
    products: np.ndarray,
    scores: np.ndarray,
    is_unseen: np.ndarray,
) -> None:
    """Set the slopes by ridge regression on an even sample of scored products."""
    size, equations = len(guide.slopes), guide.equations
    for slope in range(size):
        for other in range(size + 1):
            equations[slope, other] = 0
        if slope == CONSTANT:
            equations[slope, slope] = 1e-6
        else:
            equations[slope, slope] = _RIDGE
            equations[slope, size] = _RIDGE * _USUAL_SLOPE
    count = 0
    for row in range(0, len(products), len(products) // _SAMPLE + 1):
        product, inputs = i64(products[row]), guide.sample[count]
        count += 1
        for slope in range(size + 1):
            inputs[slope] = 0
        inputs[CONSTANT] = 1
        inputs[SEEN] = not is_unseen[row]
        inputs[POPULARITY] = log_sales(model, as_word(model.trends.counts[product, WEEKS]))
        for word in value_words(model.items, product):
            value = value_at(model.items, word)
            cached = value_row(values, value)
            taste = FIRST_TASTE + model.items.attribute[value]
            inputs[taste] = max(inputs[taste], _log_share(values, cached))
            inputs[size] += values.terms[cached]
        weight = 1.0 if is_unseen[row] else _SEEN_WEIGHT
        for slope in range(size):
            for other in range(size):
                equations[slope, other] += weight * inputs[slope] * inputs[other]
            equations[slope, size] += weight * inputs[slope] * (scores[row] - inputs[size])
    _solve(equations, guide.slopes)
    guide.best_unscored_estimate[0] = _best_unscored(guide, count) if count else np.inf
    guide.is_fitted = 1


@inline
def _best_unscored(guide: Guide, count: int) -> float:
    slopes, size = guide.slopes, len(guide.slopes)
    mean_rest = 0.0
    mean_taste = 0.0
    best_taste = -np.inf
    for row in range(count):
        inputs = guide.sample[row]
        taste = inputs[size]
        for slope in range(FIRST_TASTE, size):
            taste += slopes[slope] * inputs[slope]
        mean_rest += (slopes[CONSTANT] + slopes[POPULARITY] * inputs[POPULARITY]) / count
        mean_taste += taste / count
        best_taste = max(best_taste, taste)
    return mean_rest + mean_taste + _STRETCH * (best_taste - mean_taste) - _OPTIMISM

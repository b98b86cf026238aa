"""The guide: an estimate of an unseen item's score that adds up along its way through the tree.

Each value on the way adds its exact hashed term. The user's counters for the value, and the item's sales,
enter the true score through a network, with weights that differ tenfold between shops. So each request
fits a straight line to them, from the items that it has scored.
"""

import numpy as np

from streamrec.features.catalogue import value_at, value_words
from streamrec.features.families.evidence import has_seen
from streamrec.features.families.popularity import WEEKS
from streamrec.features.families.tastes import SHARE, TASTES
from streamrec.features.families.value_cache import add_value, value_row
from streamrec.features.users import Users
from streamrec.jit.compiler import inline, no_alloc_kernel
from streamrec.jit.intrinsics import as_float, as_word, f32, log2
from streamrec.ranking.layout import first_of
from streamrec.ranking.model import Model
from streamrec.ranking.scoring.query import Query
from streamrec.ranking.workspace import Workspace
from streamrec.search.tree import MISSING

CONSTANT, SEEN, POPULARITY, FIRST_TASTE = range(4)  # places among the slopes; a taste for each level

_SHARE = first_of(TASTES) + SHARE
_FEW_SALES = f32(0.3)  # added to every count, so that an unsold item has a logarithm
_SAMPLE = 128  # the most items that a fit reads
_SEEN_WEIGHT = 0.1  # a seen item's score is mostly its own history, which says little about others
_STRETCH = 1.3  # how far a rival's taste may reach, against the best of the sample
_USUAL_SLOPE, _RIDGE = 0.5, 0.5  # what a slope is drawn towards, and how strongly


@inline
def log_sales(model: Model, sales: int) -> float:
    return log2(_FEW_SALES + as_float(sales) * model.trends.scale[WEEKS])


@inline
def _log_share(workspace: Workspace, row: int) -> float:
    return log2(f32(1) + workspace.values.inputs[row, _SHARE])


@inline
def row_gain(workspace: Workspace, slopes: np.ndarray, level: int, row: int) -> float:
    """What the value in a row of the request adds to the estimate."""
    return workspace.values.terms[row] + slopes[FIRST_TASTE + level] * _log_share(workspace, row)


@inline
def meet_label(workspace: Workspace, label: int) -> None:
    if label != MISSING:
        add_value(workspace.values, label >> 1)


@inline
def label_gain(workspace: Workspace, slopes: np.ndarray, level: int, label: int) -> float:
    """What a node's value adds to the estimate, once it is met and weighed."""
    return (
        f32(0)
        if label == MISSING
        else row_gain(workspace, slopes, level, value_row(workspace.values, label >> 1))
    )


@inline
def _solve(system: np.ndarray, solution: np.ndarray) -> None:
    """Gauss-Jordan on positive definite equations. Unlike LAPACK, it gives the same bits on any machine."""
    size = len(solution)
    for pivot in range(size):
        for row in range(size):
            factor = system[row, pivot] / system[pivot, pivot] if row != pivot else 0.0
            for column in range(pivot, size + 1):
                system[row, column] -= factor * system[pivot, column]
    for row in range(size):
        solution[row] = system[row, size] / system[row, row]


@no_alloc_kernel
def _fit(
    model: Model,
    users: Users,
    workspace: Workspace,
    items: np.ndarray,
    scores: np.ndarray,
    table: np.ndarray,
    slopes: np.ndarray,
) -> float:
    """`table` is zeros: a row for each slope's equation, then each item's; one wider than `slopes`."""
    size, user = len(slopes), workspace.visit.user
    for slope in range(size):
        table[slope, slope] = _RIDGE if slope != CONSTANT else 1e-6
        table[slope, size] = _RIDGE * _USUAL_SLOPE if slope != CONSTANT else 0.0
    for at in range(len(items)):
        item, inputs = np.int64(items[at]), table[size + at]  # and last, the item's exact terms
        inputs[CONSTANT], inputs[SEEN] = 1, user >= 0 and has_seen(users.tables, user, item)
        inputs[POPULARITY] = log_sales(model, as_word(model.trends.counts[item, WEEKS]))
        for word in value_words(model.items, item):
            value = value_at(model.items, word)
            row, taste = value_row(workspace.values, value), FIRST_TASTE + model.items.attribute[value]
            inputs[taste] = max(inputs[taste], _log_share(workspace, row))
            inputs[size] += workspace.values.terms[row]
        for slope in range(size):
            weight = inputs[slope] * (_SEEN_WEIGHT if inputs[SEEN] else 1.0)
            for other in range(size):
                table[slope, other] += weight * inputs[other]
            table[slope, size] += weight * (scores[at] - inputs[size])
    _solve(table, slopes)
    usual, usual_taste, best_taste = 0.0, 0.0, -np.inf
    for at in range(size, len(table)):
        taste = table[at, size]
        for slope in range(FIRST_TASTE, size):
            taste += slopes[slope] * table[at, slope]
        usual += (slopes[CONSTANT] + slopes[POPULARITY] * table[at, POPULARITY] + taste) / len(items)
        usual_taste, best_taste = usual_taste + taste / len(items), max(best_taste, taste)
    return usual + _STRETCH * (best_taste - usual_taste)


def fit_guide(query: Query, slopes: np.ndarray) -> float:
    """Set `slopes` by ridge regression on an even sample of the obvious candidates.

    Returns what an unseen rival from the tree might score: one that sells as they do on average, and
    suits the user's taste a little better than any of them.
    """
    step = len(query.obvious.items) // _SAMPLE + 1
    items, scores = (column[::step].copy() for column in query.obvious)
    table = np.zeros((len(slopes) + len(items), len(slopes) + 1))
    return _fit(query.model, query.users, query.workspace, items, scores, table, slopes)

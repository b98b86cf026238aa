"""The guide: an estimate of an unseen item's score that adds up along its way through the tree.

Each value on the way adds its exact hashed term. The user's counters for the value, and the item's sales,
enter the true score through a network, with weights that differ tenfold between shops. So each request
fits a straight line to them, from the items that it has scored.
"""

import numpy as np

from streamrec.features.counters import Users, has_seen
from streamrec.features.trends import WEEKS
from streamrec.machine import as_float, f32, inline, lean, log2
from streamrec.ranking.inputs import TERM, meet_value, value_row, work_out_values
from streamrec.ranking.model import Model
from streamrec.ranking.request import VALUES_MET, WHO, Request
from streamrec.search.tree import LABEL, MISSING, PARENT, SALES, Tree

CONSTANT, SEEN, POPULARITY, FIRST_TASTE = range(4)  # places among the slopes; a taste for each level

_FEW_SALES = f32(0.3)  # added to every count, so that an unsold item has a logarithm
_SAMPLE = 128  # the most items that a fit reads
_SEEN_WEIGHT = 0.1  # a seen item's score is mostly its own history, which says little about others
_USUAL_SLOPE, _RIDGE = 0.5, 0.5  # what a slope is drawn towards, and how strongly


@inline
def log_sales(model: Model, sales: int) -> float:
    return log2(_FEW_SALES + as_float(sales) * model.trends.scale[WEEKS])


@inline
def _log_share(request: Request, row: int) -> float:
    return log2(f32(1) + request.value_rows[row, 0])


@inline
def row_gain(request: Request, slopes: np.ndarray, level: int, row: int) -> float:
    """What the value in a row of the request adds to the estimate."""
    return request.value_rows[row, TERM] + slopes[FIRST_TASTE + level] * _log_share(request, row)


@inline
def label_gain(
    model: Model, users: Users, request: Request, slopes: np.ndarray, level: int, label: int
) -> float:
    """What a node's value adds to the estimate. The request meets the value if it has not yet."""
    if label == MISSING:
        return f32(0)
    met = request.state[VALUES_MET]
    meet_value(model, request, label >> 1)
    if met < request.state[VALUES_MET]:
        work_out_values(model, users, request, met)
    return row_gain(request, slopes, level, value_row(request, label >> 1))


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


@lean
def fit_slopes(
    model: Model,
    users: Users,
    request: Request,
    tree: Tree,
    items: np.ndarray,
    scores: np.ndarray,
    system: np.ndarray,
    slopes: np.ndarray,
) -> None:
    """Ridge regression on an even sample of scored items. `system` is zeros, one wider and higher than slopes."""
    size, user = len(slopes), request.state[WHO]
    terms = system[size]  # one item's inputs, then what they should add up to
    for slope in range(size):
        system[slope, slope] = _RIDGE if slope != CONSTANT else 1e-6
        system[slope, size] = _RIDGE * _USUAL_SLOPE if slope != CONSTANT else 0.0
    for at in range(0, len(items), len(items) // _SAMPLE + 1):
        node, seen = tree.leaves[items[at]], user >= 0 and has_seen(users.tables, user, np.int64(items[at]))
        terms[CONSTANT], terms[SEEN], terms[size] = 1, seen, scores[at]
        terms[POPULARITY] = log_sales(model, tree.nodes[node, SALES])
        for level in range(tree.depth - 1, -1, -1):
            node, terms[FIRST_TASTE + level] = tree.nodes[node, PARENT], 0
            if tree.nodes[node, LABEL] != MISSING:
                row = value_row(request, tree.nodes[node, LABEL] >> 1)
                terms[FIRST_TASTE + level] = _log_share(request, row)
                terms[size] -= request.value_rows[row, TERM]
        for slope in range(size):
            weight = terms[slope] * (_SEEN_WEIGHT if seen else 1.0)
            for other in range(size + 1):
                system[slope, other] += weight * terms[other]
    _solve(system, slopes)

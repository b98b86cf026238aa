"""The dense part of the score: one small layer over the counters.

Its first units are linear, so that it learns from the first baskets on. The others are rectified, and find
how counters bend and interact. An item weighs the units by how it stands with the user.
"""

import numpy as np

from streamrec.features.families.request import Request
from streamrec.jit.compiler import inner
from streamrec.jit.intrinsics import f32
from streamrec.jit.simd import LANES, add_product, dot, load, spread, store, where_above
from streamrec.ranking.layout import BIAS, HIDDEN, ID_TERMS, INPUTS, LINEAR_UNITS, OUTPUT, VALUE_TERMS

FLOORS = np.where(np.arange(LANES) < LINEAR_UNITS, -np.inf, 0).astype(np.float32)


@inner
def forward(dense: np.ndarray, request: Request, columns: np.ndarray, scores: np.ndarray) -> None:
    """The score of each row of the request's inputs, from their `columns`. It leaves the units' values."""
    floors, inputs, hidden, last = (
        load(FLOORS, 0),
        request.inputs.reshape(-1),
        request.hidden,
        len(scores) - 1,
    )
    for row in range(0, len(scores), 4):  # four sums at a time, so that no addition waits for the one before
        rows = row, min(row + 1, last), min(row + 2, last), min(row + 3, last)
        first = second = third = fourth = load(dense, BIAS)
        for column in columns:
            weights = load(dense, HIDDEN + column * LANES)
            first = add_product(first, spread(inputs[np.uint64(rows[0] * INPUTS + column)]), weights)
            second = add_product(second, spread(inputs[np.uint64(rows[1] * INPUTS + column)]), weights)
            third = add_product(third, spread(inputs[np.uint64(rows[2] * INPUTS + column)]), weights)
            fourth = add_product(fourth, spread(inputs[np.uint64(rows[3] * INPUTS + column)]), weights)
        store(hidden, rows[0] * LANES, first)
        store(hidden, rows[1] * LANES, second)
        store(hidden, rows[2] * LANES, third)
        store(hidden, rows[3] * LANES, fourth)
    for row in range(len(scores)):
        units = load(hidden, row * LANES)
        units = where_above(units, floors, units)
        store(hidden, row * LANES, units)
        terms = request.inputs[row, ID_TERMS] + request.inputs[row, VALUE_TERMS]
        scores[row] = terms + dot(units, load(dense, OUTPUT + LANES * request.standing[row]))


@inner
def backward(
    dense: np.ndarray, request: Request, columns: np.ndarray, slopes: np.ndarray, gradient: np.ndarray
) -> None:
    """Add the loss's gradient in the layer's weights, after `forward`. It overwrites the units' values."""
    floors, zero, inputs, hidden = load(FLOORS, 0), spread(f32(0)), request.inputs.reshape(-1), request.hidden
    for row in range(len(slopes)):
        units, slope, output = (
            load(hidden, row * LANES),
            spread(slopes[row]),
            OUTPUT + LANES * request.standing[row],
        )
        store(gradient, output, add_product(load(gradient, output), slope, units))
        active = where_above(units, floors, slope)
        store(hidden, row * LANES, add_product(zero, active, load(dense, output)))
        store(gradient, BIAS, add_product(load(gradient, BIAS), active, load(dense, output)))
    last = len(columns) - 1
    for at in range(0, len(columns), 4):
        four = columns[at], columns[min(at + 1, last)], columns[min(at + 2, last)], columns[min(at + 3, last)]
        first = second = third = fourth = zero
        for row in range(len(slopes)):
            units = load(hidden, row * LANES)
            first = add_product(first, spread(inputs[np.uint64(row * INPUTS + four[0])]), units)
            second = add_product(second, spread(inputs[np.uint64(row * INPUTS + four[1])]), units)
            third = add_product(third, spread(inputs[np.uint64(row * INPUTS + four[2])]), units)
            fourth = add_product(fourth, spread(inputs[np.uint64(row * INPUTS + four[3])]), units)
        store(gradient, HIDDEN + four[0] * LANES, first)
        store(gradient, HIDDEN + four[1] * LANES, second)
        store(gradient, HIDDEN + four[2] * LANES, third)
        store(gradient, HIDDEN + four[3] * LANES, fourth)

"""The dense part of the score: one small layer over the counters.

Its first two units are linear, so that it learns from the first baskets on. The others are rectified,
and find how counters bend and interact. Seen and unseen items weigh the units differently.
"""

import numpy as np

from streamrec.jit.intrinsics import f32, inline, inner
from streamrec.jit.simd import LANES, add_product, dot, load, spread, store, where_above
from streamrec.ranking.scoring.layout import BIAS, HIDDEN, ID_TERMS, LINEAR_UNITS, OUTPUT, SEEN, VALUE_TERMS

FLOORS = np.where(np.arange(LANES) < LINEAR_UNITS, -np.inf, 0).astype(np.float32)


@inline
def _output(inputs: np.ndarray, row: int) -> np.int64:
    return OUTPUT + LANES * np.int64(inputs[row, SEEN] > 0)


@inner
def forward(
    dense: np.ndarray, inputs: np.ndarray, columns: int, hidden: np.ndarray, scores: np.ndarray
) -> None:
    """The score of each row of `inputs`, leaving its units' values in `hidden`."""
    floors = load(FLOORS, 0)
    for row in range(len(scores)):
        units = load(dense, BIAS)
        for column in range(columns):
            units = add_product(units, spread(inputs[row, column]), load(dense, HIDDEN + column * LANES))
        units = where_above(units, floors, units)
        store(hidden, row * LANES, units)
        scores[row] = (
            inputs[row, ID_TERMS] + inputs[row, VALUE_TERMS] + dot(units, load(dense, _output(inputs, row)))
        )


@inner
def backward(
    dense: np.ndarray,
    inputs: np.ndarray,
    columns: int,
    hidden: np.ndarray,
    slopes: np.ndarray,
    gradient: np.ndarray,
) -> None:
    """Add the loss's gradient in the layer's weights, after `forward`. It overwrites `hidden`."""
    floors, zero = load(FLOORS, 0), spread(f32(0))
    for row in range(len(slopes)):
        units, slope, output = load(hidden, row * LANES), spread(slopes[row]), _output(inputs, row)
        store(gradient, output, add_product(load(gradient, output), slope, units))
        active = where_above(units, floors, slope)
        store(hidden, row * LANES, add_product(zero, active, load(dense, output)))
        store(gradient, BIAS, add_product(load(gradient, BIAS), active, load(dense, output)))
    for column in range(columns):
        total = zero
        for row in range(len(slopes)):
            total = add_product(total, spread(inputs[row, column]), load(hidden, row * LANES))
        store(gradient, HIDDEN + column * LANES, total)

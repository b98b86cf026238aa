"""The dense part of the score: a network with one hidden layer, whose units fill one vector.

Its first units are linear, so that it learns from the first baskets on. The others are rectified, and find
how counters bend and interact. The output weights depend on how the item stands with the user.
"""

from typing import Any

import numpy as np

from streamrec.features.families.batch import OPEN, TAKEN, ItemBatch
from streamrec.jit.compiler import inline, no_alloc_kernel
from streamrec.jit.intrinsics import f32, log2
from streamrec.jit.simd import LANES, add_product, dot, load, spread, store, where_above
from streamrec.ranking.layout import BIAS, HIDDEN, ID_TERMS, INPUTS, LINEAR_UNITS, OUTPUT, VALUE_TERMS
from streamrec.ranking.model import AS_IT_IS, AS_LOGARITHM, Recipe

# A unit is active above its floor, and 0 otherwise.
FLOORS = np.where(np.arange(LANES) < LINEAR_UNITS, -np.inf, 0).astype(np.float32)


@inline
def scale_inputs(recipe: Recipe, batch: ItemBatch, rows: int) -> None:
    """Give each input of a batch's first rows the form in which it enters the network."""
    for row in range(rows):
        for column in range(recipe.span):
            value, form = batch.inputs[row, column], recipe.forms[column]
            unscaled = value if form == AS_IT_IS else f32(0)
            batch.inputs[row, column] = log2(f32(1) + value) if form == AS_LOGARITHM else unscaled


@inline
def _output_weights(dense: np.ndarray, standing: int) -> Any:
    """The vector of output weights for an item that stands so."""
    usual = load(dense, OUTPUT + LANES * (standing & TAKEN))
    return add_product(usual, spread(f32(standing >= OPEN)), load(dense, OUTPUT + LANES * OPEN))


@no_alloc_kernel
def forward(
    dense: np.ndarray, batch: ItemBatch, columns: np.ndarray, hidden: np.ndarray, scores: np.ndarray
) -> None:
    """Write each row's hidden units and its score, from the `columns` of its inputs."""
    inputs = batch.inputs.reshape(-1)
    last = len(scores) - 1
    for row in range(0, len(scores), 4):  # four rows at a time, so that no addition waits for the one before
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
    floors = load(FLOORS, 0)
    for row in range(len(scores)):
        units = load(hidden, row * LANES)
        units = where_above(units, floors, units)
        store(hidden, row * LANES, units)
        terms = batch.inputs[row, ID_TERMS] + batch.inputs[row, VALUE_TERMS]
        scores[row] = terms + dot(units, _output_weights(dense, batch.standing[row]))


@no_alloc_kernel
def backward(
    dense: np.ndarray,
    batch: ItemBatch,
    columns: np.ndarray,
    hidden: np.ndarray,
    slopes: np.ndarray,
    gradient: np.ndarray,
) -> None:
    """Fill the loss's `gradient` in the network's weights, given its slope in each row's score.

    `hidden` holds the units that `forward` wrote, and is overwritten by the loss's slopes in them.
    """
    floors = load(FLOORS, 0)
    zero = spread(f32(0))
    for row in range(len(slopes)):
        units = load(hidden, row * LANES)
        slope = spread(slopes[row])
        standing = batch.standing[row]
        output = OUTPUT + LANES * (standing & TAKEN)
        store(gradient, output, add_product(load(gradient, output), slope, units))
        if standing >= OPEN:
            output = OUTPUT + LANES * OPEN
            store(gradient, output, add_product(load(gradient, output), slope, units))
        weights = _output_weights(dense, standing)
        active = where_above(units, floors, slope)
        store(hidden, row * LANES, add_product(zero, active, weights))
        store(gradient, BIAS, add_product(load(gradient, BIAS), active, weights))
    inputs = batch.inputs.reshape(-1)
    last = len(columns) - 1
    for at in range(0, len(columns), 4):  # four columns at a time, as in `forward`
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

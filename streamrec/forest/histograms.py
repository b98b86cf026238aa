"""A node's histograms, and the best split in one of them.

Squared error and Gini share the code: Gini is the squared error of the classes' indicators. A histogram
is float64 (bins, cell). A cell holds rows, weight, and then the weighted sum of each output, of
which there are at least two, so that the usual cell fills one vector register.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.cpython.unsafe import numbers

from streamrec.jit.compiler import no_alloc_kernel
from streamrec.jit.intrinsics import address, prefetch

intrinsic: Any = extending.intrinsic
trailing_zeros: Any = numbers.trailing_zeros

ROWS, WEIGHT, SUMS = 0, 1, 2
AHEAD = np.uint64(32)  # rows to prefetch

# A row as a tree sees it: it adds weight * target to one output.
MEMBER = np.dtype([("row", np.uint32), ("output", np.uint32), ("weight", np.float64), ("target", np.float64)])


@intrinsic
def _add_four(typing: Any, array: Any, at: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """`array.flat[at:at + 4] += (a, b, c, d)` as one vector instruction, which numba does not emit."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        four = ir.VectorType(ir.DoubleType(), 4)
        cell = address(context, builder, array, values, four)
        step = four(ir.Undefined)
        for lane, value in enumerate(values[2:]):
            step = builder.insert_element(step, value, ir.IntType(32)(lane))
        builder.store(builder.fadd(builder.load(cell, align=8), step), cell, align=8)

    return types.void(array, types.int64, *[types.float64] * 4), emit


def zeroed(*shape: int) -> np.ndarray:
    """Empty histograms whose cells do not straddle cache lines."""
    memory = np.zeros(math.prod(shape) + 8)
    aligned = (-memory.ctypes.data % 64) // memory.itemsize
    return memory[aligned : aligned + math.prod(shape)].reshape(shape)


@no_alloc_kernel
def fill(histograms: np.ndarray, codes: np.ndarray, members: np.ndarray, features: np.ndarray) -> None:
    """Add a node's members to the histogram of each of `features`."""
    _, bins, cell = histograms.shape
    has_all_features = len(features) == codes.shape[1]
    for k in range(np.uint64(len(members))):
        if k + AHEAD < len(members):
            prefetch(codes, members[k + AHEAD].row * codes.shape[1])
            prefetch(codes, (members[k + AHEAD].row + 1) * codes.shape[1] - 1)
        row = codes[members[k].row]
        output, weight = members[k].output, members[k].weight
        amount = weight * members[k].target
        first = amount if output == 0 else 0.0
        second = amount if output == 1 else 0.0
        if has_all_features and cell == 4:  # the usual case, in which the compiler knows the strides
            for feature in range(np.uint64(len(row))):
                _add_four(
                    histograms, (np.int64(feature) * bins + row[feature]) * 4, 1.0, weight, first, second
                )
            continue
        for feature in features:
            _add_four(histograms, (feature * bins + row[feature]) * cell, 1.0, weight, first, second)
        if output > 1:
            for feature in features:
                histograms[feature, row[feature], SUMS + output] += amount


@no_alloc_kernel
def clear(histograms: np.ndarray, codes: np.ndarray, members: np.ndarray, features: np.ndarray) -> None:
    """Undo `fill`, in time that follows the number of members."""
    _, bins, cell = histograms.shape
    for feature in features:
        if 4 * len(members) < bins:
            for k in range(len(members)):
                for part in range(cell):
                    histograms[feature, codes[members[k].row, feature], part] = 0
        else:
            for code in range(bins):
                for part in range(cell):
                    histograms[feature, code, part] = 0


@no_alloc_kernel
def occupied(
    histogram: np.ndarray, column: np.ndarray, members: np.ndarray, bits: np.ndarray, found: np.ndarray
) -> int:
    """Put the bins that hold members in `found`, in order and without bin 0. `bits` is zeroed scratch."""
    count = 0
    if 4 * len(members) >= len(histogram):
        for code in range(1, len(histogram)):
            # Every bin is written, and only an occupied one kept. With a branch, a tree takes 18% longer.
            found[count] = code
            count += histogram[code, ROWS] > 0
        return count
    # With few members, mark their bins in a bit set, and read that in order.
    for k in range(len(members)):
        code = column[members[k].row]
        bits[code >> 6] |= np.int64(1) << (code & 63)
    bits[0] &= ~1  # bin 0
    for word in range(len(bits)):
        while bits[word]:
            found[count] = 64 * word + trailing_zeros(bits[word])
            bits[word] &= bits[word] - 1  # clears the lowest bit
            count += 1
    return count


@no_alloc_kernel
def best_cut(
    histogram: np.ndarray,
    bins: np.ndarray,
    missing_left: bool,
    total: np.ndarray,
    left: np.ndarray,
    leaf: int,
) -> tuple[float, int, int]:
    """The most that a cut lowers the weighted impurity, the last of `bins` on its left, and the rows there.

    `total` is the node's cell, `left` is scratch like it, and each side keeps at least `leaf` rows.
    """
    for part in range(len(left)):
        left[part] = histogram[0, part] if missing_left else 0.0
    # The left side's first four sums are kept in registers.
    rows, weight, first, second = left[ROWS], left[WEIGHT], left[SUMS], left[SUMS + 1]
    whole = total[WEIGHT]
    most = total[ROWS] - leaf
    # A cut's gain is gap / (balance * whole). Cuts are compared by cross-multiplying, which spares a
    # division.
    best_gap = 0.0
    best_balance = 1.0
    best = 0
    best_rows = 0.0
    for position in range(len(bins)):
        code = bins[position]
        rows += histogram[code, ROWS]
        if rows > most:
            break
        weight += histogram[code, WEIGHT]
        first += histogram[code, SUMS]
        second += histogram[code, SUMS + 1]
        gap = (first * whole - total[SUMS] * weight) ** 2 + (second * whole - total[SUMS + 1] * weight) ** 2
        for part in range(4, len(left)):
            left[part] += histogram[code, part]
            gap += (left[part] * whole - total[part] * weight) ** 2
        balance = weight * (whole - weight)
        if gap * best_balance > best_gap * balance and rows >= leaf and balance > 1e-12 * whole * whole:
            best_gap = gap
            best_balance = balance
            best = position
            best_rows = rows
    return best_gap / (best_balance * whole), best, int(best_rows)

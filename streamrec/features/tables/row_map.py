"""A map from small numbers, such as those of items, to rows. It is emptied in constant time."""

import numpy as np

from streamrec.jit.compiler import inline
from streamrec.jit.structs import Scalar, Struct

_LAST_GENERATION = 1 << 30


class RowMap(Struct):
    """An entry counts only if it was written in the current generation."""

    entries: np.ndarray  # int64 for each key: the generation in the upper 32 bits, and the row in the lower
    generation = Scalar()


def new_row_map(keys: int) -> RowMap:
    """An empty map for the keys from 0 to before `keys`."""
    rows = RowMap(np.zeros(keys, np.int64))
    rows.generation = 1
    return rows


@inline
def clear_rows(rows: RowMap) -> None:
    if rows.generation == _LAST_GENERATION:
        for key in range(len(rows.entries)):
            rows.entries[key] = 0
        rows.generation = 0
    rows.generation += 1


# An unsigned index spares numba's test for a negative one.
@inline
def has_row(rows: RowMap, key: int) -> bool:
    return rows.entries[np.uint32(key)] >> 32 == rows.generation


@inline
def row_of(rows: RowMap, key: int) -> int:
    """The row of a key that has one."""
    return rows.entries[np.uint32(key)] & 0xFFFFFFFF


@inline
def set_row(rows: RowMap, key: int, row: int) -> None:
    """Give a key a row, from 0 to before 2 ** 32."""
    rows.entries[np.uint32(key)] = rows.generation << 32 | row

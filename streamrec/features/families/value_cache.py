"""The attribute values that a visit has come across. Many items share a value, so each is computed once."""

import numpy as np

from streamrec.features.tables.row_map import RowMap, clear_rows, has_row, new_row_map, row_of, set_row
from streamrec.jit.compiler import inline
from streamrec.jit.structs import Scalar, Struct


class ValueCache(Struct):
    """A row for each value, in the order in which they were added."""

    rows: RowMap  # from a value's number to its row
    numbers: np.ndarray  # int32 a row
    tokens: np.ndarray  # int32 a row: the value's token in the hashed terms
    inputs: np.ndarray  # float32 (rows, inputs of a value)
    terms: np.ndarray  # float32 a row: the sum of its hashed terms
    count = Scalar()  # the rows in use
    described = Scalar()  # how many of them have their `inputs` and `tokens`
    scored = Scalar()  # how many have their `terms` too


def new_value_cache(values: int, inputs: int) -> ValueCache:
    return ValueCache(
        rows=new_row_map(values),
        numbers=np.zeros(values, np.int32),
        tokens=np.zeros(values, np.int32),
        inputs=np.zeros((values, inputs), np.float32),
        terms=np.zeros(values, np.float32),
    )


@inline
def clear_values(values: ValueCache) -> None:
    clear_rows(values.rows)
    values.count = 0
    values.described = 0
    values.scored = 0


@inline
def add_value(values: ValueCache, value: int) -> None:
    """Give a value the next row, unless it has one."""
    if not has_row(values.rows, value):
        set_row(values.rows, value, values.count)
        values.numbers[values.count] = value
        values.count += 1


@inline
def value_row(values: ValueCache, value: int) -> np.uint32:
    """The row of a value that was added."""
    return np.uint32(row_of(values.rows, value))

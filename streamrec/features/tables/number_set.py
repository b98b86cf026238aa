"""A set of small numbers, such as those of items. It is emptied in constant time, on average.

With a byte for each number, it stays in the processor's cache where a `RowMap` does not.
"""

import numpy as np

from streamrec.jit.compiler import inline
from streamrec.jit.structs import Scalar, Struct

_LAST_GENERATION = 255


class NumberSet(Struct):
    """A number is a member only if it was added in the current generation."""

    added_in: np.ndarray  # uint8 for each number: a generation
    generation = Scalar()


def new_number_set(numbers: int) -> NumberSet:
    """An empty set for the numbers from 0 to before `numbers`."""
    members = NumberSet(np.zeros(numbers, np.uint8))
    members.generation = 1
    return members


@inline
def clear_members(members: NumberSet) -> None:
    if members.generation == _LAST_GENERATION:
        for number in range(len(members.added_in)):
            members.added_in[number] = 0
        members.generation = 0
    members.generation += 1


@inline
def is_member(members: NumberSet, number: int) -> bool:
    return members.added_in[np.uint32(number)] == members.generation


@inline
def add_member(members: NumberSet, number: int) -> None:
    members.added_in[np.uint32(number)] = members.generation

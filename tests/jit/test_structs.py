"""Records that a kernel gets as one pointer."""

import copy
import pickle

import numpy as np
import pytest

from streamrec.jit.compiler import inline, no_alloc_kernel
from streamrec.jit.structs import Scalar, Struct


class Part(Struct):
    grid: np.ndarray
    factor: float


class Whole(Struct):
    parts: tuple[Part, ...]
    first: Part
    row: int
    negated: bool


@inline
def corner(part, row):
    return part.factor * part.grid[row, -1]


@no_alloc_kernel
def gather(whole, count):
    for place in range(count):
        whole.first.grid[0, place] = corner(whole.parts[place], whole.row) * (-1 if whole.negated else 1)


def whole_of(row, negated):
    parts = tuple(Part(np.arange(2.0 * width).reshape(2, width), 0.5) for width in (2, 3))
    return Whole(parts, Part(np.zeros((1, 2)), 0.0), row, negated)


@pytest.mark.parametrize(("row", "negated", "expected"), [(1, False, [1.5, 2.5]), (-2, True, [-0.5, -1])])
def test_a_kernel_reads_every_kind_of_field_and_writes_into_the_arrays(row, negated, expected):
    gather(whole := whole_of(row, negated), 2)
    assert whole.first.grid[0].tolist() == expected


@pytest.mark.parametrize("copied", [copy.deepcopy, lambda whole: pickle.loads(pickle.dumps(whole))])
def test_a_copy_points_to_its_own_arrays(copied):
    gather(whole := whole_of(1, False), 1)
    gather(other := copied(whole), 2)
    assert (whole.first.grid[0, 1], other.first.grid[0, 1]) == (0, 2.5)


def test_an_array_with_gaps_is_refused():
    with pytest.raises(ValueError, match="Part is not contiguous"):
        corner(Part(np.zeros((2, 4))[:, ::2], 1.0), 0)


def test_a_kernel_that_others_call_can_be_called_from_python_too():
    assert corner(Part(np.ones((1, 1)), 3.0), 0) == 3


class Stack(Struct):
    items: np.ndarray
    size = Scalar()
    pushes = Scalar()


@no_alloc_kernel
def push(stack, item):
    stack.items[stack.size] = item
    stack.size += 1
    stack.pushes += 1


def test_kernels_and_python_assign_to_the_same_scalars_and_a_copy_has_its_own():
    stack = Stack(np.zeros(4))
    stack.size = 2
    push(stack, 7.0)
    push(other := copy.deepcopy(stack), 8.0)
    assert (stack.items.tolist(), stack.size, stack.pushes) == ([0, 0, 7, 0], 3, 1)
    assert (other.items.tolist(), other.size, other.pushes) == ([0, 0, 7, 8], 4, 2)


def test_a_kernel_cannot_assign_to_another_field():
    @no_alloc_kernel
    def scale(part):
        part.factor = 2.0

    with pytest.raises(Exception, match="not declared as a Scalar"):
        scale(Part(np.ones((1, 1)), 1.0))

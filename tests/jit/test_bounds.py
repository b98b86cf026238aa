"""Under NUMBA_BOUNDSCHECK=1, as in `make test-bounds`, every way of reaching an array is checked."""

import numba
import numpy as np
import pytest

from streamrec.forest.histograms import _add_four
from streamrec.jit import compiler, simd
from streamrec.jit.intrinsics import exchange, prefetch
from streamrec.jit.structs import Struct

LENGTH = 40


class Numbers(Struct):
    values: np.ndarray


@pytest.fixture
def check_bounds(tmp_path):
    """Switches the checks on or off, for the kernels that are declared afterwards."""

    def switch(on):
        patch.setenv("NUMBA_BOUNDSCHECK", str(int(on)))
        numba.config.reload_config()

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("STREAMREC_CACHE", str(tmp_path))
        yield switch
    numba.config.reload_config()


def numbers(dtype=np.float32):
    """They lie inside a larger array, so an index that is not caught does no harm."""
    return Numbers(np.ones(3 * LENGTH, dtype)[LENGTH : 2 * LENGTH])


def read(given, at):
    return given.values[at]


def write(given, at):
    given.values[at] = 0


def copy_lanes(given, at):
    simd.store(given.values, 0, simd.load(given.values, at))


def fill_lanes(given, at):
    simd.store(given.values, at, simd.spread(0))


def copy_from(given, at):
    exchange(given.values, at, 4, given.values, 4, False)


def copy_to(given, at):
    exchange(given.values, 0, 4, given.values, at, False)


def raise_from(given, at):
    simd.raise_to(given.values, 0, given.values, at, 3)


def raise_at(given, at):
    simd.raise_to(given.values, at, given.values, 0, 3)


def add_four(given, at):
    _add_four(given.values, at, 1.0, 1.0, 1.0, 1.0)


@pytest.mark.parametrize(
    ("function", "width"),
    [
        (write, 1),
        (copy_lanes, 32),
        (fill_lanes, 32),
        (copy_from, 4),
        (copy_to, 4),
        (add_four, 4),
        (raise_from, 3),
        (raise_at, 3),
    ],
)
def test_the_first_index_beyond_either_end_is_caught(check_bounds, function, width):
    check_bounds(True)
    kernel = compiler.no_alloc_kernel(function)
    given = numbers(np.float64 if function is add_four else np.float32)
    kernel(given, 0)
    kernel(given, LENGTH - width)
    before_the_start = -LENGTH - 1 if function is write else -1  # a plain index may count from the end
    for at in (LENGTH - width + 1, before_the_start):
        with pytest.raises(IndexError):
            kernel(given, at)


@pytest.mark.parametrize("decorator", [compiler.kernel, compiler.no_alloc_kernel, compiler.inline])
def test_an_index_is_caught_in_a_kernel_that_another_calls(check_bounds, decorator):
    check_bounds(True)
    callee = decorator(read)

    @compiler.kernel
    def caller(given, at):
        prefetch(given.values, at + LENGTH)  # which may lie anywhere
        return callee(given, at)

    assert caller(numbers(), LENGTH - 1) == 1
    with pytest.raises(IndexError):
        caller(numbers(), LENGTH)


def test_checked_and_unchecked_kernels_are_cached_apart(check_bounds):
    for is_cached in (False, True):
        check_bounds(False)
        assert (unchecked := compiler.kernel(read))(numbers(), LENGTH) == 1
        check_bounds(True)
        with pytest.raises(IndexError):
            (checked := compiler.kernel(read))(numbers(), LENGTH)
        assert bool(unchecked.stats.cache_hits) == bool(checked.stats.cache_hits) == is_cached

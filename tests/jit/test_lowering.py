"""Kernels index and do arithmetic as plain numba does."""

import numba
import numpy as np

from streamrec.jit.compiler import no_alloc_kernel


def shuffle(cube, flags, small, strided, index):
    cube[index, -2, np.uint64(3)] = small[index] * 2.5 + cube[1, 0, index]
    cube[0, np.uint8(1), np.int8(-1)] += strided[index] // 2 - index**2
    flags[index] = (cube[-1, -1, -1] > 0) & flags[0]
    flags[1] |= index < 0
    small[np.uint32(2)] = 300 + (index << 1) % 7
    cube[1, 1][index] = small[2] / 2
    return cube[index, index, index] - flags[index]


def test_elements_are_read_and_written_as_by_numba():
    def run(compiled, index):
        cube = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
        arrays = cube, np.array([True, False, False]), np.array([5, 200, 7], np.uint8), np.arange(9)[::2]
        return compiled(*arrays, index), [array.tolist() for array in arrays]

    ours, plain = no_alloc_kernel(shuffle), numba.njit(shuffle)
    for index in (-2, -1, 0, 1):
        assert run(ours, index) == run(plain, index)

"""Sorting keys, each with a node beside it, in kernels that may not allocate."""

import numpy as np

from streamrec.jit.compiler import no_alloc_kernel


@no_alloc_kernel
def _sift_down(keys: np.ndarray, values: np.ndarray, size: int, place: int) -> None:
    """Restore the order of a min-heap of `size` entries, after the key at `place` has risen."""
    key, value = keys[place], values[place]
    while 2 * place + 1 < size:
        child = 2 * place + 1
        if child + 1 < size:
            child += keys[child + 1] < keys[child]  # a branch would be mispredicted every other time
        if key <= keys[child]:
            break
        keys[place], values[place] = keys[child], values[child]
        place = child
    keys[place], values[place] = key, value


@no_alloc_kernel
def sort_descending(keys: np.ndarray, values: np.ndarray, size: int) -> None:
    """Sort the first `size` entries by heapsort, the highest key first."""
    for place in range(size // 2 - 1, -1, -1):
        _sift_down(keys, values, size, place)
    for last in range(size - 1, 0, -1):
        keys[0], keys[last] = keys[last], keys[0]
        values[0], values[last] = values[last], values[0]
        _sift_down(keys, values, last, 0)

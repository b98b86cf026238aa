"""Arrays that start at a cache line, so that a row or a bucket of a line's size is loaded at once."""

from collections.abc import Callable
from math import prod

import numpy as np
from numpy.typing import DTypeLike

_CACHE_LINE = 64  # bytes


def aligned(allocate: Callable[..., np.ndarray], shape: tuple[int, ...], kind: DTypeLike) -> np.ndarray:
    """What `np.empty` or `np.zeros` gives for a shape and a type, but aligned."""
    size = prod(shape) * np.dtype(kind).itemsize
    padded = allocate(size + _CACHE_LINE, np.uint8)
    return padded[-padded.ctypes.data % _CACHE_LINE :][:size].view(kind).reshape(shape)

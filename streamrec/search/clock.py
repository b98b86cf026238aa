"""The monotonic clock for kernels, which cannot call Python's without taking the GIL."""

import time
from typing import Any

import numpy as np
from numba import types

from streamrec.jit.compiler import no_alloc_kernel

_MONOTONIC = time.CLOCK_MONOTONIC
_clock_gettime: Any = types.ExternalFunction("clock_gettime", types.int32(types.int32, types.voidptr))


@no_alloc_kernel
def nanoseconds(timespec: np.ndarray) -> int:
    """The time now. `timespec` is scratch of two int64."""
    _clock_gettime(np.int32(_MONOTONIC), timespec.ctypes)
    return timespec[0] * 1_000_000_000 + timespec[1]


@no_alloc_kernel
def is_past(deadline: int, timespec: np.ndarray) -> bool:
    """Whether a deadline has passed. A deadline of 0 never does."""
    return deadline > 0 and nanoseconds(timespec) >= deadline

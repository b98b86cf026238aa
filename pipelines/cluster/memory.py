"""Handing back to the system what a finished stage of a job has freed."""

import ctypes

import pyarrow as pa

_C_LIBRARY = ctypes.CDLL(None)


def release_memory() -> None:
    """Allocators keep freed memory for the thread that used it, so the next stage could not reuse it."""
    pa.default_memory_pool().release_unused()
    if hasattr(_C_LIBRARY, "malloc_trim"):  # only glibc has it
        _C_LIBRARY.malloc_trim(0)

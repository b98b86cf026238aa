"""What spares a process of the `streamrec` command work and memory."""

import atexit
import ctypes
import gc
import os
import sys
from importlib.abc import MetaPathFinder
from typing import Any

_NEW_OBJECTS = 100_000  # between two collections; Python's 700 spend a quarter of the imports' time on them
_M_ARENA_MAX = -8  # as glibc's malloc.h has it


def collect_seldom() -> None:
    """Look for garbage less often, and not at all on the way out."""
    gc.set_threshold(_NEW_OBJECTS)
    atexit.register(gc.freeze)


def share_one_heap() -> None:
    """Have Arrow and NumPy, in all threads, reuse what any of them freed. Call it before Arrow is imported.

    With a heap for each library and thread, a fit of the grocery log holds 150 MB more.
    """
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    if hasattr(c_library := ctypes.CDLL(None), "mallopt") and "MALLOC_ARENA_MAX" not in os.environ:
        c_library.mallopt(_M_ARENA_MAX, 1)


class _NoPandas(MetaPathFinder):
    def find_spec(self, name: str, *_: Any) -> None:
        if name == "pandas":
            raise ImportError(name)


def do_without_pandas() -> None:
    """Have Arrow work as it does where pandas is not installed. Only for a command that meets no dataframe.

    Arrow imports pandas for its first array, just to ask whether that comes from a dataframe.
    """
    import pyarrow as pa

    sys.meta_path.insert(0, finder := _NoPandas())
    try:
        pa.scalar(0)
    finally:
        sys.meta_path.remove(finder)

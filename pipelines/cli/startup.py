"""What spares a process of the `streamrec` command work while it starts and ends."""

import atexit
import gc
import sys
from importlib.abc import MetaPathFinder
from typing import Any

_NEW_OBJECTS = 100_000  # between two collections; Python's 700 spend a quarter of the imports' time on them


def collect_seldom() -> None:
    """Look for garbage less often, and not at all on the way out."""
    gc.set_threshold(_NEW_OBJECTS)
    atexit.register(gc.freeze)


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

"""An array that waits on a worker's own disk between two tasks."""

import os
import tempfile
import weakref
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from distributed import get_worker


class Parked:
    """A task's result that takes no memory. Its file goes when Dask drops it, and moves when Dask moves it.

    So workers need no shared folder, and Dask computes it again if its worker dies. Dask's own spilling
    starts only when memory is nearly full, which leaves none for the task that needs these rows: with it,
    15 million rows paused workers of 800 MB, at a peak of 746 MB against 626 MB. Other spills go through
    the store, which `fit_forest` does not have.
    """

    _folder = ""  # of this process's worker, which is not known outside a task, when a result arrives

    def __init__(self, array: np.ndarray) -> None:
        with suppress(ValueError):
            Parked._folder = get_worker().local_directory
        self.rows, self._bytes = len(array), array.nbytes
        handle, self._path = tempfile.mkstemp(
            ".npy", "parked-", self._folder if os.path.isdir(self._folder) else None
        )
        weakref.finalize(self, Path(self._path).unlink, missing_ok=True)
        with os.fdopen(handle, "wb") as file:
            np.save(file, array)

    def read(self) -> np.ndarray:
        return np.load(self._path)

    def __sizeof__(self) -> int:
        return self._bytes  # by this Dask limits how much it moves at once

    def __reduce__(self) -> tuple[Any, ...]:
        return Parked, (self.read(),)

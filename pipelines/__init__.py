"""The jobs that run on Dask, the HTTP service and the command line."""

from importlib import import_module
from typing import Any


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that `streamrec --help` does not import Dask.
    if name == "fit_forest":
        return import_module("streamrec.pipelines.forests.out_of_core").fit_forest
    raise AttributeError(f"module 'streamrec.pipelines' has no attribute {name!r}")

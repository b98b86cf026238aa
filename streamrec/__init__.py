"""A recommender that learns from a shop's transaction log as it streams in."""

from importlib import import_module
from typing import Any

from streamrec.errors import StreamrecError
from streamrec.systems import check_system

__version__ = "0.3.0"

# Loaded on first use, so that importing the package costs neither Dask nor numba.
_HOMES = {
    "fit": "streamrec.pipelines.fitting",
    "load": "streamrec.storage.loading",
    "events": "streamrec.pipelines.reading.stored_events",
    "evaluate": "streamrec.pipelines.evaluation",
    "experiment": "streamrec.pipelines.experiments",
    "report": "streamrec.pipelines.shelf_report",
    "serve": "streamrec.pipelines.serving",
    "Recommender": "streamrec.recommender",
    "RiverRanker": "streamrec.river_ranker",
    "Settings": "streamrec.settings",
}
_PACKAGES = ("features", "forest", "pipelines", "storage")

__all__ = [
    "Recommender",
    "RiverRanker",
    "Settings",
    "StreamrecError",
    "evaluate",
    "events",
    "experiment",
    "fit",
    "load",
    "report",
    "serve",
]


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        check_system()
        return getattr(import_module(_HOMES[name]), name)
    if name in _PACKAGES:
        return import_module(f"streamrec.{name}")
    raise AttributeError(f"module 'streamrec' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, *_PACKAGES, "__version__"]

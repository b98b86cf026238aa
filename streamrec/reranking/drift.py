"""river's detector of drift."""

from functools import cache
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from typing import Any


def new_detector() -> Any:
    """A `river.drift.ADWIN`."""
    return _adwin().ADWIN()


@cache
def _adwin() -> Any:
    """Its module alone. The package `river.drift` imports most of SciPy, which takes a second."""
    package: Any = find_spec("river.drift")
    spec: Any = PathFinder.find_spec("river.drift.adwin", package.submodule_search_locations)
    spec.loader.exec_module(module := module_from_spec(spec))
    return module

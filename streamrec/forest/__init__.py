"""Bayesian and empirical Bayesian forests (Taddy, Chen, Yu and Wyle 2015), and the Bayesian bootstrap."""

from importlib import import_module
from typing import Any

# Loaded on first use, so that serving a list does not import scikit-learn.
_HOMES = {
    "BayesianForestClassifier": "estimators",
    "BayesianForestRegressor": "estimators",
    "EmpiricalBayesianForestClassifier": "estimators",
    "EmpiricalBayesianForestRegressor": "estimators",
    "bayesian_bootstrap": "bootstrap",
    "least_squares": "bootstrap",
}

__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"streamrec.forest.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'streamrec.forest' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__

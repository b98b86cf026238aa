"""Bayesian and empirical Bayesian forests as scikit-learn estimators."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from streamrec.forest.base import Forest, whole_number
from streamrec.forest.cart import Limits, Target
from streamrec.forest.trees import Trees
from streamrec.forest.trunk import grow_trunk, outline, stability


class EmpiricalForest(Forest):
    """One trunk, fitted once, and a Bayesian forest in each of its branches.

    `min_branch_size` is the fewest rows in a branch. With `max_branch_size`, the trunk splits only until no
    branch has more rows than that. `Forest` describes the other parameters.
    """

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        min_samples_leaf: int = 3,
        min_branch_size: int = 3000,
        max_branch_size: int | None = None,
        max_features: int | float | str | None = None,
        max_depth: int | None = None,
        max_bins: int | None = None,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        super().__init__(
            n_estimators,
            min_samples_leaf=min_samples_leaf,
            max_features=max_features,
            max_depth=max_depth,
            max_bins=max_bins,
            n_jobs=n_jobs,
            random_state=random_state,
        )
        self.min_branch_size = min_branch_size
        self.max_branch_size = max_branch_size

    def trunk_stability(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None, draws: int = 100
    ) -> dict[str, Any]:
        """How often the Bayesian bootstrap picks each split of the trunk, and the whole trunk.

        Give the rows that were fitted, or a random sample of them. The result is `trunk.outline`'s.
        """
        check_is_fitted(self)
        rows, target, weights = self._checked(X, y, sample_weight, reset=False)
        limits = self.trunk_limits(len(rows) / self.branch_sizes_.sum())
        repeated = stability(
            self.trunk_, rows, target, weights, limits, whole_number("draws", draws), self.seed()
        )
        return outline(self.trunk_, self._names(), self.branch_sizes_.tolist(), repeated)

    def trunk_limits(self, share: float = 1) -> Limits:
        """Check the sizes of a branch, and turn them into limits for a trunk over this share of the rows."""
        leaf = math.ceil(share * whole_number("min_branch_size", self.min_branch_size))
        if self.max_branch_size is None:
            return Limits(leaf)
        most = int(share * whole_number("max_branch_size", self.max_branch_size))
        return Limits(leaf, split=most + 1, forced=True)

    def _grow_trunk(self, rows: np.ndarray, target: Target, weights: np.ndarray) -> Trees:
        return grow_trunk(rows, target, weights, self.trunk_limits())


class BayesianForestRegressor(RegressorMixin, Forest):
    """A Bayesian forest under squared error. `Forest` describes the parameters.

    >>> X, y = [[0], [1], [2], [7], [8], [9]], [1, 1, 1, 5, 5, 5]
    >>> forest = BayesianForestRegressor().fit(X, y)
    >>> forest.predict([[1], [8]])
    array([1., 5.])
    """

    def predict(self, X: ArrayLike, return_std: bool = False) -> Any:
        """The posterior mean of each row, and with `return_std` its spread across the trees.

        The spread is uncertainty about the mean. It is not a prediction interval for a new observation.
        """
        return self._mean(X, return_std)


class BayesianForestClassifier(ClassifierMixin, Forest):
    """A Bayesian forest under Gini impurity, for two or more classes. `Forest` describes the parameters."""

    def predict_proba(self, X: ArrayLike, return_std: bool = False) -> Any:
        """The posterior mean of each class's probability, (rows, classes), and perhaps its spread."""
        return self._mean(X, return_std)

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The most probable class of each row."""
        likeliest = self.predict_proba(X).argmax(1)
        return self.classes_[likeliest]


class EmpiricalBayesianForestRegressor(EmpiricalForest, BayesianForestRegressor):
    """A trunk with branches of at least `min_branch_size` rows, and a Bayesian regression forest in each."""


class EmpiricalBayesianForestClassifier(EmpiricalForest, BayesianForestClassifier):
    """A trunk with branches of at least `min_branch_size` rows, and a Bayesian classifier in each."""

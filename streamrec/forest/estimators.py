"""Bayesian and empirical Bayesian forests as scikit-learn estimators."""

import inspect
import math
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from streamrec.forest.base import BaseForest, whole_number
from streamrec.forest.cart import Limits, Target
from streamrec.forest.trees import Trees
from streamrec.forest.trunk import grow_trunk, outline, stability

_PARAMETERS = {
    "n_estimators": "The trees, each one draw from the posterior; in an empirical forest, in each branch.",
    "min_samples_leaf": "The fewest rows in a leaf.",
    "min_branch_size": "The fewest rows in a branch.",
    "max_branch_size": "If set, the trunk splits only until no branch has more rows than this.",
    "max_features": 'The features tried at each split: a count, a share, "sqrt", "log2", or None for all.',
    "max_depth": "The most splits on a path; in an empirical forest, below the trunk.",
    "max_bins": "The bins of a feature, up to 65,536. None is 1,024 up to 100,000 rows, and 256 above.",
    "n_jobs": "The threads; -1 is one a core. The result does not depend on it.",
    "random_state": "A seed.",
}
_Estimator = TypeVar("_Estimator", bound=type)


def _with_parameters(estimator: _Estimator) -> _Estimator:
    """Write the parameters that an estimator takes into its docstring, before the examples."""
    entries = [f"{name}\n    {_PARAMETERS[name]}\n" for name in inspect.signature(estimator).parameters]
    section = f"Parameters\n----------\n{''.join(entries)}\nExamples\n"
    estimator.__doc__ = inspect.cleandoc(estimator.__doc__ or "").replace("Examples\n", section)
    return estimator


class EmpiricalForest(BaseForest):
    """One trunk, fitted once, and a Bayesian forest in each of its branches."""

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

        The result is `trunk.outline`'s.

        Parameters
        ----------
        X, y, sample_weight
            The rows that were fitted, or a random sample of them.
        draws
            How many trunks to draw.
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


@_with_parameters
class BayesianForestRegressor(RegressorMixin, BaseForest):
    """A Bayesian forest under squared error: each tree is CART under independent Exp(1) row weights.

    Examples
    --------
    >>> X, y = [[0], [1], [2], [7], [8], [9]], [1, 1, 1, 5, 5, 5]
    >>> forest = BayesianForestRegressor().fit(X, y)
    >>> forest.predict([[1], [8]])
    array([1., 5.])
    >>> forest.predict_draws([[1], [8]]).shape
    (100, 2)
    >>> forest.save("forest.npz")
    >>> BayesianForestRegressor.load("forest.npz").predict_quantiles([[8]], 0.95)
    array([5.])
    """

    def predict(self, X: ArrayLike, return_std: bool = False) -> Any:
        """The posterior mean of each row.

        Its spread is uncertainty about the mean. It is not a prediction interval for a new observation.

        Parameters
        ----------
        X
            Rows with the features that were fitted.
        return_std
            Also give the spread across the trees.
        """
        return self._mean(X, return_std)


@_with_parameters
class BayesianForestClassifier(ClassifierMixin, BaseForest):
    """A Bayesian forest under Gini impurity, for two or more classes.

    Examples
    --------
    >>> X, y = [[0], [1], [2], [7], [8], [9]], ["low"] * 3 + ["high"] * 3
    >>> forest = BayesianForestClassifier().fit(X, y)
    >>> forest.predict([[1], [8]]).tolist()
    ['low', 'high']
    >>> forest.predict_proba([[1]]).round(2)
    array([[0., 1.]])
    """

    def predict_proba(self, X: ArrayLike, return_std: bool = False) -> Any:
        """The posterior mean of each class's probability, (rows, classes).

        Parameters
        ----------
        X
            Rows with the features that were fitted.
        return_std
            Also give the spread across the trees.
        """
        return self._mean(X, return_std)

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The most probable class of each row.

        Parameters
        ----------
        X
            Rows with the features that were fitted.
        """
        likeliest = self.predict_proba(X).argmax(1)
        return self.classes_[likeliest]


@_with_parameters
class EmpiricalBayesianForestRegressor(EmpiricalForest, BayesianForestRegressor):
    """One trunk, fitted once, and a Bayesian regression forest in each of its branches.

    Examples
    --------
    >>> X, y = [[x] for x in range(40)], [1] * 20 + [5] * 20
    >>> forest = EmpiricalBayesianForestRegressor(min_branch_size=15).fit(X, y)
    >>> forest.branch_sizes_.tolist(), forest.predict([[30]]).round(2).tolist()
    ([20, 20], [5.0])
    """


@_with_parameters
class EmpiricalBayesianForestClassifier(EmpiricalForest, BayesianForestClassifier):
    """One trunk, fitted once, and a Bayesian classifier in each of its branches.

    Examples
    --------
    >>> X, y = [[x] for x in range(40)], ["low"] * 20 + ["high"] * 20
    >>> forest = EmpiricalBayesianForestClassifier(min_branch_size=15).fit(X, y)
    >>> forest.branch_sizes_.tolist(), forest.predict([[30]]).tolist()
    ([20, 20], ['high'])
    """

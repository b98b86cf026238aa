"""What the four estimators share: checks, fitting, summaries of the posterior, and files."""

import json
import math
import os
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from html import escape
from numbers import Integral, Real
from typing import Any, Self
from zipfile import BadZipFile

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils import Tags, check_array, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from streamrec.errors import InputError
from streamrec.forest.bins import bin_rows
from streamrec.forest.cart import Limits, Target
from streamrec.forest.posterior import draw_trees, draws_of, in_threads
from streamrec.forest.trees import Trees, join
from streamrec.forest.trunk import bare_trunk, branch_count, outline, rows_by_branch, trunk_text

_FORMAT = 1
_ROWS = {"dtype": np.float32, "order": "C", "ensure_all_finite": "allow-nan"}
_DRAWS_AT_ONCE = 2**21


class _WrongType(InputError, TypeError):
    """scikit-learn's conventions ask for a TypeError."""


@contextmanager
def checking() -> Iterator[None]:
    """Pass on scikit-learn's complaints about arrays as errors of ours."""
    try:
        yield
    except ValueError as error:
        raise InputError(str(error)) from None
    except TypeError as error:
        raise _WrongType(str(error)) from None


def whole_number(name: str, value: Any, least: int = 1, most: float = math.inf) -> int:
    """A parameter that must be a whole number."""
    if not isinstance(value, Integral) or not least <= int(value) <= most:
        bounds = f"of at least {least}" if most == math.inf else f"from {least} to {most}"
        raise InputError(f"{name} = {value!r}: give a whole number {bounds}.")
    return int(value)


class BaseForest(BaseEstimator):
    """A Bayesian forest: each tree is CART under independent Exp(1) row weights."""

    classes_: np.ndarray

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        min_samples_leaf: int = 3,
        max_features: int | float | str | None = None,
        max_depth: int | None = None,
        max_bins: int | None = None,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.n_estimators = n_estimators
        self.min_samples_leaf = min_samples_leaf
        self.max_features = max_features
        self.max_depth = max_depth
        self.max_bins = max_bins
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Draw the trees.

        Parameters
        ----------
        X
            Numbers (rows, features), in which NaN is a missing value.
        y
            The target of each row.
        sample_weight
            Each row's weight, which multiplies its random one.
        """
        self.__dict__.pop("trees_", None)  # if this fit fails, old trees must not meet its columns or classes
        rows, target, weights = self._checked(X, y, sample_weight, reset=True)
        limits, seed, threads = self.tree_limits(rows.shape[1]), self.seed(), self._threads()
        trunk = self._grow_trunk(rows, target, weights)
        parts = rows_by_branch(trunk, rows)
        forests = []
        for branch, part in enumerate(parts):
            binned = bin_rows(rows[part] if len(parts) > 1 else rows, self.max_bins)
            numbers = range(self.n_estimators)
            forests.append(
                draw_trees(binned, target.take(part), weights[part], limits, (seed, branch), numbers, threads)
            )
        return self.assemble(trunk, join(forests), [len(part) for part in parts])

    def predict_draws(self, X: ArrayLike) -> np.ndarray:
        """Each tree's prediction: (n_estimators, rows), with a last axis of classes for a classifier.

        Parameters
        ----------
        X
            Rows with the features that were fitted.
        """
        return self._summarise(X, lambda draws: draws)

    def predict_quantiles(self, X: ArrayLike, quantiles: ArrayLike = (0.05, 0.95)) -> np.ndarray:
        """Quantiles of the draws, along the first axis. They bound the mean, not a new observation.

        Parameters
        ----------
        X
            Rows with the features that were fitted.
        quantiles
            Numbers from 0 to 1.
        """
        with checking():
            levels = np.asarray(quantiles, float)
        if levels.ndim > 1 or not np.all((levels >= 0) & (levels <= 1)):
            raise InputError(f"quantiles = {quantiles!r}: give numbers from 0 to 1.")
        found = self._summarise(X, lambda draws: np.quantile(draws, levels.ravel(), axis=0))
        return found if levels.ndim else found[0]

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each feature's share of the fall in impurity, the trunk's splits included."""
        check_is_fitted(self)
        gains = self.trunk_.gains[0] + self.trees_.gains.mean(0) * branch_count(self.trunk_)
        return gains / (gains.sum() or 1)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted forest to one file, in NumPy's .npz format and without pickle.

        Parameters
        ----------
        path
            The file, which is replaced if it exists.
        """
        check_is_fitted(self)
        parameters = self.get_params()
        if not isinstance(self.random_state, Integral):
            parameters["random_state"] = None
        about = {"format": _FORMAT, "kind": type(self).__name__, "parameters": parameters}
        arrays: dict[str, Any] = {**self.trunk_.to_arrays("trunk_"), **self.trees_.to_arrays("trees_")}
        for name in {"classes_", "feature_names_in_"} & vars(self).keys():
            labels = getattr(self, name)
            if labels.dtype == object:
                about[name] = labels.tolist()
            else:
                arrays[name] = labels
        text = json.dumps(about, default=lambda number: number.item())
        try:
            with open(path, "wb") as file:
                np.savez_compressed(file, about=text, branch_sizes=self.branch_sizes_, **arrays)
        except OSError as error:
            raise InputError(f"Cannot write the forest {path}: {error.strerror}.") from None

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read a file that `save` wrote. Nothing in it is run.

        Parameters
        ----------
        path
            The file.
        """
        try:
            with open(path, "rb") as file:
                arrays = dict(np.lib.npyio.NpzFile(file))
            about = json.loads(arrays["about"].item())
            newer, kind = about["format"] > _FORMAT, about["kind"]
            forest = None if newer or kind != cls.__name__ else cls._restored(about, arrays)
        except OSError as error:
            raise InputError(f"Cannot read the forest {path}: {error.strerror or error}.") from None
        except (ValueError, KeyError, TypeError, IndexError, EOFError, BadZipFile, zlib.error):
            raise InputError(f"{path} is damaged, or is not a file that a forest's `save` wrote.") from None
        if newer:
            raise InputError(f"{path} was saved by a newer streamrec. Upgrade to read it.")
        if forest is None:
            raise InputError(f"{path} holds a {kind}. Read it with {kind}.load.")
        return forest

    def tree_limits(self, features: int) -> Limits:
        """Check the parameters, and turn them into limits for trees over this many features."""
        whole_number("n_estimators", self.n_estimators)
        if self.max_bins is not None:
            whole_number("max_bins", self.max_bins, 3, 2**16)
        tried = self.max_features
        if isinstance(tried, str) or tried is None:
            by_name = {None: features, "sqrt": math.isqrt(features), "log2": max(int(math.log2(features)), 1)}
            tried = by_name.get(tried)
        elif isinstance(tried, Real) and not isinstance(tried, Integral) and 0 < float(tried) <= 1:
            tried = max(1, int(float(tried) * features))
        if not isinstance(tried, Integral) or int(tried) < 1:
            raise InputError(
                f"max_features = {self.max_features!r}: give a count, a share, 'sqrt', 'log2' or None."
            )
        limits = Limits(whole_number("min_samples_leaf", self.min_samples_leaf), min(int(tried), features))
        if self.max_depth is None:
            return limits
        return limits._replace(depth=whole_number("max_depth", self.max_depth))

    def seed(self) -> int:
        """A seed for one fit, from `random_state`."""
        with checking():
            return int(check_random_state(self.random_state).randint(2**31 - 1))

    def assemble(self, trunk: Trees, trees: Trees, branch_sizes: Sequence[int]) -> Self:
        """Become the forest of this trunk and these trees, which stand branch after branch."""
        self.trunk_ = trunk
        self.trees_ = trees
        self.branch_sizes_ = np.asarray(branch_sizes)
        self.n_features_in_ = trunk.gains.shape[1]
        return self

    @classmethod
    def _restored(cls, about: dict[str, Any], arrays: dict[str, np.ndarray]) -> Self:
        trunk, trees = Trees.from_arrays(arrays, "trunk_"), Trees.from_arrays(arrays, "trees_")
        if not (trunk.is_sound() and trees.is_sound() and trunk.gains.shape[1] == trees.gains.shape[1]):
            raise ValueError("a node points outside its tree")
        forest = cls(**about["parameters"]).assemble(trunk, trees, arrays["branch_sizes"].tolist())
        for name in {"classes_", "feature_names_in_"} & {*about, *arrays}:
            setattr(forest, name, np.array(about[name], object) if name in about else arrays[name])
        return forest

    def _grow_trunk(self, rows: np.ndarray, target: Target, weights: np.ndarray) -> Trees:
        return bare_trunk(rows.shape[1])

    def _checked(
        self, X: Any, y: Any, sample_weight: Any, reset: bool
    ) -> tuple[np.ndarray, Target, np.ndarray]:
        """The rows of positive weight, with their target and weights."""
        if isinstance(X, pd.DataFrame):
            for name, dtype in X.dtypes.items():
                if dtype.kind in "mM":  # NumPy's complaint about times names no column
                    raise InputError(f"The column {name!r} holds {dtype}. Encode it as numbers, or drop it.")
        with checking():
            if y is not None and (missing := np.sum(pd.isna(np.asarray(y)))):
                raise InputError(f"The target y has {missing:,} missing values. Drop or fill those rows.")
            rows, values = validate_data(self, X, y, reset=reset, **_ROWS)
            if is_classifier(self):
                check_classification_targets(values)
                classes, values = np.unique(values, return_inverse=True)
                if reset:
                    self.classes_ = classes
                target = Target(values, len(classes))
            else:
                target = Target(check_array(values.astype(float), ensure_2d=False, input_name="y"))
            if sample_weight is None:
                return rows, target, np.ones(len(rows))
            weights = check_array(sample_weight, dtype=float, ensure_2d=False, input_name="sample_weight")
        if weights.shape != (len(rows),) or weights.min() < 0 or not weights.any():
            raise InputError(f"sample_weight needs {len(rows):,} weights, none negative and not all zero.")
        kept = np.flatnonzero(weights)
        return rows[kept], target.take(kept), weights[kept]

    def _summarise(self, X: ArrayLike, summary: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """Apply `summary` to the draws of a run of rows at a time. It keeps the rows on the second axis."""
        check_is_fitted(self)
        with checking():
            rows = validate_data(self, X, reset=False, **_ROWS)
        width = len(self.trees_.roots) // branch_count(self.trunk_) * self.trees_.values.shape[1]
        step = _DRAWS_AT_ONCE // width + 1

        def run(start: int) -> np.ndarray:
            draws = draws_of(self.trunk_, self.trees_, rows[start : start + step])
            return summary(draws if is_classifier(self) else draws[..., 0])

        return np.concatenate(in_threads(run, range(0, len(rows), step), self._threads()), axis=1)

    def _mean(self, X: ArrayLike, return_std: bool) -> Any:
        if return_std:
            return tuple(self._summarise(X, lambda draws: np.stack([draws.mean(0), draws.std(0)])))
        return self._summarise(X, lambda draws: draws.mean(0, keepdims=True))[0]

    def _threads(self) -> int:
        if self.n_jobs is None:
            return 1
        if not isinstance(self.n_jobs, Integral) or not self.n_jobs:
            raise InputError(f"n_jobs = {self.n_jobs!r}: give a number of threads, or -1 for one a core.")
        return self.n_jobs if self.n_jobs > 0 else max(1, (os.cpu_count() or 1) + 1 + self.n_jobs)

    def _names(self) -> list[str]:
        return list(getattr(self, "feature_names_in_", [f"x{k}" for k in range(self.n_features_in_)]))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "trees_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _repr_html_(self) -> str:
        from streamrec.display import table_html

        html = f"<pre>{escape(repr(self))}</pre>"
        if not self.__sklearn_is_fitted__():
            return f"{html}<p>Not fitted yet.</p>"
        shares = sorted(zip(self.feature_importances_, self._names()), reverse=True)[:15]
        caption = f"{len(self.trees_.roots):,} trees fitted to {self.branch_sizes_.sum():,} rows"
        html += table_html(
            ["feature", "importance"], [(name, f"{share:.1%}") for share, name in shares], caption
        )
        if branch_count(self.trunk_) == 1:
            return html
        trunk = trunk_text(outline(self.trunk_, self._names(), self.branch_sizes_.tolist()))
        return f"{html}<pre>{escape(trunk)}</pre>"

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        return {"text/plain": repr(self), "text/html": self._repr_html_()}

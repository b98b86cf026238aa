"""The Bayesian bootstrap (Rubin 1981): a statistic under Exp(1) row weights is a draw from its posterior."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from streamrec.errors import InputError


def bayesian_bootstrap(
    statistic: Callable[[np.ndarray], ArrayLike], rows: int, draws: int = 1000, seed: int | None = 0
) -> np.ndarray:
    """Draws from the posterior of a statistic, along the first axis.

    Parameters
    ----------
    statistic
        A function of the row weights, which have the shape (rows,).
    rows
        How many rows the data have.
    draws
        How many draws to make.
    seed
        Makes them repeatable; None does not.

    Examples
    --------
    >>> spent = np.array([12.0, 30.0, 18.0])
    >>> bayesian_bootstrap(lambda weights: np.average(spent, weights=weights), len(spent)).shape
    (1000,)
    """
    if not isinstance(rows, int | np.integer) or rows < 1 or draws < 1:
        raise InputError(f"rows and draws are counts of at least 1, not {rows!r:.40} and {draws!r}.")
    random = np.random.default_rng(seed)
    return np.array([statistic(random.standard_exponential(rows)) for _ in range(draws)])


class LeastSquares(NamedTuple):
    """The posterior of β = (X'ΘX)⁻¹X'Θy, where Θ holds the row weights."""

    coefficients: np.ndarray  # (features,): β at equal weights
    covariance: np.ndarray  # to first order: (X'X)⁻¹ X' diag(e²) X (X'X)⁻¹, with residuals e
    draws: np.ndarray  # (draws, features)


def least_squares(X: ArrayLike, y: ArrayLike, draws: int = 1000, seed: int | None = 0) -> LeastSquares:
    """The posterior of a linear regression: its `coefficients`, their `covariance`, and `draws`.

    Parameters
    ----------
    X
        Numbers (rows, features). Add a column of ones for an intercept.
    y
        The target of each row.
    draws
        How many draws to make.
    seed
        Makes them repeatable; None does not.

    Examples
    --------
    >>> posterior = least_squares([[1, 0], [1, 1], [1, 2], [1, 3]], [1, 3, 5, 7])
    >>> posterior.coefficients.round(6).tolist(), posterior.draws.shape
    ([1.0, 2.0], (1000, 2))
    """
    try:
        design, target = np.asarray(X, float), np.asarray(y, float)
    except (TypeError, ValueError) as error:
        raise InputError(f"X and y must hold numbers: {error}.") from None
    if design.ndim != 2 or target.shape != design.shape[:1] or not design.size:
        raise InputError(f"X must be (rows, features) and y (rows,), not {design.shape} and {target.shape}.")
    if not (np.isfinite(design).all() and np.isfinite(target).all()):
        raise InputError("X or y holds missing or infinite values. Drop or fill those rows.")
    scale = np.linalg.norm(design, axis=0)
    if not scale.all() or np.linalg.matrix_rank(design / scale) < design.shape[1]:
        raise InputError("A column of X is a combination of the others. Drop it, or add rows.")

    # In an orthonormal basis the normal equations are well conditioned.
    basis, triangle = np.linalg.qr(design)
    back = np.linalg.inv(triangle)

    def solve(weights: np.ndarray) -> np.ndarray:
        weighted = basis.T * weights
        return back @ np.linalg.solve(weighted @ basis, weighted @ target)

    coefficients = solve(np.ones(len(target)))
    influence = back @ (basis.T * (target - design @ coefficients))
    sampled = bayesian_bootstrap(solve, len(target), draws, seed) if draws else np.empty((0, len(back)))
    return LeastSquares(coefficients, influence @ influence.T, sampled)

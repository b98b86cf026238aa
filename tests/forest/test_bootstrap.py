import numpy as np
import pytest

from streamrec import StreamrecError
from streamrec.forest import bayesian_bootstrap, least_squares


def test_the_posterior_of_a_mean_has_rubins_variance():
    values = np.random.default_rng(0).lognormal(size=50)
    draws = bayesian_bootstrap(lambda weights: np.average(values, weights=weights), 50, draws=8000)
    assert draws.mean() == pytest.approx(values.mean(), rel=0.01)
    assert draws.var() == pytest.approx(values.var() / 51, rel=0.06)


def test_least_squares_draws_agree_with_the_sandwich_under_uneven_noise():
    random = np.random.default_rng(0)
    X = np.column_stack([np.ones(800), random.normal(size=800)])
    y = X @ [1, 2] + X[:, 1] * random.normal(size=800)
    posterior = least_squares(X, y, draws=3000)
    bread, residuals = np.linalg.inv(X.T @ X), y - X @ posterior.coefficients
    np.testing.assert_allclose(posterior.coefficients, bread @ X.T @ y)
    np.testing.assert_allclose(posterior.covariance, bread @ X.T @ np.diag(residuals**2) @ X @ bread)
    np.testing.assert_allclose(posterior.draws.var(0), np.diag(posterior.covariance), rtol=0.1)


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        ([[1, 2], [2, 4], [3, 6]], [1, 2, 3], "combination"),
        ([[1], [2]], [1, np.nan], "missing"),
        ([[1], [2]], [1, 2, 3], r"\(2, 1\) and \(3,\)"),
    ],
)
def test_least_squares_names_what_it_cannot_solve(X, y, message):
    with pytest.raises(StreamrecError, match=message):
        least_squares(X, y)

"""Intervals that hold however often one looks, and what follows from them.

A plain 95% interval misses the truth on some day of a long experiment far more often than one time in
twenty. So the Bayesian bootstrap's is widened to Robbins's (1970) normal-mixture boundary, which a random
walk crosses with that chance in all. The walk's clock is the number of buyers.

Arguments broadcast, so that a simulation can judge many experiments at once.
"""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import chdtrc, ndtri

ALPHA = 0.05  # shared among the comparisons with the first arm
DRAWS = 2000
LEAST_BUYERS = 20  # in both arms together; with fewer, the bootstrap is no guide
POWER = 0.8
UNFIT = 0.0005  # arms' sizes that chance makes less often than this do not fit their shares

_PRIOR_BUYERS = 25  # the boundary is lowest at about eight times as many


def boundary(buyers: ArrayLike, comparisons: int) -> np.ndarray:
    """How many standard errors a difference must exceed: 3.0 to 3.7, from 25 to 30,000 buyers."""
    time = np.maximum(buyers, 1) / _PRIOR_BUYERS
    return np.sqrt((1 + 1 / time) * (np.log1p(time) + 2 * np.log(comparisons / ALPHA)))


def conversion_draws(buyers: ArrayLike, users: ArrayLike, random: np.random.Generator) -> np.ndarray:
    """The Bayesian bootstrap of a share, along a new last axis. It is a beta distribution.

    One more buyer and one more who did not buy keep an arm without buyers from looking certain.
    """
    yes, no = (np.asarray(count)[..., None] + 1 for count in (buyers, np.subtract(users, buyers)))
    return random.beta(yes, no, (*yes.shape[:-1], DRAWS))


def interval(draws: np.ndarray, buyers: ArrayLike, comparisons: int) -> tuple[np.ndarray, np.ndarray]:
    """Both ends, from the draws of a difference along the last axis."""
    low, middle, high = np.quantile(draws, [ALPHA / 2, 0.5, 1 - ALPHA / 2], axis=-1)
    wider = boundary(buyers, comparisons) / ndtri(1 - ALPHA / 2)
    return middle - wider * (middle - low), middle + wider * (high - middle)


def side(low: ArrayLike, high: ArrayLike, buyers: ArrayLike) -> np.ndarray:
    """1 for a win, -1 for a loss and 0 for a draw."""
    return (np.greater(low, 0).astype(int) - np.less(high, 0)) * np.greater_equal(buyers, LEAST_BUYERS)


def users_needed(gap: float, rate: float, shares: tuple[float, float], comparisons: int) -> float:
    """In the whole experiment, to find a true `gap` between two arms that convert at about `rate`."""
    variance = max(rate * (1 - rate), gap) * (1 / shares[0] + 1 / shares[1])
    users = np.geomspace(10, 1e12, 2000)
    buyers = users * sum(shares) * rate
    enough = gap * np.sqrt(users / variance) >= boundary(buyers, comparisons) + ndtri(POWER)
    return float(users[enough & (buyers >= LEAST_BUYERS)].min(initial=users[-1]))


def sizes_fit(users: np.ndarray, shares: np.ndarray) -> bool:
    """Pearson's test, once every arm should have five users."""
    expected = users.sum() * shares
    return bool(
        expected.min() < 5 or chdtrc(len(users) - 1, np.sum((users - expected) ** 2 / expected)) >= UNFIT
    )

"""Intervals that hold however often one looks, and what follows from them.

A plain 95% interval misses the truth on some day of a long experiment far more often than one time in
twenty. So it is widened to Robbins's (1970) normal-mixture boundary, which a random walk crosses with that
chance in all. The walk's clock is the number of buyers.

A plain interval also trusts an arm's own variance. A small arm may have no buyer yet, or none of the rare
large orders, and then looks certain. So, as in an empirical Bernstein bound, the variance is raised by some
buyers that the arm has not met yet. Below its figure they are of its usual size. Above it they are the
larger, the heavier the tail is in either arm or among the shop's past orders, since a large order that is
missing only ever lowers a mean. The two arms' reaches are joined as in Newcombe's (1998) interval
for a difference.

An arm is given by its moments: the sums over its people of the product of each two COLUMNS. Leading axes
broadcast, so that a simulation can judge many experiments at once.
"""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import chdtrc, ndtri

COLUMNS = ["users", "buyers", "purchases", "amount", "shown", "taken"]  # for a person, the first is 1
# Each figure, as one column's sum over another's.
FIGURES = {
    "conversion": ("buyers", "users"),
    "purchases": ("purchases", "users"),
    "amount": ("amount", "users"),
    "taken": ("taken", "shown"),
}

ALPHA = 0.05  # shared among the comparisons with the first arm
LEAST_BUYERS = 20  # in both arms together; with fewer, nothing is known of how much buyers differ
POWER = 0.8
UNFIT = 0.0005  # arms' sizes that chance makes less often than this do not fit their shares

_PRIOR_BUYERS = 25  # the boundary is lowest at about eight times as many
# The buyers not yet met, for each squared standard error of the boundary. More would slow small tests down.
_UNMET_BUYERS = 0.5
# With 3, intervals for money missed in up to 8% of simulated experiments. With 12, they found fewer lifts.
_TAIL_FACTOR = 6
_PAST_TAIL_FACTOR = 2  # less, since many past orders show the tail more fully than an arm's buyers do

NO_MOMENTS = np.zeros((len(COLUMNS), len(COLUMNS)))


def total(moments: np.ndarray, column: str, times: str = "users") -> np.ndarray:
    """The sum over an arm's people of a column, or of its product with another."""
    return moments[..., COLUMNS.index(column), COLUMNS.index(times)]


def value(moments: np.ndarray, figure: str) -> np.ndarray:
    """An arm's figure. It is NaN if there is nothing to divide by."""
    top, bottom = FIGURES[figure]
    with np.errstate(invalid="ignore", divide="ignore"):
        return total(moments, top) / total(moments, bottom)


def boundary(buyers: ArrayLike, comparisons: int) -> np.ndarray:
    """How many standard errors a difference must exceed: 3.0 to 3.7, from 25 to 30,000 buyers."""
    time = np.maximum(buyers, 1) / _PRIOR_BUYERS
    return np.sqrt((1 + 1 / time) * (np.log1p(time) + 2 * np.log(comparisons / ALPHA)))


def difference(
    arm: np.ndarray, baseline: np.ndarray, past: np.ndarray, figure: str, comparisons: int
) -> tuple[np.ndarray, np.ndarray]:
    """Both ends of the interval for an arm's figure less the baseline's, or NaN if it is too early.

    `past` is the moments of the shop's earlier orders.
    """
    (top, bottom), both = FIGURES[figure], arm + baseline
    errors = boundary(total(both, "buyers"), comparisons)

    def variance(own: np.ndarray, factor: ArrayLike) -> np.ndarray:
        """Of an arm's figure, if its unmet buyers are so many times its usual one."""
        usual = (total(own, top) + total(both, top) / total(both, "buyers")) / (total(own, "buyers") + 1)
        unmet = _UNMET_BUYERS * (errors * usual * factor) ** 2
        return (squares(own, figure) + unmet) / total(own, bottom) ** 2

    with np.errstate(invalid="ignore", divide="ignore"):
        tail = _TAIL_FACTOR * np.fmax(_spread(arm, top), _spread(baseline, top))
        large = 1 + np.fmax(tail, _PAST_TAIL_FACTOR * _spread(past, top))
        gap = value(arm, figure) - value(baseline, figure)
        low = gap - errors * np.sqrt(variance(arm, 1) + variance(baseline, large))
        high = gap + errors * np.sqrt(variance(arm, large) + variance(baseline, 1))
    is_known = (total(both, "buyers") >= LEAST_BUYERS) & np.isfinite(high - low)
    return np.where(is_known, low, np.nan), np.where(is_known, high, np.nan)


def _spread(moments: np.ndarray, column: str) -> np.ndarray:
    """The variance of a column among an arm's buyers, over its squared mean."""
    return total(moments, column, column) * total(moments, "buyers") / total(moments, column) ** 2 - 1


def squares(moments: np.ndarray, figure: str) -> np.ndarray:
    """The sum of people's squared deviations from their arm's figure."""
    (top, bottom), ratio = FIGURES[figure], value(moments, figure)
    crossed = 2 * ratio * total(moments, top, bottom)
    return np.maximum(total(moments, top, top) - crossed + ratio**2 * total(moments, bottom, bottom), 0)


def users_needed(gap: float, rate: float, shares: tuple[float, float], comparisons: int) -> float:
    """In the whole experiment, to find a true `gap` between two arms that convert at about `rate`."""
    users = np.geomspace(10, 1e12, 2000)
    buyers = users * sum(shares) * rate
    errors = boundary(buyers, comparisons)
    variance = sum(rate * (1 - rate) / (users * share) for share in shares)
    unmet = sum(_UNMET_BUYERS * (errors / (users * share)) ** 2 for share in shares)
    enough = gap >= errors * np.sqrt(variance + unmet) + ndtri(POWER) * np.sqrt(variance)
    return float(users[enough & (buyers >= LEAST_BUYERS)].min(initial=users[-1]))


def sizes_fit(users: np.ndarray, shares: np.ndarray) -> bool:
    """Pearson's test, once every arm should have five users."""
    expected = users.sum() * shares
    return bool(
        expected.min() < 5 or chdtrc(len(users) - 1, np.sum((users - expected) ** 2 / expected)) >= UNFIT
    )

"""Boosts, and the steps by which the search reaches the items that they favour.

A boosted item may lie far down the ranking, where a search would never look. So the allowed items are
searched in steps: first the items that the strongest boost favours, and last all of them. A boost under 1
favours the items that it does not match. A boost by a column has steps for bands of its most favoured
values. Below those, the sources skip the candidates whose value is too low (`finding`).
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamrec.search.filters import ColumnTest, range_test

# The bands end at these ranks among a column's values, or at proportionally lower ones in a small catalogue.
# Their items are few enough to be scored outright, which finds those that no source of candidates knows.
_BAND_ENDS = np.array([100, 400, 800])
_BANDED_SHARE = 0.02  # the most of the items that are in a band
# How far above the median's boost MCTS expects its finds to lie. With more it runs on more lists, and takes
# several times as long among the items that are new to a user; with less it misses over 2% of those.
_HOPE = 1.0
_BURIED = 100.0  # how far an item whose value is zero or negative lies below the least boosted other one


class ColumnLogs(NamedTuple):
    """What a boost by a column needs to know of it."""

    column: int
    logs: np.ndarray  # of the available items' positive values; ascending, and never empty

    @property
    def median(self) -> float:
        return float(self.logs[len(self.logs) // 2] + self.logs[(len(self.logs) - 1) // 2]) / 2


class ScoreBoost(NamedTuple):
    """The items that pass the tests gain `amount`, and `power` times the logarithm of their value."""

    tests: Sequence[ColumnTest]
    amount: float
    by: ColumnLogs | None = None
    power: float = 0.0

    @property
    def top(self) -> float:
        """The most that an item gains which passes the tests."""
        if self.by is None:
            return self.amount
        return self.amount + float(max(self.power * self.by.logs[[0, -1]]))

    @property
    def buried(self) -> float:
        """What takes the place of the power of a value that is zero or negative."""
        if self.by is None:
            return 0.0
        return float(min(*self.power * self.by.logs[[0, -1]], 0.0)) - _BURIED


class BoostStep(NamedTuple):
    """The items that pass some tests, or else those that fail one."""

    tests: Sequence[ColumnTest]
    passes: bool
    drop: float  # by how much less the boosts can add to all other items


def ceiling_of(boosts: Sequence[ScoreBoost]) -> float:
    """The most that the boosts add to any item."""
    return float(sum(max(boost.top, 0.0) if boost.tests else boost.top for boost in boosts))


def usual_ceiling_of(boosts: Sequence[ScoreBoost]) -> float:
    """What MCTS hopes for. It cannot steer by a column's value, so it meets few of the highest."""
    if not any(boost.by for boost in boosts):
        return math.inf
    return ceiling_of([_at_the_median(boost) for boost in boosts]) + _HOPE


def _at_the_median(boost: ScoreBoost) -> ScoreBoost:
    if boost.by is None:
        return boost
    return ScoreBoost(boost.tests, boost.amount + boost.power * boost.by.median)


def steps_of(boosts: Sequence[ScoreBoost]) -> list[BoostStep]:
    """The steps of all boosts, those of the strongest first."""
    each = sorted(map(_steps, boosts), key=lambda steps: -sum(step.drop for step in steps))
    return [step for steps in each for step in steps]


def _steps(boost: ScoreBoost) -> list[BoostStep]:
    if boost.by is None:
        return [BoostStep(boost.tests, boost.amount > 0, abs(boost.amount))]
    logs = boost.by.logs[::-1] if boost.power > 0 else boost.by.logs
    ends = _BAND_ENDS * min(_BANDED_SHARE * len(logs) / _BAND_ENDS[-1], 1.0)
    floor = 0.0 if boost.tests else -math.inf  # the items that fail the tests gain nothing
    ceiling = max(boost.top, floor)
    steps = []
    outer = math.inf if boost.power > 0 else math.ulp(0)
    for log in dict.fromkeys(logs[ends.astype(int)].tolist()):
        inner = math.exp(log)
        below = max(boost.amount + boost.power * log, floor)
        band = range_test(boost.by.column, min(inner, outer), max(inner, outer))
        steps.append(BoostStep([*boost.tests, band], True, ceiling - below))
        ceiling, outer = below, inner
    if boost.tests:  # the sources would otherwise be judged by items that the boost does not concern
        is_gain = _at_the_median(boost).amount > 0
        steps.append(BoostStep(boost.tests, is_gain, ceiling if is_gain else 0.0))
    return steps

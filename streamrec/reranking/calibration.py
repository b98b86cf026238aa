"""The chance that an item is taken, from its normalised score alone."""

from typing import NamedTuple

import numpy as np

KNEE = -2.5  # above this score an item is one of a few favourites, whose chances follow a slope of their own

_MOST_ROWS = 100_000
_LEAST_SLOPE = 0.05  # so that chances rise with scores even where the ranker knows nothing


class Calibration(NamedTuple):
    """The log-odds are linear in the score, with a bend. The defaults take the ranker at its word."""

    intercept: float = 0.0
    slope: float = 1.0
    bend: float = 0.0  # added to the slope above `KNEE`

    def chances(self, scores: np.ndarray) -> np.ndarray:
        """The probability for each normalised score."""
        scores = scores.astype(float)
        return _logistic(self.intercept + self.slope * scores + self.bend * np.maximum(scores - KNEE, 0))


def calibrate(scores: np.ndarray, taken: np.ndarray) -> Calibration:
    """Logistic regression, with a standard normal prior around the defaults."""
    # Rows that were taken, and favourites, are few and tell the most, so they all stay.
    shares = np.where(taken | (scores > KNEE), 1, min(_MOST_ROWS / max(len(scores), 1), 1))
    kept = np.random.default_rng(0).random(len(scores)) < shares
    scores, taken, weights = scores[kept].astype(float), taken[kept], 1 / shares[kept]
    design = np.stack([np.ones(len(scores)), scores, np.maximum(scores - KNEE, 0)])
    _, slope, bend = _regress(design, scores, taken, weights) + Calibration()
    slope = max(slope, _LEAST_SLOPE)
    bend = max(bend, _LEAST_SLOPE - slope)
    (intercept,) = _regress(design[:1], [slope, bend] @ design[1:], taken, weights)
    return Calibration(float(intercept), float(slope), float(bend))


def _regress(design: np.ndarray, offsets: np.ndarray, taken: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Newton's method, in steps that move the typical row's log-odds by one at most."""
    found = np.zeros(len(design))
    for _ in range(100):
        chances = _logistic(offsets + found @ design)
        curvature = design * (weights * chances * (1 - chances)) @ design.T + np.eye(len(design))
        step = np.linalg.solve(curvature, design @ (weights * (taken - chances)) - found)
        reach = np.abs(step @ design).sum() / max(len(taken), 1)
        found += step / max(1, reach)
        if reach < 1e-4:
            break
    return found


def _logistic(log_odds: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-np.clip(log_odds, -30, 30)))

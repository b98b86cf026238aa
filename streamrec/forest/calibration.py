"""The chance that an item is taken, from the ranker's normalised score alone."""

from typing import NamedTuple

import numpy as np

_MOST_ROWS = 200_000
_LEAST_SLOPE = 0.05  # so that chances rise with scores even where the ranker knows nothing


class Calibration(NamedTuple):
    """The log-odds are `intercept + slope * score`. The defaults take the ranker at its word."""

    intercept: float = 0.0
    slope: float = 1.0

    def chances(self, scores: np.ndarray) -> np.ndarray:
        """The probability for each normalised score."""
        return 1 / (1 + np.exp(-np.clip(self.intercept + self.slope * scores.astype(float), -30, 30)))


def calibrate(scores: np.ndarray, taken: np.ndarray) -> Calibration:
    """Logistic regression by Newton's method, with a standard normal prior around the defaults."""
    if len(scores) > _MOST_ROWS:
        # Rows that were taken are few and tell the most, so they all stay.
        share = _MOST_ROWS / len(scores)
        kept = taken | (np.random.default_rng(0).random(len(scores)) < share)
        scores, taken = scores[kept], taken[kept]
        weights = np.where(taken, 1, 1 / share)
    else:
        weights = np.ones(len(scores))
    design, prior = np.stack([np.ones(len(scores)), scores]), np.array(Calibration())
    found = np.array([np.log((weights @ taken + 1) / (weights @ ~taken + 1)), 0])
    for _ in range(50):
        chances = Calibration(*found).chances(scores)
        curvature = design * (weights * chances * (1 - chances)) @ design.T + np.eye(2)
        step = np.linalg.solve(curvature, design @ (weights * (taken - chances)) + prior - found)
        if found[1] + step[1] < _LEAST_SLOPE:
            rise = _LEAST_SLOPE - found[1]
            step = np.array([step[0] + (step[1] - rise) * curvature[0, 1] / curvature[0, 0], rise])
        reach = np.abs(step @ design).mean() if len(scores) else 0
        found += step / max(1, reach)
        if reach < 1e-5:
            break
    return Calibration(*found.tolist())

"""What the forests add to a shortlist's scores, and the chance that each item is taken."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from streamrec.features.hashing import combine, uniform
from streamrec.forest.trees import Trees, descend, join
from streamrec.forest.trunk import bare_trunk, branch_count, branch_numbers
from streamrec.jit.cache import kernel
from streamrec.jit.intrinsics import inner
from streamrec.ranking.shortlists import FEATURES
from streamrec.reranking.calibration import KNEE, Calibration
from streamrec.settings.forest import ForestSettings

# What `Store.write_arrays` takes. The parts are "calibration", "trunk", "branch-0", ... and "risk".
Part = tuple[dict[str, np.ndarray], Any]

_TRUST = 0.7  # the share of the trees' correction that is applied; the rest is mostly noise
_LEAST_RATIO = 0.1
_JITTER = 0.25  # the scale of the noise that explores where there is no forest


class Verdict(NamedTuple):
    """float64 for each row. The served score is the ranker's plus `forest` plus `risk`."""

    forest: np.ndarray
    risk: np.ndarray
    probabilities: np.ndarray
    spreads: np.ndarray


class Reranker:
    """The calibration, the live forest and the risk of one version. It never changes, so threads share it.

    A branch's trees predict r, where an item is taken 1 + r times as often as its score promises. The
    calibration that the branch was fitted with turns log(1 + r) into the forest's part of the score.
    """

    def __init__(self, settings: ForestSettings, parts: Mapping[str, Part] | None = None) -> None:
        parts = parts or {}
        curves = parts["calibration"][1] if "calibration" in parts else {}
        # A forest from another release may read other features.
        self.live = settings.enabled and "trunk" in parts and tuple(parts["trunk"][1]["features"]) == FEATURES
        self._alone = Calibration(*curves.get("ranker", ()))
        self._reranked = Calibration(*curves.get("forest", self._alone)) if self.live else self._alone
        self.trunk: dict[str, Any] | None = parts["trunk"][1]["outline"] if self.live else None
        self._trees, self._slopes = bare_trunk(len(FEATURES)), np.zeros(0)
        self._branch_at = np.zeros(1, np.int64)
        if self.live:
            trunk = Trees.from_arrays(parts["trunk"][0])
            branches = [parts[f"branch-{number}"] for number in range(branch_count(trunk))]
            self._trees = join([trunk, *(Trees.from_arrays(arrays) for arrays, _ in branches)])
            self._slopes = np.array([Calibration(*kept).slope for _, kept in branches])
            self._branch_at = branch_numbers(trunk)
        # One chance an item, and a last one for the items that came later.
        bad = parts["risk"][0]["chances"].astype(float) if "risk" in parts else np.zeros(1)
        self._discounts = settings.risk_weight * np.log1p(-bad) + 0.0  # never -0.0

    def judge(
        self, features: np.ndarray, items: np.ndarray, rerank: bool = True, draw: int | None = None
    ) -> Verdict:
        """Judge rows of `FEATURES` for these item numbers. With `draw`, a seed, one posterior draw scores."""
        if features.shape != (len(items), len(FEATURES)):
            raise ValueError(
                f"{len(items)} items need features of width {len(FEATURES)}, not {features.shape}"
            )
        verdict, trees = np.zeros((4, len(items))), self._trees
        _judge(
            trees.nodes,
            trees.values,
            trees.roots,
            self._branch_at,
            self._slopes if rerank else self._slopes[:0],
            tuple(self._reranked if rerank else self._alone),
            np.ascontiguousarray(features, np.float32),
            np.ascontiguousarray(items, np.int32),
            -1 if draw is None else draw,
            verdict,
        )
        if rerank and len(self._discounts) > 1:
            self._discounts.take(items, mode="clip", out=verdict[1])
        return Verdict(*verdict)


@inner
def _chance(calibration: tuple[float, ...], score: float) -> float:
    log_odds = calibration[0] + calibration[1] * score + calibration[2] * max(score - KNEE, 0)
    return 1 / (1 + math.exp(-min(max(log_odds, -30), 30)))


@kernel
def _judge(
    nodes: np.ndarray,
    values: np.ndarray,
    roots: np.ndarray,
    branch_at: np.ndarray,
    slopes: np.ndarray,
    calibration: tuple[float, ...],
    features: np.ndarray,
    items: np.ndarray,
    draw: int,
    verdict: np.ndarray,
) -> None:
    """`roots` has the trunk's first, then branch after branch. Without `slopes` there is no forest."""
    rows = len(features)
    if not len(slopes):
        for row in range(rows):
            verdict[2, row] = _chance(calibration, np.float64(features[row, 0]))
            if draw >= 0:
                verdict[0, row] = -_JITTER * math.log(-math.log(uniform(combine(draw, items[row])) + 1e-300))
        return
    trees = (len(roots) - 1) // len(slopes)
    ends, reached = np.zeros((1, rows), np.uint32), np.empty((trees, rows), np.uint32)
    descend(nodes, features, ends)
    for row in range(rows):
        for tree in range(trees):
            reached[tree, row] = roots[1 + branch_at[ends[0, row]] * trees + tree]
    descend(nodes, features, reached)
    for row in range(rows):
        branch, total, squares = branch_at[ends[0, row]], 0.0, 0.0
        for tree in range(trees):
            total += values[reached[tree, row], 0]
            squares += values[reached[tree, row], 0] ** 2
        mean = drawn = total / trees
        if draw >= 0:  # given the trunk, the branches' posteriors are independent
            drawn = values[reached[combine(draw, branch) % np.uint64(trees), row], 0]
        ratio, spread = max(1 + _TRUST * mean, _LEAST_RATIO), math.sqrt(max(squares / trees - mean * mean, 0))
        chance = _chance(calibration, features[row, 0] + math.log(ratio) / slopes[branch])
        verdict[0, row] = math.log(max(1 + _TRUST * drawn, _LEAST_RATIO)) / slopes[branch]
        verdict[2, row], verdict[3, row] = chance, min(chance * (1 - chance) * _TRUST * spread / ratio, 0.5)

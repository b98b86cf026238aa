"""What the forests add to a shortlist's scores, and the chance that each item is taken."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from streamrec.features.hashing import combine, uniform
from streamrec.forest.trees import Trees, join
from streamrec.forest.trunk import branch_count, branch_numbers
from streamrec.jit.compiler import no_alloc_kernel
from streamrec.jit.intrinsics import as_float
from streamrec.jit.structs import Struct
from streamrec.ranking.shortlists import FEATURES
from streamrec.reranking.calibration import KNEE, Calibration
from streamrec.settings.forest import ForestSettings

# What `Store.write_arrays` takes. The parts are "calibration", "trunk", "branch-0", ... and "risk".
Part = tuple[dict[str, np.ndarray], Any]

_TRUST = 0.7  # the share of the trees' correction that is applied; the rest is mostly noise
_LEAST_RATIO = 0.1
_NO_FEATURE = 255  # the place in a row that holds minus infinity
_JITTER = 0.25  # the scale of the noise that explores where there is no forest


class Verdict(NamedTuple):
    """float64 for each row. The served score is the ranker's plus `forest` plus `risk`."""

    forest: np.ndarray
    risk: np.ndarray
    probabilities: np.ndarray
    spreads: np.ndarray


class _Forest(Struct):
    """Trees in a third of their usual space, since a request waits mostly for their nodes to load.

    A node holds, from its highest bits: how far on its left child lies, a feature, and the bits of a float32
    threshold. A leaf lies 0 from itself, names `_NO_FEATURE`, and holds its value.
    """

    nodes: np.ndarray  # uint64
    roots: np.ndarray  # uint64: the trunk's first, then branch after branch
    branch_at: np.ndarray  # int64 a node of the trunk
    slopes: np.ndarray  # float64 a branch; none without a forest
    calibration: np.ndarray  # float64


def _packed(trees: Trees) -> np.ndarray:
    nodes, splits = trees.nodes, trees.nodes["left"] > 0
    steps = np.where(splits, (nodes["left"] - np.arange(len(nodes))) << 8 | nodes["feature"], _NO_FEATURE)
    numbers = np.where(splits, nodes["threshold"], trees.values[:, 0]).astype(np.float32)
    return (steps << 32 | numbers.view(np.uint32)).astype(np.uint64)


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
        alone = Calibration(*curves.get("ranker", ()))
        self.trunk: dict[str, Any] | None = parts["trunk"][1]["outline"] if self.live else None
        nothing = np.zeros(0, np.uint64)
        self._alone = self._reranked = _Forest(
            nothing, nothing, np.zeros(0, np.int64), np.zeros(0), np.array(alone, float)
        )
        if self.live:
            trunk = Trees.from_arrays(parts["trunk"][0])
            branches = [parts[f"branch-{number}"] for number in range(branch_count(trunk))]
            trees = join([trunk, *(Trees.from_arrays(arrays) for arrays, _ in branches)])
            self._reranked = _Forest(
                _packed(trees),
                trees.roots.astype(np.uint64),
                branch_numbers(trunk),
                np.array([Calibration(*kept).slope for _, kept in branches]),
                np.array(Calibration(*curves.get("forest", alone)), float),
            )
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
        verdict, forest = np.zeros((4, len(items))), self._reranked if rerank else self._alone
        features, items = np.ascontiguousarray(features, np.float32), np.ascontiguousarray(items, np.int32)
        scratch = np.empty(_NO_FEATURE + 1, np.float32), np.empty(len(forest.roots), np.uint64)
        _judge(forest, features, items, -1 if draw is None else draw, *scratch, verdict)
        if rerank and len(self._discounts) > 1:
            self._discounts.take(items, mode="clip", out=verdict[1])
        return Verdict(*verdict)


@no_alloc_kernel
def _chance(calibration: np.ndarray, score: float) -> float:
    log_odds = calibration[0] + calibration[1] * score + calibration[2] * max(score - KNEE, 0)
    return 1 / (1 + math.exp(-min(max(log_odds, -30), 30)))


@no_alloc_kernel
def _descend(nodes: np.ndarray, row: np.ndarray, reached: np.ndarray) -> None:
    """Move nodes down to a row's leaves. All step together, with no branch, so that waits overlap."""
    moved = np.uint64(1)
    while moved:
        moved = np.uint64(0)
        for path in range(len(reached)):
            node = nodes[reached[path]]
            step, value = node >> np.uint64(40), row[np.uint8(node >> np.uint64(32))]
            reached[path] += step + np.uint64(value > as_float(node))
            moved |= step


@no_alloc_kernel
def _judge(
    forest: _Forest,
    features: np.ndarray,
    items: np.ndarray,
    draw: int,
    values: np.ndarray,
    paths: np.ndarray,
    verdict: np.ndarray,
) -> None:
    """`values` is scratch for a row's features, and `paths` for a node of each tree."""
    nodes, slopes, calibration = forest.nodes, forest.slopes, forest.calibration
    if not len(slopes):
        for row in range(len(features)):
            verdict[2, row] = _chance(calibration, np.float64(features[row, 0]))
            if draw >= 0:
                verdict[0, row] = -_JITTER * math.log(-math.log(uniform(combine(draw, items[row])) + 1e-300))
        return
    trees, values[_NO_FEATURE] = (len(forest.roots) - 1) // len(slopes), -np.inf
    for row in range(len(features)):
        for column in range(features.shape[1]):
            values[column] = features[row, column]
        paths[0] = 0
        _descend(nodes, values, paths[:1])
        branch, total, squares = forest.branch_at[paths[0]], 0.0, 0.0
        for tree in range(trees):
            paths[tree] = forest.roots[1 + branch * trees + tree]
        _descend(nodes, values, paths[:trees])
        for leaf in paths[:trees]:
            value = np.float64(as_float(nodes[leaf]))
            total, squares = total + value, squares + value * value
        mean = drawn = total / trees
        if draw >= 0:  # given the trunk, the branches' posteriors are independent
            drawn = as_float(nodes[paths[combine(draw, branch) % np.uint64(trees)]])
        ratio, spread = max(1 + _TRUST * mean, _LEAST_RATIO), math.sqrt(max(squares / trees - mean * mean, 0))
        chance = _chance(calibration, features[row, 0] + math.log(ratio) / slopes[branch])
        verdict[0, row] = math.log(max(1 + _TRUST * drawn, _LEAST_RATIO)) / slopes[branch]
        verdict[2, row], verdict[3, row] = chance, min(chance * (1 - chance) * _TRUST * spread / ratio, 0.5)

"""What the forests add to a shortlist's scores, and the chance that each item is taken."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from streamrec.forest.trees import Trees, join
from streamrec.forest.trunk import branch_count, branch_numbers
from streamrec.jit.compiler import no_alloc_kernel
from streamrec.jit.intrinsics import as_float
from streamrec.jit.structs import Struct
from streamrec.ranking.shortlists import FEATURES
from streamrec.reranking.calibration import KNEE, Calibration
from streamrec.settings.forest import MOST_TREES, ForestSettings

# What `Store.write_arrays` takes. The parts are "calibration", "trunk", "branch-0", ... and "risk".
Part = tuple[dict[str, np.ndarray], Any]

_TRUST = 0.7  # the share of the trees' correction that is applied; the rest is mostly noise
_LEAST_RATIO = 0.1
_NO_FEATURE = 255  # the place in a row that holds minus infinity


# The columns of a verdict, as the kernel writes it.
FOREST, RISK, PROBABILITY, SPREAD = range(4)


class ForestVerdict(NamedTuple):
    """float64 for each row. The served score is the ranker's plus `forest` plus `risk`."""

    forest: np.ndarray
    risk: np.ndarray
    probabilities: np.ndarray
    spreads: np.ndarray


class PackedForests(Struct):
    """For kernels: the calibration, the risk, and trees in a third of their usual space.

    A request waits mostly for the nodes to load. A node holds, from its highest bits: how far on its left
    child lies, a feature, and the bits of a float32 threshold. A leaf lies 0 from itself, names
    `_NO_FEATURE`, and holds its value.
    """

    nodes: np.ndarray  # uint64
    roots: np.ndarray  # uint64: the trunk's first, then branch after branch
    branch_at: np.ndarray  # int64 a node of the trunk
    slopes: np.ndarray  # float64 a branch; none without a forest
    calibration: np.ndarray  # float64
    discounts: np.ndarray  # float64: what its risk adds to each item's score, and last that of any later item


class JudgingSpace(Struct):
    """One thread's scratch for `judge_row`."""

    features: np.ndarray  # float32: a row of FEATURES, then padding, and minus infinity at `_NO_FEATURE`
    paths: np.ndarray  # uint64: a node of each tree


def new_judging_space() -> JudgingSpace:
    return JudgingSpace(np.full(_NO_FEATURE + 1, -np.inf, np.float32), np.empty(MOST_TREES, np.uint64))


def _packed(trees: Trees) -> np.ndarray:
    nodes = trees.nodes
    is_split = nodes["left"] > 0
    steps = np.where(is_split, (nodes["left"] - np.arange(len(nodes))) << 8 | nodes["feature"], _NO_FEATURE)
    numbers = np.where(is_split, nodes["threshold"], trees.values[:, 0]).astype(np.float32)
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
        self.trunk: dict[str, Any] | None = parts["trunk"][1]["outline"] if self.live else None
        alone = Calibration(*curves.get("ranker", ()))
        no_nodes = np.zeros(0, np.uint64)
        self._alone = PackedForests(
            no_nodes, no_nodes, np.zeros(0, np.int64), np.zeros(0), np.array(alone, float), np.zeros(1)
        )
        self._reranked = self._alone
        if self.live:
            trunk = Trees.from_arrays(parts["trunk"][0])
            branches = [parts[f"branch-{number}"] for number in range(branch_count(trunk))]
            trees = join([trunk, *(Trees.from_arrays(arrays) for arrays, _ in branches)])
            self._reranked = self._reranked._replace(
                nodes=_packed(trees),
                roots=trees.roots.astype(np.uint64),
                branch_at=branch_numbers(trunk),
                slopes=np.array([Calibration(*kept).slope for _, kept in branches]),
                calibration=np.array(Calibration(*curves.get("forest", alone)), float),
            )
        if "risk" in parts and len(parts["risk"][0]["chances"]) > 1:
            bad = parts["risk"][0]["chances"].astype(float)
            discounts = settings.risk_weight * np.log1p(-bad) + 0.0  # never -0.0
            self._reranked = self._reranked._replace(discounts=discounts)
        self.reorders = self._reranked is not self._alone  # whether it can change the order of a list

    def packed(self, rerank: bool = True) -> PackedForests:
        """For kernels. Without `rerank`, only the calibration of the ranker's own scores."""
        return self._reranked if rerank else self._alone

    def judge(self, features: np.ndarray, items: np.ndarray, rerank: bool = True) -> ForestVerdict:
        """Judge rows of `FEATURES` for these item numbers."""
        if features.shape != (len(items), len(FEATURES)):
            raise ValueError(
                f"{len(items)} items need features of width {len(FEATURES)}, not {features.shape}"
            )
        verdicts = np.empty((len(items), len(ForestVerdict._fields)))
        _judge_rows(
            self.packed(rerank),
            new_judging_space(),
            np.ascontiguousarray(features, np.float32),
            np.ascontiguousarray(items, np.int32),
            verdicts,
        )
        return ForestVerdict(*verdicts.T)


@no_alloc_kernel
def _chance(calibration: np.ndarray, score: float) -> float:
    log_odds = calibration[0] + calibration[1] * score + calibration[2] * max(score - KNEE, 0)
    return 1 / (1 + math.exp(-min(max(log_odds, -30), 30)))


@no_alloc_kernel
def _descend(nodes: np.ndarray, features: np.ndarray, reached: np.ndarray) -> None:
    """Move nodes down to a row's leaves. All step together, with no branch, so that waits overlap."""
    moved = np.uint64(1)
    while moved:
        moved = np.uint64(0)
        for path in range(len(reached)):
            node = nodes[reached[path]]
            step = node >> np.uint64(40)
            value = features[np.uint8(node >> np.uint64(32))]
            reached[path] += step + np.uint64(value > as_float(node))
            moved |= step


@no_alloc_kernel
def judge_row(forests: PackedForests, space: JudgingSpace, item: int, verdict: np.ndarray) -> None:
    """Write the verdict on the item whose features are in `space.features`."""
    nodes, features, paths = forests.nodes, space.features, space.paths
    normalised = np.float64(features[0])
    verdict[RISK] = forests.discounts[min(item, len(forests.discounts) - 1)]
    if not len(forests.slopes):
        verdict[FOREST] = 0
        verdict[PROBABILITY] = _chance(forests.calibration, normalised)
        verdict[SPREAD] = 0
        return
    paths[0] = 0
    _descend(nodes, features, paths[:1])
    branch = forests.branch_at[paths[0]]
    trees = (len(forests.roots) - 1) // len(forests.slopes)
    for tree in range(trees):
        paths[tree] = forests.roots[1 + branch * trees + tree]
    _descend(nodes, features, paths[:trees])
    total = 0.0
    squares = 0.0
    for leaf in paths[:trees]:
        value = np.float64(as_float(nodes[leaf]))
        total += value
        squares += value * value
    mean = total / trees
    spread = math.sqrt(max(squares / trees - mean * mean, 0))
    ratio = max(1 + _TRUST * mean, _LEAST_RATIO)
    verdict[FOREST] = math.log(ratio) / forests.slopes[branch]
    chance = _chance(forests.calibration, normalised + verdict[FOREST])
    verdict[PROBABILITY] = chance
    verdict[SPREAD] = min(chance * (1 - chance) * _TRUST * spread / ratio, 0.5)


@no_alloc_kernel
def _judge_rows(
    forests: PackedForests,
    space: JudgingSpace,
    features: np.ndarray,
    items: np.ndarray,
    verdicts: np.ndarray,
) -> None:
    for row in range(len(items)):
        for column in range(features.shape[1]):
            space.features[column] = features[row, column]
        judge_row(forests, space, np.int64(items[row]), verdicts[row])

"""Merging the weights that lanes learned.

A sum of the lanes' changes suits a weight that each of them hardly moved, and overshoots where each moved it
all the way. So the sum is scaled by the share of the way that one learner would have gone with all their
gradients, over the shares that they went. Both follow from AdaGrad's sums.

The network is averaged, so in a round it makes only one lane's steps. Where those are few, Nesterov's
momentum carries it further along the way from the last round's mean.
"""

from collections.abc import Mapping

import numpy as np

from streamrec.jit.compiler import inline, no_alloc_kernel
from streamrec.jit.intrinsics import f32
from streamrec.ranking.model import Model, Weights

_DENSE = ("dense", "sums")
_PULL, _VECTOR_PULL = 50, 12  # the first is times the rate. Both are high, as many weights learn each thing
_MOMENTUM, _SETTLING = 0.85, 5000  # it is half as much where a lane makes that many steps in a round


def weight_changes(start: Model, end: Model) -> dict[str, np.ndarray]:
    """What a lane changed of the weights."""
    old, new = start.weights, end.weights
    rows = np.flatnonzero(new.vector_sums != old.vector_sums)
    return {
        **{name: getattr(new, name) for name in _DENSE},
        "steps": new.steps - old.steps,
        "hashed": new.hashed - old.hashed,
        "vector_rows": rows,
        "vectors": new.vectors[rows] - old.vectors[rows],
        "vector_sums": new.vector_sums[rows] - old.vector_sums[rows],
    }


class WeightMerger:
    """Gathers lanes' `weight_changes`, and at the end applies them to the model that they started from."""

    def __init__(self, model: Model) -> None:
        self._weights, self._pull = model.weights, f32(_PULL * model.recipe.rate)
        self._lanes, self._total = 0, Weights(*map(np.zeros_like, model.weights))
        self._hashed_ways = np.zeros(len(model.weights.hashed) // 2, np.float32)
        self._vector_ways, self._vector_lanes = np.zeros((2, len(model.weights.vector_sums)), np.float32)

    def add(self, changes: Mapping[str, np.ndarray]) -> None:
        weights, total, steps = self._weights, self._total, changes["steps"]
        self._lanes += 1
        total.steps[:] += steps
        for name in _DENSE:
            getattr(total, name)[:] += steps[:, None].astype(np.float32) * changes[name]
        total.hashed[:] += changes["hashed"]
        _add_ways(weights.hashed[1::2], changes["hashed"][1::2], self._pull, self._hashed_ways)
        rows = changes["vector_rows"]
        total.vectors[rows] += changes["vectors"]
        total.vector_sums[rows] += changes["vector_sums"]
        ways = self._vector_ways[rows]
        _add_ways(weights.vector_sums[rows], changes["vector_sums"], f32(_VECTOR_PULL), ways)
        self._vector_ways[rows] = ways
        self._vector_lanes[rows] += 1

    def finish(self, earlier: np.ndarray) -> np.ndarray:
        """Returns the mean of the lanes' networks, which is the next round's `earlier`."""
        weights, total = self._weights, self._total
        tasks = total.steps > 0
        for name in _DENSE:  # a mean, by the steps that each lane took
            getattr(weights, name)[tasks] = getattr(total, name)[tasks] / total.steps[tasks, None]
        mean = weights.dense.copy()
        if len(earlier):
            momentum = _MOMENTUM * _SETTLING / (_SETTLING + total.steps / self._lanes)
            weights.dense[tasks] += (momentum[:, None] * (mean - earlier))[tasks]
        weights.served[:] = weights.dense  # a mean of lanes is as steady as one of steps, and lags less
        weights.steps[:] += total.steps
        total.hashed[::2] *= _scales(weights.hashed[1::2], total.hashed[1::2], self._pull, self._hashed_ways)
        weights.hashed[:] += total.hashed
        scales = _scales(weights.vector_sums, total.vector_sums, f32(_VECTOR_PULL), self._vector_ways)
        new = weights.vector_sums == 0  # each lane began these with the same random numbers
        scales[new] = 1 / self._vector_lanes[new].clip(1)
        weights.vectors[: len(scales)] += total.vectors[: len(scales)] * scales[:, None]
        weights.vector_sums[:] += total.vector_sums
        return mean


def _scales(before: np.ndarray, added: np.ndarray, pull: float, ways: np.ndarray) -> np.ndarray:
    whole = np.zeros_like(ways)
    _add_ways(before, added, pull, whole)
    return np.divide(whole, ways, out=np.ones_like(ways), where=ways > 0)


@inline
def _way(before: float, added: float, pull: float) -> float:
    """The share of the way to its best value that a weight goes while its AdaGrad sum grows by `added`."""
    length = pull * added / (np.sqrt(f32(1) + before + added) + np.sqrt(f32(1) + before))
    return length / (f32(1) + length)


@no_alloc_kernel
def _add_ways(before: np.ndarray, added: np.ndarray, pull: float, ways: np.ndarray) -> None:
    for place in range(len(ways)):
        ways[place] += _way(before[place], added[place], pull)

"""Merging the weights that lanes learned.

Adding up the lanes' changes suits a weight that each of them hardly moved. It overshoots where each moved the
weight all the way to its best value. So for the hashed weights and the items' vectors, the sum is scaled by

    the progress that one learner would have made with all the lanes' gradients / the sum of the lanes'
    progress

where progress is the share of the way to the best value, as estimated from the growth of AdaGrad's sum.

The dense weights are averaged, so in a round they advance by only one lane's steps. Where those are few,
Nesterov's momentum carries them further in the direction that they took since the last round.
"""

from collections.abc import Mapping

import numpy as np

from streamrec.features.tables.item_vectors import new_vectors
from streamrec.jit.compiler import no_alloc_kernel
from streamrec.jit.intrinsics import f32
from streamrec.ranking.model import Model, Weights

_AVERAGED = ("dense", "sums")
_CORRECTION = ("correction", "correction_sums")  # averaged too, by its own steps
# How fast progress follows from AdaGrad's steps. Both are high, because many weights learn each pattern
# together.
_HASHED_SPEED = 50  # times the learning rate
_VECTOR_SPEED = f32(12)
_MOMENTUM = 0.85
_SETTLING = 5000  # where a lane makes this many steps in a round, the momentum is half as much


def weight_changes(start: Model, end: Model) -> dict[str, np.ndarray]:
    """What a lane changed of the weights."""
    old, new = start.weights, end.weights
    items = np.flatnonzero(end.vectors.sums != start.vectors.sums)
    return {
        **{name: getattr(new, name) for name in _AVERAGED},
        "steps": new.steps - old.steps,
        **{name: getattr(new, name) for name in _CORRECTION},
        "correction_steps": new.correction_steps - old.correction_steps,
        "hashed": new.hashed - old.hashed,
        "vector_items": items,
        "vectors": end.vectors.of(items) - start.vectors.of(items),
        "vector_sums": end.vectors.sums[items] - start.vectors.sums[items],
    }


class WeightMerger:
    """Gathers lanes' `weight_changes`, and at the end applies them to the model that they started from."""

    def __init__(self, model: Model) -> None:
        weights = model.weights
        self._weights, self._vectors = weights, model.vectors
        self._hashed_speed = f32(_HASHED_SPEED * model.recipe.rate)
        self._lanes = 0
        # Each of these is a sum over the lanes.
        self._total = Weights._make(map(np.zeros_like, weights))
        self._hashed_progress = np.zeros(len(weights.hashed) // 2, np.float32)
        items = len(model.vectors.sums)
        self._vector_total = new_vectors().with_room(items)
        self._vector_progress = np.zeros(items, np.float32)
        self._vector_lanes = np.zeros(items, np.float32)  # those that changed the vector

    def add(self, changes: Mapping[str, np.ndarray]) -> None:
        weights, total, steps = self._weights, self._total, changes["steps"]
        self._lanes += 1
        total.steps[:] += steps
        for name in _AVERAGED:  # each lane weighs by the steps that it took
            getattr(total, name)[:] += steps[:, None].astype(np.float32) * changes[name]
        total.correction_steps[:] += changes["correction_steps"]
        for name in _CORRECTION:
            getattr(total, name)[:] += changes["correction_steps"].astype(np.float32) * changes[name]

        total.hashed[:] += changes["hashed"]
        _add_progress(
            weights.hashed[1::2], changes["hashed"][1::2], self._hashed_speed, self._hashed_progress
        )

        items = changes["vector_items"]
        self._vector_total.add(items, changes["vectors"])
        self._vector_total.sums[items] += changes["vector_sums"]
        progress = self._vector_progress[items]
        _add_progress(self._vectors.sums[items], changes["vector_sums"], _VECTOR_SPEED, progress)
        self._vector_progress[items] = progress
        self._vector_lanes[items] += 1

    def finish(self, earlier: np.ndarray) -> np.ndarray:
        """Write the merged weights. Returns the dense ones' mean, which is the next round's `earlier`."""
        mean = self._finish_dense(earlier)
        weights, total = self._weights, self._total

        sums, added = weights.hashed[1::2], total.hashed[1::2]  # each weight is followed by its AdaGrad sum
        total.hashed[::2] *= _scales(sums, added, self._hashed_speed, self._hashed_progress)
        weights.hashed[:] += total.hashed
        self._finish_vectors()
        return mean

    def _finish_vectors(self) -> None:
        items = np.flatnonzero(self._vector_lanes)
        sums, added = self._vectors.sums[items], self._vector_total.sums[items]
        scales = _scales(sums, added, _VECTOR_SPEED, self._vector_progress[items])
        is_new = sums == 0  # every lane began these with the same random numbers, so take the mean
        scales[is_new] = 1 / self._vector_lanes[items][is_new]
        self._vectors.add(items, self._vector_total.of(items) * scales[:, None])
        self._vectors.sums[items] += added

    def _finish_dense(self, earlier: np.ndarray) -> np.ndarray:
        weights, total = self._weights, self._total
        tasks = total.steps > 0
        for name in _AVERAGED:
            getattr(weights, name)[tasks] = getattr(total, name)[tasks] / total.steps[tasks, None]
        mean = weights.dense.copy()
        if len(earlier):
            momentum = _MOMENTUM * _SETTLING / (_SETTLING + total.steps / self._lanes)
            weights.dense[tasks] += (momentum[:, None] * (mean - earlier))[tasks]
        weights.served[:] = weights.dense  # a mean of lanes is as steady as one of steps, and lags less
        weights.steps[:] += total.steps
        if total.correction_steps[0]:
            for name in _CORRECTION:
                getattr(weights, name)[:] = getattr(total, name) / total.correction_steps
            weights.correction_steps[:] += total.correction_steps
        return mean


def _scales(sums: np.ndarray, added: np.ndarray, speed: float, lanes_progress: np.ndarray) -> np.ndarray:
    """For each weight, one learner's progress over the sum of the lanes'."""
    progress = np.zeros_like(lanes_progress)
    _add_progress(sums, added, speed, progress)
    return np.divide(progress, lanes_progress, out=np.ones_like(progress), where=lanes_progress > 0)


@no_alloc_kernel
def _add_progress(sums: np.ndarray, added: np.ndarray, speed: float, progress: np.ndarray) -> None:
    """Add each weight's progress while its AdaGrad sum grows by `added`."""
    for place in range(len(progress)):
        before = f32(1) + sums[place]
        # The length of AdaGrad's steps goes as √after - √before. This form of it loses no digits.
        length = speed * added[place] / (np.sqrt(before + added[place]) + np.sqrt(before))
        progress[place] += length / (f32(1) + length)

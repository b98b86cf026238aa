"""Fitted trees as flat arrays, and the way that rows go down them."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from streamrec.jit.compiler import kernel

# A row goes to `left` if its value is at most `threshold`, and else to `left + 1`. A leaf has `left` 0.
NODE = np.dtype([("feature", "<u4"), ("threshold", "<f4"), ("left", "<u4"), ("missing_right", "<u4")])
_BATCH = 512


class Trees(NamedTuple):
    """Any number of trees in one table of nodes."""

    roots: np.ndarray  # uint32 a tree
    nodes: np.ndarray  # NODE
    values: np.ndarray  # float64 (nodes, outputs): a leaf's weighted means
    # float64 (trees, features): how far the splits on each feature lowered the weighted impurity.
    gains: np.ndarray

    def leaves(self, rows: np.ndarray, roots: np.ndarray) -> np.ndarray:
        """The leaf that each of float32 `rows` reaches from each of `roots`, which is (trees, rows)."""
        reached = np.array(roots, np.uint32, order="C")
        descend(self.nodes, rows, reached)
        return reached

    def to_arrays(self, prefix: str = "") -> dict[str, np.ndarray]:
        """Arrays of plain numbers, for storage."""
        plain = self._replace(nodes=self.nodes.view("<u4").reshape(-1, 4))
        return {prefix + name: array for name, array in plain._asdict().items()}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray], prefix: str = "") -> "Trees":
        """The inverse of `to_arrays`."""
        roots, nodes, values, gains = (
            np.require(arrays[prefix + name], None, ["C", "W"]) for name in cls._fields
        )
        return cls(roots, nodes.view(NODE).ravel(), values, gains)

    def is_sound(self) -> bool:
        """Whether every descent stays inside the arrays and ends."""
        splits = np.flatnonzero(self.nodes["left"])
        left = self.nodes["left"][splits]
        return bool(
            len(self.values) == len(self.nodes)
            and np.all((self.roots >= 0) & (self.roots < len(self.nodes)))
            and np.all(self.nodes["feature"] < self.gains.shape[1])
            and np.all((splits < left) & (left < len(self.nodes) - 1))
        )


def join(parts: Sequence[Trees]) -> Trees:
    """The trees of all parts, in order."""
    starts = np.cumsum([0, *(len(part.nodes) for part in parts)]).tolist()
    nodes = np.concatenate([part.nodes for part in parts])
    for start, end in zip(starts, starts[1:]):  # noqa: RUF007
        left = nodes["left"][start:end]
        left[left > 0] += start
    return Trees(
        np.concatenate([part.roots + start for part, start in zip(parts, starts)]),
        nodes,
        np.concatenate([part.values for part in parts]),
        np.concatenate([part.gains for part in parts]),
    )


@kernel
def descend(nodes: np.ndarray, rows: np.ndarray, reached: np.ndarray) -> None:
    """Move each node number in `reached`, (trees, rows), down to the leaf of its row.

    A batch of paths takes one step at a time, so that their waits for memory overlap.
    Those that have arrived leave the batch every few steps.
    """
    ends = reached.reshape(-1)
    values = rows.reshape(-1)
    # For each path of the batch: its place in `ends`, where its row starts in `values`, and its node.
    paths = np.empty(_BATCH, np.uint64)
    starts = np.empty(_BATCH, np.uint64)
    at = np.empty(_BATCH, np.uint32)
    row = 0
    for first in range(0, len(ends), _BATCH):
        count = min(_BATCH, len(ends) - first)
        for k in range(count):
            paths[k] = first + k
            starts[k] = row * rows.shape[1]
            at[k] = ends[first + k]
            row = row + 1 if row + 1 < len(rows) else 0
        while count:
            for _ in range(4):
                for k in range(count):
                    node = nodes[at[k]]
                    value = values[starts[k] + np.uint64(node.feature)]
                    if node.left > 0:
                        right = node.missing_right > 0 if np.isnan(value) else value > node.threshold
                        at[k] = node.left + np.uint32(right)
            moving = count
            count = 0
            for k in range(moving):
                ends[paths[k]] = at[k]
                # Every path is copied, and only a moving one kept. With a branch, descending takes a tenth
                # longer.
                is_moving = nodes[at[k]].left > 0
                paths[count] = paths[k]
                starts[count] = starts[k]
                at[count] = at[k]
                count += is_moving

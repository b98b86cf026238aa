"""Fitted trees as flat arrays, and the way that rows go down them."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from streamrec.compiled import kernel

# A row goes to `left` if its value is at most `threshold`, and else to `left + 1`. A leaf has `left` 0.
NODE = np.dtype([("feature", "<u4"), ("threshold", "<f4"), ("left", "<u4"), ("missing_right", "<u4")])


class Trees(NamedTuple):
    """Any number of trees in one table of nodes."""

    roots: np.ndarray  # uint32 a tree
    nodes: np.ndarray  # NODE
    values: np.ndarray  # float64 (nodes, outputs): a leaf's weighted means
    gains: (
        np.ndarray
    )  # float64 (trees, features): how far the splits on each feature lowered the weighted impurity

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

    All rows take one step at a time, without branches, so that their waits for memory overlap.
    """
    moving = np.empty(len(rows), np.uint32)
    for tree in range(len(reached)):
        count = 0
        for row in range(len(rows)):
            moving[count] = row
            count += nodes[reached[tree, row]].left > 0
        while count:
            kept = np.uint64(0)
            for k in range(count):
                mover = moving[k]
                node = nodes[reached[tree, mover]]
                value = rows[mover, node.feature]
                child = node.left + np.uint32(
                    (value > node.threshold) | ((value != value) & node.missing_right)
                )
                reached[tree, mover], moving[kept] = child, mover
                kept += np.uint64(nodes[child].left > 0)
            count = int(np.int64(kept))

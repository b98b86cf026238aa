"""Weighted CART: grow one tree greedily, by squared error or Gini."""

from typing import NamedTuple

import numpy as np

from streamrec.features.hashing import combine
from streamrec.forest.bins import Binned
from streamrec.forest.histograms import (
    AHEAD,
    MEMBER,
    SUMS,
    best_cut,
    clear,
    fill,
    occupied,
    zeroed,
)
from streamrec.forest.trees import NODE, Trees
from streamrec.jit.compiler import kernel, noinline
from streamrec.jit.intrinsics import prefetch

# Below this many rows a child's histograms are cheaper to fill than to get by subtraction.
_SUBTRACT = 2048


class Limits(NamedTuple):
    """When a node may split. Sizes count rows, whatever their weights."""

    leaf: int = 1  # the fewest rows in a leaf
    features: int = 2**31  # how many features each node tries, chosen at random
    depth: int = 2**31
    split: int = 2  # the fewest rows in a node that splits
    forced: bool = False  # whether a node splits even where its target is constant


class Target(NamedTuple):
    """What a tree predicts: the mean of `values`, or the share of each of `classes` classes."""

    values: np.ndarray  # a number for each row, or its class from 0
    classes: int = 0

    def take(self, rows: np.ndarray) -> "Target":
        """The target of some rows."""
        return Target(self.values[rows], self.classes)


def grow(binned: Binned, target: Target, weights: np.ndarray, limits: Limits, seed: int = 0) -> Trees:
    """The tree that CART fits under these row weights. Rows of weight zero take no part."""
    rows = np.flatnonzero(weights) if not weights.all() else slice(None)
    values = target.values[rows]
    # Sums keep their precision when they are taken around a typical value.
    centre = 0.0 if target.classes else float(np.median(values[:: len(values) // 100 + 1]))
    members = np.empty((2, len(values)), MEMBER)
    members["row"][0] = np.arange(len(weights), dtype=np.uint32)[rows]
    members["weight"][0] = weights[rows] / weights.max()
    members["output"][0], members["target"][0] = (values, 1) if target.classes else (0, values - centre)
    if limits.forced:
        noise = np.random.default_rng(seed).standard_normal(len(values))
        members["target"][0] += noise * 1e-6 * (members["target"][0].std() or 1)

    features, outputs = len(binned.sizes), max(target.classes, 1)
    slots = 1 if limits.features < features else (len(values) // _SUBTRACT).bit_length() + 1
    histograms = zeroed(slots, features, int(binned.sizes.max()), SUMS + max(outputs, 2))
    room = 2 * (len(values) // limits.leaf) + 1
    tree = Trees(
        np.zeros(1, np.uint32), np.zeros(room, NODE), np.zeros((room, outputs)), np.zeros((1, features))
    )
    size = _grow(tree, binned, members, histograms, Limits._make(map(int, limits)), seed)
    return Trees(
        tree.roots, tree.nodes[:size].copy(), tree.values[:size] + centre, tree.gains * weights.max()
    )


@kernel
def _grow(
    tree: Trees, binned: Binned, members: np.ndarray, histograms: np.ndarray, limits: Limits, seed: int
) -> int:
    """Fill `tree` and return its number of nodes.

    A node's members are a run of `members[depth % 2]`. The smaller child goes first, so the stack stays
    shallow. A large node leaves its histograms to its children, in the slots of their places on the stack.
    """
    codes, nodes = binned.codes, tree.nodes
    _, features, bins, cell = histograms.shape
    order = np.empty(features, np.uint32)
    for feature in range(features):
        order[feature] = feature
    bits, found, cells = np.zeros(bins // 64 + 1, np.int64), np.empty(bins, np.uint32), np.empty((2, cell))
    stack = np.zeros((64, 5), np.int64)
    stack[0, 2], top, size = members.shape[1], 0, 1
    while top >= 0:
        number, start, end, depth, filled = stack[top]
        held, own = members[depth % 2, start:end], histograms[min(top, len(histograms) - 1)]
        gain, feature, low, high, missing_left, left_rows = 0.0, 0, 0, 0, False, 0
        tried = order[: features * filled]
        if len(held) >= max(2 * limits.leaf, limits.split) and depth < limits.depth and _is_mixed(held):
            for k in range(features):
                other = k + np.int64(combine(seed, number * features + k) % np.uint64(features - k))
                order[k], order[other] = order[other], order[k]
            for first in range(0, features, limits.features):  # more features only if these cannot split
                if not filled:
                    clear(own, codes, held, tried)
                    tried = order[first : first + limits.features]
                    fill(own, codes, held, tried)
                gain, feature, low, high, missing_left, left_rows = _best_split(
                    own, binned, held, tried, bits, found, cells, limits.leaf
                )
                if gain > 0:
                    break
        if gain <= 0:
            clear(own, codes, held, tried)
            _set_means(tree.values[number], held)
            top -= 1
            continue

        edges, node = binned.edges[feature], nodes[number]
        middle = edges[low] / 2 + edges[high - 1] / 2
        node.threshold = min(max(middle, edges[low]), edges[high - 1])
        node.feature, node.left, node.missing_right = feature, size, not missing_left
        tree.gains[0, feature] += gain
        moved = members[1 - depth % 2, start:end]
        _partition(held, moved, codes, feature, low, missing_left, left_rows)

        smaller = int(2 * left_rows > len(held))
        inherit = top + 1 < len(histograms) and len(held) >= _SUBTRACT
        bounds = (start, start + left_rows, end)
        for side in range(2):
            entry = stack[top + (side == smaller)]
            entry[0], entry[1], entry[2] = size + side, bounds[side], bounds[side + 1]
            entry[3], entry[4] = depth + 1, inherit
        if inherit:
            fill(
                histograms[top + 1],
                codes,
                moved[bounds[smaller] - start : bounds[smaller + 1] - start],
                order,
            )
            _subtract(own, histograms[top + 1])
        else:
            clear(own, codes, held, tried)
        top, size = top + 1, size + 2
    return size


@noinline
def _best_split(
    histograms: np.ndarray,
    binned: Binned,
    members: np.ndarray,
    features: np.ndarray,
    bits: np.ndarray,
    found: np.ndarray,
    cells: np.ndarray,
    leaf: int,
) -> tuple[float, int, int, int, bool, int]:
    """Gain, feature, the occupied bins on either side of the cut, where missing values go, and rows left."""
    best: tuple = (0.0, 0, 0, 0, False, 0)
    total, left = cells[0], cells[1]
    for feature in features:
        histogram = histograms[feature, : binned.sizes[feature]]
        bins = found[: occupied(histogram, binned.codes[:, feature], members, bits, found)]
        if feature == features[0]:
            for part in range(len(total)):
                total[part] = histogram[0, part]
                for code in bins:
                    total[part] += histogram[code, part]
        missing = histogram[0, 0] > 0
        for side in range(1 + missing):
            gain, last, rows = best_cut(histogram, bins, side == 1, total, left, leaf)
            if gain > best[0]:
                high = np.int64(bins[last + 1]) if last + 1 < len(bins) else len(histogram)
                # Where no value was missing, one will follow the majority.
                missing_left = side == 1 if missing else 2 * rows >= len(members)
                best = (gain, np.int64(feature), np.int64(bins[last]), high, missing_left, rows)
    return best


@noinline
def _partition(
    members: np.ndarray,
    moved: np.ndarray,
    codes: np.ndarray,
    feature: int,
    low: int,
    missing_left: bool,
    left_rows: int,
) -> None:
    left, right = 0, left_rows
    for k in range(np.uint64(len(members))):
        if k + AHEAD < len(members):
            prefetch(codes, members[k + AHEAD].row * codes.shape[1] + feature)
        code = codes[members[k].row, np.uint64(feature)]
        goes_left = (code <= low) & ((code > 0) | missing_left)
        moved[np.uint64(right + (left - right) * goes_left)] = members[k]
        left, right = left + goes_left, right + 1 - goes_left


@noinline
def _subtract(parent: np.ndarray, child: np.ndarray) -> None:
    """Leave the other child's histograms in `parent`, with exact zeros in the bins that empty."""
    features, bins, cell = parent.shape
    for feature in range(features):
        for code in range(bins):
            remains = parent[feature, code, 0] > child[feature, code, 0]
            for part in range(cell):
                parent[feature, code, part] = (
                    parent[feature, code, part] - child[feature, code, part]
                ) * remains


@noinline
def _is_mixed(members: np.ndarray) -> bool:
    for k in range(1, len(members)):
        if members[k].target != members[0].target or members[k].output != members[0].output:
            return True
    return False


@noinline
def _set_means(means: np.ndarray, members: np.ndarray) -> None:
    weight = 0.0
    for k in range(len(members)):
        weight += members[k].weight
        means[members[k].output] += members[k].weight * members[k].target
    for output in range(len(means)):
        means[output] /= weight

"""Weighted CART: grow one tree greedily, by squared error or Gini."""

from typing import NamedTuple

import numpy as np

from streamrec.features.hashing import combine
from streamrec.forest.bins import Binned
from streamrec.forest.histograms import (
    AHEAD,
    MEMBER,
    ROWS,
    SUMS,
    best_cut,
    clear,
    fill,
    occupied,
    zeroed,
)
from streamrec.forest.trees import NODE, Trees
from streamrec.jit.compiler import inline, kernel, no_alloc_kernel
from streamrec.jit.intrinsics import i64, prefetch

# Below this many rows a child's histograms are cheaper to fill than to get by subtraction.
_SUBTRACT = 2048

# A node that waits to be split. Its members are `members[depth % 2, start:end]`.
_PENDING = np.dtype([(name, np.int64) for name in ("number", "start", "end", "depth", "has_histograms")])
_MOST_PENDING = 64  # the smaller child goes first, so this is enough for 2 ** 63 rows


class Split(NamedTuple):
    gain: float  # how far it lowers the weighted impurity; 0 if there is no split
    feature: int
    low: int  # the last occupied bin on its left
    high: int  # the first on its right
    missing_left: bool
    left_rows: int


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
    if target.classes:
        members["output"][0] = values
        members["target"][0] = 1
    else:
        members["output"][0] = 0
        members["target"][0] = values - centre
    if limits.forced:  # with a little noise, no target is constant
        noise = np.random.default_rng(seed).standard_normal(len(values))
        members["target"][0] += noise * 1e-6 * (members["target"][0].std() or 1)

    features, outputs = len(binned.sizes), max(target.classes, 1)
    # Children can inherit their parent's histograms only if every node tries all features.
    slots = 1 if limits.features < features else (len(values) // _SUBTRACT).bit_length() + 1
    histograms = zeroed(slots, features, int(binned.sizes.max()), SUMS + max(outputs, 2))
    room = 2 * (len(values) // limits.leaf) + 1
    tree = Trees(
        np.zeros(1, np.uint32), np.zeros(room, NODE), np.zeros((room, outputs)), np.zeros((1, features))
    )
    stack = np.zeros(_MOST_PENDING, _PENDING)
    size = _grow(tree, binned, members, histograms, stack, Limits._make(map(int, limits)), seed)
    return Trees(
        tree.roots, tree.nodes[:size].copy(), tree.values[:size] + centre, tree.gains * weights.max()
    )


@kernel
def _grow(
    tree: Trees,
    binned: Binned,
    members: np.ndarray,
    histograms: np.ndarray,
    stack: np.ndarray,
    limits: Limits,
    seed: int,
) -> int:
    """Fill `tree`, depth first, and return its number of nodes.

    Splitting a node moves its members to the other row of `members`. A large node leaves its histograms to
    its children, in the slots of their places on the `stack`. The other slots of `histograms` are all zero.
    """
    codes = binned.codes
    _, features, bins, cell = histograms.shape
    order = np.empty(features, np.uint32)
    for feature in range(features):
        order[feature] = feature
    # Scratch space for `_best_split`.
    bits = np.zeros(bins // 64 + 1, np.int64)
    found = np.empty(bins, np.uint32)
    cells = np.empty((2, cell))

    _push(stack, 0, 0, 0, members.shape[1], 0, False)
    top = 0
    size = 1
    while top >= 0:
        number, start, end, depth = stack[top].number, stack[top].start, stack[top].end, stack[top].depth
        has_histograms = stack[top].has_histograms
        held = members[depth % 2, start:end]
        own = histograms[min(top, len(histograms) - 1)]
        filled = order if has_histograms else order[:0]  # the features whose histograms hold this node
        split = Split(0.0, 0, 0, 0, False, 0)
        if len(held) >= max(2 * limits.leaf, limits.split) and depth < limits.depth and _is_mixed(held):
            for k in range(features):  # shuffle the features
                other = k + np.int64(combine(seed, number * features + k) % np.uint64(features - k))
                order[k], order[other] = order[other], order[k]
            for first in range(0, features, limits.features):  # more features only if these cannot split
                if not has_histograms:
                    clear(own, codes, held, filled)
                    filled = order[first : first + limits.features]
                    fill(own, codes, held, filled)
                split = _best_split(own, binned, held, filled, bits, found, cells, limits.leaf)
                if split.gain > 0:
                    break
        if split.gain <= 0:
            clear(own, codes, held, filled)
            _set_means(tree.values[number], held)
            top -= 1
            continue

        edges = binned.edges[split.feature]
        low, high = edges[split.low], edges[split.high - 1]
        node = tree.nodes[number]
        node.feature = split.feature
        node.threshold = min(max(low / 2 + high / 2, low), high)
        node.missing_right = not split.missing_left
        node.left = size
        tree.gains[0, split.feature] += split.gain
        moved = members[1 - depth % 2]
        _partition(held, moved[start:end], codes, split)

        # The larger child takes this node's place on the stack, and the smaller one goes on top.
        middle = start + split.left_rows
        left_place, right_place = (top, top + 1) if 2 * split.left_rows > len(held) else (top + 1, top)
        inherit = top + 1 < len(histograms) and len(held) >= _SUBTRACT
        _push(stack, left_place, size, start, middle, depth + 1, inherit)
        _push(stack, right_place, size + 1, middle, end, depth + 1, inherit)
        top += 1
        size += 2
        if inherit:
            fill(histograms[top], codes, moved[stack[top].start : stack[top].end], order)
            _subtract(own, histograms[top])
        else:
            clear(own, codes, held, filled)
    return size


@inline
def _push(
    stack: np.ndarray, place: int, number: int, start: int, end: int, depth: int, has_histograms: bool
) -> None:
    pending = stack[place]
    pending.number = number
    pending.start = start
    pending.end = end
    pending.depth = depth
    pending.has_histograms = has_histograms


@no_alloc_kernel
def _best_split(
    histograms: np.ndarray,
    binned: Binned,
    members: np.ndarray,
    features: np.ndarray,
    bits: np.ndarray,
    found: np.ndarray,
    cells: np.ndarray,
    leaf: int,
) -> Split:
    """The best split of a node on any of some features, whose histograms are filled."""
    best = Split(0.0, 0, 0, 0, False, 0)
    total, left = cells[0], cells[1]
    for feature in features:
        histogram = histograms[feature, : binned.sizes[feature]]
        bins = found[: occupied(histogram, binned.codes[:, feature], members, bits, found)]
        if feature == features[0]:  # every feature's bins add up to the same total
            for part in range(len(total)):
                total[part] = histogram[0, part]
                for code in bins:
                    total[part] += histogram[code, part]
        has_missing = histogram[0, ROWS] > 0
        for missing_left in (False, True):
            if missing_left and not has_missing:
                break
            gain, last, rows = best_cut(histogram, bins, missing_left, total, left, leaf)
            if gain > best.gain:
                high = i64(bins[last + 1]) if last + 1 < len(bins) else len(histogram)
                # Where no value was missing, one will follow the majority.
                goes_left = missing_left if has_missing else 2 * rows >= len(members)
                best = Split(gain, i64(feature), i64(bins[last]), high, goes_left, rows)
    return best


@no_alloc_kernel
def _partition(members: np.ndarray, moved: np.ndarray, codes: np.ndarray, split: Split) -> None:
    """Copy a node's members to `moved`: first those that go left, and then the others."""
    left = 0
    right = split.left_rows
    for k in range(np.uint64(len(members))):
        if k + AHEAD < len(members):
            prefetch(codes, members[k + AHEAD].row * codes.shape[1] + split.feature)
        code = codes[members[k].row, np.uint64(split.feature)]
        # The side is unpredictable. With a branch on it, growing a tree takes 12% to 28% longer.
        goes_left = (code <= split.low) & ((code > 0) | split.missing_left)
        moved[np.uint64(left if goes_left else right)] = members[k]
        left += goes_left
        right += not goes_left


@no_alloc_kernel
def _subtract(parent: np.ndarray, child: np.ndarray) -> None:
    """Leave the other child's histograms in `parent`, with exact zeros in the bins that empty."""
    features, bins, cell = parent.shape
    for feature in range(features):
        for code in range(bins):
            is_empty = parent[feature, code, ROWS] <= child[feature, code, ROWS]
            for part in range(cell):
                difference = parent[feature, code, part] - child[feature, code, part]
                parent[feature, code, part] = 0.0 if is_empty else difference


@no_alloc_kernel
def _is_mixed(members: np.ndarray) -> bool:
    for k in range(1, len(members)):
        if members[k].target != members[0].target or members[k].output != members[0].output:
            return True
    return False


@no_alloc_kernel
def _set_means(means: np.ndarray, members: np.ndarray) -> None:
    weight = 0.0
    for k in range(len(members)):
        weight += members[k].weight
        means[members[k].output] += members[k].weight * members[k].target
    for output in range(len(means)):
        means[output] /= weight

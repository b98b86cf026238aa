"""The partial tree: the part of the attribute tree that one search has opened, and what it knows there.

A slot stands for a run of sibling nodes: all the children of a node or, where those are many, a band of
them by sales. Its `gain` is its own part of an item's estimated score. Its `hope` is that plus the best
that is left below it, and minus infinity once nothing is, which prunes it.
"""

import numpy as np

from streamrec.features.catalogue import Stock
from streamrec.features.hashing import combine
from streamrec.features.tables.registry import grown
from streamrec.features.users import Users
from streamrec.jit.compiler import inline, no_alloc_kernel
from streamrec.jit.intrinsics import f32
from streamrec.jit.structs import Struct
from streamrec.ranking.model import Model
from streamrec.ranking.scoring.score import score_values
from streamrec.ranking.workspace import Workspace
from streamrec.search.estimate import (
    CONSTANT,
    FIRST_TASTE,
    POPULARITY,
    label_gain,
    log_sales,
    meet_label,
)
from streamrec.search.filters import Filter, Tests, allows, holds
from streamrec.search.summaries import Signs, may_hold
from streamrec.search.tree import LABEL, PARENT, ROOT, SALES, SIZE, START, Tree

# A slot's columns. It stands for `children[LOW:HIGH]`, which lie at LEVEL, and has opened into the slots
# `FIRST:LAST`; FIRST is 0 until then. An item's slot lies below the last level, and LOW is its node.
ABOVE, LEVEL, LOW, HIGH, FIRST, LAST, VISITS = range(7)
ENTRANCES = -1  # the level of the first slot, which stands for `entrances[LOW:HIGH]`

USED, WANTED, ROLLOUTS = range(3)  # places in `state`; WANTED is the number of slots that it takes to go on

BAND = 32  # the most slots that a slot opens into
EXHAUSTED = f32(-np.inf)
_FIRST_SLOTS = 1 << 14


class Scope(Struct):
    """What a pass of the search works on."""

    model: Model
    users: Users
    workspace: Workspace
    tree: Tree
    only: Filter
    stock: Stock
    signs: Signs
    stamp: int  # that no other pass has had


class Partial(Struct):
    slots: np.ndarray  # int32 (slots, 7)
    gain: np.ndarray  # float32 a slot
    hope: np.ndarray  # float32 a slot
    spare: np.ndarray  # float32 a slot, for the selection's own use
    state: np.ndarray  # int64
    slopes: np.ndarray  # float32: the guide's
    ahead: np.ndarray  # float32 a level: what it and the levels below it may be hoped to add
    entrances: np.ndarray  # int32: the nodes where rollouts start, the most hopeful first


def blank_partial(depth: int) -> Partial:
    """The space for one pass at a time, in a tree of so many attributes."""
    slots, (gain, hope, spare) = (
        np.empty((_FIRST_SLOTS, VISITS + 1), np.int32),
        np.empty((3, _FIRST_SLOTS), f32),
    )
    slopes, ahead = np.zeros(FIRST_TASTE + depth, f32), np.zeros(depth + 1, f32)
    return Partial(
        slots, gain, hope, spare, np.zeros(3, np.int64), slopes, ahead, np.empty(_FIRST_SLOTS, np.int32)
    )


def begin(partial: Partial) -> None:
    """Make it a partial tree of one slot, with the root as its only entrance."""
    partial.slots[0], partial.gain[0], partial.hope[0] = (-1, ENTRANCES, 0, 1, 0, 0, 0), 0, 0
    partial.state[:], partial.ahead[:], partial.entrances[0] = (1, 1, 0), 0, ROOT


def with_room(partial: Partial) -> Partial:
    """The partial tree, with more slots if `expand` wanted them."""
    if (wanted := partial.state[WANTED]) <= len(partial.hope):
        return partial
    names = "slots", "gain", "hope", "spare"
    return partial._replace(**{name: grown(getattr(partial, name), 2 * wanted) for name in names})


@inline
def _add(partial: Partial, above: int, level: int, low: int, high: int, gain: float, below: float) -> None:
    at = partial.state[USED]
    partial.state[USED] += 1
    slot = partial.slots[at]
    slot[ABOVE], slot[LEVEL], slot[LOW], slot[HIGH], slot[FIRST], slot[VISITS] = above, level, low, high, 0, 0
    partial.gain[at], partial.hope[at] = gain, gain + below


@inline
def hope_below(model: Model, tree: Tree, partial: Partial, level: int, node: int) -> float:
    """What a node's items may add from `level` down. If sales count against an item, it hopes for none."""
    slope = partial.slopes[POPULARITY]
    return partial.ahead[level] + slope * log_sales(model, tree.nodes[node, SALES] if slope > 0 else 0)


@inline
def _may_enter(tests: Tests, level: int, label: int) -> bool:
    if holds(tests.closed, label >> 1):
        return False
    return label & 1 == 1 or not holds(tests.attributes, level) or holds(tests.bands, label >> 1)


@inline
def _level_below(scope: Scope, node: int) -> int:
    return scope.model.items.attribute[scope.tree.nodes[node, LABEL] >> 1] + 1 if node != ROOT else 0


@inline
def meet_way(scope: Scope, node: int) -> bool:
    """Meet the values on the way to a node. False if the filter closes it."""
    if not may_hold(scope.signs, node):
        return False
    for level in range(_level_below(scope, node) - 1, -1, -1):
        label, node = scope.tree.nodes[node, LABEL], scope.tree.nodes[node, PARENT]
        if not _may_enter(scope.only.tests, level, label):
            return False
        meet_label(scope.workspace, label)
    return True


@inline
def way_to(scope: Scope, partial: Partial, node: int) -> tuple[int, float, np.uint64]:
    """For a node whose way is met and weighed: its children's level, the estimate, and the way's hash."""
    below, gain, token = _level_below(scope, node), partial.slopes[CONSTANT], np.uint64(0)
    for level in range(below - 1, -1, -1):
        label, node = scope.tree.nodes[node, LABEL], scope.tree.nodes[node, PARENT]
        gain += label_gain(scope.workspace, partial.slopes, level, label)
        token = combine(token, np.uint64(label))
    return below, gain, token


@inline
def _is_open(scope: Scope, level: int, node: int) -> bool:
    """Whether a pass may go down into a node. It may not if the node is one of its entrances."""
    allowed = _may_enter(scope.only.tests, level, scope.tree.nodes[node, LABEL])
    return allowed and scope.tree.marks[node] != scope.stamp and may_hold(scope.signs, node)


@no_alloc_kernel
def expand(scope: Scope, partial: Partial, slot: int, band: int) -> bool:
    """Open a slot into its allowed nodes, or into bands if they exceed `band`. False if slots are short."""
    model, users, workspace, tree, stock = scope.model, scope.users, scope.workspace, scope.tree, scope.stock
    level, low, high = partial.slots[slot, LEVEL], partial.slots[slot, LOW], partial.slots[slot, HIGH]
    nodes, state, step = tree.nodes, partial.state, 1
    state[WANTED] = state[USED] + min(high - low, band)
    if state[WANTED] > len(partial.hope):
        return False
    while step * band < high - low:
        step *= band
    partial.slots[slot, FIRST] = state[USED]
    if step == 1 and ENTRANCES < level < tree.depth:
        for child in tree.children[low:high]:
            if _is_open(scope, level, np.int64(child)):
                meet_label(workspace, nodes[child, LABEL])
        score_values(model, users, workspace)
    for at in range(low, high, step):
        node = np.int64(partial.entrances[at] if level == ENTRANCES else tree.children[at])
        label, below, gain = nodes[node, LABEL], np.int64(level), f32(0)
        if level == ENTRANCES:
            below, gain, _ = way_to(scope, partial, node)
        if step > 1:
            hope = gain + hope_below(model, tree, partial, below, node)
            _add(partial, slot, level, at, min(at + step, high), f32(0), hope)
        elif level == tree.depth:
            if tree.taken[stock.product[label]] != scope.stamp and allows(scope.only, stock, users, label):
                gain = partial.slopes[POPULARITY] * log_sales(model, nodes[node, SALES])
                _add(partial, slot, level + 1, node, node, gain, f32(0))
        elif level == ENTRANCES or _is_open(scope, level, node):
            if level != ENTRANCES:
                below, gain = below + 1, label_gain(workspace, partial.slopes, level, label)
            start, hope = nodes[node, START], hope_below(model, tree, partial, below, node)
            _add(partial, slot, below, start, start + nodes[node, SIZE], gain, hope)
    partial.slots[slot, LAST] = state[USED]
    return True


@inline
def take(scope: Scope, partial: Partial, slot: int) -> int:
    """End a rollout at an item's slot: prune it, and return its product, or -1 if a variant came first."""
    tree = scope.tree
    product = scope.stock.product[tree.nodes[partial.slots[slot, LOW], LABEL]]
    partial.hope[slot] = EXHAUSTED
    if tree.taken[product] == scope.stamp:
        return -1
    tree.taken[product] = scope.stamp
    partial.state[ROLLOUTS] += 1
    return product

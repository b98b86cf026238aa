"""Where rollouts start: at the root, and at the nodes of the values that matter most to a request.

A brand that the user loves, or that a filter asks for, may lie deep in the tree and under hundreds of
categories. Nothing above it shows the way, so the search enters at its nodes.
"""

import numpy as np

from streamrec.features.tables.registry import grown
from streamrec.jit.compiler import inline, no_alloc_kernel
from streamrec.jit.intrinsics import as_word, f32
from streamrec.ranking.model import Model
from streamrec.ranking.scoring.score import score_values
from streamrec.ranking.workspace import Workspace
from streamrec.search.estimate import row_gain
from streamrec.search.filters import Tests
from streamrec.search.partial import HIGH, Partial, Scope, hope_below, meet_way, way_to
from streamrec.search.tree import ALIKE, FIRST, MISSING, NODES, ROOT, SIZE, Tree

_NARROW = 8  # a filter replaces the root only if the catalogue has so many items for each of its nodes
_LEAST_GAIN = f32(1)  # a favourite adds at least this to an estimate, and half of what the best value adds


@inline
def _gather(tree: Tree, value: int, nodes: np.ndarray, count: int) -> int:
    """Append the nodes of a value."""
    for label in range(2 * value, 2 * value + 2):
        node = tree.alike[label - MISSING, FIRST]
        while node != ROOT:
            if tree.nodes[node, SIZE]:
                nodes[count] = node
                count += 1
            node = tree.nodes[node, ALIKE]
    return count


@inline
def _node_count(tree: Tree, value: int) -> int:
    return tree.alike[2 * value - MISSING, NODES] + tree.alike[2 * value + 1 - MISSING, NODES]


@inline
def _filtered_level(model: Model, tree: Tree, tests: Tests, most: int) -> int:
    """The deepest level where at most `most` nodes hold all that the filter allows, or -1."""
    found = -1
    for level in tests.attributes:
        count = 0
        for value in tests.bands:
            count += _node_count(tree, value) if model.items.attribute[value] == level else 0
        if count <= most and not tree.lists[level]:
            found = level
    return found


@inline
def _gather_favourites(
    model: Model, workspace: Workspace, tree: Tree, partial: Partial, above: int, nodes: np.ndarray
) -> int:
    """Fill `nodes` from the best values that the request has met, below level `above`. Returns how many.

    The rest of those values set `partial.ahead`: at each level, a rollout may hope for the best of them.
    """
    attribute, values = model.items.attribute, workspace.values.numbers[: workspace.values.count]
    ahead, least, count = partial.ahead, _LEAST_GAIN, 0
    for row in range(len(values)):
        least = max(least, row_gain(workspace, partial.slopes, attribute[values[row]], row) / f32(2))
    for row in range(len(values)):
        level = attribute[values[row]]
        gain = row_gain(workspace, partial.slopes, level, row)
        if level > above and gain >= least and count + _node_count(tree, values[row]) <= len(nodes):
            count = _gather(tree, values[row], nodes, count)
        else:
            ahead[level] = max(ahead[level], gain)
    for level in range(tree.depth - 1, -1, -1):
        ahead[level] += ahead[level + 1]
    return count


@no_alloc_kernel
def _choose(scope: Scope, partial: Partial, nodes: np.ndarray, keys: np.ndarray) -> int:
    """Write nodes that lead to every allowed item, and keys that order them. Returns how many."""
    model, workspace, tree, tests = scope.model, scope.workspace, scope.tree, scope.only.tests
    filtered = _filtered_level(model, tree, tests, min(len(nodes), model.trends.item_count // _NARROW))
    nodes[0], count = ROOT, np.int64(filtered < 0)
    for value in tests.bands:
        if model.items.attribute[value] == filtered:
            count = _gather(tree, value, nodes, count)
    room = nodes[count : count + len(nodes) // 4]
    count += _gather_favourites(model, workspace, tree, partial, max(filtered, 0), room)
    kept = 0
    for node in nodes[:count]:
        nodes[kept] = node
        kept += meet_way(scope, np.int64(node))
    score_values(model, scope.users, workspace)
    for row in range(kept):
        below, gain, token = way_to(scope, partial, np.int64(nodes[row]))
        bits = np.int64(as_word(-gain - hope_below(model, tree, partial, below, nodes[row])))
        order = bits if bits >= 0 else -(bits & 0x7FFFFFFF)  # rises with the float
        keys[row], tree.marks[nodes[row]] = order << 32 | np.int64(token >> np.uint64(32)), scope.stamp
    return kept


def choose_entrances(scope: Scope, partial: Partial, most: int) -> Partial:
    """Give a new partial tree up to `most` entrances. Ties break by the way to a node, not by its number."""
    nodes, keys = np.empty(most, np.int32), np.empty(most, np.int64)
    count = _choose(scope, partial, nodes, keys)
    if count > len(partial.entrances):
        partial = partial._replace(entrances=grown(partial.entrances, count))
    partial.slots[0, HIGH], partial.entrances[:count] = count, nodes[keys[:count].argsort()]
    return partial

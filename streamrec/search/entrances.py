"""Where rollouts start: at the root, and at the nodes of the values that matter most to a request.

A brand that the user loves, or that a filter asks for, may lie deep in the tree and under hundreds of
categories. Nothing above it shows the way, so the search enters at its nodes.
"""

import numpy as np

from streamrec.features.counters import Users
from streamrec.machine import as_word, f32, inline, lean
from streamrec.ranking.model import Model
from streamrec.ranking.request import VALUES_MET, Request
from streamrec.search.filters import Filter
from streamrec.search.guide import row_gain
from streamrec.search.partial import EXHAUSTED, PASS, Partial, hope_below, way_to
from streamrec.search.tree import ALIKE, FIRST, MISSING, NODES, ROOT, SIZE, Tree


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
def _filtered_level(model: Model, tree: Tree, only: Filter, most: int) -> int:
    """The deepest level where at most `most` nodes hold all that the filter allows, or -1."""
    found = -1
    for level in only.attributes:
        count = 0
        for value in only.bands:
            count += _node_count(tree, value) if model.items.attribute[value] == level else 0
        if count <= most and not tree.lists[level]:
            found = level
    return found


@lean
def choose_entrances(
    model: Model,
    users: Users,
    request: Request,
    tree: Tree,
    partial: Partial,
    only: Filter,
    nodes: np.ndarray,
    keys: np.ndarray,
) -> int:
    """Write nodes that lead to every allowed item, and keys that order them. Also sets `partial.ahead`."""
    attribute, ahead, met = model.items.attribute, partial.ahead, request.state[VALUES_MET]
    filtered = _filtered_level(model, tree, only, len(nodes))
    nodes[0], count = ROOT, np.int64(filtered < 0)
    for value in only.bands:
        if attribute[value] == filtered:
            count = _gather(tree, value, nodes, count)

    for level in range(len(ahead)):
        ahead[level] = 0
    highest = f32(0)
    for row in range(met):
        highest = max(highest, row_gain(request, partial.slopes, attribute[request.value_number[row]], row))
    least, room = max(highest * partial.k[2], partial.k[0]), len(nodes) // partial.k[1]
    for row in range(met):
        value = request.value_number[row]
        level, size = attribute[value], _node_count(tree, value)
        gain = row_gain(request, partial.slopes, level, row)
        if level > max(filtered, 0) and gain >= least and size <= min(room, len(nodes) - count):
            count, room = _gather(tree, value, nodes, count), room - size
        else:
            ahead[level] = max(ahead[level], partial.k[4] * gain)
    for level in range(tree.depth - 1, -1, -1):
        ahead[level] += ahead[level + 1]

    kept = 0
    for node in nodes[:count]:
        below, gain, token = way_to(model, users, request, tree, partial, only, np.int64(node))
        if gain > EXHAUSTED:
            bits = np.int64(as_word(-gain - hope_below(model, tree, partial, below, node)))
            order = bits if bits >= 0 else -(bits & 0x7FFFFFFF)
            nodes[kept], keys[kept] = node, order << 32 | np.int64(token >> np.uint64(32))
            tree.marks[node] = partial.state[PASS]
            kept += 1
    return kept

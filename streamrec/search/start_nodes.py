"""Where rollouts start: at the root, and at the nodes of the values that matter most to a visit.

A brand that the user loves, or that a condition asks for, may lie deep in the tree and under hundreds of
categories. Nothing above it shows the way, so the search also starts at its nodes.
"""

import numpy as np

from streamrec.features.tables.number_set import add_member
from streamrec.jit.compiler import inline, no_alloc_kernel
from streamrec.jit.intrinsics import as_word, f32, i64
from streamrec.ranking.scoring.score import score_values
from streamrec.search.estimate import value_gain
from streamrec.search.expansion import TreeSearch, add_way, bound_below, way_to
from streamrec.search.heapsort import sort_descending
from streamrec.search.partial import HIGH
from streamrec.search.tree import ALIKE, FIRST, MISSING, NODES, ROOT, SIZE, Tree

_NODES_AN_ITEM = 4  # the most start nodes for each item of the budget. A quarter of them may be favourites
_MOST_FAVOURITES = 1024  # nodes. A value that has more is common, and so is soon met from the root
_NARROW = 8  # a condition's nodes replace the root only if the catalogue has so many items for each of them
_LEAST_GAIN = f32(1)  # a favourite value adds at least this to an estimate, and half of what the best adds


@no_alloc_kernel
def _gather(tree: Tree, value: int, nodes: np.ndarray, count: int) -> int:
    """Append the nodes of a value. Returns the new count."""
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
def _narrowest_level(run: TreeSearch, most: int) -> int:
    """The deepest level where at most `most` nodes hold all that the segment allows, or -1."""
    attribute = run.search.space.model.items.attribute
    found = -1
    for level in run.pruning.levels:
        count = 0
        for value in run.pruning.bands:
            if attribute[value] == level:
                count += _node_count(run.tree, i64(value))
        if count <= most and not run.tree.lists[level]:
            found = level
    return found


@inline
def _gather_favourites(run: TreeSearch, above: int, count: int, most: int) -> int:
    """Append up to `most` nodes of the seeds' best values below the level `above`. Returns the new count.

    The other values set `partial.ahead`: at each level, a rollout may expect the best of them.
    """
    space = run.search.space
    attribute, values, ahead = space.model.items.attribute, space.workspace.values, space.partial.ahead
    end = count + most
    least = _LEAST_GAIN
    for row in range(space.seeds.value_count):
        least = max(least, value_gain(values, space.guide, i64(attribute[values.numbers[row]]), row) / f32(2))
    for row in range(space.seeds.value_count):
        value = i64(values.numbers[row])
        level = i64(attribute[value])
        gain = value_gain(values, space.guide, level, row)
        if level > above and gain >= least and count + _node_count(run.tree, value) <= end:
            count = _gather(run.tree, value, space.partial.start_nodes, count)
        else:
            ahead[level] = max(ahead[level], gain)
    for level in range(run.tree.depth - 1, -1, -1):
        ahead[level] += ahead[level + 1]
    return count


@no_alloc_kernel
def choose_start_nodes(run: TreeSearch) -> None:
    """Give a new partial tree nodes that lead to every wanted item, the most promising first."""
    space = run.search.space
    model, partial, nodes = space.model, space.partial, space.partial.start_nodes
    most = _NODES_AN_ITEM * run.search.plan.budget
    narrowest = _narrowest_level(run, min(most, model.trends.item_count // _NARROW))
    count = 0
    if narrowest < 0:
        nodes[0] = ROOT
        count = 1
    for value in run.pruning.bands:
        if model.items.attribute[value] == narrowest:
            count = _gather(run.tree, i64(value), nodes, count)
    count = _gather_favourites(run, max(narrowest, 0), count, min(most // 4, _MOST_FAVOURITES))
    kept = 0
    for row in range(count):
        if add_way(run, i64(nodes[row])):
            nodes[kept] = nodes[row]
            kept += 1
    score_values(model, run.search.listing.users, space.workspace)
    for row in range(kept):
        node = i64(nodes[row])
        below, gain, token = way_to(run, node)
        bits = i64(as_word(gain + bound_below(run, below, node)))
        order = bits if bits >= 0 else -(bits & 0x7FFFFFFF)  # rises with the float
        # Ties break by the way to a node, since its number depends on how the tree grew.
        partial.start_keys[row] = order << 32 | i64(token >> np.uint64(32))
        add_member(partial.is_start, node)
    sort_descending(partial.start_keys, nodes, kept)
    partial.slots[0, HIGH] = kept

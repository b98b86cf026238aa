"""Opening the tree, for both kinds of MCTS: which nodes the rules let in, and what each promises."""

from typing import NamedTuple

import numpy as np

from streamrec.features.families.value_cache import add_value, value_row
from streamrec.features.hashing import combine
from streamrec.features.tables.number_set import add_member, clear_members, is_member
from streamrec.jit.compiler import inline, no_alloc_kernel
from streamrec.jit.intrinsics import f32, i64, prefetch
from streamrec.ranking.scoring.score import score_values
from streamrec.search.estimate import CONSTANT, POPULARITY, log_sales, value_gain
from streamrec.search.filters import holds
from streamrec.search.partial import EXHAUSTED, FIRST, HIGH, LAST, LEVEL, LOW, START_LEVEL, add_slot
from streamrec.search.pool import close, is_open, is_wanted
from streamrec.search.rules import product_of
from streamrec.search.space import Search
from streamrec.search.summaries import NodeSummaries, Pruning
from streamrec.search.tree import LABEL, MISSING, PARENT, ROOT, SALES, SIZE, START, Tree


class TreeSearch(NamedTuple):
    """One run of MCTS, over one segment of the rules."""

    search: Search
    tree: Tree
    summaries: NodeSummaries
    pruning: Pruning
    segment: int


@no_alloc_kernel
def begin_tree(run: TreeSearch) -> None:
    """Make a partial tree of one slot, which starts at the root. Close the nodes that the rules exclude."""
    partial, pool, summaries = run.search.space.partial, run.search.space.pool, run.summaries
    partial.size = 0
    partial.rollouts = 0
    partial.start_nodes[0] = ROOT
    clear_members(partial.is_start)
    add_slot(partial, -1, START_LEVEL, 0, 1, f32(0), f32(0))
    for level in range(len(partial.ahead)):
        partial.ahead[level] = 0

    barred = pool.barred_values[: pool.barred_count]
    clear_members(partial.closed_values)
    for value in run.pruning.closed:
        add_member(partial.closed_values, i64(value))
    for value in barred:
        if summaries.label_of[value] >= 0:
            add_member(partial.closed_values, i64(summaries.label_of[value]))
    for row in range(len(run.pruning.columns)):
        column, mask = run.pruning.columns[row], run.pruning.masks[row]
        unbarred = partial.bucket_sizes
        for bucket in range(summaries.bucket_sizes.shape[1]):
            unbarred[bucket] = summaries.bucket_sizes[column, bucket]
        for value in barred:
            if run.search.listing.rules.stock.column[value] == column:
                unbarred[summaries.bucket_of[value]] -= 1
                if unbarred[summaries.bucket_of[value]] == 0:
                    mask &= ~(np.uint64(1) << np.uint64(summaries.bucket_of[value]))
        partial.masks[row] = mask


@no_alloc_kernel
def _may_enter(run: TreeSearch, level: int, node: int) -> bool:
    """Whether a node, whose label is a value of the attribute at `level`, can hold a wanted item."""
    partial, pruning = run.search.space.partial, run.pruning
    label = i64(run.tree.nodes[node, LABEL])
    if label != MISSING and is_member(partial.closed_values, label >> 1):
        return False
    has_other_values = label & 1 == 1
    if not has_other_values and holds(pruning.levels, level) and not holds(pruning.bands, label >> 1):
        return False
    for row in range(len(pruning.columns)):
        if not run.summaries.words[pruning.columns[row], node] & partial.masks[row]:
            return False
    return True


@inline
def _add_label(run: TreeSearch, node: int) -> None:
    """Note a node's value in the workspace, for `score_values`."""
    label = i64(run.tree.nodes[node, LABEL])
    if label != MISSING:
        add_value(run.search.space.workspace.values, label >> 1)


@no_alloc_kernel
def _label_gain(run: TreeSearch, level: int, node: int) -> float:
    """What a node's value adds to the estimate, once it is scored."""
    space, label = run.search.space, i64(run.tree.nodes[node, LABEL])
    if label == MISSING:
        return f32(0)
    return value_gain(
        space.workspace.values, space.guide, level, value_row(space.workspace.values, label >> 1)
    )


@no_alloc_kernel
def bound_below(run: TreeSearch, level: int, node: int) -> float:
    """The most that a node's items are expected to add from `level` down.

    A node knows the highest sales under it. Where sales count against an item, the best has none.
    """
    space = run.search.space
    slope = space.guide.slopes[POPULARITY]
    sales = run.tree.nodes[node, SALES] if slope > 0 else 0
    return space.partial.ahead[level] + slope * log_sales(space.model, sales)


@inline
def _level_below(run: TreeSearch, node: int) -> int:
    """The level of the children of a start node."""
    if node == ROOT:
        return 0
    return run.search.space.model.items.attribute[run.tree.nodes[node, LABEL] >> 1] + 1


@no_alloc_kernel
def add_way(run: TreeSearch, node: int) -> bool:
    """Note the values on the way to a start node in the workspace. False if the rules close that way."""
    for level in range(_level_below(run, node) - 1, -1, -1):
        if not _may_enter(run, level, node):
            return False
        _add_label(run, node)
        node = i64(run.tree.nodes[node, PARENT])
    return True


@no_alloc_kernel
def way_to(run: TreeSearch, node: int) -> tuple[int, float, np.uint64]:
    """For a start node whose way is scored: its children's level, its estimate, and a hash of its way."""
    below = _level_below(run, node)
    gain = run.search.space.guide.slopes[CONSTANT]
    token = np.uint64(0)
    for level in range(below - 1, -1, -1):
        gain += _label_gain(run, level, node)
        token = combine(token, np.uint64(run.tree.nodes[node, LABEL]))
        node = i64(run.tree.nodes[node, PARENT])
    return below, gain, token


@no_alloc_kernel
def expand(run: TreeSearch, slot: int, band: int) -> None:
    """Open a slot into those of its nodes that the rules let in, or into bands if they exceed `band`."""
    space, tree, listing = run.search.space, run.tree, run.search.listing
    partial, nodes = space.partial, tree.nodes
    level = i64(partial.slots[slot, LEVEL])
    low, high = i64(partial.slots[slot, LOW]), i64(partial.slots[slot, HIGH])
    first = partial.size
    step = 1
    while step * band < high - low:
        step *= band
    if level != START_LEVEL:  # the nodes are strewn over the tree, so their waits for memory should overlap
        for at in range(low, high, step):
            prefetch(nodes, tree.children[at] * nodes.shape[1])
            prefetch(partial.is_start.added_in, tree.children[at])
    if level == tree.depth and step == 1:
        for at in range(low, high):
            item = nodes[tree.children[at], LABEL]
            prefetch(listing.rules.stock.product, item)
            prefetch(listing.rules.stock.listed, item)
            prefetch(space.pool.closed.added_in, item)
    for at in range(low, high, step):
        node = i64(partial.start_nodes[at] if level == START_LEVEL else tree.children[at])
        below, gain = level, f32(0)
        if level == START_LEVEL:
            below, gain, _ = way_to(run, node)
        if step > 1:  # the first node of a band is its best
            add_slot(
                partial, slot, level, at, min(at + step, high), f32(0), gain + bound_below(run, below, node)
            )
        elif level == START_LEVEL:
            start = i64(nodes[node, START])
            add_slot(
                partial, slot, below, start, start + nodes[node, SIZE], gain, bound_below(run, below, node)
            )
        elif level == tree.depth:
            item = i64(nodes[node, LABEL])
            if is_wanted(listing, item, run.segment) and is_open(listing, product_of(listing.rules, item)):
                gain = space.guide.slopes[POPULARITY] * log_sales(space.model, nodes[node, SALES])
                add_slot(partial, slot, level + 1, node, node, gain, f32(0))
        elif not is_member(partial.is_start, node) and _may_enter(run, level, node):
            _add_label(run, node)
            add_slot(partial, slot, level + 1, node, node, f32(0), bound_below(run, level + 1, node))
    if step == 1 and START_LEVEL < level < tree.depth:
        # The new values are scored together, so that their waits for memory overlap. Until then, the slots
        # held their nodes.
        score_values(space.model, listing.users, space.workspace)
        for child in range(first, partial.size):
            node = i64(partial.slots[child, LOW])
            partial.slots[child, LOW] = nodes[node, START]
            partial.slots[child, HIGH] = nodes[node, START] + nodes[node, SIZE]
            partial.gain[child] = _label_gain(run, level, node)
            partial.bound[child] += partial.gain[child]
    partial.slots[slot, FIRST] = first
    partial.slots[slot, LAST] = partial.size


@no_alloc_kernel
def take(run: TreeSearch, slot: int) -> int:
    """End a rollout at an item's slot: prune it, and return its product, or -1 if a variant came first."""
    partial, pool = run.search.space.partial, run.search.space.pool
    product = product_of(run.search.listing.rules, run.tree.nodes[partial.slots[slot, LOW], LABEL])
    partial.bound[slot] = EXHAUSTED
    if is_member(pool.closed, product):
        return -1
    close(pool, product)
    partial.rollouts += 1
    return product

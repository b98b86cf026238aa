"""The published MCTS (section 4 of the paper): UCT over mean scores, and random rollouts, one at a time."""

import numpy as np

from streamrec.features.hashing import combine
from streamrec.jit.compiler import inline, no_alloc_kernel
from streamrec.jit.intrinsics import i64
from streamrec.search.expansion import TreeSearch, begin_tree, expand, take
from streamrec.search.partial import ABOVE, BAND, EXHAUSTED, FIRST, LAST, LEVEL, VISITS, PartialTree
from streamrec.search.sources import is_worth_drawing
from streamrec.search.space import score_batch

_ROOT_SLOT = 1  # that of the only start node


@inline
def _select(partial: PartialTree, slot: int, reach: float, draw: np.uint64) -> int:
    """A random child that was never visited, or else the best by equation 9; 0 if none is left."""
    slots = partial.slots
    log_visits = np.log(max(slots[slot, VISITS], 1))
    chosen = 0
    best = -np.inf
    unvisited = np.uint64(0)
    for child in range(slots[slot, FIRST], slots[slot, LAST]):
        if partial.bound[child] == EXHAUSTED:
            continue
        if not slots[child, VISITS]:
            unvisited += np.uint64(1)
            if combine(draw, np.uint64(child)) % unvisited == 0:
                chosen, best = child, np.inf
            continue
        ucb = partial.mean[child] + reach * np.sqrt(2 * log_visits / slots[child, VISITS])
        if ucb > best:
            chosen, best = child, ucb
    return chosen


@inline
def _back_up(partial: PartialTree, slot: int, score: float) -> None:
    """Count a score from the root down to the first slot without a visit, which thus joins the tree."""
    slots, mean = partial.slots, partial.mean
    while slot >= 0:
        if slot <= _ROOT_SLOT or slots[slots[slot, ABOVE], VISITS]:
            slots[slot, VISITS] += 1
            if slots[slot, VISITS] == 1:
                mean[slot] = score
            else:
                mean[slot] += (score - mean[slot]) / slots[slot, VISITS]
        slot = i64(slots[slot, ABOVE])


@no_alloc_kernel
def search_as_published(run: TreeSearch, budget: int) -> None:
    """Choose and score one item after another.

    λ is meant for values from 0 to 1, so it is scaled by the span of the scores so far.
    """
    search, space, partial = run.search, run.search.space, run.search.space.partial
    begin_tree(run)
    seed = combine(space.model.recipe.seed, space.workspace.visit.recent[0])
    lowest = np.inf
    highest = -np.inf
    slot = 0
    while partial.bound[0] > EXHAUSTED and is_worth_drawing(search, np.inf, run.segment, budget):
        level = partial.slots[slot, LEVEL]
        if level > run.tree.depth:
            space.batch[0] = take(run, slot)
            if space.batch[0] >= 0:
                score = score_batch(search, 1)
                lowest = min(lowest, score)
                highest = max(highest, score)
                _back_up(partial, slot, score)
            slot = 0
        elif partial.slots[slot, FIRST]:
            reach = 2 * search.plan.exploration * max(highest - lowest, 0)
            child = _select(partial, slot, reach, combine(seed, partial.rollouts))
            if not child:
                partial.bound[slot] = EXHAUSTED
            slot = child
        else:
            # The paper's levels have no bands.
            expand(run, slot, BAND if level == run.tree.depth else len(run.tree.nodes))

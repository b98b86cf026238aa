"""The published MCTS (section 4 of the paper): UCT over mean scores, and random rollouts, one at a time."""

import numpy as np

from streamrec.features.hashing import combine
from streamrec.jit.compiler import inline, no_alloc_kernel
from streamrec.ranking.scoring.score import score_items
from streamrec.search.partial import (
    ABOVE,
    BAND,
    EXHAUSTED,
    FIRST,
    LAST,
    LEVEL,
    ROLLOUTS,
    VISITS,
    Partial,
    Scope,
    expand,
    take,
)

_ROOT_SLOT = 1  # the only entrance


@inline
def _select(partial: Partial, means: np.ndarray, slot: int, reach: float, draw: np.uint64) -> int:
    """A random child that was never visited, or else the best by equation 9; 0 if none is left."""
    slots, chosen, best, unvisited = partial.slots, 0, -np.inf, np.uint64(0)
    log_visits = np.log(max(slots[slot, VISITS], 1))
    for child in range(slots[slot, FIRST], slots[slot, LAST]):
        if partial.hope[child] == EXHAUSTED:
            continue
        if not slots[child, VISITS]:
            unvisited += np.uint64(1)
            if combine(draw, np.uint64(child)) % unvisited == 0:
                chosen, best = child, np.inf
            continue
        bound = means[child] + reach * np.sqrt(2 * log_visits / slots[child, VISITS])
        if bound > best:
            chosen, best = child, bound
    return chosen


@inline
def _back_up(partial: Partial, means: np.ndarray, slot: int, score: float) -> None:
    """Count a score from the root down to the first slot without a visit, which thus joins the tree."""
    slots = partial.slots
    while slot >= 0:
        if slot <= _ROOT_SLOT or slots[slots[slot, ABOVE], VISITS]:
            visits = slots[slot, VISITS] = slots[slot, VISITS] + 1
            means[slot] = score if visits == 1 else means[slot] + (score - means[slot]) / visits
        slot = slots[slot, ABOVE]


@no_alloc_kernel
def play(
    scope: Scope,
    partial: Partial,
    exploration: float,
    span: np.ndarray,
    items: np.ndarray,
    scores: np.ndarray,
) -> int:
    """Choose and score the next items. Returns how many: fewer if items or slots ran out.

    λ is meant for values from 0 to 1, so it is scaled by `span`, the lowest and highest score so far.
    """
    count = slot = 0
    means, seed = partial.spare, combine(scope.model.recipe.seed, scope.workspace.visit.recent[0])
    while count < len(items) and partial.hope[0] > EXHAUSTED:
        level = partial.slots[slot, LEVEL]
        if level > scope.tree.depth:
            items[count] = take(scope, partial, slot)
            if items[count] < 0:
                slot = 0
                continue
            score_items(
                scope.model, scope.users, scope.workspace, items[count : count + 1], scores[count : count + 1]
            )
            span[0], span[1] = min(span[0], scores[count]), max(span[1], scores[count])
            _back_up(partial, means, slot, scores[count])
            count, slot = count + 1, 0
        elif partial.slots[slot, FIRST]:
            draw = combine(seed, partial.state[ROLLOUTS])
            child = _select(partial, means, slot, 2 * exploration * max(span[1] - span[0], 0), draw)
            if not child:
                partial.hope[slot] = EXHAUSTED
            slot = child
        else:
            # The paper's levels have no bands.
            band = BAND if level == scope.tree.depth else len(scope.tree.nodes)
            if not expand(scope, partial, slot, band):
                break
    return count

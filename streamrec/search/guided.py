"""The default MCTS: UCT over each slot's bound, greedy rollouts, and a backup of each estimate's error."""

import numpy as np

from streamrec.jit.compiler import inline, no_alloc_kernel
from streamrec.jit.intrinsics import f32, i64, log2
from streamrec.search.expansion import TreeSearch, expand, take
from streamrec.search.partial import ABOVE, BAND, EXHAUSTED, FIRST, LAST, LEVEL, VISITS, PartialTree

# The expansion budget: how many slots a search may have opened and still backtrack from a weak one.
_FIRST_EXPANSIONS = 512
_EXPANSIONS_A_ROLLOUT = 16
_SLACK = f32(0.3)  # how far a slot may fall behind a sibling before rollouts leave it
_TRUST = f32(4)  # in the backup, an estimate weighs as much as this many scores
_TWO_LN_TWO = f32(2 * np.log(2))


@inline
def _select(partial: PartialTree, slot: int, exploration: float) -> tuple[int, float]:
    """Return the child with the highest UCB, and its lead over the second. Renew the slot's bound.

    This is the paper's equation 9, with a child's bound in the place of its mean score.
    """
    slots = partial.slots
    reach = f32(2 * exploration) * np.sqrt(_TWO_LN_TWO * log2(f32(slots[slot, VISITS] + 1)))
    chosen = 0
    best = second = highest_bound = EXHAUSTED
    for child in range(np.uint64(slots[slot, FIRST]), np.uint64(slots[slot, LAST])):
        bound = partial.bound[child]
        visits = slots[child, VISITS]  # and the estimate counts as one more
        ucb = bound + (reach / np.sqrt(f32(visits + 1)) if visits else reach)
        second = max(second, min(ucb, best))
        highest_bound = max(highest_bound, bound)
        if ucb > best:
            chosen, best = i64(child), ucb
    partial.bound[slot] = partial.gain[slot] + highest_bound
    return chosen, best - second


@no_alloc_kernel
def roll_out(run: TreeSearch, most: int) -> int:
    """Write up to `most` more products to `space.batch`, and note their slots. Returns how many.

    A rollout does not start again from the top. It climbs only past the slots whose bound has sunk below
    their floor, which is where some other choice has become clearly better.
    """
    partial, products = run.search.space.partial, run.search.space.batch
    slots, bound, floor = partial.slots, partial.bound, partial.floor
    floor[0] = EXHAUSTED
    count = 0
    slot = 0
    is_climbing = False
    while slot >= 0:
        if slots[slot, LEVEL] > run.tree.depth:
            product = take(run, slot)
            if product >= 0:
                products[count] = product
                partial.ends[count] = slot
                count += 1
            slot = i64(slots[slot, ABOVE])
            is_climbing = True
            continue
        if not slots[slot, FIRST]:
            expand(run, slot, BAND)
        child, lead = _select(partial, slot, run.search.plan.exploration)
        # To expand is cheaper than to score, so backtrack from a weak slot while the expansion budget lasts.
        may_leave = is_climbing or partial.size < _FIRST_EXPANSIONS + _EXPANSIONS_A_ROLLOUT * partial.rollouts
        if count == most or bound[slot] == EXHAUSTED or (may_leave and bound[slot] < floor[slot]):
            slot = i64(slots[slot, ABOVE])
        else:
            inherited = min(floor[slot] - partial.gain[slot], bound[child] - _SLACK / f32(3))
            floor[child] = max(inherited, bound[child] - lead - _SLACK)
            slot = child
            is_climbing = False
    return count


@no_alloc_kernel
def back_up(partial: PartialTree, scores: np.ndarray) -> None:
    """Share the error of each rollout's estimate among the slots above its item.

    The more a slot was visited, the less it moves.
    """
    slots, gain, bound = partial.slots, partial.gain, partial.bound
    for row in range(len(scores)):
        error = scores[row]
        slot = i64(partial.ends[row])
        while slot >= 0:
            error -= gain[slot]
            slot = i64(slots[slot, ABOVE])
        # The first slot takes the mean error, which orders nothing.
        common = error / f32(slots[0, VISITS] + 1)
        gain[0] += common
        error -= common
        child = i64(partial.ends[row])
        while child > 0:
            slot = i64(slots[child, ABOVE])
            slots[slot, VISITS] += 1
            shift = error / (f32(slots[slot, VISITS]) + _TRUST) if slot else f32(0)
            gain[slot] += shift
            error -= shift
            # This may leave a bound too high, which the next selection there corrects.
            bound[slot] = max(bound[slot] + shift, gain[slot] + bound[child])
            child = slot

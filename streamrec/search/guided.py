"""The default MCTS: UCT over each slot's hope, greedy rollouts, and a backup of each estimate's error."""

import numpy as np

from streamrec.jit.compiler import inline, no_alloc_kernel
from streamrec.jit.intrinsics import f32, i64, log2
from streamrec.search.partial import (
    ABOVE,
    BAND,
    EXHAUSTED,
    FIRST,
    LAST,
    LEVEL,
    ROLLOUTS,
    USED,
    VISITS,
    Partial,
    Scope,
    expand,
    take,
)

_LOOKS, _FIRST_LOOKS = 16, 512  # the slots that may be opened just to look: for each rollout, and at first
_SLACK = f32(0.3)  # how far a slot may fall behind a sibling before rollouts leave it
_TRUST = f32(4)  # in the backup, an estimate weighs as much as this many scores
_TWO_LN_TWO = f32(2 * np.log(2))


@inline
def _select(partial: Partial, slot: int, exploration: float) -> tuple[int, float]:
    """The best child by equation 9, with its hope as its value, and by how much. Renews the slot's hope."""
    slots, chosen = partial.slots, 0
    reach = f32(2 * exploration) * np.sqrt(_TWO_LN_TWO * log2(f32(slots[slot, VISITS] + 1)))
    best = second = highest = EXHAUSTED
    for child in range(np.uint64(slots[slot, FIRST]), np.uint64(slots[slot, LAST])):
        hope = partial.hope[child]
        visits = slots[child, VISITS]  # and the estimate counts as one more
        bound = hope + (reach / np.sqrt(f32(visits + 1)) if visits else reach)
        second, highest = max(second, min(bound, best)), max(highest, hope)
        chosen, best = i64(child) if bound > best else chosen, max(best, bound)
    partial.hope[slot] = partial.gain[slot] + highest
    return chosen, best - second


@no_alloc_kernel
def roll_out(scope: Scope, partial: Partial, exploration: float, items: np.ndarray, ends: np.ndarray) -> int:
    """Choose the next products, and note their slots. Returns how many: fewer if items or slots ran out.

    A rollout does not start again from the top. It climbs only past the slots whose hope has sunk below
    their floor, which is where some other choice has become clearly better.
    """
    slots, hope, floor, state = partial.slots, partial.hope, partial.spare, partial.state
    count = slot = 0
    floor[0], climbing = EXHAUSTED, False
    while slot >= 0:
        if slots[slot, LEVEL] > scope.tree.depth:
            items[count], ends[count] = take(scope, partial, slot), slot
            count, slot, climbing = count + (items[count] >= 0), i64(slots[slot, ABOVE]), True
            continue
        if not slots[slot, FIRST] and not expand(scope, partial, slot, BAND):
            break
        child, lead = _select(partial, slot, exploration)
        # Looking is cheaper than scoring, so a slot that disappoints on opening is left, while looks remain.
        may_leave = climbing or state[USED] < _LOOKS * state[ROLLOUTS] + _FIRST_LOOKS
        if count == len(items) or hope[slot] == EXHAUSTED or (may_leave and hope[slot] < floor[slot]):
            slot = i64(slots[slot, ABOVE])
        else:
            inherited = min(floor[slot] - partial.gain[slot], hope[child] - _SLACK / f32(3))
            floor[child] = max(inherited, hope[child] - lead - _SLACK)
            slot, climbing = child, False
    return count


@no_alloc_kernel
def back_up(partial: Partial, ends: np.ndarray, scores: np.ndarray) -> None:
    """Share each estimate's error among the slots above its item: the more visited, the less a slot moves."""
    slots, gain, hope = partial.slots, partial.gain, partial.hope
    for row in range(len(ends)):
        slot, error = np.int64(ends[row]), scores[row]
        while slot >= 0:
            error -= gain[slot]
            slot = slots[slot, ABOVE]
        # The first slot takes the mean error, which orders nothing.
        common = error / f32(slots[0, VISITS] + 1)
        gain[0], error, child = gain[0] + common, error - common, np.int64(ends[row])
        while child > 0:
            slot = i64(slots[child, ABOVE])
            slots[slot, VISITS] += 1
            shift = error / (f32(slots[slot, VISITS]) + _TRUST) if slot else f32(0)
            gain[slot], error = gain[slot] + shift, error - shift
            # This may leave a hope too high, which the next selection there corrects.
            hope[slot], child = max(hope[slot] + shift, gain[slot] + hope[child]), slot

"""The course of a visit: where the last item leads, and which way the user has been going.

Others mostly go from a to b, and seldom back. A user who goes against that stream tends to go on doing so.
"""

import numpy as np

from streamrec.features.arena import LENGTH, START
from streamrec.features.covisits import NEXT, SLOT, Followers, slot_of
from streamrec.jit.intrinsics import as_float, f32, inline, inner, log2
from streamrec.ranking.scoring import layout as m
from streamrec.ranking.scoring.request import BRIDGES, FORWARDS, LAST, PREDICTABLE, Request

_STEPS = 7  # the user's latest, from item to item
_LEAST_SHARE = f32(0.02)  # of what comes after the last item, for a follower to be a bridge to others


@inline
def _next_share(followers: Followers, first: int, second: int) -> float:
    """Of a thousand times that `first` was followed, how often by `second`."""
    words, heads = followers.tables.words, followers.tables.heads
    if not heads[first, LENGTH]:
        return f32(0)
    at = slot_of(heads[first, START], heads[first, LENGTH], second)
    count = as_float(words[at + NEXT] & -np.int32(words[at] == second + 1))
    return f32(1000) * count / (followers.totals[first, NEXT] + f32(2))


@inner
def trace_course(followers: Followers, request: Request) -> None:
    """Sum up the user's latest steps, and list the last item's strongest followers as bridges."""
    forwards = predictable = f32(0)
    total = weight = f32(1)
    for age in range(_STEPS):
        later, earlier = np.int64(request.recent[age]), np.int64(request.recent[age + 1])
        if earlier >= 0 and earlier != later:
            there, back = _next_share(followers, earlier, later), _next_share(followers, later, earlier)
            forwards += weight * log2((there + f32(3)) / (back + f32(3)))
            predictable += weight * (log2(f32(1) + there) - f32(4))
            total += weight
        weight *= f32(0.8)
    request.course[FORWARDS] = f32(2) * forwards / total
    request.course[PREDICTABLE] = f32(2) * predictable / total

    words, heads, last = followers.tables.words, followers.tables.heads, request.state[LAST]
    whole = followers.totals[last, NEXT] + f32(2)
    for at in range(heads[last, START], heads[last, START] + heads[last, LENGTH], SLOT):
        count, place = as_float(words[at + NEXT]), request.state[BRIDGES]
        if count > _LEAST_SHARE * whole and place < len(request.bridges):
            request.bridges[place], request.bridge_shares[place] = words[at] - 1, count / whole
            request.state[BRIDGES] += 1


@inner
def fill_course(followers: Followers, request: Request, batch: np.ndarray) -> None:
    """Fill the batch's inputs from AFTER_LAST to PREDICTABLE, in their final form, after `trace_course`."""
    inputs, last, forwards = request.inputs, request.state[LAST], request.course[FORWARDS]
    for row in range(len(batch)):
        item, bridged = np.int64(batch[row]), f32(0)
        for place in range(request.state[BRIDGES]):
            bridge = np.int64(request.bridges[place])
            bridged += request.bridge_shares[place] * _next_share(followers, bridge, item)
        after = log2(f32(1) + _next_share(followers, last, item))
        before = log2(f32(1) + _next_share(followers, item, last))
        inputs[row, m.AFTER_LAST], inputs[row, m.BEFORE_LAST] = after, before
        inputs[row, m.TWO_STEPS] = log2(f32(1) + bridged)
        inputs[row, m.ON_COURSE] = f32(0.05) * forwards * (after - before)
        inputs[row, m.FORWARDS], inputs[row, m.PREDICTABLE] = forwards, request.course[PREDICTABLE]

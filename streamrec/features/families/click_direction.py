"""The course of a visit: where the last item leads, and which way the user has been going.

Others mostly go from a to b, and seldom back. A user who goes against that stream tends to go on doing so.
"""

import numpy as np

from streamrec.features.families.covisits import NEXT_DOUBT, NEXT_SCALE, after_last
from streamrec.features.families.declaration import Family
from streamrec.features.families.request import BRIDGES, LAST, Request
from streamrec.features.tables.arena import LENGTH, START
from streamrec.features.tables.pair_counts import (
    NEAR,
    NEXT,
    WAYS,
    Pairs,
    bucket_of,
    count_at,
    fetch_pair,
    pair_count,
    way_at,
    way_of,
)
from streamrec.jit.compiler import inline, inner
from streamrec.jit.intrinsics import as_float, f32, log2

_STEPS = 7  # the user's latest, from item to item
_LEAST_SHARE = f32(0.02)  # of what comes after the last item, for a follower to be a bridge to others
_STEP_FADE, _STEP_DOUBT, _USUAL_STEP, _COURSE_SCALE = f32(0.8), f32(3), f32(4), f32(0.05)

DIRECTION = Family("followers")
AFTER_LAST = DIRECTION.input("comes after the last item", after_last, is_count=False)
BEFORE_LAST = DIRECTION.input("comes before the last item", after_last, is_count=False)
TWO_STEPS = DIRECTION.input("comes two steps after the last item", after_last)
ON_COURSE = DIRECTION.input("lies on the user's course", after_last, is_count=False)
FORWARDS = DIRECTION.input("user goes forwards", is_count=False)
PREDICTABLE = DIRECTION.input("user's steps are common", is_count=False)


@inline
def _next_share(covisits: Pairs, first: int, second: int) -> float:
    """Of a thousand times that `first` was followed, how often by `second`."""
    return (
        NEXT_SCALE * pair_count(covisits, first, second, NEXT) / (covisits.totals[first, NEXT] + NEXT_DOUBT)
    )


@inner
def trace_course(covisits: Pairs, request: Request, first: int) -> None:
    """Sum up the user's latest steps, and list the last item's strongest followers as bridges."""
    forwards = predictable = f32(0)
    total = weight = f32(1)
    for age in range(_STEPS):
        later, earlier = np.int64(request.recent[age]), np.int64(request.recent[age + 1])
        if earlier >= 0 and earlier != later:
            there, back = _next_share(covisits, earlier, later), _next_share(covisits, later, earlier)
            forwards += weight * log2((there + _STEP_DOUBT) / (back + _STEP_DOUBT))
            predictable += weight * (log2(f32(1) + there) - _USUAL_STEP)
            total += weight
        weight *= _STEP_FADE
    request.common[first + FORWARDS] = f32(2) * forwards / total
    request.common[first + PREDICTABLE] = f32(2) * predictable / total

    words, heads, last = covisits.tables.words, covisits.tables.heads, request.state[LAST]
    whole, bridges, shares = covisits.totals[last, NEXT] + NEXT_DOUBT, request.bridges, request.bridge_shares
    count, floor = 0, _LEAST_SHARE * whole
    for way in range(heads[last, LENGTH] // 4):
        at = way_at(heads[last, START], way)
        times = as_float(words[at + NEXT * WAYS])
        if times > floor:
            count = min(count + 1, len(bridges))
            place = count - 1
            while place and shares[place - 1] < times:
                bridges[place], shares[place] = bridges[place - 1], shares[place - 1]
                place -= 1
            bridges[place], shares[place] = words[at] - 1, times
            floor = shares[count - 1] if count == len(bridges) else floor
    for place in range(count):
        shares[place] *= NEXT_SCALE / (whole * (covisits.totals[bridges[place], NEXT] + NEXT_DOUBT))
    request.state[BRIDGES] = count


@inner
def fill_course(covisits: Pairs, request: Request, batch: np.ndarray, first: int) -> None:
    last, words, heads = request.state[LAST], covisits.tables.words, covisits.tables.heads
    for item in batch:
        fetch_pair(covisits, item, last)
    for place in range(request.state[BRIDGES]):
        bridge, share = request.bridges[place], request.bridge_shares[place]
        start, length = heads[bridge, START], heads[bridge, LENGTH]
        for row in range(len(batch) if length else 0):
            at, mask = way_of(words, bucket_of(start, length, batch[row]), batch[row])
            request.inputs[row, first + TWO_STEPS] += share * count_at(words, at, mask, NEXT)
    for row in range(len(batch)):
        item, inputs = np.int64(batch[row]), request.inputs[row, first:]
        if not covisits.totals[item, NEAR]:
            continue
        after = inputs[AFTER_LAST] = log2(f32(1) + _next_share(covisits, last, item))
        before = inputs[BEFORE_LAST] = log2(f32(1) + _next_share(covisits, item, last))
        inputs[ON_COURSE] = _COURSE_SCALE * inputs[FORWARDS] * (after - before)

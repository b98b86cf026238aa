"""The course of a visit: where the last item leads, and which way the user has been going.

Others mostly go from a to b, and seldom back. A user who goes against that stream tends to go on doing so.
These inputs read the co-visits' count NEXT, and store nothing of their own.
"""

import numpy as np

from streamrec.features.families.batch import ItemBatch
from streamrec.features.families.covisits import NEXT_SCALE, NEXT_SHRINKAGE, after_last
from streamrec.features.families.declaration import Family, Signal
from streamrec.features.families.visit import VisitState
from streamrec.features.tables.arena import LENGTH, START
from streamrec.features.tables.buckets import NEAR, NEXT, WAYS, code_in, count_at, count_in, decoded, way_of
from streamrec.features.tables.pair_counts import (
    Pairs,
    bucket_of,
    buckets_of,
    fetch_pair,
    pair_count,
)
from streamrec.jit.compiler import inline, no_alloc_kernel
from streamrec.jit.intrinsics import f32, log2
from streamrec.jit.structs import Scalar, Struct

_MOVES = 7  # the user's latest moves from item to item that count
_MOVE_FADE = f32(0.8)  # the weight of each move against the one after it
_MOVE_SHRINKAGE = f32(3)  # added to a move's shares in both directions, so that a rare move has no direction
_USUAL_MOVE = f32(4)  # the logarithm of the share of a move that is neither common nor rare
_COURSE_SCALE = f32(0.05)
_MOST_BRIDGES = 16
_FETCHED = 16  # of a batch's items, whose pairs with the bridges are asked for ahead of their use
_LEAST_SHARE = f32(0.02)  # of what comes after the last item, for a follower to be a bridge

DIRECTION = Family(Signal.FOLLOWERS)
AFTER_LAST = DIRECTION.input("comes after the last item", after_last, is_count=False)
BEFORE_LAST = DIRECTION.input("comes before the last item", after_last, is_count=False)
TWO_STEPS = DIRECTION.input("comes two steps after the last item", after_last)
ON_COURSE = DIRECTION.input("lies on the user's course", after_last, is_count=False)
FORWARDS = DIRECTION.input("user goes forwards", is_count=False)
PREDICTABLE = DIRECTION.input("user's steps are common", is_count=False)


class DirectionScratch(Struct):
    """The bridges: the last item's strongest followers, through which it leads to items two steps on."""

    bridges: np.ndarray  # int32, strongest first
    weights: np.ndarray  # float32 a bridge: what a count in its table adds to the input TWO_STEPS
    bridge_count = Scalar()


def new_direction_scratch() -> DirectionScratch:
    return DirectionScratch(np.zeros(_MOST_BRIDGES, np.int32), np.zeros(_MOST_BRIDGES, np.float32))


@inline
def _next_share(covisits: Pairs, first: int, second: int) -> float:
    """Of a thousand times that `first` was followed, how often by `second`."""
    followed = covisits.totals[first, NEXT] + NEXT_SHRINKAGE
    return NEXT_SCALE * pair_count(covisits, first, second, NEXT) / followed


@inline
def _describe_moves(covisits: Pairs, recent: np.ndarray, inputs: np.ndarray) -> None:
    """Fill the two inputs that are the same for every item: weighted means over the user's latest moves."""
    forwards = predictable = f32(0)
    weight = f32(1)
    total_weight = f32(1)  # as if there were one more move, which says nothing
    for age in range(_MOVES):
        later, earlier = np.int64(recent[age]), np.int64(recent[age + 1])
        if earlier >= 0 and earlier != later:
            there = _next_share(covisits, earlier, later)
            back = _next_share(covisits, later, earlier)
            forwards += weight * log2((there + _MOVE_SHRINKAGE) / (back + _MOVE_SHRINKAGE))
            predictable += weight * (log2(f32(1) + there) - _USUAL_MOVE)
            total_weight += weight
        weight *= _MOVE_FADE
    inputs[FORWARDS] = f32(2) * forwards / total_weight
    inputs[PREDICTABLE] = f32(2) * predictable / total_weight


@inline
def _insert_bridge(scratch: DirectionScratch, count: int, item: int, times: float) -> int:
    """Insert an item by its `times`, and drop the weakest once the list is full. Returns the new count."""
    count = min(count + 1, len(scratch.bridges))
    place = count - 1
    while place > 0 and scratch.weights[place - 1] < times:
        scratch.bridges[place] = scratch.bridges[place - 1]
        scratch.weights[place] = scratch.weights[place - 1]
        place -= 1
    scratch.bridges[place] = item
    scratch.weights[place] = times
    return count


@inline
def _list_bridges(covisits: Pairs, last_item: int, scratch: DirectionScratch) -> None:
    words = covisits.tables.words
    bridges, weights = scratch.bridges, scratch.weights
    followed = covisits.totals[last_item, NEXT] + NEXT_SHRINKAGE
    count = 0
    threshold = _LEAST_SHARE * followed
    for bucket in buckets_of(covisits, last_item):
        strongest = 0  # few buckets hold a bridge, so one test for the whole bucket saves most of the time
        for way in range(WAYS):
            strongest = max(strongest, code_in(words, bucket, way, NEXT))
        if decoded(strongest) <= threshold:
            continue
        for way in range(WAYS):
            times = count_in(words, bucket, way, NEXT)
            if times > threshold:
                count = _insert_bridge(scratch, count, words[bucket + way] - 1, times)
                if count == len(bridges):
                    threshold = weights[count - 1]
    for place in range(count):
        weights[place] *= NEXT_SCALE / (followed * (covisits.totals[bridges[place], NEXT] + NEXT_SHRINKAGE))
    scratch.bridge_count = count


@no_alloc_kernel
def prepare_direction(
    covisits: Pairs, visit: VisitState, scratch: DirectionScratch, inputs: np.ndarray
) -> None:
    """For a visit that has a last item. `inputs` are the family's among those that all items start with."""
    for age in range(_MOVES):
        later, earlier = visit.recent[age], visit.recent[age + 1]
        if earlier >= 0:
            fetch_pair(covisits, earlier, later)
            fetch_pair(covisits, later, earlier)
    _list_bridges(covisits, visit.last_item, scratch)
    _describe_moves(covisits, visit.recent, inputs)


@no_alloc_kernel
def fill_direction(
    covisits: Pairs,
    last_item: int,
    scratch: DirectionScratch,
    items: np.ndarray,
    batch: ItemBatch,
    first: int,
) -> None:
    words, heads = covisits.tables.words, covisits.tables.heads
    for item in items:
        fetch_pair(covisits, item, last_item)
    for bridge in scratch.bridges[: scratch.bridge_count]:
        for item in items[:_FETCHED]:
            fetch_pair(covisits, bridge, item)
    for place in range(scratch.bridge_count):
        bridge, weight = scratch.bridges[place], scratch.weights[place]
        start, length = heads[bridge, START], heads[bridge, LENGTH]
        if length == 0:
            continue
        for row in range(len(items)):
            at, is_found = way_of(words, bucket_of(start, length, items[row]), items[row])
            if is_found:
                batch.inputs[row, first + TWO_STEPS] += weight * count_at(words, at, NEXT)
    for row in range(len(items)):
        item = np.int64(items[row])
        if covisits.totals[item, NEAR] == 0:
            continue
        inputs = batch.inputs[row, first:]
        inputs[AFTER_LAST] = log2(f32(1) + _next_share(covisits, last_item, item))
        inputs[BEFORE_LAST] = log2(f32(1) + _next_share(covisits, item, last_item))
        inputs[ON_COURSE] = _COURSE_SCALE * inputs[FORWARDS] * (inputs[AFTER_LAST] - inputs[BEFORE_LAST])

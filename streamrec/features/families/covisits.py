"""Co-visits: how often others took an item with the user's latest items, or after them.

Each item has a table of pair counts, in which it is the source and the items around it are the targets.
"""

import numpy as np

from streamrec.features.families.batch import ItemBatch
from streamrec.features.families.declaration import Facts, Family, Signal
from streamrec.features.families.popularity import SEASON, TOUCHED_WEEKS, Trends, sales, total_sales
from streamrec.features.hashing import combine
from streamrec.features.tables.arena import LENGTH, START
from streamrec.features.tables.buckets import NEAR, NEXT, count_at, way_of
from streamrec.features.tables.pair_counts import (
    ALL_WAYS,
    MOST_WAYS,
    Pairs,
    add_pair,
    add_totals,
    age,
    bucket_of,
    fetch_pair,
    widen,
)
from streamrec.features.users import RECENT, push_recent
from streamrec.jit.compiler import inline, no_alloc_kernel
from streamrec.jit.intrinsics import f32, prefetch
from streamrec.jit.structs import Scalar, Struct

# What a pair adds to its counts NEXT and NEAR, by the number of items that came between the two.
_DISTANCES = np.arange(1, RECENT + 1)
_NEXT_BY_GAP = np.where(_DISTANCES <= 3, 1 / _DISTANCES**2, 0).astype(np.float32)
_NEAR_BY_GAP = (1 / np.sqrt(_DISTANCES)).astype(np.float32)
_BACKWARDS = f32(0.3)  # the share of that which a pair of two baskets adds in the later item's table
# In a large basket, an item pairs with only so many before it: the adjacent ones, and a sample of the rest.
_PARTNERS = 12
_ADJACENT = 4

_SPARE_WAYS = 8  # the room that a table is given before a basket is counted

# A count enters as a share of its source's total. The shrinkage is added to that total, so that a rare source
# says little. The fade is the weight of each source against the one after it in the user's history.
NEXT_SCALE = f32(1000)
NEXT_SHRINKAGE = f32(2)
_NEXT_FADE = f32(0.3)
NEAR_SHRINKAGE = f32(10)
_LATEST_SCALE = f32(800)
_LATEST_FADE = f32(0.8)
_ANY_SCALE = f32(200)
_LIFT_SCALE = f32(8 / 4000)
_COSINE_SCALE = f32(200)

_IN_FLIGHT = 32  # about how many cache lines are asked for ahead of their use


def after_last(facts: Facts) -> str:
    return f"what others take after {facts.last}" if facts.last else "its own appeal"


def with_latest(facts: Facts) -> str:
    return "what others take with the latest items"


COVISITS = Family(Signal.FOLLOWERS)
COMES_NEXT = COVISITS.input("comes next", after_last, initial_weight=0.1)
FOLLOWS_LATEST = COVISITS.input("follows latest", with_latest)
FOLLOWS_ANY = COVISITS.input("follows any", with_latest)
FOLLOWS_LIFT = COVISITS.input("follows more than chance", with_latest)
LIKE_LATEST = COVISITS.input("cosine with the latest", with_latest)
LIKE_ANY = COVISITS.input("cosine with any", with_latest)
SUPPORT = COVISITS.input("latest items that it follows", with_latest)
_INPUTS = len(COVISITS.close())


class CovisitScratch(Struct):
    """A row for each source: those of the user's latest items that have co-visits, latest first."""

    starts: np.ndarray  # int64: the first word of its table
    lengths: np.ndarray  # int64: the words of its table
    weights: np.ndarray  # float32, a column for each input: what a count in its table adds to that input
    draws_per_way: np.ndarray  # float32: how many negatives are expected from each way of its table
    source_count = Scalar()


def new_covisit_scratch() -> CovisitScratch:
    return CovisitScratch(
        starts=np.zeros(RECENT, np.int64),
        lengths=np.zeros(RECENT, np.int64),
        weights=np.zeros((RECENT, _INPUTS), np.float32),
        draws_per_way=np.zeros(RECENT, np.float32),
    )


@inline
def widen_covisits(covisits: Pairs, trends: Trends, item: int) -> bool:
    """Let an item's table grow, up to its share of all ways. False if the arena is full."""
    own = sales(trends, item, SEASON) + sales(trends, item, TOUCHED_WEEKS) + 1
    whole = total_sales(trends, SEASON) + total_sales(trends, TOUCHED_WEEKS)
    return widen(covisits, item, _SPARE_WAYS, min(ALL_WAYS * own / (whole + 1), MOST_WAYS))


@inline
def _partner(row: int, gap: int, offset: int) -> int:
    """The earlier row of its basket that a row pairs with at a gap.

    The sampled partners lie evenly over the earlier rows, shifted by `offset`, which has 16 random bits.
    """
    if row <= _PARTNERS or gap < _ADJACENT:
        return row - 1 - gap
    rest = row - _ADJACENT
    return (rest * (gap - _ADJACENT) + ((rest * offset) >> 16)) // (_PARTNERS - _ADJACENT)


@no_alloc_kernel
def count_covisits(
    covisits: Pairs, recent: np.ndarray, basket: np.ndarray, weights: np.ndarray, together: float, today: int
) -> None:
    """Pair each item of a basket with the items before it: in the basket, and then in `recent`.

    `recent` is a copy of the user's latest items, which is overwritten. A pair counts as the product of its
    items' `weights`. If both are of this basket, it also adds `together` times that to the count WITH.
    """
    # In a large basket every pair counts for equally little in WITH on average, be it sampled or adjacent.
    together *= f32((_PARTNERS - _ADJACENT) / (max(len(basket) - 1, _PARTNERS) - _ADJACENT))
    earlier_count = 0
    for earlier in recent:
        if earlier >= 0:
            earlier_count += 1
    for row in range(len(basket)):
        item = basket[row]
        offset = np.int64(combine(item, basket[row - 1]) >> np.uint64(48))
        age(covisits, item, today)
        is_sampled = row > _PARTNERS
        if is_sampled:
            partners = _PARTNERS
            for gap in range(_ADJACENT, _PARTNERS):
                recent[gap] = basket[_partner(row, gap, offset)]
        else:
            partners = min(earlier_count + row, max(_PARTNERS, earlier_count))
        for earlier in recent[:partners]:
            if earlier >= 0:
                fetch_pair(covisits, earlier, item)
                fetch_pair(covisits, item, earlier)
        total_near = f32(0)
        total_with = f32(0)
        for gap in range(partners):
            earlier = recent[gap]
            if earlier < 0 or earlier == item or covisits.tables.heads[earlier, LENGTH] == 0:
                continue
            if gap < row:  # both are of this basket
                weight = weights[row] * weights[_partner(row, gap, offset)]
                shared = weight * together
                if is_sampled and gap >= _ADJACENT:  # it stands for the rows that the sample leaves out
                    shared *= f32((row - _ADJACENT) / (_PARTNERS - _ADJACENT))
            else:
                weight = weights[row] * weights[row]
                shared = f32(0)
            near = weight * _NEAR_BY_GAP[gap]
            add_pair(covisits, earlier, item, weight * _NEXT_BY_GAP[gap], near, shared)
            add_totals(covisits, earlier, weight * _NEXT_BY_GAP[gap], near, shared)
            if gap >= row:
                near *= _BACKWARDS
            add_pair(covisits, item, earlier, f32(0), near, shared)
            total_near += near
            total_with += shared
        add_totals(covisits, item, f32(0), total_near, total_with)
        push_recent(recent, item)


@inline
def prepare_covisits(covisits: Pairs, latest_items: np.ndarray, scratch: CovisitScratch) -> None:
    """Make sources of a visit's latest items, which come latest first."""
    heads, totals = covisits.tables.heads, covisits.totals
    next_weight = NEXT_SCALE
    latest_weight = f32(1)
    count = 0
    for item in latest_items:
        if item >= 0 and totals[item, NEAR]:
            scratch.starts[count] = heads[item, START]
            scratch.lengths[count] = heads[item, LENGTH]
            scratch.draws_per_way[count] = 0
            near = totals[item, NEAR] + NEAR_SHRINKAGE
            weights = scratch.weights[count]
            weights[COMES_NEXT] = next_weight / (totals[item, NEXT] + NEXT_SHRINKAGE)
            weights[FOLLOWS_LATEST] = latest_weight * _LATEST_SCALE / near
            weights[FOLLOWS_ANY] = _ANY_SCALE / near
            weights[LIKE_ANY] = _COSINE_SCALE / np.sqrt(near)
            weights[LIKE_LATEST] = latest_weight * weights[LIKE_ANY]
            count += 1
        next_weight *= _NEXT_FADE
        latest_weight *= _LATEST_FADE
    scratch.source_count = count


@no_alloc_kernel
def fill_covisits(
    covisits: Pairs, scratch: CovisitScratch, items: np.ndarray, batch: ItemBatch, first: int
) -> None:
    sources = scratch.source_count
    if sources == 0:
        return
    words, starts, lengths = covisits.tables.words, scratch.starts, scratch.lengths
    everything = f32(covisits.whole[NEAR])
    lead = 2 + _IN_FLIGHT // (sources + 1)  # how many items ahead the buckets are prefetched
    for item in items[:lead]:
        for source in range(sources):
            prefetch(words, bucket_of(starts[source], lengths[source], item))
    for row in range(len(items)):
        item = items[row]
        ahead = items[min(row + lead, len(items) - 1)]
        own = covisits.totals[item, NEAR]
        if own == 0:
            continue
        comes_next = follows_latest = follows_any = like_latest = like_any = support = draws = f32(0)
        for source in range(sources):
            weights = scratch.weights[source]
            prefetch(words, bucket_of(starts[source], lengths[source], ahead))
            at, is_found = way_of(words, bucket_of(starts[source], lengths[source], item), item)
            if not is_found:
                continue
            near = count_at(words, at, NEAR)
            comes_next += weights[COMES_NEXT] * count_at(words, at, NEXT)
            follows_latest += weights[FOLLOWS_LATEST] * near
            follows_any += weights[FOLLOWS_ANY] * near
            like_latest += weights[LIKE_LATEST] * near
            like_any += weights[LIKE_ANY] * near
            support += f32(1)
            draws += scratch.draws_per_way[source]
        inputs = batch.inputs[row, first:]
        inputs[COMES_NEXT] = comes_next
        inputs[FOLLOWS_LATEST] = follows_latest
        inputs[FOLLOWS_ANY] = follows_any
        inputs[FOLLOWS_LIFT] = follows_any * _LIFT_SCALE * everything / (own + NEAR_SHRINKAGE)
        norm = np.sqrt(own + NEAR_SHRINKAGE)
        inputs[LIKE_LATEST] = like_latest / norm
        inputs[LIKE_ANY] = like_any / norm
        inputs[SUPPORT] = support
        batch.expected_draws[row] += draws

"""Co-visits: how often others took an item with the user's latest items, or after them."""

import numpy as np

from streamrec.features.families.declaration import Facts, Family
from streamrec.features.families.popularity import SEASON, TOUCHED_WEEKS, Trends, sales
from streamrec.features.families.request import SOURCES, Request
from streamrec.features.hashing import combine
from streamrec.features.tables.arena import LENGTH, START
from streamrec.features.tables.pair_counts import (
    NEAR,
    NEXT,
    Pairs,
    add_pair,
    add_totals,
    age,
    bucket_of,
    count_at,
    fetch_pair,
    way_of,
    widen,
)
from streamrec.features.users import RECENT, push_recent
from streamrec.jit.compiler import inline, inner
from streamrec.jit.intrinsics import f32, prefetch

_GAPS = np.arange(1, RECENT + 1)
_NEXT = np.where(_GAPS <= 3, 1 / _GAPS**2, 0).astype(np.float32)
_NEAR = (1 / np.sqrt(_GAPS)).astype(np.float32)
_BACKWARDS = f32(0.3)  # what a later item counts for an earlier one's being near
# In a large basket, an item pairs with so many before it: the adjacent ones, and an even sample of the rest.
_PARTNERS, _ADJACENT = 12, 4
_ALL_WAYS, _MOST_WAYS, _SPARE_WAYS = 1 << 22, 4096, 8

# A count enters as a share of its source's total plus a doubt, times a scale that fades with each source.
NEXT_SCALE, NEXT_DOUBT, _NEXT_FADE = f32(1000), f32(2), f32(0.3)
_LATEST_SCALE, _ANY_SCALE, NEAR_DOUBT, _LATEST_FADE = f32(800), f32(200), f32(10), f32(0.8)
_LIFT_SCALE, _COSINE_SCALE = f32(8 / 4000), f32(200)
_IN_FLIGHT = 32  # about how many cache lines are asked for ahead of their use
_SOON, _LATEST, _ANY, _LATEST_ROOT, _ROOT, DRAW = range(6)  # columns of `Request.source_weights`


def after_last(facts: Facts) -> str:
    return f"what others take after {facts.last}" if facts.last else "its own appeal"


def with_latest(facts: Facts) -> str:
    return "what others take with the latest items"


COVISITS = Family("followers")
COMES_NEXT = COVISITS.input("comes next", after_last, guess=0.1)
FOLLOWS_LATEST = COVISITS.input("follows latest", with_latest)
FOLLOWS_ANY = COVISITS.input("follows any", with_latest)
FOLLOWS_LIFT = COVISITS.input("follows more than chance", with_latest)
LIKE_LATEST = COVISITS.input("cosine with the latest", with_latest)
LIKE_ANY = COVISITS.input("cosine with any", with_latest)
SUPPORT = COVISITS.input("latest items that it follows", with_latest)


@inline
def widen_covisits(covisits: Pairs, trends: Trends, item: int) -> bool:
    """An item's table may grow to its share of all ways. False if the arena is full."""
    own = sales(trends, item, SEASON) + sales(trends, item, TOUCHED_WEEKS) + 1
    whole = (
        trends.total[SEASON] * trends.scale[SEASON]
        + trends.total[TOUCHED_WEEKS] * trends.scale[TOUCHED_WEEKS]
    )
    return widen(covisits, item, _SPARE_WAYS, min(_ALL_WAYS * own / (whole + 1), _MOST_WAYS))


@inner
def count_covisits(
    covisits: Pairs, recent: np.ndarray, basket: np.ndarray, weights: np.ndarray, together: float, today: int
) -> None:
    """Count a basket as following `recent`, a scratch copy of the user's latest items, once widened.

    A pair counts as the product of its items' `weights`, and that times `together` among shared baskets.
    Every pair of a large basket counts for as little on average, be it sampled or adjacent.
    """
    together *= f32((_PARTNERS - _ADJACENT) / (max(len(basket) - 1, _PARTNERS) - _ADJACENT))
    before = 0
    for earlier in recent:
        before += earlier >= 0
    for row in range(len(basket)):
        item = basket[row]
        offset = np.int64(combine(item, basket[row - 1]) >> np.uint64(48))
        age(covisits, item, today)
        reach = min(before + row, max(_PARTNERS, before)) if row <= _PARTNERS else _PARTNERS
        if row > _PARTNERS:
            for gap in range(_ADJACENT, _PARTNERS):
                recent[gap] = basket[_partner(row, gap, offset)]
        for earlier in recent[:reach]:
            if earlier >= 0:
                fetch_pair(covisits, earlier, item)
                fetch_pair(covisits, item, earlier)
        backwards = shared = f32(0)
        for gap in range(reach):
            earlier = recent[gap]
            if earlier >= 0 and earlier != item and covisits.tables.heads[earlier, LENGTH]:
                weight = weights[row] * weights[_partner(row, gap, offset) if gap < row else row]
                near, both = weight * _NEAR[gap], weight * together if gap < row else f32(0)
                if row > _PARTNERS and gap >= _ADJACENT:
                    both *= f32((row - _ADJACENT) / (_PARTNERS - _ADJACENT))
                add_pair(covisits, earlier, item, weight * _NEXT[gap], near, both)
                add_totals(covisits, earlier, weight * _NEXT[gap], near, both)
                near *= f32(1) if gap < row else _BACKWARDS
                add_pair(covisits, item, earlier, f32(0), near, both)
                backwards, shared = backwards + near, shared + both
        add_totals(covisits, item, f32(0), backwards, shared)
        push_recent(recent, item)


@inline
def _partner(row: int, gap: int, offset: int) -> int:
    """The earlier row of its basket that a row pairs with at a gap. `offset` shifts the sample at random."""
    if row <= _PARTNERS or gap < _ADJACENT:
        return row - 1 - gap
    rest = row - _ADJACENT
    return (rest * (gap - _ADJACENT) + (rest * offset >> 16)) // (_PARTNERS - _ADJACENT)


@inline
def weigh_sources(covisits: Pairs, request: Request, sources: np.ndarray) -> None:
    """Note the tables of some items, latest first, and what turns their counts into inputs."""
    heads, totals, soon, latest = covisits.tables.heads, covisits.totals, NEXT_SCALE, f32(1)
    for source in sources:
        if source >= 0 and totals[source, NEAR]:
            at, near = request.state[SOURCES], totals[source, NEAR] + NEAR_DOUBT
            request.sources[at, 0], request.sources[at, 1] = heads[source, START], heads[source, LENGTH]
            weights, root = request.source_weights[at], _COSINE_SCALE / np.sqrt(near)
            weights[_SOON] = soon / (totals[source, NEXT] + NEXT_DOUBT)
            weights[_LATEST], weights[_ANY] = latest * _LATEST_SCALE / near, _ANY_SCALE / near
            weights[_LATEST_ROOT], weights[_ROOT], weights[DRAW] = latest * root, root, 0
            request.state[SOURCES] += 1
        soon, latest = soon * _NEXT_FADE, latest * _LATEST_FADE


@inner
def fill_covisits(covisits: Pairs, request: Request, batch: np.ndarray, first: int) -> None:
    words, sources, everything = covisits.tables.words, request.sources, f32(covisits.whole[NEAR])
    lead = 2 + _IN_FLIGHT // (request.state[SOURCES] + 1)
    for item in batch[:lead]:
        for source in range(request.state[SOURCES]):
            prefetch(words, bucket_of(sources[source, 0], sources[source, 1], item))
    for row in range(len(batch) if request.state[SOURCES] else 0):
        item, ahead, inputs = batch[row], batch[min(row + lead, len(batch) - 1)], request.inputs[row, first:]
        own = covisits.totals[item, NEAR]
        if own == 0:
            continue
        soon = latest = near = like_latest = like = support = reach = f32(0)
        for source in range(request.state[SOURCES]):
            start, length, weights = sources[source, 0], sources[source, 1], request.source_weights[source]
            prefetch(words, bucket_of(start, length, ahead))
            at, mask = way_of(words, bucket_of(start, length, item), item)
            count, held = count_at(words, at, mask, NEAR), f32(mask & 1)
            soon += weights[_SOON] * count_at(words, at, mask, NEXT)
            latest, near = latest + weights[_LATEST] * count, near + weights[_ANY] * count
            like_latest, like = like_latest + weights[_LATEST_ROOT] * count, like + weights[_ROOT] * count
            support, reach = support + held, reach + held * weights[DRAW]
        inputs[COMES_NEXT], inputs[FOLLOWS_LATEST], inputs[FOLLOWS_ANY] = soon, latest, near
        inputs[FOLLOWS_LIFT], root = (
            near * _LIFT_SCALE * everything / (own + NEAR_DOUBT),
            np.sqrt(own + NEAR_DOUBT),
        )
        inputs[LIKE_LATEST], inputs[LIKE_ANY], inputs[SUPPORT] = like_latest / root, like / root, support
        request.reach[row] += reach

"""The fold's last stage: counting a basket, in the shared counters and in its user's."""

from typing import NamedTuple

import numpy as np

from streamrec.features.clock import TIME, witness
from streamrec.features.families.carts import count_kinds, list_values, widen_kinds
from streamrec.features.families.counting import Basket, make_room, remember, take_back
from streamrec.features.families.covisits import count_covisits, widen_covisits
from streamrec.features.families.evidence import GOAL, touched_entry
from streamrec.features.families.popularity import COLUMNS, advance, count_person, enter_ring, refresh_head
from streamrec.features.families.request import Request
from streamrec.features.families.traits import count_traits, widen_traits
from streamrec.features.families.user_counters import COUNT, MINUTE, SLOW_RATE, WIDTH, count_lately, entry_of
from streamrec.features.families.user_totals import depths
from streamrec.features.influence import count_activity
from streamrec.features.tables.arena import START
from streamrec.features.tables.hash_table import fetch
from streamrec.features.users import (
    ITEMS,
    KINDS,
    MICROSECONDS_A_MINUTE,
    PROFILE,
    RECENT,
    TOTALS,
    Shards,
    Users,
    shard_of,
)
from streamrec.jit.compiler import inline, inner
from streamrec.jit.intrinsics import f32, halved, prefetch
from streamrec.ranking.learning.baskets import Baskets
from streamrec.ranking.learning.negatives import Contest
from streamrec.ranking.model import GOAL_BASKETS, GOAL_EVENTS, Model
from streamrec.records import MICROSECONDS_A_DAY


class Hearing(NamedTuple):
    """How far a basket counts in what users share."""

    activity: float  # its user's, with it
    heard: bool  # its user is not too active
    current: bool  # as well, and it is not long before the log's clock: it is learned, and enters the ring
    kinds: bool  # as well, and it is one of those whose values are counted in pairs


@inner
def make_way(
    model: Model, users: Users, user: int, request: Request, basket: Basket, hearing: Hearing
) -> bool:
    """Grow every table that a basket will change. False if an arena is full; a repeat does no harm."""
    for item in basket.items:
        prefetch(model.items.values.words, model.items.values.heads[item, START])
    if model.recipe.followers and hearing.heard:
        for item in basket.items:
            if not widen_covisits(model.covisits, model.trends, item):
                return False
    if hearing.kinds:
        values = request.cart_values[: list_values(model.items, basket.items, request.cart_values)]
        if not widen_kinds(model.kinds, values):
            return False
    if user < 0:
        return True
    return widen_traits(model.traits, users, user, len(basket.items)) and make_room(
        users, model.items, model.words, user, basket
    )


@inline
def _own_entry(users: Users, user: int, item: int, grade: int) -> int:
    if user < 0:
        return -1
    return entry_of(users.tables, user, item) if grade == GOAL else touched_entry(users.tables, user, item)


@inline
def weigh_repeats(users: Users, user: int, basket: Basket, contest: Contest) -> float:
    """The more often a user has lately had an item, the less it weighs in pairs: one habit makes no pair.

    Returns how often they have lately had the basket's items in all.
    """
    words, minute, total = users.tables.words, basket.time // MICROSECONDS_A_MINUTE, f32(0)
    for row in range(len(basket.items)):
        at, lately = _own_entry(users, user, np.int64(basket.items[row]), basket.grade), f32(0)
        if at >= 0:
            lately = count_lately(words, at, minute) if basket.grade == GOAL else f32(words[at + COUNT])
        contest.fresh[row], total = f32(1) / np.sqrt(f32(1) + lately), total + lately
    return total


@inner
def count_basket(
    model: Model,
    users: Users,
    user: int,
    request: Request,
    contest: Contest,
    basket: Basket,
    hearing: Hearing,
    who: int,
) -> None:
    """Count a basket, after `make_way` and `weigh_repeats`. `who` tells its user from others."""
    trends, words, is_goal = model.trends, users.tables.words, basket.grade == GOAL
    witness(model.clock, who, basket.time)
    advance(trends, model.clock[TIME])
    for item in basket.items[: len(basket.items) if hearing.heard else 0]:
        at = _own_entry(users, user, np.int64(item), basket.grade)
        earlier = np.int64(words[at + COUNT]) if at >= 0 else 0
        # While the clock stands, nothing fades that a repeat could restore.
        minute = min(basket.time, model.clock[TIME]) // MICROSECONDS_A_MINUTE
        pause = (minute - words[at + MINUTE]) * MICROSECONDS_A_MINUTE if earlier else 0
        count_person(trends, item, is_goal, earlier, pause, basket.time, 1)
        if hearing.current:
            enter_ring(trends, item)
    refresh_head(trends, contest.keys)
    if hearing.heard:
        _count_pairs(model, users, user, request, contest, basket, hearing)
        model.tally[GOAL_BASKETS] += is_goal
        model.tally[GOAL_EVENTS] += is_goal * len(basket.items)
    if user >= 0:
        count_activity(model.crowd, users, user, hearing.activity, hearing.heard)
        remember(users, model.items, model.words, user, basket, request.now)


@inline
def _count_pairs(
    model: Model,
    users: Users,
    user: int,
    request: Request,
    contest: Contest,
    basket: Basket,
    hearing: Hearing,
) -> None:
    today, minutes_old = (
        model.clock[TIME] // MICROSECONDS_A_DAY,
        (model.clock[TIME] - basket.time) / MICROSECONDS_A_MINUTE,
    )
    for row in range(len(basket.items) if minutes_old > 0 else 0):
        contest.fresh[row] *= halved(f32(minutes_old / 2) * SLOW_RATE)
    if model.recipe.followers:
        # A late basket did not follow the user's latest items.
        depth = 0 if user < 0 or basket.late else depths(users, user)[0]
        for age in range(RECENT):
            request.recent[age] = users.recent[user, age] if age < depth else -1
        count_covisits(
            model.covisits, request.recent, basket.items, contest.fresh, f32(basket.grade == GOAL), today
        )
    if hearing.kinds:
        values = request.cart_values[: list_values(model.items, basket.items, request.cart_values)]
        count_kinds(model.kinds, model.items, values, today)
    if basket.grade == GOAL:
        count_traits(model.traits, users, user, basket.items, contest.fresh, today)


@inner
def count_return(model: Model, users: Users, user: int, item: int, quantity: float) -> None:
    """Take back what a return covers. A user who keeps none of an item no longer counts as its buyer."""
    at = entry_of(users.tables, user, item)
    if at >= 0:
        count, minute = users.tables.words[at + COUNT], np.int64(users.tables.words[at + MINUTE])
        if take_back(users, model.items, model.words, user, item, quantity) == count:
            count_person(model.trends, item, True, 0, 0, minute * MICROSECONDS_A_MINUTE, -1)


@inline
def _fetch_covisits(model: Model, item: int) -> None:
    prefetch(model.covisits.tables.heads, 3 * item)
    prefetch(model.covisits.totals, 4 * item)


@inline
def look_ahead(model: Model, shards: Shards, baskets: Baskets, basket: int) -> None:
    """Start loading what the next two baskets begin with, which is nearly always out of the cache."""
    if basket + 2 >= len(baskets.user):
        return
    users, user = shard_of(shards, max(baskets.user[basket + 2], 0))
    for word in (0, TOTALS - 1):
        prefetch(users.totals, user * TOTALS + word)
    prefetch(users.hashes, user)
    for word in (0, RECENT - 1):
        prefetch(users.recent, user * RECENT + word)
    for kind in (ITEMS, PROFILE):
        prefetch(users.tables.heads, 3 * (KINDS * user + kind))
    users, user = shard_of(shards, max(baskets.user[basket + 1], 0))
    for item in users.recent[user]:
        _fetch_covisits(model, item)
    for item in baskets.item[baskets.bounds[basket + 1] : baskets.bounds[basket + 2]]:
        fetch(users.tables, KINDS * user + ITEMS, WIDTH, item)
        prefetch(model.trends.counts, COLUMNS * item)
        prefetch(model.items.values.heads, 3 * item)
        _fetch_covisits(model, item)

"""Counting a basket: in its user's own counters, and in those that users share."""

import numpy as np

from streamrec.features.clock import witness
from streamrec.features.families.best_seller_list import refresh_best_sellers
from streamrec.features.families.carts import MOST_VALUES, count_value_pairs, list_values, widen_value_pairs
from streamrec.features.families.counting import Basket, make_room, remember
from streamrec.features.families.covisits import count_covisits, widen_covisits
from streamrec.features.families.entries import COUNT, MINUTE
from streamrec.features.families.evidence import GOAL, has_touched, touched_entry
from streamrec.features.families.popularity import BEST_SELLERS, COLUMNS, advance, count_person, enter_ring
from streamrec.features.families.traits import count_traits, widen_traits
from streamrec.features.families.user_counters import SLOW_RATE, WIDTH, count_lately, entry_of
from streamrec.features.families.user_totals import depths
from streamrec.features.influence import count_activity
from streamrec.features.tables.arena import HEAD_COLUMNS, LENGTH, START
from streamrec.features.tables.hash_table import fetch
from streamrec.features.tables.pair_counts import SOURCE_TOTALS
from streamrec.features.users import (
    ITEMS,
    KINDS,
    MICROSECONDS_A_MINUTE,
    PLACES,
    PROFILE,
    RECENT,
    TOKENS,
    TOTALS,
    Shards,
    Users,
    shard_of,
)
from streamrec.jit.compiler import inline, no_alloc_kernel
from streamrec.jit.intrinsics import f32, halved, prefetch
from streamrec.jit.structs import Struct
from streamrec.ranking.examples import Sampling
from streamrec.ranking.learning.baskets import Baskets
from streamrec.ranking.model import Model
from streamrec.records import MICROSECONDS_A_DAY

_LINE = 16  # the words of a cache line
_FETCHED_WORDS = 24 * _LINE  # of a user's table: all of most users', and few enough to be asked for at once


class CountingScratch(Struct):
    pair_weights: np.ndarray  # float32: each item's weight in pairs, as `weigh_repeats` gives it
    recent: np.ndarray  # int32 (RECENT,): a copy of the user's latest items
    values: np.ndarray  # int32: the basket's attribute values
    circumstances: np.ndarray  # float32 (PLACES,): the basket's, for habits
    selling_scores: np.ndarray  # float32 (BEST_SELLERS,)


def new_counting_scratch(rows: int) -> CountingScratch:
    return CountingScratch(
        pair_weights=np.zeros(rows, np.float32),
        recent=np.zeros(RECENT, np.int32),
        values=np.zeros(MOST_VALUES, np.int32),
        circumstances=np.zeros(PLACES, np.float32),
        selling_scores=np.zeros(BEST_SELLERS, np.float32),
    )


@inline
def _own_entry(users: Users, user: int, item: int, grade: int) -> int:
    """The entry that counts a user's events of a grade for an item, or -1."""
    if user < 0:
        return -1
    return entry_of(users.tables, user, item) if grade == GOAL else touched_entry(users.tables, user, item)


@inline
def weigh_repeats(users: Users, user: int, basket: Basket, pair_weights: np.ndarray) -> float:
    """Write each item's weight in pairs. It falls the more often the user has lately had the item.

    So one user's habit makes no pair look common. Returns how often they have lately had the items in all.
    """
    words = users.tables.words
    minute = basket.time // MICROSECONDS_A_MINUTE
    total = f32(0)
    for row in range(len(basket.items)):
        at = _own_entry(users, user, np.int64(basket.items[row]), basket.grade)
        if at < 0:
            lately = f32(0)
        elif basket.grade == GOAL:
            lately = count_lately(words, at, minute)
        else:
            lately = f32(words[at + COUNT])
        pair_weights[row] = f32(1) / np.sqrt(f32(1) + lately)
        total += lately
    return total


@no_alloc_kernel
def grow_tables(
    model: Model, users: Users, user: int, basket: Basket, sampling: Sampling, scratch: CountingScratch
) -> bool:
    """Grow every table that counting a basket will change.

    Returns False if an arena is full. It counts nothing, so it can be called again once there is room.
    """
    for item in basket.items:
        prefetch(model.items.values.words, model.items.values.heads[item, START])
    if model.recipe.followers and sampling.is_sampled:
        for item in basket.items:
            if not widen_covisits(model.covisits, model.trends, item):
                return False
    if sampling.pairs_values:
        count = list_values(model.items, basket.items, scratch.values)
        if not widen_value_pairs(model.value_pairs, scratch.values[:count]):
            return False
    if user < 0:
        return True
    if not widen_traits(model.traits, users, user, len(basket.items)):
        return False
    return make_room(users, model.items, model.words, user, basket)


@inline
def _count_popularity(model: Model, users: Users, user: int, basket: Basket, sampling: Sampling) -> None:
    words = users.tables.words
    # While the log's clock stands still, nothing decays that a repeat could restore.
    minute = min(basket.time, model.clock.time) // MICROSECONDS_A_MINUTE
    for item in basket.items:
        at = _own_entry(users, user, np.int64(item), basket.grade)
        earlier = np.int64(words[at + COUNT]) if at >= 0 else 0
        pause = (minute - words[at + MINUTE]) * MICROSECONDS_A_MINUTE if earlier else 0
        was_touched = model.recipe.types and user >= 0 and has_touched(users.tables, user, np.int64(item))
        count_person(model.trends, item, basket.grade == GOAL, was_touched, earlier, pause, basket.time)
        if sampling.is_trained:
            enter_ring(model.trends, item)


@inline
def _count_pairs(
    model: Model, users: Users, user: int, basket: Basket, sampling: Sampling, scratch: CountingScratch
) -> None:
    today = model.clock.time // MICROSECONDS_A_DAY
    minutes_old = (model.clock.time - basket.time) / MICROSECONDS_A_MINUTE
    if minutes_old > 0:  # a pair counts as the product of two weights, so each takes half of the decay
        for row in range(len(basket.items)):
            scratch.pair_weights[row] *= halved(f32(minutes_old / 2) * SLOW_RATE)
    if model.recipe.followers:
        # A late basket did not follow the user's latest items.
        depth = 0 if user < 0 or basket.late else depths(users, user)[0]
        for age in range(RECENT):
            scratch.recent[age] = users.recent[user, age] if age < depth else -1
        together = f32(1) if basket.grade == GOAL else f32(0)  # only the goal's baskets are like carts
        count_covisits(model.covisits, scratch.recent, basket.items, scratch.pair_weights, together, today)
    if sampling.pairs_values:
        count = list_values(model.items, basket.items, scratch.values)
        count_value_pairs(model.value_pairs, model.items, scratch.values[:count], today)
    if basket.grade == GOAL:
        count_traits(model.traits, users, user, basket.items, scratch.pair_weights, today)


@no_alloc_kernel
def count_basket(
    model: Model,
    users: Users,
    user: int,
    basket: Basket,
    sampling: Sampling,
    scratch: CountingScratch,
    user_key: int,
) -> None:
    """Count a basket for which `grow_tables` has made room. `user_key` tells its user from any other."""
    witness(model.clock, user_key, basket.time)
    advance(model.trends, model.clock.time)
    if sampling.is_sampled:
        _count_popularity(model, users, user, basket, sampling)
        _count_pairs(model, users, user, basket, sampling, scratch)
        if basket.grade == GOAL:
            model.progress.goal_baskets += 1
            model.progress.goal_events += len(basket.items)
    refresh_best_sellers(model.trends, scratch.selling_scores)
    if user >= 0:  # last, because the shared counts depend on what the user had before this basket
        count_activity(model.usual_activity, users, user, sampling.activity, sampling.is_sampled)
        remember(users, model.items, model.words, user, basket, scratch.circumstances)


@inline
def _fetch_covisits(model: Model, item: int) -> None:
    prefetch(model.covisits.tables.heads, HEAD_COLUMNS * item)
    prefetch(model.covisits.totals, SOURCE_TOTALS * item)


@inline
def look_ahead(model: Model, shards: Shards, baskets: Baskets, basket: int) -> None:
    """Start loading what the next two baskets begin with, which is nearly always out of the cache.

    For the second, that is its user's rows. For the first, whose rows have arrived, it is what they point to.
    """
    if basket + 2 >= len(baskets.user):
        return
    users, user = shard_of(shards, max(baskets.user[basket + 2], 0))
    for word in (0, TOTALS - 1):
        prefetch(users.totals, user * TOTALS + word)
    prefetch(users.hashes, user)
    for word in (0, RECENT - 1):
        prefetch(users.recent, user * RECENT + word)
    for kind in (ITEMS, PROFILE):
        prefetch(users.tables.heads, HEAD_COLUMNS * (KINDS * user + kind))
    users, user = shard_of(shards, max(baskets.user[basket + 1], 0))
    for item in users.recent[user]:
        if item >= 0:
            _fetch_covisits(model, item)
            prefetch(model.items.hashes, item)
    heads = users.tables.heads
    for kind in (ITEMS, TOKENS):
        start, length = heads[KINDS * user + kind, START], heads[KINDS * user + kind, LENGTH]
        for word in range(start, start + min(length, _FETCHED_WORDS), _LINE):
            prefetch(users.tables.words, word)
    for item in baskets.item[baskets.bounds[basket + 1] : baskets.bounds[basket + 2]]:
        fetch(users.tables, KINDS * user + ITEMS, WIDTH, item)
        prefetch(model.trends.counts, COLUMNS * item)
        prefetch(model.items.values.heads, HEAD_COLUMNS * item)
        _fetch_covisits(model, item)

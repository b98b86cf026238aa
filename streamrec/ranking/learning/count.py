"""The fold's last stage: counting a basket, in the shared counters and in its user's."""

import numpy as np

from streamrec.features.arena import START
from streamrec.features.families.counting import make_room, remember
from streamrec.features.families.covisits import SLOT, count_followers, widen
from streamrec.features.families.popularity import COLUMNS, KNOWN, advance, count_sale, refresh_head
from streamrec.features.families.request import Request
from streamrec.features.families.user_counters import WIDTH, has_seen
from streamrec.features.hash_table import fetch
from streamrec.features.users import (
    ITEMS,
    KINDS,
    PROFILE,
    RECENT,
    RECENT_OF_REGULAR,
    TOTALS,
    Users,
    is_late,
    is_regular,
    shard_of,
)
from streamrec.jit.intrinsics import inline, prefetch
from streamrec.ranking.learning.baskets import Baskets
from streamrec.ranking.learning.negatives import Contest
from streamrec.ranking.model import Model


@inline
def make_way(model: Model, users: Users, user: int, shown: np.ndarray, winners: int) -> bool:
    """Grow every table that a basket will change. False if an arena is full; a repeat does no harm."""
    for item in shown:
        model.trends.marks[KNOWN] = max(model.trends.marks[KNOWN], item + 1)
        fetch(users.tables, KINDS * user + ITEMS, WIDTH, item)
        prefetch(model.items.values.words, model.items.values.heads[item, START])
    if model.recipe.followers:
        for item in shown[:winners]:
            if not widen(model.followers, model.trends, item):
                return False
    return make_room(users, model.items, user, shown[:winners])


@inline
def count_basket(
    model: Model, users: Users, user: int, request: Request, contest: Contest, winners: int, time: int
) -> None:
    """Count the contest's first rows, after `make_way`."""
    trends, taken = model.trends, contest.items[:winners]
    advance(trends, time)
    for row in range(winners):
        count_sale(
            trends, taken[row], contest.weights[row], has_seen(users.tables, user, np.int64(taken[row])), time
        )
    refresh_head(trends, contest.keys)
    if model.recipe.followers:
        # A late basket did not follow the user's latest items.
        sources = (
            0 if is_late(users, user, time) else RECENT_OF_REGULAR if is_regular(users, user) else RECENT
        )
        for age in range(RECENT):
            request.recent[age] = users.recent[user, age] if age < sources else -1
        count_followers(model.followers, trends, request.recent, taken)
    remember(users, model.items, user, taken, contest.weights, time, request.now)


@inline
def _fetch_followers(model: Model, item: int) -> None:
    prefetch(model.followers.tables.heads, 3 * item)
    prefetch(model.followers.totals, SLOT * item)


@inline
def look_ahead(model: Model, shards: np.ndarray, baskets: Baskets, basket: int) -> None:
    """Start loading what the next two baskets begin with, which is nearly always out of the cache."""
    if basket + 2 >= len(baskets.user):
        return
    users, user = shard_of(shards, baskets.user[basket + 2])
    prefetch(users.totals, user * TOTALS)
    prefetch(users.hashes, user)
    for word in (0, RECENT - 1):
        prefetch(users.recent, user * RECENT + word)
    for kind in (ITEMS, PROFILE):
        prefetch(users.tables.heads, 3 * (KINDS * user + kind))
    users, user = shard_of(shards, baskets.user[basket + 1])
    for item in users.recent[user, : RECENT_OF_REGULAR if is_regular(users, user) else RECENT]:
        _fetch_followers(model, item)
    for item in baskets.item[baskets.bounds[basket + 1] : baskets.bounds[basket + 2]]:
        prefetch(model.trends.counts, COLUMNS * item)
        prefetch(model.items.values.heads, 3 * item)
        _fetch_followers(model, item)

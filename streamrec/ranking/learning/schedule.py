"""How far each basket counts in what users share, and in which turns it is learned."""

import numpy as np

from streamrec.features.clock import TIME, WITNESSED
from streamrec.features.families.counting import Basket
from streamrec.features.families.evidence import GOAL
from streamrec.features.families.popularity import AGAIN, SEASON, conversion_lift, sales, usual_conversion
from streamrec.features.families.user_counters import has_taken
from streamrec.features.hashing import combine, uniform
from streamrec.features.influence import activity_with, voice
from streamrec.features.users import STEPS, Users
from streamrec.jit.compiler import inline
from streamrec.jit.intrinsics import f32, halved
from streamrec.ranking.learning.count import (
    Hearing,
)
from streamrec.ranking.model import CARTS, GOAL_BASKETS, LAST_GUEST, RANKED, Model, effort, fills_carts
from streamrec.records import MICROSECONDS_A_DAY

# A basket from before the log's clock is learned with a chance that halves in this time, after as much grace.
# Today's counters say little about what was on offer then.
_STALE = 4 * MICROSECONDS_A_DAY
# The shares of baskets that are also learned as carts, and whose values count in pairs. At first, all.
_CART_SHARE, _KINDS_SHARE, _EARLY = 0.1, 0.2, 2000
OWN_TURN, GUEST_TURN, CART_TURN = range(TURNS := 3)
_HEARING, _KINDS, _CART, SPLIT, _AIM = range(TURNS, DRAWS := TURNS + 5)  # the keys of a basket's other draws


@inline
def lot_of(model: Model, sequence: int, key: int) -> np.uint64:
    return combine(np.uint64(model.recipe.seed), np.uint64(DRAWS * sequence + key))


@inline
def hear(model: Model, users: Users, user: int, basket: Basket, lately: float, sequence: int) -> Hearing:
    size, lot = len(basket.items), uniform(lot_of(model, sequence, _HEARING))
    activity = activity_with(users, user, basket.time, size, lately) if user >= 0 else f32(size)
    chance, age = (
        voice(model.crowd, activity),
        model.clock[TIME] - basket.time if model.clock[WITNESSED] else 0,
    )
    current = lot < chance * halved(f32(max(age - _STALE, 0) / _STALE))
    if model.recipe.paper:  # it learns every basket
        return Hearing(activity, True, True, False)
    share = _KINDS_SHARE * effort(model.tally) + _EARLY / (_EARLY + model.tally[GOAL_BASKETS])
    kinds = (
        current and model.recipe.followers and basket.grade == GOAL and size > 1 and fills_carts(model.tally)
    )
    return Hearing(
        activity, lot < chance, current, kinds and uniform(lot_of(model, sequence, _KINDS)) < share
    )


@inline
def _conversion(model: Model, users: Users, user: int, basket: Basket) -> float:
    """The chance that a touch leads to the goal, by how others went on from the basket's items.

    With this chance a touch is learned as if it were the goal. The goal itself mostly follows a touch of
    its item at once, and so teaches little about what is worth showing before that. While few have been
    learned, any touch will do that leads to the goal as often as is usual.
    """
    trends, total = model.trends, 0.0
    usual = usual_conversion(trends)
    for item in basket.items:
        lift = conversion_lift(trends, item, usual)
        if user >= 0 and has_taken(users.tables, user, np.int64(item)):
            lift *= sales(trends, item, AGAIN) / (sales(trends, item, SEASON) + 1)
        total += min(lift * max(usual, _EARLY / (_EARLY + model.tally[RANKED])), 1)
    return total / len(basket.items)


@inline
def _guest_is_due(model: Model) -> bool:
    """Where newcomers are rare, some baskets are also learned as a guest's, or guests' lists would go stale.

    It is every basket at first, and one in 49 later.
    """
    baskets = model.tally[GOAL_BASKETS]
    return baskets - model.tally[LAST_GUEST] >= min(baskets // 200, 48) | 1


@inline
def turns_of(model: Model, users: Users, user: int, basket: Basket, sequence: int) -> tuple[bool, bool, bool]:
    """Whether a basket is learned as the goal, and whether also as a guest's and as a cart."""
    recipe, is_goal = model.recipe, basket.grade == GOAL
    if recipe.paper:
        return True, False, False
    if not is_goal:
        return uniform(lot_of(model, sequence, _AIM)) < _conversion(model, users, user, basket), False, False
    # The collective kernel knows no user's past, so a guest's turn is its one way to learn of contexts.
    returning = user >= 0 and users.totals[user, STEPS] > 0
    as_guest = returning and (not recipe.personal or (recipe.history and _guest_is_due(model)))
    share = _CART_SHARE * effort(model.tally) + _EARLY / (_EARLY + model.tally[CARTS])
    splits = len(basket.items) > 1 and fills_carts(model.tally)
    return True, as_guest, splits and uniform(lot_of(model, sequence, _CART)) < share

"""How far each basket counts in what users share, and as which training examples it is learned."""

import numpy as np

from streamrec.features.families.counting import Basket
from streamrec.features.families.evidence import GOAL
from streamrec.features.families.popularity import AGAIN, SEASON, conversion_lift, sales, usual_conversion
from streamrec.features.families.user_counters import has_taken
from streamrec.features.hashing import combine, uniform
from streamrec.features.influence import activity_with, sampling_rate
from streamrec.features.users import STEPS, Users
from streamrec.jit.compiler import inline
from streamrec.jit.intrinsics import f32, halved
from streamrec.ranking.examples import Sampling
from streamrec.ranking.model import LearningProgress, Model, effort, has_carts
from streamrec.ranking.paper.sampler import published_sampling
from streamrec.records import MICROSECONDS_A_DAY

# A basket that lies more than this before the log's clock is learned with a chance that halves in as much
# time again, because today's counters say little about what was on offer then.
_STALE = 4 * MICROSECONDS_A_DAY

_CART_SHARE = 0.1  # of the baskets, which are also learned as carts
_VALUE_PAIRS_SHARE = 0.2  # of the baskets, whose attribute values are counted in pairs
_EARLY = 2000  # while there are about this few of some kind of example, nearly every basket gives one
_GUEST_RAMP = 200  # the gap between two examples as a guest grows by one in so many baskets,
_LONGEST_GUEST_GAP = 48  # up to this

# A basket has eight random draws. The first three are its examples, and seed the negatives of each.
OWN_EXAMPLE, GUEST_EXAMPLE, CART_EXAMPLE, _SAMPLED, _VALUE_PAIRS, _AS_CART, CART_SPLIT, _AS_GOAL = range(8)
MOST_EXAMPLES = 4  # those, and the shown list that the basket responds to
_DRAWS = 8


@inline
def draw_number(sequence: int, draw: int) -> int:
    """The number, among all of the log's, of one of the draws of the basket with that sequence number."""
    return _DRAWS * sequence + draw


@inline
def random_key(model: Model, number: int) -> np.uint64:
    """The random bits of the draw that has this `draw_number`."""
    return combine(np.uint64(model.recipe.seed), np.uint64(number))


@inline
def _random_share(model: Model, sequence: int, draw: int) -> float:
    return uniform(random_key(model, draw_number(sequence, draw)))


@inline
def _early_share(examples: int) -> float:
    return _EARLY / (_EARLY + examples)


@inline
def _conversion_chance(model: Model, users: Users, user: int, basket: Basket) -> float:
    """The chance that a touch leads to the goal, by how others went on from the basket's items.

    With this chance a touch is learned as if it were the goal. The goal itself mostly follows a touch of
    its item at once, and so teaches little about what is worth showing before that. While few baskets have
    been learned, every touch is learned whose items convert as often as is usual.
    """
    trends = model.trends
    usual = usual_conversion(trends)
    base_chance = max(usual, _early_share(model.progress.ranked))
    total = 0.0
    for item in basket.items:
        lift = conversion_lift(trends, item, usual)
        if user >= 0 and has_taken(users.tables, user, np.int64(item)):
            lift *= sales(trends, item, AGAIN) / (sales(trends, item, SEASON) + 1)
        total += min(lift * base_chance, 1)
    return total / len(basket.items)


@inline
def _guest_is_due(progress: LearningProgress) -> bool:
    """Where newcomers are rare, some baskets are also learned as a guest's, or guests' lists would go stale.

    It is every basket at first, and one in 49 later. The gap is odd, so that it does not fall into step with
    users who alternate.
    """
    gap = min(progress.goal_baskets // _GUEST_RAMP, _LONGEST_GUEST_GAP) | 1
    return progress.goal_baskets - progress.last_guest >= gap


@inline
def sample_basket(
    model: Model, users: Users, user: int, basket: Basket, repeats: float, sequence: int
) -> Sampling:
    """Decide how a basket is learned. `repeats` is how often its user has lately had its items."""
    recipe, progress, size = model.recipe, model.progress, len(basket.items)
    activity = activity_with(users, user, basket.time, size, repeats) if user >= 0 else f32(size)
    if recipe.paper:
        return published_sampling(activity)

    draw = _random_share(model, sequence, _SAMPLED)
    rate = sampling_rate(model.usual_activity, activity)
    age = model.clock.time - basket.time if model.clock.witnessed else 0
    is_sampled = draw < rate
    is_trained = draw < rate * halved(f32(max(age - _STALE, 0) / _STALE))
    if basket.grade != GOAL:
        as_goal = _random_share(model, sequence, _AS_GOAL) < _conversion_chance(model, users, user, basket)
        return Sampling(
            activity,
            is_sampled,
            is_trained,
            pairs_values=False,
            as_goal=as_goal,
            as_guest=False,
            as_cart=False,
        )

    as_guest = False
    if user >= 0 and users.totals[user, STEPS] > 0:
        # The collective kernel knows no user's past, so only a guest's example teaches it about contexts.
        as_guest = not recipe.personal or (recipe.history and _guest_is_due(progress))
    pairs_values = False
    as_cart = False
    if size > 1 and has_carts(progress):
        share = _VALUE_PAIRS_SHARE * effort(progress) + _early_share(progress.goal_baskets)
        pairs_values = (
            is_trained and recipe.followers and _random_share(model, sequence, _VALUE_PAIRS) < share
        )
        share = _CART_SHARE * effort(progress) + _early_share(progress.carts)
        as_cart = _random_share(model, sequence, _AS_CART) < share
    return Sampling(
        activity, is_sampled, is_trained, pairs_values, as_goal=True, as_guest=as_guest, as_cart=as_cart
    )

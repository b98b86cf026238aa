"""What kind of user this is. These inputs are the same for every item, and act through the others."""

import numpy as np

from streamrec.features.families.declaration import Family, Needs, Signal
from streamrec.features.users import (
    BASKETS,
    EARLIEST,
    EVENTS,
    LATEST,
    RECENT,
    REPEATS,
    STEPS,
    Users,
    pause_of,
)
from streamrec.jit.compiler import inline

_TEN_MINUTES = 600e6  # in microseconds
_REPEAT_SCALE = 16
_PRIOR_EVENTS = 20  # a user's share of repeats is shrunk as if they had this many more events and no repeat
_HABIT_POWER = 8  # how steeply repeats shorten the run of latest items that count

USER = Family(Signal.HISTORY)
BASKET_COUNT = USER.input("user's baskets")
PAUSE = USER.input("user's pause")
REPEAT_RATE = USER.input("user's repeat rate")
EXTRA_ITEMS = USER.input("user's basket size")
OTHER_STEPS = USER.input("user's other events", needs=Needs.TYPES)


@inline
def count_step(users: Users, user: int, time: int, is_goal: bool, late: bool) -> int:
    """Count a basket in the user's totals.

    Returns its position among the user's goal baskets, or among all their steps if it is of another grade.
    A late basket gets the position that its time suggests, between the user's earliest and latest.
    """
    totals = users.totals[user]
    if totals[STEPS] == 0:
        totals[EARLIEST] = time
        totals[LATEST] = time
    totals[EARLIEST] = min(time, totals[EARLIEST])
    totals[STEPS] += 1
    if is_goal:
        totals[BASKETS] += 1
    position = totals[BASKETS] if is_goal else totals[STEPS]
    if late:
        return int((position - 1) * ((time - totals[EARLIEST]) / (totals[LATEST] - totals[EARLIEST])))
    totals[LATEST] = time
    return position


@inline
def depths(users: Users, user: int) -> tuple[int, int]:
    """For how many of a user's latest items the co-visits count, and for how many their order does.

    The more a user repeats, the more their own counters say beside what other people did. And within a large
    basket, the order of the items is chance.
    """
    totals = users.totals[user]
    novelty = 1 - totals[REPEATS] / (totals[EVENTS] + _PRIOR_EVENTS)
    basket_size = 1.0
    if totals[STEPS]:
        touches = totals[STEPS] - totals[BASKETS]
        basket_size = (totals[EVENTS] + touches) / totals[STEPS]
    depth = RECENT * novelty ** (_HABIT_POWER * (1 - 1 / basket_size))
    return max(int(depth + 0.5), 2), int(depth / basket_size)


@inline
def describe_user(users: Users, user: int, time: int, inputs: np.ndarray) -> None:
    """Fill the family's `inputs`, once for a visit."""
    totals = users.totals[user]
    inputs[BASKET_COUNT] = totals[BASKETS]
    inputs[OTHER_STEPS] = totals[STEPS] - totals[BASKETS]
    inputs[PAUSE] = pause_of(users, user, time) / _TEN_MINUTES
    if totals[EVENTS]:
        inputs[REPEAT_RATE] = _REPEAT_SCALE * totals[REPEATS] / totals[EVENTS]
        inputs[EXTRA_ITEMS] = totals[EVENTS] / totals[BASKETS] - 1

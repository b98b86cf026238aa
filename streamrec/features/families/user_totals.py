"""What kind of user this is. These inputs are the same for every item, and act through the others."""

from streamrec.features.families.declaration import Family
from streamrec.features.families.request import Request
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
_FEW_EVENTS, _HABIT_POWER = 20, 8

USER = Family("history")
BASKET_COUNT = USER.input("user's baskets")
PAUSE = USER.input("user's pause")
REPEAT_RATE = USER.input("user's repeat rate")
EXTRA_ITEMS = USER.input("user's basket size")
OTHER_STEPS = USER.input("user's other events", needs="types")


@inline
def count_step(users: Users, user: int, time: int, is_goal: bool, late: bool) -> int:
    """Returns the basket's place among the user's goal baskets, or among all if it is none.

    A late one takes the place that its time suggests.
    """
    totals = users.totals[user]
    if totals[STEPS] == 0:
        totals[EARLIEST] = totals[LATEST] = time
    totals[STEPS] += 1
    totals[BASKETS] += is_goal
    totals[EARLIEST], place = min(time, totals[EARLIEST]), totals[BASKETS if is_goal else STEPS]
    if late:
        return int((place - 1) * ((time - totals[EARLIEST]) / (totals[LATEST] - totals[EARLIEST])))
    totals[LATEST] = time
    return place


@inline
def depths(users: Users, user: int) -> tuple[int, int]:
    """How many of a user's latest items have co-visits that count, and of how many the order does.

    The more a user repeats, the more their own counters say beside other people's steps. And within a large
    basket, order is chance.
    """
    totals = users.totals[user]
    novelty = 1 - totals[REPEATS] / (totals[EVENTS] + _FEW_EVENTS)
    size = (totals[EVENTS] + totals[STEPS] - totals[BASKETS]) / totals[STEPS] if totals[STEPS] else 1.0
    depth = RECENT * novelty ** (_HABIT_POWER * (1 - 1 / size))
    return max(int(depth + 0.5), 2), int(depth / size)


@inline
def describe_user(users: Users, request: Request, user: int, time: int, first: int) -> None:
    inputs, totals = request.common[first:], users.totals[user]
    inputs[BASKET_COUNT], inputs[OTHER_STEPS] = totals[BASKETS], totals[STEPS] - totals[BASKETS]
    inputs[PAUSE] = pause_of(users, user, time) / _TEN_MINUTES
    if totals[EVENTS]:
        inputs[REPEAT_RATE] = _REPEAT_SCALE * totals[REPEATS] / totals[EVENTS]
        inputs[EXTRA_ITEMS] = totals[EVENTS] / totals[BASKETS] - 1

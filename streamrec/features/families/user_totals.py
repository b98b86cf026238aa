"""What kind of user this is. These inputs are the same for every item, and act through the others."""

from streamrec.features.families.declaration import Family
from streamrec.features.families.request import Request
from streamrec.features.users import BASKETS, EARLIEST, EVENTS, LATEST, REPEATS, Users, is_late, pause_of
from streamrec.jit.intrinsics import inline

_TEN_MINUTES = 600e6  # in microseconds
_REPEAT_SCALE = 16

USER = Family("history")
BASKET_COUNT = USER.input("user's baskets")
PAUSE = USER.input("user's pause")
REPEAT_RATE = USER.input("user's repeat rate")
EXTRA_ITEMS = USER.input("user's basket size")


@inline
def count_basket(users: Users, user: int, time: int) -> int:
    """Returns the basket's place among the user's. A late one takes the place that its time suggests."""
    totals, late = users.totals[user], is_late(users, user, time)
    if totals[BASKETS] == 0:
        totals[EARLIEST] = totals[LATEST] = time
    totals[BASKETS] += 1
    totals[EARLIEST], totals[LATEST] = min(time, totals[EARLIEST]), max(time, totals[LATEST])
    if late:
        return int((totals[BASKETS] - 1) * ((time - totals[EARLIEST]) / (totals[LATEST] - totals[EARLIEST])))
    return totals[BASKETS]


@inline
def describe_user(users: Users, request: Request, user: int, time: int, first: int) -> None:
    inputs, totals = request.common[first:], users.totals[user]
    inputs[BASKET_COUNT] = totals[BASKETS]
    inputs[PAUSE] = pause_of(users, user, time) / _TEN_MINUTES
    inputs[REPEAT_RATE] = _REPEAT_SCALE * totals[REPEATS] / totals[EVENTS]
    inputs[EXTRA_ITEMS] = totals[EVENTS] / totals[BASKETS] - 1

"""A bound on each user's weight in all that users share.

A user's activity is a decayed count of their events. The baskets of a user who is far more active than is
usual in this log are sampled: past the limit K, a basket counts with the chance (K / activity)². So a burst
of any length counts for at most 2 K events.
"""

import numpy as np

from streamrec.features.users import ACTIVITY, LATEST, Users
from streamrec.jit.compiler import inline
from streamrec.jit.intrinsics import as_float, as_word, f32, halved, log2
from streamrec.jit.structs import Struct
from streamrec.records import MICROSECONDS_A_DAY

_HALF_LIFE = 14 * MICROSECONDS_A_DAY  # of a user's activity
_LIMIT_DOUBLINGS = f32(4)  # K is 16 times the usual activity
_TYPICAL_DOUBLINGS = f32(2)  # up to 4 times the usual activity, a basket counts in full for what is usual
_REPEAT = f32(0.25)  # an event adds this much more for each time that its user has lately had the item
_MEMORY = 1024  # about how many baskets the usual activity is a mean of


class UsualActivity(Struct):
    """Each is one float32."""

    mean_log: np.ndarray  # a running mean of log2(activity) over baskets
    weight: np.ndarray  # the baskets behind that mean


def new_usual_activity() -> UsualActivity:
    return UsualActivity(mean_log=np.ones(1, np.float32), weight=np.ones(1, np.float32))


@inline
def activity_with(users: Users, user: int, time: int, events: int, repeats: float) -> float:
    """A user's activity with a basket of so many events, whose items they have lately had `repeats` times."""
    pause = abs(time - users.totals[user, LATEST])
    earlier = as_float(users.totals[user, ACTIVITY]) * halved(f32(pause / _HALF_LIFE))
    return earlier + f32(events) + _REPEAT * repeats


@inline
def sampling_rate(usual: UsualActivity, activity: float) -> float:
    """The chance that a basket counts in what users share."""
    doublings_past_limit = max(log2(activity) - usual.mean_log[0] - _LIMIT_DOUBLINGS, f32(0))
    return halved(f32(2) * doublings_past_limit)


@inline
def count_activity(usual: UsualActivity, users: Users, user: int, activity: float, is_sampled: bool) -> None:
    """Store a user's activity. The higher it is, the less their basket says about what is usual."""
    users.totals[user, ACTIVITY] = as_word(activity)
    if is_sampled:
        excess = log2(activity) - usual.mean_log[0]
        weight = halved(max(excess - _TYPICAL_DOUBLINGS, f32(0)))
        usual.weight[0] = min(usual.weight[0] + weight, _MEMORY)
        usual.mean_log[0] += excess * weight / usual.weight[0]

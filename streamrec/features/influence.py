"""A bound on each user's weight in all that users share.

A user who is far more active than is usual in this log is heard ever more seldom: past the limit K, a basket
counts with the chance (K / activity)², so a burst of any length counts for at most 2 K events.
"""

import numpy as np

from streamrec.features.users import ACTIVITY, LATEST, Users
from streamrec.jit.compiler import inline
from streamrec.jit.intrinsics import as_float, as_word, f32, halved, log2
from streamrec.records import MICROSECONDS_A_DAY

USUAL, HEARD = range(2)  # places in `crowd`: the mean of log2(activity), and the weight behind it
_HALF_LIFE = 14 * MICROSECONDS_A_DAY  # of a user's activity, which counts events
_LIMIT_DOUBLINGS = f32(4)  # K is 16 times the usual activity
_REPEAT = f32(0.25)  # an event adds this much more for each time that its user has lately had the item
_MEMORY = 1024  # baskets


def new_crowd() -> np.ndarray:
    return np.array([1, 1], np.float32)


@inline
def activity_with(users: Users, user: int, time: int, events: int, lately: float) -> float:
    """A user's activity with a basket of so many events, whose items they have lately had so often."""
    pause = abs(time - users.totals[user, LATEST])
    return (
        as_float(users.totals[user, ACTIVITY]) * halved(f32(pause / _HALF_LIFE))
        + f32(events)
        + _REPEAT * lately
    )


@inline
def sampling_rate(crowd: np.ndarray, activity: float) -> float:
    """The chance that a basket counts in what users share."""
    return halved(f32(2) * max(log2(activity) - crowd[USUAL] - _LIMIT_DOUBLINGS, f32(0)))


@inline
def count_activity(crowd: np.ndarray, users: Users, user: int, activity: float, heard: bool) -> None:
    """The more active a user, the less each of their baskets says about what is usual."""
    users.totals[user, ACTIVITY] = as_word(activity)
    if heard:
        excess = log2(activity) - crowd[USUAL]
        weight = halved(max(excess - f32(2), f32(0)))
        crowd[HEARD] = min(crowd[HEARD] + weight, _MEMORY)
        crowd[USUAL] += excess * weight / crowd[HEARD]

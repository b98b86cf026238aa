"""The log's clock. It moves when several users agree, so that one wrong timestamp moves nothing.

The witnesses are the latest few distinct users. The clock follows the latest time that most of them have
reached. It leaps forwards at once, but backwards only after many more baskets have spoken against it than for
it.
"""

import numpy as np

from streamrec.jit.compiler import inline
from streamrec.jit.structs import Scalar, Struct
from streamrec.records import MICROSECONDS_A_DAY

_WITNESSES = 8
_LEAP = 45 * MICROSECONDS_A_DAY  # a move of more than this is a leap, which may be a mistake
_AHEAD = 4 * MICROSECONDS_A_DAY  # how far `present` may lie ahead of `time`
_OUTVOTED = 16  # this many times more dissent than support shows that the clock was wrong
_EARLIEST = np.iinfo(np.int64).min


class LogClock(Struct):
    """Times are in microseconds since 1970."""

    witness_keys: np.ndarray  # int64: each witness's hash
    witness_times: np.ndarray  # int64: the time of each witness's last basket
    time = Scalar()
    present = Scalar()  # the latest time of any basket that is not far ahead of `time`
    witnessed = Scalar()  # how often a user has become a witness; the next takes the place of the oldest
    support = Scalar()  # the baskets that have agreed with the clock since it last leapt
    dissent = Scalar()  # the baskets in a row whose witnesses lay a leap before it


def new_clock() -> LogClock:
    return LogClock(np.zeros(_WITNESSES, np.int64), np.zeros(_WITNESSES, np.int64))


def forget_witnesses(clock: LogClock, hashes: np.ndarray) -> None:
    """Erase some users' uint64 hashes."""
    clock.witness_keys[np.isin(clock.witness_keys, hashes.view(np.int64))] = 0


@inline
def _add_witness(clock: LogClock, user_key: int, time: int) -> None:
    place = -1
    for other in range(min(clock.witnessed, _WITNESSES)):
        if clock.witness_keys[other] == user_key:
            place = other
    if place < 0:
        place = clock.witnessed % _WITNESSES
        clock.witnessed += 1
    clock.witness_keys[place] = user_key
    clock.witness_times[place] = time


@inline
def _agreed_time(clock: LogClock) -> int:
    """The latest time that more than half of the witnesses have reached."""
    times = clock.witness_times[: min(clock.witnessed, _WITNESSES)]
    agreed = _EARLIEST
    for time in times:
        reached = 0
        for other in times:
            if other >= time:
                reached += 1
        if 2 * reached > len(times):
            agreed = max(agreed, time)
    return agreed


@inline
def _leap(clock: LogClock, time: int) -> None:
    clock.time = time
    clock.support = 1
    clock.dissent = 0


@inline
def _follow_witnesses(clock: LogClock) -> None:
    agreed = _agreed_time(clock)
    if agreed > clock.time + _LEAP:
        _leap(clock, agreed)
    elif agreed < clock.time - _LEAP:
        clock.dissent += 1
        if clock.dissent > _OUTVOTED * clock.support:
            _leap(clock, agreed)
    else:
        clock.time = max(clock.time, agreed)
        clock.support += 1
        clock.dissent = 0


@inline
def witness(clock: LogClock, user_key: int, time: int) -> None:
    """Note a basket, and move the clock if enough users agree."""
    is_first = clock.witnessed == 0
    _add_witness(clock, user_key, time)
    if is_first:
        _leap(clock, time)
    elif time == clock.time:
        clock.support += 1
    else:
        _follow_witnesses(clock)

    has_just_leapt = clock.support == 1
    if has_just_leapt or not clock.time <= clock.present <= clock.time + _AHEAD:
        clock.present = clock.time
    if time <= clock.time + _AHEAD:
        clock.present = max(clock.present, time)

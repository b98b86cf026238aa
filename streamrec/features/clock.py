"""The log's clock. It moves when several users agree, so that one wrong timestamp moves nothing."""

import numpy as np

from streamrec.jit.compiler import inline
from streamrec.records import MICROSECONDS_A_DAY

# Places in a clock's array. PRESENT is the latest time heard of that is not far ahead of it.
# SUPPORT counts the baskets since it last leapt, and DISSENT those that have
# since come in a row from long before it. Then come the latest witnesses' hashes, and their times.
TIME, PRESENT, WITNESSED, SUPPORT, DISSENT, _HASHES = range(6)
_WITNESSES = 8
_TIMES = _HASHES + _WITNESSES

_LEAP = 45 * MICROSECONDS_A_DAY
_AHEAD = 4 * MICROSECONDS_A_DAY
_OUTVOTED = 16  # this much more dissent than support shows that the clock was wrong


def new_clock() -> np.ndarray:
    return np.zeros(_TIMES + _WITNESSES, np.int64)


@inline
def _agreed(clock: np.ndarray) -> int:
    """The latest time that more than half of the witnesses have reached."""
    times = clock[_TIMES : _TIMES + min(clock[WITNESSED], _WITNESSES)]
    agreed = np.iinfo(np.int64).min
    for time in times:
        reached = 0
        for other in times:
            reached += other >= time
        if 2 * reached > len(times):
            agreed = max(agreed, time)
    return agreed


@inline
def _hear(clock: np.ndarray, user_hash: int, time: int) -> None:
    place, first = clock[WITNESSED] % _WITNESSES, clock[WITNESSED] == 0
    known = False
    for other in range(min(clock[WITNESSED], _WITNESSES)):
        if clock[_HASHES + other] == user_hash:
            place, known = other, True
    clock[WITNESSED] += not known
    clock[_HASHES + place], clock[_TIMES + place] = user_hash, time
    if time == clock[TIME] and not first:
        clock[SUPPORT] += 1
        return
    agreed = _agreed(clock)
    if agreed < clock[TIME] - _LEAP and not first:
        clock[DISSENT] += 1
        if clock[DISSENT] <= _OUTVOTED * clock[SUPPORT]:
            return
    elif agreed <= clock[TIME] + _LEAP and not first:
        clock[TIME], clock[SUPPORT], clock[DISSENT] = max(clock[TIME], agreed), clock[SUPPORT] + 1, 0
        return
    clock[TIME], clock[SUPPORT], clock[DISSENT] = agreed, 1, 0


@inline
def witness(clock: np.ndarray, user_hash: int, time: int) -> None:
    """Hear of a basket, and move the clock if enough users agree."""
    _hear(clock, user_hash, time)
    earlier, clock[PRESENT] = clock[PRESENT] if clock[SUPPORT] > 1 else clock[TIME], clock[TIME]
    for heard in (earlier, time):
        if heard <= clock[TIME] + _AHEAD:
            clock[PRESENT] = max(clock[PRESENT], heard)

"""Habits: the hour, weekday and pause at which a user takes an item, and how small those baskets are.

A basket's circumstances are eight numbers from -1 to 1: three points on a circle, and its smallness twice.
A habit is their running mean. A user has one in float32, and one for each item in eight signed bytes.
"""

import numpy as np

from streamrec.features.families.declaration import Facts, Family
from streamrec.features.families.request import Request
from streamrec.features.families.user_counters import HABIT, history
from streamrec.features.users import PLACES, Users, pause_of
from streamrec.jit.compiler import inline
from streamrec.jit.intrinsics import f32, log2
from streamrec.records import MICROSECONDS_A_DAY

HOUR, WEEKDAY, PAUSE, SMALLNESS, LAST_SMALLNESS = 0, 2, 4, 6, 7

_STEPS = 256
# Rounded, so that no library's last digit reaches the weights.
_COSINES = np.cos(2 * np.pi * np.arange(_STEPS) / _STEPS).round(6).astype(np.float32)
_FULL = f32(127)
_BLUR = f32(0.9)  # so that even a habit without exception allows for one
_INHERITED = 2  # an item's habit starts as its user's, which counts as this many baskets
_ITEM_MEMORY, _USER_MEMORY = 10, 32  # baskets
_PULL = f32(0.8)  # a ratio r of the item's habit to its user's enters as log2(1 + _PULL * (r - 1))
_LAST_SCALE = f32(16)
_SMALLER = 0.25  # the input from which an item's baskets are clearly smaller than its user's


def _timing(facts: Facts) -> str:
    usual = facts.inputs[USUAL_HOUR:SMALL_BASKETS].sum() >= 0
    return f"{facts.taken} at times like this" if usual else f"{facts.taken} mostly at other times"


def _sizes(facts: Facts) -> str:
    return (
        f"{facts.taken} even in small baskets" if facts.inputs[SMALL_BASKETS] > _SMALLER else history(facts)
    )


HABITS = Family("history")
USUAL_HOUR = HABITS.input("usual hour", _timing, part="moment")
USUAL_WEEKDAY = HABITS.input("usual weekday", _timing, part="moment")
USUAL_PAUSE = HABITS.input("usual pause", _timing, part="moment")
SMALL_BASKETS = HABITS.input("taken in small baskets", _sizes)
SMALL_LAST_BASKET = HABITS.input("last taken in a small basket", _sizes)


@inline
def _point(now: np.ndarray, place: int, step: int) -> None:
    now[place], now[place + 1] = _COSINES[step % _STEPS], _COSINES[(step - _STEPS // 4) % _STEPS]


@inline
def note_time(now: np.ndarray, time: int, pause: int) -> None:
    """Set the three points. Pauses from five minutes to three months lie on 5/8 of theirs, by logarithm."""
    _point(now, HOUR, time // (MICROSECONDS_A_DAY // _STEPS))
    _point(now, WEEKDAY, time // (7 * MICROSECONDS_A_DAY // _STEPS))
    _point(now, PAUSE, np.int64(min(f32(11) * log2(f32(1) + f32(pause / 300e6)), f32(160))))


@inline
def note_size(now: np.ndarray, items: int) -> None:
    now[SMALLNESS] = now[LAST_SMALLNESS] = f32(1) / np.sqrt(f32(items))


@inline
def mean_at(words: np.ndarray, at: int, place: int) -> float:
    """One number of the item's habit that starts at the word `at`."""
    return f32(np.int8(words[at + place // 4] >> 8 * (place % 4))) * (f32(1) / _FULL)


@inline
def _blend(words: np.ndarray, at: int, now: np.ndarray, rate: float) -> None:
    for word in range(PLACES // 4):
        packed = np.int64(0)
        for byte in range(4):
            place = 4 * word + byte
            mean = mean_at(words, at, place)
            mean += (now[place] - mean) * (f32(1) if place == LAST_SMALLNESS else rate)
            packed |= (np.int64(mean * _FULL + f32(128.5)) - 128 & 255) << 8 * byte
        words[at + word] = packed


@inline
def follow_item(words: np.ndarray, at: int, count: int, users: np.ndarray, now: np.ndarray) -> None:
    """Move an item's habit towards its `count`-th basket. `users` is its user's habit before that basket."""
    if count == 1:
        _blend(words, at, users, f32(1))
    _blend(words, at, now, f32(1) / f32(min(count + _INHERITED, _ITEM_MEMORY)))


@inline
def follow_user(habit: np.ndarray, count: int, now: np.ndarray) -> None:
    """Move a user's habit towards their `count`-th basket. Its points start as one basket at no time."""
    for place in range(PLACES):
        habit[place] += (now[place] - habit[place]) / f32(min(count + (place < SMALLNESS), _USER_MEMORY))


@inline
def density(x: float, y: float, now: np.ndarray, place: int) -> float:
    """How usual a point of `now` is, under the wrapped Cauchy law with the mean (x, y). Uniform gives 1."""
    x, y = x * _BLUR, y * _BLUR
    square = x * x + y * y
    return (f32(1) - square) / (f32(1) + square - f32(2) * (x * now[place] + y * now[place + 1]))


@inline
def describe_moment(users: Users, request: Request, user: int, time: int) -> None:
    """Note the circumstances of a request, and how unusual each is for its user."""
    habit = users.habits[user]
    note_time(request.now, time, pause_of(users, user, time))
    for place in range(0, SMALLNESS, 2):
        request.unusual[place // 2] = f32(1) / density(habit[place], habit[place + 1], request.now, place)
    request.unusual[SMALLNESS // 2] = f32(1) / max(habit[SMALLNESS], f32(1e-3))


@inline
def fill_habits(users: Users, request: Request, rows: int, first: int) -> None:
    """Compare each item's habit with its user's, after `fill_history` has found their entries."""
    words, unusual = users.tables.words, request.unusual
    for row in range(rows):
        if request.entries[row] < 0:
            continue
        at, inputs = request.entries[row] + HABIT, request.inputs[row, first:]
        for place in range(0, SMALLNESS, 2):
            usual = density(mean_at(words, at, place), mean_at(words, at, place + 1), request.now, place)
            inputs[USUAL_HOUR + place // 2] = _PULL * (usual * unusual[place // 2] - f32(1))
        smaller, last = (
            mean_at(words, at, SMALLNESS) * unusual[SMALLNESS // 2],
            mean_at(words, at, LAST_SMALLNESS),
        )
        inputs[SMALL_BASKETS] = _PULL * (smaller * smaller - f32(1))
        inputs[SMALL_LAST_BASKET] = _LAST_SCALE * last * last

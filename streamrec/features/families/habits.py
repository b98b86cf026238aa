"""Habits: the hour, weekday and pause at which a user takes an item, and how small those baskets are.

A basket's circumstances are eight numbers from -1 to 1. The hour, the weekday and the pause since the user's
previous basket are each a point (x, y) on a circle. The last two numbers both hold the basket's smallness,
which is 1 / √items. A habit is the running mean of the circumstances, but that an item's last number keeps
only the latest basket's. A user has one habit in float32, and one for each item in eight signed bytes.
"""

import numpy as np

from streamrec.features.families.batch import ItemBatch
from streamrec.features.families.declaration import Facts, Family, Signal
from streamrec.features.families.user_counters import HABIT, history
from streamrec.features.families.visit import VisitState
from streamrec.features.users import PLACES, Users, pause_of
from streamrec.jit.compiler import inline
from streamrec.jit.intrinsics import f32, log2
from streamrec.jit.structs import Struct
from streamrec.records import MICROSECONDS_A_DAY

# Places among the circumstances. A point takes two.
HOUR = 0
WEEKDAY = 2
PAUSE = 4
SMALLNESS = 6
LAST_SMALLNESS = 7

_ANGLES = 256  # on a circle
# Rounded, so that no library's last digit reaches the weights.
_COSINES = np.cos(2 * np.pi * np.arange(_ANGLES) / _ANGLES).round(6).astype(np.float32)
# A pause's angle grows with its logarithm. Those from five minutes to three months take 5/8 of the circle.
_FIVE_MINUTES = 300e6
_ANGLES_A_DOUBLING = f32(11)
_LAST_PAUSE_ANGLE = f32(160)

_BYTE_SCALE = f32(127)  # the byte that stands for 1
_BLUR = f32(0.9)  # shrinks a mean, so that even a habit without exception allows for one
_INHERITED = 2  # an item's habit starts as its user's, which counts as this many baskets
_ITEM_MEMORY = 10  # about how many baskets a running mean covers
_USER_MEMORY = 32
_RATIO_WEIGHT = f32(0.8)  # a ratio r of the item's habit to its user's enters as log2(1 + 0.8 * (r - 1))
_LAST_SCALE = f32(16)
_CLEARLY_SMALLER = 0.25  # the input from which an item's baskets are called smaller than its user's


def _timing(facts: Facts) -> str:
    if facts.inputs[[USUAL_HOUR, USUAL_WEEKDAY, USUAL_PAUSE]].sum() >= 0:
        return f"{facts.taken} at times like this"
    return f"{facts.taken} mostly at other times"


def _sizes(facts: Facts) -> str:
    if facts.inputs[SMALL_BASKETS] > _CLEARLY_SMALLER:
        return f"{facts.taken} even in small baskets"
    return history(facts)


HABITS = Family(Signal.HISTORY)
USUAL_HOUR = HABITS.input("usual hour", _timing, signal=Signal.MOMENT)
USUAL_WEEKDAY = HABITS.input("usual weekday", _timing, signal=Signal.MOMENT)
USUAL_PAUSE = HABITS.input("usual pause", _timing, signal=Signal.MOMENT)
SMALL_BASKETS = HABITS.input("taken in small baskets", _sizes)
SMALL_LAST_BASKET = HABITS.input("last taken in a small basket", _sizes)
_POINTS = ((HOUR, USUAL_HOUR), (WEEKDAY, USUAL_WEEKDAY), (PAUSE, USUAL_PAUSE))  # each with its input


class HabitScratch(Struct):
    """Both are float32 (PLACES,)."""

    now: np.ndarray  # the visit's circumstances
    unusual: np.ndarray  # at each point's place, 1 over the user's density there; 1 over their smallness


def new_habit_scratch() -> HabitScratch:
    return HabitScratch(now=np.zeros(PLACES, np.float32), unusual=np.zeros(PLACES, np.float32))


@inline
def _set_point(now: np.ndarray, place: int, angle: int) -> None:
    now[place] = _COSINES[angle % _ANGLES]
    now[place + 1] = _COSINES[(angle - _ANGLES // 4) % _ANGLES]  # the sine


@inline
def note_time(now: np.ndarray, time: int, pause: int) -> None:
    """Set the three points among some circumstances."""
    _set_point(now, HOUR, time // (MICROSECONDS_A_DAY // _ANGLES))
    _set_point(now, WEEKDAY, time // (7 * MICROSECONDS_A_DAY // _ANGLES))
    pause_angle = _ANGLES_A_DOUBLING * log2(f32(1) + f32(pause / _FIVE_MINUTES))
    _set_point(now, PAUSE, np.int64(min(pause_angle, _LAST_PAUSE_ANGLE)))


@inline
def note_size(now: np.ndarray, items: int) -> None:
    now[SMALLNESS] = f32(1) / np.sqrt(f32(items))
    now[LAST_SMALLNESS] = now[SMALLNESS]


@inline
def _item_mean(words: np.ndarray, at: int, place: int) -> float:
    """One number of the item's habit that starts at the word `at`."""
    byte = np.int8(words[at + place // 4] >> (8 * (place % 4)))
    return f32(byte) * (f32(1) / _BYTE_SCALE)


@inline
def _move_item_habit(words: np.ndarray, at: int, target: np.ndarray, rate: float) -> None:
    """Move the habit that starts at the word `at` by the share `rate` of the way to `target`."""
    for word in range(PLACES // 4):
        packed = np.int64(0)
        for byte in range(4):
            place = 4 * word + byte
            mean = _item_mean(words, at, place)
            mean += (target[place] - mean) * (f32(1) if place == LAST_SMALLNESS else rate)
            rounded = np.int64(mean * _BYTE_SCALE + f32(128.5)) - 128  # the cast floors a positive number
            packed |= (rounded & 255) << (8 * byte)
        words[at + word] = packed


@inline
def count_item_habit(words: np.ndarray, at: int, count: int, user_habit: np.ndarray, now: np.ndarray) -> None:
    """Count the `count`-th basket in the habit of the item entry at `at`. `user_habit` lacks that basket."""
    if count == 1:
        _move_item_habit(words, at + HABIT, user_habit, f32(1))
    _move_item_habit(words, at + HABIT, now, f32(1) / f32(min(count + _INHERITED, _ITEM_MEMORY)))


@inline
def count_user_habit(habit: np.ndarray, count: int, now: np.ndarray) -> None:
    """Count a user's `count`-th basket in their habit."""
    for place in range(PLACES):
        # A point starts at the centre, which counts as one basket, so that the first decides only half.
        baskets = count + 1 if place < SMALLNESS else count
        habit[place] += (now[place] - habit[place]) / f32(min(baskets, _USER_MEMORY))


@inline
def _density(x: float, y: float, now: np.ndarray, place: int) -> float:
    """How usual a point of `now` is, under the wrapped Cauchy law with the mean (x, y). Uniform gives 1."""
    x *= _BLUR
    y *= _BLUR
    square = x * x + y * y
    return (f32(1) - square) / (f32(1) + square - f32(2) * (x * now[place] + y * now[place + 1]))


@inline
def prepare_habits(users: Users, visit: VisitState, scratch: HabitScratch) -> None:
    """Note the circumstances of a visit, and how unusual each is for its user."""
    habit = users.habits[visit.user]
    note_time(scratch.now, visit.time, pause_of(users, visit.user, visit.time))
    for place, _ in _POINTS:
        scratch.unusual[place] = f32(1) / _density(habit[place], habit[place + 1], scratch.now, place)
    scratch.unusual[SMALLNESS] = f32(1) / max(habit[SMALLNESS], f32(1e-3))


@inline
def fill_habits(users: Users, scratch: HabitScratch, items: np.ndarray, batch: ItemBatch, first: int) -> None:
    """Compare each item's habit with its user's."""
    words = users.tables.words
    for row in range(len(items)):
        if batch.entries[row] < 0:
            continue
        at = batch.entries[row] + HABIT
        inputs = batch.inputs[row, first:]
        for place, column in _POINTS:
            usual = _density(
                _item_mean(words, at, place), _item_mean(words, at, place + 1), scratch.now, place
            )
            inputs[column] = _RATIO_WEIGHT * (usual * scratch.unusual[place] - f32(1))
        smaller = _item_mean(words, at, SMALLNESS) * scratch.unusual[SMALLNESS]
        inputs[SMALL_BASKETS] = _RATIO_WEIGHT * (smaller * smaller - f32(1))
        last = _item_mean(words, at, LAST_SMALLNESS)
        inputs[SMALL_LAST_BASKET] = _LAST_SCALE * last * last

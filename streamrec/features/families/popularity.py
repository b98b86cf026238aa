"""What is selling: decayed counts for each item, a ring of the latest events, and the prior's head."""

from typing import NamedTuple

import numpy as np

from streamrec.features.families.declaration import Facts, Family, times
from streamrec.features.families.request import Request
from streamrec.jit.intrinsics import f32, inline, inner, prefetch
from streamrec.records import MICROSECONDS_A_DAY

_half_lives: list[float] = []


def _counter(half_life_days: float) -> int:
    _half_lives.append(half_life_days * MICROSECONDS_A_DAY)
    return len(_half_lives) - 1


# Columns of `counts`.
HOURS = _counter(0.25)
DAYS = _counter(3)
WEEKS = _counter(40)
TRIED = _counter(7)  # only users who never had the item
SEASON = _counter(120)
AGAIN = _counter(120)  # only users who did
HALF_LIVES = np.array(_half_lives)
IN_RING, IN_HEAD, COLUMNS = range(len(HALF_LIVES), len(HALF_LIVES) + 3)  # the item's places in each

_RATE_SCALE, _RATE_DOUBT = f32(64), f32(4)
_BRISK = 5  # sales in recent days; fewer say less than those of recent months


def _sales(facts: Facts) -> str:
    if not facts.purchases:
        return "its popularity"
    days, months = (facts.state.counts[facts.item, span] * facts.state.scale[span] for span in (DAYS, WEEKS))
    if days >= _BRISK:
        return f"sold about {times(days)} in recent days"
    return f"sold about {times(months)} in recent months" if months > 0.5 else "its earlier sales"


POPULARITY = Family("trends", "trends")
SOLD_HOURS = POPULARITY.input("sold in hours", _sales, guess=0.1)
SOLD_DAYS = POPULARITY.input("sold in days", _sales, guess=0.2)
SOLD_WEEKS = POPULARITY.input("sold in weeks", _sales, guess=0.4)
FIRST_TRIES = POPULARITY.input("first tries", _sales)
REPEAT_RATE = POPULARITY.input("repeat rate", _sales)

# Places in `marks`. LAST_GUEST is the number of the latest basket that was learned with no history.
CLOCK, ORIGIN, TAKEN, BASKETS_TAKEN, KNOWN, HEAD_SIZE, HEAD_TAKEN, HEAD_CLOCK, LAST_GUEST = range(9)

RING = 1 << 16
HEAD = 2048
_REBASE = 16 * MICROSECONDS_A_DAY  # the shortest half-life grows a float32 by 2 ** 64 in this time


class Trends(NamedTuple):
    """A count is stored as of ORIGIN and read times its `scale`, so time passing touches no item."""

    counts: np.ndarray  # float32 (items, COLUMNS)
    scale: np.ndarray  # float32: what turns each decayed column into a count as of CLOCK
    total: np.ndarray  # float64: the sum of each decayed column
    marks: np.ndarray  # int64; KNOWN is the number of items that the log has named so far
    ring: np.ndarray  # int32 (RING,)
    head: np.ndarray  # int32 (HEAD,): the items with the highest `prior`, best first


def no_trends() -> Trends:
    counts, scale = np.zeros((1, COLUMNS), np.float32), np.ones(len(HALF_LIVES), np.float32)
    return Trends(
        counts,
        scale,
        np.zeros(len(scale)),
        np.zeros(9, np.int64),
        np.zeros(RING, np.int32),
        np.zeros(HEAD, np.int32),
    )


@inline
def sales(trends: Trends, item: int, column: int) -> float:
    """One of an item's counts, as of the clock."""
    return trends.counts[np.uint32(item), column] * trends.scale[column]


@inline
def fill_popularity(trends: Trends, request: Request, batch: np.ndarray, first: int) -> None:
    for row in range(len(batch)):
        item, inputs = batch[row], request.inputs[row, first:]
        inputs[SOLD_HOURS], inputs[SOLD_DAYS] = sales(trends, item, HOURS), sales(trends, item, DAYS)
        inputs[SOLD_WEEKS], inputs[FIRST_TRIES] = sales(trends, item, WEEKS), sales(trends, item, TRIED)
        inputs[REPEAT_RATE] = (
            _RATE_SCALE * sales(trends, item, AGAIN) / (sales(trends, item, SEASON) + _RATE_DOUBT)
        )


@inline
def prior(counts: np.ndarray, scale: np.ndarray, item: int) -> float:
    """How well an item sells, whoever asks: a blend of its decayed counts."""
    fresh = f32(8) * counts[item, HOURS] * scale[HOURS] + f32(4) * counts[item, DAYS] * scale[DAYS]
    return fresh + f32(4) * counts[item, TRIED] * scale[TRIED] + f32(0.5) * counts[item, WEEKS] * scale[WEEKS]


@inner
def advance(trends: Trends, time: int) -> None:
    """Count a basket, and move the clock to its time unless it is late."""
    marks = trends.marks
    if marks[BASKETS_TAKEN] == 0:
        marks[CLOCK] = marks[ORIGIN] = marks[HEAD_CLOCK] = time
    marks[BASKETS_TAKEN] += 1
    if time <= marks[CLOCK]:
        return
    marks[CLOCK] = time
    rebase = time - marks[ORIGIN] > _REBASE
    for column in range(len(HALF_LIVES)):
        scale = 2.0 ** ((marks[ORIGIN] - time) / HALF_LIVES[column])
        trends.scale[column] = 1 if rebase else scale
        if rebase:
            trends.total[column] *= scale
            for item in range(marks[KNOWN]):
                count = trends.counts[item, column] * scale
                trends.counts[item, column] = count if count > 1e-9 else 0  # subnormal numbers are slow
    if rebase:
        marks[ORIGIN] = time


@inner
def count_sale(trends: Trends, item: int, weight: float, seen: bool, time: int) -> None:
    """Count one item of a basket, after `advance`. A late one is decayed to the clock."""
    counts, marks = trends.counts, trends.marks
    for column in range(len(HALF_LIVES)):
        if column != (TRIED if seen else AGAIN):
            amount = np.float64(weight / trends.scale[column])
            if time < marks[CLOCK]:
                amount *= 2.0 ** ((time - marks[CLOCK]) / HALF_LIVES[column])
            counts[item, column] += amount
            trends.total[column] += amount
    place = marks[TAKEN] % RING
    prefetch(counts, COLUMNS * trends.ring[(place + 8) % RING])
    if marks[TAKEN] >= RING:
        counts[trends.ring[place], IN_RING] -= 1
    trends.ring[place] = item
    counts[item, IN_RING] += 1
    marks[TAKEN] += 1


@inline
def _settle(head: np.ndarray, keys: np.ndarray, place: int, item: int, key: float) -> None:
    """Insert an item among the ordered ones before `place`. Separate loops become block moves."""
    low, high = (0, place) if place and keys[place - 1] < key else (place, place)
    while low < high:
        middle = (low + high) // 2
        low, high = (low, middle) if keys[middle] < key else (middle + 1, high)
    for back in range(place - low):
        head[np.uint64(place - back)] = head[np.uint64(place - back - 1)]
    for back in range(place - low):
        keys[np.uint64(place - back)] = keys[np.uint64(place - back - 1)]
    head[low], keys[low] = item, key


@inner
def refresh_head(trends: Trends, keys: np.ndarray) -> None:
    """Every 1,024 events or three hours, reorder the head and let in what has sold. `keys` is scratch."""
    counts, marks, head = trends.counts, trends.marks, trends.head
    waiting = marks[TAKEN] - marks[HEAD_TAKEN]
    if waiting < min(1024, marks[TAKEN] // 16) and marks[CLOCK] - marks[HEAD_CLOCK] < MICROSECONDS_A_DAY // 8:
        return
    for place in range(marks[HEAD_SIZE]):  # in a loop without branches, the waits for memory overlap
        keys[place] = prior(counts, trends.scale, head[place])
    for place in range(marks[HEAD_SIZE]):
        _settle(head, keys, place, head[place], keys[place])
    for event in range(marks[TAKEN] - min(waiting, RING), marks[TAKEN]):
        item = trends.ring[event % RING]
        prefetch(counts, COLUMNS * trends.ring[(event + 8) % RING])
        key = prior(counts, trends.scale, item)
        if counts[item, IN_HEAD] or (marks[HEAD_SIZE] == HEAD and key <= keys[HEAD - 1]):
            continue
        if marks[HEAD_SIZE] == HEAD:
            counts[head[HEAD - 1], IN_HEAD] = 0
        marks[HEAD_SIZE] = min(marks[HEAD_SIZE] + 1, HEAD)
        counts[item, IN_HEAD] = 1
        _settle(head, keys, marks[HEAD_SIZE] - 1, item, key)
    marks[HEAD_TAKEN], marks[HEAD_CLOCK] = marks[TAKEN], marks[CLOCK]

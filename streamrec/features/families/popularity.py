"""What is selling: for each item, decayed counts of people; a ring of the latest events; the best sellers.

A repeat restores its user's share of a count to 1, and the first few add a little. So nobody counts twice.
"""

import numpy as np

from streamrec.features.families.declaration import Facts, Family
from streamrec.features.families.request import HEAD, UNSEEN, Request
from streamrec.jit.compiler import inline, inner
from streamrec.jit.intrinsics import f32, halved, log2, prefetch
from streamrec.jit.structs import Struct
from streamrec.records import MICROSECONDS_A_DAY

# Whom a counter counts: users who took the item, for the first time, or again; or who touched it.
TAKERS, FIRST_TAKERS, REPEATERS, TOUCHERS = range(4)
_counters: list[tuple[float, int]] = []


def _counter(half_life_days: float, whom: int = TAKERS) -> int:
    _counters.append((half_life_days * MICROSECONDS_A_DAY, whom))
    return len(_counters) - 1


# Columns of `counts`.
HOURS = _counter(0.25)
DAYS = _counter(3)
WEEKS = _counter(40)
TRIED = _counter(7, FIRST_TAKERS)
SEASON = _counter(120)
AGAIN = _counter(120, REPEATERS)
TOUCHED_DAYS = _counter(3, TOUCHERS)
TOUCHED_WEEKS = _counter(40, TOUCHERS)
HALF_LIVES, _WHOM = map(np.array, zip(*_counters))
IN_RING, IN_HEAD, COLUMNS = range(len(HALF_LIVES), len(HALF_LIVES) + 3)  # the item's places in each

_RATE_SCALE, _RATE_DOUBT = f32(64), f32(4)
_REPEAT = f32(0.5)  # what a user's first repeat adds; their n-th adds this over n squared
_HALF_A_PERSON = f32(0.5)
_BRISK = 5  # people in recent days; fewer say less than those of recent months


def _people(facts: Facts, days: int, months: int, verb: str) -> str:
    """A rank, which the log bears out, where a faded count would not."""
    trends = facts.model.trends
    span, when = (days, "days") if sales_of(trends, facts.item, days) >= _BRISK else (months, "months")
    head, own = trends.head[: trends.marks[HEAD_SIZE]], sales_of(trends, facts.item, span)
    ahead = (sales_of(trends, head, span) > own).sum()
    for top in (10, 100, 1000):
        if ahead < top <= len(head) // 2 and own >= _HALF_A_PERSON:
            return f"among the {top:,} most {verb} in recent {when}"
    return f"{verb} by others"


def _sales(facts: Facts) -> str:
    return _people(facts, DAYS, WEEKS, facts.taken)


def _surge(facts: Facts) -> str:
    return "selling faster than usual today"


def _repeats(facts: Facts) -> str:
    return f"how often it is {facts.taken} again"


def _converts(facts: Facts) -> str:
    return f"how often it is {facts.taken} once looked at"


def _interest(facts: Facts) -> str:
    return _people(facts, TOUCHED_DAYS, TOUCHED_WEEKS, "looked at")


POPULARITY = Family("trends")
SOLD_HOURS = POPULARITY.input("sold in hours", _sales, guess=0.1)
SOLD_DAYS = POPULARITY.input("sold in days", _sales, guess=0.2)
SOLD_WEEKS = POPULARITY.input("sold in weeks", _sales, guess=0.4)
SURGE = POPULARITY.input("surge", _surge, guess=0.3)
FIRST_TRIES = POPULARITY.input("first tries", _sales)
REPEAT_RATE = POPULARITY.input("repeat rate", _repeats)
BOUGHT_AGAIN = POPULARITY.input("taken again by others", _repeats, guess=0.5, is_count=False)
INTEREST_DAYS = POPULARITY.input("touched in days", _interest, needs="types")
INTEREST_WEEKS = POPULARITY.input("touched in weeks", _interest, guess=0.05, needs="types")
CONVERSION = POPULARITY.input("taken once touched", _converts, guess=0.8, is_count=False, needs="types")

# Places in `marks`. KNOWN is the number of items that the log has named so far. TAKEN counts the events
# that entered the ring. The counts are as of CLOCK, and ORIGIN moves with it across a gap. PASSED sums the
# time for which they have faded.
CLOCK, ORIGIN, TAKEN, KNOWN, HEAD_SIZE, HEAD_TAKEN, HEAD_CLOCK, PASSED = range(_MARKS := 8)

RING = 1 << 16
_REBASE = 12 * MICROSECONDS_A_DAY  # with one more step, the shortest half-life grows a float32 by 2 ** 64
_LONGEST_STEP = (
    4 * MICROSECONDS_A_DAY
)  # a longer gap fades no more than this, so best-sellers keep their order


class Trends(Struct):
    """A count is stored as of ORIGIN and read times its `scale`, so time passing touches no item."""

    counts: np.ndarray  # float32 (items, COLUMNS)
    scale: np.ndarray  # float32: what turns each decayed column into a count as of CLOCK
    total: np.ndarray  # float64: the sum of each decayed column
    marks: np.ndarray  # int64
    ring: np.ndarray  # int32 (RING,)
    head: np.ndarray  # int32 (HEAD,): the items with the highest `prior`, best first


def no_trends() -> Trends:
    counts, scale = np.zeros((1, COLUMNS), np.float32), np.ones(len(HALF_LIVES), np.float32)
    items = np.zeros(RING, np.int32), np.zeros(HEAD, np.int32)
    return Trends(counts, scale, np.zeros(len(scale)), np.zeros(_MARKS, np.int64), *items)


def sales_of(trends: Trends, items: np.ndarray | int, column: int) -> np.ndarray:
    """One of the counts of some items, as of the clock."""
    return trends.counts[items, column] * trends.scale[column]


@inline
def sales(trends: Trends, item: int, column: int) -> float:
    """`sales_of`, for kernels."""
    return trends.counts[np.uint32(item), column] * trends.scale[column]


@inline
def usual_conversion(trends: Trends) -> float:
    """How many take an item for each who touches one."""
    touched = trends.total[TOUCHED_WEEKS] * trends.scale[TOUCHED_WEEKS]
    return f32((trends.total[WEEKS] * trends.scale[WEEKS] + _HALF_A_PERSON) / (touched + 1))


@inline
def conversion_lift(trends: Trends, item: int, usual: float) -> float:
    """An item's takers, against as many as usually follow from its touches."""
    return (sales(trends, item, WEEKS) + _HALF_A_PERSON) / (
        usual * sales(trends, item, TOUCHED_WEEKS) + _HALF_A_PERSON
    )


@inline
def fill_popularity(trends: Trends, request: Request, batch: np.ndarray, first: int) -> None:
    today = f32(trends.total[HOURS] * trends.scale[HOURS] / (trends.total[WEEKS] * trends.scale[WEEKS] + 1))
    converts = usual_conversion(trends)
    again = f32(trends.total[AGAIN] / (trends.total[SEASON] + 1e-9))
    for row in range(len(batch)):
        item, inputs = batch[row], request.inputs[row, first:]
        inputs[SOLD_HOURS], inputs[SOLD_DAYS] = sales(trends, item, HOURS), sales(trends, item, DAYS)
        inputs[SOLD_WEEKS], inputs[FIRST_TRIES] = sales(trends, item, WEEKS), sales(trends, item, TRIED)
        usual = today * inputs[SOLD_WEEKS] + f32(1)
        inputs[SURGE] = max(inputs[SOLD_HOURS] / usual - f32(2), f32(0))
        sold, repeaters = sales(trends, item, SEASON), sales(trends, item, AGAIN)
        inputs[REPEAT_RATE] = _RATE_SCALE * repeaters / (sold + _RATE_DOUBT)
        if request.standing[row] != UNSEEN:  # against the shop's usual share of buyers who come again
            inputs[BOUGHT_AGAIN] = log2((repeaters + _HALF_A_PERSON) / (again * sold + _HALF_A_PERSON))
        inputs[CONVERSION] = log2(min(conversion_lift(trends, item, converts), f32(1)))
        inputs[INTEREST_DAYS] = sales(trends, item, TOUCHED_DAYS)
        inputs[INTEREST_WEEKS] = sales(trends, item, TOUCHED_WEEKS)


@inline
def prior(counts: np.ndarray, scale: np.ndarray, item: int) -> float:
    """How well an item sells, whoever asks: a blend of its decayed counts."""
    fresh = f32(8) * counts[item, HOURS] * scale[HOURS] + f32(4) * counts[item, DAYS] * scale[DAYS]
    settled = f32(4) * counts[item, TRIED] * scale[TRIED] + f32(0.5) * counts[item, WEEKS] * scale[WEEKS]
    return fresh + settled + f32(0.1) * counts[item, TOUCHED_DAYS] * scale[TOUCHED_DAYS]


@inner
def advance(trends: Trends, time: int) -> None:
    """Follow the log's clock."""
    marks = trends.marks
    step = time - marks[CLOCK]
    marks[CLOCK] = time
    faded = min(max(step, 0), _LONGEST_STEP)
    marks[PASSED], marks[ORIGIN] = marks[PASSED] + faded, marks[ORIGIN] + step - faded
    if step <= 0:
        return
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
def count_person(
    trends: Trends, item: int, is_goal: bool, earlier: int, pause: int, time: int, sign: int
) -> None:
    """Count a user who took or touched an item `earlier` times before, last `pause` microseconds ago.

    An event before the clock is decayed to it. A `sign` of -1 takes the user out again.
    """
    for column in range(len(HALF_LIVES)):
        whom = _WHOM[column]
        if is_goal == (whom == TOUCHERS) or whom == (FIRST_TAKERS if earlier else REPEATERS):
            continue
        amount = f32(sign) / trends.scale[column]
        if earlier > (whom == REPEATERS):
            kept = halved(f32(max(pause, 0) / HALF_LIVES[column]))
            amount *= f32(1) - kept + kept * _REPEAT / f32(earlier * earlier)
        if time < trends.marks[CLOCK]:
            amount *= halved(f32((trends.marks[CLOCK] - time) / HALF_LIVES[column]))
        amount = max(amount, -trends.counts[item, column])
        trends.counts[item, column] += amount
        trends.total[column] += amount


@inline
def enter_ring(trends: Trends, item: int) -> None:
    counts, marks = trends.counts, trends.marks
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
    """Every few thousand events or six hours, reorder the head and let in what sold. `keys` is scratch."""
    counts, marks, head = trends.counts, trends.marks, trends.head
    waiting = marks[TAKEN] - marks[HEAD_TAKEN]
    due = max(min(marks[TAKEN] // 16, 2048), min(marks[TAKEN] // 256, 16384))
    if waiting < due and marks[CLOCK] - marks[HEAD_CLOCK] < MICROSECONDS_A_DAY // 4:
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

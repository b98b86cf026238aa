"""What is selling: decayed counts of people for each item, a ring of the latest events, and the best sellers.

The counts are of people, not events. A repeat restores its user's share of a count to 1, and the first few
repeats add a little more, so that nobody counts twice.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from streamrec.features.columns import Columns
from streamrec.features.families.batch import ItemBatch
from streamrec.features.families.declaration import Facts, Family, Needs, Signal
from streamrec.jit.compiler import inline, kernel, no_alloc_kernel
from streamrec.jit.intrinsics import f32, halved, log2, prefetch
from streamrec.jit.structs import Scalar, Struct
from streamrec.records import MICROSECONDS_A_DAY

# Whom a counter counts: users who took the item, took it for the first time, took it again, touched it, or
# took it after touching it.
TAKERS, FIRST_TAKERS, REPEATERS, TOUCHERS, CONVERTERS = range(5)
OWN_RULE = 5  # the counter's own family counts in it, with `add_count`

TREND_COLUMNS = Columns("row of trends")
_half_lives: list[float] = []
_audiences: list[int] = []


def _counter(name: str, half_life_days: float, whom: int) -> int:
    """Declare a decayed counter. Counting it, storing it and merging it across lanes follow from this."""
    column = TREND_COLUMNS.add(name)
    if column != len(_half_lives):
        raise ValueError(f"Declare the counter {name!r} before the columns that do not decay.")
    _half_lives.append(half_life_days * MICROSECONDS_A_DAY)
    _audiences.append(whom)
    return column


HOURS = _counter("hours", 0.25, TAKERS)
DAYS = _counter("days", 3, TAKERS)
WEEKS = _counter("weeks", 40, TAKERS)
TRIED = _counter("tried", 7, FIRST_TAKERS)
SEASON = _counter("season", 120, TAKERS)
AGAIN = _counter("again", 120, REPEATERS)
TOUCHED_DAYS = _counter("touched in days", 3, TOUCHERS)
TOUCHED_WEEKS = _counter("touched in weeks", 40, TOUCHERS)
CONVERTED = _counter("converted", 40, CONVERTERS)
# The attention that shown lists gave the item, and their responses. See `shown`.
SHOWINGS = _counter("showings", 40, OWN_RULE)
RESPONSES = _counter("responses", 40, OWN_RULE)
# Of an item that came on sale as new, and otherwise 0: when, and its prior. See `new_items`.
LAUNCH_DAY = TREND_COLUMNS.add("launch day")
LIKE_DEMAND = TREND_COLUMNS.add("like demand")
LIKE_SPREAD = TREND_COLUMNS.add("like spread")
IN_RING = TREND_COLUMNS.add("in ring")  # how many of the events in the ring are the item's
IS_BEST_SELLER = TREND_COLUMNS.add("is best seller")  # 1 or 0
COLUMNS = TREND_COLUMNS.close()
HALF_LIVES = np.array(_half_lives)  # in microseconds, of each decayed column
_WHOM = np.array(_audiences)

RING = 1 << 16  # the latest events that are kept
NEW_ITEMS = 1024  # the latest new items that are kept
BEST_SELLERS = 2048  # the items that are kept in order of their sales

# Stored counts grow as the clock leaves their origin. After this long, and one more step of the clock, the
# shortest half-life has grown them by 2 ** 64, so they are rescaled to a new origin.
_REBASE_AFTER = 12 * MICROSECONDS_A_DAY
# A longer gap in the log decays the counts by no more than this, so that best sellers keep their order.
_LONGEST_STEP = 4 * MICROSECONDS_A_DAY
_NOBODY = 1e-9  # a smaller count is set to 0, because arithmetic on subnormal numbers is slow
_ROUNDING = 1e-5  # a lane that changed a count by a smaller share has not changed it

_REPEAT = f32(0.5)  # what a user's first repeat adds; their n-th adds this over n squared
_RATE_SCALE = f32(64)
_RATE_SHRINKAGE = f32(4)  # added to an item's takers, so that a rare item has no high repeat rate
_HALF_A_PERSON = f32(0.5)  # added to both sides of a ratio of counts
_FIRST_TOUCHERS = 5  # the usual conversion starts as if half a person had followed so many
_CREDITED = 0.01  # an input that exceeds its count by more than this rounding was raised by `new_items`
_ENOUGH_FOR_DAYS = 5  # with fewer people in recent days, `explain` speaks of recent months


def _rank_in_words(facts: Facts, days: int, months: int, verb: str) -> str:
    """A reason gives a rank, which a reader can check in the log, and never a decayed count."""
    trends = facts.model.trends
    if sales_of(trends, facts.item, days) >= _ENOUGH_FOR_DAYS:
        column, when = days, "days"
    else:
        column, when = months, "months"
    own = sales_of(trends, facts.item, column)
    best_sellers = trends.best_sellers[: trends.best_seller_count]
    ahead = (sales_of(trends, best_sellers, column) > own).sum()
    for top in (10, 100, 1000):
        if ahead < top <= len(best_sellers) // 2 and own >= _HALF_A_PERSON:
            return f"among the {top:,} most {verb} in recent {when}"
    return f"{verb} by others"


def _sales(facts: Facts) -> str:
    trends = facts.model.trends
    if facts.inputs[SOLD_WEEKS] > np.log2(1 + sales_of(trends, facts.item, WEEKS)) + _CREDITED:
        return "new, and credited with the demand for items like it"
    return _rank_in_words(facts, DAYS, WEEKS, facts.taken)


def _surge(facts: Facts) -> str:
    return "selling faster than usual today"


def _repeats(facts: Facts) -> str:
    return f"how often it is {facts.taken} again"


def _converts(facts: Facts) -> str:
    return f"how often it is {facts.taken} once looked at"


def _interest(facts: Facts) -> str:
    return _rank_in_words(facts, TOUCHED_DAYS, TOUCHED_WEEKS, "looked at")


POPULARITY = Family(Signal.TRENDS)
SOLD_HOURS = POPULARITY.input("sold in hours", _sales, initial_weight=0.1)
SOLD_DAYS = POPULARITY.input("sold in days", _sales, initial_weight=0.2)
SOLD_WEEKS = POPULARITY.input("sold in weeks", _sales, initial_weight=0.4)
SURGE = POPULARITY.input("surge", _surge, initial_weight=0.3)
FIRST_TRIES = POPULARITY.input("first tries", _sales)
REPEAT_RATE = POPULARITY.input("repeat rate", _repeats)
BOUGHT_AGAIN = POPULARITY.input("taken again by others", _repeats, initial_weight=0.5, is_count=False)
INTEREST_DAYS = POPULARITY.input("touched in days", _interest, needs=Needs.TYPES)
INTEREST_WEEKS = POPULARITY.input("touched in weeks", _interest, initial_weight=0.05, needs=Needs.TYPES)
CONVERSION = POPULARITY.input(
    "taken once touched", _converts, initial_weight=0.8, is_count=False, needs=Needs.TYPES
)


class Trends(Struct):
    """A count is stored as of `origin` and read times its `scale`, so that passing time touches no item."""

    counts: np.ndarray  # float32 (items, COLUMNS)
    scale: np.ndarray  # float32: what turns each decayed column into a count as of `clock`
    total: np.ndarray  # float64: the sum of each decayed column
    ring: np.ndarray  # int32 (RING,): the item of event number n lies at n % RING
    best_sellers: np.ndarray  # int32 (BEST_SELLERS,), best first; `best_seller_list` keeps it
    new_items: np.ndarray  # int32 (NEW_ITEMS,): the new item number n lies at n % NEW_ITEMS
    clock = Scalar()
    origin = Scalar()  # across a long gap in the log, it moves with the clock
    event_count = Scalar()  # the events that have entered the ring
    item_count = Scalar()  # the items that the log has named so far
    best_seller_count = Scalar()
    launches = Scalar()  # the items that have entered `new_items`
    sorted_at_event = Scalar()  # `event_count` when the best sellers were last sorted
    sorted_at_time = Scalar()  # and `clock`
    decayed_for = Scalar()  # the time over which the counts have decayed: all but the long gaps


def new_trends() -> Trends:
    return Trends(
        counts=np.zeros((1, COLUMNS), np.float32),
        scale=np.ones(len(HALF_LIVES), np.float32),
        total=np.zeros(len(HALF_LIVES)),
        ring=np.zeros(RING, np.int32),
        best_sellers=np.zeros(BEST_SELLERS, np.int32),
        new_items=np.zeros(NEW_ITEMS, np.int32),
    )


def sales_of(trends: Trends, items: np.ndarray | int, column: int) -> np.ndarray:
    """One of the counts of some items, as of the clock."""
    return trends.counts[items, column] * trends.scale[column]


@inline
def sales(trends: Trends, item: int, column: int) -> float:
    """`sales_of`, for kernels."""
    return trends.counts[np.uint32(item), column] * trends.scale[column]


@inline
def total_sales(trends: Trends, column: int) -> float:
    """The sum of one count over all items, as of the clock."""
    return trends.total[column] * trends.scale[column]


@inline
def prior(counts: np.ndarray, scale: np.ndarray, item: int) -> float:
    """How well an item sells, whoever asks: a blend of its decayed counts."""
    fresh = f32(8) * counts[item, HOURS] * scale[HOURS] + f32(4) * counts[item, DAYS] * scale[DAYS]
    settled = f32(4) * counts[item, TRIED] * scale[TRIED] + f32(0.5) * counts[item, WEEKS] * scale[WEEKS]
    return fresh + settled + f32(0.1) * counts[item, TOUCHED_DAYS] * scale[TOUCHED_DAYS]


@inline
def usual_conversion(trends: Trends) -> float:
    """The share of those who touch an item that go on to take it.

    Sales that followed no touch do not count: they may be from a time, or a shop, that logged no touches.
    """
    touchers = total_sales(trends, TOUCHED_WEEKS) + _FIRST_TOUCHERS
    return f32((total_sales(trends, CONVERTED) + _HALF_A_PERSON) / touchers)


@inline
def conversion_lift(trends: Trends, item: int, usual: float) -> float:
    """Those who took an item after touching it, against as many as usually do."""
    expected = usual * sales(trends, item, TOUCHED_WEEKS)
    return (sales(trends, item, CONVERTED) + _HALF_A_PERSON) / (expected + _HALF_A_PERSON)


@inline
def fill_popularity(trends: Trends, items: np.ndarray, batch: ItemBatch, first: int) -> None:
    usual_hours_share = f32(total_sales(trends, HOURS) / (total_sales(trends, WEEKS) + 1))
    usual_repeat_share = f32(trends.total[AGAIN] / (trends.total[SEASON] + 1e-9))
    conversion = usual_conversion(trends)
    for row in range(len(items)):
        item = items[row]
        inputs = batch.inputs[row, first:]
        inputs[SOLD_HOURS] = sales(trends, item, HOURS)
        inputs[SOLD_DAYS] = sales(trends, item, DAYS)
        inputs[SOLD_WEEKS] = sales(trends, item, WEEKS)
        inputs[FIRST_TRIES] = sales(trends, item, TRIED)
        # A surge is what the last hours have sold beyond twice the usual.
        usual = usual_hours_share * inputs[SOLD_WEEKS] + f32(1)
        inputs[SURGE] = max(inputs[SOLD_HOURS] / usual - f32(2), f32(0))
        takers = sales(trends, item, SEASON)
        repeaters = sales(trends, item, AGAIN)
        inputs[REPEAT_RATE] = _RATE_SCALE * repeaters / (takers + _RATE_SHRINKAGE)
        if batch.taken[row]:
            expected = usual_repeat_share * takers
            inputs[BOUGHT_AGAIN] = log2((repeaters + _HALF_A_PERSON) / (expected + _HALF_A_PERSON))
        inputs[CONVERSION] = log2(min(conversion_lift(trends, item, conversion), f32(1)))
        inputs[INTEREST_DAYS] = sales(trends, item, TOUCHED_DAYS)
        inputs[INTEREST_WEEKS] = sales(trends, item, TOUCHED_WEEKS)


@no_alloc_kernel
def advance(trends: Trends, time: int) -> None:
    """Move the trends' clock to the log's. A step backwards decays nothing."""
    step = time - trends.clock
    decaying = min(max(step, 0), _LONGEST_STEP)
    trends.clock = time
    trends.decayed_for += decaying
    trends.origin += step - decaying
    if step <= 0:
        return
    rebase = time - trends.origin > _REBASE_AFTER
    for column in range(len(HALF_LIVES)):
        scale = 2.0 ** ((trends.origin - time) / HALF_LIVES[column])
        if rebase:
            trends.scale[column] = 1
            trends.total[column] *= scale
            for item in range(trends.item_count):
                count = trends.counts[item, column] * scale
                trends.counts[item, column] = count if count > _NOBODY else 0
        else:
            trends.scale[column] = scale
    if rebase:
        trends.origin = time


@inline
def _is_counted(whom: int, is_goal: bool, earlier: int, was_touched: bool) -> bool:
    if whom == CONVERTERS:
        return is_goal and was_touched
    if whom == TOUCHERS:
        return not is_goal
    if whom == FIRST_TAKERS:
        return is_goal and earlier == 0
    if whom == REPEATERS:
        return is_goal and earlier > 0
    return is_goal and whom == TAKERS


@no_alloc_kernel
def count_person(
    trends: Trends,
    item: int,
    is_goal: bool,
    was_touched: bool,
    earlier: int,
    pause: int,
    time: int,
) -> None:
    """Count a user who took or touched an item `earlier` times before, last `pause` microseconds ago.

    `was_touched` says whether they have ever touched it. An event before the clock is decayed to it.
    """
    for column in range(len(HALF_LIVES)):
        whom = _WHOM[column]
        if not _is_counted(whom, is_goal, earlier, was_touched):
            continue
        amount = f32(1) / trends.scale[column]
        is_in_count = earlier > 1 if whom == REPEATERS else earlier > 0
        if is_in_count:  # restore what has decayed of the user's share, and add a little for the repeat
            kept = halved(f32(max(pause, 0) / HALF_LIVES[column]))
            amount *= f32(1) - kept + kept * _REPEAT / f32(earlier * earlier)
        if time < trends.clock:
            amount *= halved(f32((trends.clock - time) / HALF_LIVES[column]))
        trends.counts[item, column] += amount
        trends.total[column] += amount


@inline
def add_count(trends: Trends, item: int, column: int, amount: float, time: int) -> None:
    """Add to one of an item's counts. An amount from before the clock is decayed to it."""
    amount = amount * halved(f32(max(trends.clock - time, 0) / HALF_LIVES[column])) / trends.scale[column]
    trends.counts[item, column] += amount
    trends.total[column] += amount


@inline
def enter_ring(trends: Trends, item: int) -> None:
    """Put an event in the ring, in place of the oldest."""
    place = trends.event_count % RING
    prefetch(trends.counts, COLUMNS * trends.ring[(place + 8) % RING])
    if trends.event_count >= RING:
        trends.counts[trends.ring[place], IN_RING] -= 1
    trends.ring[place] = item
    trends.counts[item, IN_RING] += 1
    trends.event_count += 1


# Merging across lanes, which learn side by side from the same trends. The people whom they counted are added
# up, and their latest events share the ring.


@kernel
def _decay_over(microseconds: int) -> np.ndarray:
    """What is left of each count after a time."""
    kept = np.empty(len(HALF_LIVES), np.float32)
    for column in range(len(kept)):
        kept[column] = 2.0 ** (-max(microseconds, 0) / HALF_LIVES[column])
    return kept


def _decayed_counts(trends: Trends, decayed_for: int) -> np.ndarray:
    """The counts as they will be once `trends.decayed_for` has that value."""
    kept = trends.scale * _decay_over(decayed_for - trends.decayed_for)
    return trends.counts[:, : len(HALF_LIVES)] * kept


def trend_changes(start: Trends, end: Trends) -> dict[str, np.ndarray]:
    """What a lane changed of the trends. The people whom it counted are as of its own clock."""
    before = _decayed_counts(start, end.decayed_for)
    added = _decayed_counts(end, end.decayed_for) - before
    items = np.flatnonzero((abs(added) > _ROUNDING * before + _NOBODY).any(axis=1))
    events = np.arange(max(start.event_count, end.event_count - RING), end.event_count)
    return {"counted": items, "people": added[items], "scalars": end.scalars, "ring": end.ring[events % RING]}


class TrendMerger:
    """Adds lanes' `trend_changes` to the trends that they started from.

    `scalars` are those of the lane whose clock the merged trends will have.
    """

    def __init__(self, trends: Trends, scalars: np.ndarray) -> None:
        self._trends = trends
        leader = trends._replace(scalars=scalars)
        self._clock = leader.clock
        self._decayed_for = leader.decayed_for
        self._counts = _decayed_counts(trends, self._decayed_for)
        self._rings: list[np.ndarray] = []
        self._events = 0

    def add(self, changes: Mapping[str, np.ndarray]) -> None:
        trends = self._trends
        lane = trends._replace(scalars=changes["scalars"])
        decay = _decay_over(self._decayed_for - lane.decayed_for)
        self._counts[changes["counted"]] += changes["people"] * decay
        self._rings.append(changes["ring"])
        self._events += lane.event_count - trends.event_count
        trends.item_count = max(trends.item_count, lane.item_count)

    def finish(self) -> None:
        """Write the merged trends. The best sellers follow when the next basket is counted."""
        trends = self._trends
        counts = np.where(self._counts > _NOBODY, self._counts, 0)
        trends.counts[:, : len(HALF_LIVES)] = counts
        trends.scale[:] = 1
        trends.total[:] = counts[: trends.item_count].sum(axis=0, dtype=np.float64)
        trends.clock = self._clock
        trends.origin = self._clock
        trends.decayed_for = self._decayed_for
        trends.event_count += self._events
        latest = _interleaved(self._rings)[-RING:]
        trends.ring[np.arange(trends.event_count - len(latest), trends.event_count) % RING] = latest
        trends.counts[:, IN_RING] = np.bincount(
            trends.ring[: trends.event_count], minlength=len(trends.counts)
        )


def _interleaved(runs: Sequence[np.ndarray]) -> np.ndarray:
    """The runs' values, each run spread evenly over the whole."""
    places = np.concatenate([np.arange(1, len(run) + 1) / max(len(run), 1) for run in runs])
    return np.concatenate(runs)[np.argsort(places, kind="stable")]

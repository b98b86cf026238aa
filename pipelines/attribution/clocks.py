"""How the log's times relate to the lists': how exact they are, how far they reach, whether they agree."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from streamrec.pipelines.attribution.actions import are_goals
from streamrec.records import MICROSECONDS_A_DAY
from streamrec.settings.inputs import EventSettings
from streamrec.storage import Ref, Store

SECOND, MINUTE, HOUR, DAY = 10**6, 60 * 10**6, 3600 * 10**6, MICROSECONDS_A_DAY

# The units to which logs round their times, each with the share of rows on a whole unit that shows such
# rounding. Chance puts one row in 60 on a whole minute, and a log may mix exact sources with rounded ones.
_UNITS = {SECOND: 0.25, MINUTE: 0.25, DAY: 0.9}

_MOST_OFFSET = 14  # hours between two time zones
# Half hours. They start a minute late, since a rounded time is taken at its end.
_LAG_BINS = np.arange(-_MOST_OFFSET * HOUR, _MOST_OFFSET * HOUR + 1, HOUR // 2) + MINUTE
_LEAST_EVIDENCE = 10  # people or rows, before the clocks are doubted
_SLACK = 20 * MINUTE  # by which two clocks in one zone may differ
_REMEDY = (
    'If the log\'s times are local, name their zone under [events], as in timezone = "{example}". Then run '
    "`streamrec fit CONFIG --rebuild`, and restart any `serve` or `watch`. Now events.timezone is {zone}."
)
_REMEDY_FOR_FEEDS = (
    "If the log's times are local, give each new one its offset, as in {now}. This warning then fades as new "
    "buyers come. Leave events.timezone at {zone}: this store has posted or streamed events, which cannot be "
    "read again in another zone."
)


class Stamps(NamedTuple):
    """What the recent events' times show."""

    timezone: str
    counts: np.ndarray  # for other events and for purchases: the rows on each whole unit, and all rows
    latest_purchase: int | None
    early: int  # rows that were committed before their own time

    def units(self, is_goal: bool) -> list[int]:
        """The units to which some purchases, or some other events, are rounded. The coarsest is last."""
        *whole, rows = self.counts[int(is_goal)]
        return [unit for (unit, share), count in zip(_UNITS.items(), whole) if count > share * rows]

    def latest_meant(self, times: np.ndarray, is_goal: np.ndarray) -> np.ndarray:
        """The end of the second, minute or day that each time stands for.

        A purchase at "12:00" may have followed a list of 12:00:30, so it is taken to.
        """
        ends, local = times.copy(), local_times(times, self.timezone)
        for goal in (False, True):
            for unit in self.units(goal):
                is_rounded = (is_goal == goal) & (local % unit == 0)
                ends[is_rounded] = times[is_rounded] + unit - 1
        return ends


def read_stamps(store: Store, ref: Ref, names: EventSettings, since: int, committed: int) -> Stamps:
    """Those of a block's events since a time. `committed` is the time of the store's latest commit."""
    rows = store.read_table(ref, ["time", "type"])
    rows = rows.filter(rows["time"].to_numpy() >= since)
    times, is_goal = rows["time"].to_numpy(), are_goals(rows, names)
    local = local_times(times, names.timezone)
    counts = [
        [*(np.count_nonzero(own % unit == 0) for unit in _UNITS), len(own)]
        for own in (local[~is_goal], local[is_goal])
    ]
    latest = int(times[is_goal].max()) if is_goal.any() else None
    return Stamps(names.timezone, np.array(counts), latest, int(np.sum(times > committed + _SLACK)))


def merged_stamps(parts: Sequence[Stamps], timezone: str) -> Stamps:
    counts = sum((part.counts for part in parts), np.zeros((2, len(_UNITS) + 1), int))
    latest = max((part.latest_purchase for part in parts if part.latest_purchase is not None), default=None)
    return Stamps(timezone, counts, latest, sum(part.early for part in parts))


def count_lags(lists: pd.DataFrame, actions: pd.DataFrame, committed: int) -> np.ndarray:
    """A histogram of how long after their first recorded list each person's nearest purchase came.

    Clicks would hide the fault where a tracker gives its times in UTC, and only the orders' are local. After
    a list that is later than the commit, the store can have no purchase yet, so that list shows nothing.
    """
    actions = actions[actions["is_goal"]]
    firsts = lists[~lists["is_logged"]].groupby("person", sort=False)["time"].min()
    firsts = firsts[firsts <= committed]
    places = firsts.index.get_indexer(actions["person"])
    lags = actions["time"].to_numpy()[places >= 0] - firsts.to_numpy()[places[places >= 0]]
    nearest = pd.Series(np.abs(lags)).groupby(places[places >= 0]).idxmin()
    return np.histogram(lags[nearest.to_numpy(int)], _LAG_BINS)[0]


def is_log_behind(lags: np.ndarray) -> bool:
    """Whether most users buy the same few hours before their first list, as when a log's zone lies west.

    While the latest orders are still to be exported, all purchases come before too, but at scattered lags.
    """
    before = lags[_LAG_BINS[1:] < 0]
    return before.sum() >= max(_LEAST_EVIDENCE, 0.75 * lags.sum()) and _are_bunched(before, hours=2)


def _is_log_ahead(lags: np.ndarray) -> bool:
    """Whether hardly anyone buys within an hour of a list, and most do in one later hour."""
    later = lags[_LAG_BINS[:-1] >= HOUR]
    return later.sum() >= max(_LEAST_EVIDENCE, 0.95 * lags.sum()) and _are_bunched(later, hours=1)


def _are_bunched(lags: np.ndarray, hours: int) -> bool:
    """Whether most of them lie within so many hours."""
    return bool(np.convolve(lags, np.ones(2 * hours)).max() > lags.sum() / 2)


def clock_warnings(stamps: Stamps, lags: np.ndarray, has_feeds: bool) -> list[str]:
    """What is wrong with the log's times, given the sum of `count_lags`. A feed is read only once."""
    if DAY in stamps.units(is_goal=True):
        return [
            "The log gives its purchases only a date, so each counts as if it came after that day's lists. "
            "For exact figures, export the time of day too."
        ]
    hours = abs(_LAG_BINS[lags.argmax()] / HOUR + 0.25)
    usual_lag = "an hour" if hours < 1.5 else f"{hours:.0f} hours"
    if is_log_behind(lags):
        sign = f"users buy about {usual_lag} before they are shown a list, so their purchases are missed"
        example = "America/New_York"
    elif stamps.early >= _LEAST_EVIDENCE:
        sign, example = f"{stamps.early:,} events reached the store before their own time", "Europe/Berlin"
    elif _is_log_ahead(lags):
        sign, example = f"users buy only about {usual_lag} after they are shown a list", "Europe/Berlin"
    else:
        return []
    now = pd.Timestamp.now(example).isoformat(timespec="seconds")
    remedy = (_REMEDY_FOR_FEEDS if has_feeds else _REMEDY).format(
        example=example, now=now, zone=stamps.timezone
    )
    return [f"The log's clock seems to disagree with the service's: {sign}. {remedy}"]


def local_times(times: np.ndarray, timezone: str) -> np.ndarray:
    """What the shop's clock read at some times, in microseconds since 1970."""
    moments = pd.DatetimeIndex(times.view("datetime64[us]"), tz="UTC")
    return moments.tz_convert(timezone).tz_localize(None).to_numpy().view(np.int64)


def spelled_time(time: int | None, timezone: str) -> str | None:
    """To the minute, with its zone."""
    if time is None:
        return None
    return f"{pd.Timestamp(time // SECOND, unit='s', tz=timezone):%Y-%m-%d %H:%M %Z}"

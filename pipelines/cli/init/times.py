"""Which columns of a log give its times, and their form and zone."""

import re
from collections.abc import Sequence
from zoneinfo import available_timezones

import numpy as np

from streamrec.errors import InputError
from streamrec.pipelines.cli.init import checks
from streamrec.pipelines.cli.init.choices import Choice, listing
from streamrec.pipelines.cli.init.roles import ways_forward
from streamrec.pipelines.cli.init.samples import NAMED, Sample
from streamrec.pipelines.cli.init.vocabulary import mentions, words, zone_called
from streamrec.records import MICROSECONDS_A_DAY
from streamrec.rows.times import AMBIGUOUS, UNREADABLE, Times, doubt_about_numbers, read_times

_OFFSET = re.compile(r"(?i)(?:\(?(?:utc|gmt) ?)?([-+])(0?\d|1[0-4])(?::?([0-5]\d))?(?:\).*)?")
_PARTS = ("year", "month", "day", "hour", "minute", "second")
_MINUTE = 60 * 10**6
_SHORTEST_SPAN = 15 * _MINUTE
_SAME_MOMENT = 1.6 * MICROSECONDS_A_DAY  # a date is this near to its timestamp, in any zone


def propose_time(log: Sample, given: str, user: str, item: str) -> list[Choice]:
    """`time`, and its format and zone where they are needed. `given` is a column that the user named."""
    found = [given] if given else _candidates(log)
    faults = {name: _fault(log, name, found, user, item) for name in found}
    sound = found if given else [name for name in found if not faults[name]]
    parts = [] if given else _parts(log)
    if parts and not any(log.fit(name, "time") for name in sound):
        columns = parts
    elif sound:
        columns = _with_clock(log, sound[0], may_replace=not given)
    else:
        raise _refusal(log, faults)
    others = [name for name in sound if name not in columns]
    if len(columns) == 1 and (rivals := _rivals(log, sound[0], others)):
        raise InputError(
            f"Cannot tell which column of {log.name} says when an item was chosen: "
            f"{listing([sound[0], *rivals], last='and')} fit alike, and they disagree. "
            "Settle it with --time COLUMN."
        )
    log.used.update(columns)
    time = Choice("time", columns if len(columns) > 1 else columns[0], columns, others[:3])
    form = _format(log, columns)
    if given and faults[given] and not form:
        time.doubt = f"{given!r} {faults[given]}"
    return [time, *_zone(log, columns), *form]


def propose_updated(log: Sample, user: str, item: str) -> list[Choice]:
    """The column that says when a line last changed, and not when its product or its customer did."""

    def is_readable(name: str) -> bool:
        times = log.times(name)
        return not times.evidence["small"] and bool((times.values[log.has(name)] != UNREADABLE).all())

    dated = [name for name in log.named("updated") if is_readable(name)]
    return log.choose("updated", [name for name in dated if not _is_of_items(log, name, item, user)])


def are_times(log: Sample, *columns: str) -> bool:
    """Whether most of what the columns hold together can be read as times."""
    rows = np.flatnonzero(log.has(columns[0]))[:500]
    times = read_times([log.columns[name].take(rows) for name in columns], None, "UTC").values
    return bool(2 * np.count_nonzero(times != UNREADABLE) > len(rows))


def _is_known(times: np.ndarray) -> np.ndarray:
    return (times != UNREADABLE) & (times != AMBIGUOUS)


def _candidates(log: Sample) -> list[str]:
    """Columns of times, best first. A number under some other name is far more likely an id."""
    hinted = log.named("time", hinted=True)
    written = [name for name in log.unused() if name not in hinted and not log.is_numeric(name)]
    names = [name for name in hinted + written if not mentions(name, "not_the_time", "taken_back")]
    names.sort(key=lambda name: bool(mentions(name, "afterwards")))
    return [name for name in dict.fromkeys(names + log.named("day")) if are_times(log, name)]


def _parts(log: Sample) -> list[str]:
    """The columns of the year, month, day and so on, if there are the first three."""
    parts = []
    for part in _PARTS:
        if not (name := log.best_named(part)):
            break
        parts.append(name)
    return parts if len(parts) >= 3 and are_times(log, *parts) else []


def _fault(log: Sample, name: str, candidates: Sequence[str], user: str, item: str) -> str:
    """Why a column of times does not say when things were chosen, or ""."""
    times = log.times(name)
    if _are_serial_days(times):
        return ""
    if doubt_about_numbers(times.evidence):
        return "holds numbers that are too small to be Unix times"
    known = times.values[_is_known(times.values)]
    if len(known) < checks.ENOUGH_ROWS:
        return ""
    # The start of a busy shop's log may well be a few minutes.
    is_conclusive = log.is_whole or np.ptp(known) == 0
    if is_conclusive and np.ptp(known) < _SHORTEST_SPAN and _has_clock(log, name):
        return "spans only minutes, as the time of an export does"
    if _is_of_items(log, name, item, user):
        return "has one time for each item"
    others = [other for other in candidates if _is_rival(log, other) and other != name]
    show_users_again = (_days(log, user, other) > 1.5 * log.distinct(user) for other in others)
    if log.determines(user, name) and any(show_users_again):
        return "has one time for each user"
    return ""


def _is_of_items(log: Sample, name: str, item: str, user: str) -> bool:
    return log.distinct(name) > 2 and bool(checks.describes_items(log, name, item, user))


def _are_serial_days(times: Times) -> bool:
    return times.evidence["serial"] > 0.9 * times.evidence["numbers"]


def _is_rival(log: Sample, name: str) -> bool:
    """Whether a column might be the time of choosing, as that of shipping or a duration is not."""
    return not mentions(name, "afterwards") and not doubt_about_numbers(log.times(name).evidence)


def _days(log: Sample, user: str, name: str) -> int:
    """On how many days each user has a time in a column, summed over the users."""
    times = log.times(name).values
    known = _is_known(times) & log.has(user)
    return len(set(zip(log.codes(user)[known], times[known] // MICROSECONDS_A_DAY)))


def _has_clock(log: Sample, name: str) -> bool:
    times = log.times(name).values
    return bool((times[_is_known(times)] % MICROSECONDS_A_DAY).any()) or log.share(name, r"\d:[0-5][1-9]") > 0


def _agree(log: Sample, name: str, other: str) -> bool:
    """Whether two columns give about the same moments."""
    second = log.times(other).values
    for day_first in (None, True, False):  # dates that fit either way agree in one of them
        first = log.times(name, day_first=day_first).values
        both = _is_known(first) & _is_known(second)
        if both.any() and np.mean(np.abs(first[both] - second[both]) < _SAME_MOMENT) > 0.9:
            return True
    return False


def _with_clock(log: Sample, date: str, may_replace: bool) -> list[str]:
    """A bare date gives way to a timestamp of the same days, whatever its name, or else gets a clock."""
    if _has_clock(log, date):
        return [date]
    ordered = dict.fromkeys([*log.named("time", hinted=True), *log.unused()])
    names = [name for name in ordered if name != date and log.filled(name) >= 0.95 * log.filled(date)]
    plausible = [name for name in names if not mentions(name, "not_the_time", "taken_back", "afterwards")]
    for name in plausible:
        if may_replace and are_times(log, name) and _has_clock(log, name) and _agree(log, date, name):
            return [name]
    clocks = (name for name in plausible if re.match(r"(1899-12-3\d[T ])?\d\d?:", log.examples(name)[0]))
    return next(([date, clock] for clock in clocks if are_times(log, date, clock)), [date])


def _rivals(log: Sample, name: str, others: Sequence[str]) -> list[str]:
    """Where no name is known, the columns with as good a claim that give other days."""
    if log.fit(name, "time") >= NAMED:
        return []
    peers = (other for other in others if log.fit(other, "time") >= log.fit(name, "time"))
    peers = (other for other in peers if log.filled(other) >= 0.95 * log.filled(name))
    return [other for other in peers if _is_rival(log, other) and not _agree(log, name, other)]


def _format(log: Sample, columns: list[str]) -> list[Choice]:
    times = log.times(*columns)
    if _are_serial_days(times):
        return [Choice("time_format", "excel", remark="day numbers, as a spreadsheet counts them")]
    if doubt_about_numbers(times.evidence):
        if mentions(columns[0], "day"):
            return [Choice("time_format", "days", doubt=f"{columns[0]!r} is read as days since 1970")]
        question = f'what do the numbers in {columns[0]!r} count? Set "days", or "unix" for seconds'
        return [Choice("time_format", None, remark=question)]
    if not are_times(log, *columns):
        problem = "the form is unknown"
    elif (times.values == AMBIGUOUS).any():
        problem = "the sample's dates fit day-first and month-first"
    else:
        return []
    return [Choice("time_format", None, remark=f'{problem}: set one such as "%d/%m/%Y %H:%M"')]


def _refusal(log: Sample, faults: dict[str, str]) -> InputError:
    reasons = "".join(f" {name!r} {fault}." for name, fault in list(faults.items())[:4])
    return InputError(
        f"{log.name} has no column of times that can be used; it has {log.listed}.{reasons} "
        "Events are learned in order of time, so export the log with each one's date, such as 2017-12-31 or "
        "2017-12-31 18:30:00. If a column does hold the times, name it with --time COLUMN, and describe "
        f"a form of its own as time_format in the settings.{ways_forward(log)}"
    )


def _zone(log: Sample, columns: list[str]) -> list[Choice]:
    """The zone that a column gives, if the times have none of their own."""
    parts = [log.columns[name][:500] for name in columns]
    found = log.named("zone", hinted=True)
    if not found or (read_times(parts, None, "UTC").values == read_times(parts, None, "+01:00").values).all():
        return []
    log.used.add(found[0])
    given = [text for text, _ in log.values(found[0]).most_common(20)]
    zones = list(dict.fromkeys(map(_zone_of, given)))
    if not zones or not zones[0]:
        remark = f"which zone is {listing(given)} in {found[0]!r}? Times are read as UTC until you set one"
        return [Choice("timezone", None, found[:1], remark=f'{remark} such as "Europe/Berlin"')]
    choice = Choice("timezone", zones[0], found[:1], remark=f"as {found[0]!r} says")
    if len(zones) > 1:
        choice.doubt = (
            f"{found[0]!r} has {listing(given, last='and')}, and all times are read in the commonest"
        )
    return [choice]


def _zone_of(text: str) -> str | None:
    if offset := _OFFSET.fullmatch(text):
        return f"{offset[1]}{int(offset[2]):02}:{offset[3] or '00'}"
    places = [zone for zone in sorted(available_timezones()) if "/" in zone and not zone.startswith("Etc")]
    named = (zone for zone in places if words(text) in (words(zone), words(zone.rpartition("/")[2])))
    return next(named, None) or zone_called(text)

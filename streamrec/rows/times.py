"""Times as people write them, as microseconds since 1970 in UTC."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamrec.errors import InputError
from streamrec.records import MICROSECONDS_A_DAY
from streamrec.rows.values import as_numbers, as_texts, by_distinct, id_text, lengths, present
from streamrec.settings.inputs import TIME_UNITS

UNREADABLE = np.iinfo(np.int64).min
AMBIGUOUS = UNREADABLE + 1  # a date that fits both day-first and month-first
# No shop's log is older than March 1973. A number of seconds below this is a count of something else.
EARLIEST_UNIX_TIME = 10**8 * 10**6

_EXCEL_1970, _EXCEL_2100 = 25_569, 73_051
_FEW_TIMES = 10  # fewer small numbers than this are someone's trial, in which only their order matters
_EPOCH, _MICROSECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)
_YEAR_1000, _YEAR_10000 = np.array(["1000", "10000"], "datetime64[us]").astype(int).tolist()
# A number that gives a time between these is surely a Unix time, since no packed date does.
_YEAR_1990, _YEAR_2100 = np.array(["1990", "2100"], "datetime64[us]").astype(int).tolist()
_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_ZONES = {"est": -5, "edt": -4, "cst": -6, "cdt": -5, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7}
_ZONES |= {"utc": 0, "gmt": 0, "z": 0, "cet": 1, "cest": 2, "bst": 1, "jst": 9}

_WEEKDAY = r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +)?"
_YEAR, _DAY = r"(?P<year>\d{4}|\d\d)", r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_MONTH = f"(?:{'|'.join(_MONTHS)})[a-z]{{0,6}}"
_CLOCK = (
    r"(?:(?:t|[ ,_:]+(?:at )?)(?P<hour>\d\d?)(?:[:.]?(?P<minute>\d\d)(?:[:.]?(?P<second>\d\d(?:[.,]\d+)?))?)?"
    r" ?(?:(?P<half>[ap])\.?m\.?)?"
    rf" ?(?P<zone>{'|'.join(_ZONES)})? ?"
    r"(?:(?P<sign>[-+])(?P<hours>[01]?\d):?(?P<minutes>[0-5]\d)?(?: [a-z]{3,5}| \(.*\)|\[.*\])?)?)?"
)
_EITHER_WAY = rf"(?P<day>\d\d?)[-/.] ?(?P<month>\d\d?)[-/.] ?{_YEAR}{_CLOCK}"
_FORMS = [
    rf"(?P<year>\d{{4}})[-/.年] ?(?P<month>\d\d?|{_MONTH})[-/.月] ?(?P<day>\d\d?)[日.]?{_CLOCK}",
    _EITHER_WAY,
    rf"{_DAY}\.?[- /]?(?P<month>{_MONTH})\.?[- /,]*{_YEAR}{_CLOCK}",
    rf"(?P<month>{_MONTH})\.?[- /]{_DAY}[- /,]+{_YEAR}{_CLOCK}",
    rf"(?P<year>\d{{4}})(?P<month>\d\d)(?P<day>\d\d){_CLOCK}",
    rf"(?P<month>{_MONTH}) +{_DAY}{_CLOCK} (?P<year>\d{{4}})",
]


class Times(NamedTuple):
    """A column of times, and what its rows say about their form.

    `evidence` counts the dates that are "day_first" only, "month_first" only or "ambiguous". It also
    counts the "numbers" whose unit was guessed, those of them that are too "small" for Unix times, and those
    that could be a spreadsheet's "serial" days.
    """

    values: np.ndarray  # int64, with UNREADABLE and AMBIGUOUS
    evidence: Counter[str]


def instant(value: Any, timezone: str = "UTC") -> int:
    """One time as microseconds since 1970. A time without an offset is in `timezone`.

    >>> instant("1 Jan 1970 01:00:02", "Europe/Berlin")
    2000000
    """
    if isinstance(value, np.datetime64):
        value = value.astype("datetime64[us]").item()
    if isinstance(value, datetime) and value == value and (value.tzinfo or timezone == "UTC"):
        time = (value.replace(tzinfo=value.tzinfo or UTC) - _EPOCH) // _MICROSECOND
    else:
        (time,) = read_times([pa.array([id_text(value)], pa.string())], None, timezone).values
    if not _YEAR_1000 <= time < _YEAR_10000:
        raise InputError(f"{value!r} is not a clear time. Write it like 2017-12-31 or 2017-12-31T18:30:00Z.")
    return int(time)


def read_times(
    columns: Sequence[pa.Array], time_format: str | None, timezone: str, day_first: bool | None = None
) -> Times:
    """Read one column of times, or the columns of their parts, each of which may hold the whole time.

    Ambiguous dates follow `day_first`, or without it the other dates, where those agree.
    """
    alike = all(pa.types.is_timestamp(each.type) and each.equals(columns[0]) for each in columns)
    column = columns[0] if len(columns) == 1 or alike else _joined(columns, time_format)
    kind, evidence = column.type, Counter[str]()
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        return Times(_stamped(column, timezone), evidence)
    if time_format and time_format not in TIME_UNITS:
        return Times(_formatted(as_texts(column), time_format, timezone), evidence)
    if time_format or pa.types.is_integer(kind) or pa.types.is_floating(kind):
        times = _counted(as_numbers(column), time_format, timezone)
        return Times(times, evidence if time_format else _evidence_of_numbers(times))
    texts = as_texts(column)
    # A cast that fails is slow, so the first cell chooses which one to try.
    for target in (pa.timestamp("us"), pa.timestamp("us", "UTC"), pa.float64()):
        with suppress(pa.ArrowInvalid):
            texts[:1].cast(target)
            return read_times([texts.cast(target)], None, timezone)
    return Times(_written(texts, timezone, day_first, evidence), evidence)


def has_unambiguous_dates(evidence: Counter[str]) -> bool:
    """Whether any date fits only day-first or only month-first."""
    return bool(evidence["day_first"] or evidence["month_first"])


def settled(evidence: Counter[str]) -> bool | None:
    """Whether dates are day-first, if at least nine in ten of those that can tell agree."""
    days, months = evidence["day_first"], evidence["month_first"]
    return days > months if days != months and max(days, months) >= 9 * min(days, months) else None


def doubt_about_numbers(evidence: Counter[str]) -> str | None:
    """Why numbers that were read as Unix times are probably something else, and what to set."""
    if evidence["serial"] > 0.9 * evidence["numbers"]:
        return (
            "the times look like a spreadsheet's day numbers. Set events.time_format to "
            '"excel" if they are, or to "unix" if they are seconds since 1970'
        )
    if evidence["small"] >= max(_FEW_TIMES, evidence["numbers"] / 2):
        return (
            "the times are numbers that are too small to be Unix times. Set events.time to a column of "
            'dates. Or set events.time_format to "days" if they count days, or to "unix" if seconds'
        )
    return None


def _evidence_of_numbers(times: np.ndarray) -> Counter[str]:
    known = times[times != UNREADABLE]
    small = known[np.abs(known) < EARLIEST_UNIX_TIME] / 1e6
    serial = (small >= _EXCEL_1970) & (small < _EXCEL_2100)
    return Counter(numbers=len(known), small=len(small), serial=int(serial.sum()))


def _joined(columns: Sequence[pa.Array], time_format: str | None) -> pa.Array:
    """(date, time) or (year, month, day, ...) as one text."""
    parts = [as_texts(column) for column in columns]
    if len(parts) == 2:  # spreadsheets give a date a clock of zeros, and a clock a date
        parts[0] = pc.replace_substring_regex(parts[0], "[T ]00:00:00$", "")
        parts[1] = pc.replace_substring_regex(parts[1], r"^\d{4}-\d\d-\d\d[T ]", "")
    if time_format or len(parts) == 2:
        return pc.binary_join_element_wise(*parts, " ")
    parts = [pc.replace_substring_regex(part, r"\.0+$", "") for part in parts]
    day = pc.binary_join_element_wise(*parts[:3], "-")
    if len(parts) == 3:
        return day
    clock = pc.binary_join_element_wise(*(pc.utf8_lpad(part, 2, "0") for part in parts[3:]), ":")
    return pc.binary_join_element_wise(day, clock, " ")


def _stamped(column: pa.Array, timezone: str) -> np.ndarray:
    zone = getattr(column.type, "tz", None)
    stamps = column.cast(pa.timestamp("us", zone), safe=False)
    if zone is None and timezone != "UTC":
        stamps = pc.assume_timezone(stamps, timezone, ambiguous="earliest", nonexistent="latest")
    numbers = stamps.view(pa.int64())
    return (numbers.fill_null(UNREADABLE) if numbers.null_count else numbers).to_numpy()


def _from_wall_clock(times: np.ndarray, timezone: str) -> np.ndarray:
    return _stamped(pa.array(times, pa.timestamp("us"), mask=times == UNREADABLE), timezone)


def _formatted(texts: pa.Array, time_format: str, timezone: str) -> np.ndarray:
    import pandas as pd

    zoned = "%z" in time_format or "%Z" in time_format
    parsed = pd.to_datetime(texts.to_pandas(), format=time_format, errors="coerce", utc=zoned)
    return _stamped(pa.array(parsed), timezone)


def _counted(column: pa.Array, unit: str | None, timezone: str) -> np.ndarray:
    """Numbers as times, in one of the `TIME_UNITS` or else in whichever their sizes suggest."""
    numbers = column.to_numpy(zero_copy_only=False)
    if unit is None:
        return _unix_or_packed(numbers, timezone)
    if unit == "excel":
        return _from_wall_clock(_scaled(numbers - _EXCEL_1970, TIME_UNITS[unit], decimals=-3), timezone)
    return _scaled(numbers, TIME_UNITS[unit])


def _scaled(numbers: np.ndarray, microseconds: float | np.ndarray, decimals: int = 0) -> np.ndarray:
    with np.errstate(over="ignore"):
        times = np.round(numbers * microseconds, decimals)
    return np.where(np.isfinite(times), times.clip(-1e18, 1e18), UNREADABLE).astype(np.int64)


def _unix_or_packed(numbers: np.ndarray, timezone: str) -> np.ndarray:
    """Unix times, whose size tells seconds from milliseconds and so on, and dates such as 20171231.

    Where most numbers are one or the other, the rest, such as a 0 for "unknown", are unreadable. Otherwise
    they all count from 1970, and `doubt_about_numbers` judges them.
    """
    sizes = np.searchsorted([1e11, 1e14, 1e17], np.abs(numbers))
    times = _scaled(numbers, np.array([1e6, 1e3, 1.0, 1e-3])[sizes])
    is_unix = (times >= _YEAR_1990) & (times < _YEAR_2100)
    if is_unix.all():
        return times
    packed = _packed(numbers)
    is_packed = packed != UNREADABLE
    if 2 * np.count_nonzero(is_unix | is_packed) < np.count_nonzero(np.isfinite(numbers)):
        return times
    times[times < EARLIEST_UNIX_TIME] = UNREADABLE
    return np.where(is_packed, _from_wall_clock(packed, timezone), times)


def _packed(numbers: np.ndarray) -> np.ndarray:
    """Numbers such as 20171231, 201712311830 or 20171231183000 as wall-clock times."""
    times = np.full(len(numbers), UNREADABLE)
    for shift in (1e6, 1e2, 1.0):
        fitting = (numbers >= 1970e10 / shift) & (numbers < 2100e10 / shift)
        digits = (numbers[fitting] * shift).astype(np.int64)
        month, day, hour, minute, second = (digits // 10**place % 100 for place in (8, 6, 4, 2, 0))
        times[fitting] = _at(_midnight(digits // 10**10, month, day), hour, minute, second)
    return times


def _written(texts: pa.Array, timezone: str, day_first: bool | None, evidence: Counter[str]) -> np.ndarray:
    """Times in any mixture of the known spellings."""
    encoded = texts.dictionary_encode()
    distinct = pc.utf8_lower(pc.utf8_normalize(encoded.dictionary, "NFKC"))
    rows = encoded.indices.fill_null(len(distinct)).to_numpy()
    weights = np.bincount(rows, minlength=len(distinct) + 1)
    times = np.full(len(weights), UNREADABLE)
    numeric = pc.match_substring_regex(distinct, r"^-?\d+([.,]\d+)?(e\+?\d+)?$").to_numpy(
        zero_copy_only=False
    )
    numbers = as_numbers(distinct.filter(numeric))
    counted = _counted(numbers, None, timezone)
    if 2 * weights[:-1][numeric].sum() <= len(rows):  # among written dates, a small number is no Unix time
        counted = np.where(counted < EARLIEST_UNIX_TIME, UNREADABLE, counted)
    evidence.update(_evidence_of_numbers(np.repeat(counted, weights[:-1][numeric])))
    times[:-1][numeric] = counted
    left = np.flatnonzero(~numeric)
    for form in _FORMS:
        found = pc.extract_regex(distinct.take(left), f"{_WEEKDAY}{form}$")
        matched = present(found)
        places = left[matched]
        left = left[~matched]
        found = found.drop_null()
        if not len(places):
            continue
        year, month, day = (_field(found, name).astype(np.int64) for name in ("year", "month", "day"))
        century = np.where(year < 70, 2000, 1900)
        year = np.where(lengths(found.field("year")) == 2, century + year, year)
        midnight, unsure = _midnight(year, month, day), np.zeros(len(places), bool)
        if form == _EITHER_WAY:
            swapped = _midnight(year, day, month)
            fits, fits_swapped = midnight != UNREADABLE, swapped != UNREADABLE
            both = fits & fits_swapped & (day != month)
            kinds = {
                "day_first": fits & ~fits_swapped,
                "month_first": fits_swapped & ~fits,
                "ambiguous": both,
            }
            evidence.update({name: int(weights[places[which]].sum()) for name, which in kinds.items()})
            order = settled(evidence) if day_first is None else day_first
            midnight = np.where(~fits | both & (order is False), swapped, midnight)
            unsure = both & (order is None)
        times[places] = np.where(unsure, AMBIGUOUS, _clocked(found, midnight, timezone))
    return times[rows]


def _clocked(found: pa.StructArray, midnight: np.ndarray, timezone: str) -> np.ndarray:
    hour, half = _field(found, "hour"), _field(found, "half")
    hour = np.where((half > 0) & (hour <= 12), hour % 12 + 12 * (half - 1), hour)
    times = _at(midnight, hour, _field(found, "minute"), _field(found, "second"))
    minutes = _field(found, "sign") * (60 * _field(found, "hours") + _field(found, "minutes"))
    offset = ((60 * _field(found, "zone") + minutes) * 60e6).astype(np.int64)
    zoned = pc.or_(pc.not_equal(found.field("zone"), ""), pc.not_equal(found.field("sign"), ""))
    given = zoned.to_numpy(zero_copy_only=False) & (times != UNREADABLE)
    return np.where(given, times - offset, _from_wall_clock(times, timezone))


def _field(found: pa.StructArray, name: str) -> np.ndarray:
    return by_distinct(found.field(name), _field_value, pa.float64()).to_numpy()


def _field_value(text: str) -> float:
    if text[:1].isdigit():
        return float(text.replace(",", "."))
    if text[:3] in _MONTHS:
        return _MONTHS.index(text[:3]) + 1
    return {"": 0, "a": 1, "p": 2, "+": 1, "-": -1, **_ZONES}[text]


def _midnight(year: np.ndarray, month: np.ndarray, day: np.ndarray) -> np.ndarray:
    months = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
    days = months.astype("datetime64[D]") + (day - 1)
    valid = (month >= 1) & (month <= 12) & (days.astype("datetime64[M]") == months)
    return np.where(valid, days.astype(np.int64) * MICROSECONDS_A_DAY, UNREADABLE)


def _at(midnight: np.ndarray, hour: np.ndarray, minute: np.ndarray, second: np.ndarray) -> np.ndarray:
    seconds = (hour * 60 + minute) * 60 + second
    valid = (midnight != UNREADABLE) & (seconds <= 86_400) & (minute < 60) & (second < 61)
    return np.where(valid, midnight + np.floor(seconds * 1e6 + 1e-3).astype(np.int64), UNREADABLE)

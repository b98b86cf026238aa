"""Which columns of a log give its times, and their zone."""

import re
from zoneinfo import available_timezones

import numpy as np

from streamrec.errors import InputError
from streamrec.pipelines.cli.init.samples import Choice, Sample, listing
from streamrec.pipelines.cli.init.vocabulary import mentions, words, zone_called
from streamrec.records import MICROSECONDS_A_DAY
from streamrec.rows.times import AMBIGUOUS, UNREADABLE, read_times
from streamrec.rows.values import present

_OFFSET = re.compile(r"(?i)(?:\(?(?:utc|gmt) ?)?([-+])(0?\d|1[0-4])(?::?([0-5]\d))?(?:\).*)?")


def propose_time(log: Sample, given: list[str] | None, advice: str) -> list[Choice]:
    """`time`, and its format and zone where they are needed. `advice` ends the error if there is none."""
    parts = []
    for part in ("year", "month", "day", "hour", "minute", "second"):
        if not (found := log.named(part)):
            break
        parts.append(found[0])
    hinted = [
        name for name in log.named("time", hinted=True) if not mentions(name, "not_the_time", "taken_back")
    ]
    hinted.sort(key=lambda name: bool(mentions(name, "afterwards")))
    # A number under some other name is far more likely an id than a Unix time.
    written = [
        name
        for name in log.unused()
        if name not in hinted
        and not mentions(name, "not_the_time", "taken_back")
        and not log.is_numeric(name)
    ]
    clocks = [name for name in hinted + written if re.match(r"\d\d?:", log.examples(name)[0])]
    dates = [name for name in given or hinted + written if name not in clocks and _are_times(log, [name])]
    options = [[name] for name in dates]
    if dates and clocks and _are_times(log, [dates[0], clocks[0]]):
        options.insert(0, [dates[0], clocks[0]])
    if len(parts) >= 3 and not given and not set(hinted) & set(dates) and _are_times(log, parts):
        options.insert(0, parts)
    if not options and not given:
        raise InputError(
            f"{log.name} has no column of times that can be read; it has {log.listed}. "
            "Events are learned in order of time, so export the log with each one's date, such as "
            "2017-12-31 or 2017-12-31 18:30:00. If a column holds times in a form of its own, name it with "
            f"--time COLUMN, and describe the form as time_format in the settings.{advice}"
        )
    columns = options[0] if options else given or []
    log.used.update(columns)
    others = [name for name in dates if name not in columns][:3]
    choices = [Choice("time", columns if len(columns) > 1 else columns[0], columns, others)]
    choices += _zone(log, columns)
    times, evidence = read_times([log.columns[name] for name in columns], None, "UTC")
    if evidence["serial"] > 0.9 * log.rows:
        return [*choices, Choice("time_format", "excel", remark="day numbers, as a spreadsheet counts them")]
    if not options or (times == AMBIGUOUS).any():
        problem = "the sample's dates fit day-first and month-first" if options else "the form is unknown"
        return [*choices, Choice("time_format", None, remark=f'{problem}: set one such as "%d/%m/%Y %H:%M"')]
    return choices


def _are_times(log: Sample, columns: list[str]) -> bool:
    rows = np.flatnonzero(present(log.texts[columns[0]]))[:500]
    times, _ = read_times([log.columns[name].take(rows) for name in columns], None, "UTC")
    readable = times != UNREADABLE
    if len(columns) == 1 and not mentions(columns[0], "clock") >= set(words(columns[0])):
        readable &= (times == AMBIGUOUS) | (np.abs(times) > MICROSECONDS_A_DAY / 4)  # not an hour of the day
    return bool(2 * readable.sum() > len(rows))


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
    doubt = (
        f"check it: {found[0]!r} has {listing(given, last='and')}, and all times are read in the commonest"
    )
    remark = doubt if len(zones) > 1 else f"as {found[0]!r} says"
    return [Choice("timezone", zones[0], found[:1], remark=remark)]


def _zone_of(text: str) -> str | None:
    if offset := _OFFSET.fullmatch(text):
        return f"{offset[1]}{int(offset[2]):02}:{offset[3] or '00'}"
    places = [zone for zone in sorted(available_timezones()) if "/" in zone and not zone.startswith("Etc")]
    named = (zone for zone in places if words(text) in (words(zone), words(zone.rpartition("/")[2])))
    return next(named, None) or zone_called(text)

"""Checking the rows of a log, one by one. `keys` and `blocks` then relate them to each other."""

import time
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamrec.features.hashing import hash_texts
from streamrec.records import MICROSECONDS_A_DAY
from streamrec.rows.columns import Subject, folded, profile_columns, profiled_in_log, select, wanted_columns
from streamrec.rows.counts import Counts
from streamrec.rows.erased import belonging_to
from streamrec.rows.profiles import profile_cells, tokens_of
from streamrec.rows.rejections import Verdicts
from streamrec.rows.times import AMBIGUOUS, UNREADABLE, read_times
from streamrec.rows.values import as_numbers, as_texts, by_distinct, present
from streamrec.settings import Settings
from streamrec.settings.inputs import EventSettings

UNMAPPED = "type not in events.weights"
_YEAR_1900 = -25_567 * MICROSECONDS_A_DAY
_NAMED_TYPES = 30


class Checked(NamedTuple):
    """What `check_events` found.

    `events` holds the good rows: their `index` in the input, those columns of a block that the log
    fills, `order`, and the `profile_cells`. With `bad_outcome` comes `purchase`, which is false for a
    row that can only mark an earlier one. `counts.events` counts them all, duplicates included.
    """

    events: pa.Table
    rejected: pa.Table  # verdicts.REJECTED
    counts: Counts
    evidence: Counter[str]  # of the times' form


def check_events(
    rows: Any,
    settings: Settings,
    origin: str = "The table of events",
    in_log: Sequence[Subject] | None = None,
    day_first: bool | None = None,
    forgotten: Mapping[int, int] | None = None,
) -> Checked:
    """Check a pandas dataframe or an Arrow table that has the log's own columns.

    `in_log` says whose attributes are among the columns. `day_first` settles ambiguous dates.
    `forgotten` maps a user's hash to the time up to which their rows are skipped.
    """
    names = settings.events
    in_log = profiled_in_log(settings) if in_log is None else in_log
    verdicts = Verdicts(select(rows, wanted_columns(settings, "events", in_log), origin))
    columns = _purchases(verdicts, names)  # first, since a page view that is skipped needs no item
    columns |= {"user": verdicts.ids(names.user), "item": verdicts.ids(names.item)}
    columns["time"], evidence = _times(verdicts, names, day_first)
    columns["index"] = pa.array(np.arange(len(verdicts.good), dtype=np.int32))
    columns |= _details(verdicts, names)
    for subject in in_log:
        if profile_columns(settings, subject).keys() & verdicts.columns:
            columns |= profile_cells(verdicts, settings, subject)
    users = columns["user"]
    if forgotten:
        until = _forgotten_until(users, forgotten)
        verdicts.skip(columns["time"].to_numpy() <= until, "forgotten")
    rejected = verdicts.rejected(users)
    if forgotten:
        rejected = rejected.filter(~belonging_to(rejected, forgotten))
    events = verdicts.kept(columns)
    verdicts.counts.events = len(events)
    return Checked(events, rejected, verdicts.counts, evidence)


def _times(verdicts: Verdicts, names: EventSettings, day_first: bool | None) -> tuple[pa.Array, Counter[str]]:
    columns = [verdicts.column(name) for name in names.time]
    times, evidence = read_times(columns, names.time_format, names.timezone, day_first)
    label = " + ".join(map(repr, names.time))
    if len(times) and times.min() < _YEAR_1900:
        unreadable = times == UNREADABLE
        empty = unreadable.copy()
        empty[unreadable] = ~present(as_texts(columns[0].filter(unreadable)))
        verdicts.reject(empty, f"{label} is empty")
        form = f"in the time_format {names.time_format!r}" if names.time_format else "in a known form"
        verdicts.reject(unreadable, f"{label} is not a time {form}; check events.time_format")
        verdicts.reject(
            times == AMBIGUOUS, f"{label} could be day-first or month-first; set events.time_format"
        )
        verdicts.reject(times < _YEAR_1900, f"{label} is before 1900")
    tomorrow = time.time_ns() // 1000 + MICROSECONDS_A_DAY
    verdicts.reject(times > tomorrow, f"{label} is more than a day in the future")
    return pa.array(times), evidence


def _details(verdicts: Verdicts, names: EventSettings) -> dict[str, pa.Array]:
    columns = {}
    if names.basket:
        columns["basket"] = verdicts.ids(names.basket, required=False)
    if names.id:
        columns["event_id"] = verdicts.ids(names.id, required=False)
    if names.order:
        order = as_numbers(verdicts.column(names.order)).fill_null(np.inf)
        verdicts.reject(np.isnan(order.to_numpy()), f"{names.order!r} is not a number")
        columns["order"] = order
    if names.context:
        cells = [(f"{name}=", verdicts.cells(name)) for name in names.context]
        columns["occasion"] = tokens_of(cells, len(verdicts.good))
    if names.passed_over:
        columns["passed_over"] = verdicts.lists(names.passed_over)
    return columns


def _purchases(verdicts: Verdicts, names: EventSettings) -> dict[str, pa.Array]:
    """Skip the rows that are no purchase, except those that bring word of a bad outcome."""
    columns, purchase = {}, np.ones(len(verdicts.good), bool)
    plain = purchase.copy()
    if names.bad_outcome:
        columns["bad_outcome"] = verdicts.flags(names.bad_outcome).fill_null(False)
        plain = ~columns["bad_outcome"].to_numpy(zero_copy_only=False)
    if names.type:
        given, spellings = verdicts.texts(names.type), {folded(name): name for name in names.weights}
        exact = names.weights
        columns["type"] = by_distinct(
            given, lambda name: name if name in exact else spellings.get(folded(name)), pa.string()
        )
        purchase = present(columns["type"])
        verdicts.reject(plain & ~present(given), f"{names.type!r} is empty")
        _skip_unmapped(verdicts, given, plain & ~purchase)
    if names.quantity:
        absent = names.quantity not in verdicts.columns
        columns["quantity"] = as_numbers(verdicts.column(names.quantity))
        # In a log with types, views and clicks have no quantity.
        amounts = columns["quantity"].fill_null(1.0 if names.type or absent else np.nan).to_numpy()
        verdicts.reject(plain & ~np.isfinite(amounts), f"{names.quantity!r} is not a finite number")
        verdicts.skip(plain & (amounts <= 0), "quantity of zero or less")
        purchase &= np.isfinite(amounts) & (amounts > 0)
    if names.bad_outcome:
        columns["purchase"] = pa.array(purchase)
    return columns


def _skip_unmapped(verdicts: Verdicts, given: pa.Array, unmapped: np.ndarray) -> None:
    if (unmapped & verdicts.good).any():
        given = given.fill_null("")
        found = given.filter(unmapped & verdicts.good).value_counts()
        for name in found.field("values").take(np.argsort(-found.field("counts").to_numpy())[:_NAMED_TYPES]):
            which = pc.equal(given, name).to_numpy(zero_copy_only=False)
            verdicts.skip(unmapped & which, f"{UNMAPPED}: {name.as_py()[:60]!r}")
        verdicts.skip(unmapped, f"{UNMAPPED}: others")


def _forgotten_until(users: pa.Array, forgotten: Mapping[int, int]) -> np.ndarray:
    places = pc.index_in(pa.array(hash_texts(users)), pa.array(forgotten, pa.uint64()))
    return np.array([*forgotten.values(), UNREADABLE])[places.fill_null(-1).to_numpy()]

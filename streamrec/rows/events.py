"""Checking the rows of a log, one by one. `keys` and `blocks` then relate them to each other."""

import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamrec.records import GUEST, MICROSECONDS_A_DAY
from streamrec.rows.columns import (
    TAKEN_BACK,
    Subject,
    folded,
    profile_columns,
    profiled_in_log,
    select,
    wanted_columns,
)
from streamrec.rows.counts import Counts
from streamrec.rows.erased import belonging_to, spellings
from streamrec.rows.guests import stand_ins, zero_evidence
from streamrec.rows.matching import matching_rows
from streamrec.rows.profiles import profile_cells, tokens_of
from streamrec.rows.rejections import Verdicts
from streamrec.rows.times import AMBIGUOUS, UNREADABLE, read_times
from streamrec.rows.values import NO_VALUE, NULLS, as_numbers, as_texts, by_distinct, present, without
from streamrec.settings import Settings
from streamrec.settings.inputs import EventSettings

UNMAPPED = "type not in events.weights"
UNKEPT = "not in events.keep"
_YEAR_1900 = -25_567 * MICROSECONDS_A_DAY
_NAMED_VALUES = 30


class Checked(NamedTuple):
    """What `check_events` found.

    `events` holds the good rows: their `index` in the input, those columns of a block that the log
    fills, `order`, and the `profile_cells`. With `bad_outcome` comes `purchase`, which is false for a
    row that can only mark an earlier one, and returns have a `returned`. `counts.events` counts them all,
    duplicates included. `unkept` holds the skipped rows that may take a purchase back, as they fail `keep`.
    """

    events: pa.Table
    rejected: pa.Table  # verdicts.REJECTED
    counts: Counts
    evidence: Counter[str]  # of the times' form, and of what user 0 is
    unkept: pa.Table


def check_events(
    rows: Any,
    settings: Settings,
    origin: str = "The table of events",
    in_log: Sequence[Subject] | None = None,
    day_first: bool | None = None,
    forgotten: Mapping[int, int] | None = None,
    zero_is_guest: bool | None = None,
) -> Checked:
    """Check a pandas dataframe or an Arrow table that has the log's own columns.

    `in_log` says whose attributes are among the columns. `day_first` settles ambiguous dates.
    `forgotten` maps a user's hash to the time up to which their rows are skipped. `zero_is_guest` says
    whether user 0 stands for all guests.
    """
    names = settings.events
    in_log = profiled_in_log(settings) if in_log is None else in_log
    verdicts = Verdicts(select(rows, wanted_columns(settings, "events", in_log), origin))
    for condition in () if TAKEN_BACK in verdicts.columns else names.conditions:
        failing = ~matching_rows(
            {condition.column: verdicts.column(condition.column)}, [condition], len(verdicts.good)
        )
        _by_value(
            verdicts.spare,
            as_texts(verdicts.column(condition.column)),
            failing & verdicts.good,
            f"{condition.column!r} {UNKEPT}",
        )
    columns = _purchases(verdicts, names)  # first, since a page view that is skipped needs no item
    columns |= _shoppers(verdicts, names, zero_is_guest)
    named, users = columns.pop("named"), columns["user"]
    columns["user"] = users.fill_null(GUEST)
    columns["item"] = verdicts.ids(names.item)
    columns["time"], evidence = _times(verdicts, names, day_first)
    evidence += zero_evidence(named, columns.get("basket", columns["time"]), names)
    columns["index"] = pa.array(np.arange(len(verdicts.good), dtype=np.int32))
    columns |= _details(verdicts, names)
    for subject in in_log:
        if profile_columns(settings, subject).keys() & verdicts.columns:
            cells = profile_cells(verdicts, settings, subject)
            if subject == "users":  # a guest has no row
                cells = {name: pc.if_else(users.is_valid(), cells[name], None) for name in cells}
            columns |= cells
    if forgotten:
        until = _forgotten_until(users, forgotten)
        verdicts.skip(columns["time"].to_numpy() <= until, "forgotten")
    rejected = verdicts.rejected(users)
    if forgotten:
        rejected = rejected.filter(~belonging_to(rejected, forgotten))
    events = verdicts.kept(columns)
    verdicts.counts.events = len(events)
    unkept = events[:0]
    if verdicts.spared.any():
        unkept = pa.table(columns).filter(verdicts.spared & verdicts.good)
        if names.type:
            telling = pa.array([*names.goals, *names.undo], pa.string())
            unkept = unkept.filter(pc.is_in(unkept["type"], telling))
    return Checked(events, rejected, verdicts.counts, evidence, unkept)


def _shoppers(verdicts: Verdicts, names: EventSettings, zero_is_guest: bool | None) -> dict[str, pa.Array]:
    """The basket, the user as `named`, and the `user`: that one, or the visitor, or null for a guest."""
    columns = {"basket": verdicts.ids(names.basket, NULLS)} if names.basket else {}
    users = without(named := verdicts.ids(names.user, NO_VALUE), stand_ins(names, zero_is_guest))
    if names.visitor:
        visitors = verdicts.ids(names.visitor, NULLS)
        columns["visitor"] = pc.if_else(pc.not_equal(users, visitors), visitors, None)
        users = pc.coalesce(users, visitors)
    if users.null_count:
        has_basket = present(columns["basket"]) if names.basket else np.zeros(len(users), bool)
        verdicts.reject(~present(users) & ~has_basket, f"{names.user!r} is empty")
    return columns | {"user": users, "named": named}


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
    if names.amount:
        amounts = as_numbers(cells := verdicts.column(names.amount))
        odd = ~np.isfinite(amounts.fill_null(0).to_numpy())
        odd[odd] = present(without(as_texts(cells.filter(odd)), NULLS))  # NaN is an empty cell here
        verdicts.reject(odd, f"{names.amount!r} is not a finite number")
        columns["amount"] = pc.if_else(pc.is_nan(amounts), None, amounts)
    if names.id:
        columns["event_id"] = verdicts.ids(names.id, NULLS)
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
    """Skip the rows that are no events, except returns and those that bring word of a bad outcome."""
    count, columns = len(verdicts.good), {}
    purchase, returning, amounts = np.ones(count, bool), np.zeros(count, bool), np.full(count, np.nan)
    plain = purchase.copy()
    if names.bad_outcome:
        columns["bad_outcome"] = verdicts.flags(names.bad_outcome).fill_null(False)
        plain = ~columns["bad_outcome"].to_numpy(zero_copy_only=False)
    if TAKEN_BACK in verdicts.columns:
        returning = verdicts.flags(TAKEN_BACK).fill_null(False).to_numpy(zero_copy_only=False)
        plain &= ~returning
    if names.quantity:
        columns["quantity"] = as_numbers(verdicts.column(names.quantity))
        amounts = columns["quantity"].to_numpy(zero_copy_only=False)
        returning = returning | (np.isfinite(amounts) & (amounts < 0))
    if names.type:
        given, exact = verdicts.texts(names.type), {*names.weights, *names.undo}
        known = {folded(name): name for name in (*names.weights, *names.undo)}
        types = by_distinct(
            given, lambda name: name if name in exact else known.get(folded(name)), pa.string()
        )
        lesser = [name for name in names.weights if name not in names.goals]  # less in a cart is no return
        returning = (returning & ~_among(types, lesser)) | _among(types, names.undo)
        columns["type"], purchase = types, present(types)
        verdicts.reject(plain & ~returning & ~present(given), f"{names.type!r} is empty")
        _by_value(verdicts.skip, given, plain & ~returning & ~purchase & verdicts.good, UNMAPPED)
    if names.quantity:
        # In a log with types, views and clicks have no quantity.
        optional = names.type or names.quantity not in verdicts.columns
        numbers = columns["quantity"].fill_null(1.0 if optional else np.nan).to_numpy()
        judged = plain & ~verdicts.spared  # a cancelled line may well have none left
        verdicts.reject(judged & ~np.isfinite(numbers), f"{names.quantity!r} is not a finite number")
        verdicts.skip(judged & ~returning & (numbers <= 0), "quantity of zero or less")
        purchase &= np.isfinite(numbers) & (numbers > 0)
    if returning.any():
        columns["returned"] = pa.array(
            np.where(np.abs(amounts) > 0, np.abs(amounts), np.inf), mask=~returning
        )
    if names.bad_outcome:
        columns["purchase"] = pa.array(purchase)
    return columns


def _among(texts: pa.Array, values: Sequence[str]) -> np.ndarray:
    return pc.is_in(texts, pa.array(values, pa.string())).to_numpy(zero_copy_only=False)


def _by_value(
    count: Callable[[np.ndarray, str], None], texts: pa.Array, rows: np.ndarray, reason: str
) -> None:
    """Count some rows under a reason that names their value, for the commonest values."""
    if rows.any():
        texts = texts.fill_null("")
        found = texts.filter(rows).value_counts()
        for name in found.field("values").take(np.argsort(-found.field("counts").to_numpy())[:_NAMED_VALUES]):
            count(rows & _among(texts, [name.as_py()]), f"{reason}: {name.as_py()[:60]!r}")
        count(rows, f"{reason}: others")


def _forgotten_until(users: pa.Array, forgotten: Mapping[int, int]) -> np.ndarray:
    places = pc.index_in(pa.array(spellings(users).ravel()), pa.array(forgotten, pa.uint64()))
    return (
        np.array([*forgotten.values(), UNREADABLE])[places.fill_null(-1).to_numpy()]
        .reshape(2, -1)
        .max(axis=0)
    )

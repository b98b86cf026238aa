"""Checking the rows of a log, one by one. `versions` and `blocks` then relate them to each other."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamrec.features.logins import visitor_ids
from streamrec.records import (
    BAD_OUTCOME,
    EVENT,
    GUEST,
    LOGIN,
    MICROSECONDS_A_DAY,
    RETURN,
    SHOWN,
    UNKEPT,
    kinds_of,
    with_columns,
)
from streamrec.rows.columns import (
    COPY,
    TAKEN_BACK,
    Subject,
    folded,
    profile_columns,
    profiled_in_log,
    select,
    wanted_columns,
)
from streamrec.rows.counts import Counts
from streamrec.rows.erased import Marks, belonging_to
from streamrec.rows.feedback import feedback_kinds, feedback_records
from streamrec.rows.guests import stand_ins, visitor_stand_ins, zero_evidence
from streamrec.rows.keys import are_of_orders, are_unmapped, has
from streamrec.rows.matching import matching_rows
from streamrec.rows.profiles import profile_cells, tokens_of
from streamrec.rows.rejections import Skip, Verdicts
from streamrec.rows.times import AMBIGUOUS, EARLIEST_UNIX_TIME, UNREADABLE, read_times, settled
from streamrec.rows.values import NO_VALUE, NULLS, as_numbers, as_texts, by_distinct, present, without
from streamrec.settings import Settings
from streamrec.settings.inputs import EventSettings

UNMAPPED = "type not in events.weights"
NOT_KEPT = "not in events.keep"
_NO_QUANTITY = "quantity of zero or less"
_YEAR_1900 = -25_567 * MICROSECONDS_A_DAY
_NAMED_VALUES = 30


class Checked(NamedTuple):
    """What `check_events` found.

    `rows` are those that may enter the log: their `index` in the input, those columns of a block that the
    log fills, and the `profile_cells`. Their `kind` is EVENT, RETURN or BAD_OUTCOME, and `counts.events`
    counts all of these, duplicates included. Rows of any other kind are counted already. The shown rows of
    one list have become one row.
    """

    rows: pa.Table
    rejected: pa.Table  # verdicts.REJECTED
    counts: Counts
    evidence: Counter[str]  # of the times' form, and of what user 0 is
    users: pa.Array  # of every row of the input, as the log spells them; null for a guest
    times: np.ndarray  # likewise
    skipped: list[Skip]  # without the logins, possible cancellations, shown rows and dismissals

    @property
    def events(self) -> pa.Table:
        """The rows that are neither rejected nor skipped."""
        if "kind" not in self.rows.schema.names:
            return self.rows
        return self.rows.filter(np.isin(kinds_of(self.rows), (EVENT, RETURN, BAD_OUTCOME)))


def check_events(
    rows: Any,
    settings: Settings,
    origin: str = "The table of events",
    in_log: Sequence[Subject] | None = None,
    day_first: bool | None = None,
    marks: Marks | None = None,
    zero_is_guest: bool | None = None,
    is_dated: bool = False,
) -> Checked:
    """Check a pandas dataframe or an Arrow table that has the log's own columns.

    `in_log` says whose attributes are among the columns. `day_first` settles ambiguous dates.
    `marks` say whose rows were erased. `zero_is_guest` says whether user 0 stands for all guests.
    `is_dated` says that the log has real times, beside which a small number is no time.
    """
    names, marks = settings.events, Marks() if marks is None else marks
    in_log = profiled_in_log(settings) if in_log is None else in_log
    verdicts = Verdicts(select(rows, wanted_columns(settings, "events", in_log), origin))
    feedback = feedback_kinds(verdicts, names)
    is_feedback = feedback != EVENT
    _spare_unkept(verdicts, names, is_feedback)
    if names.visitor:
        _skip_logins(verdicts, names, zero_is_guest)
    columns, kinds = _purchases(verdicts, names, is_feedback)  # first, as a skipped row needs no item
    unkept = verdicts.spared.copy()
    columns |= _shoppers(verdicts, names, zero_is_guest, marks.unmarked, is_feedback)
    named, namesakes, users = columns.pop("named"), columns.pop("namesake", None), columns["user"]
    if users.null_count:
        columns["user"] = users.fill_null(GUEST)
    columns["item"] = verdicts.ids(names.item, NO_VALUE)
    if columns["item"].null_count:
        of_an_order = np.zeros(len(kinds), bool)
        if names.undo and names.basket:  # a negative quantity without an item may be a mere discount
            of_an_order = _among(columns["type"], names.undo) & present(columns["basket"])
        verdicts.reject(~present(columns["item"]) & ~of_an_order, f"{names.item!r} is empty")
    times, evidence = _times(verdicts, names, day_first, is_dated)
    columns["time"] = pa.array(times)
    evidence += zero_evidence(named, columns.get("basket", columns["time"]), names)
    columns["index"] = pa.array(np.arange(len(times), dtype=np.int32))
    columns |= _details(verdicts, names)
    if names.updated:
        columns["updated"] = _updated(verdicts, names, settled(evidence) if day_first is None else day_first)
    if TAKEN_BACK in verdicts.columns:
        copies = as_numbers(verdicts.column(COPY)).cast(pa.int32(), safe=False)
        columns["copy"] = pc.if_else(unkept, copies.fill_null(0), copies)
    for subject in in_log:
        if profile_columns(settings, subject).keys() & verdicts.columns:
            cells = profile_cells(verdicts, settings, subject)
            if subject == "users":  # a guest has no row
                cells = {name: pc.if_else(users.is_valid(), cells[name], None) for name in cells}
            columns |= cells
    erased = marks.cover(users, times) if marks else np.zeros(len(times), bool)
    verdicts.skip(erased, "forgotten")
    rejected = verdicts.rejected(users)
    if marks:
        rejected = rejected.filter(~belonging_to(rejected, marks.until))

    if is_feedback.any():
        kinds[is_feedback] = feedback[is_feedback]
        is_feedback &= verdicts.good
        verdicts.counts.shown = int((kinds[is_feedback] == SHOWN).sum())
        verdicts.counts.dismissed = int(is_feedback.sum()) - verdicts.counts.shown
    is_counted = verdicts.good & ~verdicts.spared & ~is_feedback
    verdicts.counts.events = int(is_counted.sum())
    if unkept.any():  # only a purchase or a return can be cancelled
        unkept &= verdicts.good & (kinds != BAD_OUTCOME) & are_of_orders(pa.table(columns), names)
        if names.id and names.type:  # only its id can tie a row of an unmapped type to a purchase
            unkept &= present(columns["type"]) | present(columns["event_id"]) | (kinds == RETURN)
        kinds[unkept] = UNKEPT
    if kinds.any():
        columns["kind"] = pa.array(kinds)
    table = pa.table(columns)
    found = table if is_counted.all() else table.filter(is_counted | unkept)
    if is_feedback.any():
        records = feedback_records(table.filter(is_feedback))
        found = pa.concat_tables([found, records], promote_options="default").combine_chunks()
    is_used = is_feedback.copy()
    if unkept.any():  # a row that names its order or its line is taken for a cancellation
        is_used |= unkept & (has(table, "basket") | has(table, "event_id")) & ~are_unmapped(table, names)
    if names.visitor:
        may_link = ~erased & _is_possible(times)
        is_line = (is_counted & (kinds != RETURN)) | is_feedback  # a return may be given to another user
        found = _with_logins(found, table.filter(may_link & present(columns["visitor"]) & ~is_line))
        if namesakes is not None:
            logins = with_columns(table, user=namesakes, visitor=columns["user"])
            found = _with_logins(
                found,
                logins.filter(
                    may_link & pc.not_equal(namesakes, users).fill_null(False).to_numpy(zero_copy_only=False)
                ),
            )
        # A row with an item was meant as an event, even if it also links two ids.
        is_used |= may_link & present(columns["visitor"]) & ~present(columns["item"])
    return Checked(found, rejected, verdicts.counts, evidence, users, times, verdicts.skipped(is_used))


def _spare_unkept(verdicts: Verdicts, names: EventSettings, is_feedback: np.ndarray) -> None:
    """Skip the rows that fail `events.keep`, and go on checking them, as they may cancel a purchase."""
    if TAKEN_BACK in verdicts.columns:
        taken_back = verdicts.flags(TAKEN_BACK).fill_null(False).to_numpy(zero_copy_only=False)
        if names.undo:  # release 0.2.0 also marked some returns so
            taken_back = taken_back & ~_among(verdicts.texts(str(names.type)), names.undo)
        verdicts.spare(taken_back, "cancellation")
        return
    for condition in names.conditions:
        cells = verdicts.column(condition.column)
        failing = ~matching_rows({condition.column: cells}, [condition], len(cells)) & ~is_feedback
        _by_value(
            verdicts.spare, as_texts(cells), failing & verdicts.good, f"{condition.column!r} {NOT_KEPT}"
        )


def _skip_logins(verdicts: Verdicts, names: EventSettings, zero_is_guest: bool | None) -> None:
    """A row that has both ids, and neither an item nor a type nor an order, is a login and nothing else."""
    is_login = ~present(without(as_texts(verdicts.column(names.item)), NO_VALUE))
    if not is_login.any():
        return
    if names.type:
        is_login &= ~present(as_texts(verdicts.column(names.type)))
    accounts = without(as_texts(verdicts.column(names.user)), (*NO_VALUE, *stand_ins(names, zero_is_guest)))
    visitors = without(as_texts(verdicts.column(str(names.visitor))), (*NULLS, *visitor_stand_ins(names)))
    verdicts.skip(is_login & present(accounts) & present(visitors), "login")


def _with_logins(rows: pa.Table, logins: pa.Table) -> pa.Table:
    """Some rows, followed by the two ids and the time of each of some others."""
    if not len(logins):
        return rows
    logins = logins.select(["user", "visitor", "time", "index"])
    logins = logins.append_column("kind", pa.array(np.full(len(logins), LOGIN, np.int8)))
    return pa.concat_tables([rows, logins], promote_options="default").combine_chunks()


def _shoppers(
    verdicts: Verdicts,
    names: EventSettings,
    zero_is_guest: bool | None,
    unmarked: np.ndarray,
    is_feedback: np.ndarray,
) -> dict[str, pa.Array]:
    """The basket, the user as `named`, and the `user`: that one, or the visitor, or null for a guest."""
    columns = {"basket": verdicts.ids(names.basket, NULLS)} if names.basket else {}
    users = without(named := verdicts.ids(names.user, NO_VALUE), stand_ins(names, zero_is_guest))
    has_stand_in = np.zeros(len(users), bool)
    if names.visitor:
        given = verdicts.ids(names.visitor, NULLS)
        visitors = without(given, visitor_stand_ins(names))
        has_stand_in = present(given) & ~present(visitors)
        # Some tools put the visitor's id where the account is missing, and some do the opposite. Such a
        # row is the visitor's, and a nominal login. Numbers may be equal by chance.
        is_filled_in = pc.and_not(pc.equal(users, visitors), pc.utf8_is_digit(visitors))
        if is_filled_in.true_count:
            columns["namesake"] = pc.if_else(is_filled_in.fill_null(False), users, None)
            users = pc.if_else(is_filled_in.fill_null(False), None, users)
        visitors = visitor_ids(visitors, unmarked)
        columns["visitor"] = pc.if_else(pc.not_equal(users, visitors), visitors, None)
        users = pc.coalesce(users, visitors)
    if users.null_count:
        verdicts.skip(is_feedback & ~present(users), "shown to a guest, or dismissed by one")
        has_basket = present(columns["basket"]) if names.basket else np.zeros(len(users), bool)
        verdicts.reject(~present(users) & ~has_basket & ~has_stand_in, f"{names.user!r} is empty")
    return columns | {"user": users, "named": named}


def _is_possible(times: np.ndarray) -> np.ndarray:
    return (times >= _YEAR_1900) & (times <= time.time_ns() // 1000 + MICROSECONDS_A_DAY)


def _updated(verdicts: Verdicts, names: EventSettings, day_first: bool | None) -> pa.Array:
    """When each version was made. It may be spelled otherwise than the log's times, and may be empty."""
    cells = verdicts.column(str(names.updated))
    times = read_times([cells], names.time_format, names.timezone, day_first)[0]
    if names.time_format and not _is_possible(times).all():
        times = np.where(_is_possible(times), times, read_times([cells], None, names.timezone, day_first)[0])
    unknown = ~_is_possible(times)
    if unknown.any():
        given = present(without(as_texts(cells), (*NULLS, "0000-00-00 00:00:00")))
        verdicts.reject(unknown & given, f"{names.updated!r} is not a time; check events.updated")
    return pa.array(times, mask=unknown)


def _times(
    verdicts: Verdicts, names: EventSettings, day_first: bool | None, is_dated: bool
) -> tuple[np.ndarray, Counter[str]]:
    columns = [verdicts.column(name) for name in names.time]
    times, evidence = read_times(columns, names.time_format, names.timezone, day_first)
    if is_dated and evidence["small"]:
        times = np.where((times != AMBIGUOUS) & (times < EARLIEST_UNIX_TIME), UNREADABLE, times)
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
    verdicts.reject(~_is_possible(times), f"{label} is more than a day in the future")
    return times, evidence


def _details(verdicts: Verdicts, names: EventSettings) -> dict[str, pa.Array]:
    columns = {}
    if names.amount:
        money = names.unit_price or names.amount
        amounts = as_numbers(cells := verdicts.column(money))
        odd = ~np.isfinite(amounts.fill_null(0).to_numpy())
        odd[odd] = present(without(as_texts(cells.filter(odd)), NULLS))  # NaN is an empty cell here
        verdicts.reject(odd, f"{money!r} is not a finite number")
        if names.unit_price and names.quantity:  # rounded, so that 3 times 0.1 is 0.3
            units = as_numbers(verdicts.column(names.quantity)).fill_null(1.0).to_numpy()
            with np.errstate(invalid="ignore", over="ignore"):
                amounts = pa.array(np.round(amounts.to_numpy(zero_copy_only=False) * units, 9))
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


def _purchases(
    verdicts: Verdicts, names: EventSettings, is_feedback: np.ndarray
) -> tuple[dict[str, pa.Array], np.ndarray]:
    """Skip the rows that are no events, but for returns and bad outcomes. Also gives each row's kind."""
    count, columns = len(verdicts.good), {}
    purchase, returning, amounts = np.ones(count, bool), np.zeros(count, bool), np.full(count, np.nan)
    plain = ~is_feedback
    if names.bad_outcome:
        columns["bad_outcome"] = verdicts.flags(names.bad_outcome).fill_null(False)
        plain &= ~columns["bad_outcome"].to_numpy(zero_copy_only=False)
    if names.quantity:
        columns["quantity"] = as_numbers(verdicts.column(names.quantity))
        amounts = columns["quantity"].to_numpy(zero_copy_only=False)
        returning = np.isfinite(amounts) & (amounts < 0)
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
        unmapped = plain & ~returning & ~purchase & verdicts.good
        _by_value(partial(_skip_unmapped, verdicts, names), given, unmapped, UNMAPPED)
    if names.quantity:
        # In a log with types, views and clicks have no quantity.
        optional = names.type or names.quantity not in verdicts.columns
        numbers = columns["quantity"].fill_null(1.0 if optional else np.nan).to_numpy()
        judged = plain & ~verdicts.spared  # a cancelled line may well have none left
        verdicts.reject(judged & ~np.isfinite(numbers), f"{names.quantity!r} is not a finite number")
        verdicts.skip(judged & ~returning & (numbers < 0), _NO_QUANTITY)
        verdicts.spare(judged & ~returning & (numbers == 0), _NO_QUANTITY)  # which may cancel a purchase
        purchase &= np.isfinite(numbers) & (numbers > 0)
    returning &= ~is_feedback
    if returning.any():
        columns["returned"] = pa.array(
            np.where(np.abs(amounts) > 0, np.abs(amounts), np.inf), mask=~returning
        )
    kinds = np.where(returning, RETURN, np.where(purchase | plain, EVENT, BAD_OUTCOME))
    return columns, kinds.astype(np.int8)


def _skip_unmapped(verdicts: Verdicts, names: EventSettings, which: np.ndarray, reason: str) -> None:
    """Skip rows of a type without a weight. One that has an id may be a known row whose type has changed."""
    if names.id:
        verdicts.spare(which, reason)
    else:
        verdicts.skip(which, reason)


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

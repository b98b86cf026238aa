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
    rejected: pa.Table  # rejections.REJECTED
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


class _Shoppers(NamedTuple):
    """Whose each row is."""

    columns: dict[str, pa.Array]  # `user`, and `basket` and `visitor` if the log has them
    users: pa.Array  # the account, or else the visitor, or null for a guest
    given: pa.Array  # the user's cell, also where it stands for a guest
    namesakes: pa.Array | None  # the account of a row whose visitor has the same id, if there is such a row


def check_events(
    rows: Any,
    settings: Settings,
    origin: str = "The table of events",
    *,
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
    names = settings.events
    marks = Marks() if marks is None else marks
    in_log = profiled_in_log(settings) if in_log is None else in_log
    verdicts = Verdicts(select(rows, wanted_columns(settings, "events", in_log), origin))

    # A row's first failed check gives its reason, so their order matters. A skipped row needs no item.
    feedback = feedback_kinds(verdicts, names)
    is_feedback = feedback != EVENT
    _spare_unkept(verdicts, names, is_feedback)
    if names.visitor:
        _skip_logins(verdicts, names, zero_is_guest)
    columns, kinds = _purchases(verdicts, names, is_feedback)
    shoppers = _shoppers(verdicts, names, zero_is_guest, marks.unmarked, is_feedback)
    columns |= shoppers.columns
    columns["item"] = _items(verdicts, names, columns)
    times, evidence = _times(verdicts, names, day_first, is_dated)
    columns["time"] = pa.array(times)
    evidence += zero_evidence(shoppers.given, columns.get("basket", columns["time"]), names)
    columns["index"] = pa.array(np.arange(len(times), dtype=np.int32))
    columns |= _details(verdicts, names)
    if names.updated:
        columns["updated"] = _updated(verdicts, names, settled(evidence) if day_first is None else day_first)
    if TAKEN_BACK in verdicts.columns:
        columns["copy"] = _copies(verdicts)
    columns |= _profile_cells(verdicts, settings, in_log, shoppers.users)
    is_erased, rejected = _skip_forgotten(verdicts, marks, shoppers.users, times)

    kinds[is_feedback] = feedback[is_feedback]
    table, accepted, is_used = _accept(verdicts, names, columns, kinds, is_feedback)
    if names.visitor:
        may_link = ~is_erased & _is_possible(times)
        # A return may be given to another user, so it cannot carry its own login.
        carries_login = verdicts.good & (is_feedback | (~verdicts.spared & (kinds != RETURN)))
        accepted = _with_logins(accepted, table.filter(may_link & has(table, "visitor") & ~carries_login))
        accepted = _with_namesake_logins(accepted, table, shoppers, may_link)
        # A row with an item was meant as an event, even if it also links two ids.
        is_used |= may_link & has(table, "visitor") & ~has(table, "item")
    skipped = verdicts.skipped(is_used)
    return Checked(accepted, rejected, verdicts.counts, evidence, shoppers.users, times, skipped)


def _accept(
    verdicts: Verdicts,
    names: EventSettings,
    columns: dict[str, pa.Array],
    kinds: np.ndarray,
    is_feedback: np.ndarray,
) -> tuple[pa.Table, pa.Table, np.ndarray]:
    """Count the rows that passed every check.

    Gives all rows with their `kind`, those that may enter the log, and which of the skipped ones have a use.
    """
    counts = verdicts.counts
    is_feedback = is_feedback & verdicts.good
    is_counted = verdicts.good & ~verdicts.spared & ~is_feedback
    counts.events = int(is_counted.sum())
    if is_feedback.any():
        counts.shown = int((kinds[is_feedback] == SHOWN).sum())
        counts.dismissed = int(is_feedback.sum()) - counts.shown
    may_cancel = _may_cancel(verdicts, names, columns, kinds)
    kinds = np.where(may_cancel, np.int8(UNKEPT), kinds)

    table = pa.table(columns | {"kind": pa.array(kinds)} if kinds.any() else columns)
    accepted = table if is_counted.all() else table.filter(is_counted | may_cancel)
    if is_feedback.any():
        records = feedback_records(table.filter(is_feedback))
        accepted = pa.concat_tables([accepted, records], promote_options="default").combine_chunks()
    is_used = is_feedback
    if may_cancel.any():  # a row that names its order or its line is taken for a cancellation
        is_used |= may_cancel & (has(table, "basket") | has(table, "event_id")) & ~are_unmapped(table, names)
    return table, accepted, is_used


def _may_cancel(
    verdicts: Verdicts, names: EventSettings, columns: dict[str, pa.Array], kinds: np.ndarray
) -> np.ndarray:
    """Which of the spared rows could be the cancellation of a purchase or of a return."""
    if not verdicts.spared.any():
        return verdicts.spared
    found = verdicts.spared & verdicts.good & (kinds != BAD_OUTCOME) & are_of_orders(pa.table(columns), names)
    if names.id and names.type:  # only its id can tie a row of an unmapped type to a purchase
        found &= present(columns["type"]) | present(columns["event_id"]) | (kinds == RETURN)
    return found


def _skip_forgotten(
    verdicts: Verdicts, marks: Marks, users: pa.Array, times: np.ndarray
) -> tuple[np.ndarray, pa.Table]:
    """Skip the rows of erased users. Gives which those are, and the rejected rows of all other users."""
    if not marks:
        return np.zeros(len(times), bool), verdicts.rejected(users)
    is_erased = marks.cover(users, times)
    verdicts.skip(is_erased, "forgotten")
    rejected = verdicts.rejected(users)
    return is_erased, rejected.filter(~belonging_to(rejected, marks.until))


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


def _with_namesake_logins(
    rows: pa.Table, table: pa.Table, shoppers: _Shoppers, may_link: np.ndarray
) -> pa.Table:
    """Some rows, followed by a login for each row of `table` whose account and visitor have one id."""
    if shoppers.namesakes is None:
        return rows
    differs = pc.not_equal(shoppers.namesakes, shoppers.users).fill_null(False)
    logins = with_columns(table, user=shoppers.namesakes, visitor=table["user"])
    return _with_logins(rows, logins.filter(may_link & differs.to_numpy(zero_copy_only=False)))


def _shoppers(
    verdicts: Verdicts,
    names: EventSettings,
    zero_is_guest: bool | None,
    unmarked: np.ndarray,
    is_feedback: np.ndarray,
) -> _Shoppers:
    columns = {"basket": verdicts.ids(names.basket, NULLS)} if names.basket else {}
    given_users = verdicts.ids(names.user, NO_VALUE)
    users = without(given_users, stand_ins(names, zero_is_guest))
    namesakes = None
    has_stand_in = np.zeros(len(users), bool)
    if names.visitor:
        given = verdicts.ids(names.visitor, NULLS)
        visitors = without(given, visitor_stand_ins(names))
        has_stand_in = present(given) & ~present(visitors)
        # Some tools put the visitor's id where the account is missing, and some do the opposite. Such a
        # row is the visitor's, and a nominal login. Numbers may be equal by chance.
        is_filled_in = pc.and_not(pc.equal(users, visitors), pc.utf8_is_digit(visitors))
        if is_filled_in.true_count:
            namesakes = pc.if_else(is_filled_in.fill_null(False), users, None)
            users = pc.if_else(is_filled_in.fill_null(False), None, users)
        visitors = visitor_ids(visitors, unmarked)
        columns["visitor"] = pc.if_else(pc.not_equal(users, visitors), visitors, None)
        users = pc.coalesce(users, visitors)
    if users.null_count:
        verdicts.skip(is_feedback & ~present(users), "shown to a guest, or dismissed by one")
        has_basket = present(columns["basket"]) if names.basket else np.zeros(len(users), bool)
        verdicts.reject(~present(users) & ~has_basket & ~has_stand_in, f"{names.user!r} is empty")
    columns["user"] = users.fill_null(GUEST) if users.null_count else users
    return _Shoppers(columns, users, given_users, namesakes)


def _items(verdicts: Verdicts, names: EventSettings, columns: dict[str, pa.Array]) -> pa.Array:
    """The items. Only a row that undoes a whole order needs none."""
    items = verdicts.ids(names.item, NO_VALUE)
    if items.null_count:
        is_lacking = ~present(items)
        if names.undo and names.basket:  # a negative quantity without an item may be a mere discount
            is_lacking &= ~(_among(columns["type"], names.undo) & present(columns["basket"]))
        verdicts.reject(is_lacking, f"{names.item!r} is empty")
    return items


def _copies(verdicts: Verdicts) -> pa.Array:
    """The column COPY of a store's own rows. A cancellation without one means the first line."""
    copies = as_numbers(verdicts.column(COPY)).cast(pa.int32(), safe=False)
    return pc.if_else(verdicts.spared, copies.fill_null(0), copies)


def _profile_cells(
    verdicts: Verdicts, settings: Settings, in_log: Sequence[Subject], users: pa.Array
) -> dict[str, pa.Array]:
    """What the log's own columns say of its items and users."""
    columns: dict[str, pa.Array] = {}
    for subject in in_log:
        if profile_columns(settings, subject).keys() & verdicts.columns:
            cells = profile_cells(verdicts, settings, subject)
            if subject == "users":  # a guest has no row
                cells = {name: pc.if_else(users.is_valid(), cells[name], None) for name in cells}
            columns |= cells
    return columns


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
    purchase = np.ones(count, bool)
    returning = np.zeros(count, bool)
    amounts = np.full(count, np.nan)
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

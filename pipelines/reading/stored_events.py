"""A store's events as rows of its log again, from which a new store can be fitted."""

import json
import os
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamrec.features.hashing import hash_texts
from streamrec.features.logins import plain_ids_of
from streamrec.features.occurrences import occurrences
from streamrec.pipelines.reading.partitions import Partitions
from streamrec.records import (
    BAD_OUTCOME,
    CANCELLATION,
    CORRECTION,
    DISMISSED,
    GUEST,
    LOGIN,
    MOVED,
    NAME_SALES,
    OUTCOMES,
    PROFILES,
    RETURN,
    TEXTS,
    UNKEPT,
    VISITOR_MARK,
    as_outcomes_with,
    conformed,
    kinds_of,
    token,
    with_columns,
    with_prefix,
)
from streamrec.rows.columns import COPY, FEEDBACK, TAKEN_BACK, Subject, profiled_in_log
from streamrec.rows.feedback import FEEDBACK_KINDS, shown_rows
from streamrec.rows.keys import are_of_orders, has
from streamrec.rows.lines import are_latest, held_keys
from streamrec.rows.profiles import merge_profiles
from streamrec.rows.values import by_distinct, lists_of, owners_of
from streamrec.settings import Settings
from streamrec.settings.inputs import EventSettings
from streamrec.storage import Commit, Ref, Store
from streamrec.storage.migration import unmarked_visitors
from streamrec.storage.outcomes import all_logins, read_outcomes, standing_changes
from streamrec.storage.stored_settings import settings_of

_ROLES = (
    "basket",
    "id",
    "type",
    "quantity",
    "amount",
    "order",
    "visitor",
    "passed_over",
    "bad_outcome",
    "updated",
)
_JOINT = "\0"  # between the values of one cell, until they are spelled as a list

Profiles = tuple[tuple[Subject, tuple[Ref, ...]], ...]


def events(store: str | os.PathLike[str], version: int | None = None) -> Any:
    """A store's events as a Dask dataframe, under the log's own column names and in the order of learning.

    The events are followed by the corrected ones, in their latest version, and by returns and other outcomes:
    rows with a negative quantity, a type in `events.undo` or `events.bad_outcome` true, and logins, which
    have no item. With `events.keep`, the column `streamrec_taken_back` marks cancellations, and
    `streamrec_copy` tells the lines of one order and item apart.
    With `events.shown` or `events.dismissed`, their rows come last, and `streamrec_feedback` says which they
    are. The pages that a service recorded are among them only if `events.shown` is set.
    Attributes that are columns of the log have their latest values.

    Parameters
    ----------
    store
        A folder or `s3://bucket/prefix`.
    version
        By default the latest.

    Examples
    --------
    >>> import streamrec
    >>> from streamrec import examples
    >>> _ = streamrec.fit(examples.settings("shop.store"), examples.events(), examples.items(), quiet=True)
    >>> len(streamrec.events("shop.store")) == len(examples.events())
    True
    """
    source = Store(store)
    return stored_events(source, source.head() if version is None else source.at(version)).frame()


def stored_events(store: Store, commit: Commit) -> Partitions:
    """What `events` holds: a partition for each block, and for each table of outcomes."""
    settings = settings_of(store, commit)
    profiles = tuple((subject, tuple(commit.tables(subject))) for subject in profiled_in_log(settings))
    names, outcomes = settings.events, tuple(commit.tables("outcomes"))
    old_visitors = unmarked_visitors(store.read_table, commit)
    if len(old_visitors):
        logins = all_logins(store, [*commit.tables("block"), *outcomes], names)
        old_visitors = np.intersect1d(old_visitors, logins.periods["visitor"])
    cancels = _can_cancel(store, outcomes, names)
    parts = [partial(_events_of, store, ref, outcomes, names) for ref in commit.tables("block")]
    if outcomes:
        # A line that was never kept comes first, so that it cancels nothing.
        if cancels:
            parts.insert(0, partial(_changes_of, store, outcomes, names, (UNKEPT,)))
        parts.append(
            partial(_changes_of, store, outcomes, names, (CORRECTION, CANCELLATION, RETURN, BAD_OUTCOME))
        )
        parts += [partial(_logins_of, store, ref, names) for ref in outcomes if names.visitor]
        parts += [partial(_dismissals_of, store, ref, names) for ref in outcomes if names.dismissed]
    parts += [partial(_shown_of, store, ref) for ref in commit.tables("shown") if names.shown]
    no_profiles: dict[Subject, pa.Table] = {name: PROFILES.empty_table() for name, _ in profiles}
    schema = _as_rows(OUTCOMES.empty_table(), settings, no_profiles, old_visitors).schema
    if not cancels:
        schema = pa.schema(field for field in schema if field.name not in (TAKEN_BACK, COPY))
    return Partitions(
        [partial(_read, store, part, settings, profiles, old_visitors) for part in parts], schema
    )


def _read(
    store: Store,
    part: Callable[[], pa.Table],
    settings: Settings,
    profiles: Profiles,
    old_visitors: np.ndarray,
    columns: list[str],
) -> pa.Table:
    tables = {subject: _latest(store.location, refs) for subject, refs in profiles}
    return _as_rows(part(), settings, tables, old_visitors)


@lru_cache(maxsize=1)
def _standing(location: str, outcomes: tuple[Ref, ...], settings: str) -> pa.Table:
    return standing_changes(Store(location), outcomes, EventSettings.model_validate_json(settings))


def _can_cancel(store: Store, outcomes: tuple[Ref, ...], names: EventSettings) -> bool:
    """Whether the rows need a mark for cancellations. Without `keep`, a quantity of 0 makes one."""
    kinds = kinds_of(_standing(store.location, outcomes, names.model_dump_json()))
    return bool(names.keep or np.isin(kinds, (CANCELLATION, UNKEPT)).any())


def _events_of(store: Store, block: Ref, outcomes: tuple[Ref, ...], names: EventSettings) -> pa.Table:
    """A block's events. Of one that a correction has replaced or moved, only its login is left."""
    events = conformed(store.read_table(block), OUTCOMES)
    if _can_cancel(store, outcomes, names):
        copies = occurrences(held_keys(events, names)).astype(np.int32)
        events = with_columns(
            events, copy=pc.coalesce(events["copy"], pa.array(copies, mask=~are_of_orders(events, names)))
        )
    changes = _standing(store.location, outcomes, names.model_dump_json())
    changes = changes.filter(np.isin(kinds_of(changes), (CORRECTION, MOVED)))
    if not len(changes):
        return events
    stands = are_latest(pa.concat_tables([events, changes]), names)[: len(events)]
    return pa.concat_tables([events.filter(stands), _as_logins(events.filter(~stands))])


def _changes_of(
    store: Store, outcomes: tuple[Ref, ...], names: EventSettings, kinds: tuple[int, ...]
) -> pa.Table:
    """The outcomes of some kinds that stand, spelled as a log would spell them."""
    rows = _standing(store.location, outcomes, names.model_dump_json())
    rows = rows.filter(np.isin(kinds_of(rows), kinds) & ((kinds_of(rows) == RETURN) | ~has(rows, "returned")))
    is_return, is_word = kinds_of(rows) == RETURN, kinds_of(rows) == BAD_OUTCOME
    returned = pc.if_else(pc.is_inf(rows["returned"]), None, pc.negate(rows["returned"]))
    return with_columns(
        rows,
        bad_outcome=pc.if_else(is_word, True, rows["bad_outcome"]),
        quantity=pc.if_else(is_return, returned, pc.if_else(is_word, 0.0, rows["quantity"])),
        type=pc.if_else(is_return, names.undo[0], rows["type"]) if names.undo else rows["type"],
    )


def _logins_of(store: Store, outcomes: Ref, names: EventSettings) -> pa.Table:
    return _as_logins(read_outcomes(store, outcomes, names))


def _dismissals_of(store: Store, outcomes: Ref, names: EventSettings) -> pa.Table:
    rows = read_outcomes(store, outcomes, names)
    return rows.filter(kinds_of(rows) == DISMISSED)


def _shown_of(store: Store, lists: Ref) -> pa.Table:
    return conformed(shown_rows(store.read_table(lists)), OUTCOMES)


def _as_logins(rows: pa.Table) -> pa.Table:
    rows = rows.filter(pc.not_equal(rows["visitor"], rows["user"])).select(["user", "visitor", "time"])
    return as_outcomes_with(rows, kind=LOGIN)


@lru_cache(maxsize=2)
def _latest(location: str, refs: Sequence[Ref]) -> pa.Table:
    tables = [Store(location).read_table(ref, [*PROFILES.names, NAME_SALES]) for ref in refs]
    return merge_profiles([PROFILES.empty_table(), *tables])


def _as_rows(
    rows: pa.Table, settings: Settings, profiles: dict[Subject, pa.Table], old_visitors: np.ndarray
) -> pa.Table:
    """Stored rows under the log's own names. `old_visitors` are hashes of visitors' ids that have no mark."""
    names, users = settings.events, rows["user"]
    is_visitor = pc.starts_with(users, VISITOR_MARK).to_numpy() | np.isin(hash_texts(users), old_visitors)
    is_visitor &= ~has(rows, "visitor")
    rows = with_columns(rows, visitor=plain_ids_of(pc.if_else(is_visitor, users, rows["visitor"])))
    columns = {
        names.user: pc.if_else(is_visitor | pc.equal(users, GUEST).to_numpy(), None, users),
        names.item: rows["item"],
    }
    columns |= dict.fromkeys(names.time, rows["time"].cast(pa.timestamp("us", names.timezone)))
    for role in filter(partial(getattr, names), _ROLES):
        column = rows["event_id" if role == "id" else role]
        if role == "order":
            column = pc.if_else(pc.is_inf(column), None, column)
        elif role == "updated":
            column = column.cast(pa.timestamp("us", names.timezone))
        elif role == "quantity" and not names.type:
            column = pc.if_else(has(rows, "returned") | ~has(rows, "item"), column, column.fill_null(1))
        columns.setdefault(getattr(names, role), column)
    if names.unit_price:
        units = pc.if_else(pc.equal(rows["quantity"], 0), None, rows["quantity"]).fill_null(1)
        columns.setdefault(names.unit_price, pc.round(pc.divide(rows["amount"], units), 9))
    columns[TAKEN_BACK] = pa.array(np.isin(kinds_of(rows), (CANCELLATION, UNKEPT)))
    columns[COPY] = rows["copy"]
    if names.shown or names.dismissed:
        columns |= _feedback_columns(rows, names)
    for name in names.context:
        columns.setdefault(name, cells_of(rows["occasion"], f"{name}=", verbatim=False))
    for subject, table in profiles.items():
        section = getattr(settings, subject)
        places = pc.index_in(rows[subject.removesuffix("s")], table["id"])
        own = table.take(places)
        for name in section.token_columns:
            columns.setdefault(name, cells_of(own["attributes"], token(name, ""), name in section.verbatim))
        for field in ("name", "available"):
            if isinstance(named := getattr(section, field, None), str):
                columns.setdefault(named, own[field])
    return pa.table(columns)


def _feedback_columns(rows: pa.Table, names: EventSettings) -> dict[str, pa.Array]:
    """The column FEEDBACK, and the types with the first that `shown` or `dismissed` names in their rows."""
    columns = {FEEDBACK: pa.nulls(len(rows), pa.string())}
    for setting, conditions in names.feedback_conditions.items():
        is_own = kinds_of(rows) == FEEDBACK_KINDS[setting]
        columns[FEEDBACK] = pc.if_else(is_own, setting, columns[FEEDBACK])
        for condition in conditions:
            if condition.column == names.type and condition.wanted:
                types = columns.get(condition.column, rows["type"])
                columns[condition.column] = pc.if_else(is_own, str(condition.wanted[0]), types)
    return columns


def cells_of(tokens: pa.ChunkedArray, prefix: str, verbatim: bool) -> pa.Array:
    """Each row's values among the tokens that have a prefix, as one text."""
    lists = tokens.combine_chunks().cast(TEXTS)
    own = with_prefix(lists.flatten(), [prefix])
    owners = owners_of(lists)[own]
    values = pc.utf8_slice_codeunits(lists.flatten().filter(own), len(prefix))
    texts = pc.binary_join(lists_of(values, owners, len(lists)), _JOINT)
    return texts if verbatim else by_distinct(texts, _spelled, pa.string())


def _spelled(text: str) -> str:
    is_plain = _JOINT not in text and "|" not in text and not text.startswith("[")
    return text if is_plain else json.dumps(text.split(_JOINT), ensure_ascii=False)

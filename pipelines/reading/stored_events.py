"""A store's events as rows of its log again, from which a new store can be fitted."""

import json
import os
from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamrec.pipelines.reading.partitions import Partitions
from streamrec.records import BLOCK, GUEST, NAME_SALES, OUTCOMES, PROFILES, TEXTS, token
from streamrec.rows.blocks import conformed
from streamrec.rows.columns import PROFILED, TAKEN_BACK, Subject, profiled_in_log
from streamrec.rows.profiles import merge_profiles
from streamrec.rows.values import by_distinct, lists_of
from streamrec.settings import Settings
from streamrec.storage import Commit, Ref, Store
from streamrec.storage.commits import Entry
from streamrec.storage.stored_settings import settings_of

_STORED = BLOCK.append(OUTCOMES.field("returned"))
_ROLES = ("basket", "id", "type", "quantity", "amount", "order", "visitor", "passed_over", "bad_outcome")
_JOINT = "\0"  # between the values of one cell, until they are spelled as a list

Profiles = tuple[tuple[Subject, tuple[Ref, ...]], ...]


def events(store: str | os.PathLike[str], version: int | None = None) -> Any:
    """A store's events as a Dask dataframe, under the log's own column names and in the order of learning.

    Returns and other outcomes follow the events, as rows with a negative quantity, a type in `events.undo`
    or `events.bad_outcome` true. With `events.keep`, the column `streamrec_taken_back` marks cancellations.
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
    profiles = tuple(
        (subject, tuple(entry.ref for entry in commit.entries(subject)))
        for subject in PROFILED
        if subject in profiled_in_log(settings)
    )
    entries = [*commit.entries("block"), *commit.entries("outcomes")]
    schema = _as_rows(
        _STORED.empty_table(), settings, {name: PROFILES.empty_table() for name, _ in profiles}
    ).schema
    return Partitions([partial(_read, store, entry, settings, profiles) for entry in entries], schema)


def _read(store: Store, entry: Entry, settings: Settings, profiles: Profiles, columns: list[str]) -> pa.Table:
    rows, names = conformed(store.read_table(entry.ref), _STORED), settings.events
    if entry.kind == "outcomes":
        returned = rows["returned"]
        quantity = pc.negate(returned).fill_null(0)
        told = {
            "bad_outcome": returned.is_null(),
            "quantity": pc.if_else(pc.is_inf(quantity), None, quantity),
        }
        if names.undo:
            told["type"] = pc.if_else(returned.is_valid(), names.undo[0], None)
        rows = conformed(rows, _STORED, **told)
    return _as_rows(rows, settings, {subject: _latest(store.location, refs) for subject, refs in profiles})


@lru_cache(maxsize=2)
def _latest(location: str, refs: Sequence[Ref]) -> pa.Table:
    tables = [Store(location).read_table(ref, [*PROFILES.names, NAME_SALES]) for ref in refs]
    return merge_profiles([PROFILES.empty_table(), *tables])


def _as_rows(rows: pa.Table, settings: Settings, profiles: dict[Subject, pa.Table]) -> pa.Table:
    names = settings.events
    columns = {
        names.user: pc.if_else(pc.equal(rows["user"], GUEST), None, rows["user"]),
        names.item: rows["item"],
    }
    columns |= dict.fromkeys(names.time, rows["time"].cast(pa.timestamp("us", names.timezone)))
    for role in filter(partial(getattr, names), _ROLES):
        column = rows["event_id" if role == "id" else role]
        if role == "order":
            column = pc.if_else(pc.is_inf(column), None, column)
        elif role == "quantity" and not names.type:
            column = pc.if_else(rows["returned"].is_valid(), column, column.fill_null(1))
        columns.setdefault(getattr(names, role), column)
    if names.keep:
        columns[TAKEN_BACK] = pc.is_inf(rows["returned"]).fill_null(False)
    for name in names.context:
        columns.setdefault(name, cells_of(rows["occasion"], f"{name}=", verbatim=False))
    for subject, table in profiles.items():
        section, places = (
            getattr(settings, subject),
            pc.index_in(rows[subject.removesuffix("s")], table["id"]),
        )
        own = table.take(places)
        for name in section.token_columns:
            columns.setdefault(name, cells_of(own["attributes"], token(name, ""), name in section.verbatim))
        for field in ("name", "available"):
            if isinstance(named := getattr(section, field, None), str):
                columns.setdefault(named, own[field])
    return pa.table(columns)


def cells_of(tokens: pa.ChunkedArray, prefix: str, verbatim: bool) -> pa.Array:
    """Each row's values among the tokens that have a prefix, as one text."""
    lists = tokens.combine_chunks().cast(TEXTS)
    own = pc.starts_with(lists.flatten(), prefix).to_numpy(zero_copy_only=False)
    owners = np.repeat(np.arange(len(lists)), lists.value_lengths().fill_null(0).to_numpy())[own]
    values = pc.utf8_slice_codeunits(lists.flatten().filter(own), len(prefix))
    texts = pc.binary_join(lists_of(values, owners, len(lists)), _JOINT)
    return texts if verbatim else by_distinct(texts, _spelled, pa.string())


def _spelled(text: str) -> str:
    is_plain = _JOINT not in text and "|" not in text and not text.startswith("[")
    return text if is_plain else json.dumps(text.split(_JOINT), ensure_ascii=False)

"""Item rows and user rows, from their own table or from the log's columns."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamrec.errors import InputError
from streamrec.features.names import split_name_sales
from streamrec.records import NAME_SALES, PROFILES, SEPARATOR, TEXTS, token, with_prefix
from streamrec.rows.columns import AVAILABLE, Subject, id_column, select, wanted_columns
from streamrec.rows.counts import Counts
from streamrec.rows.embeddings import VECTOR, embeddings_problem, holds_embeddings
from streamrec.rows.families import (
    filled_down,
    left_to_relatives,
    only_name_a_parent,
    without_zero,
    zero_means_none,
)
from streamrec.rows.item_names import named_by_sales
from streamrec.rows.matching import matching_rows
from streamrec.rows.rejections import Verdicts
from streamrec.rows.values import NULLS, as_texts, attribute_values, by_distinct, lists_of, owners_of, present
from streamrec.settings import Settings

NO_PROFILES = PROFILES.empty_table()

# A column beside posted rows: the wanted columns that each had a key for, even with the value null.
NAMED = "\x1fnamed"


class CheckedProfiles(NamedTuple):
    """What `check_profiles` found. `counts.events` counts the good rows."""

    profiles: pa.Table  # PROFILES
    rejected: pa.Table  # rejections.REJECTED
    counts: Counts


def check_profiles(rows: Any, settings: Settings, subject: Subject, origin: str = "") -> CheckedProfiles:
    """Check the rows of a catalogue or a user table, given as a pandas dataframe or an Arrow table."""
    origin, key = origin or f"The table of {subject}", id_column(settings, subject)
    columns = select(rows, wanted_columns(settings, subject), origin)
    parent = settings.items.parent if subject == "items" else None
    if parent and parent in columns and zero_means_none(columns[key], columns[parent]):
        columns[parent] = without_zero(columns[parent])
    posted = NAMED in getattr(rows, "column_names", ())
    if posted:  # such a row comes without its relatives
        parent = None
    if parent and parent in columns and parent != key:
        verdicts = Verdicts(filled_down(columns, key, parent))
        verdicts.skip(only_name_a_parent(columns, parent), "it names only a parent")
    else:
        verdicts = Verdicts(columns)
    if not posted:
        for name in getattr(settings, subject).attributes:
            if holds_embeddings(as_texts(verdicts.column(name))):
                raise InputError(f"{origin}: {embeddings_problem(name, subject)}.")
    ids = verdicts.ids(key)
    cells = _cells(verdicts, settings, subject)
    if AVAILABLE in verdicts.columns:  # a post's conditions are judged with the fields that it leaves out
        flags = verdicts.flags(AVAILABLE)
        cells["items.available"] = pc.coalesce(flags, cells.get("items.available", flags))
    elif subject == "items" and settings.items.conditions:
        passing = np.ones(len(ids), bool)
        for condition in settings.items.conditions:
            column = verdicts.column(condition.column)
            passes = matching_rows({condition.column: column}, [condition], len(ids))
            if parent:
                passes |= left_to_relatives(ids, verdicts.column(parent), column)
            passing &= passes
        cells["items.available"] = pa.array(passing)
    good = verdicts.kept({"id": ids, **cells})
    verdicts.counts.events = len(good)
    rejected = verdicts.rejected(ids if subject == "users" else None)
    return CheckedProfiles(_profiles(good, "id", settings, subject), rejected, verdicts.counts)


def profile_cells(verdicts: Verdicts, settings: Settings, subject: Subject) -> dict[str, pa.Array]:
    """The log's checked columns that describe an item or a user, under names that start with `subject`."""
    cells = _cells(verdicts, settings, subject)
    if subject == "items" and settings.items.parent:
        name = f"items.{settings.items.token_columns.index(settings.items.parent)}"
        cells[name] = without_zero(cells[name])
    if subject == "items" and (conditions := settings.items.conditions):
        tested = {condition.column: as_texts(verdicts.column(condition.column)) for condition in conditions}
        silent = ~np.any([present(column) for column in tested.values()], axis=0)
        cells["items.available"] = pa.array(matching_rows(tested, conditions, len(silent)), mask=silent)
    return cells


def _cells(verdicts: Verdicts, settings: Settings, subject: Subject) -> dict[str, pa.Array]:
    section = getattr(settings, subject)

    def read(name: str) -> pa.Array:
        if name not in section.verbatim:
            texts = verdicts.cells(name)
            if name in section.attributes and holds_embeddings(texts):
                vectors = pc.match_substring_regex(texts, VECTOR).fill_null(False)
                verdicts.reject(vectors.to_numpy(zero_copy_only=False), embeddings_problem(name, subject))
            return texts
        return verdicts.ids(name, NULLS) if name == settings.items.parent else verdicts.texts(name)

    cells = {f"{subject}.{level}": read(name) for level, name in enumerate(section.token_columns)}
    if subject == "items" and section.name:
        cells["items.name"] = verdicts.texts(section.name)
    if subject == "items" and isinstance(section.available, str):
        cells["items.available"] = verdicts.flags(section.available)
    return cells


def profiles_in(events: pa.Table, settings: Settings, subject: Subject) -> pa.Table:
    """What the `profile_cells` of ordered events last say of each item or user, by first appearance."""
    names = [name for name in events.column_names if name.startswith(f"{subject}.")]
    if not names:
        return NO_PROFILES
    telling = np.any([present(events[name]) for name in names], axis=0)
    if not telling.any():
        return NO_PROFILES
    key = subject.removesuffix("s")
    levels = [name for name in names if name.partition(".")[2].isdigit()]
    fields = [levels, *([name] for name in names if name not in levels)]
    rows = events.select([key, *names]).filter(telling)
    profiles = _profiles(_latest(rows, key, fields), key, settings, subject)
    if f"{subject}.name" not in names:
        return profiles
    named = rows.filter(rows["items.name"].is_valid())
    owners = pc.index_in(named[key], profiles["id"]).to_numpy()
    return named_by_sales(profiles, owners, named["items.name"].combine_chunks(), np.ones(len(named), int))


def merge_profiles(tables: Sequence[pa.Table]) -> pa.Table:
    """One row for each id, which says what the tables' rows say in turn. Their NAME_SALES add up."""
    rows = pa.concat_tables(tables, promote_options="default")
    if NAME_SALES not in rows.column_names:
        return _latest(rows, "id", [[name] for name in PROFILES.names[1:]])
    merged = _latest(rows, "id", [["attributes"], ["name", NAME_SALES], ["available"]])
    places, names, sales = split_name_sales(rows[NAME_SALES].combine_chunks())
    owners = pc.index_in(rows["id"], merged["id"]).to_numpy()[places]
    counted = present(merged[NAME_SALES])[owners]  # or else a later row has given the name outright
    return named_by_sales(
        merged.select(PROFILES.names), owners[counted], names.filter(counted), sales[counted]
    )


def changed_profiles(new: pa.Table, known: pa.Table) -> pa.Table:
    """Those of the `new` rows that say something else than the `known` ones. Each has one row for an id."""
    before = known.take(pc.index_in(new["id"], known["id"]))
    changed = ~present(before["id"])
    for name in PROFILES.names[1:]:
        now, was = (
            pc.binary_join(t[name], SEPARATOR) if name == "attributes" else t[name] for t in (new, before)
        )
        changed |= present(now) & pc.not_equal(now, was).fill_null(True).to_numpy()
    return new.filter(changed)


def narrowed(profiles: pa.Table, settings: Settings, subject: Subject) -> pa.Table:
    """Rows without the fields that the settings do not name."""
    prefixes = [token(name, "") for name in getattr(settings, subject).token_columns]
    columns = [profiles["id"], only_tokens(profiles["attributes"], prefixes)]
    for name in ("name", "available"):
        named = getattr(getattr(settings, subject), name, None)
        columns.append(profiles[name] if named else pa.nulls(len(profiles), profiles[name].type))
    return pa.table(columns, PROFILES)


def only_tokens(lists: pa.ChunkedArray, prefixes: Sequence[str]) -> pa.Array:
    """Lists of tokens, with only those that have one of the prefixes."""
    lists = lists.combine_chunks()
    tokens = lists.flatten()
    keep = with_prefix(tokens, prefixes)
    return lists_of(tokens.filter(keep), pc.list_parent_indices(lists).to_numpy()[keep], len(lists))


def tokens_of(cells: Sequence[tuple[str, pa.Array]], count: int, verbatim: Collection[str] = ()) -> pa.Array:
    """For each of `count` rows, a list of the values in its cells, each after its column's prefix.

    A cell is one value as it stands if its prefix is among `verbatim`.
    """
    parts, rows = [pa.array([], pa.string())], [np.empty(0, np.int64)]
    for prefix, texts in cells:
        values = by_distinct(texts, _as_written if prefix in verbatim else attribute_values, TEXTS)
        parts.append(pc.binary_join_element_wise(prefix, values.flatten(), ""))
        rows.append(owners_of(values))
    owners = np.concatenate(rows)
    order = np.argsort(owners, kind="stable")
    return lists_of(pa.concat_arrays(parts).take(order), owners[order], count)


def _as_written(text: str) -> list[str]:
    return [] if text in NULLS else [text]


def _profiles(table: pa.Table, key: str, settings: Settings, subject: Subject) -> pa.Table:
    section = getattr(settings, subject)
    cells = [
        (token(name, ""), table[f"{subject}.{level}"].combine_chunks())
        for level, name in enumerate(section.token_columns)
    ]
    columns = [table[key], tokens_of(cells, len(table), {token(name, "") for name in section.verbatim})]
    for field in map(PROFILES.field, ("name", "available")):
        name = f"{subject}.{field.name}"
        columns.append(table[name] if name in table.column_names else pa.nulls(len(table), field.type))
    return pa.table(columns, PROFILES)


def _latest(table: pa.Table, key: str, fields: Sequence[Sequence[str]]) -> pa.Table:
    """For each key, every field's columns from the last row that has a value in one of them."""
    keys = table[key].combine_chunks().dictionary_encode()
    columns = {key: keys.dictionary}
    for names in filter(None, fields):
        rows = np.flatnonzero(np.any([present(table[name]) for name in names], axis=0))
        last = np.full(len(keys.dictionary), -1)
        np.maximum.at(last, keys.indices.to_numpy()[rows], rows)
        columns |= {name: table[name].take(pa.array(last, mask=last < 0)) for name in names}
    return pa.table(columns)

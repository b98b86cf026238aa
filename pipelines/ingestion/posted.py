"""Item and user rows that came by HTTP, laid over those from tables and from the log's columns.

A posted row changes only the fields that it names, and its values hold until a table's own value for that
field changes. The ranker knows nothing of this: after each row that would undo them, they are stored again.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamrec.features.hashing import hash_texts
from streamrec.pipelines.ingestion.digests import EVERY_BUCKET, Buckets
from streamrec.records import (
    DROPPED,
    NAME_SALES,
    POSTED,
    POSTED_FIELDS,
    PROFILES,
    SEPARATOR,
    TEXTS,
    conformed,
)
from streamrec.rows.columns import AVAILABLE, Subject
from streamrec.rows.keys import is_true
from streamrec.rows.matching import matching_rows
from streamrec.settings import Settings
from streamrec.settings.inputs import ItemSettings, UserSettings
from streamrec.storage import Ref, Store

STORED = pa.schema([*PROFILES, (POSTED, pa.bool_()), (POSTED_FIELDS, TEXTS), (DROPPED, pa.bool_())])
_FLAGS = pa.schema(map(STORED.field, ("id", "available", POSTED, DROPPED)))

# A field is a column whose values are tokens, or one of these two. Each has its value when cleared.
_NAME = "\x1fname"
_PLAIN = {_NAME: ("name", ""), AVAILABLE: ("available", True)}

Row = Mapping[str, Any]


@dataclass
class _Profile:
    """The fields of one item or user, as tables last gave them and as posts overrode them."""

    filed: dict[str, Any] = field(default_factory=dict)
    posted: dict[str, Any] = field(default_factory=dict)
    dropped: bool = False  # from a complete catalogue, since the last post

    def replay(self, row: Row, columns: Sequence[str]) -> None:
        """Take in a stored row."""
        given = _fields(row, columns)
        self.dropped = bool(row.get(DROPPED))
        if not row.get(POSTED):
            self.filed |= given
            self.posted = {name: value for name, value in self.posted.items() if name not in given}
            return
        named = row.get(POSTED_FIELDS)
        if named is None:  # format 1 did not say which fields were posted
            named = [name for name in given if given[name] != []]
        known = [name for name in named if name in columns or name in _PLAIN]
        self.posted |= {name: given.get(name, _cleared(name)) for name in known}

    def refile(self, given: Mapping[str, Any], anew: bool) -> None:
        """Take in what the tables now say. With `anew`, what they said before is no longer in the log."""
        changed = [name for name, value in given.items() if value != self.filed.get(name, _cleared(name))]
        self.posted = {name: value for name, value in self.posted.items() if name not in changed}
        self.filed = {**({} if anew else self.filed), **given}

    def stored(self, key: str, section: UserSettings) -> Row:
        """The row that makes the posted fields count."""
        row = {"id": key, POSTED: True, POSTED_FIELDS: list(self.posted), DROPPED: self.dropped}
        row |= {column: self.posted.get(name) for name, (column, _) in _PLAIN.items()}
        if self.posted.keys() & section.token_columns:
            values = self.filed | self.posted
            row["attributes"] = [text for name in section.token_columns for text in values.get(name, ())]
        if isinstance(section, ItemSettings) and row["available"] is None:
            row["available"] = self._meets_conditions(section)
        return row

    def _meets_conditions(self, items: ItemSettings) -> bool | None:
        """Whether the item is available, if a post has changed a column that `items.available` tests."""
        if not any(condition.column in self.posted for condition in items.conditions):
            return None
        values = self.filed | self.posted
        if values.get(items.parent or ""):  # a variant may leave columns to its parent's row
            values = {name: value for name, value in values.items() if value or name in self.posted}
        known = [condition for condition in items.conditions if condition.column in values]
        cells = {
            name: pa.array(["|".join(text.partition(SEPARATOR)[2] for text in values[name])])
            for name in (condition.column for condition in known)
        }
        return bool(matching_rows(cells, known, 1)[0])


def as_posted(
    profiles: pa.Table, named: Iterable[list[str]], settings: Settings, subject: Subject
) -> list[Row]:
    """Checked rows, given the columns that each of their JSON objects had a key for."""
    section = getattr(settings, subject)
    pairs = [(name, name) for name in section.token_columns]
    if subject == "items":
        pairs += [(section.name, _NAME), (section.available, AVAILABLE), ("available", AVAILABLE)]
    return [
        {**row, POSTED: True, POSTED_FIELDS: [name for column, name in pairs if column in keys]}
        for row, keys in zip(profiles.to_pylist(), named)
    ]


def overlay(
    store: Store,
    settings: Settings,
    subject: Subject,
    earlier: Sequence[Ref],
    new: Sequence[Ref],
    posts: Sequence[Row] = (),
    anew: bool = False,
) -> list[Ref]:
    """The table that must follow the `new` ones in the log, if any: it gives what was posted its effect.

    `earlier` are the log's tables, and `posts` the rows that `as_posted` gave since. With `anew`, the new
    tables replace the earlier ones.
    """
    columns = getattr(settings, subject).token_columns
    ids = dict.fromkeys(row["id"] for row in posts)
    overridden = [_posted_ids(store.location, ref) for ref in earlier] if new or anew else []
    once_posted = pa.chunked_array([*overridden, pa.array(ids, pa.string())], pa.string()).unique()
    if not len(once_posted):
        return []
    filed: dict[str, dict[str, Any]] = defaultdict(dict)
    for ref in new:
        for row in _rows_of(store, ref, once_posted):
            if not row.get(DROPPED):
                filed[row["id"]] |= _fields(row, columns)
    keys = once_posted.to_pylist() if anew else [*filed, *ids]
    profiles = {key: _Profile() for key in keys}
    for row in _history(store, earlier, profiles, () if anew else _filled(settings, subject)):
        profiles[row["id"]].replay(row, columns)
    for key, profile in profiles.items():
        profile.refile(filed.get(key, {}), anew)
        profile.dropped &= key not in filed
    for row in posts:
        profiles[row["id"]].replay(row, columns)
    rows = [
        profile.stored(key, getattr(settings, subject))
        for key, profile in profiles.items()
        if profile.posted or key in ids or anew
    ]
    return [store.write_table(subject, pa.Table.from_pylist(rows, STORED))] if rows else []


def stored_rows(store: Store, refs: Iterable[Ref], buckets: Buckets = EVERY_BUCKET) -> pa.Table:
    """The rows of stored tables, or those whose ids are in some buckets."""
    tables = [STORED.empty_table()]
    for ref in refs:
        if buckets.is_chosen.all():
            tables.append(store.read_table(ref))
        elif buckets.have(_id_marks(store.location, ref)).any():
            table = store.read_table(ref)
            tables.append(table.filter(buckets.have(hash_texts(table["id"]))))
    return pa.concat_tables(tables, promote_options="default")


def filed(rows: pa.Table) -> pa.Table:
    """Stored rows as PROFILES, less the rows that came by HTTP."""
    names = [name for name in (*PROFILES.names, NAME_SALES) if name in rows.column_names]
    return rows.filter(~is_true(rows, POSTED)).select(names)


def stored_flags(store: Store, refs: Iterable[Ref]) -> pa.Table:
    """`flags_of` stored tables."""
    tables = [STORED.empty_table(), *(store.read_table(ref, _FLAGS.names) for ref in refs)]
    return pa.concat_tables(map(flags_of, tables))


def flags_of(rows: pa.Table) -> pa.Table:
    """The `id` and `available` of item rows, and whether each is POSTED and DROPPED."""
    rows = conformed(rows, _FLAGS)
    flags = {name: rows[name].fill_null(False) for name in (POSTED, DROPPED)}
    return pa.table({"id": rows["id"], "available": rows["available"], **flags})


def last_rows(rows: pa.Table) -> pa.Table:
    """The last row for each `id`, in their order."""
    numbered = rows.select(["id"]).append_column("row", pa.array(np.arange(len(rows))))
    return rows.take(np.sort(numbered.group_by("id").aggregate([("row", "max")])["row_max"].to_numpy()))


def hiding_rows(store: Store, refs: Sequence[Ref]) -> pa.Table:
    """For each item that these tables leave unavailable or dropped, a row that says just that."""
    rows = stored_flags(store, refs)
    stocked, latest = last_rows(rows.filter(rows["available"].is_valid())), last_rows(rows)
    unavailable = stocked.filter(pc.invert(stocked["available"]))
    dropped = latest.filter(pc.and_not(latest[DROPPED], pc.is_in(latest["id"], unavailable["id"])))
    return pa.concat_tables([STORED.empty_table(), unavailable, dropped], promote_options="default")


def _history(store: Store, refs: Sequence[Ref], ids: Collection[str], enough: Sequence[str]) -> list[Row]:
    """The stored rows of some ids in order, each from the last table that filled the columns `enough`."""
    rows: list[list[Row]] = []
    pending = set(ids)
    for ref in reversed(refs):
        if not pending:
            break
        rows.append(_rows_of(store, ref, pa.array(pending, pa.string())))
        for row in rows[-1]:
            if enough and not row.get(POSTED) and all(row[name] is not None for name in enough):
                pending.discard(row["id"])
    return [row for table in reversed(rows) for row in table]


def _filled(settings: Settings, subject: Subject) -> list[str]:
    """The columns of PROFILES that a table can fill."""
    section = getattr(settings, subject)
    plain = [column for column, _ in _PLAIN.values() if getattr(section, column, None)]
    return ["id", *plain, *(["attributes"] if section.token_columns else [])]


def _rows_of(store: Store, ref: Ref, ids: pa.Array) -> list[Row]:
    marks, sought = _id_marks(store.location, ref), hash_texts(ids).astype(np.uint32)
    if not (marks.take(marks.searchsorted(sought), mode="clip") == sought).any():
        return []
    table = store.read_table(ref)
    return table.filter(pc.is_in(table["id"], ids)).to_pylist()


@lru_cache(maxsize=256)  # a watcher asks with every post
def _id_marks(location: str, ref: Ref) -> np.ndarray:
    """The lower halves of the hashes of a table's ids, ascending. They tell which tables need no reading."""
    return np.sort(hash_texts(Store(location).read_table(ref, ["id"])["id"]).astype(np.uint32))


@lru_cache(maxsize=1024)  # a log whose columns describe its items asks with every batch
def _posted_ids(location: str, ref: Ref) -> pa.Array:
    posted = is_true(Store(location).read_table(ref, [POSTED]), POSTED)
    if not posted.any():
        return pa.array([], pa.string())
    return Store(location).read_table(ref, ["id"])["id"].filter(posted).unique()


def _fields(row: Row, columns: Sequence[str]) -> dict[str, Any]:
    """The fields that a row of PROFILES gives. It gives all that are tokens, or none."""
    given = {name: row[column] for name, (column, _) in _PLAIN.items() if row[column] is not None}
    if row["attributes"] is not None:
        for name in columns:
            given[name] = [text for text in row["attributes"] if text.partition(SEPARATOR)[0] == name]
    return given


def _cleared(name: str) -> Any:
    return _PLAIN[name][1] if name in _PLAIN else []

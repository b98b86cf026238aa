"""Events that list their items, as GA4's do. Each item becomes a row, which keeps its event's line."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamrec.conditions import HALF_CHARACTER
from streamrec.rows import limits
from streamrec.rows.columns import FAULT, RAW, folded, whole
from streamrec.rows.json import objects_table, parse_object
from streamrec.rows.lookups import joined_ranges


def holder_of_items(wanted: Mapping[str, str]) -> str:
    """The column within which the item is named: `items` for `items.item_id`. Empty if there is none."""
    return next((name.rpartition(".")[0] for name, setting in wanted.items() if setting == "events.item"), "")


def flattened(table: pa.Table) -> pa.Table:
    """A table with a column `a.b` for each field of a record."""
    while any(pa.types.is_struct(kind) for kind in table.schema.types):
        table = table.flatten()
    return table


def unnest_table(table: pa.Table, holder: str) -> pa.Table:
    """A row for each record that the column `holder` lists, if it lists records."""
    for place, field in enumerate(table.schema):
        listing = pa.types.is_list(field.type) or pa.types.is_large_list(field.type)
        if listing and folded(field.name) == folded(holder) and pa.types.is_struct(field.type.value_type):
            lists = whole(table.column(place))
            items = flattened(pa.table({field.name: lists.flatten()}))
            return _joined(table.remove_column(place), items, lists.value_lengths().fill_null(0).to_numpy())
    return table


def _listed(fields: Mapping[str, Any], holder: str) -> list[dict[str, Any]]:
    """What a parsed JSON object has under the key `holder`, each as an object that holds nothing else."""
    prefix = f"{folded(holder)}."
    for key, value in fields.items():
        if isinstance(value, list) and folded(key) == folded(holder):
            return [{key: each} for each in value]
    single = {key: value for key, value in fields.items() if folded(key).startswith(prefix)}
    return [single] if single else []


def keys_of(objects: Sequence[Mapping[str, Any]], holder: str) -> Counter[str]:
    """How often each key occurs in parsed JSON objects, and in the objects under `holder`."""
    items = [parse_object(each)[0] for fields in objects for each in _listed(fields, holder)]
    counts = Counter(key for fields in (*objects, *items) for key in fields)
    return Counter({key: count for key, count in counts.items() if not HALF_CHARACTER.search(key)})


def unnest_objects(
    rows: Sequence[Any], wanted: Mapping[str, str], holder: str, more: Mapping[str, pa.Array]
) -> pa.Table:
    """The wanted keys of JSON objects beside `more` columns, with a row for each object under `holder`."""
    inner = {name: key for name, key in wanted.items() if folded(name).startswith(f"{folded(holder)}.")}
    lists = [_listed(parse_object(row)[0], holder) for row in rows]
    events = objects_table(rows, {name: key for name, key in wanted.items() if name not in inner})
    events = pa.table({**dict(zip(events.column_names, events.columns)), **more})
    items = objects_table((each for listed in lists for each in listed), inner).drop_columns(RAW)
    return _joined(events, items, np.array([len(listed) for listed in lists], int))


def _joined(events: pa.Table, items: pa.Table, sizes: np.ndarray) -> pa.Table:
    """Each event beside each of its `sizes` items. One with none, or with too many, stays one row."""
    too_many = sizes > limits.LIST_LENGTH
    kept = np.where(too_many, 0, sizes)
    counts = np.maximum(kept, 1)
    owners = np.repeat(np.arange(len(events)), counts)
    starts = sizes.cumsum() - sizes
    places = joined_ranges(starts, starts + counts)
    events, items = events.take(owners), items.take(pa.array(places, mask=kept[owners] == 0))
    columns = dict(zip(events.column_names + items.column_names, events.columns + items.columns))
    refusal = pc.if_else(too_many[owners], f"lists more than the limit of {limits.LIST_LENGTH:,} items", None)
    columns[FAULT] = pc.coalesce(
        refusal, *(each[FAULT] for each in (events, items) if FAULT in each.column_names)
    )
    return pa.table(columns)

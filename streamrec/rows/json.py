"""JSON objects as a table of the columns that the settings name."""

import json
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from streamrec.records import TEXTS
from streamrec.rows import limits
from streamrec.rows.columns import (
    AVAILABLE,
    ESSENTIAL,
    FAULT,
    RAW,
    REQUEST,
    Subject,
    array_of,
    folded,
    holds_list,
    id_column,
    profiled_in_log,
    wanted_columns,
    whole,
)
from streamrec.rows.profiles import NAMED
from streamrec.rows.values import as_texts, id_text
from streamrec.settings import Settings


def table_of(rows: Iterable[Any], settings: Settings, subject: Subject = "events") -> pa.Table:
    """JSON objects, parsed or as bytes, as a table for `check_events` or `check_profiles`."""
    wanted = wanted_columns(settings, subject, profiled_in_log(settings))
    if subject == "events":
        return objects_table(rows, {**wanted, REQUEST: ""})
    # The words "id" and "available" serve too, whatever the catalogue calls these columns.
    rows = list(rows)
    wanted = {"id": "", **({"available": ""} if subject == "items" else {}), **wanted}
    table, key = objects_table(rows, wanted), id_column(settings, subject)
    table = table.append_column(NAMED, pa.array([_named(row, wanted) for row in rows], TEXTS))
    if table["id"].null_count < len(table):
        ids = pc.coalesce(*(as_texts(whole(table[name])) for name in (key, "id")))
        table = table.set_column(table.column_names.index(key), key, ids)
    return table.append_column(AVAILABLE, table["available"]) if subject == "items" else table


def _named(row: Any, wanted: Iterable[str]) -> list[str]:
    """The wanted keys that an object has. Null for a nested object stands for all of its keys."""
    fields = parse_object(row)[0]
    keys = set(map(folded, fields))
    nulls = tuple(f"{folded(key)}." for key, value in fields.items() if value is None)
    return [name for name in wanted if folded(name) in keys or folded(name).startswith(nulls)]


def objects_table(rows: Iterable[Any], wanted: Mapping[str, str]) -> pa.Table:
    """The wanted keys of JSON objects. `a.b` names a nested key; a malformed row gets a FAULT."""
    objects, faults, raws = [], [], []
    for row in rows:
        fields, fault = parse_object(row)
        objects.append(fields)
        faults.append(fault)
        raws.append(_excerpt(row) if fault else None)
    spellings = sorted(set[str]().union(*objects))
    columns = {}
    for name, setting in wanted.items():
        keys = [name] if name in spellings else []
        keys += [
            key for key in spellings if key != name and key not in wanted and folded(key) == folded(name)
        ]
        values: list[Any] = [None] * len(objects)
        if setting == "events.quantity" and "events.type" not in wanted.values():
            values = ["1"] * len(objects)  # with types, a refund without a quantity is of the whole line
        for key in reversed(keys):
            values = [fields.get(key, value) for fields, value in zip(objects, values)]
        if setting in ESSENTIAL:
            for key in {*keys, name.rpartition(".")[0]}.intersection(spellings):
                for row, fields in enumerate(objects):
                    if type(fields.get(key)) is list:
                        faults[row] = holds_list(key)
        if setting == "events.user":
            for key in _misnamed_users(spellings, name, wanted):
                for row, fields in enumerate(objects):
                    if fields.get(key) is not None and fields.keys().isdisjoint(keys):
                        faults[row] = f"has {key!r} and no {name!r}; check events.user"
        if setting == "events.quantity":  # NaN is no empty cell here
            values = [value if value == value else "nan" for value in values]
        columns[name] = array_of(values)
    return pa.table({**columns, FAULT: array_of(faults), RAW: array_of(raws)})


def _misnamed_users(keys: Iterable[str], name: str, wanted: Mapping[str, str]) -> list[str]:
    """The unused keys that look meant for the user. A row with only such a key would pass for a guest's."""

    def stem(key: str) -> str:
        return re.sub(r"[\W_]", "", folded(key)).removesuffix("id")

    used, stems = set(map(folded, wanted)), {stem(name), "user", "customer"} - {""}
    return [key for key in keys if folded(key) not in used and stem(key) in stems]


def parse_object(row: Any) -> tuple[dict[str, Any], str | None]:
    """A JSON object's fields with nested keys joined by dots, or else what is wrong with it."""
    return _parsed(row, flatten=True)


def load_object(line: bytes) -> tuple[dict[str, Any], str | None]:
    """A JSON object as it is, or else what is wrong with it."""
    may_be_deep = line.count(b"{") + line.count(b"[") > limits.NESTING
    if may_be_deep and (fault := parse_object(line)[1]):
        return {}, fault
    return _parsed(line, flatten=False)


def _parsed(row: Any, flatten: bool) -> tuple[dict[str, Any], str | None]:
    try:
        value = json.loads(row) if isinstance(row, bytes) else row
        if not isinstance(value, dict):
            return {}, "not a JSON object"
        if flatten and not {dict, list}.isdisjoint(map(type, value.values())):
            return _flattened(value, "", 1), None
        return value, None
    except RecursionError:
        return {}, f"JSON nested deeper than the limit of {limits.NESTING}"
    except ValueError:
        return {}, "not valid JSON in UTF-8"


def _flattened(value: Any, prefix: str, depth: int) -> dict[str, Any]:
    if depth > limits.NESTING:
        raise RecursionError
    fields: dict[str, Any] = {}
    for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
        if isinstance(inner, dict):
            fields |= _flattened(inner, f"{prefix}{key}.", depth + 1)
            continue
        if isinstance(inner, list):
            _flattened(inner, "", depth + 1)  # only to check its depth
        fields[f"{prefix}{key}"] = inner
    return fields


def _excerpt(row: Any) -> str:
    with suppress(RecursionError):
        return id_text(row[:2000].decode(errors="replace") if isinstance(row, bytes) else row)[:2000]
    return ""

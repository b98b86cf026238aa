"""Tables as the flat arrays of an object."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from streamrec.features.hashing import hash_texts, text_buffers
from streamrec.storage.objects import Arrays

HASHED = {"user_hash": "user", "item_hash": "item"}
_HASH = "hash"  # the type of such a column where it has no array, and is worked out from its ids


def flatten(table: pa.Table) -> tuple[Arrays, dict[str, str]]:
    """A table's arrays, and each column's type. Texts are dictionary-encoded, and nulls alone need none."""
    arrays: Arrays = {}
    for name, column in zip(table.column_names, table.columns):
        if column.null_count < len(column):
            arrays |= _flatten(name, column.combine_chunks())
    types = {field.name: _type_name(field.type) for field in table.schema}
    for name, ids in HASHED.items():  # they would be two thirds of a block, since they do not compress
        is_whole = name in arrays and f"{ids}.text" in arrays and not table[name].null_count
        if is_whole and np.array_equal(arrays[name], _hashes(arrays, ids)):
            types[name] = _HASH
            del arrays[name]
    return arrays, types


def is_needed(key: str, types: Mapping[str, str]) -> bool:
    """Whether `assemble` needs an array for these columns."""
    names = [HASHED[name] if kind == _HASH else name for name, kind in types.items()]
    return key in names or key.partition(".")[0] in names


def assemble(arrays: Mapping[str, np.ndarray], types: Mapping[str, str], rows: int) -> pa.Table:
    """The inverse of `flatten`, for the columns that `types` names."""
    columns = [
        _hashes(arrays, HASHED[name]) if kind == _HASH else _assemble(arrays, name, _type(kind), rows)
        for name, kind in types.items()
    ]
    return pa.table(columns, list(types))


def _hashes(arrays: Mapping[str, np.ndarray], name: str) -> np.ndarray:
    return hash_texts(_dictionary(arrays, name)).take(arrays[name])


def _dictionary(arrays: Mapping[str, np.ndarray], name: str) -> pa.Array:
    """The distinct texts of a column."""
    bounds = arrays[f"{name}.bounds"]
    buffers = [None, pa.py_buffer(bounds), pa.py_buffer(arrays[f"{name}.text"])]
    return pa.Array.from_buffers(pa.large_binary(), len(bounds) - 1, buffers)


def _type_name(kind: pa.DataType) -> str:
    if pa.types.is_list(kind):
        return f"list of {_type_name(kind.value_type)}"
    return str(pa.type_for_alias(str(kind)))  # a type that could not be read back fails here


def _type(name: str) -> pa.DataType:
    inner = name.removeprefix("list of ")
    return pa.type_for_alias(name) if inner == name else pa.list_(_type(inner))


def _is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())


def _flatten(name: str, column: pa.Array) -> Arrays:
    arrays = {f"{name}.null": column.is_null().to_numpy(zero_copy_only=False)} if column.null_count else {}
    if pa.types.is_list(column.type):
        lengths = column.value_lengths().fill_null(0).to_numpy()
        return arrays | {name: lengths} | _flatten(f"{name}.values", column.flatten())
    if _is_text(column.type):
        encoded = column.dictionary_encode()
        arrays[f"{name}.bounds"], arrays[f"{name}.text"] = text_buffers(encoded.dictionary)
        column = encoded.indices
    if column.null_count:
        column = column.fill_null(pa.scalar(0).cast(column.type))
    return arrays | {name: column.to_numpy(zero_copy_only=False)}


def _assemble(arrays: Mapping[str, np.ndarray], name: str, kind: pa.DataType, rows: int) -> pa.Array:
    if name not in arrays:
        return pa.nulls(rows, kind)
    values, null = arrays[name], arrays.get(f"{name}.null")
    if pa.types.is_list(kind):
        bounds = np.append(0, values.cumsum()).astype(np.int32)
        inner = _assemble(arrays, f"{name}.values", kind.value_type, bounds[-1])
        return pa.ListArray.from_arrays(bounds, inner, mask=None if null is None else pa.array(null))
    if _is_text(kind):
        texts = _dictionary(arrays, name).cast(kind)
        return texts.take(pa.array(values, mask=null))
    return pa.array(values, kind, mask=null)

"""Arrow tables as plain arrays, and back. Texts are dictionary-encoded."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

Arrays = dict[str, np.ndarray]


def flatten(table: pa.Table) -> tuple[Arrays, dict[str, str]]:
    """A table's arrays, and each column's type. A column of nulls needs no array."""
    arrays: Arrays = {}
    for name, column in zip(table.column_names, table.columns):
        if column.null_count < len(column):
            arrays |= _flatten(name, column.combine_chunks())
    return arrays, {field.name: _type_name(field.type) for field in table.schema}


def assemble(arrays: Mapping[str, np.ndarray], types: Mapping[str, str], rows: int) -> pa.Table:
    """The inverse of `flatten`, for the columns that `types` names."""
    return pa.table({name: _assemble(arrays, name, _type(types[name]), rows) for name in types})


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
        texts = encoded.dictionary.cast(pa.large_binary())
        _, offsets, data = texts.buffers()
        bounds = np.frombuffer(offsets, np.int64, len(texts) + 1)
        arrays[f"{name}.bounds"] = bounds
        arrays[f"{name}.text"] = np.frombuffer(data or b"", np.uint8, bounds[-1])
        column = encoded.indices
    return arrays | {name: column.fill_null(pa.scalar(0).cast(column.type)).to_numpy(zero_copy_only=False)}


def _assemble(arrays: Mapping[str, np.ndarray], name: str, kind: pa.DataType, rows: int) -> pa.Array:
    if name not in arrays:
        return pa.nulls(rows, kind)
    values, null = arrays[name], arrays.get(f"{name}.null")
    if pa.types.is_list(kind):
        bounds = np.append(0, values.cumsum()).astype(np.int32)
        inner = _assemble(arrays, f"{name}.values", kind.value_type, bounds[-1])
        return pa.ListArray.from_arrays(bounds, inner, mask=None if null is None else pa.array(null))
    if _is_text(kind):
        bounds = arrays[f"{name}.bounds"]
        buffers = [None, pa.py_buffer(bounds), pa.py_buffer(arrays[f"{name}.text"])]
        texts = pa.Array.from_buffers(pa.large_binary(), len(bounds) - 1, buffers).cast(kind)
        return texts.take(pa.array(values, mask=null))
    return pa.array(values, kind, mask=null)

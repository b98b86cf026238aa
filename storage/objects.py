"""Objects: immutable Zarr groups in which every file has a checksum, and tables as their arrays."""

import json
from collections.abc import Callable, Collection, Mapping
from functools import cached_property
from math import prod
from typing import Any

import numpy as np
import pyarrow as pa
from numcodecs import blosc
from numpy.lib.format import descr_to_dtype, dtype_to_descr

from streamrec.features.hashing import text_buffers
from streamrec.storage.backends.faults import Damaged
from streamrec.storage.backends.holding import hold
from streamrec.storage.backends.local import Files
from streamrec.storage.commits import Ref, checksum

CHUNK_BYTES = 8 << 20
PLAIN_CHUNK_BYTES = 64 << 20  # a reader keeps each of these files open

# Each Zarr array costs milliseconds and two files, so those under this size share one array of words.
SMALL_BYTES = 1 << 20
PACKED = "packed"
WORD = np.dtype("<u8")
_LINE = 64  # a large array starts at a cache line, so that a model can use it without a copy

Arrays = dict[str, np.ndarray]


def write_object(
    files: Files, name: str, arrays: Mapping[str, np.ndarray], meta: Any, plain: Collection[str] = ()
) -> Ref:
    """Write arrays and JSON as a new object, durably. The `plain` arrays of bytes can be read in parts."""
    stored, layout = _lay_out(arrays)
    sums: dict[str, str] = {}
    unwritten: dict[str, bytes] = {}
    size = 0
    for key, values in stored.items():
        for file, data in _zarr_array(values, key in plain).items():
            sums[f"{key}/{file}"], unwritten[f"objects/{name}/{key}/{file}"] = checksum(data), data
            size += len(data)
        if values.nbytes > CHUNK_BYTES:  # a large object is never whole in memory
            files.put(unwritten)
            unwritten = {}
    attributes = {"meta": meta, "arrays": layout, "checksums": sums}
    group = json.dumps({"zarr_format": 3, "node_type": "group", "attributes": attributes}).encode()
    files.put(unwritten | {f"objects/{name}/zarr.json": group})
    return Ref(name=name, checksum=checksum(group), size=size + len(group))


def _lay_out(arrays: Mapping[str, np.ndarray]) -> tuple[dict[str, np.ndarray], dict[str, dict[str, Any]]]:
    """The flat arrays that Zarr stores, and where each of the given ones lies in them."""
    layout: dict[str, dict[str, Any]] = {}
    stored: dict[str, np.ndarray] = {}
    packed = bytearray()
    for key, array in arrays.items():
        layout[key] = {"dtype": dtype_to_descr(array.dtype), "shape": array.shape}
        flat = np.ascontiguousarray(array).reshape(-1)
        if array.nbytes < SMALL_BYTES:
            layout[key]["offset"] = len(packed)
            packed += flat.view(np.uint8).data
            packed += bytes(-len(packed) % WORD.itemsize)
        else:
            stored[key] = flat if flat.dtype.kind in "biuf" else flat.view(np.uint8)
    if packed:
        stored[PACKED] = np.frombuffer(packed, WORD)
    return stored, layout


def _zarr_array(values: np.ndarray, plain: bool) -> dict[str, bytes]:
    """The files of a one-dimensional Zarr array, with chunks of equal size."""
    import zarr  # readers do without it, and start sooner
    from zarr.codecs import BloscCodec, Crc32cCodec

    count = -(-values.nbytes // (PLAIN_CHUNK_BYTES if plain else CHUNK_BYTES))
    codecs = [BloscCodec(cname="lz4", shuffle="shuffle", typesize=values.itemsize), Crc32cCodec()]
    written: dict[str, Any] = {}
    zarr.create_array(
        written,
        shape=values.shape,
        dtype=values.dtype,
        chunks=(-(-len(values) // count),),
        chunk_key_encoding={"name": "default", "separator": "."},
        compressors=None if plain else codecs,
        config={"write_empty_chunks": True},
    )[:] = values
    return {file: written.pop(file).to_bytes() for file in sorted(written)}  # Zarr's order varies


class StoredObject:
    """Reads an object. Zarr gives zeros for a missing chunk, so each file is checked here.

    It is decoded here too: through Zarr, a batch's table took 9 times the processor time, a full block
    2.5 times and a large snapshot's array 5 times.
    """

    def __init__(self, files: Files, ref: Ref) -> None:
        self._files, self._folder = files, f"objects/{ref.name}"
        attributes = json.loads(self._checked("zarr.json", ref.checksum))["attributes"]
        self.meta: Any = attributes["meta"]
        self._layout: dict[str, dict[str, Any]] = attributes["arrays"]
        self._sums: dict[str, str] = attributes["checksums"]

    def arrays(self, wanted: Callable[[str], bool] = bool) -> dict[str, np.ndarray]:
        """The arrays whose names are wanted. They are writable, and the caller's own."""
        return {key: self._array(key, **place) for key, place in self._layout.items() if wanted(key)}

    def reader(self, key: str) -> Callable[[int, int], bytes]:
        """Check a plain array. The result reads it between two offsets, even once the object is deleted."""
        if "offset" in (place := self._layout[key]):
            data = self._array(key, **place)
            return lambda start, stop: data[start:stop].tobytes()
        count, size, _ = self._chunks(key)
        names = [f"{key}/c.{number}" for number in range(count)]
        held = [hold(self._files, f"{self._folder}/{name}", self._sums[name]) for name in names]

        def read(start: int, stop: int) -> bytes:
            data = b""
            while start < stop:
                number, at = divmod(start, size)
                data += held[number].read(at, min(stop - start, size - at))
                start += size - at
            return data

        return read

    def problems(self) -> list[str]:
        """A sentence for each file that is missing or damaged."""
        found = []
        for file, expected in self._sums.items():
            try:
                self._checked(file, expected)
            except Damaged as damage:
                found.append(str(damage))
        return found

    def _array(self, key: str, dtype: Any, shape: list[int], offset: int | None = None) -> np.ndarray:
        kind = descr_to_dtype(dtype)
        size = prod(shape) * kind.itemsize
        if offset is None:
            return self._decoded(key)[:size].view(kind).reshape(shape)
        if not size:
            return np.empty(shape, kind)
        return self._packed[offset : offset + size].copy().view(kind).reshape(shape)

    @cached_property
    def _packed(self) -> np.ndarray:
        return self._decoded(PACKED)

    def _decoded(self, key: str) -> np.ndarray:
        """An array's bytes, padded to whole chunks."""
        count, size, plain = self._chunks(key)
        padded = np.empty(count * size + _LINE, np.uint8)
        chunks = padded[-padded.ctypes.data % _LINE :][: count * size].reshape(count, size)
        for number, target in enumerate(chunks):
            data = memoryview(self._read(f"{key}/c.{number}"))
            if plain:
                target[:] = data
            else:
                blosc.decompress(data[:-4], target)  # less its CRC32C
        return chunks.reshape(-1)

    def _chunks(self, key: str) -> tuple[int, int, bool]:
        """How many chunks an array has, the bytes of each, and whether they are plain."""
        header = json.loads(self._read(f"{key}/zarr.json"))
        (length,), (chunk,) = header["shape"], header["chunk_grid"]["configuration"]["chunk_shape"]
        return -(-length // chunk), chunk * np.dtype(header["data_type"]).itemsize, len(header["codecs"]) == 1

    def _read(self, file: str) -> bytes:
        return self._checked(file, self._sums[file])

    def _checked(self, file: str, expected: str) -> bytes:
        path = f"{self._folder}/{file}"
        data = self._files.get(path)
        if data is None:
            raise Damaged(f"{path} is missing.")
        if checksum(data) != expected:
            raise Damaged(f"{path} is damaged: it differs from its checksum.")
        return data


def flatten(table: pa.Table) -> tuple[Arrays, dict[str, str]]:
    """A table's arrays, and each column's type. Texts are dictionary-encoded, and nulls alone need none."""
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
        bounds = arrays[f"{name}.bounds"]
        buffers = [None, pa.py_buffer(bounds), pa.py_buffer(arrays[f"{name}.text"])]
        texts = pa.Array.from_buffers(pa.large_binary(), len(bounds) - 1, buffers).cast(kind)
        return texts.take(pa.array(values, mask=null))
    return pa.array(values, kind, mask=null)

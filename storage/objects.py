"""Objects: immutable Zarr groups in which every file has a checksum."""

import json
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import cache, cached_property
from math import ceil, prod
from typing import Any

import numpy as np
from numcodecs import CRC32C, Blosc, blosc
from numpy.lib.format import descr_to_dtype, dtype_to_descr

from streamrec.alignment import aligned
from streamrec.storage.backends.faults import Damaged
from streamrec.storage.backends.holding import hold
from streamrec.storage.backends.local import Files
from streamrec.storage.commits import Ref, checksum

CHUNK_BYTES = 8 << 20
PLAIN_CHUNK_BYTES = 64 << 20  # a reader keeps each of these files open
_UNWRITTEN_BYTES = 16 << 20  # files wait until they have this size together, and are written side by side
_BLOSC: dict[str, Any] = {"cname": "zstd", "clevel": 1, "blocksize": 1 << 18}

# Each Zarr array costs milliseconds and two files, so those under this size share one array of words.
SMALL_BYTES = 1 << 20
PACKED = "packed"
WORD = np.dtype("<u8")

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
        for file, data in _zarr_files(values, key in plain):
            sums[f"{key}/{file}"], unwritten[f"objects/{name}/{key}/{file}"] = checksum(data), data
            size += len(data)
            if sum(map(len, unwritten.values())) > _UNWRITTEN_BYTES:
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


def _zarr_files(values: np.ndarray, plain: bool) -> Iterator[tuple[str, bytes]]:
    """The files of a one-dimensional Zarr array, with chunks of equal size, each encoded in its turn.

    They go straight to the codecs: to write through Zarr took a third of a small commit's time.
    """
    count = ceil(values.nbytes / (PLAIN_CHUNK_BYTES if plain else CHUNK_BYTES))
    length = ceil(len(values) / count)
    grid = {"name": "regular", "configuration": {"chunk_shape": [length]}}
    header = _zarr_header(values.dtype, plain) | {"shape": [len(values)], "chunk_grid": grid}
    yield "zarr.json", json.dumps(header).encode()
    for number, start in enumerate(range(0, len(values), length)):
        chunk = values[start : start + length]
        if len(chunk) < length:
            chunk = np.pad(chunk, (0, length - len(chunk)))
        encoded = chunk if plain else CRC32C().encode(Blosc(**_BLOSC, shuffle=Blosc.SHUFFLE).encode(chunk))
        yield f"c.{number}", encoded.tobytes()


@cache
def _zarr_header(dtype: np.dtype, plain: bool) -> dict[str, Any]:
    """The `zarr.json` of such an array, as Zarr writes it."""
    import zarr  # readers do without it, and start sooner
    from zarr.codecs import BloscCodec, Crc32cCodec

    written: dict[str, Any] = {}
    codecs = [BloscCodec(**_BLOSC, shuffle="shuffle", typesize=dtype.itemsize), Crc32cCodec()]
    zarr.create_array(
        written,
        shape=(1,),
        dtype=dtype,
        chunk_key_encoding={"name": "default", "separator": "."},
        compressors=None if plain else codecs,
    )
    return json.loads(written["zarr.json"].to_bytes())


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
        chunks = aligned(np.empty, (count, size), np.uint8)  # so that a model can use it without a copy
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
        return (
            ceil(length / chunk),
            chunk * np.dtype(header["data_type"]).itemsize,
            len(header["codecs"]) == 1,
        )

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

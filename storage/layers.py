"""A layer of a shard as an object: packed users in small compressed pages, each of which is read alone."""

import zlib
from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from streamrec.features.hashing import text_buffers
from streamrec.features.packing import runs
from streamrec.rows.lookups import joined_ranges
from streamrec.storage.backends.faults import Damaged
from streamrec.storage.commits import Ref
from streamrec.storage.objects import StoredObject
from streamrec.storage.store import Store

_PAGE_BYTES = 1 << 13  # before compression. A request reads one page
_CODEC = pa.Codec("lz4_raw")
_PAGES = "pages"


def write_layer(store: Store, hashes: np.ndarray, batches: Iterable[pa.Array]) -> Ref:
    """Write the packed users who have these ascending hashes."""
    pages = bytearray()
    lengths = []
    firsts = [0]
    starts = [0]
    sums = []
    for packed in batches:
        bounds, data = text_buffers(packed)
        lengths.append(np.diff(bounds).astype(np.uint32))
        cuts = np.flatnonzero(np.diff(bounds[:-1] // _PAGE_BYTES, prepend=-1, append=-1))
        firsts += (firsts[-1] + cuts[1:]).tolist()
        for start, stop in zip(bounds[cuts].tolist(), bounds[cuts[1:]].tolist()):
            page = _CODEC.compress(data[start:stop], asbytes=True)
            pages += page
            starts.append(len(pages))
            sums.append(zlib.crc32(page))
    arrays = {
        "hashes": hashes,
        "lengths": np.concatenate(lengths),
        "firsts": np.array(firsts, np.int64),
        "starts": np.array(starts, np.int64),
        "sums": np.array(sums, np.uint32),
        _PAGES: np.frombuffer(pages, np.uint8),
    }
    ref = store.write_arrays("snapshot-users", arrays, plain=[_PAGES])
    return ref.model_copy(update={"rows": len(hashes)})


class StoredLayer:
    """A `packing.Layer` that keeps 13 bytes for each user in memory, and outlasts its object's deletion.

    Pages are read, not mapped: mapped ones count against a Dask worker's memory limit, and a fault of the
    disk would end the process.
    """

    def __init__(self, store: Store, ref: Ref) -> None:
        stored, self._name = StoredObject(store.files, ref), ref.name
        index = stored.arrays(lambda key: key != _PAGES)
        self.hashes, self._lengths, self._sums = index["hashes"], index["lengths"], index["sums"]
        self._firsts, self._starts = index["firsts"], index["starts"]  # a page's first user, and first byte
        self._read = stored.reader(_PAGES)

    def one(self, position: int) -> np.ndarray:
        page = int(self._firsts.searchsorted(position, "right")) - 1
        start = sum(self._lengths[self._firsts[page] : position].tolist())
        return np.frombuffer(self._page(page), np.uint8, int(self._lengths[position]), start)

    def take(self, positions: np.ndarray) -> pa.Array:
        pages = np.unique(self._firsts.searchsorted(positions, "right") - 1)
        inside = joined_ranges(self._firsts[pages], self._firsts[pages + 1])
        packed = runs(self._lengths[inside], b"".join(map(self._page, pages.tolist())))
        return packed if len(inside) == len(positions) else packed.take(inside.searchsorted(positions))

    def _page(self, page: int) -> bytes:
        data = self._read(*self._starts[page : page + 2].tolist())
        if zlib.crc32(data) != self._sums[page]:
            raise Damaged(f"objects/{self._name}/{_PAGES} is damaged: it differs from its checksum.")
        size = sum(self._lengths[self._firsts[page] : self._firsts[page + 1]].tolist())
        return _CODEC.decompress(data, size, asbytes=True)

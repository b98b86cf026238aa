"""Numbers for texts: users, items and attribute values are numbered in order of first appearance."""

from collections.abc import Iterable, Mapping

import numpy as np
import pyarrow as pa

from streamrec.alignment import aligned
from streamrec.features.hashing import hash_text, hash_texts, text_buffers
from streamrec.jit.compiler import no_alloc_kernel


def grown(array: np.ndarray, length: int, fill: float = 0) -> np.ndarray:
    """The array itself if it has `length` rows, or else a longer copy with room to spare."""
    if length <= len(array):
        return array
    longer = aligned(np.zeros, (max(length, len(array) * 3 // 2), *array.shape[1:]), array.dtype)
    longer[: len(array)] = array
    if fill:
        longer[len(array) :] = fill
    return longer


@no_alloc_kernel
def _look_up(
    slots: np.ndarray, known: np.ndarray, count: int, hashes: np.ndarray, room: int, out: np.ndarray
) -> int:
    """Write each hash's number to `out`, and return the new count of known hashes.

    `slots` is a hash table of numbers plus one, and `known` has the hash of each number. An unknown hash gets
    the next number while there are fewer than `room`, and otherwise -1.
    """
    mask = len(slots) - 1
    for row in range(len(hashes)):
        slot = np.int64(hashes[row] >> np.uint64(32)) & mask  # a shard's users share their lowest bits
        while slots[slot] and known[slots[slot] - 1] != hashes[row]:
            slot = (slot + 1) & mask
        if not slots[slot] and count < room:
            known[count] = hashes[row]
            count += 1
            slots[slot] = count
        out[row] = slots[slot] - 1
    return count


class Registry:
    """Texts and their numbers. A text is known by its 64-bit hash."""

    def __init__(self) -> None:
        self.count = 0
        self.hashes = np.zeros(16, np.uint64)
        self._slots = np.zeros(32, np.int32)
        self.ends = np.zeros(17, np.int64)  # text number n is bytes[ends[n] : ends[n + 1]]
        self.bytes = np.zeros(64, np.uint8)

    def find(self, hashes: np.ndarray) -> np.ndarray:
        """The number of each hash, or -1."""
        numbers = np.empty(len(hashes), np.int32)
        _look_up(self._slots, self.hashes, self.count, np.array(hashes, np.uint64), 0, numbers)
        return numbers

    def find_texts(self, texts: Iterable[str]) -> np.ndarray:
        """The number of each text, or -1."""
        return self.find(np.array([hash_text(text) for text in texts], np.uint64))

    def add(self, texts: pa.Array | pa.ChunkedArray, hashes: np.ndarray | None = None) -> np.ndarray:
        """The number of each text, giving new ones the next numbers."""
        hashes = hash_texts(texts) if hashes is None else hashes
        numbers = self.find(hashes)
        rows = np.flatnonzero(numbers < 0)
        if len(rows):
            firsts = rows[np.sort(np.unique(hashes[rows], return_index=True)[1])]
            self._append(texts.take(firsts), hashes[firsts])
            numbers[rows] = self.find(hashes[rows])
        return numbers

    def _append(self, texts: pa.Array | pa.ChunkedArray, hashes: np.ndarray) -> None:
        start, end = self.count, self.count + len(hashes)
        self.hashes = grown(self.hashes, end)
        self.ends = grown(self.ends, end + 1)
        bounds, characters = text_buffers(texts)
        used = self.ends[start]
        self.bytes = grown(self.bytes, used + len(characters))
        self.bytes[used : used + len(characters)] = characters
        self.ends[start : end + 1] = used + bounds
        self.hashes[start:end] = hashes
        self._enter(start, end)

    def _enter(self, start: int, end: int) -> None:
        """Make the texts with these numbers known."""
        if 2 * end > len(self._slots):
            self._slots = np.zeros(1 << (2 * end).bit_length(), np.int32)
            start = 0  # so that every text is entered in the new table
        pending = self.hashes[start:end]
        self.count = _look_up(self._slots, self.hashes, start, pending, end, np.empty(end - start, np.int32))

    def texts(self, numbers: Iterable[int]) -> list[str]:
        ends, characters = self.ends.data, self.bytes.data
        return [str(characters[ends[number] : ends[number + 1]], "utf-8") for number in numbers]

    def array(self) -> pa.Array:
        """Every text, by number."""
        return _array(self.ends[: self.count + 1], self.bytes)

    def state(self, name: str, numbers: np.ndarray | None = None) -> dict[str, np.ndarray]:
        """The chosen texts, or all, as two arrays whose keys start with `name`."""
        bounds, characters = text_buffers(self.array() if numbers is None else self.array().take(numbers))
        return {f"{name}_lengths": np.diff(bounds).astype(np.int32), f"{name}_bytes": characters}

    def restore(self, name: str, arrays: Mapping[str, np.ndarray], hashes: np.ndarray | None = None) -> None:
        """Append the texts that `state` gave. Pass their `hashes` if `add` was given other ones.

        An empty registry keeps the arrays as its own.
        """
        lengths, characters = arrays[f"{name}_lengths"], arrays[f"{name}_bytes"]
        ends = np.zeros(len(lengths) + 1, np.int64)
        np.cumsum(lengths, out=ends[1:])
        texts = _array(ends, characters)
        hashes = hash_texts(texts) if hashes is None else hashes
        if self.count or not len(characters):
            self._append(texts, hashes)
        else:
            self.ends, self.bytes, self.hashes = ends, np.require(characters, requirements="W"), hashes
            self._enter(0, len(hashes))


def _array(offsets: np.ndarray, characters: np.ndarray) -> pa.Array:
    return pa.LargeStringArray.from_buffers(len(offsets) - 1, pa.py_buffer(offsets), pa.py_buffer(characters))

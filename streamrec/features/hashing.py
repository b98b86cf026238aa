"""The 64-bit hash of ids and tokens. Stores depend on its values, so it never changes."""

from typing import Any

import numpy as np
import pyarrow as pa

from streamrec.jit.compiler import kernel

_START = np.uint64(0x6A09E667F3BCC909)
_ODD = np.uint64(0x9E3779B97F4A7C15)
_SCRAMBLE = np.uint64(0xD6E8FEB86659FD93)
_HALF = np.uint64(32)
_ALL = 2**64 - 1


@kernel
def scramble(value: Any) -> np.uint64:
    """A bijection of 64-bit words in which every output bit depends on every input bit."""
    word = np.uint64(value)
    word = (word ^ (word >> _HALF)) * _SCRAMBLE
    word = (word ^ (word >> _HALF)) * _SCRAMBLE
    return word ^ (word >> _HALF)


@kernel
def combine(first: Any, second: Any) -> np.uint64:
    """The token of an ordered pair of tokens; also a random word keyed on (seed, number)."""
    return scramble(scramble(np.uint64(first) + _ODD) + np.uint64(second))


@kernel
def uniform(word: Any) -> float:
    """A random word as a number in [0, 1)."""
    return float(np.uint64(word) >> np.uint64(11)) * 2.0**-53


_OFFSETS: dict[int, type] = {kind.id: np.int32 for kind in (pa.string(), pa.binary())}
_OFFSETS |= {kind.id: np.int64 for kind in (pa.large_string(), pa.large_binary())}
_NO_TEXT = np.zeros(1, np.int64)


@kernel
def _hash_buffers(offsets: np.ndarray, data: np.ndarray) -> np.ndarray:
    hashes = np.empty(len(offsets) - 1, np.uint64)
    for row in range(len(hashes)):
        word = _START
        for position in range(offsets[row], offsets[row + 1]):
            word = (word ^ np.uint64(data[position])) * _ODD
            word ^= word >> _HALF
        hashes[row] = scramble(word + np.uint64(offsets[row + 1] - offsets[row]))
    return hashes


def text_buffers(texts: pa.Array | pa.ChunkedArray) -> tuple[np.ndarray, np.ndarray]:
    """Some texts as two read-only arrays, (bounds, bytes): text k is bytes[bounds[k] : bounds[k + 1]]."""
    if texts.type.id not in _OFFSETS:
        texts = texts.cast(pa.large_string())
    if isinstance(texts, pa.ChunkedArray):
        texts = texts.chunk(0) if texts.num_chunks == 1 else texts.cast(pa.large_binary()).combine_chunks()
    _, offsets, data = texts.buffers()
    bounds: np.ndarray
    if len(texts):
        bounds = np.frombuffer(offsets, _OFFSETS[texts.type.id], texts.offset + len(texts) + 1)[
            texts.offset :
        ]
    else:
        bounds = _NO_TEXT
    characters = np.frombuffer(data or b"", np.uint8)[bounds[0] : bounds[-1]]
    if bounds[0] or bounds.dtype != np.int64:
        bounds = np.subtract(bounds, bounds[0], dtype=np.int64)
    # numba would compile a kernel once for writable arrays and once for Arrow's read-only ones.
    bounds.flags.writeable = False
    characters.flags.writeable = False
    return bounds, characters


def hash_texts(texts: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """The uint64 hash of each text's UTF-8 bytes. The hash of a null means nothing."""
    return _hash_buffers(*text_buffers(texts))


def hash_text(text: str) -> np.uint64:
    """`hash_texts` for one text, without the cost of an Arrow array."""
    data = text.encode(errors="surrogatepass")
    word, odd, scrambler = int(_START), int(_ODD), int(_SCRAMBLE)
    for byte in data:
        word = (word ^ byte) * odd & _ALL
        word ^= word >> 32
    word = (word + len(data)) & _ALL
    for _ in range(2):
        word = (word ^ word >> 32) * scrambler & _ALL
    return np.uint64(word ^ word >> 32)

"""A bucket of pair counts: one cache line with six ways, each a target and its three counts.

The first six words are the targets' numbers plus one, and 0 marks a free way. The counts follow in 16 bits
each: the six of NEXT, of NEAR, and of WITH. A way is addressed by its target's word, which is called `at`.

A count's 16 bits are those of the float32 `count + 4`, with five of the exponent and eleven of the mantissa.
So its steps are 1/512 up to 4, and about 1/2000 of itself beyond. A sum is rounded up or down at random, in
proportion, so that even a large count grows by small amounts, and is right on average to within about 1%.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from streamrec.jit.compiler import inline
from streamrec.jit.intrinsics import address, as_float, as_word, f32, i64

BUCKET = 16  # words. Each bucket starts at a multiple of it
WAYS = 6
# Among co-visits, NEXT counts what came within three items after the source, NEAR what came within twenty on
# either side, and WITH what shared a basket. In every table, NEAR decides which targets stay.
NEXT, NEAR, WITH = 1, 2, 3

_OFFSET = f32(4)
_OFFSET_BITS = int(_OFFSET.view(np.int32))
_DROPPED = 12  # bits of the mantissa
_LARGEST = 0xFFFF
NEAREST = 1 << (_DROPPED - 1)  # as a dither, it rounds to the nearest count


@intrinsic
def _matches(typing: Any, words: Any, bucket: Any, key: Any) -> Any:
    """The place of a key among the first WAYS words of a bucket, or else WAYS, by one vector comparison."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        word, byte = ir.IntType(32), ir.IntType(8)
        vector = ir.VectorType(word, byte.width)
        found = builder.load(address(context, builder, words, values, vector), align=4)
        keys = builder.insert_element(vector(None), values[2], word(0))
        keys = builder.shuffle_vector(keys, keys, vector(None))
        equal = builder.bitcast(builder.icmp_signed("==", found, keys), byte)
        first = builder.cttz(builder.or_(equal, byte(1 << WAYS)), ir.IntType(1)(1))
        return builder.zext(first, ir.IntType(64))

    return types.uint64(words, types.intp, types.int32), build


_place_of: Any = _matches


@inline
def way_of(words: np.ndarray, bucket: np.uint64, target: int) -> tuple[np.uint64, bool]:
    """The way of a target in its bucket, and whether it has one. The target -1 finds a free way."""
    way = _place_of(words, bucket, np.int32(target + 1))
    return bucket + way, way < WAYS


@inline
def _half_of(way: int, count: int) -> np.uint64:
    """Where a count lies in its bucket, in halves of a word."""
    return np.uint64(WAYS * (count + 1) + i64(way))


@inline
def code_in(words: np.ndarray, bucket: int, way: int, count: int) -> int:
    """The 16 bits of a count. They rise with it."""
    half = _half_of(way, count)
    return (words[np.uint64(bucket) + (half >> np.uint64(1))] >> (16 * (i64(half) & 1))) & _LARGEST


@inline
def decoded(code: int) -> float:
    return as_float((code << _DROPPED) + _OFFSET_BITS) - _OFFSET


@inline
def count_in(words: np.ndarray, bucket: int, way: int, count: int) -> float:
    """One of the three counts of a bucket's way."""
    return decoded(code_in(words, bucket, way, count))


@inline
def count_at(words: np.ndarray, at: int, count: int) -> float:
    """The same for a way's address. A loop over a bucket is faster with `count_in`."""
    return count_in(words, i64(at) & -BUCKET, i64(at) % BUCKET, count)


@inline
def set_count(words: np.ndarray, at: int, count: int, amount: float, dither: int) -> None:
    """Round an amount that is not negative, and make it a count of a way."""
    code = min((as_word(amount + _OFFSET) - _OFFSET_BITS + dither) >> _DROPPED, _LARGEST)
    half = _half_of(i64(at) % BUCKET, count)
    word, shift = np.uint64(i64(at) & -BUCKET) + (half >> np.uint64(1)), 16 * (i64(half) & 1)
    words[word] = words[word] & ~(_LARGEST << shift) | code << shift


@inline
def dither_of(seed: int) -> int:
    """The random bits with which `set_count` rounds."""
    return (seed * 0x9E3779B1 & 0xFFFFFFFF) >> (32 - _DROPPED)


def ways_of(words: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The targets in some buckets, and their counts in the columns NEXT, NEAR and WITH."""
    buckets = words.reshape(-1, BUCKET)
    codes = buckets.view(np.uint16)[:, WAYS : WAYS * (WITH + 2)].reshape(-1, WITH + 1, WAYS).swapaxes(1, 2)
    is_held = buckets[:, :WAYS] > 0
    counts = ((codes[is_held].astype(np.int32) << _DROPPED) + _OFFSET_BITS).view(np.float32) - _OFFSET
    counts[:, :NEXT] = 0  # it was cut from the targets
    return buckets[:, :WAYS][is_held] - 1, counts

"""Counts of pairs: for each source, a bounded table of the targets that come with it or after it.

A table is set-associative, like a processor's cache. A target belongs to one bucket, which is one cache line,
and lies in any of that bucket's ways. A table doubles as its targets grow, up to a limit. When a bucket
is full, a new target's count is taken off the weakest target's, and it replaces that target once nothing is
left. So a table keeps the frequent targets, as in the Misra-Gries algorithm.
"""

from collections.abc import Mapping

import numpy as np

from streamrec.features.tables.arena import LENGTH, SIZE, START, Arena, Tables, allocate
from streamrec.features.tables.buckets import (
    BUCKET,
    NEAR,
    NEAREST,
    NEXT,
    WAYS,
    WITH,
    code_in,
    count_at,
    count_in,
    dither_of,
    set_count,
    way_of,
    ways_of,
)
from streamrec.features.tables.registry import grown
from streamrec.jit.compiler import inline, no_alloc_kernel
from streamrec.jit.intrinsics import as_word, f32, i64, prefetch
from streamrec.jit.structs import Struct

AGED = 0  # in `totals`, before the three counts: the day when the table was last halved
SOURCE_TOTALS = 4  # columns

# The tables of items share ALL_WAYS by their sales, and each has at most MOST_WAYS. So do merged tables.
ALL_WAYS = WAYS << 19
MOST_WAYS = WAYS << 9

_WEAR = f32(0.25)  # the share of a new target's count that is taken off the weakest target's
_HALF_LIFE_DAYS = 120


class Pairs(Struct):
    tables: Tables  # one for each source
    totals: np.ndarray  # float32 (sources, SOURCE_TOTALS): AGED, and all that was added to each count
    whole: np.ndarray  # float64 (SOURCE_TOTALS,): the sums of `totals` over all sources


class PairCounts:
    """Grows and stores the arrays that kernels read as `Pairs`."""

    def __init__(self, sources: int = 1) -> None:
        self.arena = Arena()
        self._totals = np.zeros((1, SOURCE_TOTALS), np.float32)
        self._whole = np.zeros(SOURCE_TOTALS)
        self._sources = 0
        self.extend(sources)

    @property
    def pairs(self) -> Pairs:
        return Pairs(self.arena.tables, self._totals, self._whole)

    def extend(self, sources: int) -> None:
        """Have a table for each of so many sources."""
        self._sources = sources
        self._totals = grown(self._totals, sources)
        self.arena.extend(sources)

    def state(self, name: str) -> dict[str, np.ndarray]:
        sums: dict[str, np.ndarray] = {
            f"{name}_totals": self._totals[: self._sources],
            f"{name}_whole": self._whole,
        }
        return self.arena.state(name, np.arange(self._sources)) | sums

    def restore(self, name: str, arrays: Mapping[str, np.ndarray]) -> None:
        self.arena.restore(name, arrays)
        self._totals = arrays[f"{name}_totals"].copy()
        self._whole = arrays[f"{name}_whole"].copy()

    def targets(self, source: int) -> tuple[np.ndarray, np.ndarray]:
        """A source's targets, and their rows of counts, whose columns are those of `totals`."""
        start, length, _ = self.arena.tables.heads[source]
        return ways_of(self.arena.tables.words[start : start + length])


@inline
def bucket_of(start: int, length: int, target: int) -> np.uint64:
    """The first word of a target's bucket. A table's length is a power of two."""
    return np.uint64(start + ((target * BUCKET) & (length - 1)))


@inline
def find_pair(pairs: Pairs, source: int, target: int) -> tuple[np.uint64, bool]:
    """The first word of a pair's way, and whether it has one."""
    start, length = pairs.tables.heads[source, START], pairs.tables.heads[source, LENGTH]
    if length == 0:
        return np.uint64(0), False
    return way_of(pairs.tables.words, bucket_of(start, length, target), target)


@inline
def pair_count(pairs: Pairs, source: int, target: int, count: int) -> float:
    """One of the three counts of a pair; 0 if the source's table lacks the target."""
    at, is_found = find_pair(pairs, source, target)
    return count_at(pairs.tables.words, at, count) if is_found else f32(0)


@inline
def fetch_pair(pairs: Pairs, source: int, target: int) -> None:
    """Start loading the bucket of a pair."""
    heads = pairs.tables.heads
    prefetch(pairs.tables.words, bucket_of(heads[source, START], max(heads[source, LENGTH], 1), target))


@inline
def ways_in(length: int) -> int:
    """The ways of a table of so many words."""
    return length // BUCKET * WAYS


@inline
def buckets_of(pairs: Pairs, source: int) -> range:
    """The first word of each bucket in a source's table."""
    start = pairs.tables.heads[source, START]
    return range(start, start + pairs.tables.heads[source, LENGTH], BUCKET)


@inline
def way_at(start: int, way: int) -> int:
    """The first word of a table's way, counted over all its buckets."""
    return start + way // WAYS * BUCKET + way % WAYS


@no_alloc_kernel
def widen(pairs: Pairs, source: int, more: int, most: float) -> bool:
    """Double a table until `more` new targets leave it at most 3/4 full, but not beyond `most` ways.

    Returns False, having changed nothing, if the arena is full.
    """
    words, heads = pairs.tables.words, pairs.tables.heads
    length = max(heads[source, LENGTH], BUCKET)
    while 3 * ways_in(length) < 4 * (heads[source, SIZE] + more) and 2 * ways_in(length) <= most:
        length *= 2
    if length == heads[source, LENGTH]:
        return True
    start = allocate(pairs.tables, length)
    if start < 0:
        return False
    for bucket in buckets_of(pairs, source):
        for way in range(WAYS):
            if words[bucket + way]:
                at, _ = way_of(words, bucket_of(start, length, words[bucket + way] - 1), -1)
                words[at] = words[bucket + way]
                for count in range(NEXT, WITH + 1):
                    set_count(words, i64(at), count, count_in(words, bucket, way, count), NEAREST)
    heads[source, START] = start
    heads[source, LENGTH] = length
    return True


@no_alloc_kernel
def age(pairs: Pairs, source: int, today: float) -> None:
    """Once a half-life has passed since a source's counts were last decayed, decay them to today."""
    words, totals = pairs.tables.words, pairs.totals
    if totals[source, NEAR] == 0:
        totals[source, AGED] = today
    elif today - totals[source, AGED] >= _HALF_LIFE_DAYS:
        factor = f32(2.0 ** -min((today - totals[source, AGED]) / _HALF_LIFE_DAYS, 20))
        totals[source, AGED] = today
        for count in (NEXT, NEAR, WITH):
            pairs.whole[count] -= totals[source, count] * (1 - factor)
            totals[source, count] *= factor
            for bucket in buckets_of(pairs, source):
                for way in range(WAYS):
                    decayed = factor * count_in(words, bucket, way, count)
                    set_count(words, bucket + way, count, decayed, NEAREST)


@inline
def set_pair(words: np.ndarray, at: int, next_: float, near: float, with_: float, dither: int) -> None:
    set_count(words, at, NEXT, next_, dither)
    set_count(words, at, NEAR, near, dither)
    set_count(words, at, WITH, with_, dither)


@inline
def _weakest(words: np.ndarray, bucket: int) -> int:
    """The way with the least count NEAR, and of equal ones the first."""
    least = BUCKET * code_in(words, bucket, 0, NEAR)
    for way in range(1, WAYS):  # with the way in its lowest bits, a minimum takes no branch
        least = min(least, BUCKET * code_in(words, bucket, way, NEAR) + way)
    return bucket + least % BUCKET


@no_alloc_kernel
def add_pair(pairs: Pairs, source: int, target: int, next_: float, near: float, with_: float) -> None:
    """Add to the three counts of a pair. The source has a table, and the caller adds to its totals."""
    words, heads = pairs.tables.words, pairs.tables.heads
    bucket = bucket_of(heads[source, START], heads[source, LENGTH], target)
    way, is_found = way_of(words, bucket, target)
    at = i64(way) if is_found else _weakest(words, i64(bucket))
    before = count_at(words, at, NEAR)
    # The total is another at each basket, and is the same after a restart.
    dither = dither_of(as_word(pairs.totals[source, NEAR]) ^ as_word(before) ^ target)
    if is_found:
        next_ += count_at(words, at, NEXT)
        with_ += count_at(words, at, WITH)
        set_pair(words, at, next_, before + near, with_, dither)
    elif before > _WEAR * near:
        set_count(words, at, NEAR, before - _WEAR * near, dither)
    else:
        if words[at] == 0:
            heads[source, SIZE] += 1
        words[at] = target + 1
        set_pair(words, at, next_, near, with_, dither)


@inline
def add_totals(pairs: Pairs, source: int, next_: float, near: float, with_: float) -> None:
    for count, amount in ((NEXT, next_), (NEAR, near), (WITH, with_)):
        pairs.totals[source, count] += amount
        pairs.whole[count] += amount

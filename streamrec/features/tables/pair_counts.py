"""Counts of pairs: for each source, a bounded table of the targets that come with it or after it.

A table is set-associative, like a processor's cache. A target belongs to one bucket, which is one cache line,
and lies in any of that bucket's four ways. A table doubles as its targets grow, up to a limit. When a bucket
is full, a new target's count is taken off the weakest target's, and it replaces that target once nothing is
left. So a table keeps the frequent targets, as in the Misra-Gries algorithm.
"""

from collections.abc import Mapping

import numpy as np

from streamrec.features.tables.arena import LENGTH, SIZE, START, Arena, Tables, allocate
from streamrec.features.tables.registry import grown
from streamrec.jit.compiler import inline, no_alloc_kernel
from streamrec.jit.intrinsics import as_float, as_word, f32, i64, prefetch
from streamrec.jit.structs import Struct

# A way has four words: the target's number plus one, and three float32 counts. Among co-visits, NEXT counts
# what came within three items after the source, NEAR what came within twenty on either side, and WITH what
# shared a basket. In every table, NEAR is the count that decides which targets stay.
TARGET, NEXT, NEAR, WITH = range(WAY_WORDS := 4)
# A bucket holds its four targets, then their four counts NEXT, and so on. So the count NEAR of the way whose
# first word is `at` lies at `at + NEAR * WAYS`.
WAYS = 4
BUCKET = WAY_WORDS * WAYS
AGED = 0  # in `totals`, in the place of TARGET: the day when the table was last halved

_WEAR = f32(0.25)  # the share of a new target's count that is taken off the weakest target's
_HALF_LIFE_DAYS = 120


class Pairs(Struct):
    tables: Tables  # one for each source
    totals: (
        np.ndarray
    )  # float32 (sources, WAY_WORDS): AGED, and all that was added to each of a table's counts
    whole: np.ndarray  # float64 (WAY_WORDS,): the sums of `totals` over all sources


class PairCounts:
    """Grows and stores the arrays that kernels read as `Pairs`."""

    def __init__(self, sources: int = 1) -> None:
        self.arena = Arena()
        self._totals = np.zeros((1, WAY_WORDS), np.float32)
        self._whole = np.zeros(WAY_WORDS)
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
        ways = self.arena.tables.words[start : start + length].reshape(-1, WAY_WORDS, WAYS).swapaxes(1, 2)
        ways = ways[ways[..., TARGET] > 0]
        return ways[:, TARGET] - 1, ways.view(np.float32)


@inline
def bucket_of(start: int, length: int, target: int) -> np.uint64:
    """The first word of a target's bucket. A table's length is a power of two."""
    return np.uint64(start + ((target * BUCKET) & (length - 1)))


@inline
def way_of(words: np.ndarray, bucket: np.uint64, target: int) -> tuple[np.uint64, bool]:
    """The first word of a target's way in its bucket, and whether it has one."""
    for way in range(WAYS):
        at = bucket + np.uint64(way)
        if words[at] == target + 1:
            return at, True
    return bucket, False


@inline
def count_at(words: np.ndarray, at: np.uint64, count: int) -> float:
    """One of the three counts of the way whose first word is `at`."""
    return as_float(words[at + np.uint64(count * WAYS)])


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
    return length // WAY_WORDS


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
    for way in range(ways_in(heads[source, LENGTH])):
        old = way_at(heads[source, START], way)
        if words[old]:
            new = np.int64(bucket_of(start, length, words[old] - 1))
            while words[new]:
                new += 1
            for word in range(0, BUCKET, WAYS):
                words[new + word] = words[old + word]
    heads[source, START] = start
    heads[source, LENGTH] = length
    return True


@no_alloc_kernel
def age(pairs: Pairs, source: int, today: float) -> None:
    """Once a half-life has passed since a source's counts were last decayed, decay them to today."""
    words, heads, totals = pairs.tables.words, pairs.tables.heads, pairs.totals
    if totals[source, NEAR] == 0:
        totals[source, AGED] = today
    elif today - totals[source, AGED] >= _HALF_LIFE_DAYS:
        factor = f32(2.0 ** -min((today - totals[source, AGED]) / _HALF_LIFE_DAYS, 20))
        totals[source, AGED] = today
        for count in (NEXT, NEAR, WITH):
            pairs.whole[count] -= totals[source, count] * (1 - factor)
            totals[source, count] *= factor
            for way in range(ways_in(heads[source, LENGTH])):
                at = way_at(heads[source, START], way) + count * WAYS
                words[at] = as_word(as_float(words[at]) * factor)


@inline
def add_pair(pairs: Pairs, source: int, target: int, next_: float, near: float, with_: float) -> None:
    """Add to the three counts of a pair. The source has a table, and the caller adds to its totals."""
    words, heads = pairs.tables.words, pairs.tables.heads
    bucket = i64(bucket_of(heads[source, START], heads[source, LENGTH], target))
    weakest = bucket
    for at in range(bucket, bucket + WAYS):
        if words[at] == target + 1:
            words[at + NEXT * WAYS] = as_word(as_float(words[at + NEXT * WAYS]) + next_)
            words[at + NEAR * WAYS] = as_word(as_float(words[at + NEAR * WAYS]) + near)
            words[at + WITH * WAYS] = as_word(as_float(words[at + WITH * WAYS]) + with_)
            return
        if words[at + NEAR * WAYS] < words[weakest + NEAR * WAYS]:
            weakest = at
    left = as_float(words[weakest + NEAR * WAYS]) - _WEAR * near
    if left > 0:
        words[weakest + NEAR * WAYS] = as_word(left)
        return
    if words[weakest] == 0:
        heads[source, SIZE] += 1
    words[weakest] = target + 1
    words[weakest + NEXT * WAYS] = as_word(next_)
    words[weakest + NEAR * WAYS] = as_word(near)
    words[weakest + WITH * WAYS] = as_word(with_)


@inline
def add_totals(pairs: Pairs, source: int, next_: float, near: float, with_: float) -> None:
    for count, amount in ((NEXT, next_), (NEAR, near), (WITH, with_)):
        pairs.totals[source, count] += amount
        pairs.whole[count] += amount

"""Counts of pairs: for each source, a bounded table of the targets that come with it or after it.

A target lies in one of the four ways of a bucket, which is one cache line. A table grows with its targets,
up to a limit. In a full bucket a newcomer wears the weakest down, and takes its place once that is spent.
"""

from collections.abc import Mapping

import numpy as np

from streamrec.features.tables.arena import LENGTH, SIZE, START, Arena, Tables, allocate
from streamrec.features.tables.registry import grown
from streamrec.jit.compiler import inline, noinline
from streamrec.jit.intrinsics import as_float, as_word, f32, prefetch
from streamrec.jit.structs import Struct

# A way's words: the target's number plus one, then three float32 counts. NEXT counts what came within
# three items, NEAR what came within twenty on either side, and WITH what shared a basket.
WAYS = 4
TARGET, NEXT, NEAR, WITH = range(WAY_WORDS := 4)
BUCKET = WAY_WORDS * WAYS
AGED = 0  # in `totals`, the day when the table was last halved; the other columns sum each count

_WEAR = f32(0.25)
_HALF_LIFE_DAYS = 120


class Pairs(Struct):
    tables: Tables  # table `source`
    totals: np.ndarray  # float32 (sources, 4)
    whole: np.ndarray  # float64 (4,): the sums of `totals`


class PairCounts:
    """Owns `Pairs`."""

    def __init__(self, sources: int = 1) -> None:
        self.arena, self._whole = Arena(), np.zeros(4)
        self._totals, self._sources = np.zeros((1, 4), np.float32), 0
        self.extend(sources)

    @property
    def pairs(self) -> Pairs:
        return Pairs(self.arena.tables, self._totals, self._whole)

    def extend(self, sources: int) -> None:
        self._totals, self._sources = grown(self._totals, sources), sources
        self.arena.extend(sources)

    def state(self, name: str) -> dict[str, np.ndarray]:
        sums: dict[str, np.ndarray] = {
            f"{name}_totals": self._totals[: self._sources],
            f"{name}_whole": self._whole,
        }
        return self.arena.state(name, np.arange(self._sources)) | sums

    def restore(self, name: str, arrays: Mapping[str, np.ndarray]) -> None:
        self.arena.restore(name, arrays)
        self._totals, self._whole = arrays[f"{name}_totals"].copy(), arrays[f"{name}_whole"].copy()

    def targets(self, source: int) -> tuple[np.ndarray, np.ndarray]:
        """A source's targets, and their rows of counts, whose columns are those of `totals`."""
        start, length, _ = self.arena.tables.heads[source]
        ways = self.arena.tables.words[start : start + length].reshape(-1, 4, WAYS).swapaxes(1, 2)
        ways = ways[ways[..., TARGET] > 0]
        return ways[:, TARGET] - 1, ways.view(np.float32)


@inline
def bucket_of(start: int, length: int, target: int) -> np.uint64:
    return np.uint64(start + (target * BUCKET & (length - 1)))


@inline
def way_of(words: np.ndarray, bucket: np.uint64, target: int) -> tuple[np.uint64, np.int32]:
    """A target's first word, and a mask that is 0 if the bucket lacks it: a branch would be mispredicted."""
    key, at = np.int32(target + 1), bucket
    for way in range(1, WAYS):
        at += np.uint64(way * (words[bucket + np.uint64(way)] == key))
    return at, -np.int32(words[at] == key)


@inline
def count_at(words: np.ndarray, at: np.uint64, mask: np.int32, count: int) -> float:
    return as_float(words[at + np.uint64(count * WAYS)] & mask)


@inline
def pair_count(pairs: Pairs, source: int, target: int, count: int) -> float:
    words, heads = pairs.tables.words, pairs.tables.heads
    if not heads[source, LENGTH]:
        return f32(0)
    at, mask = way_of(words, bucket_of(heads[source, START], heads[source, LENGTH], target), target)
    return count_at(words, at, mask, count)


@inline
def fetch_pair(pairs: Pairs, source: int, target: int) -> None:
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


@noinline
def widen(pairs: Pairs, source: int, more: int, most: float) -> bool:
    """Have room for `more` targets, within `most` ways. False if the arena is full; a repeat does no harm."""
    words, heads = pairs.tables.words, pairs.tables.heads
    length = max(heads[source, LENGTH], BUCKET)
    while 3 * length < 16 * (heads[source, SIZE] + more) and 2 * length <= 4 * most:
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
    heads[source, START], heads[source, LENGTH] = start, length
    return True


@noinline
def age(pairs: Pairs, source: int, today: float) -> None:
    """Halve a source's counts once for each half-life that has passed."""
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
def add_pair(pairs: Pairs, source: int, target: int, soon: float, near: float, together: float) -> None:
    """Add to the three counts of a pair, after `widen`. The caller adds to the totals."""
    words, heads = pairs.tables.words, pairs.tables.heads
    bucket, ways = bucket_of(heads[source, START], heads[source, LENGTH], target), np.uint64(WAYS)
    # The target's own way comes first, and then the weakest. Counts order as their bits do.
    key, best = np.int32(target + 1), np.int64(1 << 40)
    for way in range(WAYS):
        at = bucket + np.uint64(way)
        best = min(best, np.int64(-1 if words[at] == key else words[at + ways + ways]) * WAYS + way)
    at, mine = bucket + np.uint64(best & (WAYS - 1)), best < 0
    held = as_float(words[at + ways + ways])
    worn = held - _WEAR * near
    takes = (worn <= 0) & ~mine
    kept, added = f32(not takes), f32(mine | takes)
    heads[source, SIZE] += words[at] == 0
    words[at] = key if takes else words[at]
    words[at + ways] = as_word(kept * as_float(words[at + ways]) + added * soon)
    words[at + ways + ways] = as_word(kept * (held if mine else worn) + added * near)
    words[at + ways + ways + ways] = as_word(
        kept * as_float(words[at + ways + ways + ways]) + added * together
    )


@inline
def add_totals(pairs: Pairs, source: int, soon: float, near: float, together: float) -> None:
    for count, amount in ((NEXT, soon), (NEAR, near), (WITH, together)):
        pairs.totals[source, count] += amount
        pairs.whole[count] += amount

"""Merging the counts of pairs: what each lane added, and what it wore down, is done to one table.

No source's table depends on another's, so the sources are merged in parts, side by side.
"""

from collections.abc import Mapping

import numpy as np

from streamrec.features.tables.arena import LENGTH, SIZE, START, USED
from streamrec.features.tables.pair_counts import (
    AGED,
    BUCKET,
    NEAR,
    NEXT,
    WAYS,
    WITH,
    PairCounts,
    Pairs,
    add_pair,
    add_totals,
    age,
    bucket_of,
    count_at,
    way_at,
    way_of,
    widen,
)
from streamrec.jit.compiler import inline, no_alloc_kernel
from streamrec.jit.intrinsics import as_float, as_word, f32

_ALL_WAYS, _MOST_WAYS = 1 << 22, 4096  # a table may grow to its share of the first
_ROUNDING = f32(1e-5)  # of a count; a smaller change is none
_CHANGES = ("sources", "most", "totals", "ends", "targets", "counts")

Part = tuple[int, int]  # (first, step): the sources in range(first, all of them, step)


def in_use(pairs: Pairs) -> Pairs:
    """A view of some pairs, without their room to grow."""
    tables = pairs.tables
    return pairs._replace(tables=tables._replace(words=tables.words[: tables.space[USED]]))


def pair_changes(name: str, start: Pairs, end: Pairs, part: Part) -> dict[str, np.ndarray]:
    """What a lane changed of some pairs, under keys that begin with `name`. It ages `start` as `end` was."""
    own = _sources(end, part)
    before, lengths = start.tables.heads[own, LENGTH], end.tables.heads[own, LENGTH]
    changed = (start.totals[own] != end.totals[own]).any(axis=1) | (before != lengths)
    sources, room = own[changed], int((before + lengths)[changed].sum()) // 4
    totals, ends = end.totals[sources], np.empty(len(sources), np.int64)
    most = np.minimum(_ALL_WAYS * totals[:, NEAR] / (end.whole[NEAR] + 1), _MOST_WAYS)
    most = np.maximum(most, lengths[changed] / 4).astype(np.float32)
    targets, counts = np.empty(room, np.int32), np.empty((room, 3), np.float32)
    found = _subtract(start, end, sources, totals, ends, targets, counts)
    arrays: list[np.ndarray] = [sources, most, totals, ends, targets[:found], counts[:found]]
    return {f"{name}_{key}": array for key, array in zip(_CHANGES, arrays)}


def merge_pairs(name: str, counts: PairCounts, changes: Mapping[str, np.ndarray]) -> None:
    """Apply a lane's `pair_changes`."""
    arrays, done = [changes[f"{name}_{key}"] for key in _CHANGES], 0
    while (done := _apply(counts.pairs, done, *arrays)) < len(arrays[0]):
        counts.arena.reserve()


def part_state(name: str, counts: PairCounts, part: Part) -> dict[str, np.ndarray]:
    """The tables of a part's sources."""
    own = _sources(counts.pairs, part)
    return counts.arena.state(name, own) | {
        f"{name}_sources": own,
        f"{name}_totals": counts.pairs.totals[own],
    }


def restore_part(name: str, counts: PairCounts, state: Mapping[str, np.ndarray]) -> None:
    """Put what `part_state` gave in the place of those sources' tables."""
    own = state[f"{name}_sources"]
    counts.arena.tables.heads[own, LENGTH] = 0  # so that their room can be used again
    counts.arena.write(own, state[f"{name}_lengths"], state[name])
    pairs = counts.pairs
    pairs.tables.heads[own, SIZE], pairs.totals[own] = state[f"{name}_sizes"], state[f"{name}_totals"]
    pairs.whole[NEXT:] = pairs.totals[:, NEXT:].sum(axis=0, dtype=np.float64)


def _sources(pairs: Pairs, part: Part) -> np.ndarray:
    return np.arange(part[0], min(len(pairs.totals), len(pairs.tables.heads)), part[1])


@inline
def _find(pairs: Pairs, source: int, target: int) -> tuple[np.uint64, np.int32]:
    start, length = pairs.tables.heads[source, START], pairs.tables.heads[source, LENGTH]
    if not length:
        return np.uint64(0), np.int32(0)
    return way_of(pairs.tables.words, bucket_of(start, length, target), target)


@no_alloc_kernel
def _subtract(
    start: Pairs,
    end: Pairs,
    sources: np.ndarray,
    totals: np.ndarray,
    ends: np.ndarray,
    targets: np.ndarray,
    counts: np.ndarray,
) -> int:
    """List each source's changes, its earlier targets first. Take the earlier totals from `totals`."""
    old, new, found = start.tables.words, end.tables.words, 0
    for row in range(len(sources)):
        source = sources[row]
        age(start, source, totals[row, AGED])
        for count in (NEXT, NEAR, WITH):
            totals[row, count] = max(totals[row, count] - start.totals[source, count], f32(0))
        for way in range(start.tables.heads[source, LENGTH] // 4):
            at = way_at(start.tables.heads[source, START], way)
            if old[at]:
                now, mask = _find(end, source, old[at] - 1)
                targets[found] = old[at] - 1
                for count in (NEXT, NEAR, WITH):
                    was = as_float(old[at + count * WAYS])
                    counts[found, count - NEXT] = count_at(new, now, mask, count) - was
                found += abs(counts[found, NEAR - NEXT]) > _ROUNDING * as_float(old[at + NEAR * WAYS])
        for way in range(end.tables.heads[source, LENGTH] // 4):
            at = way_at(end.tables.heads[source, START], way)
            if new[at] and not _find(start, source, new[at] - 1)[1]:
                targets[found] = new[at] - 1
                for count in (NEXT, NEAR, WITH):
                    counts[found, count - NEXT] = as_float(new[at + count * WAYS])
                found += 1
        ends[row] = found
    return found


@inline
def _wear(pairs: Pairs, source: int, target: int, amount: float) -> None:
    words, (at, mask) = pairs.tables.words, _find(pairs, source, target)
    if mask:
        first = np.int64(at)
        left = as_float(words[first + NEAR * WAYS]) - amount
        words[first + NEAR * WAYS] = as_word(left)
        if left <= 0:
            pairs.tables.heads[source, SIZE] -= 1
            for word in range(0, BUCKET, WAYS):
                words[first + word] = 0


@no_alloc_kernel
def _apply(
    pairs: Pairs,
    first: int,
    sources: np.ndarray,
    most: np.ndarray,
    totals: np.ndarray,
    ends: np.ndarray,
    targets: np.ndarray,
    counts: np.ndarray,
) -> int:
    """Apply the changes from a source on. Returns where it stopped: early if the arena is full."""
    for row in range(first, len(sources)):
        source, changes = sources[row], range(ends[row - 1] if row else 0, ends[row])
        new = 0
        for change in changes:
            new += counts[change, NEAR - NEXT] > 0 and not _find(pairs, source, targets[change])[1]
        if not widen(pairs, source, new, np.float64(most[row])):
            return row
        age(pairs, source, totals[row, AGED])
        add_totals(pairs, source, totals[row, NEXT], totals[row, NEAR], totals[row, WITH])
        for change in changes:
            soon, near, together = counts[change, 0], counts[change, 1], counts[change, 2]
            if near > 0:
                add_pair(pairs, source, targets[change], max(soon, f32(0)), near, max(together, f32(0)))
            else:
                _wear(pairs, source, targets[change], -near)
    return len(sources)

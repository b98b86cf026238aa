"""Merging pair counts across lanes: what each lane added, and what it took off, is done to one table.

No source's table depends on another's, so the sources are merged in parts, side by side.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from streamrec.features.tables.arena import LENGTH, SIZE, USED
from streamrec.features.tables.buckets import (
    BUCKET,
    NEAR,
    NEAREST,
    NEXT,
    WAYS,
    WITH,
    count_at,
    count_in,
    dither_of,
    set_count,
)
from streamrec.features.tables.pair_counts import (
    AGED,
    ALL_WAYS,
    MOST_WAYS,
    PairCounts,
    Pairs,
    add_pair,
    add_totals,
    age,
    buckets_of,
    find_pair,
    set_pair,
    widen,
)
from streamrec.jit.compiler import inline, no_alloc_kernel
from streamrec.jit.intrinsics import as_word, f32

Part = tuple[int, int]  # (first, step): the sources in range(first, all of them, step)


class PairChanges(NamedTuple):
    """What a lane changed. The first four have a row for each source, and the others one for each pair."""

    sources: np.ndarray  # int64
    most_ways: np.ndarray  # float32: how far its table may grow
    totals: np.ndarray  # float32, as in `Pairs`: the day AGED, and what was added to each total
    ends: np.ndarray  # int64: where its pairs end
    targets: np.ndarray  # int32
    counts: np.ndarray  # float32 (pairs, 3): the differences in NEXT, NEAR and WITH


def in_use(pairs: Pairs) -> Pairs:
    """A view of some pairs, without their room to grow."""
    tables = pairs.tables
    return pairs._replace(tables=tables._replace(words=tables.words[: tables.space[USED]]))


def pair_changes(name: str, start: Pairs, end: Pairs, part: Part) -> dict[str, np.ndarray]:
    """What a lane changed of some pairs, under keys that begin with `name`. It ages `start` as `end` was."""
    own = _sources(end, part)
    old_ways = start.tables.heads[own, LENGTH] // BUCKET * WAYS
    new_ways = end.tables.heads[own, LENGTH] // BUCKET * WAYS
    changed = (start.totals[own] != end.totals[own]).any(axis=1) | (old_ways != new_ways)
    sources = own[changed]
    totals = end.totals[sources]
    share_of_ways = np.minimum(ALL_WAYS * totals[:, NEAR] / (end.whole[NEAR] + 1), MOST_WAYS)
    room = int((old_ways + new_ways)[changed].sum())
    changes = PairChanges(
        sources=sources,
        most_ways=np.maximum(share_of_ways, new_ways[changed]).astype(np.float32),
        totals=totals,
        ends=np.empty(len(sources), np.int64),
        targets=np.empty(room, np.int32),
        counts=np.empty((room, 3), np.float32),
    )
    found = _subtract(start, end, changes)
    changes = changes._replace(targets=changes.targets[:found], counts=changes.counts[:found])
    return {f"{name}_{field}": array for field, array in changes._asdict().items()}


def merge_pairs(name: str, counts: PairCounts, arrays: Mapping[str, np.ndarray]) -> None:
    """Apply a lane's `pair_changes`."""
    changes = PairChanges._make(arrays[f"{name}_{field}"] for field in PairChanges._fields)
    done = _apply(counts.pairs, changes, 0)
    while done < len(changes.sources):
        counts.arena.reserve()
        done = _apply(counts.pairs, changes, done)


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
    pairs.tables.heads[own, SIZE] = state[f"{name}_sizes"]
    pairs.totals[own] = state[f"{name}_totals"]
    pairs.whole[NEXT:] = pairs.totals[:, NEXT:].sum(axis=0, dtype=np.float64)


def _sources(pairs: Pairs, part: Part) -> np.ndarray:
    first, step = part
    return np.arange(first, min(len(pairs.totals), len(pairs.tables.heads)), step)


@inline
def _has_pair(pairs: Pairs, source: int, target: int) -> bool:
    _, is_found = find_pair(pairs, source, target)
    return is_found


@no_alloc_kernel
def _subtract(start: Pairs, end: Pairs, changes: PairChanges) -> int:
    """Fill in each source's changes, whose `totals` begin as those of `end`. Returns the pairs' count."""
    old, new = start.tables.words, end.tables.words
    totals, targets, counts = changes.totals, changes.targets, changes.counts
    found = 0
    for row in range(len(changes.sources)):
        source = changes.sources[row]
        age(start, source, totals[row, AGED])
        for count in (NEXT, NEAR, WITH):
            totals[row, count] = max(totals[row, count] - start.totals[source, count], f32(0))
        # First the targets that it had before, so that those which were replaced free their ways.
        for bucket in buckets_of(start, source):
            for way in range(WAYS):
                if old[bucket + way] == 0:
                    continue
                targets[found] = old[bucket + way] - 1
                at, is_kept = find_pair(end, source, targets[found])
                has_changed = False
                for count in range(NEXT, WITH + 1):
                    after = count_at(new, at, count) if is_kept else f32(0)
                    counts[found, count - NEXT] = after - count_in(old, bucket, way, count)
                    has_changed |= counts[found, count - NEXT] != 0
                if has_changed:
                    found += 1
        for bucket in buckets_of(end, source):
            for way in range(WAYS):
                if new[bucket + way] and not _has_pair(start, source, new[bucket + way] - 1):
                    targets[found] = new[bucket + way] - 1
                    for count in range(NEXT, WITH + 1):
                        counts[found, count - NEXT] = count_in(new, bucket, way, count)
                    found += 1
        changes.ends[row] = found
    return found


@inline
def _take_off(pairs: Pairs, source: int, target: int, amount: float) -> None:
    """Lower a pair's count NEAR, and free its way if nothing is left."""
    words = pairs.tables.words
    way, is_found = find_pair(pairs, source, target)
    if not is_found:
        return
    at = np.int64(way)
    left = count_at(words, at, NEAR) - amount
    if left > 0:
        set_count(words, at, NEAR, left, dither_of(as_word(pairs.totals[source, NEAR]) ^ target))
    else:
        pairs.tables.heads[source, SIZE] -= 1
        words[at] = 0
        set_pair(words, at, f32(0), f32(0), f32(0), NEAREST)


@no_alloc_kernel
def _apply(pairs: Pairs, changes: PairChanges, first: int) -> int:
    """Apply the changes from the row `first` on. Returns where it stopped: early if the arena is full."""
    totals, targets, counts = changes.totals, changes.targets, changes.counts
    for row in range(first, len(changes.sources)):
        source = changes.sources[row]
        own = range(changes.ends[row - 1] if row else 0, changes.ends[row])
        new_targets = 0
        for pair in own:
            if counts[pair, NEAR - NEXT] > 0 and not _has_pair(pairs, source, targets[pair]):
                new_targets += 1
        if not widen(pairs, source, new_targets, np.float64(changes.most_ways[row])):
            return row
        age(pairs, source, totals[row, AGED])
        add_totals(pairs, source, totals[row, NEXT], totals[row, NEAR], totals[row, WITH])
        for pair in own:
            next_, near, with_ = counts[pair, 0], counts[pair, 1], counts[pair, 2]
            if near >= 0:
                add_pair(pairs, source, targets[pair], max(next_, f32(0)), near, max(with_, f32(0)))
            else:
                _take_off(pairs, source, targets[pair], -near)
    return len(changes.sources)

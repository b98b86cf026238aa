"""Noticing a new source that repeats learned rows, in a log without event ids.

Identical rows may be two real events, so a few prove nothing. But a source is a second export if most of its
rows are in another, or if its earliest or its latest rows all are.
"""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from streamrec.features.hashing import hash_texts
from streamrec.pipelines.ingestion.tasks import Runner
from streamrec.rows.values import present
from streamrec.storage import Ref, Store

_SPREAD = 200  # rows that stand for a whole source
_END = 10  # distinct rows that stand for its start, or for its end
_MIX = np.uint64(0x9E3779B97F4A7C15)
_COMPARED = ("user", "item", "basket", "type")
_PROBE = np.dtype([("time", np.int64), ("key", np.uint64)])


class Probes(NamedTuple):
    """Some rows of a source, or of a piece of it, as _PROBE."""

    spread: np.ndarray
    earliest: np.ndarray
    latest: np.ndarray


class Repeat(NamedTuple):
    """How a source repeats others."""

    other: int  # the number of one that it repeats
    share: float  # of its rows
    span: tuple[int, int]  # the times of the repeated rows that were seen
    certain: bool  # that it is a second export


def probes_of(events: pa.Table) -> Probes:
    """The probes of a piece. Word of a bad outcome may well repeat a row, and is left out."""
    if "bad_outcome" in events.column_names:
        events = events.filter(~events["bad_outcome"].to_numpy())
    times, probes = events["time"].to_numpy(), []
    for places in (_evenly(len(times)), _least(times), len(times) - 1 - _least(-times[::-1])):
        rows = events.take(places)
        probes.append(np.rec.fromarrays([rows["time"].to_numpy(), _keys(rows)], _PROBE))
    return Probes(*probes)


def find_repeats(
    store: Store,
    runner: Runner,
    samples: Mapping[int, Sequence[Probes]],
    learned: Sequence[Ref],
    new: Sequence[Ref],
    order: Sequence[int],
) -> dict[int, Repeat]:
    """The sampled sources that repeat `learned` blocks, or the `new` rows of earlier ones in `order`."""
    probes = {source: _merged(pieces) for source, pieces in samples.items() if pieces}
    if not probes:
        return {}
    sought = np.concatenate([rows for each in probes.values() for rows in each])
    blocks, tasks = [], []
    for ref in (*learned, *(new if len(order) > 1 else ())):
        if ref.span and (within := (sought["time"] >= ref.span[0]) & (sought["time"] <= ref.span[1])).any():
            blocks.append(ref)
            tasks.append(partial(_holders, store, ref, sought[within]))
    ranks, fresh = {source: rank for rank, source in enumerate(order)}, set(new)
    holders: dict[int, tuple[int, int]] = {}  # by key: the rank and the number of the first source with it
    for ref, found in zip(blocks, runner.run("compare", tasks)):
        for key, source in found:
            holder = ranks[source] if ref in fresh else -1, source
            holders[key] = min(holder, holders.get(key, holder))
    repeats = {source: _judged(each, ranks[source], holders) for source, each in probes.items()}
    return {source: repeat for source, repeat in repeats.items() if repeat}


def _judged(probes: Probes, rank: int, holders: Mapping[int, tuple[int, int]]) -> Repeat | None:
    spread, *ends = (
        [(*holders[key], time) for time, key in rows.tolist() if key in holders and holders[key][0] < rank]
        for rows in probes
    )
    learned = sum(other < 0 for other, _, _ in spread)
    mostly = len(spread) > len(probes.spread) / 2 and (learned >= 2 or len(spread) >= 20)
    if not (mostly or any(ends)):
        return None
    certain = mostly or _END in map(len, ends)
    held = [row for rows in (spread, *ends) for row in rows]
    times = [time for _, _, time in held]
    return Repeat(min(held)[1], len(spread) / len(probes.spread), (min(times), max(times)), certain)


def _holders(store: Store, block: Ref, sought: np.ndarray) -> set[tuple[int, int]]:
    rows = store.read_table(block, ["time", "source", *_COMPARED])
    rows = rows.filter(np.isin(rows["time"].to_numpy(), sought["time"]))
    own = _keys(rows)
    found = np.isin(own, sought["key"])
    return set(zip(own[found].tolist(), rows["source"].to_numpy()[found].tolist()))


def _merged(pieces: Sequence[Probes]) -> Probes:
    spread, earliest, latest = map(np.concatenate, zip(*pieces))
    ends = earliest[_least(earliest["time"])], latest[_least(-latest["time"])]
    distinct = (end[np.sort(np.unique(end["key"], return_index=True)[1])[:_END]] for end in ends)
    return Probes(spread[_evenly(len(spread))], *distinct)


def _evenly(count: int) -> np.ndarray:
    return np.linspace(0, count - 1, min(count, _SPREAD)).round().astype(int)


def _least(times: np.ndarray) -> np.ndarray:
    """The places of the least times in rising order, with room for rows that are identical."""
    count = 5 * _END
    bound = np.partition(times, count)[count] if len(times) > count else np.inf
    places = np.flatnonzero(times <= bound)
    return places[np.argsort(times[places], kind="stable")[:count]]


def _keys(rows: pa.Table) -> np.ndarray:
    keys = rows["time"].to_numpy().astype(np.uint64)
    for name in _COMPARED:
        keys = keys * _MIX
        if name in rows.column_names:
            keys += hash_texts(rows[name]) * present(rows[name])
    return keys

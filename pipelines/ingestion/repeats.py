"""Noticing a new source that repeats learned rows, in a log without event ids."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from streamrec.features.hashing import hash_texts
from streamrec.pipelines.ingestion.tasks import Runner
from streamrec.rows.values import present
from streamrec.storage import Ref, Store

_SAMPLED = 200  # rows of a source
_MIX = np.uint64(0x9E3779B97F4A7C15)
_COMPARED = ("user", "item", "basket", "type")


def sample_rows(events: pa.Table) -> pa.Table:
    """The time and a key of some evenly spaced rows. Word of a bad outcome may well repeat a row."""
    rows = _thinned(events)
    if "bad_outcome" in rows.column_names:
        rows = rows.filter(~rows["bad_outcome"].to_numpy())
    return pa.table({"time": rows["time"], "key": _keys(rows)})


def find_repeats(
    store: Store,
    runner: Runner,
    samples: Mapping[int, Sequence[pa.Table]],
    learned: Sequence[Ref],
    new: Sequence[Ref],
    order: Sequence[int],
) -> dict[int, tuple[float, int]]:
    """For each sampled source that repeats others: the share of its rows that do, and one that it repeats.

    Its rows are sought in the `learned` blocks, and in the `new` among the sources before it in `order`.
    """
    probes = {source: _thinned(pa.concat_tables(tables)) for source, tables in samples.items() if tables}
    probes = {source: table for source, table in probes.items() if len(table)}
    if not probes:
        return {}
    times, keys = (np.concatenate([table[name] for table in probes.values()]) for name in ("time", "key"))
    blocks, tasks = [], []
    for ref in (*learned, *(new if len(order) > 1 else ())):
        if ref.span and (within := (times >= ref.span[0]) & (times <= ref.span[1])).any():
            blocks.append(ref)
            tasks.append(partial(_holders, store, ref, times[within], keys[within]))
    ranks, fresh = {source: rank for rank, source in enumerate(order)}, set(new)
    holders: dict[int, tuple[int, int]] = {}  # by key: the rank and the number of the first source with it
    for ref, found in zip(blocks, runner.run("compare", tasks)):
        for key, source in found:
            holder = ranks[source] if ref in fresh else -1, source
            holders[key] = min(holder, holders.get(key, holder))

    latest = max((ref.span[1] for ref in learned if ref.span), default=-np.inf)
    repeating = {}
    for source, table in probes.items():
        found_in = [holders.get(key, (len(order), source)) for key in table["key"].to_pylist()]
        repeated = [holder for holder in found_in if holder[0] < ranks[source]]
        old, overlapping = (
            sum(rank < 0 for rank, _ in repeated),
            int((table["time"].to_numpy() <= latest).sum()),
        )
        mostly = len(repeated) > len(table) / 2 and (old >= 2 or len(repeated) >= 20)
        # An export of "the last 30 days" that is made every 20 repeats only a third, but all that it can.
        if mostly or old >= max(10, 0.2 * len(table), 0.9 * overlapping):
            repeating[source] = len(repeated) / len(table), min(repeated)[1]
    return repeating


def _holders(store: Store, block: Ref, times: np.ndarray, keys: np.ndarray) -> set[tuple[int, int]]:
    rows = store.read_table(block, ["time", "source", *_COMPARED])
    rows = rows.filter(np.isin(rows["time"].to_numpy(), times))
    own = _keys(rows)
    found = np.isin(own, keys)
    return set(zip(own[found].tolist(), rows["source"].to_numpy()[found].tolist()))


def _thinned(rows: pa.Table) -> pa.Table:
    return rows.take(np.linspace(0, len(rows) - 1, _SAMPLED).astype(int)) if len(rows) > _SAMPLED else rows


def _keys(rows: pa.Table) -> np.ndarray:
    keys = rows["time"].to_numpy().astype(np.uint64)
    for name in _COMPARED:
        keys = keys * _MIX
        if name in rows.column_names:
            keys += hash_texts(rows[name]) * present(rows[name])
    return keys

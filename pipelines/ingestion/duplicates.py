"""Knowing a row that came before: by its id, or else by all that it says.

Ids are looked up in an index of a few runs. A run's 2^b segments divide the range of keys equally, and each
is sorted. A batch adds a run, and runs of like size are merged, so a key is rewritten only a few times.

Rows without an id need no index. A repeat has the time of its original, so rows are compared only at the
times that two sources share. A source's nth copy of a row is a duplicate if an earlier source gave n.
"""

import tempfile
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from streamrec.pipelines.ingestion.tasks import Job, Runner
from streamrec.pipelines.reading.spills import Spill, addressed_to, bundled, gather, scatter, spill
from streamrec.records import GUEST
from streamrec.rows.columns import REQUEST
from streamrec.rows.keys import COMPARED, as_checked, occurrences, row_keys
from streamrec.rows.values import present, without
from streamrec.storage import Damaged, Ref, Store
from streamrec.storage.commits import Entry

Run = list[Ref]

_MERGED_RUNS = 4
_MAPPED_KEYS = 2**16
_EXACT_TIMES = 2**12  # so few rows are compared at their very times, or one late row would span the whole log
_STORED = -1  # in the place of a batch's number

# The segments that small batches look into. Large ones lie in temporary files, for the system to page.
_at_hand: dict[Ref, np.ndarray] = {}


class Batch(NamedTuple):
    """Checked rows of one source, and the `spans_of` their times."""

    rows: Spill
    schema: pa.Schema
    source: int
    spans: np.ndarray

    @property
    def requests(self) -> bool:
        """Whether they have the column REQUEST, each value of which is a source of its own."""
        return REQUEST in self.schema.names


def spans_of(events: pa.Table) -> np.ndarray:
    """Pairs of a first and a last time, within which all the rows without an id lie."""
    times = events["time"].to_numpy()[_without_id(events)]
    if len(times) > _EXACT_TIMES:
        return np.array([[times.min(), times.max()]])
    return np.unique(times).repeat(2).reshape(-1, 2)


def without_repeats(
    job: Job,
    runner: Runner,
    batches: Sequence[Batch],
    log: Sequence[Entry],
    continued: Mapping[int, Collection[int]],
    guests: tuple[str, ...],
) -> tuple[list[Spill], Counter[int]]:
    """The batches' rows less those that the log or an earlier source gave, and each source's duplicates.

    `continued` gives for each source the stored ones that hold its own earlier rows. The log may hold
    rows of the user ids `guests` from before these were known to stand for guests.
    """
    stored = [entry for entry in log if entry.kind in ("block", "outcomes") and entry.ref.span]
    shared = _shared_times(batches, np.array([entry.ref.span for entry in stored]).reshape(-1, 2))
    kept, duplicates = [batch.rows for batch in batches], Counter[int]()
    suspects = {k: batch for k, batch in enumerate(batches) if _meets(shared, *batch.spans.T).any()}
    if not suspects:
        return kept, duplicates
    stored = [entry for entry in stored if _meets(shared, *np.transpose([entry.ref.span]))[0]]
    parts = part_count(sum(kept[k].rows for k in suspects) + sum(entry.ref.rows for entry in stored), job)
    # Format 1 did not keep the order, so its rows can only be compared without it.
    asked = [entry.ref for entry in stored if entry.kind == "block" and job.settings.events.order]
    ignored = ("order",) * any(
        runner.run("compare", (partial(_lacks_order, job.store, ref) for ref in asked))
    )
    numbers = iter(suspects)
    bundles = bundled((kept[k] for k in suspects), job.sizes.task_rows, job.sizes.task_bytes)
    tasks = [partial(_old_keys, job, entry, shared, ignored, guests, parts) for entry in stored]
    for bundle in bundles:
        some = {k: batches[k] for _, k in zip(bundle, numbers)}
        tasks.append(partial(_new_keys, job, some, shared, ignored, parts))
    keys = runner.run("compare", tasks)
    found = runner.run(
        "count", (partial(_repeats, job, addressed_to(k, keys), continued) for k in range(parts))
    )
    repeats = {k: spills for k in suspects if (spills := addressed_to(k, found))}
    rests = runner.run("sift", (partial(_less, job, kept[k], spills) for k, spills in repeats.items()))
    for k, rest in zip(repeats, rests):
        duplicates[batches[k].source] += kept[k].rows - rest.rows
        kept[k] = rest
    return [rows for rows in kept if rows.rows], duplicates


def part_count(keys: int, job: Job) -> int:
    """Into how many ranges, a power of two, so many keys are divided."""
    return 1 << (max(keys - 1, 0) // job.sizes.task_rows).bit_length()


def parts_of(high: np.ndarray, count: int) -> np.ndarray:
    """The range in which each key lies."""
    return ((high >> np.uint64(32)) * np.uint64(count) >> np.uint64(32)).astype(np.int64)


def contains(job: Job, index: Sequence[Run], high: np.ndarray, low: np.ndarray) -> np.ndarray:
    """Whether the index has each key. Sorted keys are the quickest."""
    found = np.zeros(len(high), bool)
    for ref in _at_hand.keys() - {ref for run in index for ref in run}:
        _at_hand.pop(ref, None)
    for run in index:
        parts = parts_of(high, len(run))
        for part in np.unique(parts).tolist():
            if run[part].rows:
                rows = np.flatnonzero(parts == part)
                segment = _read(job.store, run[part]) if job.scratch else _kept(job.store, run[part])
                first = np.searchsorted(segment[0], high[rows])
                for places in (first, first + 1):  # two keys may share their first half
                    at = places.clip(max=run[part].rows - 1)
                    found[rows] |= (segment[0, at] == high[rows]) & (segment[1, at] == low[rows])
    return found


def write_segment(store: Store, high: np.ndarray, low: np.ndarray) -> Ref:
    order = np.argsort(high)
    return store.write_table("ids", pa.table({"high": high[order], "low": low[order]}))


def extended(job: Job, runner: Runner, index: Sequence[Run], new: Run) -> list[Run]:
    """The index with one more run."""
    runs = [run for run in (*index, new) if any(ref.rows for ref in run)]
    sizes = [sum(ref.rows for ref in run) for run in runs]
    for start in range(len(runs) - _MERGED_RUNS + 1):
        if 2 * sizes[start] <= sum(sizes[start + 1 :]):
            count = part_count(sum(sizes[start:]), job)
            merges = [partial(_merge, job.store, runs[start:], part, count) for part in range(count)]
            return [*runs[:start], runner.run("index", merges)]
    return runs


def _merge(store: Store, runs: Sequence[Run], part: int, count: int) -> Ref:
    keys = []
    for run in runs:
        first = part * len(run) // count
        for ref in run[first : first + max(1, len(run) // count)]:
            segment = _read(store, ref)
            keys.append(segment[:, parts_of(segment[0], count) == part])
    return write_segment(store, *np.concatenate(keys, axis=1))


def _read(store: Store, ref: Ref) -> np.ndarray:
    return np.stack([column.to_numpy() for column in store.read_table(ref, ["high", "low"]).columns])


def _kept(store: Store, ref: Ref) -> np.ndarray:
    segment = _at_hand.get(ref)
    if segment is None:
        segment = _read(store, ref)
        if ref.rows > _MAPPED_KEYS:
            with tempfile.TemporaryFile() as file:
                file.write(segment.data)
                file.flush()
                segment = np.memmap(file, np.uint64, "r", shape=segment.shape)
        _at_hand[ref] = segment
    return segment


def _without_id(rows: pa.Table) -> np.ndarray:
    return ~present(rows["event_id"]) if "event_id" in rows.column_names else np.ones(len(rows), bool)


def _covered(spans: Sequence[np.ndarray], least: int) -> np.ndarray:
    """The times that lie in at least so many spans, as spans that are apart and in order."""
    firsts, lasts = np.concatenate([np.empty((0, 2), int), *spans]).astype(np.int64).T
    edges = np.append(firsts, lasts)
    order = np.argsort(edges, kind="stable")
    depth = np.where(order < len(firsts), 1, -1).cumsum()
    return edges[order][np.diff(depth >= least, prepend=False)].reshape(-1, 2)


def _shared_times(batches: Sequence[Batch], stored: np.ndarray) -> np.ndarray:
    by_source = defaultdict(list)
    for batch in batches:
        by_source[batch.source].append(batch.spans)
    requests = [batch.spans for batch in batches if batch.requests]  # which may repeat each other
    return _covered([*(_covered(spans, 1) for spans in ([stored], *by_source.values())), *requests], 2)


def _meets(spans: np.ndarray, firsts: np.ndarray, lasts: np.ndarray) -> np.ndarray:
    """Whether each stretch from a first to a last time has a time in the spans."""
    return np.searchsorted(spans[:, 0], lasts, "right") > np.searchsorted(spans[:, 1], firsts)


def _lacks_order(store: Store, block: Ref) -> bool:
    with suppress(Damaged):
        return not any(column.null_count == 0 for column in store.read_table(block, ["order"]).columns)
    return False


def _old_keys(
    job: Job, entry: Entry, shared: np.ndarray, ignored: tuple[str, ...], guests: tuple[str, ...], parts: int
) -> dict[int, Spill]:
    try:
        keys = (_keys_of.__wrapped__ if job.scratch else _keys_of)(job.store.location, entry, ignored, guests)
    except Damaged:  # its events are lost to the log, and must not keep new ones out
        return {}
    keys = keys.filter(_meets(shared, keys["time"].to_numpy(), keys["time"].to_numpy()))
    return _scattered(job, keys, parts)


@lru_cache(maxsize=24)  # a stream's batches meet the same few tables again and again
def _keys_of(location: str, entry: Entry, ignored: tuple[str, ...], guests: tuple[str, ...]) -> pa.Table:
    rows = as_checked(entry.kind, Store(location).read_table(entry.ref, [*COMPARED, "source"]))
    users = without(rows["user"].combine_chunks(), guests).fill_null(GUEST)
    rows = rows.drop_columns("user").append_column("user", users)
    keys = pa.table({"key": row_keys(rows, ignored), "time": rows["time"], "source": rows["source"]})
    return keys.filter(_without_id(rows))


def _new_keys(
    job: Job, batches: Mapping[int, Batch], shared: np.ndarray, ignored: tuple[str, ...], parts: int
) -> dict[int, Spill]:
    tables = []
    for number, batch in batches.items():
        rows = batch.rows.read()
        times = rows["time"].to_numpy()
        places = np.flatnonzero(_meets(shared, times, times) & _without_id(rows))
        rows = rows.take(places)
        columns = {"key": row_keys(rows, ignored), "time": rows["time"], "source": rows["source"]}
        columns |= {"batch": np.full(len(rows), number), "row": places}
        tables.append(pa.table(columns | ({REQUEST: rows[REQUEST]} if batch.requests else {})))
    return _scattered(job, pa.concat_tables(tables, promote_options="default"), parts)


def _scattered(job: Job, keys: pa.Table, parts: int) -> dict[int, Spill]:
    return scatter(job.scratch, keys, parts_of(keys["key"].to_numpy(), parts))


def _repeats(job: Job, spills: list[Spill], continued: Mapping[int, Collection[int]]) -> dict[int, Spill]:
    """Tell each batch which of its rows are duplicates. The keys come in the order of their sources."""
    if not spills or "batch" not in (table := gather(spills)).column_names:
        return {}
    _, alike, sizes = np.unique(table["key"].to_numpy(), return_inverse=True, return_counts=True)
    table, alike = table.filter(sizes[alike] > 1), alike[sizes[alike] > 1]
    times, sources = table["time"].to_numpy(), table["source"].to_numpy()
    batches = table["batch"].fill_null(_STORED).to_numpy()
    old = batches == _STORED
    requests = table[REQUEST].fill_null(0).to_numpy() if REQUEST in table.column_names else old
    copies = occurrences(alike, times, np.where(old, _STORED, sources), requests)
    for source in np.unique(sources[~old]).tolist():
        if own := list(continued.get(source, ())):
            rows = np.flatnonzero(~old & (sources == source) & (requests == 0))
            copies[rows] += np.bincount(alike[old & np.isin(sources, own)], minlength=len(sizes))[alike[rows]]
    repeated = occurrences(alike, times, copies) > 0
    return scatter(job.scratch, table.select(["row"]).filter(repeated), batches[repeated])


def _less(job: Job, rows: Spill, repeats: list[Spill]) -> Spill:
    return spill(
        job.scratch, rows.read().take(np.delete(np.arange(rows.rows), gather(repeats)["row"].to_numpy()))
    )

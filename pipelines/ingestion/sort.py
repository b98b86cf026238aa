"""Sorting events into blocks, with no task holding more than a partition of them.

Only keys travel to find each basket's earliest row. The rows then move once, to the
task that owns their basket's time. The result is that of `rows.records_of`, however the rows were cut.
Dask's own shuffle would move them twice; `benchmarks/sorting.py` compares the two.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import accumulate, pairwise
from math import ceil
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from streamrec.pipelines.ingestion.checking import kept_rejections
from streamrec.pipelines.ingestion.indexing import part_count
from streamrec.pipelines.ingestion.tasks import TASK_STRIDE, Job, Runner
from streamrec.pipelines.reading.partitions import Partitions
from streamrec.pipelines.reading.spills import Spill, addressed_to, gather, scatter, spill
from streamrec.records import BLOCK, basket_bounds, basket_times
from streamrec.rows import Counts, limits
from streamrec.rows.blocks import OVERSIZED, block_of, in_order
from streamrec.rows.columns import PROFILED, REQUEST, Subject
from streamrec.rows.keys import Keys, basket_keys, earliest
from streamrec.rows.profiles import merge_profiles, profiles_in
from streamrec.storage import Ref
from streamrec.storage.commits import Kind
from streamrec.storage.line_index import parts_of

Scattered = dict[int, Spill]

_PLACE = np.dtype([("time", np.int64), ("order", np.float64), ("position", np.int64)])
_SAMPLES = 64  # for each task that makes blocks


@dataclass
class Ordered:
    """New tables in the store, and what became of the rows."""

    tables: dict[Kind, list[Ref]] = field(default_factory=dict)
    counts: Counts = field(default_factory=Counts)
    baskets: int = 0
    events: Counter[int] = field(default_factory=Counter)  # by source
    oversized: list[Spill] = field(default_factory=list)  # rejected rows


class _WrittenRange(NamedTuple):
    blocks: list[Ref]
    baskets: int
    profiles: dict[str, Spill]


def checked_events(job: Job, spills: Sequence[Spill], schemas: Sequence[pa.Schema]) -> Partitions:
    """The rows that passed their checks, in the order of their sources, in partitions of a task's size."""
    fields = {field.name: field for schema in schemas for field in schema if field.name != REQUEST}
    fields["copy"] = BLOCK.field("copy")  # which judging may have added
    bundles = job.bundled(spills)
    return Partitions([partial(_gathered, bundle) for bundle in bundles], pa.schema(fields.values()))


def order_events(job: Job, runner: Runner, checked: Partitions, first_sequence: int) -> Ordered:
    """Turn checked events into blocks."""
    ordered, numbers = Ordered(), range(len(checked.reads))
    if not numbers:
        return ordered
    parts = part_count(len(numbers) * job.sizes.task_rows, job)

    grouped = runner.each("group", checked, [partial(_group, job, k, parts) for k in numbers])
    keys = [scattered for scattered, _ in grouped]
    led = runner.run("match", (partial(_match, job, addressed_to(k, keys)) for k in range(parts)))
    cuts = _cuts(np.concatenate([sample for _, sample in led]), len(numbers))
    leaders = [answers for answers, _ in led]
    routed = runner.each(
        "route", checked, [partial(_route, job, k, addressed_to(k, leaders), cuts) for k in numbers]
    )
    written = _write_ranges(job, runner, [rows for rows, _ in routed], first_sequence)

    ordered.tables["block"] = [ref for each in written for ref in each.blocks]
    for subject in PROFILED:
        if profiles := [each.profiles[subject] for each in written if subject in each.profiles]:
            ordered.tables[subject] = runner.run("profile", [partial(_profile, job, subject, profiles)])
    ordered.oversized = [rejected for _, rejected in routed if rejected]
    ordered.events = sum((by_source for _, by_source in grouped), Counter())
    ordered.counts = Counts(sum(ref.rows for ref in ordered.tables["block"]))
    ordered.counts.rejections[OVERSIZED] = sum(each.rows for each in ordered.oversized)
    ordered.baskets = sum(each.baskets for each in written)
    return ordered


def order_blocks(job: Job, runner: Runner, blocks: Partitions) -> list[Ref]:
    """Copy stored blocks with their baskets in order of time, and numbered anew. Ties keep their order."""
    count = len(blocks.reads)
    starts = Partitions(blocks.reads, pa.schema(map(BLOCK.field, ("sequence", "first", "time"))))
    sample = np.concatenate(runner.each("sample", starts, [partial(_sample, job)] * count))
    cuts = _cuts(sample, ceil(len(sample) / _SAMPLES))
    routed = runner.each("route", blocks, [partial(_route_block, job, cuts)] * count)
    return [ref for each in _write_ranges(job, runner, routed, 0) for ref in each.blocks]


def _gathered(bundle: list[Spill], columns: list[str]) -> pa.Table:
    return gather(bundle)


def _group(job: Job, number: int, parts: int, events: pa.Table) -> tuple[Scattered, Counter[int]]:
    """Send out the earliest row of each basket in a partition, with the basket's number of rows.

    Also returns the partition's events by source.
    """
    keys = basket_keys(events, job.settings.events, number * TASK_STRIDE)
    sizes = np.bincount(earliest(keys), minlength=len(events))
    leaders = keys.take(sizes > 0)
    table = pa.table({**leaders._asdict(), "rows": sizes[sizes > 0]})
    return scatter(job.scratch, table, parts_of(leaders.high, parts)), _by_source(events)


def _match(job: Job, spills: list[Spill]) -> tuple[Scattered, np.ndarray]:
    """Tell each partition which of its baskets start in another or are too large, and sample the starts."""
    if not spills:
        return {}, np.empty(0, _PLACE)
    table = gather(spills)
    keys = _keys_in(table)
    leaders = earliest(keys)
    sizes = np.bincount(leaders, table["rows"].to_numpy(), len(table))
    oversized = sizes[leaders] > limits.BASKET_ROWS
    told = np.flatnonzero((leaders != np.arange(len(table))) | oversized)
    answers = pa.table(
        {**keys.take(leaders[told])._asdict(), "of": keys.position[told], "oversized": oversized[told]}
    )
    step = ceil(job.sizes.task_rows / _SAMPLES)
    sampled = np.searchsorted(sizes.cumsum(), np.arange(0, sizes.sum(), step), "right")
    return scatter(job.scratch, answers, keys.position[told] // TASK_STRIDE), _places(keys.take(sampled))


def _cuts(sample: np.ndarray, count: int) -> np.ndarray:
    """The places at which `count` ranges of about equal size meet."""
    return np.sort(sample)[np.arange(1, count) * len(sample) // count] if len(sample) else sample


def _route(
    job: Job, number: int, told: list[Spill], cuts: np.ndarray, events: pa.Table
) -> tuple[Scattered, Spill | None]:
    """Send each row to the range of its basket's earliest row. Also returns the rejected rows."""
    keys = basket_keys(events, job.settings.events, number * TASK_STRIDE)
    places = _places(keys)
    oversized = np.zeros(len(events), bool)
    leaders = earliest(keys)
    if told:
        answers = gather(told)
        rows = answers["of"].to_numpy() % TASK_STRIDE
        places[rows], oversized[rows] = _places(_keys_in(answers)), answers["oversized"].to_numpy()
    places = places.take(leaders)
    oversized = oversized[leaders]
    rejected = None
    if oversized.any():
        rejected = spill(job.scratch, kept_rejections(events.filter(oversized), OVERSIZED))
        events, places = events.filter(~oversized), places[~oversized]
    return _send(job, events.drop_columns("line"), places, cuts), rejected


def _sample(job: Job, block: pa.Table) -> np.ndarray:
    return np.sort(_stored_places(block))[:: ceil(job.sizes.task_rows / _SAMPLES)].copy()


def _route_block(job: Job, cuts: np.ndarray, block: pa.Table) -> Scattered:
    return _send(job, block.drop_columns("first"), _stored_places(block), cuts)


def _stored_places(block: pa.Table) -> np.ndarray:
    bounds, places = basket_bounds(block), np.zeros(len(block), _PLACE)
    places["time"] = basket_times(block)
    places["position"] = block["sequence"].to_numpy()[bounds[:-1]].repeat(np.diff(bounds))
    return places


def _send(job: Job, events: pa.Table, places: np.ndarray, cuts: np.ndarray) -> Scattered:
    """Send each row to the range in which its basket's place lies."""
    ranges = np.searchsorted(cuts["time"], places["time"])
    tied = np.isin(places["time"], cuts["time"])
    ranges[tied] = np.searchsorted(cuts, places[tied], "right")
    for name in ("time", "order", "position"):
        events = events.append_column(f"leader {name}", pa.array(places[name]))
    return scatter(job.scratch, events, ranges)


def _write_ranges(
    job: Job, runner: Runner, routed: Sequence[Scattered], first_sequence: int
) -> list[_WrittenRange]:
    ranges = [addressed_to(k, routed) for k in sorted({k for each in routed for k in each})]
    starts = accumulate((sum(each.rows for each in rows) for rows in ranges), initial=first_sequence)
    return runner.run("hash", (partial(_write_range, job, *each) for each in zip(ranges, starts)))


def _write_range(job: Job, spills: list[Spill], first_sequence: int) -> _WrittenRange:
    """Sort a range, and write it as blocks of whole baskets."""
    events, names = gather(spills), [f"leader {name}" for name in ("time", "order", "position")]
    events = in_order(events.drop_columns(names), *(events[name].to_numpy() for name in names))
    bounds = basket_bounds(events)
    aims = np.linspace(0, len(events), ceil(len(events) / job.sizes.block_rows) + 1)
    blocks = [
        job.store.write_table("block", block_of(events[start:stop], first_sequence + start))
        for start, stop in pairwise(np.unique(bounds[np.searchsorted(bounds, aims)]).tolist())
    ]
    profiles = {subject: profiles_in(events, job.settings, subject) for subject in PROFILED}
    spilled: dict[str, Spill] = {
        subject: spill(job.scratch, table) for subject, table in profiles.items() if len(table)
    }
    return _WrittenRange(blocks, len(bounds) - 1, spilled)


def _profile(job: Job, subject: Subject, spills: list[Spill]) -> Ref:
    merged = spills[0].read()
    for later in spills[1:]:
        merged = merge_profiles([merged, later.read()])
    return job.store.write_table(subject, merged)


def _by_source(rows: pa.Table) -> Counter[int]:
    return Counter({each["values"]: each["counts"] for each in rows["source"].value_counts().to_pylist()})


def _keys_in(table: pa.Table) -> Keys:
    return Keys(*(table[name].to_numpy() for name in Keys._fields))


def _places(keys: Keys) -> np.ndarray:
    places = np.empty(len(keys.time), _PLACE)
    places["time"], places["order"], places["position"] = keys.time, keys.order, keys.position
    return places

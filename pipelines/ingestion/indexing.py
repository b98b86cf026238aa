"""Keeping the index of lines, and asking it at which times new rows have relatives."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial

import numpy as np
import pyarrow as pa

from streamrec.pipelines.ingestion.tasks import TASK_STRIDE, Job, Runner
from streamrec.pipelines.reading.spills import Spill, addressed_to, gather, scatter
from streamrec.rows.keys import LOOKED_UP, mixed
from streamrec.rows.relatives import NO_SPANS, PROBE, contested, covered, has_probes, probes_of, spans_at
from streamrec.storage import Damaged, Ref, line_index
from streamrec.storage.commits import TIMED_KINDS, Entry
from streamrec.storage.line_index import Run, parts_of
from streamrec.storage.recall import as_outcomes


def part_count(keys: int, job: Job) -> int:
    """Into how many ranges, a power of two, so many keys are divided."""
    return 1 << (max(keys - 1, 0) // job.sizes.task_rows).bit_length()


def probe(
    job: Job, runner: Runner, spills: Sequence[Spill], index: list[Run]
) -> tuple[np.ndarray, list[Run]]:
    """The spans in which checked rows share an id or an order with others. Also gives the new index."""
    if not (spills and has_probes(job.settings.events)):
        return NO_SPANS, index
    parts = part_count(sum(each.rows for each in spills), job)
    bundles = job.bundled(spills)
    sent = runner.run("identify", (partial(_send, job, each, k, parts) for k, each in enumerate(bundles)))
    found = runner.run(
        "look up", (partial(_look_up, job, addressed_to(k, sent), index) for k in range(parts))
    )
    return covered([spans for spans, _ in found]), _extended(job, runner, index, [ref for _, ref in found])


def index_of(job: Job, log: Iterable[Entry]) -> list[Run]:
    """The index of a log, made anew."""
    names = job.settings.events
    if not has_probes(names):
        return []
    index: list[Run] = []
    for entry in log:
        if entry.kind in TIMED_KINDS:
            with suppress(Damaged):  # its rows cannot be recalled either
                probes = probes_of(
                    as_outcomes(job.store.read_table(entry.ref, LOOKED_UP), entry, names), names
                )
                index = _extended(job, Runner(), index, [_write(job, probes, np.zeros((2, 0), np.uint64))])
    return index


def _send(job: Job, bundle: list[Spill], number: int, parts: int) -> dict[int, Spill]:
    probes = probes_of(gather(bundle), job.settings.events, number * TASK_STRIDE)
    table = pa.table({name: probes[name] for name in PROBE.names or ()})
    return scatter(job.scratch, table, parts_of(probes["key"], parts))


def _look_up(job: Job, spills: list[Spill], index: list[Run]) -> tuple[np.ndarray, Ref]:
    probes = np.zeros(sum(each.rows for each in spills), PROBE)
    if spills:
        table = gather(spills)
        order = np.argsort(table["key"].to_numpy())
        for name in table.column_names:
            probes[name] = table[name].to_numpy()[order]
    known = line_index.look_up(job.store, index, probes["key"], keep=not job.scratch)
    related = contested(probes) | np.isin(probes["key"], known[0])
    return spans_at(np.append(probes["time"][related], known[1].view(np.int64))), _write(job, probes, known)


def _write(job: Job, probes: np.ndarray, known: np.ndarray) -> Ref:
    """A segment with the distinct entries of some probes, less those that are `known`."""
    entries, rows = np.unique(mixed(probes["key"], probes["time"]), return_index=True)
    rows = rows[~np.isin(entries, mixed(*known))]
    return line_index.write_segment(job.store, probes["key"][rows], probes["time"][rows])


def _extended(job: Job, runner: Runner, index: Sequence[Run], new: Run) -> list[Run]:
    """The index with one more run."""
    runs = [run for run in (*index, new) if any(ref.rows for ref in run)]
    if (start := line_index.first_to_merge(runs)) is None:
        return runs
    count = part_count(sum(ref.rows for run in runs[start:] for ref in run), job)
    merges = [partial(line_index.merge, job.store, runs[start:], part, count) for part in range(count)]
    return [*runs[:start], runner.run("index", merges)]

"""Outcomes on their way into the store, and the purchases that rows which are not kept take back."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from streamrec.pipelines.ingestion import duplicates
from streamrec.pipelines.ingestion.duplicates import Run, part_count, parts_of
from streamrec.pipelines.ingestion.tasks import Job, Runner
from streamrec.pipelines.reading.spills import Spill, addressed_to, bundled, gather, scatter, spill
from streamrec.records import OUTCOMES
from streamrec.rows.blocks import conformed, outcomes_of
from streamrec.rows.columns import REQUEST
from streamrec.rows.keys import are_purchases, last_words, purchase_keys
from streamrec.storage import Ref

_SAMPLES = 64  # for each bundle


def cancellations(
    job: Job,
    runner: Runner,
    kept: Sequence[Spill],
    unkept: Sequence[Spill],
    ranks: Mapping[int, int],
    index: list[Run],
) -> tuple[list[Spill], list[Run]]:
    """The `unkept` rows that take a purchase back, as outcomes, and the index with what they settled.

    The index holds a key for each purchase, and its complement once the purchase has been taken back.
    `ranks` gives the place of each source in this run.
    """
    if not (job.settings.events.keep and (kept or unkept)):
        return [], index
    parts = part_count(sum(each.rows for each in (*kept, *unkept)), job)
    tasks = [
        partial(_words, job, bundle, spills is kept, ranks, parts)
        for spills in (kept, unkept)
        for bundle in bundled(spills, job.sizes.task_rows, job.sizes.task_bytes)
    ]
    words = runner.run("identify", tasks)
    found = runner.run("cancel", (partial(_cancel, job, addressed_to(k, words), index) for k in range(parts)))
    index = duplicates.extended(job, runner, index, [segment for _, segment in found])
    return [rows for cancelled, _ in found for rows in cancelled], index


def write_outcomes(job: Job, runner: Runner, spills: Sequence[Spill]) -> list[Ref]:
    """Put outcomes into the store, in order of time across their tables."""
    bundles = bundled(spills, job.sizes.task_rows, job.sizes.task_bytes)
    if len(bundles) > 1:
        sample = np.sort(np.concatenate(runner.run("sample", (partial(_times, each) for each in bundles))))
        cuts = sample[_SAMPLES::_SAMPLES]
        routed = runner.run("route", (partial(_route, job, each, cuts) for each in bundles))
        bundles = [addressed_to(k, routed) for k in range(len(cuts) + 1)]
    return runner.run("hash", (partial(_write, job, each) for each in bundles if each))


def _words(
    job: Job, bundle: list[Spill], kept: bool, ranks: Mapping[int, int], parts: int
) -> dict[int, Spill]:
    rows = gather(bundle)
    rows = rows.filter(are_purchases(rows, job.settings.events)) if kept else rows
    (high, low), (sources, places) = purchase_keys(rows), np.unique(rows["source"], return_inverse=True)
    told = rows.select(["time"]) if kept else conformed(rows, OUTCOMES)
    columns = dict(zip(told.column_names, told.columns), line=rows["line"])
    columns |= {"high": high, "low": low, "kept": np.full(len(rows), kept)}
    columns["rank"] = np.array([ranks[source] for source in sources.tolist()], np.uint64)[places]
    if REQUEST in rows.column_names:
        columns[REQUEST] = rows[REQUEST]
    return scatter(job.scratch, pa.table(columns), parts_of(high, parts))


def _cancel(job: Job, spills: list[Spill], index: list[Run]) -> tuple[list[Spill], Ref]:
    if not spills:
        return [], duplicates.write_segment(job.store, *np.empty((2, 0), np.uint64))
    rows = gather(spills)
    high, low, time, line, rank, kept = (
        rows[name].to_numpy() for name in ("high", "low", "time", "line", "rank", "kept")
    )
    requests = rows[REQUEST].fill_null(0).to_numpy() if REQUEST in rows.column_names else np.zeros_like(rank)
    givers = np.unique(rank + requests, return_inverse=True)[1]
    starts = np.full(len(rows), line.max())
    np.minimum.at(starts, givers, line)
    last, bought = last_words(high, kept, time, rank, starts[givers])
    known = duplicates.contains(job, index, high[last], low[last])
    gone = last[~kept[last] & (bought | known)]
    gone = np.sort(gone[~duplicates.contains(job, index, high[gone], ~low[gone])])
    new = last[bought & ~known]
    segment = duplicates.write_segment(job.store, high[np.append(new, gone)], np.append(low[new], ~low[gone]))
    cancelled = conformed(rows.take(gone), OUTCOMES, returned=np.full(len(gone), np.inf))
    return [spill(job.scratch, cancelled)] if len(gone) else [], segment


def _times(bundle: list[Spill]) -> np.ndarray:
    return np.quantile(gather(bundle)["time"], np.arange(_SAMPLES) / _SAMPLES, method="lower")


def _route(job: Job, bundle: list[Spill], cuts: np.ndarray) -> dict[int, Spill]:
    rows = gather(bundle)
    return scatter(job.scratch, rows, np.searchsorted(cuts, rows["time"].to_numpy()))


def _write(job: Job, spills: list[Spill]) -> Ref:
    return job.store.write_table("outcomes", outcomes_of(gather(spills)))

"""Judging a run's rows on the cluster: which are events, which repeat a line, and which change one.

`rows.versions.judge` decides. This finds the times at which rows have relatives, and brings those rows
together with the log's rows of the same times. A log in order, with no corrections, has no such times.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from streamrec.features.occurrences import NONE, last_with_key
from streamrec.pipelines.ingestion import indexing
from streamrec.pipelines.ingestion.tasks import TASK_STRIDE, Job, Runner
from streamrec.pipelines.reading.spills import Spill, addressed_to, gather, scatter, spill
from streamrec.pipelines.ties import replaced, smallest_of_ties
from streamrec.records import EVENT, OUTCOMES, SHOWN, conformed, kinds_of, with_columns
from streamrec.rows.blocks import events_among
from streamrec.rows.columns import REQUEST
from streamrec.rows.feedback import count_feedback
from streamrec.rows.keys import are_unmapped, group_keys, has, id_keys
from streamrec.rows.relatives import are_doubtful, are_timed, covered, lookup_keys, meets, spans_at
from streamrec.rows.versions import JUDGED_ROWS, Spelling, judge, skips_of
from streamrec.storage.commits import TIMED_KINDS, Entry
from streamrec.storage.line_index import Run, parts_of
from streamrec.storage.recall import RANK, entries_at, in_log_order, recall, without_lists

_EXACT_TIMES = 2**12


class SourceRows(NamedTuple):
    """Checked rows of one source."""

    rows: Spill
    schema: pa.Schema
    source: int
    timed: np.ndarray  # the spans of the rows whose relatives are found by their time
    doubtful: np.ndarray  # the spans of the rows that must be judged in any case
    span: tuple[int, int]  # of all
    has_lists: bool

    @classmethod
    def of(cls, job: Job, rows: pa.Table, source: int) -> "SourceRows":
        names, times = job.settings.events, rows["time"].to_numpy()
        timed, span = times[are_timed(rows, names)], (int(times.min()), int(times.max()))
        # Few rows are compared at their very times, or else one late row would span the whole log.
        spans = spans_at(timed) if len(timed) <= _EXACT_TIMES else np.array([[timed.min(), timed.max()]])
        return cls(
            spill(job.scratch, rows),
            rows.schema,
            source,
            spans,
            spans_at(times[are_doubtful(rows, names) & ~are_unmapped(rows, names)]),
            span,
            bool((kinds_of(rows) == SHOWN).any()),
        )


@dataclass
class Sifted:
    """What became of some rows."""

    events: list[Spill] = field(default_factory=list)  # in the order of reading
    outcomes: list[Spill] = field(default_factory=list)
    lists: list[Spill] = field(default_factory=list)  # the outcomes of the kind SHOWN, which are kept apart
    shown: int = 0  # the items on them
    skips: Counter[str] = field(default_factory=Counter)
    duplicates: Counter[int] = field(default_factory=Counter)  # by source
    kinds: Counter[int] = field(default_factory=Counter)  # of the outcomes

    def add(self, other: "Sifted") -> None:
        self.events += other.events
        self.outcomes += other.outcomes
        self.lists += other.lists
        self.shown += other.shown
        self.skips += other.skips
        self.duplicates += other.duplicates
        self.kinds += other.kinds

    def keep_outcomes(self, job: Job, rows: pa.Table) -> None:
        if not len(rows):
            return
        rows, is_list = conformed(rows, OUTCOMES), kinds_of(rows) == SHOWN
        self.kinds.update(_counted(kinds_of(rows)))
        if is_list.any():
            self.lists.append(spill(job.scratch, rows.filter(is_list)))
            self.shown += count_feedback(rows)[0]
            rows = rows.filter(~is_list)
        if len(rows):
            self.outcomes.append(spill(job.scratch, rows))


def sift(
    job: Job,
    runner: Runner,
    batches: Sequence[SourceRows],
    log: Sequence[Entry],
    index: list[Run],
    continued: Mapping[int, Collection[int]],
    spelling: Spelling,
) -> tuple[Sifted, list[Run]]:
    """Part the batches' rows into events, outcomes and duplicates. Also gives the index with their lines.

    `continued` and `spelling` are as `judge` takes them.
    """
    if not any(batch.has_lists for batch in batches):
        log = without_lists(log)
    probed, index = indexing.probe(job, runner, [batch.rows for batch in batches], index)
    spans = covered([probed, _shared_times(batches, log), *(batch.doubtful for batch in batches)])
    suspects = {k: batch for k, batch in enumerate(batches) if meets(spans, *np.transpose([batch.span]))[0]}
    total, answers = Sifted(), []
    if suspects:
        for answer, sifted in _judge_all(job, runner, suspects, log, spans, continued, spelling):
            answers.append(answer)
            total.add(sifted)
    told = {k: addressed_to(k, answers) for k in suspects}
    mixed = [k for k, batch in enumerate(batches) if told.get(k) or "kind" in batch.schema.names]
    tasks = [partial(_part, job, batches[k].rows, told.get(k, [])) for k in mixed]
    parted = dict(zip(mixed, runner.run("sift", tasks)))
    for k, batch in enumerate(batches):
        total.add(parted[k] if k in parted else Sifted([batch.rows]))
    return total, index


def _shared_times(batches: Sequence[SourceRows], log: Sequence[Entry]) -> np.ndarray:
    """The times at which two sources have rows, of which the log is one."""
    by_source = defaultdict(list)
    for batch in batches:
        by_source[batch.source].append(batch.timed)
    stored = [entry.ref.span for entry in log if entry.kind in TIMED_KINDS and entry.ref.span]
    sources = [covered(spans) for spans in ([np.array(stored).reshape(-1, 2)], *by_source.values())]
    # The requests of one source may repeat each other.
    requests = [batch.timed for batch in batches if REQUEST in batch.schema.names]
    return covered([*sources, *requests], least=2)


def _judge_all(
    job: Job,
    runner: Runner,
    suspects: Mapping[int, SourceRows],
    log: Sequence[Entry],
    spans: np.ndarray,
    continued: Mapping[int, Collection[int]],
    spelling: Spelling,
) -> list[tuple[dict[int, Spill], Sifted]]:
    names, stored = job.settings.events, entries_at(log, spans)
    rows, wanted = sum(batch.rows.rows for batch in suspects.values()), None
    if job.scratch:
        rows += sum(entry.ref.rows for entry in stored)
    else:  # the rows are at hand, and their keys spare the reading of most tables
        keys = [lookup_keys(batch.rows.read(), names).ravel() for batch in suspects.values()]
        wanted = np.setdiff1d(np.concatenate(keys), np.zeros(1, np.uint64))
    parts = indexing.part_count(rows, job)
    tasks = [partial(_send_stored, job, k, entry, spans, wanted, parts) for k, entry in enumerate(stored)]
    numbers = iter(suspects)
    for bundle in job.bundled(each.rows for each in suspects.values()):
        tasks.append(partial(_send_new, job, {k: rows for rows, k in zip(bundle, numbers)}, spans, parts))
    sent = runner.run("compare", tasks)
    if names.id and parts > 1:
        by_id = [spills for k in range(parts) if (spills := addressed_to(k, sent))]
        ties = runner.run("compare", (partial(_tied_groups, job, spills) for spills in by_id))
        tied = smallest_of_ties(np.concatenate([np.zeros((2, 0), np.uint64), *ties], axis=1))
        sent = runner.run("compare", (partial(_send_by_group, job, spills, tied, parts) for spills in by_id))
    gathered = [spills for k in range(parts) if (spills := addressed_to(k, sent))]
    return runner.run("judge", (partial(_judge, job, spills, continued, spelling) for spills in gathered))


def _send_stored(
    job: Job, number: int, entry: Entry, spans: np.ndarray, wanted: np.ndarray | None, parts: int
) -> dict[int, Spill]:
    rows = recall(job.store, entry, job.settings.events, spans, wanted)
    if rows is None:
        return {}
    return _send(job, with_columns(rows, position=number * TASK_STRIDE + np.arange(len(rows))), parts)


def _send_new(job: Job, batches: Mapping[int, Spill], spans: np.ndarray, parts: int) -> dict[int, Spill]:
    tables = []
    for number, batch in batches.items():
        rows = batch.read()
        times = rows["time"].to_numpy()
        places = np.flatnonzero(meets(spans, times, times))
        tables.append(
            with_columns(conformed(rows, JUDGED_ROWS).take(places), position=number * TASK_STRIDE + places)
        )
    return _send(job, pa.concat_tables(tables), parts)


def _send(job: Job, rows: pa.Table, parts: int) -> dict[int, Spill]:
    """Send rows to the task of their id, or else of their group."""
    if parts == 1:
        return {0: spill(job.scratch, rows)}
    groups, ids = group_keys(rows, job.settings.events), id_keys(rows)
    return scatter(job.scratch, rows, parts_of(np.where(ids != 0, ids, groups), parts))


def _tied_groups(job: Job, spills: list[Spill]) -> np.ndarray:
    """Two rows of keys: the groups that an id ties together, since its versions differ in order or time."""
    groups, ids = lookup_keys(gather(spills), job.settings.events)
    others = groups[last_with_key(ids, ids != 0)]
    return np.stack([groups, others])[:, (ids != 0) & (groups != others)]


def _send_by_group(job: Job, spills: list[Spill], tied: np.ndarray, parts: int) -> dict[int, Spill]:
    """Send rows on to the task of their group, which is the same for groups that are `tied`."""
    rows = gather(spills)
    groups = replaced(group_keys(rows, job.settings.events), *tied)
    return scatter(job.scratch, rows, parts_of(groups, parts))


def _judge(
    job: Job, spills: list[Spill], continued: Mapping[int, Collection[int]], spelling: Spelling
) -> tuple[dict[int, Spill], Sifted]:
    """Tell each batch which of its rows are events."""
    rows, sifted = gather(spills), Sifted()
    is_stored = has(rows, RANK)
    new = rows.filter(~is_stored).sort_by("position")
    if not len(new):
        return {}, sifted
    stored = [rows.filter(is_stored).sort_by("position")] if is_stored.any() else []
    judged = judge(new, in_log_order(stored), job.settings.events, spelling, continued)
    sifted.skips = judged.skips
    sifted.duplicates = _counted(new["source"].to_numpy()[judged.is_duplicate])
    sifted.keep_outcomes(job, judged.outcomes)
    positions = new["position"].to_numpy()
    answers = pa.table({"row": positions % TASK_STRIDE, "is_event": judged.is_event, "copy": judged.copies})
    is_news = ~judged.is_event | (judged.copies != NONE)
    return scatter(job.scratch, answers.filter(is_news), positions[is_news] // TASK_STRIDE), sifted


def _part(job: Job, batch: Spill, answers: list[Spill]) -> Sifted:
    """A batch's events. Of its other rows, those that needed no judging become outcomes as they are."""
    rows, sifted = batch.read(), Sifted()
    is_event, copies = kinds_of(rows) == EVENT, np.full(len(rows), NONE)
    if "copy" in rows.schema.names:
        copies = rows["copy"].fill_null(NONE).to_numpy().copy()
    is_outcome = ~is_event & ~are_unmapped(rows, job.settings.events)
    if answers:
        places, judged_events, judged_copies = (column.to_numpy() for column in gather(answers).columns)
        is_event[places], copies[places], is_outcome[places] = judged_events, judged_copies, False
    sifted.keep_outcomes(job, rows.filter(is_outcome))
    sifted.skips = skips_of(kinds_of(rows)[is_outcome])
    if is_event.any():
        sifted.events.append(spill(job.scratch, events_among(rows, is_event, copies)))
    return sifted


def _counted(values: np.ndarray) -> Counter[int]:
    distinct, counts = np.unique(values, return_counts=True)
    return Counter(dict(zip(distinct.tolist(), counts.tolist())))

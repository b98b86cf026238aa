"""Shown lists and dismissals that need no checks: the recorded ones, and those that a reread keeps."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import partial

import numpy as np

from streamrec.pipelines.ingestion.checking import Findings
from streamrec.pipelines.ingestion.judging import SourceRows
from streamrec.pipelines.ingestion.new_sources import Admission, Feed
from streamrec.pipelines.ingestion.tasks import Job
from streamrec.pipelines.reading.spills import Spill, spill
from streamrec.records import SHOWN, kinds_of, with_columns
from streamrec.rows.erased import Marks
from streamrec.rows.feedback import count_feedback
from streamrec.storage import Damaged, Ref
from streamrec.storage.commits import Entry
from streamrec.storage.exposures import unforgotten
from streamrec.storage.outcomes import read_outcomes


def recorded_lists(job: Job, admission: Admission, feeds: Sequence[Feed], marks: Marks) -> list[Spill]:
    """The lists that the feeds bring, less those of forgotten users."""
    found = []
    for feed in feeds:
        if feed.kind == "shown":
            rows = unforgotten(feed.table, marks)
            rows = with_columns(rows, source=np.full(len(rows), admission.feed_number(feed.name), np.int32))
            for start in range(0, len(rows), job.sizes.task_rows):
                found.append(spill(job.scratch, rows[start : start + job.sizes.task_rows]))
    return found


def kept_feedback(job: Job, admission: Admission, log: Sequence[Entry]) -> Findings:
    """For a reread, a log's lists and dismissals whose sources are gone, such as posted and recorded ones."""
    if not (lost := admission.lost()):
        return Findings()
    refs = [entry.ref for entry in log if entry.kind in ("outcomes", "shown")]
    return Findings.of(admission.runner.run("keep", (partial(_of_sources, job, ref, lost) for ref in refs)))


def _of_sources(job: Job, ref: Ref, wanted: Collection[int]) -> Findings:
    found = Findings()
    with suppress(Damaged):  # which may be the very reason for the reread
        rows = read_outcomes(job.store, ref, job.settings.events)
        rows = rows.filter(np.isin(rows["source"].to_numpy(), list(wanted)) & (kinds_of(rows) >= SHOWN))
        sources = rows["source"].to_numpy()
        found.events = [
            SourceRows.of(job, rows.filter(sources == one), one) for one in np.unique(sources).tolist()
        ]
        found.counts.shown, found.counts.dismissed = count_feedback(rows)
    return found

"""Checking the pieces of sources, and judging each source by how its rows fared."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from streamrec.errors import InputError
from streamrec.pipelines.ingestion.arrivals import Arrival
from streamrec.pipelines.ingestion.ingested import reason_lines
from streamrec.pipelines.ingestion.repeats import sample_rows
from streamrec.pipelines.ingestion.tasks import Job, Runner
from streamrec.pipelines.reading.layouts import LINE
from streamrec.pipelines.reading.spills import Spill, bundled, gather, spill
from streamrec.records import MICROSECONDS_A_DAY
from streamrec.rows import Counts, check_events
from streamrec.rows.columns import FAULT, Subject, column_at, header_of
from streamrec.rows.times import settled
from streamrec.storage import Ref

REJECTED = pa.schema(
    {"source": pa.int32(), "file": pa.string(), "line": pa.int64()}
    | dict.fromkeys(("reason", "user", "row"), pa.string())
)
REOPENED = "the end of a row that was learned before it was complete"

_FEW_ROWS = 10  # fewer rejected rows than this say nothing about the settings


@dataclass
class Tally:
    """What the checks found in a piece, or in several."""

    counts: Counts = field(default_factory=Counts)
    events: list[Spill] = field(default_factory=list)
    rejected: list[Spill] = field(default_factory=list)
    examples: dict[str, str] = field(default_factory=dict)  # the first row rejected for each reason
    evidence: Counter[str] = field(default_factory=Counter)
    samples: list[pa.Table] = field(default_factory=list)  # for `repeats`
    earliest: float = np.inf
    last_rejected: bool = False

    @classmethod
    def of(cls, tallies: Iterable["Tally"]) -> "Tally":
        total = cls()
        for tally in tallies:
            total.counts += tally.counts
            total.events += tally.events
            total.rejected += tally.rejected
            total.examples = tally.examples | total.examples
            total.evidence += tally.evidence
            total.samples += tally.samples
            total.earliest = min(total.earliest, tally.earliest)
            total.last_rejected = tally.last_rejected
        return total

    def note_rejections(
        self, job: Job, rejected: pa.Table, lines: np.ndarray, source: int, name: str
    ) -> None:
        """Keep the rows that a check rejected, each with its file and line."""
        if len(rejected):
            at = lines[rejected["index"].to_numpy()]
            where = [np.full(len(at), source, np.int32), pa.repeat(name, len(at)), at]
            table = pa.table([*where, *rejected.drop_columns("index").columns], REJECTED)
            self.rejected, self.last_rejected = [spill(job.scratch, table)], bool(at[-1] == lines[-1])
            firsts = np.unique(
                table["reason"].combine_chunks().dictionary_encode().indices, return_index=True
            )[1]
            for row in table.take(firsts).to_pylist():
                self.examples[row["reason"]] = f"{name}, line {row['line']}: {row['row'][:200]}"


@dataclass(frozen=True)
class Checker:
    """Checks the pieces of a log."""

    job: Job
    in_log: Sequence[Subject]
    forgotten: Mapping[int, int]

    def check_all(
        self, runner: Runner, arrivals: Sequence[Arrival], day_first: bool | None
    ) -> tuple[list[Tally | InputError], bool | None]:
        """Each source's tally or fault, and whether the latest that could tell was day-first."""
        spots = [
            (k, number) for k, arrival in enumerate(arrivals) for number in range(len(arrival.scan.pieces))
        ]
        found = self._check(runner, arrivals, dict.fromkeys(spots))
        evidence = [Counter[str]() for _ in arrivals]
        for (k, _), tally in found.items():
            if isinstance(tally, Tally):
                evidence[k] += tally.evidence
        forms = [settled(each) for each in evidence]
        if day_first is None:  # with no earlier file to settle the form, a later one may
            day_first = next((form for form in forms if form is not None), None)
        for k, each in enumerate(evidence):
            if not (each["day_first"] or each["month_first"]):
                forms[k] = day_first
            day_first = day_first if forms[k] is None else forms[k]
        again = {
            spot: forms[spot[0]]
            for spot, tally in found.items()
            if isinstance(tally, Tally) and tally.evidence["ambiguous"]
            if forms[spot[0]] not in (None, settled(tally.evidence))
        }
        found |= self._check(runner, arrivals, again)

        results: list[Tally | InputError] = []
        for k, arrival in enumerate(arrivals):
            own = [found[k, number] for number in range(len(arrival.scan.pieces))]
            faults = [each for each in own if isinstance(each, InputError)]
            if evidence[k]["ambiguous"] and forms[k] is None and not arrival.is_feed:
                faults.append(_ambiguous(arrival.name, evidence[k]))
            results.append(faults[0] if faults else Tally.of(each for each in own if isinstance(each, Tally)))
        return results, day_first

    def _check(
        self, runner: Runner, arrivals: Sequence[Arrival], forms: Mapping[tuple[int, int], bool | None]
    ) -> dict[tuple[int, int], Tally | InputError]:
        pieces, tasks = [], []
        for (k, number), day_first in forms.items():
            arrival = arrivals[k]
            spoiled = not number and arrival.scan.reopened and not arrival.last_rejected
            pieces.append(arrival.scan.pieces[number])
            tasks.append(partial(self._check_piece, arrival.number, arrival.name, day_first, spoiled))
        return dict(zip(forms, runner.read(pieces, tasks)))

    def _check_piece(self, source: int, name: str, day_first: bool | None, spoiled: bool, rows: Any) -> Tally:
        table = as_table(rows)
        if spoiled and len(table):
            faults = table[FAULT].to_pylist() if FAULT in table.column_names else [None] * len(table)
            table = table.select([column for column in table.column_names if column != FAULT])
            table = table.append_column(FAULT, pa.array([REOPENED, *faults[1:]]))
        checked = check_events(table, self.job.settings, name, self.in_log, day_first, self.forgotten)
        tally, lines, events = (
            Tally(checked.counts, evidence=checked.evidence),
            table[LINE].to_numpy(),
            checked.events,
        )
        tally.note_rejections(self.job, checked.rejected, lines, source, name)
        if len(events):
            events = events.append_column("source", pa.array(np.full(len(events), source, np.int32)))
            events = events.append_column("line", pa.array(lines[events["index"].to_numpy()]))
            tally.events = [spill(self.job.scratch, events.drop_columns("index"))]
            tally.samples, tally.earliest = [sample_rows(events)], events["time"].to_numpy().min()
        return tally


def as_table(rows: Any) -> pa.Table:
    """A piece's rows, which a cluster passes as a partition of a dataframe."""
    header = header_of(rows, "A piece")
    return pa.table({name: column_at(rows, place, name) for place, name in enumerate(header)})


def too_many_rejected(
    name: str, tally: Tally, share: float, read: int = 0, rejected: int = 0
) -> InputError | None:
    """A fault if the settings are probably wrong for a source. Of it, `read` rows were read before."""
    read, rejected = read + tally.counts.read, rejected + tally.counts.rejected
    if tally.counts.rejected and rejected >= _FEW_ROWS and rejected > share * read:
        return rejection_error(f"{name}: {rejected:,} of {read:,} rows were rejected", tally)
    return None


def rejection_error(headline: str, tally: Tally) -> InputError:
    reasons = "".join(f"\n{line}" for line in reason_lines(tally.counts.rejections, tally.examples))
    return InputError(
        f"{headline}, so nothing was committed:{reasons}\nCorrect the settings or the rows. If so many are "
        "to be expected, raise events.max_rejected."
    )


def serial_days(name: str, tally: Tally, earliest: float) -> InputError | None:
    """A fault if all times could be a spreadsheet's days, in a log that does not start in 1970."""
    if tally.evidence["serial"] > 0.9 * tally.counts.read and earliest > 365 * MICROSECONDS_A_DAY:
        return InputError(
            f"{name}: the times look like a spreadsheet's day numbers. Set events.time_format to "
            '"excel" if they are, or to "unix" if they are seconds since 1970.'
        )
    return None


def kept_rejections(events: pa.Table, reason: str) -> pa.Table:
    """Rows that passed their own checks and were rejected afterwards. Their file is filled in later."""
    rows = [f"item {item}" for item in events["item"].to_pylist()]
    reasons, files = pa.repeat(reason, len(events)), pa.nulls(len(events), pa.string())
    return pa.table([events["source"], files, events["line"], reasons, events["user"], rows], REJECTED)


def write_rejections(
    job: Job, runner: Runner, spills: Sequence[Spill], names: Mapping[int, str]
) -> list[Ref]:
    """Put rejected rows into the store. `names` gives the sources of those that have no file yet."""
    bundles = bundled(spills, job.sizes.block_rows, job.sizes.task_bytes)
    return runner.run("reject", (partial(_write_rejections, job, bundle, names) for bundle in bundles))


def _write_rejections(job: Job, spills: list[Spill], names: Mapping[int, str]) -> Ref:
    table = gather(spills)
    if table["file"].null_count:
        files = [
            file or names[source]
            for file, source in zip(table["file"].to_pylist(), table["source"].to_pylist())
        ]
        table = table.set_column(1, "file", pa.array(files))
    return job.store.write_table("rejected", table)


def _ambiguous(name: str, evidence: Counter[str]) -> InputError:
    problem = "every date fits both day-first and month-first"
    if evidence["day_first"]:
        problem = f"{evidence['day_first']:,} dates are day-first and {evidence['month_first']:,} month-first"
    return InputError(
        f'{name}: {problem}. Set events.time_format, such as "%d/%m/%Y %H:%M" or "%m/%d/%Y %H:%M".'
    )

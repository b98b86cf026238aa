"""Checking the pieces of a log's sources, with one form of date for each source, and what they found."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pyarrow as pa

from streamrec.errors import InputError
from streamrec.features.hashing import hash_texts
from streamrec.pipelines.ingestion.judging import SourceRows
from streamrec.pipelines.ingestion.ledger import State
from streamrec.pipelines.ingestion.new_sources import Arrival
from streamrec.pipelines.ingestion.tasks import Job, Runner
from streamrec.pipelines.reading.formats.dialects import LINE
from streamrec.pipelines.reading.spills import Spill, bundled, gather, spill
from streamrec.records import SHOWN, kinds_of, with_columns
from streamrec.rows import Counts, check_events
from streamrec.rows.columns import REQUEST, Subject
from streamrec.rows.erased import Marks
from streamrec.rows.feedback import as_lists, shown_rows
from streamrec.rows.guests import ZERO, Conventions, is_stand_in
from streamrec.rows.keys import order_keys
from streamrec.rows.times import doubt_about_numbers, settled, telling
from streamrec.storage import Ref

REJECTED = pa.schema(
    {"source": pa.int32(), "file": pa.string(), "line": pa.int64()}
    | dict.fromkeys(("reason", "user", "row"), pa.string())
)
_EDGE_ROWS = 1_000  # a shown list is made whole across two pieces if it starts this near to their edge


@dataclass
class Tally:
    """What the checks found in a piece, or in several."""

    counts: Counts = field(default_factory=Counts)
    events: list[SourceRows] = field(default_factory=list)
    edges: list[pa.Table] = field(default_factory=list)  # shown lists that may go on in another piece
    rejected: list[Spill] = field(default_factory=list)
    examples: dict[str, str] = field(default_factory=dict)  # the first row rejected for each reason
    evidence: Counter[str] = field(default_factory=Counter)
    earliest: float = np.inf

    @property
    def doubt_about_times(self) -> str | None:
        """Why the times, if they are numbers, are probably not the Unix times that they were read as."""
        return doubt_about_numbers(self.evidence)

    @classmethod
    def of(cls, tallies: Iterable["Tally"]) -> "Tally":
        total = cls()
        for tally in tallies:
            total.counts += tally.counts
            total.events += tally.events
            total.edges += tally.edges
            total.rejected += tally.rejected
            total.examples = tally.examples | total.examples
            total.evidence += tally.evidence
            total.earliest = min(total.earliest, tally.earliest)
        return total

    def note_rejections(
        self, job: Job, rejected: pa.Table, lines: np.ndarray, source: int, name: str
    ) -> None:
        """Keep the rows that a check rejected, each with its file and line."""
        if len(rejected):
            at = lines[rejected["index"].to_numpy()]
            where = [np.full(len(at), source, np.int32), pa.repeat(name, len(at)), at]
            table = pa.table([*where, *rejected.drop_columns("index").columns], REJECTED)
            self.rejected = [spill(job.scratch, table)]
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
    marks: Marks
    feeds: Collection[int] = ()  # the sources that are topics, or posted rows
    is_dated: bool = False  # as in `check_events`

    def check_all(
        self, runner: Runner, arrivals: Sequence[Arrival], state: State
    ) -> tuple[list[Tally | InputError], Conventions]:
        """Each source's tally or fault, and the log's conventions if these sources are learned."""
        spots = [
            (k, number) for k, arrival in enumerate(arrivals) for number in range(len(arrival.scan.pieces))
        ]
        found = self._check(runner, arrivals, dict.fromkeys(spots), state.zero_is_guest)
        evidence = [Counter[str]() for _ in arrivals]
        for (k, _), tally in found.items():
            if isinstance(tally, Tally):
                evidence[k] += tally.evidence
        forms, day_first = _forms(evidence, state.day_first)
        zero = state.zero_is_guest
        if zero is None:
            zero = is_stand_in(sum(evidence, Counter(state.evidence)))
        again = {
            spot: forms[spot[0]]
            for spot, tally in found.items()
            if isinstance(tally, Tally)
            if (tally.evidence["ambiguous"] and forms[spot[0]] not in (None, settled(tally.evidence)))
            or (tally.evidence[ZERO] and zero and not state.zero_is_guest)
        }
        found |= self._check(runner, arrivals, again, zero)

        results: list[Tally | InputError] = []
        for k, arrival in enumerate(arrivals):
            own = [found[k, number] for number in range(len(arrival.scan.pieces))]
            faults = [each for each in own if isinstance(each, InputError)]
            if evidence[k]["ambiguous"] and forms[k] is None and not arrival.is_feed:
                faults.append(_ambiguous_dates(arrival.name, evidence[k]))
            tally = Tally.of(each for each in own if isinstance(each, Tally))
            if tally.edges:
                rows = pa.concat_tables(tally.edges, promote_options="default")
                tally.events.append(SourceRows.of(self.job, as_lists(shown_rows(rows)), arrival.number))
            results.append(faults[0] if faults else tally)
        return results, Conventions(day_first=day_first, zero_is_guest=zero)

    def _check(
        self,
        runner: Runner,
        arrivals: Sequence[Arrival],
        forms: Mapping[tuple[int, int], bool | None],
        zero: bool | None,
    ) -> dict[tuple[int, int], Tally | InputError]:
        pieces, tasks = [], []
        for (k, number), day_first in forms.items():
            arrival = arrivals[k]
            pieces.append(arrival.scan.pieces[number])
            tasks.append(
                partial(
                    self.check_piece,
                    arrival.number,
                    arrival.name,
                    Conventions(day_first=day_first, zero_is_guest=zero),
                    has_neighbours=len(arrival.scan.pieces) > 1,
                )
            )
        return dict(zip(forms, runner.read(pieces, tasks)))

    def check_piece(
        self, source: int, name: str, known: Conventions, table: pa.Table, has_neighbours: bool = False
    ) -> Tally:
        """Check some rows of the source with that number and name, which may have other pieces."""
        checked = check_events(
            table,
            self.job.settings,
            name,
            in_log=self.in_log,
            day_first=known.day_first,
            marks=self.marks,
            zero_is_guest=known.zero_is_guest,
            is_dated=self.is_dated,
        )
        tally, columns = Tally(checked.counts, evidence=checked.evidence), {"line": table[LINE].to_numpy()}
        tally.note_rejections(self.job, checked.rejected, columns["line"], source, name)
        columns["source"] = np.full(len(table), source, np.int32)
        if REQUEST in table.column_names and table[REQUEST].null_count < len(table):
            columns[REQUEST] = hash_texts(table[REQUEST].fill_null(""))
        if len(rows := checked.rows):
            places = rows["index"].to_numpy()
            traced = {name: values[places] for name, values in columns.items()}
            names = self.job.settings.events
            if names.basket and names.has_orders and source in self.feeds and REQUEST not in traced:
                # A topic tells of an order each time that it changes, so each message is a version.
                messages = traced["line"].astype(np.uint64)
                traced[REQUEST] = pa.array(messages, mask=order_keys(rows, names) == 0)
            rows = with_columns(rows.drop_columns("index"), **traced)
            if has_neighbours and checked.counts.shown:
                is_inside = (places >= _EDGE_ROWS) & (places < len(table) - _EDGE_ROWS)
                if (at_edge := (kinds_of(rows) == SHOWN) & ~is_inside).any():
                    tally.edges, rows = [rows.filter(at_edge)], rows.filter(~at_edge)
            tally.events = [SourceRows.of(self.job, rows, source)] if len(rows) else []
        if checked.counts.events:
            tally.earliest = checked.events["time"].to_numpy().min()
        return tally


def _forms(evidence: Sequence[Counter[str]], day_first: bool | None) -> tuple[list[bool | None], bool | None]:
    """Whether each source is day-first: by its own dates, or else like the one before. Also the last's."""
    forms = [settled(each) for each in evidence]
    if day_first is None:  # with no earlier file to settle the form, a later one may
        day_first = next((form for form in forms if form is not None), None)
    for k, each in enumerate(evidence):
        if not telling(each):
            forms[k] = day_first
        day_first = day_first if forms[k] is None else forms[k]
    return forms, day_first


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


def _ambiguous_dates(name: str, evidence: Counter[str]) -> InputError:
    """Nothing settles whether the day or the month comes first."""
    problem = "every date fits both day-first and month-first"
    if evidence["day_first"]:
        problem = f"{evidence['day_first']:,} dates are day-first and {evidence['month_first']:,} month-first"
    return InputError(f'{name}: {problem}. Set events.time_format, such as "%d/%m/%Y" or "%m/%d/%Y %H:%M".')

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
from streamrec.rows.feedback import shown_lists, shown_rows
from streamrec.rows.guests import ZERO, Conventions, is_stand_in
from streamrec.rows.keys import order_keys
from streamrec.rows.times import doubt_about_numbers, has_unambiguous_dates, settled
from streamrec.storage import Ref

REJECTED = pa.schema(
    {"source": pa.int32(), "file": pa.string(), "line": pa.int64()}
    | dict.fromkeys(("reason", "user", "row"), pa.string())
)
_SourcePiece = tuple[Arrival, int]  # a source, and the number of one of its pieces
_EDGE_ROWS = 1_000  # a shown list is made whole across two pieces if it starts this near to their edge


@dataclass
class Findings:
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
    def of(cls, by_source: Iterable["Findings"]) -> "Findings":
        total = cls()
        for findings in by_source:
            total.counts += findings.counts
            total.events += findings.events
            total.edges += findings.edges
            total.rejected += findings.rejected
            total.examples = findings.examples | total.examples
            total.evidence += findings.evidence
            total.earliest = min(total.earliest, findings.earliest)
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
            reasons = table["reason"].combine_chunks().dictionary_encode()
            _, firsts = np.unique(reasons.indices, return_index=True)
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
    ) -> tuple[list[Findings | InputError], Conventions]:
        """Each source's findings or fault, and the log's conventions if these sources are learned."""
        pieces = [(arrival, number) for arrival in arrivals for number in range(len(arrival.scan.pieces))]
        found = self._check(runner, dict.fromkeys(pieces), state.zero_is_guest)
        by_source = {piece: findings for piece, findings in found.items() if isinstance(findings, Findings)}
        evidence = {arrival: Counter[str]() for arrival in arrivals}
        for (arrival, _), findings in by_source.items():
            evidence[arrival] += findings.evidence
        forms, day_first = _forms(evidence, state.day_first)
        zero = state.zero_is_guest
        if zero is None:
            zero = is_stand_in(sum(evidence.values(), Counter(state.evidence)))

        # A piece is checked again if the other pieces show that it was read by the wrong convention.
        again = {}
        for (arrival, number), findings in by_source.items():
            has_wrong_dates = findings.evidence["ambiguous"] and forms[arrival] not in (
                None,
                settled(findings.evidence),
            )
            has_wrong_users = findings.evidence[ZERO] and zero and not state.zero_is_guest
            if has_wrong_dates or has_wrong_users:
                again[arrival, number] = forms[arrival]
        found |= self._check(runner, again, zero)

        results: list[Findings | InputError] = []
        for arrival in arrivals:
            own = [found[arrival, number] for number in range(len(arrival.scan.pieces))]
            if evidence[arrival]["ambiguous"] and forms[arrival] is None and not arrival.is_feed:
                own.append(_ambiguous_dates(arrival.name, evidence[arrival]))
            results.append(self._combined(arrival.number, own))
        return results, Conventions(day_first=day_first, zero_is_guest=zero)

    def _check(
        self, runner: Runner, forms: Mapping[_SourcePiece, bool | None], zero_is_guest: bool | None
    ) -> dict[_SourcePiece, Findings | InputError]:
        """Check some pieces, given for each whether its dates are day-first."""
        pieces, tasks = [], []
        for (arrival, number), day_first in forms.items():
            known = Conventions(day_first=day_first, zero_is_guest=zero_is_guest)
            has_neighbours = len(arrival.scan.pieces) > 1
            pieces.append(arrival.scan.pieces[number])
            tasks.append(
                partial(self.check_piece, arrival.number, arrival.name, known, has_neighbours=has_neighbours)
            )
        return dict(zip(forms, runner.read(pieces, tasks)))

    def _combined(self, source: int, found: Sequence[Findings | InputError]) -> Findings | InputError:
        """A source's first fault, or else its pieces' rows with the lists at their edges made whole."""
        if faults := [each for each in found if isinstance(each, InputError)]:
            return faults[0]
        findings = Findings.of(each for each in found if isinstance(each, Findings))
        if findings.edges:
            rows = pa.concat_tables(findings.edges, promote_options="default")
            findings.events.append(SourceRows.of(self.job, shown_lists(shown_rows(rows)), source))
        return findings

    def check_piece(
        self, source: int, name: str, known: Conventions, table: pa.Table, has_neighbours: bool = False
    ) -> Findings:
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
        findings = Findings(checked.counts, evidence=checked.evidence)
        findings.note_rejections(self.job, checked.rejected, table[LINE].to_numpy(), source, name)
        if checked.counts.events:
            findings.earliest = checked.events["time"].to_numpy().min()
        if not len(checked.rows):
            return findings
        rows = self._with_origins(checked.rows, table, source)
        if has_neighbours and checked.counts.shown:
            places = checked.rows["index"].to_numpy()
            is_inside = (places >= _EDGE_ROWS) & (places < len(table) - _EDGE_ROWS)
            if (at_edge := (kinds_of(rows) == SHOWN) & ~is_inside).any():
                findings.edges.append(rows.filter(at_edge))
                rows = rows.filter(~at_edge)
        if len(rows):
            findings.events.append(SourceRows.of(self.job, rows, source))
        return findings

    def _with_origins(self, rows: pa.Table, piece: pa.Table, source: int) -> pa.Table:
        """Checked rows with the line, the source and any request of each, in the place of its `index`."""
        names, places = self.job.settings.events, rows["index"].to_numpy()
        origins = {"line": piece[LINE].to_numpy()[places], "source": np.full(len(rows), source, np.int32)}
        if REQUEST in piece.column_names and piece[REQUEST].null_count < len(piece):
            origins[REQUEST] = hash_texts(piece[REQUEST].fill_null(""))[places]
        elif names.basket and names.has_orders and source in self.feeds:
            # A topic tells of an order each time that it changes, so each message is a version.
            origins[REQUEST] = pa.array(origins["line"].astype(np.uint64), mask=order_keys(rows, names) == 0)
        return with_columns(rows.drop_columns("index"), **origins)


def _forms(
    evidence: Mapping[Arrival, Counter[str]], day_first: bool | None
) -> tuple[dict[Arrival, bool | None], bool | None]:
    """Whether each source is day-first: by its own dates, or else like the one before. Also the last's."""
    forms = {arrival: settled(each) for arrival, each in evidence.items()}
    if day_first is None:  # with no earlier file to settle the form, a later one may
        day_first = next((form for form in forms.values() if form is not None), None)
    for arrival, each in evidence.items():
        if not has_unambiguous_dates(each):
            forms[arrival] = day_first
        elif forms[arrival] is not None:
            day_first = forms[arrival]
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
        table = with_columns(table, file=files)
    return job.store.write_table("rejected", table)


def _ambiguous_dates(name: str, evidence: Counter[str]) -> InputError:
    """Nothing settles whether the day or the month comes first."""
    problem = "every date fits both day-first and month-first"
    if evidence["day_first"]:
        problem = f"{evidence['day_first']:,} dates are day-first and {evidence['month_first']:,} month-first"
    return InputError(f'{name}: {problem}. Set events.time_format, such as "%d/%m/%Y" or "%m/%d/%Y %H:%M".')

"""Checking the pieces of a log's sources, with one form of date for each source."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from streamrec.errors import InputError
from streamrec.features.hashing import hash_texts
from streamrec.pipelines.ingestion.duplicates import Batch, spans_of
from streamrec.pipelines.ingestion.faults import ambiguous_dates
from streamrec.pipelines.ingestion.ledger import State
from streamrec.pipelines.ingestion.new_sources import Arrival
from streamrec.pipelines.ingestion.tallies import Tally
from streamrec.pipelines.ingestion.tasks import Job, Runner
from streamrec.pipelines.reading.dialects import LINE
from streamrec.pipelines.reading.spills import spill
from streamrec.rows import check_events
from streamrec.rows.columns import REQUEST, Subject, column_at, header_of
from streamrec.rows.guests import ZERO, Conventions, is_stand_in
from streamrec.rows.times import settled, telling


@dataclass(frozen=True)
class Checker:
    """Checks the pieces of a log."""

    job: Job
    in_log: Sequence[Subject]
    forgotten: Mapping[int, int]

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
                faults.append(ambiguous_dates(arrival.name, evidence[k]))
            results.append(faults[0] if faults else Tally.of(each for each in own if isinstance(each, Tally)))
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
                )
            )
        return dict(zip(forms, runner.read(pieces, tasks)))

    def check_piece(self, source: int, name: str, known: Conventions, table: pa.Table) -> Tally:
        """Check some rows of the source with that number and name."""
        checked = check_events(
            table, self.job.settings, name, self.in_log, known.day_first, self.forgotten, known.zero_is_guest
        )
        tally, columns = Tally(checked.counts, evidence=checked.evidence), {"line": table[LINE].to_numpy()}
        tally.note_rejections(self.job, checked.rejected, columns["line"], source, name)
        columns["source"] = np.full(len(table), source, np.int32)
        if REQUEST in table.column_names and table[REQUEST].null_count < len(table):
            columns[REQUEST] = hash_texts(table[REQUEST].fill_null(""))

        def traced(rows: pa.Table) -> pa.Table:
            for column, values in columns.items():
                rows = rows.append_column(column, pa.array(values[rows["index"].to_numpy()]))
            return rows.drop_columns("index")

        if len(checked.events):
            events = traced(checked.events)
            tally.events = [Batch(spill(self.job.scratch, events), events.schema, source, spans_of(events))]
            tally.earliest = events["time"].to_numpy().min()
        if len(checked.unkept):
            tally.unkept = [spill(self.job.scratch, traced(checked.unkept))]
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


def as_table(rows: Any) -> pa.Table:
    """A piece's rows, which a cluster passes as a partition of a dataframe."""
    header = header_of(rows, "A piece")
    return pa.table({name: column_at(rows, place, name) for place, name in enumerate(header)})

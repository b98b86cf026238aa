"""From the arrivals of a log to its blocks, refusing a source whose rows show that something is wrong."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from math import inf

from streamrec.errors import InputError
from streamrec.pipelines.ingestion import faults, sources
from streamrec.pipelines.ingestion.checking import Checker, Findings
from streamrec.pipelines.ingestion.indexing import index_of
from streamrec.pipelines.ingestion.judging import Sifted, sift
from streamrec.pipelines.ingestion.ledger import Source
from streamrec.pipelines.ingestion.new_sources import Admission, Arrival
from streamrec.pipelines.ingestion.outcomes import write_outcomes
from streamrec.pipelines.ingestion.sort import Ordered, checked_events, order_events
from streamrec.pipelines.reading.spills import Spill
from streamrec.records import CANCELLATION, CORRECTION, DISMISSED
from streamrec.rows import Counts
from streamrec.rows.guests import Conventions, stand_ins
from streamrec.rows.times import has_unambiguous_dates
from streamrec.rows.versions import Spelling
from streamrec.storage.commits import FORMAT, Entry

FindingsBySource = dict[Arrival, Findings]
Faults = Mapping[Arrival, InputError | None]

_ZERO_NOTE = "User 0 stands for all guests in this log. If it is a real user, set events.guests = []."


@dataclass
class EventReader:
    """Adds events to the admission's report, after the `learned` log."""

    admission: Admission
    checker: Checker
    learned: Sequence[Entry]
    first_sequence: int

    def read(self, arrivals: Sequence[Arrival], recorded: list[Spill], kept: Findings) -> list[Spill]:
        """Returns the rows that it rejected. `recorded` lists are all new, and `kept` rows are checked."""
        job, runner, ledger = self.checker.job, self.admission.runner, self.admission.ledger
        by_source, known = self._checked(arrivals)
        total = Findings.of(by_source.values())
        log = self._less_cut_rows(list(by_source), known)
        unmarked = self.checker.marks.unmarked
        if ledger.state.format < FORMAT:
            ledger.upgrade(index_of(job, log), unmarked)
        continued = {arrival.number: arrival.continued for arrival in by_source}
        spelling = Spelling(stand_ins(job.settings.events, known.zero_is_guest), len(unmarked) > 0)
        sifted, ledger.index = sift(
            job, runner, total.events + kept.events, log, ledger.index, continued, spelling
        )
        checked = checked_events(job, sifted.events, [batch.schema for batch in total.events])
        ordered = order_events(job, runner, checked, self.first_sequence)
        strict = not (self.admission.following or any(arrival.is_feed for arrival in by_source))
        if strict and (fault := faults.oversized_baskets(ordered.counts, job.settings.events.max_rejected)):
            raise fault

        for arrival, findings in by_source.items():
            grown = _grown(
                arrival, findings, ordered.events[arrival.number], sifted.duplicates[arrival.number]
            )
            self.admission.record(arrival, grown)
        self._keep_conventions(known, total.evidence)
        tables = self.admission.report.tables
        for kind, refs in ordered.tables.items():
            tables[kind] += refs
        tables["outcomes"] = write_outcomes(job, runner, "outcomes", sifted.outcomes)
        tables["shown"] = write_outcomes(job, runner, "shown", sifted.lists + recorded)
        self._report(total, kept, sifted, ordered)
        return total.rejected + ordered.oversized

    def _checked(self, arrivals: Sequence[Arrival]) -> tuple[FindingsBySource, Conventions]:
        """What the checks found in the sources that are not refused, and the log's conventions after them."""
        results, known = self.checker.check_all(self.admission.runner, arrivals, self.admission.ledger.state)
        by_source = {arrival: each for arrival, each in zip(arrivals, results) if isinstance(each, Findings)}
        unreadable = {at: each for at, each in zip(arrivals, results) if isinstance(each, InputError)}
        self._drop(by_source, unreadable)
        self._drop(by_source, self._faults_of_rows(by_source))
        return by_source, known

    def _keep_conventions(self, known: Conventions, evidence: Counter[str]) -> None:
        state = self.admission.ledger.state
        if has_unambiguous_dates(evidence):
            state.day_first = known.day_first
        if state.zero_is_guest is None:
            state.zero_is_guest = known.zero_is_guest
            state.evidence = Counter(state.evidence) + evidence
            if known.zero_is_guest:
                self.admission.report.notes.append(_ZERO_NOTE)

    def _report(self, total: Findings, kept: Findings, sifted: Sifted, ordered: Ordered) -> None:
        report = self.admission.report
        if count := sifted.kinds[CANCELLATION]:
            report.notes.append(f"Took back {count:,} purchases that later rows have cancelled.")
        if count := sifted.kinds[CORRECTION]:
            report.notes.append(f"Corrected {count:,} lines by later rows, which count among the duplicates.")
        others = replace(total.counts, events=0, duplicates=sifted.duplicates.total())
        report.counts = ordered.counts + others + kept.counts + Counts(skips=sifted.skips)
        report.counts.keep_feedback(sifted.shown, sifted.kinds[DISMISSED])
        report.baskets = ordered.baskets
        report.examples = total.examples

    def _drop(self, by_source: FindingsBySource, found: Faults) -> None:
        """Refuse the sources with a fault. Their copies wait."""
        refused = {arrival: fault for arrival, fault in found.items() if fault}
        for arrival, fault in refused.items():
            self.admission.refuse(arrival, fault)
        for arrival in [at for at in by_source if at in refused or at.original in refused]:
            del by_source[arrival]

    def _faults_of_rows(self, by_source: FindingsBySource) -> Faults:
        names = self.checker.job.settings.events
        starts = [findings.earliest for findings in by_source.values() if not findings.doubt_about_times]
        earliest = min([inf, *starts, *(entry.ref.span[0] for entry in self.learned if entry.ref.span)])
        total, following = Findings.of(by_source.values()), self.admission.following
        is_first = all(entry.kind != "block" for entry in self.learned)
        found = {}
        for arrival, findings in by_source.items():
            if arrival.is_feed:
                continue
            name = arrival.name
            fault = faults.misread_times(name, findings, earliest)
            fault = fault or faults.too_many_rejected(name, findings, names.max_rejected, arrival.before)
            if is_first:
                fault = fault or faults.all_rejected(name, total)
            if is_first and not following:
                fault = fault or faults.none_kept(name, total.counts)
            # A log that is being followed, or has merely grown, may well bring no events. So may logins.
            if is_first or not (arrival.scan.starts or following or total.events):
                fault = fault or faults.all_unmapped(name, total.counts, names)
            found[arrival] = fault
        return found

    def _less_cut_rows(self, arrivals: Sequence[Arrival], known: Conventions) -> Sequence[Entry]:
        """The log without what was made of last lines that have since been completed."""
        job, report, log = self.checker.job, self.admission.report, self.learned
        for arrival in arrivals:
            if not (arrival.scan.cut and arrival.scan.pieces):
                continue
            cut = self.checker.check_piece(arrival.number, arrival.name, known, arrival.scan.cut.read())
            # A query's rows do not start with those that it gave before, so its name tells its sources.
            named = [n for n, source in self.admission.ledger.sources.items() if source.name == arrival.name]
            for batch in cut.events:
                log = sources.without_rows(
                    job, log, batch.rows.read(), arrival.continued or named, self.checker.in_log
                )
        if list(log) != list(self.learned):
            report.notes.append("Replaced a row that was learned before its line was complete.")
            report.corrected = sources.correction(job.store, self.learned, log)
        return log


def _grown(arrival: Arrival, findings: Findings, events: int, duplicates: int) -> Source:
    old = arrival.before
    return old._replace(
        fingerprint=arrival.scan.fingerprint or old.fingerprint,
        events=old.events + events,
        read=old.read + findings.counts.read,
        rejected=old.rejected + findings.counts.rejected,
        duplicates=old.duplicates + duplicates,
    )

"""From the arrivals of a log to its blocks, refusing a source whose rows show that something is wrong."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import inf

from streamrec.errors import InputError
from streamrec.pipelines.ingestion import faults
from streamrec.pipelines.ingestion.checking import Checker
from streamrec.pipelines.ingestion.ledger import Source
from streamrec.pipelines.ingestion.new_sources import Admission, Arrival
from streamrec.pipelines.ingestion.repeats import find_repeats
from streamrec.pipelines.ingestion.sort import Extent, Ordered, order_events
from streamrec.pipelines.ingestion.tallies import Tally
from streamrec.pipelines.reading.spills import Spill
from streamrec.rows import Counts
from streamrec.rows.times import telling
from streamrec.storage import Ref

Tallies = dict[Arrival, Tally]
Faults = Mapping[Arrival, InputError | None]


@dataclass
class EventReader:
    """Adds events to the admission's report, after the `learned` blocks."""

    admission: Admission
    checker: Checker
    learned: Sequence[Ref]
    first_sequence: int

    def read(self, arrivals: Sequence[Arrival]) -> list[Spill]:
        """Returns the rows that it rejected."""
        runner, ledger, report = self.admission.runner, self.admission.ledger, self.admission.report
        results, day_first = self.checker.check_all(runner, arrivals, ledger.state.day_first)
        tallies = {arrival: each for arrival, each in zip(arrivals, results) if isinstance(each, Tally)}
        self._drop(tallies, {at: each for at, each in zip(arrivals, results) if isinstance(each, InputError)})
        self._drop(tallies, self._faults_of_rows(tallies))
        while True:
            total = Tally.of(tallies.values())
            ordered = order_events(self.checker.job, runner, total.events, ledger.index, self.first_sequence)
            repeats, doubts = self._repeats(tallies, ordered)
            if not self._drop(tallies, self._faults_of_order(tallies, ordered, repeats)):
                break

        report.notes += doubts
        for arrival, tally in tallies.items():
            self.admission.record(arrival, _grown(arrival, tally, ordered.extents.get(arrival.number)))
        if telling(total.evidence):
            ledger.state.day_first = day_first
        ledger.index = ordered.index
        for kind, refs in ordered.tables.items():
            report.tables[kind] += refs
        report.counts = ordered.counts + Counts(0, 0, total.counts.rejections, total.counts.skips)
        report.baskets, report.examples = ordered.baskets, total.examples
        return total.rejected + ordered.oversized

    def _drop(self, tallies: Tallies, found: Faults) -> bool:
        """Refuse the sources with a fault, and say whether there were any. Those that rest on one wait."""
        refused = {arrival: fault for arrival, fault in found.items() if fault}
        for arrival, fault in refused.items():
            self.admission.refuse(arrival, fault)
        for arrival in [arrival for arrival in tallies if arrival.rests_on(refused)]:
            del tallies[arrival]
        return bool(refused)

    def _faults_of_rows(self, tallies: Tallies) -> Faults:
        names = self.checker.job.settings.events
        starts = [tally.earliest for tally in tallies.values() if not tally.serial]
        earliest = min([inf, *starts, *(ref.span[0] for ref in self.learned if ref.span)])
        judged = {arrival: tally for arrival, tally in tallies.items() if not arrival.is_feed}
        found = {
            arrival: faults.serial_days(arrival.name, tally, earliest)
            or faults.too_many_rejected(arrival.name, tally, names.max_rejected, arrival.before)
            for arrival, tally in judged.items()
        }
        # A log that is being followed, or has merely grown, may well bring only rows of no use.
        total = Tally.of(tallies.values())
        for arrival in judged:
            if not self.learned:
                found[arrival] = found[arrival] or faults.all_rejected(arrival.name, total)
            if not self.learned or not (arrival.scan.starts or self.admission.following):
                found[arrival] = found[arrival] or faults.all_unmapped(arrival.name, total.counts, names)
        return found

    def _faults_of_order(self, tallies: Tallies, ordered: Ordered, repeats: Faults) -> Faults:
        share = self.checker.job.settings.events.max_rejected
        strict = not (self.admission.following or any(arrival.is_feed for arrival in tallies))
        return {
            arrival: faults.rewritten(
                arrival.name, ordered.extents[arrival.number].earliest, arrival.replaces
            )
            or repeats.get(arrival)
            or (faults.oversized_baskets(ordered.counts, share) if strict else None)
            for arrival in _fresh(tallies, ordered)
        }

    def _repeats(self, tallies: Tallies, ordered: Ordered) -> tuple[Faults, list[str]]:
        """The sources that are second exports, and notes on those that may be."""
        job, runner = self.checker.job, self.admission.runner
        if job.settings.events.id:
            return {}, []
        numbered, sources = {arrival.number: arrival for arrival in tallies}, self.admission.ledger.sources
        samples = {at.number: tallies[at].probes for at in _fresh(tallies, ordered)}
        found = find_repeats(
            job.store, runner, samples, self.learned, ordered.tables.get("block", []), list(numbered)
        )
        refused, doubts = {}, []
        for number, (other, share, span, certain) in found.items():
            names = numbered[number].name, (numbered.get(other) or sources[other]).name
            if certain:
                refused[numbered[number]] = faults.repeated(*names, share, span)
            else:
                doubts.append(faults.perhaps_repeated(*names, span))
        return refused, doubts


def _fresh(tallies: Tallies, ordered: Ordered) -> list[Arrival]:
    """The files and dataframes that bring their first events."""
    return [at for at in tallies if at.number in ordered.extents and not (at.is_feed or at.before.read)]


def _grown(arrival: Arrival, tally: Tally, extent: Extent | None) -> Source:
    old = arrival.before
    times = [time for time in (old.latest, extent and extent.latest) if time is not None]
    return old._replace(
        fingerprint=arrival.scan.fingerprint or old.fingerprint,
        events=old.events + (extent.events if extent else 0),
        read=old.read + tally.counts.read,
        rejected=old.rejected + tally.counts.rejected,
        latest=max(times, default=None),
        last_rejected=tally.last_rejected,
    )

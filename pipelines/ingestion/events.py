"""From the arrivals of a log to its blocks, refusing a source whose rows show that something is wrong."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np

from streamrec.errors import InputError
from streamrec.pipelines.ingestion.arrivals import Admission, Arrival
from streamrec.pipelines.ingestion.checking import (
    Checker,
    Tally,
    rejection_error,
    serial_days,
    too_many_rejected,
)
from streamrec.pipelines.ingestion.ledger import Source
from streamrec.pipelines.ingestion.ordering import Extent, Ordered, order_events
from streamrec.pipelines.ingestion.repeats import find_repeats, repeats_error
from streamrec.pipelines.reading.spills import Spill
from streamrec.rows import Counts
from streamrec.rows.blocks import OVERSIZED
from streamrec.rows.events import UNMAPPED
from streamrec.storage import Ref

Checked = list[tuple[Arrival, Tally]]
Faults = Iterator[tuple[Arrival, InputError]]


@dataclass
class EventReader:
    """Adds events to the admission's report, after the `learned` blocks."""

    admission: Admission
    checker: Checker
    learned: Sequence[Ref]
    first_sequence: int

    def read(self, arrivals: Sequence[Arrival]) -> list[Spill]:
        """Returns the rows that it rejected."""
        admission, job = self.admission, self.checker.job
        ledger, report = admission.ledger, admission.report
        tallies, day_first = self.checker.check_all(admission.runner, arrivals, ledger.state.day_first)
        checked = [(arrival, tally) for arrival, tally in zip(arrivals, tallies) if isinstance(tally, Tally)]
        self._drop(
            checked, ((a, fault) for a, fault in zip(arrivals, tallies) if isinstance(fault, InputError))
        )
        self._drop(checked, self._faults_of_rows(checked))
        while True:
            total = Tally.of(tally for _, tally in checked)
            ordered = order_events(job, admission.runner, total.events, ledger.index, self.first_sequence)
            if not self._drop(checked, self._faults_of_order(checked, ordered)):
                break

        for arrival, tally in checked:
            admission.record(arrival, _grown(arrival, tally, ordered.extents.get(arrival.number)))
        if any(tally.evidence["day_first"] or tally.evidence["month_first"] for _, tally in checked):
            ledger.state.day_first = day_first
        ledger.index = ordered.index
        for kind, refs in ordered.tables.items():
            report.tables[kind] += refs
        report.counts = ordered.counts + Counts(0, 0, total.counts.rejections, total.counts.skips)
        report.baskets, report.examples = ordered.baskets, total.examples
        return total.rejected + ordered.oversized

    def _drop(self, checked: Checked, faults: Faults) -> bool:
        """Refuse the sources with a fault, and say whether there were any."""
        refused = set()
        for arrival, fault in list(faults):
            if arrival.number not in refused:
                self.admission.refuse(arrival, fault)
                refused.add(arrival.number)
        checked[:] = [pair for pair in checked if pair[0].number not in refused]
        return bool(refused)

    def _faults_of_rows(self, checked: Checked) -> Faults:
        names = self.checker.job.settings.events
        judged = [(arrival, tally) for arrival, tally in checked if not arrival.is_feed]
        starts = [
            tally.earliest for _, tally in checked if tally.evidence["serial"] <= 0.9 * tally.counts.read
        ]
        earliest = min([np.inf, *starts, *(ref.span[0] for ref in self.learned if ref.span)])
        for arrival, tally in judged:
            before = arrival.before
            fault = serial_days(arrival.name, tally, earliest)
            if fault := fault or too_many_rejected(
                arrival.name, tally, names.max_rejected, before.read, before.rejected
            ):
                yield arrival, fault

        # A log that is being followed, or has merely grown, may well bring a few rows of no use.
        fresh = [(arrival, tally) for arrival, tally in judged if not arrival.scan.starts or not self.learned]
        total = Tally.of(tally for _, tally in fresh)
        if any(tally.counts.events for _, tally in checked) or (self.learned and self._following):
            return
        unmapped = {reason: count for reason, count in total.counts.skips.most_common() if UNMAPPED in reason}
        for arrival, _ in fresh:
            if unmapped and sum(unmapped.values()) == total.counts.skipped:
                found = ", ".join(
                    f"{reason.partition(': ')[2]} ({count:,})" for reason, count in unmapped.items()
                )
                yield (
                    arrival,
                    InputError(
                        f"{arrival.name}: no row has a type in events.weights ({', '.join(names.weights)}). "
                        f"The column {names.type!r} holds {found}. Give weights to the types to learn."
                    ),
                )
            elif total.counts.rejected and not total.counts.skipped and not self.learned:
                yield arrival, rejection_error(f"{arrival.name}: every row was rejected", total)

    def _faults_of_order(self, checked: Checked, ordered: Ordered) -> Faults:
        job, sources = self.checker.job, self.admission.ledger.sources
        fresh = {a.number: (a, tally) for a, tally in checked if not a.is_feed and not a.before.read}
        if not job.settings.events.id:
            samples = {number: tally.samples for number, (_, tally) in fresh.items()}
            names = {arrival.number: arrival.name for arrival, _ in checked}
            new = ordered.tables.get("block", [])
            repeating = find_repeats(
                job.store, self.admission.runner, samples, self.learned, new, list(names)
            )
            for number, (share, other) in repeating.items():
                if not _is_rewritten(fresh[number][0], ordered):
                    yield (
                        fresh[number][0],
                        repeats_error(names[number], share, names.get(other) or sources[other].name),
                    )
        for number, (arrival, _) in fresh.items():
            if _is_rewritten(arrival, ordered):
                yield arrival, _rewritten_error(arrival, ordered.extents[number])
        oversized = ordered.counts.rejections[OVERSIZED]
        share = job.settings.events.max_rejected
        if (
            oversized > share * (oversized + ordered.counts.events)
            and len(fresh) == len(checked)
            and not self._following
        ):
            yield (
                checked[0][0],
                InputError(f"{oversized:,} rows are in a {OVERSIZED}. Nothing was committed."),
            )

    @property
    def _following(self) -> bool:
        return self.admission.request.settle is not None


def _is_rewritten(arrival: Arrival, ordered: Ordered) -> bool:
    """Whether a file has a learned name and other content, and is no rotated log that goes on in time."""
    extent, old = ordered.extents.get(arrival.number), arrival.replaces
    return bool(extent and old and old.latest is not None and extent.earliest < old.latest)


def _rewritten_error(arrival: Arrival, extent: Extent) -> InputError:
    assert arrival.replaces and arrival.replaces.latest is not None
    start, end = (
        f"{datetime.fromtimestamp(at / 1e6, UTC):%F %T}" for at in (extent.earliest, arrival.replaces.latest)
    )
    return InputError(
        f"{arrival.name} has changed since it was learned, and not just by growing: its events start at "
        f"{start}, and the learned ones reach {end}. Put only the new rows in a file with another name. For "
        "exports that repeat rows, set events.id. To replace what was learned, use `streamrec rollback` or a "
        "new store."
    )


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

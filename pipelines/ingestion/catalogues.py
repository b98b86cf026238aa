"""The tables of items and of users. One that has changed is learned again as a whole."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

from streamrec.errors import InputError
from streamrec.features.hashing import hash_texts
from streamrec.pipelines.ingestion.checking import as_table
from streamrec.pipelines.ingestion.faults import all_rejected, too_many_rejected
from streamrec.pipelines.ingestion.ingested import Ingested, reason_lines
from streamrec.pipelines.ingestion.ledger import Catalogue, Ledger
from streamrec.pipelines.ingestion.listing import set_aside_stamp
from streamrec.pipelines.ingestion.new_sources import Feed, scan_frame
from streamrec.pipelines.ingestion.posted import marked
from streamrec.pipelines.ingestion.tallies import Tally
from streamrec.pipelines.ingestion.tasks import Job, Runner
from streamrec.pipelines.reading.dialects import LINE
from streamrec.pipelines.reading.files import scan_file
from streamrec.pipelines.reading.paths import Place
from streamrec.pipelines.reading.pieces import Request, Scan, TablePiece
from streamrec.pipelines.reading.spills import Spill, spill
from streamrec.rows import check_profiles
from streamrec.rows.columns import Subject, wanted_columns
from streamrec.storage import Ref
from streamrec.storage.withdrawals import PROFILE_SOURCES

_PAUSE = 1  # seconds without a change, after which a followed file that looks whole is learned


@dataclass
class CatalogueReader:
    """Adds item rows or user rows to a report. Each method returns the rows that it rejected."""

    job: Job
    runner: Runner
    subject: Literal["items", "users"]
    ledger: Ledger
    report: Ingested
    forgotten: frozenset[int]

    def files(self, places: Sequence[Place], settle: float | None) -> list[Spill]:
        request = replace(self._request(), settle=settle)
        if young := [place.name for place in places if settle and place.younger_than(min(settle, _PAUSE))]:
            self.report.waiting += young
            return []
        try:
            scans = self.runner.run("scan", (partial(scan_file, place, request) for place in places))
            if unfinished := [place.name for place, scan in zip(places, scans) if scan.waiting]:
                self.report.waiting += unfinished
                return []
            for place, scan in zip(places, scans):
                if fault := scan.missing_key(request.wanted, place.name):
                    raise fault
            return self._learn(
                [place.name for place in places], scans, tuple(place.stamp for place in places)
            )
        except InputError as error:
            if settle is None:
                raise
            self.report.set_aside[places[0].name] = str(error)
            stamps = tuple(set_aside_stamp(place, error) for place in places)
            self.ledger.state.catalogues[self.subject] = self._learned._replace(stamps=stamps)
            return []

    def frame(self, frame: Any) -> list[Spill]:
        name = f"The dataframe of {self.subject}"
        return self._learn([name.lower()], [scan_frame(self.runner, frame, self._request(), name)], ())

    def feed(self, feed: Feed) -> list[Spill]:
        return self._add(
            [feed.name], [Scan([TablePiece(spill(self.job.scratch, feed.table), 1)])], posted=True
        )

    @property
    def _learned(self) -> Catalogue:
        return self.ledger.state.catalogues.get(self.subject, Catalogue())

    def _request(self) -> Request:
        settings = self.job.settings
        encoding = getattr(settings, self.subject).encoding or settings.events.encoding
        return Request(wanted_columns(settings, self.subject), encoding, self.job.scratch, self.job.sizes)

    def _learn(self, names: list[str], scans: list[Scan], stamps: tuple[str, ...]) -> list[Spill]:
        """A later file overrides an earlier one, so learn all from the first that changed."""
        contents, old = tuple(scan.fingerprint for scan in scans), self._learned.fingerprints
        same = next((k for k, new in enumerate(contents) if old[k : k + 1] != (new,)), len(contents))
        rejected = self._add(names[same:], scans[same:], posted=False)
        self.ledger.state.catalogues[self.subject] = Catalogue(stamps, contents)
        return rejected

    def _add(self, names: list[str], scans: list[Scan], posted: bool) -> list[Spill]:
        check = partial(
            _check, self.job, self.subject, self.forgotten if self.subject == "users" else frozenset()
        )
        tasks = [partial(check, name, posted) for name, scan in zip(names, scans) for _ in scan.pieces]
        found = []
        for result in self.runner.read([piece for scan in scans for piece in scan.pieces], tasks):
            if isinstance(result, InputError):
                raise result
            found.append(result)
        tally, name = Tally.of(tally for tally, _ in found), " and ".join(names[:3])
        share = self.job.settings.events.max_rejected
        if not posted and (fault := too_many_rejected(name, tally, share) or all_rejected(name, tally)):
            raise fault
        if tally.counts.rejected:
            self.report.notes += [
                f"Rejected rows of {self.subject}:",
                *reason_lines(tally.counts.rejections, tally.examples),
            ]
        self.report.tables[self.subject] += [ref for _, ref in found if ref.rows]
        return tally.rejected


def _check(
    job: Job, subject: Subject, forgotten: frozenset[int], name: str, posted: bool, rows: Any
) -> tuple[Tally, Ref]:
    table = as_table(rows)
    profiles, rejected, counts = check_profiles(table, job.settings, subject, name)
    if forgotten:
        profiles, rejected = (
            kept.filter([user not in forgotten for user in hash_texts(kept[key]).tolist()])
            if len(kept)
            else kept
            for kept, key in ((profiles, "id"), (rejected, "user"))
        )
    tally = Tally(counts)
    tally.note_rejections(job, rejected, table[LINE].to_numpy(), PROFILE_SOURCES[subject], name)
    return tally, job.store.write_table(subject, marked(profiles) if posted else profiles)

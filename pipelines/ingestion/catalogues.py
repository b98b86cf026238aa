"""The tables of items and of users. Of one that has changed, the rows that differ are learned."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from streamrec.errors import InputError
from streamrec.pipelines.ingestion import on_sale
from streamrec.pipelines.ingestion.catalogue_tasks import (
    check_changed,
    check_rows,
    read_pieces,
    write_changes,
)
from streamrec.pipelines.ingestion.checking import Findings
from streamrec.pipelines.ingestion.digests import (
    EVERY_BUCKET,
    FEWEST_DIGESTED,
    Buckets,
    differing,
    digests_of,
    distrust,
)
from streamrec.pipelines.ingestion.faults import all_rejected, too_many_rejected
from streamrec.pipelines.ingestion.ingested import Ingested, reason_lines
from streamrec.pipelines.ingestion.ledger import LearnedTable, Ledger
from streamrec.pipelines.ingestion.listing import set_aside_stamp
from streamrec.pipelines.ingestion.mismatches import mismatch
from streamrec.pipelines.ingestion.new_sources import Feed, scan_frame
from streamrec.pipelines.ingestion.posted import Row, as_posted, overlay
from streamrec.pipelines.ingestion.tasks import Job, Runner
from streamrec.pipelines.reading.files import scan_file
from streamrec.pipelines.reading.formats.dialects import LINE
from streamrec.pipelines.reading.paths import Place
from streamrec.pipelines.reading.pieces import ReadRequest, Scan
from streamrec.pipelines.reading.spills import Spill
from streamrec.rows.columns import Profiled, wanted_columns
from streamrec.rows.profiles import NAMED
from streamrec.storage import Damaged, Ref
from streamrec.storage.cleanup import find_damage

_PAUSE = 1  # seconds without a change, after which a followed file that looks whole is learned


@dataclass
class CatalogueReader:
    """Adds item rows or user rows to a report."""

    job: Job
    runner: Runner
    subject: Profiled
    ledger: Ledger
    report: Ingested
    forgotten: frozenset[int]
    earlier: Sequence[Ref]  # the log's tables of this subject
    anew: bool  # whether the new tables replace those
    settle: float | None  # as in `ingest`
    rejected: list[Spill] = field(default_factory=list)
    _posts: list[Row] = field(default_factory=list)
    # Of a complete catalogue that this run has read: its files, and the table that it would replace.
    _whole: Sequence[Place] = ()
    _replaced: LearnedTable = field(default_factory=LearnedTable)
    _changes_membership: bool = False
    _digests: np.ndarray | None = None  # of the table that this run has read

    def read_files(self, places: Sequence[Place]) -> None:
        request = replace(self._request(), settle=self.settle)
        if self.settle:
            pause = min(self.settle, _PAUSE)
            if young := [place.name for place in places if place.younger_than(pause)]:
                self.report.waiting += young
                return
        try:
            scans = self.runner.run("scan", (partial(scan_file, place, request) for place in places))
            if unfinished := [place.name for place, scan in zip(places, scans) if scan.waiting]:
                self.report.waiting += unfinished
                return
            for place, scan in zip(places, scans):
                if fault := scan.missing_key(request.wanted, place.name):
                    raise fault
            self._learn_files(places, scans)
        except InputError as error:
            if not self._is_following:
                raise
            self._set_aside(places, error, self._learned)

    def read_frame(self, frame: Any) -> None:
        name = f"The dataframe of {self.subject}"
        scans = [scan_frame(self.runner, frame, self._request(), name)]
        if not self._unchanged(scans):
            self._add([name.lower()], scans)
        self.ledger.state.catalogues[self.subject] = LearnedTable((), (scans[0].fingerprint,))

    def read_feed(self, feed: Feed) -> None:
        rows = feed.table.append_column(LINE, pa.array(np.arange(1, len(feed.table) + 1)))
        findings, profiles = check_rows(self.job, self.subject, self.forgotten, feed.name, rows, NAMED)
        self.report.has_new_ids = True
        self._posts += as_posted(profiles, profiles[NAMED].to_pylist(), self.job.settings, self.subject)
        self._note_rejections(findings)

    def finish(self, learned: Sequence[Ref]) -> None:
        """Judge a complete catalogue by the `learned` blocks and the new ones, and lay the posts over it."""
        tables, new_blocks = self.report.tables[self.subject], self.report.tables["block"]
        if self.subject == "items" and not self._must_be_complete and self._was_complete():
            tables.append(on_sale.write_incomplete(self.job.store, self.earlier))
        tables += self._overlay(tables)
        if self._must_be_complete:
            with suppress(Damaged):  # a block that nothing else needs must not hold up the run
                if self._whole and self._changes_membership:
                    self._judge([*learned, *new_blocks])
                elif new_blocks and not self._is_following and self._was_complete():
                    self._note_hidden(self._hidden(new_blocks), "Among the new events, ")
        if self._digests is not None and self.report.changed:
            digests = self.job.store.write_arrays("digests", {"digests": self._digests})
            self.ledger.digests[self.subject] = [digests]

    def _judge(self, blocks: Sequence[Ref]) -> None:
        """Refuse a catalogue that would hide most of the recent sales, or else say what it hides."""
        is_long = sum(ref.rows for ref in blocks) > on_sale.MOST_JUDGED
        # An update is judged by the latest events only, so that it need not read the whole of a long log.
        only_recent = self._is_following or (is_long and bool(self._standing))
        tables, hidden = self.report.tables["items"], self._hidden(blocks, only_recent)
        refusal = hidden.refusal(" and ".join(place.name for place in self._whole[:3]))
        if not refusal:
            self._note_hidden(hidden, "Among the latest events, " if only_recent else "")
            return
        refusal = mismatch(self.job.store, "items", [*self._standing, *tables], blocks) or refusal
        if not self._is_following:
            raise refusal
        self._set_aside(self._whole, refusal, self._replaced)
        tables[:] = self._overlay([])

    def _hidden(self, blocks: Sequence[Ref], only_recent: bool = False) -> on_sale.HiddenSales:
        tables = [*self._standing, *self.report.tables["items"]]
        task = partial(on_sale.hidden_sales, self.job.store, self.job.settings, tables, blocks, only_recent)
        return self.runner.run("compare", [task])[0]

    def _note_hidden(self, hidden: on_sale.HiddenSales, scope: str) -> None:
        if hidden.items:
            self.report.notes.insert(0, hidden.sentence(scope))

    def _overlay(self, tables: Sequence[Ref]) -> list[Ref]:
        """The table that lays what was posted over all other rows, those from the log's columns included."""
        store = self.job.store
        damaged = find_damage(store, self.earlier) if self.anew else {}  # reading anew is the remedy for that
        earlier = [ref for ref in self.earlier if ref not in damaged]
        return overlay(store, self.job.settings, self.subject, earlier, tables, self._posts, self.anew)

    def _set_aside(self, places: Sequence[Place], error: InputError, kept: LearnedTable) -> None:
        self.report.set_aside[places[0].name] = str(error)
        self._digests = None
        stamps = tuple(set_aside_stamp(place, error) for place in places)
        self.ledger.state.catalogues[self.subject] = kept._replace(stamps=stamps)

    def _was_complete(self) -> bool:
        with suppress(Damaged):
            return on_sale.is_complete(self.job.store, self._standing)
        return False

    @property
    def _must_be_complete(self) -> bool:
        """Whether these are items, and the settings say that their table is all that is on sale."""
        return self.subject == "items" and self.job.settings.items.is_whole_catalogue

    @property
    def _has_variants(self) -> bool:
        """A variant is checked beside its relatives, which any piece of its file may hold."""
        return self.subject == "items" and bool(self.job.settings.items.parent)

    @property
    def _is_following(self) -> bool:
        return self.settle is not None

    @property
    def _standing(self) -> Sequence[Ref]:
        """The earlier tables that stay in the log."""
        return () if self.anew else self.earlier

    @property
    def _learned(self) -> LearnedTable:
        return self.ledger.state.catalogues.get(self.subject, LearnedTable())

    def _request(self) -> ReadRequest:
        settings = self.job.settings
        encoding = getattr(settings, self.subject).encoding or settings.events.encoding
        return ReadRequest(wanted_columns(settings, self.subject), encoding, self.job.scratch, self.job.sizes)

    def _unchanged(self, scans: Sequence[Scan]) -> int:
        """How many of the scans, from the first on, have the content that was learned last."""
        old = self._learned.fingerprints
        return next((k for k, scan in enumerate(scans) if old[k : k + 1] != (scan.fingerprint,)), len(scans))

    def _learn_files(self, places: Sequence[Place], scans: list[Scan]) -> None:
        """A later file overrides an earlier one, so learn all from the first that changed."""
        names = [place.name for place in places]
        contents = tuple(scan.fingerprint for scan in scans)
        if not self._must_be_complete:
            if (first := self._unchanged(scans)) < len(scans):
                self._add(names[first:], scans[first:], whole=first == 0)
        elif contents != self._learned.fingerprints or not self._was_complete():
            self._add(names, scans, complete=True)
            self._whole, self._replaced = places, self._learned
        self.ledger.state.catalogues[self.subject] = LearnedTable(tuple(at.stamp for at in places), contents)

    def _add(self, names: list[str], scans: list[Scan], complete: bool = False, whole: bool = True) -> None:
        """Learn the rows that have changed, of the `whole` table or of its later files."""
        job, subject = self.job, self.subject
        groups = [
            (name, pieces)
            for name, scan in zip(names, scans)
            for pieces in ([scan.pieces] if self._has_variants else [[piece] for piece in scan.pieces])
            if pieces
        ]
        sizes = [sum(piece.size for piece in pieces) for _, pieces in groups]
        read = self.runner.run("read", [partial(read_pieces, job, subject, *each) for each in groups], sizes)
        count = sum(rows.rows for rows, _ in read)
        digests, changed = None, EVERY_BUCKET
        if whole and not self._has_variants and count >= FEWEST_DIGESTED:
            digests = digests_of([hashes for _, hashes in read], complete)
            changed = differing(digests, self._known_digests(complete))
        check = partial(check_changed, job, subject, self.forgotten, changed)
        checks = [partial(check, name, rows) for (name, _), (rows, _) in zip(groups, read)]
        found = self.runner.run("check", checks, sizes)

        findings = Findings.of(findings for findings, _, _ in found)
        findings.counts.events += count - findings.counts.read  # the unchanged rows were good
        self._refuse_if_bad(" and ".join(names[:3]), findings, complete)
        if findings.counts.events:
            self._write([rows for _, rows, _ in found], complete, changed)
        if digests is not None:
            for _, _, rejected in found:  # so that they are reported again
                distrust(digests, rejected)
            self._digests = digests
        self._note_rejections(findings)

    def _refuse_if_bad(self, name: str, findings: Findings, complete: bool) -> None:
        share = self.job.settings.events.max_rejected
        if fault := too_many_rejected(name, findings, share) or all_rejected(name, findings):
            raise fault
        if complete and not findings.counts.events:
            raise InputError(
                f"{name} has no items, and is probably cut short. The catalogue stays as it was. Export it "
                "again, or set items.complete = false."
            )

    def _write(self, spills: list[Spill], complete: bool, changed: Buckets) -> None:
        write = partial(write_changes, self.job, self.subject, spills, self._standing, complete, changed)
        (written,) = self.runner.run("compare", [write])
        self.report.tables[self.subject] += written.tables
        if written.tables:  # or else the log still says what the known digests stand for
            self.ledger.digests.pop(self.subject, None)
        self._changes_membership |= written.changes_membership or self._has_variants
        self.report.has_new_ids |= written.has_new_ids or self._has_variants

    def _known_digests(self, complete: bool) -> np.ndarray:
        """The digests of the table that was learned last, if they are of use."""
        refs = self.ledger.digests.get(self.subject, [])
        with suppress(Damaged):
            if refs and self._standing and (not complete or self._was_complete()):
                return self.job.store.read_arrays(refs[0])[0]["digests"]
        return np.zeros(0, np.uint64)

    def _note_rejections(self, findings: Findings) -> None:
        if findings.counts.rejected:
            self.report.notes += [
                f"Rejected rows of {self.subject}:",
                *reason_lines(findings.counts.rejections, findings.examples),
            ]
        self.rejected += findings.rejected

"""The tables of items and of users. Of one that has changed, the rows that differ are learned."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from streamrec.conditions import folded
from streamrec.errors import InputError
from streamrec.pipelines.ingestion.checking import Tally
from streamrec.pipelines.ingestion.faults import all_rejected, too_many_rejected
from streamrec.pipelines.ingestion.ingested import Ingested, reason_lines
from streamrec.pipelines.ingestion.ledger import Catalogue, Ledger
from streamrec.pipelines.ingestion.listing import set_aside_stamp
from streamrec.pipelines.ingestion.new_sources import Feed, scan_frame
from streamrec.pipelines.ingestion.posted import Row, as_posted, filed_rows, overlay
from streamrec.pipelines.ingestion.tasks import Job, Runner
from streamrec.pipelines.reading.files import scan_file
from streamrec.pipelines.reading.formats.dialects import LINE
from streamrec.pipelines.reading.paths import Place
from streamrec.pipelines.reading.pieces import Request, Scan
from streamrec.pipelines.reading.spills import Spill, gather, spill
from streamrec.records import GUEST
from streamrec.rows import check_profiles
from streamrec.rows.columns import Subject, wanted_columns
from streamrec.rows.erased import among, belonging_to
from streamrec.rows.profiles import NAMED, changed_profiles, merge_profiles
from streamrec.storage import Ref, Store
from streamrec.storage.cleanup import find_damage
from streamrec.storage.withdrawals import PROFILE_SOURCES

_PAUSE = 1  # seconds without a change, after which a followed file that looks whole is learned
_JUDGED_BLOCKS = 4
_FEW_IDS, _MANY_IDS = 3, 10  # that show an alteration; that show a wrong column
_ALTERATIONS: dict[str, Callable[[str], str]] = {
    "one of them has lost its leading zeros": lambda text: text.lstrip("0"),
    "their ids differ in case or Unicode form": folded,
}


@dataclass
class CatalogueReader:
    """Adds item rows or user rows to a report. Each method returns the rows that it rejected."""

    job: Job
    runner: Runner
    subject: Literal["items", "users"]
    ledger: Ledger
    report: Ingested
    forgotten: frozenset[int]
    earlier: Sequence[Ref]  # the log's tables of this subject
    anew: bool  # whether the new tables replace those
    _posts: list[Row] = field(default_factory=list)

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
        rows = feed.table.append_column(LINE, pa.array(np.arange(1, len(feed.table) + 1)))
        tally, profiles = _check(self.job, self.subject, self.forgotten, feed.name, rows, NAMED)
        self._posts += as_posted(profiles, profiles[NAMED].to_pylist(), self.job.settings, self.subject)
        return self._noted(tally)

    def finish(self) -> None:
        """Lay what was posted over all other rows, those from the log's columns included."""
        store, tables = self.job.store, self.report.tables[self.subject]
        damaged = find_damage(store, self.earlier) if self.anew else {}  # reading anew is the remedy for that
        earlier = [ref for ref in self.earlier if ref not in damaged]
        tables += overlay(store, self.job.settings, self.subject, earlier, tables, self._posts, self.anew)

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
        rejected = self._add(names[same:], scans[same:])
        self.ledger.state.catalogues[self.subject] = Catalogue(stamps, contents)
        return rejected

    def _add(self, names: list[str], scans: list[Scan]) -> list[Spill]:
        check = partial(_check_piece, self.job, self.subject, self.forgotten)
        tasks = [partial(check, name) for name, scan in zip(names, scans) for _ in scan.pieces]
        found = []
        for result in self.runner.read([piece for scan in scans for piece in scan.pieces], tasks):
            if isinstance(result, InputError):
                raise result
            found.append(result)
        tally, name = Tally.of(tally for tally, _ in found), " and ".join(names[:3])
        share = self.job.settings.events.max_rejected
        if fault := too_many_rejected(name, tally, share) or all_rejected(name, tally):
            raise fault
        if spills := [rows for _, rows in found if rows.rows]:
            write = partial(_write_changes, self.job, self.subject, spills, () if self.anew else self.earlier)
            self.report.tables[self.subject] += self.runner.run("compare", [write])[0]
        return self._noted(tally)

    def _noted(self, tally: Tally) -> list[Spill]:
        if tally.counts.rejected:
            self.report.notes += [
                f"Rejected rows of {self.subject}:",
                *reason_lines(tally.counts.rejections, tally.examples),
            ]
        return tally.rejected


def _check_piece(
    job: Job, subject: Subject, forgotten: frozenset[int], name: str, rows: pa.Table
) -> tuple[Tally, Spill]:
    tally, profiles = _check(job, subject, forgotten, name, rows)
    return tally, spill(job.scratch, profiles)


def _check(
    job: Job, subject: Subject, forgotten: frozenset[int], name: str, table: pa.Table, *carried: str
) -> tuple[Tally, pa.Table]:
    """The good rows as profiles, with the `carried` columns of the table beside them."""
    profiles, rejected, counts = check_profiles(table, job.settings, subject, name)
    good = np.delete(np.arange(len(table)), rejected["index"].to_numpy())
    for column in carried:
        profiles = profiles.append_column(column, table[column].take(good))
    if forgotten and subject == "users":
        profiles = profiles.filter(~among(profiles["id"], forgotten))
        rejected = rejected.filter(~belonging_to(rejected, forgotten))
    tally = Tally(counts)
    tally.note_rejections(job, rejected, table[LINE].to_numpy(), PROFILE_SOURCES[subject], name)
    return tally, profiles


def _write_changes(job: Job, subject: Subject, spills: list[Spill], earlier: Sequence[Ref]) -> list[Ref]:
    rows, size = gather(spills), job.sizes.block_rows
    if earlier:
        rows = changed_profiles(merge_profiles([rows]), merge_profiles(list(filed_rows(job.store, earlier))))
    return [job.store.write_table(subject, rows[start : start + size]) for start in range(0, len(rows), size)]


def mismatch(
    store: Store, subject: Subject, tables: Sequence[Ref], blocks: Sequence[Ref]
) -> InputError | None:
    """The error for a table whose ids miss those of the log's latest blocks, with the cause if it shows."""

    def distinct(refs: Sequence[Ref], name: str) -> set[str]:
        return {text for ref in refs for text in store.read_table(ref, [name])[name].unique().to_pylist()}

    key = subject.removesuffix("s")
    listed, logged = distinct(tables, "id"), distinct(blocks[-_JUDGED_BLOCKS:], key) - {GUEST}
    lacking, spare = sorted(logged - listed), sorted(listed - logged)
    problem = f"{len(lacking):,} of the log's {len(logged):,} {subject} are not in the table of {subject}"
    for cause, loosened in _ALTERATIONS.items() if len(lacking) >= _FEW_IDS else ():
        originals = {loosened(text): text for text in spare}
        pairs = [(text, originals[form]) for text in lacking if (form := loosened(text)) in originals]
        if len(pairs) >= max(_FEW_IDS, len(lacking) / 2):
            return InputError(
                f"{problem}, which has {pairs[0][1]!r} for {pairs[0][0]!r}: {cause}. Export both with "
                "the ids as text, and do not save them from a spreadsheet."
            )
    if subject == "items" and len(lacking) == len(logged) and min(len(logged), len(listed)) >= _MANY_IDS:
        return InputError(
            f"{problem}: the log has ids such as {lacking[0]!r}, and the table such as {spare[0]!r}. Set "
            f"{subject}.id to the column with the log's ids."
        )
    return None

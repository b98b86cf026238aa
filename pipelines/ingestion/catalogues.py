"""The tables of items and of users. Of one that has changed, the rows that differ are learned."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from streamrec.conditions import folded
from streamrec.errors import InputError
from streamrec.pipelines.ingestion import on_sale
from streamrec.pipelines.ingestion.checking import Tally
from streamrec.pipelines.ingestion.faults import all_rejected, too_many_rejected
from streamrec.pipelines.ingestion.ingested import Ingested, reason_lines
from streamrec.pipelines.ingestion.ledger import LearnedTable, Ledger
from streamrec.pipelines.ingestion.listing import set_aside_stamp
from streamrec.pipelines.ingestion.new_sources import Feed, scan_frame
from streamrec.pipelines.ingestion.posted import Row, as_posted, filed_rows, overlay
from streamrec.pipelines.ingestion.tasks import Job, Runner
from streamrec.pipelines.reading.files import scan_file
from streamrec.pipelines.reading.formats.dialects import LINE
from streamrec.pipelines.reading.paths import Place
from streamrec.pipelines.reading.pieces import Piece, ReadRequest, Scan
from streamrec.pipelines.reading.spills import Spill, gather, spill
from streamrec.records import COMPLETE, GUEST
from streamrec.rows import check_profiles
from streamrec.rows.columns import Subject, wanted_columns, whole
from streamrec.rows.erased import among, belonging_to
from streamrec.rows.profiles import NAMED, changed_profiles, merge_profiles
from streamrec.rows.values import as_texts
from streamrec.storage import Damaged, Ref, Store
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
    # Of a complete catalogue that this run has read: its files, and the table that it would replace.
    _whole: Sequence[Place] = ()
    _replaced: LearnedTable = field(default_factory=LearnedTable)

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
            return self._learn_files(places, scans)
        except InputError as error:
            if settle is None:
                raise
            self._set_aside(places, error, self._learned)
            return []

    def frame(self, frame: Any) -> list[Spill]:
        name = f"The dataframe of {self.subject}"
        scans = [scan_frame(self.runner, frame, self._request(), name)]
        rejected = [] if self._unchanged(scans) else self._add([name.lower()], scans)
        self.ledger.state.catalogues[self.subject] = LearnedTable((), (scans[0].fingerprint,))
        return rejected

    def feed(self, feed: Feed) -> list[Spill]:
        rows = feed.table.append_column(LINE, pa.array(np.arange(1, len(feed.table) + 1)))
        tally, profiles = _check(self.job, self.subject, self.forgotten, feed.name, rows, NAMED)
        self._posts += as_posted(profiles, profiles[NAMED].to_pylist(), self.job.settings, self.subject)
        return self._noted(tally)

    def finish(self, learned: Sequence[Ref], following: bool) -> None:
        """Judge a complete catalogue by the `learned` blocks and the new ones, and lay the posts over it."""
        tables, items = self.report.tables[self.subject], self.job.settings.items
        if self.subject == "items" and not items.is_whole_catalogue and self._was_complete():
            tables.append(on_sale.write_incomplete(self.job.store, self.earlier))
        tables += self._overlay(tables)
        if self.subject != "items" or not items.is_whole_catalogue:
            return
        with suppress(Damaged):  # a block that nothing else needs must not hold up the run
            if self._whole:
                self._judge([*learned, *self.report.tables["block"]], following)
            elif self.report.tables["block"] and not following and self._was_complete():
                self._note_hidden(self._hidden(self.report.tables["block"]), "Among the new events, ")

    def _judge(self, blocks: Sequence[Ref], following: bool) -> None:
        """Refuse a catalogue that would hide most of the recent sales, or else say what it hides."""
        tables, hidden = self.report.tables["items"], self._hidden(blocks, only_recent=following)
        refusal = hidden.refusal(" and ".join(place.name for place in self._whole[:3]))
        if not refusal:
            self._note_hidden(hidden, "Among the latest events, " if following else "")
            return
        refusal = mismatch(self.job.store, "items", [*self._standing, *tables], blocks) or refusal
        if not following:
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
        stamps = tuple(set_aside_stamp(place, error) for place in places)
        self.ledger.state.catalogues[self.subject] = kept._replace(stamps=stamps)

    def _was_complete(self) -> bool:
        with suppress(Damaged):
            return on_sale.is_complete(self.job.store, self._standing)
        return False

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

    def _learn_files(self, places: Sequence[Place], scans: list[Scan]) -> list[Spill]:
        """A later file overrides an earlier one, so learn all from the first that changed."""
        names, contents = [place.name for place in places], tuple(scan.fingerprint for scan in scans)
        if self.subject != "items" or not self.job.settings.items.is_whole_catalogue:
            first = self._unchanged(scans)
            rejected = self._add(names[first:], scans[first:])
        elif contents == self._learned.fingerprints and self._was_complete():
            rejected = []
        else:
            rejected = self._add(names, scans, complete=True)
            self._whole, self._replaced = places, self._learned
        self.ledger.state.catalogues[self.subject] = LearnedTable(tuple(at.stamp for at in places), contents)
        return rejected

    def _add(self, names: list[str], scans: list[Scan], complete: bool = False) -> list[Spill]:
        # A variant is judged beside its relatives, which any piece of its file may hold.
        together = self.subject == "items" and bool(self.job.settings.items.parent)
        tasks, sizes = [], []
        for name, scan in zip(names, scans):
            groups = [scan.pieces] if together else [[piece] for piece in scan.pieces]
            for pieces in filter(None, groups):
                tasks.append(partial(_check_pieces, self.job, self.subject, self.forgotten, name, pieces))
                sizes.append(sum(piece.size for piece in pieces))
        found = []
        for result in self.runner.attempt("check", tasks, sizes):
            if isinstance(result, InputError):
                raise result
            found.append(result)
        tally, name = Tally.of(tally for tally, _ in found), " and ".join(names[:3])
        share = self.job.settings.events.max_rejected
        if fault := too_many_rejected(name, tally, share) or all_rejected(name, tally):
            raise fault
        if spills := [rows for _, rows in found if rows.rows]:
            write = partial(_write_changes, self.job, self.subject, spills, self._standing, complete)
            self.report.tables[self.subject] += self.runner.run("compare", [write])[0]
        elif complete:
            raise InputError(
                f"{name} has no items, and is probably cut short. The catalogue stays as it was. Export it "
                "again, or set items.complete = false."
            )
        return self._noted(tally)

    def _noted(self, tally: Tally) -> list[Spill]:
        if tally.counts.rejected:
            self.report.notes += [
                f"Rejected rows of {self.subject}:",
                *reason_lines(tally.counts.rejections, tally.examples),
            ]
        return tally.rejected


def _check_pieces(
    job: Job, subject: Subject, forgotten: frozenset[int], name: str, pieces: Sequence[Piece]
) -> tuple[Tally, Spill]:
    tables = [piece.read() for piece in pieces]
    if any(table.schema != tables[0].schema for table in tables):  # JSON's numbers may turn into text
        tables = [
            pa.table(
                {key: rows[key] if key == LINE else as_texts(whole(rows[key])) for key in rows.schema.names}
            )
            for rows in tables
        ]
    tally, profiles = _check(
        job, subject, forgotten, name, pa.concat_tables(tables, promote_options="default")
    )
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


def _write_changes(
    job: Job, subject: Subject, spills: list[Spill], earlier: Sequence[Ref], complete: bool
) -> list[Ref]:
    """Store the rows that differ from the `earlier` tables, and which items a `complete` catalogue has."""
    store, size = job.store, job.sizes.block_rows
    given = rows = gather(spills)
    if earlier:
        rows = changed_profiles(merge_profiles([given]), merge_profiles(list(filed_rows(store, earlier))))
    elif complete:
        rows = rows.append_column(COMPLETE, pa.repeat(True, len(rows)))
    refs = [store.write_table(subject, rows[start : start + size]) for start in range(0, len(rows), size)]
    if complete and earlier:
        refs += on_sale.write_membership(store, [*earlier, *refs], given["id"].combine_chunks())
    return refs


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
    if len(lacking) < _FEW_IDS:
        return None
    for cause, loosened in _ALTERATIONS.items():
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

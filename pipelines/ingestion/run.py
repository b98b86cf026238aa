"""One ingestion: list the sources, choose where the work runs, and read what is new."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from functools import partial
from math import inf
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from streamrec.errors import InputError
from streamrec.pipelines.ingestion.catalogues import CatalogueReader
from streamrec.pipelines.ingestion.checking import Checker, write_rejections
from streamrec.pipelines.ingestion.events import EventReader
from streamrec.pipelines.ingestion.ingested import Ingested
from streamrec.pipelines.ingestion.ledger import PART, Ledger
from streamrec.pipelines.ingestion.listing import Listing
from streamrec.pipelines.ingestion.mismatches import mismatch
from streamrec.pipelines.ingestion.new_sources import Admission, Arrival, Feed, is_dask
from streamrec.pipelines.ingestion.recorded import kept_feedback, recorded_lists
from streamrec.pipelines.ingestion.sources import unmatched
from streamrec.pipelines.ingestion.tasks import Job, Progress, Runner
from streamrec.pipelines.reading.paths import Place
from streamrec.pipelines.reading.pieces import USUAL_SIZES, ReadRequest, Sizes
from streamrec.pipelines.reading.spills import Spill
from streamrec.rows.columns import PROFILED, Profiled, Subject, header_of, profiled_in_log, wanted_columns
from streamrec.rows.erased import Marks
from streamrec.settings import Settings
from streamrec.storage import Commit, Damaged, Ref, Store
from streamrec.storage.commits import Kind
from streamrec.storage.forgetting import marks_of
from streamrec.storage.log import is_dated
from streamrec.storage.stored_settings import has_other_feedback

if TYPE_CHECKING:
    from distributed import Client

_SMALL_BYTES = 8 * 2**20  # a batch of this size is done sooner than a cluster could be asked
_DIGESTED_SAVING = 16  # a table with digests counts for so much less, as only its changed rows are checked
_CELL_BYTES = 16  # of a dataframe's cell, as text
_PACKED_RATIO = 10  # the bytes of text that a byte of a file stands for, unless the file is _PLAIN
_SHORT_LOG = 5_000_000  # events, whose keys one process can hold while it looks for duplicates
_PLAIN = (".csv", ".tsv", ".txt", ".log", ".jsonl", ".ndjson", ".json")
_LATE_FEEDBACK_NOTE = (
    "events.shown and events.dismissed apply to the rows that are read from now on. To apply them to the "
    "earlier rows of your files too, run `streamrec fit CONFIG --rebuild`."
)


class EventsWouldBeLost(InputError):
    """The sources cannot be read again, as some are gone or have changed."""


class _Input(NamedTuple):
    """What one ingestion has to read."""

    places: Mapping[Subject, list[Place]]
    frames: Mapping[Subject, Any]
    feeds: Sequence[Feed]

    def has_table(self, subject: Subject) -> bool:
        """Whether files or a dataframe give rows of this subject."""
        return subject in self.frames or bool(self.places[subject])


def ingest(
    settings: Settings,
    store: Store,
    head: Commit,
    client: "Client | None",
    *,
    events: Any = None,
    items: Any = None,
    users: Any = None,
    feeds: Sequence[Feed] = (),
    scan: bool = True,
    reread: bool = False,
    settle: float | None = None,
    progress: Progress | None = None,
    sizes: Sizes = USUAL_SIZES,
    start: Callable[[], "Client"] | None = None,
) -> Ingested:
    """Write the records that the sources hold beyond `head`. A dataframe replaces its section's path.

    Without a client, all runs in this process, unless the job is large and `start` gives one.
    Without `scan`, no path is looked at.
    `reread` reads everything again, for a log that starts anew.
    `settle` is for following files: one may be half-written for so many seconds, a bad one is set
    aside, and a small batch runs in this process.
    """
    passed: dict[Subject, Any] = {"events": events, "items": items, "users": users}
    frames = {subject: frame for subject, frame in passed.items() if frame is not None}
    feeds = [feed for feed in feeds if len(feed.table)]
    following = settle is not None
    report = Ingested(part=head.part(PART))
    ledger = Ledger(store, head)
    if reread:
        ledger.clear(_marks(store, head, settings, reread).unmarked)
    elif head.version and has_other_feedback(head, settings):
        ledger.state.has_late_feedback = True
        report.notes.append(_LATE_FEEDBACK_NOTE)
        report.part = ledger.to_part()
    listing = Listing(settings, ledger, report, following=following, is_fed=bool(feeds))
    places = listing.changed_places(ignored=frames if scan else passed)
    if not (frames or feeds or reread or any(places.values())):
        return report

    new = _Input(places, frames, feeds)
    is_small = (client is None or following) and _new_bytes(ledger, new, following) < _SMALL_BYTES
    if start and (not is_small or head.totals.events > _SHORT_LOG):
        client, is_small = start(), False
    with nullcontext() if is_small else store.scratch() as scratch:
        _Ingestion(
            job=Job(settings, store, scratch, sizes),
            runner=Runner(None if is_small else client, progress),
            head=head,
            ledger=ledger,
            report=report,
            marks=_marks(store, head, settings, reread),
            reread=reread,
            settle=settle,
        ).read(new)
    if new.has_table("events") and not (head.version or report.counts.read or following):
        empty = ", ".join(place.name for place in places["events"][:5]) or "the dataframe of events"
        raise InputError(f"There are no rows in {empty}.")
    report.part = ledger.to_part(report.changed or reread)
    return report


@dataclass
class _Ingestion:
    """Reads items, users and events, and keeps the report and the ledger up to date as it goes."""

    job: Job
    runner: Runner
    head: Commit
    ledger: Ledger
    report: Ingested
    marks: Marks
    reread: bool
    settle: float | None

    def read(self, new: _Input) -> None:
        catalogues = [self._read_catalogue(subject, new) for subject in PROFILED]
        arrivals, rejected_events = self._read_events(new)
        for catalogue in catalogues:
            catalogue.finish(self._standing("block"))
        for subject in PROFILED:
            is_renewed = self.report.tables[subject] and new.has_table(subject)
            may_miss = not self.head.next_sequence or (is_renewed and not self.report.is_only_edits)
            if may_miss and subject in self.ledger.state.catalogues:
                self._check_ids(subject)
        rejected = [rows for catalogue in catalogues for rows in catalogue.rejected] + rejected_events
        names = {arrival.number: arrival.name for arrival in arrivals}
        self.report.tables["rejected"] = write_rejections(self.job, self.runner, rejected, names)

    def _standing(self, kind: Kind) -> list[Ref]:
        """The log's tables of a kind that the new ones will follow."""
        return [] if self.reread else self.head.tables(kind)

    def _read_catalogue(self, subject: Profiled, new: _Input) -> CatalogueReader:
        catalogue = CatalogueReader(
            self.job,
            self.runner,
            subject,
            self.ledger,
            self.report,
            forgotten=frozenset(self.marks.until),
            earlier=self.head.tables(subject),
            anew=self.reread,
            settle=self.settle,
        )
        if subject in new.frames:
            catalogue.read_frame(new.frames[subject])
        elif new.places[subject]:
            catalogue.read_files(new.places[subject])
        for feed in new.feeds:
            if feed.kind == subject:
                catalogue.read_feed(feed)
        return catalogue

    def _read_events(self, new: _Input) -> tuple[list[Arrival], list[Spill]]:
        """Returns the sources that had new rows, and the rows that were rejected."""
        job, head = self.job, self.head
        in_log = profiled_in_log(job.settings, self.ledger.state.catalogues)
        admission = self._admission(wanted_columns(job.settings, "events", in_log))
        if "events" in new.frames:
            arrivals = admission.frame(new.frames["events"])
        else:
            arrivals = admission.files(new.places["events"])
        arrivals += admission.feeds([feed for feed in new.feeds if feed.kind == "events"])

        learned = () if self.reread else head.log
        fed = {arrival.number for arrival in arrivals if arrival.is_feed}
        checker = Checker(job, in_log, self.marks, fed, is_dated(learned))
        reader = EventReader(admission, checker, learned, 0 if self.reread else head.next_sequence)
        recorded = recorded_lists(job, admission, new.feeds, self.marks)
        rejected = reader.read(arrivals, recorded, kept_feedback(job, admission, head.log))
        if missing := admission.missing():
            self._check_nothing_lost(missing)
        return arrivals, rejected

    def _admission(self, wanted: Mapping[str, str]) -> Admission:
        names = self.job.settings.events
        request = ReadRequest(
            wanted,
            names.encoding,
            self.job.scratch,
            self.job.sizes,
            settle=self.settle,
            header=names.columns,
            day_first=self.ledger.state.day_first,
        )
        former = Ledger(self.job.store, self.head) if self.reread else None
        # A status may change in this very run. Without one, only a log with outcomes can have changed lines.
        lines_change = bool(names.keep or (names.has_orders and self.head.entries("outcomes")))
        return Admission(self.runner, request, self.ledger, former, self.report, lines_change)

    def _check_ids(self, subject: Profiled) -> None:
        """Refuse a table of items or users whose ids miss the log's. A job that follows files only warns."""
        tables = self._standing(subject) + self.report.tables[subject]
        blocks = self._standing("block") + self.report.tables["block"]
        with suppress(Damaged):
            (fault,) = self.runner.attempt(
                "compare", [partial(mismatch, self.job.store, subject, tables, blocks)]
            )
            if fault and self.settle is None:
                raise fault
            if fault:
                self.report.notes.append(str(fault))

    def _check_nothing_lost(self, missing: Mapping[int, str]) -> None:
        """Refuse a reread that lacks events of the `missing` sources. Other content may have given them."""
        old, new = self.head.tables("block"), self.report.tables["block"]
        try:
            (numbers,) = self.runner.run(
                "compare", [partial(unmatched, self.job.store, old, new, [*missing])]
            )
        except Damaged:
            numbers = set(missing)
        if lost := list(dict.fromkeys(missing[number] for number in sorted(numbers))):
            shown = ", ".join(lost[:10]) + (f" and {len(lost) - 10:,} more" if len(lost) > 10 else "")
            raise EventsWouldBeLost(
                f"The sources must be read again, but events would be lost: {shown} cannot be read as "
                "before. Put the files back and pass the dataframes again, restore the old settings, or fit "
                "into a new store."
            )


def _new_bytes(ledger: Ledger, new: _Input, following: bool) -> float:
    """About how many bytes of text are new."""
    total: float = sum(feed.table.nbytes for feed in new.feeds)
    for subject, frame in new.frames.items():
        total += inf if is_dask(frame) else _CELL_BYTES * len(header_of(frame, f"`{subject}`")) * len(frame)
    for subject, places in new.places.items():
        total += sum(_new_bytes_at(ledger, subject, place, following) for place in places)
    return total


def _new_bytes_at(ledger: Ledger, subject: Subject, place: Place, following: bool) -> float:
    if place.size is None or (place.scan and not following):  # a query may join
        return inf
    if subject in ledger.digests and not following:
        return place.size / _DIGESTED_SAVING
    if not place.path.lower().endswith(_PLAIN):
        return _PACKED_RATIO * place.size
    read = ledger.sighting(place.name).size if following else 0  # a followed file is taken to have grown
    return place.size - read if place.size >= read else place.size


def _marks(store: Store, head: Commit, settings: Settings, reread: bool) -> Marks:
    """Whose rows are skipped as forgotten, and which visitors' ids stay as format 2 spelled them.

    Under other time settings the erased rows get other times, so then a user who has not returned loses all.
    """
    marks, now = marks_of(store, head), settings.events.model_dump(mode="json")
    if reread:  # the sources tell the two kinds of id apart, and the marks of forgotten users do not
        marks.unmarked = marks.unmarked[np.isin(marks.unmarked, np.array(list(marks.until), np.uint64))]
    if marks and any(now[key] != head.settings["events"][key] for key in ("time", "time_format", "timezone")):
        gone = set(marks.until)
        for ref in head.tables("block"):
            gone -= set(store.read_table(ref, ["user_hash"])["user_hash"].unique().to_pylist())
        marks.until |= dict.fromkeys(gone, 2**62)
    return marks

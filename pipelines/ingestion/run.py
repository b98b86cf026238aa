"""One ingestion: list the sources, choose where the work runs, and read what is new."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext, suppress
from functools import partial
from math import inf
from typing import TYPE_CHECKING, Any

import numpy as np

from streamrec.errors import InputError
from streamrec.pipelines.ingestion.catalogues import CatalogueReader
from streamrec.pipelines.ingestion.checking import Checker, write_rejections
from streamrec.pipelines.ingestion.events import EventReader
from streamrec.pipelines.ingestion.ingested import Ingested
from streamrec.pipelines.ingestion.ledger import PART, Ledger
from streamrec.pipelines.ingestion.listing import changed_places
from streamrec.pipelines.ingestion.mismatches import mismatch
from streamrec.pipelines.ingestion.new_sources import Admission, Feed, is_dask
from streamrec.pipelines.ingestion.recorded import kept_feedback, recorded_lists
from streamrec.pipelines.ingestion.sources import unmatched
from streamrec.pipelines.ingestion.tasks import Job, Progress, Runner
from streamrec.pipelines.reading.paths import Place
from streamrec.pipelines.reading.pieces import USUAL_SIZES, ReadRequest, Sizes
from streamrec.rows.columns import PROFILED, Subject, header_of, profiled_in_log, wanted_columns
from streamrec.rows.erased import Marks
from streamrec.settings import Settings
from streamrec.storage import Commit, Damaged, Ref, Store
from streamrec.storage.commits import Entry
from streamrec.storage.forgetting import marks_of
from streamrec.storage.log import is_dated
from streamrec.storage.stored_settings import has_other_feedback

if TYPE_CHECKING:
    from distributed import Client

_SMALL_BYTES = 8 * 2**20  # a batch of this size is done sooner than a cluster could be asked
_DIGESTED_SAVING = 16  # a table with digests counts for so much less, as only its changed rows are checked
_SHORT_LOG = 5_000_000  # events, whose keys one process can hold while it looks for duplicates
_PLAIN = (".csv", ".tsv", ".txt", ".log", ".jsonl", ".ndjson", ".json")
_LATE_FEEDBACK_NOTE = (
    "events.shown and events.dismissed apply to the rows that are read from now on. To apply them to the "
    "earlier rows of your files too, run `streamrec fit CONFIG --rebuild`."
)


class EventsWouldBeLost(InputError):
    """The sources cannot be read again, as some are gone or have changed."""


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
    report, ledger, former = Ingested(part=head.part(PART)), Ledger(store, head), None
    if reread:
        former = Ledger(store, head)
        ledger.clear(_marks(store, head, settings, reread).unmarked)
    elif head.version and has_other_feedback(head, settings):
        ledger.state.has_late_feedback = True
        report.notes.append(_LATE_FEEDBACK_NOTE)
        report.part = ledger.to_part()
    places = changed_places(
        settings, ledger, frames if scan else passed, settle is not None, bool(feeds), report
    )
    if not (frames or feeds or reread or any(places.values())):
        return report

    following = settle is not None
    small = (client is None or following) and _weight(ledger, places, frames, feeds, following) < _SMALL_BYTES
    if start and (not small or head.totals.events > _SHORT_LOG):
        client, small = start(), False
    runner, marks = Runner(None if small else client, progress), _marks(store, head, settings, reread)
    with nullcontext() if small else store.scratch() as scratch:
        job, rejected, catalogues = Job(settings, store, scratch, sizes), [], []
        for subject in PROFILED:
            earlier = [entry.ref for entry in head.entries(subject)]
            catalogue = CatalogueReader(
                job, runner, subject, ledger, report, frozenset(marks.until), earlier, reread
            )
            catalogues.append(catalogue)
            if subject in frames:
                rejected += catalogue.frame(frames[subject])
            elif places[subject]:
                rejected += catalogue.files(places[subject], settle)
            rejected += [rows for feed in feeds if feed.kind == subject for rows in catalogue.feed(feed)]

        in_log = profiled_in_log(settings, ledger.state.catalogues)
        wanted = wanted_columns(settings, "events", in_log)
        request = ReadRequest(
            wanted,
            settings.events.encoding,
            scratch,
            sizes,
            settle=settle,
            header=settings.events.columns,
            day_first=ledger.state.day_first,
        )
        # A status may change in this very run. Without one, only a log with outcomes can have changed lines.
        lines_change = bool(settings.events.keep or (settings.events.has_orders and head.entries("outcomes")))
        admission = Admission(runner, request, ledger, former, report, lines_change)
        arrivals = admission.files(places["events"]) if events is None else admission.frame(events)
        arrivals += admission.feeds([feed for feed in feeds if feed.kind == "events"])
        learned = () if reread else head.log
        fed = {arrival.number for arrival in arrivals if arrival.is_feed}
        checker = Checker(job, in_log, marks, fed, is_dated(learned))
        reader = EventReader(admission, checker, learned, 0 if reread else head.next_sequence)
        recorded = recorded_lists(job, admission, feeds, marks)
        rejected += reader.read(arrivals, recorded, kept_feedback(job, admission, head.log))
        if missing := admission.missing():
            _check_nothing_lost(runner, store, head, report, missing)
        for catalogue in catalogues:
            catalogue.finish([entry.ref for entry in learned if entry.kind == "block"], following)
        for subject in PROFILED:
            is_renewed = report.tables[subject] and (subject in frames or places[subject])
            if subject in ledger.state.catalogues and (
                not head.next_sequence or (is_renewed and not report.is_only_edits)
            ):
                tables = [*(entry.ref for entry in learned if entry.kind == subject), *report.tables[subject]]
                _check_ids(runner, store, subject, tables, learned, report, strict=settle is None)
        names = {arrival.number: arrival.name for arrival in arrivals}
        report.tables["rejected"] = write_rejections(job, runner, rejected, names)
    if not (head.version or report.counts.read or settle is not None) and (
        places["events"] or "events" in frames
    ):
        empty = ", ".join(place.name for place in places["events"][:5]) or "the dataframe of events"
        raise InputError(f"There are no rows in {empty}.")
    report.part = ledger.to_part(report.changed or reread)
    return report


def _check_ids(
    runner: Runner,
    store: Store,
    subject: Subject,
    tables: list[Ref],
    log: Sequence[Entry],
    report: Ingested,
    strict: bool,
) -> None:
    """Refuse a table of items or users whose ids miss the log's. A job that follows files only says so."""
    blocks = [*(entry.ref for entry in log if entry.kind == "block"), *report.tables["block"]]
    with suppress(Damaged):
        (fault,) = runner.attempt("compare", [partial(mismatch, store, subject, tables, blocks)])
        if fault and strict:
            raise fault
        report.notes += [str(fault)] if fault else []


def _check_nothing_lost(
    runner: Runner, store: Store, head: Commit, report: Ingested, missing: Mapping[int, str]
) -> None:
    """Refuse a reread that lacks events of the `missing` sources. Other content may have given them."""
    old = [entry.ref for entry in head.entries("block")]
    try:
        (numbers,) = runner.run(
            "compare", [partial(unmatched, store, old, report.tables["block"], [*missing])]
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


def _weight(
    ledger: Ledger,
    places: Mapping[Subject, list[Place]],
    frames: Mapping[Subject, Any],
    feeds: Sequence[Feed],
    following: bool,
) -> float:
    """About how many bytes of text are new. A file that is being followed is taken to have grown."""
    weight: float = sum(feed.table.nbytes for feed in feeds)
    for subject, frame in frames.items():
        weight += inf if is_dask(frame) else 16 * len(header_of(frame, f"`{subject}`")) * len(frame)
    for subject, place in ((subject, place) for subject, each in places.items() for place in each):
        if subject in ledger.digests and place.size is not None and not place.scan and not following:
            weight += place.size / _DIGESTED_SAVING
            continue
        size = inf if place.size is None or (place.scan and not following) else place.size  # a query may join
        read = ledger.sighting(place.name).size if following else 0
        weight += (
            (size - read if size >= read else size) if place.path.lower().endswith(_PLAIN) else 10 * size
        )
    return weight


def _marks(store: Store, head: Commit, settings: Settings, reread: bool) -> Marks:
    """Whose rows are skipped as forgotten, and which visitors' ids stay as format 2 spelled them.

    Under other time settings the erased rows get other times, so then a user who has not returned loses all.
    """
    marks, now = marks_of(store, head), settings.events.model_dump(mode="json")
    if reread:  # the sources tell the two kinds of id apart, and the marks of forgotten users do not
        marks.unmarked = marks.unmarked[np.isin(marks.unmarked, np.array(list(marks.until), np.uint64))]
    if marks and any(now[key] != head.settings["events"][key] for key in ("time", "time_format", "timezone")):
        gone = set(marks.until)
        for entry in head.entries("block"):
            gone -= set(store.read_table(entry.ref, ["user_hash"])["user_hash"].unique().to_pylist())
        marks.until |= dict.fromkeys(gone, 2**62)
    return marks

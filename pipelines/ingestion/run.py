"""One ingestion: list the sources, choose where the work runs, and read what is new."""

import os
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np
from distributed import Client

from streamrec.errors import InputError
from streamrec.pipelines.ingestion.arrivals import Admission, Feed, is_dask, is_new
from streamrec.pipelines.ingestion.catalogues import CatalogueReader
from streamrec.pipelines.ingestion.checking import Checker, write_rejections
from streamrec.pipelines.ingestion.events import EventReader
from streamrec.pipelines.ingestion.ingested import Ingested
from streamrec.pipelines.ingestion.ledger import PART, Catalogue, Ledger, Sighting
from streamrec.pipelines.ingestion.tasks import Job, Progress, Runner
from streamrec.pipelines.reading.pieces import Request, Sizes
from streamrec.pipelines.reading.places import Place, Unreachable, find_places, public_name
from streamrec.rows.columns import Subject, header_of, profiled_in_log, wanted_columns
from streamrec.settings import Settings
from streamrec.storage import Commit, Store
from streamrec.storage.forgetting import forgotten

_SMALL_BYTES = 8 * 2**20  # a batch of this size is done sooner than a cluster could be asked
_PLAIN = (".csv", ".tsv", ".txt", ".log", ".jsonl", ".ndjson", ".json")
_PROFILED: tuple[Subject, ...] = ("items", "users")


def ingest(
    settings: Settings,
    store: Store,
    head: Commit,
    client: Client | None,
    *,
    events: Any = None,
    items: Any = None,
    users: Any = None,
    feeds: Sequence[Feed] = (),
    reread: bool = False,
    settle: float | None = None,
    progress: Progress | None = None,
    sizes: Sizes = Sizes(),  # noqa: B008
) -> Ingested:
    """Write the records that the sources hold beyond `head`. A dataframe takes the place of its section's path.

    Without a client, all runs in this process. `reread` reads everything again, for a log that starts anew.
    `settle` is for following files: one may be half-written for so many seconds, a bad one is set
    aside, and a small batch runs in this process.
    """
    frames = {
        subject: frame
        for subject, frame in zip(("events", *_PROFILED), (events, items, users))
        if frame is not None
    }
    report, ledger, former = Ingested(part=head.part(PART)), Ledger(store, head), None
    if reread:
        former = Ledger(store, head)
        ledger.clear()
    places = _changed_places(settings, store, ledger, frames, settle, report, must_exist=not head.version)
    feeds = [feed for feed in feeds if len(feed.table)]
    if not (frames or feeds or reread or any(places.values())):
        return report

    small = (client is None or settle is not None) and _weight(ledger, places, frames, feeds) < _SMALL_BYTES
    runner = Runner(None if small else client, progress)
    erased = _erased(store, head, settings)
    with nullcontext() if small else store.scratch() as scratch:
        job, rejected = Job(settings, store, scratch, sizes), []
        in_log = profiled_in_log(
            settings, {*frames, *(s for s, c in ledger.state.catalogues.items() if not c.stamps)}
        )
        for subject in _PROFILED:
            reader = CatalogueReader(job, runner, subject, ledger, report, frozenset(erased))
            if subject in frames:
                rejected += reader.frame(frames[subject])
            elif places[subject]:
                rejected += reader.files(places[subject], settle)
            rejected += [rows for feed in feeds if feed.kind == subject for rows in reader.feed(feed)]

        wanted = wanted_columns(settings, "events", in_log)
        request = Request(wanted, settings.events.encoding, scratch, sizes, settle=settle)
        admission = Admission(runner, request, ledger, former, report)
        arrivals = admission.frame(events) if events is not None else []
        arrivals += admission.files(places["events"])
        admission.check_nothing_lost()
        arrivals += admission.feeds([feed for feed in feeds if feed.kind == "events"])
        learned = [] if reread else [entry.ref for entry in head.entries("block")]
        checker = Checker(job, in_log, erased)
        rejected += EventReader(admission, checker, learned, 0 if reread else head.next_sequence).read(
            arrivals
        )
        names = {arrival.number: arrival.name for arrival in arrivals}
        report.tables["rejected"] = write_rejections(job, runner, rejected, names)
    if not (head.version or report.changed or settle is not None) and (
        places["events"] or events is not None
    ):
        raise InputError(
            f"There are no rows in {', '.join(p.name for p in places['events'][:5]) or 'the dataframe'}."
        )
    report.part = ledger.to_part(report.changed or reread)
    return report


def _changed_places(
    settings: Settings,
    store: Store,
    ledger: Ledger,
    frames: Mapping[str, Any],
    settle: float | None,
    report: Ingested,
    must_exist: bool,
) -> dict[str, list[Place]]:
    """The log's files that may have changed, and all files of a catalogue in which one may have."""
    following, changed, tables = settle is not None, {}, set[str]()
    for subject in (*_PROFILED, "events"):
        found: dict[str, Place] = {}
        for path in () if subject in frames else getattr(settings, subject).path:
            try:
                places = find_places(path, store.location)
            except Unreachable as error:
                if not following:
                    raise
                report.set_aside[public_name(path)] = str(error)
                continue
            if not places and not following:
                missing = f"There is no file at {public_name(path)}. Check {subject}.path."
                if must_exist or (not any(mark in path for mark in "*?[") and not os.path.isdir(path)):
                    raise InputError(missing)
                report.notes.append(missing)
            # A catalogue may lie among the log's files.
            others = tables if subject == "events" and len(places) > 1 else ()
            found |= {place.name: place for place in places if place.name not in others}
        if subject == "events":
            seen = ledger.sightings
            changed[subject] = [
                p for name, p in found.items() if is_new(p, seen.get(name, Sighting()).stamp, following)
            ]
            continue
        tables |= found.keys()
        stamps = ledger.state.catalogues.get(subject, Catalogue()).stamps
        same = len(stamps) == len(found) and not any(
            is_new(*pair, following) for pair in zip(found.values(), stamps)
        )
        changed[subject] = [] if same else list(found.values())
    return changed


def _weight(
    ledger: Ledger, places: Mapping[str, list[Place]], frames: Mapping[str, Any], feeds: Sequence[Feed]
) -> float:
    """About how many bytes of text are new."""
    weight: float = sum(feed.table.nbytes for feed in feeds)
    for name, frame in frames.items():
        weight += np.inf if is_dask(frame) else 16 * len(header_of(frame, f"{name}=")) * len(frame)
    seen = ledger.sightings
    for place in (place for each in places.values() for place in each):
        size, read = np.inf if place.size is None else place.size, seen.get(place.name, Sighting()).size
        weight += (
            (size - read if size >= read else size) if place.path.lower().endswith(_PLAIN) else 10 * size
        )
    return weight


def _erased(store: Store, head: Commit, settings: Settings) -> dict[int, int]:
    """The time up to which each forgotten user's rows are skipped.

    Under other time settings the erased rows get other times, so then a user who has not returned loses all.
    """
    marks, now = forgotten(store, head), settings.events.model_dump(mode="json") if head.forgotten else {}
    if marks and any(now[key] != head.settings["events"][key] for key in ("time", "time_format", "timezone")):
        gone = set(marks)
        for entry in head.entries("block"):
            gone -= set(store.read_table(entry.ref, ["user_hash"])["user_hash"].unique().to_pylist())
        marks |= dict.fromkeys(gone, 2**62)
    return marks

"""What is new in a log's files, dataframes and feeds, judged by their content."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import pyarrow as pa

from streamrec.errors import InputError
from streamrec.pipelines.ingestion.ingested import Ingested
from streamrec.pipelines.ingestion.ledger import Ledger, Source
from streamrec.pipelines.ingestion.listing import set_aside_stamp
from streamrec.pipelines.ingestion.tasks import Runner
from streamrec.pipelines.reading.files import scan_file
from streamrec.pipelines.reading.fingerprints import Fingerprint
from streamrec.pipelines.reading.nesting import holder_of_items
from streamrec.pipelines.reading.paths import Place, siblings
from streamrec.pipelines.reading.pieces import Request, Scan, TablePiece
from streamrec.pipelines.reading.spills import spill
from streamrec.pipelines.reading.tables import parse_rows, scan_parsed
from streamrec.rows.columns import Subject, essential, header_of, require

_UNREAD = Source("")


class Feed(NamedTuple):
    """Rows that arrived by HTTP or Kafka, as `rows.table_of` gives them. The caller gives each only once."""

    name: str
    table: pa.Table
    kind: Subject = "events"


@dataclass(eq=False)
class Arrival:
    """A source's new rows."""

    name: str
    scan: Scan
    place: Place | None = None
    is_feed: bool = False
    number: int = -1
    before: Source = _UNREAD  # as the ledger has the source
    last_rejected: bool = False  # whether the row before these was
    replaces: Source | None = None  # the other content that was learned under its name
    base: "Arrival | None" = None  # the file of this run from which its first rows are read

    def rests_on(self, others: Iterable["Arrival"]) -> bool:
        """Whether it is one of the others, or is not whole without one of them."""
        return self in others or bool(self.base and self.base.rests_on(others))


def scan_frame(runner: Runner, frame: Any, request: Request, name: str) -> Scan:
    """Scan a pandas or Dask dataframe."""
    if is_dask(frame):
        found = runner.over("read", frame, partial(parse_rows, request=request, name=name))
        parts = [part for each in found for part in each]
    else:
        require(header_of(frame, name), request.wanted, name)
        parts = parse_rows(frame, request, name)
    return runner.run("scan", [partial(scan_parsed, parts, request)])[0]


def is_dask(frame: Any) -> bool:
    return hasattr(frame, "to_delayed") and hasattr(frame, "columns")


class Admission:
    """Finds the arrivals of one run, and keeps the ledger.

    For a reread, `former` is the ledger as it was, and `ledger` starts empty.
    """

    def __init__(
        self, runner: Runner, request: Request, ledger: Ledger, former: Ledger | None, report: Ingested
    ) -> None:
        self.runner, self.ledger, self.report = runner, ledger, report
        self.following = request.settle is not None
        self._former, self._known = former, former or ledger
        self._request = replace(request, known=self._known.known, resume=not former)
        self._covered: set[int] = set()  # the known sources whose content is still there

    def files(self, places: Sequence[Place]) -> list[Arrival]:
        scans = self.runner.attempt("scan", (partial(scan_file, place, self._request) for place in places))
        arrivals: list[Arrival] = []
        listed = {place.path for place in places}
        needed = self._needed_keys([scan for scan in scans if isinstance(scan, Scan) and scan.pieces])
        for place, scan in zip(places, scans):
            if fault := scan if isinstance(scan, InputError) else scan.missing_key(needed, place.name):
                self.refuse(Arrival(place.name, Scan(), place), fault)
            elif isinstance(scan, Scan):
                found = [*self._rotated_away(place, scan, listed), Arrival(place.name, scan, place)]
                arrivals += filter(self._admit, found)
        self._share_overlaps(arrivals)
        return arrivals

    def frame(self, frame: Any) -> list[Arrival]:
        scan = scan_frame(self.runner, frame, self._request, "The dataframe of events")
        arrival = Arrival("the dataframe", scan)
        if not self._admit(arrival):
            return []
        arrival.name = f"dataframe {arrival.number + 1}"
        return [arrival]

    def feeds(self, feeds: Sequence[Feed]) -> list[Arrival]:
        arrivals = []
        for name in dict.fromkeys(feed.name for feed in feeds):
            arrival = Arrival(name, Scan(), is_feed=True)
            self._number(arrival, self.ledger.sighting(name).source)
            line = arrival.before.read + 1
            for table in (feed.table for feed in feeds if feed.name == name):
                arrival.scan.pieces.append(TablePiece(spill(self._request.scratch, table), line))
                line += len(table)
            arrivals.append(arrival)
        return arrivals

    def refuse(self, arrival: Arrival, fault: InputError) -> None:
        """Fail on a bad source, or set it aside if it is one of the files that are being followed."""
        if not (self.following and arrival.place):
            raise fault
        self.report.set_aside[arrival.name] = str(fault)
        self.ledger.sight(arrival.name, stamp=set_aside_stamp(arrival.place, fault))

    def record(self, arrival: Arrival, source: Source | None) -> None:
        """Note that a source has been read. One without rows is not worth a number."""
        if source:
            self.ledger.sources[arrival.number] = source._replace(name=arrival.name)
        if source and (arrival.place or arrival.is_feed):
            self.ledger.sight(arrival.name, source=arrival.number)
        if arrival.place:
            stamp = "" if arrival.scan.waiting else arrival.place.stamp
            self.ledger.sight(arrival.name, stamp=stamp, size=arrival.place.size or 0)

    def check_nothing_lost(self) -> None:
        """Refuse a reread that lacks a source with committed events."""
        sources = self._former.sources.items() if self._former else ()
        if lost := [source.name for n, source in sources if source.events and n not in self._covered]:
            shown = ", ".join(lost[:10]) + (f" and {len(lost) - 10:,} more" if len(lost) > 10 else "")
            raise InputError(
                f"The sources must be read again, but events would be lost: {shown} cannot be read as "
                "before. Put the files back and pass the dataframes again, restore the old settings, or fit "
                "into a new store."
            )

    def _admit(self, arrival: Arrival) -> bool:
        """Relate a file or a dataframe to the known sources. False if it has nothing to read."""
        scan = arrival.scan
        if scan.waiting:
            self.report.waiting.append(arrival.name)
        if not scan.fingerprint:
            self.record(arrival, None)
            return False
        starts = self._known.having(scan.starts)
        if self._former and any(source.withdrawn for source in starts.values()):
            self.report.notes.append(f"Skipped {arrival.name}: a rollback withdrew it.")
            return False
        self._covered |= starts.keys()
        longest = {n: source for n, source in starts.items() if source.fingerprint == scan.continues}
        arrival.last_rejected = any(source.last_rejected for source in longest.values())
        named = self._known.sighting(arrival.name).source
        if named is not None and not starts and not self._former:
            arrival.replaces = self.ledger.sources[named]
        if not scan.pieces and named not in longest and not scan.waiting:
            self._note_copy(arrival, longest[min(longest)])
        # A copy is a source too, so that it is still known once its original has grown.
        if scan.pieces or arrival.place:
            self._number(arrival, named if named in longest else None)
        if arrival.place and not scan.pieces:
            copy = arrival.before._replace(fingerprint=scan.fingerprint, last_rejected=arrival.last_rejected)
            self.record(arrival, copy)
        return bool(scan.pieces)

    def _number(self, arrival: Arrival, number: int | None) -> None:
        arrival.number = self.ledger.new_number() if number is None else number
        arrival.before = self.ledger.sources.get(arrival.number, _UNREAD)

    def _note_copy(self, arrival: Arrival, original: Source) -> None:
        fate = ", which a rollback withdrew" if original.withdrawn else ""
        self.report.notes.append(f"Skipped {arrival.name}: a copy of {original.name}{fate}.")

    def _needed_keys(self, scans: Sequence[Scan]) -> dict[str, str]:
        """JSON objects may leave out keys. But one that none of a log's first files shows is misspelled."""
        wanted, first = self._request.wanted, self._former or not self.ledger.sources
        unseen = [key for key in wanted if first and all(key in scan.absent for scan in scans)]
        # A file of page views may list no item at all.
        needed = [key for key in essential(wanted) if not holder_of_items({key: wanted[key]})]
        return {key: wanted[key] for key in needed + unseen}

    def _rotated_away(self, place: Place, scan: Scan, listed: set[str]) -> list[Arrival]:
        """The unread end of a log that was renamed, such as to orders.csv.1, which the path may not match."""
        number = self.ledger.sighting(place.name).source
        if number is None or (old := self.ledger.sources[number].fingerprint) in scan.starts:
            return []
        # Once the new file has rows, the writer has left the old one.
        request = replace(self._request, settle=None) if scan.pieces else self._request
        others = [other for other in siblings(place) if other.path not in listed]
        rests = self.runner.attempt("scan", (partial(scan_file, other, request) for other in others))
        return [
            Arrival(other.name, rest, other)
            for other, rest in zip(others, rests)
            if isinstance(rest, Scan) and rest.pieces and old in rest.starts
        ]

    def _share_overlaps(self, arrivals: Sequence[Arrival]) -> None:
        """Where a file starts with all of another in this run, read only what it adds."""
        owners: dict[Fingerprint, Arrival] = {}
        by_head = defaultdict(list)
        for arrival in arrivals:
            if (owner := owners.setdefault(content := _content(arrival.scan), arrival)) is arrival:
                by_head[content.head].append(content)
            else:
                arrival.base, arrival.scan.pieces = owner, []
                self._note_copy(arrival, Source(owner.name))
        rescans = {}
        for content, arrival in owners.items():
            read = arrival.scan.continues.length if arrival.scan.continues and not self._former else 0
            alike = (other for head in arrival.scan.heads for other in by_head[head])
            if arrival.place and (
                shorter := [other for other in alike if read < other.length < content.length]
            ):
                request = replace(self._request, known=partial(_just, shorter), resume=True)
                rescans[arrival] = partial(scan_file, arrival.place, request)
        for arrival, rest in zip(rescans, self.runner.attempt("scan", rescans.values())):
            if isinstance(rest, Scan) and rest.continues and _content(rest) == _content(arrival.scan):
                arrival.base, arrival.scan = owners[rest.continues], rest


def _content(scan: Scan) -> Fingerprint:
    assert scan.fingerprint
    return scan.fingerprint._replace(open_row=0)


def _just(known: list[Fingerprint], heads: Iterable[str]) -> list[Fingerprint]:
    return known

"""What is new in a log's files, dataframes and feeds, judged by their content."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import inf
from typing import Any, Literal, NamedTuple

import pyarrow as pa

from streamrec.errors import InputError
from streamrec.pipelines.ingestion.ingested import Ingested
from streamrec.pipelines.ingestion.ledger import Ledger, Source
from streamrec.pipelines.ingestion.listing import set_aside_stamp, with_bookmark
from streamrec.pipelines.ingestion.tasks import Runner
from streamrec.pipelines.reading.files import scan_file
from streamrec.pipelines.reading.formats.fingerprints import Fingerprint
from streamrec.pipelines.reading.nesting import holder_of_items
from streamrec.pipelines.reading.paths import Place, find_places, siblings
from streamrec.pipelines.reading.pieces import ReadRequest, Scan, TablePiece
from streamrec.pipelines.reading.spills import spill
from streamrec.pipelines.reading.tables import parse_rows, scan_parsed
from streamrec.rows.columns import Subject, essential, header_of, require

_UNREAD = Source("")


class Feed(NamedTuple):
    """Rows that arrived by HTTP or Kafka, as `rows.table_of` gives them. The caller gives each only once.

    Those of the kind "shown" are recorded lists, as OUTCOMES.
    """

    name: str
    table: pa.Table
    kind: Subject | Literal["shown"] = "events"


@dataclass(eq=False)
class Arrival:
    """A source's new rows."""

    name: str
    scan: Scan
    place: Place | None = None
    is_feed: bool = False
    number: int = -1
    before: Source = _UNREAD  # as the ledger has the source
    continued: Collection[int] = ()  # the known sources that hold its earlier rows
    original: "Arrival | None" = None  # the file of this run that it is a copy of


def scan_frame(runner: Runner, frame: Any, request: ReadRequest, name: str) -> Scan:
    """Scan a pandas or Dask dataframe."""
    if is_dask(frame):
        found = runner.over("read", frame, partial(parse_rows, request=request, name=name))
        parts = [part for each in found for part in each]
    else:
        require(header_of(frame, name), request.wanted, name)
        parts = parse_rows(frame, request, name)
    return runner.run("scan", [partial(scan_parsed, parts, request)])[0]


def _nothing_known(heads: Iterable[str]) -> list[Fingerprint]:
    return []


def is_dask(frame: Any) -> bool:
    return hasattr(frame, "to_delayed") and hasattr(frame, "columns")


class Admission:
    """Finds the arrivals of one run, and keeps the ledger.

    For a reread, `former` is the ledger as it was, and `ledger` starts empty. `lines_change` says whether a
    row can be another version of an earlier one.
    """

    def __init__(
        self,
        runner: Runner,
        request: ReadRequest,
        ledger: Ledger,
        former: Ledger | None,
        report: Ingested,
        lines_change: bool,
    ) -> None:
        self._lines_change = lines_change
        self.runner, self.ledger, self.report = runner, ledger, report
        self.following = request.settle is not None
        self._former, self._known = former, former or ledger
        self._request = replace(request, known=self._known.known, resume=not former)
        self._request_for_all = replace(self._request, known=_nothing_known)
        self._covered: set[int] = set()  # the known sources whose content is still there

    def files(self, places: Sequence[Place]) -> list[Arrival]:
        sizes = (inf if place.size is None else place.size for place in places)
        scans = self.runner.attempt("scan", (partial(scan_file, at, self._request) for at in places), sizes)
        again = {
            k: partial(scan_file, place, self._request_for_all)
            for k, (place, scan) in enumerate(zip(places, scans))
            if isinstance(scan, Scan) and self._may_restore(scan, self.ledger.sighting(place.name).source)
        }
        for k, scan in zip(again, self.runner.attempt("scan", again.values())):
            scans[k] = scan
        arrivals: list[Arrival] = []
        listed = {place.path for place in places}
        needed = self._needed_keys([scan for scan in scans if isinstance(scan, Scan) and scan.pieces])
        for place, scan in zip(places, scans):
            if isinstance(scan, InputError):
                self.refuse(Arrival(place.name, Scan(), place), scan)
            elif fault := scan.missing_key(needed, place.name):
                self.refuse(Arrival(place.name, Scan(), place), fault)
            else:
                found = [*self._rotated_away(place, scan, listed), Arrival(place.name, scan, place)]
                arrivals += filter(self._admit, found)
        self._skip_copies(arrivals)
        return arrivals

    def frame(self, frame: Any) -> list[Arrival]:
        scan = scan_frame(self.runner, frame, self._request, "The dataframe of events")
        if self._may_restore(scan, self.ledger.state.next_number - 1):
            scan = scan_frame(self.runner, frame, self._request_for_all, "The dataframe of events")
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
            line, arrival.continued = arrival.before.read + 1, [arrival.number]
            for table in (feed.table for feed in feeds if feed.name == name):
                arrival.scan.pieces.append(TablePiece(spill(self._request.scratch, table), line))
                line += len(table)
            arrivals.append(arrival)
        return arrivals

    def feed_number(self, name: str) -> int:
        """The number of a feed whose rows need no reading."""
        if (number := self.ledger.sighting(name).source) is None:
            number = self.ledger.new_number()
            self.record(Arrival(name, Scan(), is_feed=True, number=number), Source(name))
        return number

    def lost(self) -> set[int]:
        """The sources whose content a reread has not found."""
        return set(self._former.sources if self._former else ()) - self._covered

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
            stamp = with_bookmark("" if arrival.scan.waiting else arrival.place.stamp, arrival.scan.bookmark)
            self.ledger.sight(arrival.name, stamp=stamp, size=arrival.place.size or 0)

    def missing(self) -> dict[int, str]:
        """The sources with committed events whose content a reread has not found."""
        sources = self._former.sources.items() if self._former else ()
        return {n: source.name for n, source in sources if source.events and n not in self._covered}

    def _may_restore(self, scan: Scan, latest: int | None) -> bool:
        """Whether a source that starts with known content must be read whole, in case its lines changed.

        An order that was paid, failed and is paid again gives its first export again. `latest` is the source
        that this one takes the place of. A mere copy under a new name is still skipped.
        """
        if not self._lines_change or self._former or not scan.starts or scan.cut:
            return False
        starts = self._known.having(scan.starts)
        if any(source.withdrawn for source in starts.values()):
            return False
        if latest in starts and starts[latest].fingerprint == scan.continues:
            return False
        return bool(scan.pieces) or latest is not None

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
        named = self._known.sighting(arrival.name).source  # the source that last had this name
        if scan.appended and named is not None:
            arrival.continued = [named]
        elif not self._former:
            arrival.continued = [*starts]
        if scan.cut and named not in longest and any(map(self._is_unchanged, longest.values())):
            scan.cut = None  # that row is whole in its own file, and this one merely starts alike
        if not scan.pieces and named not in longest and not scan.waiting:
            self._note_copy(arrival, longest[min(longest)])
        # A copy is a source too, so that it is still known once its original has grown.
        if scan.pieces or arrival.place:
            self._number(arrival, named if named in longest or scan.read_on else None)
        if arrival.place and not scan.pieces:
            self.record(arrival, arrival.before._replace(fingerprint=scan.fingerprint))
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

    def _is_unchanged(self, source: Source) -> bool:
        stamp = self.ledger.sighting(source.name).stamp
        return "://" not in source.name and [place.stamp for place in find_places(source.name)] == [stamp]

    def _skip_copies(self, arrivals: Sequence[Arrival]) -> None:
        originals: dict[Fingerprint, Arrival] = {}
        for arrival in arrivals:
            assert arrival.scan.fingerprint
            original = originals.setdefault(arrival.scan.fingerprint._replace(open_row=0), arrival)
            if original is not arrival:
                arrival.original, arrival.scan.pieces, arrival.scan.cut = original, [], None
                self._note_copy(arrival, Source(original.name))

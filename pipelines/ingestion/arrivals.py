"""What is new in a log's files, dataframes and feeds, judged by their content."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import pyarrow as pa

from streamrec.errors import InputError
from streamrec.pipelines.ingestion.ingested import Ingested
from streamrec.pipelines.ingestion.ledger import Ledger, Sighting, Source
from streamrec.pipelines.ingestion.listing import set_aside_stamp
from streamrec.pipelines.ingestion.tasks import Runner
from streamrec.pipelines.reading.files import scan_file
from streamrec.pipelines.reading.fingerprints import Fingerprint
from streamrec.pipelines.reading.pieces import Request, Scan, TablePiece
from streamrec.pipelines.reading.places import Place, siblings
from streamrec.pipelines.reading.spills import spill
from streamrec.pipelines.reading.tables import parse_rows, scan_parsed
from streamrec.rows.columns import Subject, essential, header_of, require

_UNREAD = Source("")


class Feed(NamedTuple):
    """Rows that arrived by HTTP or Kafka, as `rows.table_of` gives them. The caller gives each only once."""

    name: str
    table: pa.Table
    kind: Subject = "events"


@dataclass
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


@dataclass
class Admission:
    """Finds the arrivals of one run, and keeps the ledger.

    For a reread, `former` is the ledger as it was, and `ledger` starts empty.
    """

    runner: Runner
    request: Request
    ledger: Ledger
    former: Ledger | None
    report: Ingested

    def __post_init__(self) -> None:
        self.request = replace(self.request, known=(self.former or self.ledger).known, resume=not self.former)
        self._covered: set[int] = set()  # the former sources whose content is still there
        self._listed: set[str] = set()
        self._contents: dict[Fingerprint, str] = {}  # those of this run, with their names

    def files(self, places: Sequence[Place]) -> list[Arrival]:
        scans = self.runner.attempt("scan", (partial(scan_file, place, self.request) for place in places))
        arrivals, self._listed = [], {place.path for place in places}
        for place, scan in zip(places, scans):
            if isinstance(scan, InputError):
                self.refuse(Arrival(place.name, Scan(), place), scan)
            else:
                found = [*self._rotated_away(place, scan), Arrival(place.name, scan, place)]
                arrivals += [arrival for arrival in found if self._admit(arrival)]
        return self._without_overlaps(arrivals)

    def frame(self, frame: Any) -> list[Arrival]:
        arrival = Arrival("", scan_frame(self.runner, frame, self.request, "The dataframe of events"))
        return [arrival] if self._admit(arrival) else []

    def feeds(self, feeds: Sequence[Feed]) -> list[Arrival]:
        arrivals = []
        for name in dict.fromkeys(feed.name for feed in feeds):
            number = self.ledger.sightings.get(name, Sighting()).source
            number = self.ledger.new_number() if number is None else number
            before, scan = self.ledger.sources.get(number, Source(name)), Scan()
            line = before.read + 1
            for table in (feed.table for feed in feeds if feed.name == name):
                scan.pieces.append(TablePiece(spill(self.request.scratch, table), line))
                line += len(table)
            arrivals.append(Arrival(name, scan, is_feed=True, number=number, before=before))
        return arrivals

    def refuse(self, arrival: Arrival, error: InputError) -> None:
        """Fail on a bad source, or set it aside if it is one of the files that are being followed."""
        if self.request.settle is None or not arrival.place:
            raise error
        self.report.set_aside[arrival.name] = str(error)
        sighting = self.ledger.sightings.get(arrival.name, Sighting())
        self.ledger.sightings[arrival.name] = sighting._replace(stamp=set_aside_stamp(arrival.place, error))

    def record(self, arrival: Arrival, source: Source | None) -> None:
        """Note that a source has been read. One without rows is not worth a number."""
        sighting = self.ledger.sightings.get(arrival.name, Sighting())
        if source:
            self.ledger.sources[arrival.number] = source
            sighting = sighting._replace(source=arrival.number)
        if arrival.place:
            stamp = "" if arrival.scan.waiting else arrival.place.stamp
            sighting = sighting._replace(stamp=stamp, size=arrival.place.size or 0)
        if arrival.place or arrival.is_feed:
            self.ledger.sightings[arrival.name] = sighting

    def check_nothing_lost(self) -> None:
        """Refuse a reread that lacks a source with committed events."""
        sources = self.former.sources.items() if self.former else ()
        if lost := [
            source.name for number, source in sources if source.events and number not in self._covered
        ]:
            shown = ", ".join(lost[:10]) + (f" and {len(lost) - 10:,} more" if len(lost) > 10 else "")
            raise InputError(
                f"The sources must be read again, but events would be lost: {shown} cannot be read as "
                "before. Put the files back and pass the dataframes again, restore the old settings, or fit "
                "into a new store."
            )

    def _admit(self, arrival: Arrival) -> bool:
        """Give an arrival its number. False if it has nothing to read."""
        scan, known = arrival.scan, self.former or self.ledger
        if scan.waiting:
            self.report.waiting.append(arrival.name)
        if not scan.fingerprint:
            self.record(arrival, None)
            return False
        starts = {
            n: source
            for n, source in known.with_heads(scan.heads).items()
            if source.fingerprint in scan.starts
        }
        longest = {n: source for n, source in starts.items() if source.fingerprint == scan.continues}
        named = known.sightings.get(arrival.name, Sighting()).source
        withdrawn = any(source.withdrawn for source in starts.values())
        if self.former and withdrawn:
            self.report.notes.append(f"Skipped {arrival.name or 'the dataframe'}: a rollback withdrew it.")
            return False
        self._covered |= starts.keys()

        content = scan.fingerprint._replace(open_row=0)
        original = self._contents.get(content) or (not scan.pieces and next(iter(longest.values())).name)
        if named in longest:
            arrival.number = named
        elif self.former and longest and not original and not arrival.place:
            arrival.number = min(longest)
        elif arrival.place or not original:
            arrival.number = self.ledger.new_number()
        if named is not None and not starts and not self.former:
            arrival.replaces = known.sources[named]
        if original and named not in longest and not scan.waiting:
            fate = "a rollback withdrew" if withdrawn else "is learned"
            self.report.notes.append(
                f"Skipped {arrival.name or 'the dataframe'}: the same as {original}, which {fate}."
            )
        arrival.name = arrival.name or f"dataframe {arrival.number + 1}"
        arrival.before = self.ledger.sources.get(arrival.number, Source(arrival.name))
        arrival.last_rejected = any(source.last_rejected for source in longest.values())
        if original:
            copy = arrival.before._replace(fingerprint=scan.fingerprint, last_rejected=arrival.last_rejected)
            self.record(arrival, copy if arrival.place else None)
            return False
        self._contents[content] = arrival.name
        return self._has_keys(arrival)

    def _rotated_away(self, place: Place, scan: Scan) -> list[Arrival]:
        """The unread end of a log that was renamed, such as to orders.csv.1, which the path may not match."""
        number = self.ledger.sightings.get(place.name, Sighting()).source
        if number is None or (old := self.ledger.sources[number].fingerprint) in scan.starts:
            return []
        # Once the new file has rows, the writer has left the old one.
        request = replace(self.request, settle=None) if scan.pieces else self.request
        others = [other for other in siblings(place) if other.path not in self._listed]
        rests = self.runner.attempt("scan", (partial(scan_file, other, request) for other in others))
        return [
            Arrival(other.name, rest, other)
            for other, rest in zip(others, rests)
            if isinstance(rest, Scan) and rest.pieces and old in rest.starts
        ]

    def _has_keys(self, arrival: Arrival) -> bool:
        """JSON objects may leave out keys, so only a log's first files must show them all."""
        wanted = self.request.wanted if not self.ledger.sources else essential(self.request.wanted)
        try:
            require(
                arrival.scan.header,
                {key: wanted[key] for key in arrival.scan.absent if key in wanted},
                arrival.name,
            )
        except InputError as error:
            self.refuse(arrival, error)
            return False
        return True

    def _without_overlaps(self, arrivals: list[Arrival]) -> list[Arrival]:
        """Where a file starts with all of another in this run, read only what it adds."""
        by_head = defaultdict(list)
        for content in self._contents:
            by_head[content.head].append(content)
        longer, tasks = [], []
        for arrival in arrivals:
            scan = arrival.scan
            assert arrival.place and scan.fingerprint
            read = scan.continues.length if scan.continues and not self.former else 0
            others = [
                c for head in scan.heads for c in by_head[head] if read < c.length < scan.fingerprint.length
            ]
            if others:
                longer.append(arrival)
                request = replace(self.request, known=partial(_just, others), resume=True)
                tasks.append(partial(scan_file, arrival.place, request))
        for arrival, rest in zip(longer, self.runner.attempt("scan", tasks)):
            if isinstance(rest, Scan) and rest.starts and rest.fingerprint == arrival.scan.fingerprint:
                arrival.scan = rest
        return arrivals


def _just(known: list[Fingerprint], heads: Iterable[str]) -> list[Fingerprint]:
    return known

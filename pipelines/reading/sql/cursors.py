"""Reading on in a database from where the last commit stopped.

The highest value of a cursor is not enough for that: rows share values, and a transaction may commit long
after later ones. So a bookmark cuts the cursor's values into ranges, wider the older they are, and keeps the
number of rows in each. The database counts them again, and reading starts at the first range that differs,
or else at the last. What is read twice is dropped by the rule for repeats.

A count does not show that an order was cancelled or corrected while its cursor stayed as it was, nor that one
row left a range while a late one entered it. So each range also has a checksum of the cursor and of the
columns that tell of a line, which the database sums again too.
"""

import base64
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel

from streamrec.errors import InputError
from streamrec.pipelines.reading.batches import scan_rows
from streamrec.pipelines.reading.paths import Place
from streamrec.pipelines.reading.pieces import ReadRequest, Scan
from streamrec.pipelines.reading.sql.databases import Database, Session, source_column
from streamrec.pipelines.reading.tables import hashes_of, parse_rows
from streamrec.rows.lookups import counts_in

STEP = 256  # rows in a new range. The last has at least so many
_POLLED_ROWS = 8 * STEP  # a quick count covers the latest ranges, up to so many rows
_RECENT_ROWS = 100_000  # before these, a range that has only lost rows is not read again
_HASHED_ROWS = 16 * STEP  # the last range's rows are known by their hashes, up to so many

_CURSOR, _CHECKSUM = "streamrec_cursor", "streamrec_checksum"  # columns that are read beside the wanted ones


class Bookmark(BaseModel):
    """What was read. The last range lies after all `bounds`, and also holds the rows without a cursor."""

    source: int = 0  # a checksum of the address, the query and its columns, for which alone it holds
    bounds: list[str] = []  # in SQL; each ends a range, and is not in it
    counts: list[int] = []  # the rows of those ranges
    checksums: list[int] = []  # of those ranges
    hashes: str = ""  # of the last range's rows, in Base64


class RangeCheck(NamedTuple):
    """What the database now says of a bookmark's ranges."""

    stamp: str  # changes when there is something to read
    standing: Bookmark  # the ranges that need not be read again
    rows: int  # that follow those


class _RangeEnd(NamedTuple):
    """Where a range ends, with the totals of all rows before that."""

    rows: int
    checksum: int
    bound: str


@dataclass(frozen=True)
class Cursor:
    """A database's query with a column whose values rise as rows are added, and perhaps as they change."""

    database: Database
    column: str
    watched: tuple[tuple[str, str], ...] = ()  # the columns whose change corrects a line, with their settings
    fixed: bool = False  # the column is an event's id, basket or time, which stays when the row changes

    def recount(self, bookmark: str, whole: bool) -> RangeCheck:
        """Count the ranges: the `whole` table in one pass, or only the latest through the cursor's index."""
        known = self._parsed(bookmark)
        counts, checksums = [*known.counts, 0], [*known.checksums, 0]
        first = 0
        while not whole and sum(known.counts[first:]) > _POLLED_ROWS:
            first += 1
        with self.database.session() as session:
            column = source_column(self._field(session))
            cases = [f"when {column} < {bound} then {at}" for at, bound in enumerate(known.bounds)][first:]
            totals = ["count(*)", f"sum({self._checksum(session)})"]
            where, last = _from_bound(column, known.bounds[:first]), len(known.bounds)
            if cases:
                place = f"case {' '.join(cases)} else {last} end"
                found = session.select([place, *totals], f"{where} group by 1")
            else:
                found = session.select([str(last), *totals], where)
            # PostgreSQL has no max() of a UUID.
            top = session.select([column], f"where {column} is not null order by {column} desc limit 1")
        for at in range(first, len(counts)):
            counts[at] = checksums[at] = 0
        for at, count, checksum in found:
            if int(count):
                counts[int(at)], checksums[int(at)] = int(count), int(checksum)

        kept = self._unchanged_ranges(known, counts, checksums)
        standing = Bookmark(bounds=known.bounds[:kept], counts=counts[:kept], checksums=checksums[:kept])
        stamp = f"{sum(counts)} {sum(checksums)} {top}"
        if kept == len(known.bounds):
            standing.hashes = known.hashes
        else:
            stamp += f" {counts}"
        return RangeCheck(stamp, standing, sum(counts[kept:]))

    def scan(self, standing: Bookmark, place: Place, request: ReadRequest) -> Scan:
        """Read the rows that follow some ranges."""
        with self.database.session() as session:
            field = self._field(session)
            extra = {
                _CURSOR: session.cursor_value(field),
                _CHECKSUM: f"cast({self._checksum(session)} as varchar)",
            }
            column = source_column(field)
            rows = session.rows(request, extra, f"{_from_bound(column, standing.bounds)} order by {column}")
            cutter = _RangeCutter(session, standing)
            if place.bookmark:  # rows that are read on continue no known content, however alike they start
                request = replace(request, known=None)
            scan = scan_rows(cutter.unseen(rows), request, place.name)
        scan.read_on = bool(place.bookmark)
        scan.bookmark = cutter.bookmark().model_copy(update={"source": self._source}).model_dump_json()
        return scan

    def _unchanged_ranges(self, known: Bookmark, counts: list[int], checksums: list[int]) -> int:
        """How many ranges, from the oldest on, need not be read again."""
        for at, count in enumerate(known.counts):
            if counts[at] < count:
                # A row that left may hide a late one, which is likely only in a recent range. It may also
                # hide a correction, unless changed rows move to the end, as they do with a time of update.
                recent = sum(counts[at + 1 :]) < _RECENT_ROWS
                moves = not (self.fixed or known.bounds[at].isdigit())
                changed = recent or (bool(self.watched) and not moves)
            else:
                changed = counts[at] > count or checksums[at] != known.checksums[at]
            if changed:
                return at
        return len(known.counts)

    def _parsed(self, bookmark: str) -> Bookmark:
        known = Bookmark.model_validate_json(bookmark if bookmark.startswith("{") else "{}")
        if known.source != self._source:
            return Bookmark()
        known.checksums = known.checksums or [0] * len(known.counts)  # format 2 had none
        return known

    @property
    def _source(self) -> int:
        parts = (self.database.address, self.database.text, self.column, *self.watched)
        return zlib.crc32(repr(parts).encode())

    def _field(self, session: Session) -> pa.Field:
        return session.field(self.column, self.database.name.replace("query", "cursor"))

    def _checksum(self, session: Session) -> str:
        """SQL for a row's share of its range's checksum."""
        fields = [self._field(session), *(session.field(name, setting) for name, setting in self.watched)]
        checksum = session.checksum(fields)
        if not checksum and self.fixed and any(setting == "events.keep" for _, setting in self.watched):
            raise InputError(
                f"The cursor {self.column!r} stays as it is when an order is cancelled, so events.keep would "
                f"miss that in {session.engine}. Set events.cursor to the time of a row's last change."
            )
        return checksum or "0"


def _from_bound(column: str, bounds: list[str]) -> str:
    """The WHERE clause for the rows that follow the ranges with these bounds."""
    return f"where {column} >= {bounds[-1]} or {column} is null" if bounds else ""


class _RangeCutter:
    """Cuts rows into ranges as they pass in the cursor's order."""

    def __init__(self, session: Session, standing: Bookmark) -> None:
        self._session = session
        self._known = np.frombuffer(base64.b64decode(standing.hashes), "<u8")
        totals = zip(accumulate(standing.counts), accumulate(standing.checksums), standing.bounds)
        self._standing = [_RangeEnd(*each) for each in totals]
        self._new: list[_RangeEnd] = []
        # The totals of the rows so far that have a cursor, and the last one's value.
        self._rows, self._checksum = sum(standing.counts), sum(standing.checksums)
        self._last_value = pa.nulls(1)
        self._next_cut = self._rows + STEP
        # The hashes of the latest rows with a cursor, and of those without.
        self._latest, self._cursorless = np.empty(0, np.uint64), np.empty(0, np.uint64)

    def unseen(self, tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
        """The rows, less those that the last range already had."""
        held: list[tuple[pa.Table, np.ndarray]] = []
        for table in tables:
            values = table[_CURSOR].combine_chunks()
            checksums = table[_CHECKSUM].cast(pa.int64()).to_numpy()
            table = table.drop_columns([_CURSOR, _CHECKSUM])
            parts = parse_rows(table, ReadRequest(dict.fromkeys(table.column_names, "")), "")
            hashes = hashes_of(parts)
            self._add(values, checksums, hashes)
            alike = np.isin(hashes, self._known)
            held.append((table.filter(alike), hashes[alike]))
            yield table.filter(~alike)
        if held:
            # Where a known row has gained a copy, send them all again, so that deduplication counts them.
            hashes = np.concatenate([hashes for _, hashes in held])
            distinct, places, counts = np.unique(hashes, return_inverse=True, return_counts=True)
            more = counts > counts_in(np.sort(self._known), distinct)
            yield pa.concat_tables([table for table, _ in held]).filter(more[places])

    def bookmark(self) -> Bookmark:
        """The standing ranges and the new ones. Neighbours merge once twice their rows follow them."""
        ends = self._standing + [end for end in self._new if self._rows - end.rows >= STEP]
        kept = [_RangeEnd(0, 0, "")]
        for end, following in pairwise(ends):
            if 2 * (following.rows - kept[-1].rows) > self._rows - following.rows:
                kept.append(end)
        kept += ends[-1:]
        bookmark = Bookmark(
            bounds=[end.bound for end in kept[1:]],
            counts=[end.rows - start.rows for start, end in pairwise(kept)],
            checksums=[end.checksum - start.checksum for start, end in pairwise(kept)],
        )
        tail = self._rows - kept[-1].rows
        if tail + len(self._cursorless) <= _HASHED_ROWS:
            hashes = np.append(self._latest[len(self._latest) - tail :], self._cursorless)
            bookmark.hashes = base64.b64encode(hashes.astype("<u8").tobytes()).decode()
        return bookmark

    def _add(self, values: pa.Array, checksums: np.ndarray, hashes: np.ndarray) -> None:
        """Count the next rows, and end a range every STEP rows or so, where the cursor's value changes."""
        given = values.is_valid().to_numpy(zero_copy_only=False)
        self._cursorless = np.append(self._cursorless, hashes[~given])[-_HASHED_ROWS - 1 :]
        self._latest = np.append(self._latest, hashes[given])[-_HASHED_ROWS:]
        values = values.drop_null()
        if not len(values):
            return
        before = self._checksum + np.append(0, checksums[given].cumsum())
        previous = pa.concat_arrays([self._last_value.cast(values.type), values[:-1]])
        changes = np.flatnonzero(pc.not_equal(values, previous).fill_null(False))
        while (at := np.searchsorted(changes, self._next_cut - self._rows)) < len(changes):
            row = int(changes[at])
            bound = self._session.bound(values[row].as_py())
            self._new.append(_RangeEnd(self._rows + row, int(before[row]), bound))
            self._next_cut = self._rows + row + STEP
        self._rows += len(values)
        self._checksum, self._last_value = int(before[-1]), values[-1:]

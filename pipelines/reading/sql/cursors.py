"""Reading on in a database from where the last commit stopped.

The highest value of a cursor is not enough for that: rows share values, and a transaction may commit long
after later ones. So a bookmark cuts the cursor's values into ranges, wider the older they are, and keeps the
number of rows in each. The database counts them again, and reading starts at the first range that differs,
or else at the last. What is read twice is dropped by the rule for repeats.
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

from streamrec.pipelines.reading.batches import scan_rows
from streamrec.pipelines.reading.paths import Place
from streamrec.pipelines.reading.pieces import Request, Scan
from streamrec.pipelines.reading.sql.databases import CURSOR, Database, Session
from streamrec.pipelines.reading.tables import parse_rows

STEP = 256  # rows in a new range. The last has at least so many
_RECENT_ROWS = 100_000  # before these, a range that has only lost rows is not read again
_HASHED_ROWS = 16 * STEP  # the last range's rows are known by their hashes, up to so many


class Bookmark(BaseModel):
    """What was read. The last range lies after all `bounds`, and also holds the rows without a cursor."""

    source: int = 0  # a checksum of the address, the query and the cursor, for which alone it holds
    bounds: list[str] = []  # in SQL; each ends a range, and is not in it
    counts: list[int] = []  # the rows of those ranges
    hashes: str = ""  # of the last range's rows, in Base64


class Survey(NamedTuple):
    """What the database now says of a bookmark's ranges."""

    stamp: str  # changes when there is something to read
    standing: Bookmark  # the ranges that need not be read again
    rows: int  # that follow those


@dataclass(frozen=True)
class Cursor:
    """A database's query with a column whose values rise as rows are added or changed."""

    database: Database
    column: str

    def survey(self, bookmark: str) -> Survey:
        """Count the rows. This is one pass in the database, and transfers nothing."""
        known = Bookmark.model_validate_json(bookmark if bookmark.startswith("{") else "{}")
        if known.source != self._source:
            known = Bookmark()
        with self.database.session() as session:
            column = self._column(session)
            below = [f"count(case when {column} < {bound} then 1 end)" for bound in known.bounds]
            total, top, *counted = session.one(["count(*)", f"cast(max({column}) as varchar)", *below])
        counts = [after - before for before, after in pairwise([0, *counted])]
        # A row that left a range may hide a late one. That is likely only in recent ranges.
        differs = [
            now > was or (now < was and total - end < _RECENT_ROWS)
            for now, was, end in zip(counts, known.counts, counted)
        ]
        kept = differs.index(True) if any(differs) else len(counts)
        standing = Bookmark(
            bounds=known.bounds[:kept], counts=counts[:kept], hashes=known.hashes * (not any(differs))
        )
        return Survey(
            f"{total} {top} {counts if any(differs) else ''}", standing, total - sum(standing.counts)
        )

    def scan(self, standing: Bookmark, place: Place, request: Request) -> Scan:
        """Read the rows that follow some ranges."""
        with self.database.session() as session:
            column = self._column(session)
            after = (
                f"source.{column} >= {standing.bounds[-1]} or source.{column} is null"
                if standing.bounds
                else ""
            )
            reading = _Reading(session, standing)
            tables = reading.unseen(session.rows(request, column, after))
            # Rows that were read on continue no content that is known, however alike they start.
            scan = scan_rows(tables, replace(request, known=None) if place.bookmark else request, place.name)
        scan.read_on = bool(place.bookmark)
        scan.bookmark = reading.bookmark().model_copy(update={"source": self._source}).model_dump_json()
        return scan

    @property
    def _source(self) -> int:
        return zlib.crc32(repr((self.database.address, self.database.text, self.column)).encode())

    def _column(self, session: Session) -> str:
        return session.column(self.column, self.database.name.replace("query", "cursor"))


class _Reading:
    """Cuts rows into ranges as they pass in the cursor's order."""

    def __init__(self, session: Session, standing: Bookmark) -> None:
        self._session, self._standing = session, standing
        self._known = np.frombuffer(base64.b64decode(standing.hashes), "<u8")
        self._cuts: list[tuple[int, str]] = []  # the rows before a value, and that value
        self._rows, self._last = 0, pa.nulls(1)
        self._latest, self._loose = (
            np.empty(0, np.uint64),
            np.empty(0, np.uint64),
        )  # with and without a cursor

    def unseen(self, tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
        """The rows, less those that the last range already had."""
        held: list[tuple[pa.Table, np.ndarray]] = []
        for table in tables:
            values, table = table[CURSOR].combine_chunks(), table.drop_columns(CURSOR)
            parts = parse_rows(table, Request(dict.fromkeys(table.column_names, "")), "")
            hashes = np.concatenate([part.hashes.read()[0].to_numpy() for part in parts])
            self._pass(values, hashes)
            # A row that equals a known one takes that along, so that the rule for repeats counts both.
            alike = np.isin(hashes, self._known)
            held.append((table.filter(alike), hashes[alike]))
            yield table.filter(~alike)
        if held:
            hashes = np.concatenate([hashes for _, hashes in held])
            distinct, places, counts = np.unique(hashes, return_inverse=True, return_counts=True)
            known = np.sort(self._known)
            more = counts > np.searchsorted(known, distinct, "right") - np.searchsorted(known, distinct)
            yield pa.concat_tables([table for table, _ in held]).filter(more[places])

    def bookmark(self) -> Bookmark:
        """The standing ranges and the new ones. Neighbours merge once twice their rows follow them."""
        cuts = [cut for cut in self._cuts if self._rows - cut[0] >= STEP]
        before, tail = sum(self._standing.counts), self._rows - (cuts[-1][0] if cuts else 0)
        ends = [
            *zip(accumulate(self._standing.counts), self._standing.bounds),
            *((before + rows, bound) for rows, bound in cuts),
        ]
        kept: list[tuple[int, str]] = []
        for (end, bound), (following, _) in pairwise(ends):
            if 2 * (following - (kept[-1][0] if kept else 0)) > before + self._rows - following:
                kept.append((end, bound))
        kept += ends[-1:]
        hashes = np.append(self._latest[len(self._latest) - tail :], self._loose).astype("<u8")
        return Bookmark(
            bounds=[bound for _, bound in kept],
            counts=[after - start for start, after in pairwise([0, *(end for end, _ in kept)])],
            hashes=base64.b64encode(hashes.tobytes()).decode()
            if tail + len(self._loose) <= _HASHED_ROWS
            else "",
        )

    def _pass(self, values: pa.Array, hashes: np.ndarray) -> None:
        given = values.is_valid().to_numpy(zero_copy_only=False)
        self._loose = np.append(self._loose, hashes[~given])[-_HASHED_ROWS - 1 :]
        self._latest = np.append(self._latest, hashes[given])[-_HASHED_ROWS:]
        values = values.drop_null()
        values = getattr(values, "storage", values)  # PostgreSQL's NUMERIC is an extension over text
        if not len(values):
            return
        previous = pa.concat_arrays([self._last.cast(values.type), values[:-1]])
        starts = self._rows + np.flatnonzero(pc.not_equal(values, previous).fill_null(False))
        while (at := np.searchsorted(starts, (self._cuts[-1][0] if self._cuts else 0) + STEP)) < len(starts):
            self._cuts.append((int(starts[at]), self._session.bound(values[starts[at] - self._rows].as_py())))
        self._rows, self._last = self._rows + len(values), values[-1:]

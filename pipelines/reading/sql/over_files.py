"""Running a query over files in DuckDB, which streams its rows and spills to a temporary folder."""

import json
import os
import re
import tempfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
from distributed import get_worker

from streamrec.errors import InputError
from streamrec.pipelines.reading.batches import gathered, parse_tables
from streamrec.pipelines.reading.paths import Place
from streamrec.pipelines.reading.pieces import ReadRequest, Scan, TablePiece
from streamrec.pipelines.reading.spills import spill
from streamrec.pipelines.reading.sql.cells import CellError, Cells, TimeForm
from streamrec.pipelines.reading.sql.file_tables import FileTables
from streamrec.pipelines.reading.sql.open_rows import (
    OpenRow,
    completed_size,
    open_rows,
    rows_lacking,
    shortened,
)
from streamrec.pipelines.reading.sql.quoting import quoted, set_timezone
from streamrec.pipelines.reading.sql.typing_rule import apply_typing_rule
from streamrec.pipelines.reading.tables import Parsed, scan_parsed
from streamrec.settings.queries import (
    Mention,
    Node,
    column_names,
    field_name,
    mentions_in,
    nodes_of,
    parse,
    unparse,
)

_MEMORY = 2**30  # at most; and at most a quarter of a worker's
_BATCH_ROWS = 2**15
_OWN_READERS = re.compile(r"|read_(csv|json|ndjson|parquet|xlsx)(_auto)?")  # that the usual readers replace
_ID_SETTINGS = {"user", "visitor", "item", "basket", "id", "parent"}


@dataclass(frozen=True)
class FileQuery:
    """A query, and the files behind each place where it names a table. `name` is its setting."""

    name: str
    text: str
    tables: Mapping[Mention, list[Place]]
    times: TimeForm
    header: tuple[str, ...] = ()  # of the files at `path`, or else of the first table, if they have none

    def scan(self, place: Place, request: ReadRequest) -> Scan:
        """Run the query to its end. The malformed rows of its files join its own, to be rejected."""
        # The last row of a file that has grown since it was listed must wait, or else its end is not known.
        request = replace(request, settle=request.settle or 0)
        digest, _, noted_rows = place.bookmark.partition("\n")
        with self._running(request) as (rows, files):
            scan = scan_parsed(self._parsed(rows, request), request)
        told = int(digest.partition(" ")[0] or 0)  # by earlier runs, unless the files were replaced
        faults = files.faults[told:] if _digest(files.faults[:told]) == digest else files.faults
        if faults and scan.fingerprint:
            table = pa.Table.from_pylist(faults)
            for column in request.wanted:
                table = table.append_column(column, pa.nulls(len(table), pa.string()))
            scan.pieces.append(TablePiece(spill(request.scratch, table), 1))
        scan.waiting = files.waiting
        scan.bookmark = _digest(files.faults if scan.fingerprint else [])
        if request.known and request.resume:
            scan.cut = self._cut_rows([OpenRow(*row) for row in json.loads(noted_rows or "[]")], request)
        if request.known and (rows_now := open_rows(self._settled_places(request))):
            scan.bookmark += f"\n{json.dumps(rows_now)}"
        return scan

    def sample(self, rows: int, encoding: str) -> pa.Table:
        """The first rows that the query gives for the start of each text file."""
        # A few rows may not settle whether the day comes first, and that must not keep them from being seen.
        with self._running(ReadRequest({}, encoding, pieces=1, day_first=True)) as (found, _):
            return found.limit(rows).to_arrow_table()

    def _parsed(self, rows: duckdb.DuckDBPyRelation, request: ReadRequest) -> list[Parsed]:
        return parse_tables(gathered(rows.to_arrow_reader(_BATCH_ROWS), request), request, self.name)

    def _settled_places(self, request: ReadRequest) -> list[Place]:
        places = chain.from_iterable(self.tables.values())
        return [place for place in places if not place.younger_than(request.settle)]

    def _cut_rows(self, noted: list[OpenRow], request: ReadRequest) -> TablePiece | None:
        """The rows that the query made of half-written lines, and does not make of the completed ones."""
        paths = {place.path for place in chain.from_iterable(self.tables.values())}
        completed = {row: completed_size(row) for row in noted if row.path in paths}
        grown = [row for row in completed if completed[row] > row.size]
        if not grown:
            return None
        before = self._rows_up_to({row.path: row.size for row in grown}, request)
        after = self._rows_up_to({row.path: completed[row] for row in grown}, request)
        cut = rows_lacking(before, after)
        return TablePiece(spill(request.scratch, cut), 1) if cut else None

    def _rows_up_to(self, sizes: Mapping[str, int], request: ReadRequest) -> list[Parsed]:
        """The query's rows if some of its files had these sizes."""
        request = replace(request, settle=None)
        with tempfile.TemporaryDirectory(prefix="streamrec-") as folder:
            tables = {
                mention: [shortened(at, sizes[at.path], folder) if at.path in sizes else at for at in places]
                for mention, places in self.tables.items()
            }
            with replace(self, tables=tables)._running(request) as (rows, _):
                return self._parsed(rows, request)

    @contextmanager
    def _running(self, request: ReadRequest) -> Iterator[tuple[duckdb.DuckDBPyRelation, FileTables]]:
        tree, cells = parse(self.text), None
        with (
            tempfile.TemporaryDirectory(prefix="streamrec-") as folder,
            closing(_connect(folder, self.times.timezone)) as connection,
        ):
            try:
                hints = {*request.wanted, *column_names(tree)}
                files = FileTables(connection, Path(folder), request, hints, _nested_names(tree))
                views = self._make_views(tree, files)
                cells = Cells(connection, views, self.times._replace(day_first=request.day_first))
                ids = [name for name, key in request.wanted.items() if key.partition(".")[2] in _ID_SETTINGS]
                apply_typing_rule(tree, cells, ids)
                yield _plain(connection.sql(unparse(tree))), files
            except (duckdb.Error, OSError, CellError) as error:  # Arrow's fault amid the rows is an OSError
                cause = str(cells.fault if cells and cells.fault else error).partition("\n\nLINE")[0]
                raise InputError(f"{self.name} failed: {' '.join(cause.split())[:600]}") from None

    def _make_views(self, tree: Node, files: FileTables) -> list[str]:
        """Make a view of each table's files, and put it in the table's place in the query's tree."""
        log = min(self.tables, key=lambda mention: (not mention.table, mention.start), default=None)
        views: dict[Any, str] = {}
        for mention, node in list(mentions_in(tree, self.text)):
            if not (places := self.tables.get(mention)):
                continue  # DuckDB says that there is no such table
            key = (tuple(places), mention.options)
            if key not in views:
                if mention.options or not _OWN_READERS.fullmatch(mention.reader):
                    rows = files.called(mention.reader, places, dict(mention.options))
                else:
                    rows = files.table(places, self.header if places == self.tables[log or mention] else ())
                views[key] = f"streamrec_{len(views)}"
                files.connection.execute(f"create view {views[key]} as {rows}")
            name = mention.table or os.path.basename(mention.files[0]).partition(".")[0] or "files"
            view = parse(f"from {views[key]}")["from_table"]
            view |= {part: node[part] for part in ("column_name_alias", "sample")}
            view["alias"] = node["alias"] or name
            node.clear()
            node.update(view)
        return list(views.values())


def _nested_names(tree: Node) -> set[str]:
    """The columns and fields that a query takes for lists or records."""
    names: set[str] = set()
    for node in nodes_of(tree):
        names.update(node.get("column_names", [])[:-1])
        if node.get("function_name") == "unnest":
            names.update(field_name(argument["expression"]) for argument in node["arguments"][:1])
    return names


def _digest(faults: list[dict[str, Any]]) -> str:
    return f"{len(faults)} {zlib.crc32(repr(faults).encode())}"


def _connect(folder: str, timezone: str) -> duckdb.DuckDBPyConnection:
    memory = _MEMORY
    with suppress(ValueError):  # outside a worker
        memory = min(memory, (get_worker().memory_manager.memory_limit or 4 * memory) // 4)
    # One thread gives the rows in one order, and is what a task may take.
    options: dict[str, Any] = {
        "threads": 1,
        "memory_limit": f"{memory}B",
        "temp_directory": os.path.join(folder, "spills"),
    }
    connection = duckdb.connect(config={**options, "autoinstall_known_extensions": False})
    connection.execute("set enable_progress_bar = false; set python_enable_replacements = false").fetchall()
    set_timezone(connection, timezone)
    return connection


def _plain(rows: duckdb.DuckDBPyRelation) -> duckdb.DuckDBPyRelation:
    """Rows whose JSON values, which would keep their quotes, and UUIDs are text."""
    forms = {"JSON": "#{} ->> '$'", "UUID": "cast(#{} as varchar)"}
    if not forms.keys() & set(map(str, rows.types)):
        return rows
    columns = enumerate(zip(rows.columns, map(str, rows.types)), 1)
    return rows.project(
        ", ".join(f"{forms.get(kind, '#{}').format(at)} as {quoted(name)}" for at, (name, kind) in columns)
    )

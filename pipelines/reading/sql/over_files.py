"""Running a query over files in DuckDB, which streams its rows and spills to a temporary folder."""

import os
import re
import tempfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
from distributed import get_worker

from streamrec.errors import InputError
from streamrec.pipelines.reading.batches import gathered, scan_rows
from streamrec.pipelines.reading.paths import Place
from streamrec.pipelines.reading.pieces import Request, Scan, TablePiece
from streamrec.pipelines.reading.spills import spill
from streamrec.pipelines.reading.sql.file_tables import FileTables
from streamrec.pipelines.reading.sql.quoting import quoted, set_timezone
from streamrec.rows.columns import folded
from streamrec.settings.queries import Mention, words_of

_MEMORY = 2**30  # at most; and at most a quarter of a worker's
_BATCH_ROWS = 2**15
_TRIALS = 50  # sets of casts
# What a column of text may become, and the text that fits each.
_TYPES = {"BIGINT": r"[-+]?\d{1,18}", "DOUBLE": ".*", "TIMESTAMPTZ": ".*", "BOOLEAN": ".*"}

Casts = dict[tuple[int, str], str]  # a type, by a table's number and its column


@dataclass(frozen=True)
class FileQuery:
    """A query, and the files behind each place where it names a table. `name` is its setting."""

    name: str
    text: str
    tables: Mapping[Mention, list[Place]]
    timezone: str = "UTC"
    header: tuple[str, ...] = ()  # of the files at `path`, or else of the first table, if they have none

    def scan(self, place: Place, request: Request) -> Scan:
        """Run the query to its end. The malformed rows of its files join its own, to be rejected."""
        with self._running(request) as (rows, files):
            scan = scan_rows(gathered(rows.to_arrow_reader(_BATCH_ROWS), request), request, self.name)
        told = int(place.bookmark.partition(" ")[0] or 0)  # by earlier runs, unless the files were replaced
        faults = files.faults[told * (_digest(files.faults[:told]) == place.bookmark) :]
        if faults and scan.fingerprint:
            table = pa.Table.from_pylist(faults)
            for column in request.wanted:
                table = table.append_column(column, pa.nulls(len(table), pa.string()))
            scan.pieces.append(TablePiece(spill(request.scratch, table), 1))
        scan.waiting, scan.bookmark = files.waiting, _digest(files.faults if scan.fingerprint else [])
        return scan

    def sample(self, rows: int, encoding: str) -> pa.Table:
        """The first rows that the query gives for the start of each text file."""
        with self._running(Request({}, encoding, pieces=1)) as (found, _):
            return found.limit(rows).to_arrow_table()

    @contextmanager
    def _running(self, request: Request) -> Iterator[tuple[duckdb.DuckDBPyRelation, FileTables]]:
        with (
            tempfile.TemporaryDirectory(prefix="streamrec-") as folder,
            closing(_connect(folder, self.timezone)) as connection,
        ):
            try:
                kinds = [statement.type for statement in connection.extract_statements(self.text)]
                if kinds[-1:] != [duckdb.StatementType.SELECT] or (
                    len(kinds) > 1 and "pivot" not in self.text.lower()
                ):
                    raise InputError(f"{self.name} must be one SELECT statement.")
                files = FileTables(connection, Path(folder), request, {*request.wanted, *words_of(self.text)})
                yield _plain(self._bound(connection, files)), files
            except (duckdb.Error, OSError) as error:  # Arrow reports a fault amid the rows as an OSError
                cause = re.sub(r"streamrec_\d+\.", "", str(error).partition("\n\nLINE")[0])
                raise InputError(f"{self.name} failed: {' '.join(cause.split())[:600]}") from None

    def _bound(self, connection: duckdb.DuckDBPyConnection, files: FileTables) -> duckdb.DuckDBPyRelation:
        """The query on views of its files. Cells are text, but for the columns that it cannot use as text."""
        text, sources, views = self.text, {}, []
        log = min(self.tables, key=lambda mention: (not mention.table, mention.start), default=None)
        for number, (mention, places) in enumerate(sorted(self.tables.items(), reverse=True)):
            header = self.header * (places == self.tables[log or mention])
            if (key := (tuple(places), mention.options)) not in sources:
                parsed = not mention.options and re.fullmatch(
                    r"|read_(csv|json|ndjson|parquet|xlsx)(_auto)?", mention.reader
                )
                sources[key] = (
                    files.table(places, header)
                    if parsed
                    else files.called(mention.reader, places, mention.options)
                )
            alias = mention.table or os.path.basename(mention.files[0]).partition(".")[0] or "files"
            views.append((f"streamrec_{number}.{quoted(alias)}", sources[key]))
            connection.execute(f"create schema streamrec_{number}").fetchall()
            text = text[: mention.start] + views[-1][0] + text[mention.stop :]

        def fault(casts: Casts) -> str:
            for number, (view, source) in enumerate(views):
                own = [
                    f"cast({quoted(name)} as {kind}) as {quoted(name)}"
                    for (at, name), kind in casts.items()
                    if at == number
                ]
                replaced = f"replace ({', '.join(own)})" if own else ""
                connection.execute(
                    f"create or replace view {view} as select * {replaced} from ({source})"
                ).fetchall()
            try:
                connection.sql(text)
            except duckdb.BinderException as error:
                return str(error)
            return ""

        if problem := fault({}):
            fault(
                _fewest_casts(
                    fault, problem, _possible_casts(connection, [view for view, _ in views], self.text)
                )
            )
        return connection.sql(text)


def _fewest_casts(fault: Callable[[Casts], str], problem: str, options: Casts) -> Casts:
    """The casts under which a query has no `fault`, or none. A cast is pursued if it changes the message."""
    trials: list[tuple[Casts, str]] = [({}, problem)]
    for casts, before in islice(trials, _TRIALS):
        for more in ({**casts, column: kind} for column, kind in options.items()):
            if all(more != tried for tried, _ in trials) and (after := fault(more)) != before:
                if not after:
                    return more
                trials.append((more, after))
    return {}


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


def _possible_casts(connection: duckdb.DuckDBPyConnection, views: list[str], query: str) -> Casts:
    """The columns of text that a query names, and of which every value is a number, a time or a boolean."""
    words, casts = set(map(folded, words_of(query))), {}
    for number, view in enumerate(views):
        table = connection.sql(f"from {view}")
        for name in (
            name
            for name, kind in zip(table.columns, table.types)
            if kind == "VARCHAR" and folded(name) in words
        ):
            cell = quoted(name)
            for kind, form in _TYPES.items():
                misfit = f"not regexp_full_match({cell}, '{form}') or try_cast({cell} as {kind}) is null"
                if not table.filter(f"{cell} is not null and ({misfit})").limit(1).fetchall():
                    casts[number, name] = kind
                    break
    return casts


def _plain(rows: duckdb.DuckDBPyRelation) -> duckdb.DuckDBPyRelation:
    """Rows whose JSON values, which would keep their quotes, and UUIDs are text."""
    forms = {"JSON": "#{} ->> '$'", "UUID": "cast(#{} as varchar)"}
    if not forms.keys() & set(map(str, rows.types)):
        return rows
    columns = enumerate(zip(rows.columns, map(str, rows.types)), 1)
    return rows.project(
        ", ".join(f"{forms.get(kind, '#{}').format(at)} as {quoted(name)}" for at, (name, kind) in columns)
    )

"""Sources whose rows a library parses: Parquet, Excel and dataframes."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import date, datetime, time
from itertools import chain
from typing import IO, Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet
from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from streamrec.features.hashing import hash_text, hash_texts
from streamrec.pipelines.reading.content import Content, Unfinished
from streamrec.pipelines.reading.formats.dialects import LINE
from streamrec.pipelines.reading.formats.fingerprints import HEAD_BYTES, Fingerprint, heads, prefixes
from streamrec.pipelines.reading.formats.headers import (
    SEARCHED_ROWS,
    find_header,
    is_footer,
    lacks_header,
    matches,
)
from streamrec.pipelines.reading.nesting import flattened, holder_of_items, unnest_table
from streamrec.pipelines.reading.paths import partition_values
from streamrec.pipelines.reading.pieces import ReadRequest, Scan, TablePiece, constants_for, with_constants
from streamrec.pipelines.reading.spills import Spill, spill
from streamrec.rows.columns import (
    COPY,
    FAULT,
    FEEDBACK,
    TAKEN_BACK,
    array_of,
    column_at,
    essential,
    header_of,
    locate,
    require,
)
from streamrec.rows.values import as_texts, id_text, present

_MIX = np.uint64(0x9E3779B97F4A7C15)


class Parsed(NamedTuple):
    """Some rows' wanted columns, and the rows' hashes."""

    table: Spill
    hashes: Spill


def tables_in(
    content: Content, wanted: Mapping[str, str], rows: int, holder: str, header: Sequence[str] = ()
) -> Iterator[pa.Table]:
    """All columns of a Parquet or Excel file, about `rows` at a time, with the list `holder` unnested."""
    with content.seekable() as file:
        try:
            yield from (
                _parquet(file, rows, holder) if content.format == "parquet" else _excel(file, wanted, header)
            )
        except (pa.ArrowException, OSError, UnicodeDecodeError, CalamineError) as error:
            cause = str(error).strip().rstrip(".")
            raise Unfinished(
                f"{content.name} does not open as {content.format.title()}: {cause}. If it is cut short, "
                "export it again."
            ) from None


def scan_tables(content: Content, request: ReadRequest) -> Scan:
    """Scan a Parquet or Excel file."""
    folders = partition_values(content.path)
    holder = holder_of_items(request.wanted)
    parts = []
    for table in tables_in(content, request.wanted, request.sizes.task_rows // 2 + 1, holder, request.header):
        constants = constants_for(table.column_names, request.wanted, folders, content.name)
        parts += parse_rows(with_constants(table, constants), request, content.name)
    return scan_parsed(parts, request, repr(folders))


def parse_rows(rows: Any, request: ReadRequest, name: str) -> list[Parsed]:
    """Keep the wanted columns of a pandas dataframe or an Arrow table for later tasks."""
    header = header_of(rows, name)
    parts = []
    step = request.sizes.task_rows // 2 + 1
    if len(rows):
        require(header, request.wanted, name)
    places = locate(header, [*request.wanted, LINE, FAULT, TAKEN_BACK, COPY, FEEDBACK], name)
    for start in range(0, len(rows), step):
        some = rows.slice(start, step) if isinstance(rows, pa.Table) else rows.iloc[start : start + step]
        # A log is known by all its columns, so that it is still known when the settings name others.
        used = range(len(header)) if request.known else places.values()
        columns = {place: column_at(some, place, header[place]) for place in used}
        hashes = np.zeros(len(some), np.uint64)
        for place, column in columns.items():
            if header[place] not in (LINE, FAULT) and not (request.known and pa.types.is_nested(column.type)):
                mixed = (_hashes(column) ^ hash_text(header[place])) * _MIX
                hashes += (mixed ^ mixed >> np.uint64(32)) * _MIX
        table = pa.table({wanted: columns[place] for wanted, place in places.items()})
        parts.append(
            Parsed(spill(request.scratch, table), spill(request.scratch, pa.table({"hash": hashes})))
        )
    return parts


def hashes_of(parts: Sequence[Parsed]) -> np.ndarray:
    """A hash for each of the parts' rows."""
    return np.concatenate([np.empty(0, np.uint64), *(part.hashes.read()[0].to_numpy() for part in parts)])


def scan_parsed(parts: Sequence[Parsed], request: ReadRequest, salt: str = "{}") -> Scan:
    """Find where learning stopped in a source whose rows have all been parsed."""

    def chunks() -> Iterator[bytes]:
        return (part.hashes.read()[0].to_numpy().astype("<u8").tobytes() for part in parts)

    if not parts:
        return Scan()
    whole, head = Fingerprint(), b""
    for chunk in chunks():
        whole, head = whole.plus(chunk), head + chunk[: HEAD_BYTES - len(head)]
    scan = Scan(heads=heads(head, f"table{salt}"))
    scan.fingerprint = whole._replace(head=scan.heads[-1], line=whole.length // 8)
    if request.known:
        scan.starts = list(prefixes(chunks(), request.known(scan.heads)))
    learned = scan.continues.line if scan.continues and request.resume else 0
    before = 0
    for part in parts:
        if before + part.table.rows > learned:
            scan.pieces.append(TablePiece(part.table, before + 1, max(0, learned - before)))
        before += part.table.rows
    return scan


def _hashes(column: pa.Array) -> np.ndarray:
    kind = column.type
    if pa.types.is_timestamp(kind):
        column = column.cast(pa.timestamp("us", kind.tz), safe=False)
    if pa.types.is_temporal(kind) and kind.bit_width <= 64:
        column = column.view(pa.int64() if kind.bit_width == 64 else pa.int32())
    if pa.types.is_integer(column.type):
        hashes = column.fill_null(0).to_numpy().astype(np.uint64)
    elif pa.types.is_floating(kind):
        hashes = column.cast(pa.float64()).fill_null(0).to_numpy().view(np.uint64)
    else:
        column = as_texts(column)
        hashes = hash_texts(column)
    return np.where(present(column), hashes, _MIX)


def _parquet(file: IO[bytes], rows: int, holder: str) -> Iterator[pa.Table]:
    reader = pyarrow.parquet.ParquetFile(
        file, coerce_int96_timestamp_unit="us", pre_buffer=False, buffer_size=2**22
    )
    line = 1
    for batch in reader.iter_batches(rows, use_threads=False):
        table = flattened(pa.Table.from_batches([batch]))
        if holder:
            table = unnest_table(table.append_column(LINE, pa.array(line + np.arange(len(batch)))), holder)
        yield table
        line += len(batch)


def _excel(file: IO[bytes], wanted: Mapping[str, str], given: Sequence[str]) -> Iterator[pa.Table]:
    """The visible sheets that name most of the wanted columns. Lines count on from one to the next."""
    book = CalamineWorkbook.from_filelike(file)
    sheets = []
    for index, listed in enumerate(book.sheets_metadata):
        if listed.visible != SheetVisibleEnum.Visible:
            continue
        sheet = book.get_sheet_by_index(index, load_merged_cells=False)
        top = [list(map(id_text, row)) for row in sheet.to_python(False, SEARCHED_ROWS)]
        if any(chain(*top)) and lacks_header(top, given):
            sheets.append((0, sheet, [*given, *[""] * len(top[0])][: len(top[0])], 0))
        elif any(chain(*top)):
            place = find_header(top, wanted)
            sheets.append((matches(top[place], wanted), sheet, top[place], place + 1))
    best, before = max((found for found, *_ in sheets), default=0), 0
    if not wanted:  # a sample is of the longest sheet
        sheets.sort(key=lambda entry: -entry[1].height)
    for found, sheet, header, start in sheets:
        if found == best:
            rows = sheet.to_python(False)
            yield _sheet(header, enumerate(rows[start:], before + start + 1), wanted)
            before += len(rows)


def _sheet(header: list[str], rows: Iterable[tuple[int, list[Any]]], wanted: Mapping[str, str]) -> pa.Table:
    kept = [(line, row) for line, row in rows if any(map(id_text, row)) and row != header]
    keys = locate(header, essential(wanted), "The sheet").values()
    while kept and is_footer(list(map(id_text, kept[-1][1])), sum(map(bool, header)), keys):
        kept.pop()
    columns = [array_of([_cell(row[place]) for _, row in kept]) for place in range(len(header))]
    return pa.table([*columns, pa.array([line for line, _ in kept], pa.int64())], [*header, LINE])


def _cell(value: Any) -> Any:
    if value == "":
        return None
    return datetime.combine(value, time()) if type(value) is date else value

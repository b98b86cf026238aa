"""Rows that a library streams, as those of queries and Delta tables are."""

from collections.abc import Iterable, Iterator

import pyarrow as pa

from streamrec.pipelines.reading.nesting import flattened, holder_of_items, unnest_table
from streamrec.pipelines.reading.pieces import ReadRequest, Scan
from streamrec.pipelines.reading.tables import Parsed, parse_rows, scan_parsed


def gathered(batches: Iterable[pa.RecordBatch], request: ReadRequest) -> Iterator[pa.Table]:
    """A driver's batches, of whatever size, as tables that each are worth a task."""
    held: list[pa.RecordBatch] = []
    rows = size = 0
    for batch in batches:
        held.append(batch)
        rows += len(batch)
        size += batch.nbytes
        if 4 * rows >= request.sizes.task_rows or size >= request.sizes.piece_bytes:
            yield pa.Table.from_batches(held)
            held, rows, size = [], 0, 0
    if rows:
        yield pa.Table.from_batches(held)


def scan_rows(tables: Iterable[pa.Table], request: ReadRequest, name: str) -> Scan:
    """Scan rows as those of a Parquet file are scanned."""
    return scan_parsed(parse_tables(tables, request, name), request)


def parse_tables(tables: Iterable[pa.Table], request: ReadRequest, name: str) -> list[Parsed]:
    """`parse_rows` of tables that may have nested columns."""
    holder = holder_of_items(request.wanted)
    flat = (unnest_table(flattened(table), holder) for table in tables)
    return [part for table in flat for part in parse_rows(table, request, name)]

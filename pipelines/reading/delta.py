"""A Delta table, whose log says which of its files and rows count."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

import pyarrow as pa
import pyarrow.parquet

from streamrec.errors import InputError
from streamrec.pipelines.reading.batches import gathered, scan_rows
from streamrec.pipelines.reading.nesting import flattened, unnest_table
from streamrec.pipelines.reading.paths import DELTA_LOG, Place, Unreachable, public_name
from streamrec.pipelines.reading.pieces import ReadRequest, Scan
from streamrec.storage.backends.s3 import endpoint


def scan_delta(place: Place, request: ReadRequest) -> Scan:
    """Scan a table. Of one that has only gained files since its bookmark, just those are read."""
    with _opened(place) as (deltalake, table):
        key, latest = table.metadata().id, table.version()
        known, _, version = place.bookmark.partition(" ")
        files, earlier = _files(deltalake, table), {}
        if files and known == key:
            with suppress(deltalake.exceptions.DeltaError), _opened(place, int(version)) as (_, before):
                earlier = _files(deltalake, before) or {}
        appended = bool(files and earlier and earlier.keys() <= files.keys())
        batches = _batches(deltalake, table, skipped=earlier if appended else ())
        scan = scan_rows(
            gathered(batches, request), replace(request, known=None) if appended else request, place.name
        )
    scan.read_on, scan.appended, scan.bookmark = appended, appended, f"{key} {latest}"
    return scan


def sample_delta(place: Place, rows: int, holder: str) -> pa.Table | None:
    """A table's first rows, with the list `holder` unnested."""
    with _opened(place) as opened:
        first = next(filter(len, _batches(*opened, ())), None)
        if first is None:
            return None
        return unnest_table(flattened(pa.Table.from_batches([first[:rows]])), holder)


def copy_delta(place: Place, path: str) -> None:
    """Write a table's rows to one Parquet file, with their types, records and lists."""
    with _opened(place) as (deltalake, table):
        schema = pa.schema(table.schema().to_arrow())
        with pyarrow.parquet.ParquetWriter(path, schema) as writer:
            for batch in _batches(deltalake, table, ()):
                writer.write_batch(batch.cast(schema))


@contextmanager
def _opened(place: Place, version: int | None = None) -> Iterator[tuple[Any, Any]]:
    folder = place.path.removesuffix(f"/{DELTA_LOG}")
    try:
        import deltalake
    except ImportError:
        raise InputError(
            f"{public_name(folder)} is a Delta table. To read it: pip install 'streamrec[delta]'."
        ) from None
    server = endpoint() if "://" in folder else ""
    options = (
        {"endpoint": server, "allow_http": str(server.startswith("http://")).lower()} if server else None
    )
    try:
        yield deltalake, deltalake.DeltaTable(folder, version, options)
    except (deltalake.exceptions.DeltaError, OSError, pa.ArrowException) as error:
        if version is not None:
            raise
        cause = " ".join(str(error).split())[:400].rstrip(".")
        raise Unreachable(f"Cannot read the Delta table {public_name(folder)}: {cause}.") from None


def _files(deltalake: Any, table: Any) -> dict[str, Any] | None:
    """The files that count. None where rows are deleted within files, or columns are renamed."""
    with suppress(deltalake.exceptions.DeltaProtocolError):
        return {file.path: file for file in table.to_pyarrow_dataset().get_fragments()}
    return None


def _batches(deltalake: Any, table: Any, skipped: Collection[str]) -> Iterator[pa.RecordBatch]:
    if (files := _files(deltalake, table)) is None:
        yield from pa.RecordBatchReader.from_stream(
            deltalake.QueryBuilder().register("rows", table).execute("select * from rows")
        )
        return
    schema = pa.schema(table.schema().to_arrow())
    for path in sorted(files.keys() - skipped):
        yield from files[path].to_batches(schema=schema, use_threads=False, batch_readahead=1)

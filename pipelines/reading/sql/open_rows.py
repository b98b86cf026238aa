"""A query's files whose last row had no line end when it was read, and so may have been half-written."""

import os
import shutil
import zlib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from streamrec.pipelines.reading.content import Content, open_content
from streamrec.pipelines.reading.paths import Place
from streamrec.pipelines.reading.tables import Parsed, hashes_of
from streamrec.rows import limits

_LATEST_FILES = 8  # only those written last can be half-written, and every commit holds their entries
_TAIL_BYTES = 256
_LINE_ENDS = (b"\r", b"\n")


class OpenRow(NamedTuple):
    """The end of a file as it was read."""

    path: str
    size: int
    checksum: int  # of the last bytes


def open_rows(places: Iterable[Place]) -> list[OpenRow]:
    """Those of the text files on a disk. An upload or a packed file cannot be read while half-written."""
    found = []
    on_disk = {place for place in places if os.path.isfile(place.path)}
    for place in sorted(on_disk, key=lambda place: (-place.modified, place.path))[:_LATEST_FILES]:
        with open_content(place.path) as content:
            size = place.size or 0
            tail = _tail(content, size)
            if tail and content.format == "text" and not content.packing and not tail.endswith(_LINE_ENDS):
                found.append(OpenRow(place.path, size, zlib.crc32(tail)))
    return found


def completed_size(row: OpenRow) -> int:
    """Where the row ends now. That is `row.size` unless it has grown."""
    with open_content(row.path) as content:
        if zlib.crc32(_tail(content, row.size)) != row.checksum:
            return row.size
        rest = content.read(row.size, limits.ROW_BYTES).splitlines()
    return row.size + len(rest[0]) if rest else row.size


def shortened(place: Place, size: int, folder: str) -> Place:
    """A copy of a file's start. It keeps the names of the file's folders, which may give columns."""
    copy = Path(folder, *Path(place.path).resolve().parts[1:])
    copy.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(place.path, copy)
    os.truncate(copy, size)
    return place._replace(path=str(copy), size=size)


def rows_lacking(before: Sequence[Parsed], after: Sequence[Parsed]) -> pa.Table | None:
    """The rows of one result that another lacks. Of identical rows, as many as it has fewer."""
    if not before:
        return None
    old, new = (pd.Series(hashes_of(parts)) for parts in (before, after))
    copies_now = new.value_counts().reindex(old, fill_value=0).to_numpy()
    is_lacking = old.groupby(old).cumcount().to_numpy() >= copies_now
    bounds = np.cumsum([part.table.rows for part in before])
    tables = [part.table.read().filter(own) for part, own in zip(before, np.split(is_lacking, bounds))]
    return pa.concat_tables(tables, promote_options="default")


def _tail(content: Content, size: int) -> bytes:
    return content.read(max(0, size - _TAIL_BYTES), min(size, _TAIL_BYTES))

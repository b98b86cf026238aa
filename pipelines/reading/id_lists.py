"""A file that lists users, as commands take it."""

import csv
import os

from streamrec.errors import InputError
from streamrec.pipelines.reading.content import open_content
from streamrec.pipelines.reading.files import scan_file
from streamrec.pipelines.reading.paths import find_places, public_name
from streamrec.pipelines.reading.pieces import ReadRequest
from streamrec.rows.columns import FAULT, whole
from streamrec.rows.values import as_texts, id_text, plain_ids


def read_ids(path: str | os.PathLike[str], column: str) -> list[str]:
    """The distinct ids in a file: those in a table's `column`, or else one on each line."""
    places = find_places(os.fspath(path))
    if len(places) != 1:
        raise InputError(
            f"{public_name(os.fspath(path))} is not one file. Name a file with one id on each line."
        )
    place, wanted = places[0], {column: "events.user"}
    try:
        scan = scan_file(place, ReadRequest(wanted))
        if fault := scan.missing_key(wanted, place.name):
            raise fault
    except InputError:
        if (ids := _lines(place.path)) is None:
            raise InputError(
                f"{place.name} must have one id on each line, or be a table with the column {column!r}."
            ) from None
    else:
        tables = [piece.read() for piece in scan.pieces]
        if any(FAULT in table.column_names and table[FAULT].null_count < len(table) for table in tables):
            raise InputError(f"{place.name} has a malformed row, which may hide an id. Mend it.")
        ids = [text for table in tables for text in plain_ids(as_texts(whole(table[column]))).to_pylist()]
        if not tables:
            ids = [text for text in _lines(place.path) or () if text != column]
    return list(filter(None, dict.fromkeys(ids)))


def _lines(path: str) -> list[str] | None:
    """The ids in a file that has one on each line. None for any other file."""
    with open_content(path) as content:
        if content.format != "text":
            return None
        data = b"".join(content.decoded(0, 2**24))
    try:
        rows = [row for row in csv.reader(data.decode("utf-8-sig").splitlines(), strict=True) if row]
    except UnicodeDecodeError:
        raise InputError(f"{content.name} is not text in UTF-8. Save it again in that encoding.") from None
    except csv.Error:
        return None
    if any(len(row) > 1 or row[0].startswith("{") for row in rows):
        return None
    return [id_text(row[0]) for row in rows]

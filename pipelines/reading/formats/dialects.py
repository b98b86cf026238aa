"""How a text file holds its rows, and the parsing of a piece of it."""

import codecs
import csv
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from streamrec.errors import InputError
from streamrec.pipelines.reading.formats.boundaries import Rows, find_rows
from streamrec.pipelines.reading.formats.headers import (
    SEARCHED_ROWS,
    find_header,
    is_footer,
    lacks_header,
    matches,
    usual_width,
)
from streamrec.pipelines.reading.nesting import holder_of_items, keys_of, unnest_objects
from streamrec.rows.columns import FAULT, RAW, essential, locate, whole
from streamrec.rows.json import objects_table, parse_object
from streamrec.rows.values import as_texts

LINE = "\x1fline"  # the column that gives each row's line in its file
HEAD_BYTES = 2**18  # the header lies within these
BLANKS = b" \t\r\n,;|"  # all that an empty row can hold

_FILLING = ~np.isin(np.arange(256), list(BLANKS))
_DELIMITERS = ",;\t|"


@dataclass(frozen=True)
class JsonLines:
    """One JSON object a line."""

    header: list[str]  # the keys of the first objects
    start: int  # the offset of the first row
    line: int = 1

    def rows(self, text: bytes) -> Rows:
        return find_rows(text, None)

    def is_footer(self, row: bytes, wanted: Mapping[str, str]) -> bool:
        return not row.strip()

    def parse(self, text: bytes, line: int, wanted: Mapping[str, str]) -> pa.Table:
        """The wanted columns of whole rows that start at `line`."""
        rows = {number: row for number, row in enumerate(text.splitlines(), line) if row.strip()}
        lines = pa.array(rows, pa.int64())
        if holder := holder_of_items(wanted):
            return unnest_objects(list(rows.values()), wanted, holder, {LINE: lines})
        return objects_table(rows.values(), wanted).append_column(LINE, lines)


@dataclass(frozen=True)
class Delimited:
    """CSV and its dialects."""

    header: list[str]
    start: int
    line: int
    delimiter: str
    width: int  # fields in a usual row, which may end in separators that the header lacks
    padded: bool  # whether a space follows each separator

    @property
    def distinct_names(self) -> list[str]:
        """The columns that have a name of their own."""
        return [name for name, count in Counter(self.header).items() if name and count == 1]

    def rows(self, text: bytes) -> Rows:
        return find_rows(self._tightened(text), self.delimiter)

    def is_footer(self, row: bytes, wanted: Mapping[str, str]) -> bool:
        keys = locate(self.header, essential(wanted), "").values()
        return is_footer(_cells(row, self.delimiter), len(self.header), keys)

    def parse(self, text: bytes, line: int, wanted: Mapping[str, str]) -> pa.Table:
        """The wanted columns of whole rows that start at `line`, as text."""
        if ending := re.match(rb"\r\n?|\n", text):  # of the row before
            text, line = text[ending.end() :] or b"\n", line + 1
        places, ragged = locate(self.header, wanted, ""), []

        def set_aside(row: pyarrow.csv.InvalidRow) -> str:
            ragged.append(row.number - 1)
            return "skip"

        fields = [str(place) for place in range(self.width)]
        used = {str(place): pa.string() for place in places.values()}
        parsed = pyarrow.csv.read_csv(
            pa.BufferReader(self._tightened(text)),
            pyarrow.csv.ReadOptions(use_threads=False, block_size=len(text) + 1, column_names=fields),
            pyarrow.csv.ParseOptions(
                delimiter=self.delimiter,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            pyarrow.csv.ConvertOptions(check_utf8=False, column_types=used, include_columns=list(used)),
        )
        numbers = np.delete(np.arange(len(parsed) + len(ragged)), ragged)
        columns = {name: parsed[str(place)] for name, place in places.items()}
        rows = self.rows(text) if b'"' in text else None  # without quotes, each line is a row
        table = pa.table({**columns, LINE: line + (rows.lines[numbers] if rows else numbers)})

        # Blank rows and repeated headers are rare, so they take the same slow way as ragged rows.
        suspects = np.arange(len(table))
        for name, place in places.items():
            cells = whole(columns[name])
            cells = as_texts(cells.take(suspects) if len(suspects) < len(table) else cells)
            suspects = suspects[pc.equal(cells, self.header[place]).fill_null(True).to_numpy(False)]
        if not ragged and not len(suspects):
            return table
        odd, rows = np.isin(np.arange(len(table)), suspects), rows or self.rows(text)
        bounds = np.append(rows.starts, len(text))
        filled = np.logical_or.reduceat(_FILLING[np.frombuffer(text, np.uint8)], bounds[bounds < len(text)])
        others = np.append(numbers[odd], ragged).astype(int)
        slow = {int(line + rows.lines[n]): text[bounds[n] : bounds[n + 1]] for n in others[filled[others]]}
        rest = self._parse_slowly(slow, places, "events.user" in wanted.values())
        return pa.concat_tables([table.filter(~odd), rest], promote_options="default").sort_by(LINE)

    def _parse_slowly(self, rows: Mapping[int, bytes], places: Mapping[str, int], complete: bool) -> pa.Table:
        """Rows by their lines. If they must be `complete`, a short one is a fault too."""
        records, width = [], len(self.header)
        for line, row in rows.items():
            cells = _cells(row, self.delimiter)
            if any(cells) and _trimmed(cells) != self.header:
                record = {name: cells[place] for name, place in places.items() if place < len(cells)}
                if any(cells[width:]) or (complete and len(cells) < width):
                    record[FAULT] = (
                        f"{'more' if len(cells) > width else 'fewer'} fields than the header's {width}"
                    )
                    record[RAW] = row[:2000].decode(errors="ignore").rstrip("\r\n")
                records.append({**record, LINE: line})
        schema = pa.schema({**dict.fromkeys([*places, FAULT, RAW], pa.string()), LINE: pa.int64()})
        return pa.Table.from_pylist(records, schema)

    def _tightened(self, text: bytes) -> bytes:
        """A quote counts only at a field's start, so move the padding inside. Offsets stay as they are."""
        mark = self.delimiter.encode()
        return text.replace(mark + b' "', mark + b'" ') if self.padded else text


Layout = JsonLines | Delimited


class _Fit(NamedTuple):
    """How well a delimiter suits a text. An earlier field counts before a later one."""

    wanted_columns: int  # that the header names
    fits_every_row: bool  # it gives the first row and all others the same fields, and more than one
    aligned_cells: int


def find_layout(
    head: bytes, wanted: Mapping[str, str], name: str, given: Sequence[str] = ()
) -> Layout | None:
    """The layout of a file that starts with `head`, or None if it holds nothing.

    `given` names the first columns of a file that has no header.
    """
    start = len(codecs.BOM_UTF8) if head.startswith(codecs.BOM_UTF8) else 0
    text = head[start:]
    if not text.strip(BLANKS):
        return None
    if re.match(rb"\s*\{[ \t]*[\r\n]", text):
        raise InputError(
            f"{name} is one JSON document. Give an array of objects or JSON Lines, or set events.query."
        )
    objects = [parse_object(row)[0] for row in text.splitlines()[:SEARCHED_ROWS]] if b"{" in text else []
    if text.lstrip().startswith(b"{") or any(objects[:3]):
        return JsonLines(list(keys_of(objects, holder_of_items(wanted))), start)
    if given and (layout := _without_header(text, start, given, name)):
        return layout
    best: tuple[_Fit, Delimited] | None = None
    for delimiter in _DELIMITERS:
        score, layout = _with_header(text, start, delimiter, wanted)
        if len(wanted) > 1 and score.wanted_columns == len(wanted):
            return layout
        if best is None or score > best[0]:
            best = score, layout
    return best[1] if best else None


def _without_header(text: bytes, start: int, given: Sequence[str], name: str) -> Delimited | None:
    """The layout of a text whose first columns are the `given` ones. None if it has a header after all."""
    tops = {delimiter: _top(text, delimiter) for delimiter in _DELIMITERS}
    if not all(lacks_header(cells, given) for _, _, cells in tops.values()):
        return None
    widths = {delimiter: usual_width(cells) for delimiter, (_, _, cells) in tops.items()}
    delimiter = max(widths, key=lambda mark: (widths[mark] == len(given), widths[mark]))
    if (width := widths[delimiter]) < len(given):
        raise InputError(f"{name} has {width} columns, but events.columns names {len(given)}. Correct that.")
    _, bounds, _ = tops[delimiter]
    padded = f"{delimiter} ".encode() in text[: bounds[1]]
    return Delimited([*given, *[""] * (width - len(given))], start, 1, delimiter, width, padded)


def _with_header(
    text: bytes, start: int, delimiter: str, wanted: Mapping[str, str]
) -> tuple[_Fit, Delimited]:
    """A text's layout under one delimiter, and how well that fits."""
    rows, bounds, cells = _top(text, delimiter)
    place = find_header(cells, wanted)
    header = _trimmed(cells[place])
    below = [row for row in cells[place + 1 :] if any(row)]
    width = max(len(header), usual_width(below or [header]))
    if any(any(row[len(header) :]) for row in below if len(row) == width):
        width = len(header)
    padded = f"{delimiter} ".encode() in text[bounds[place] : bounds[place + 1]]
    line = int(rows.lines[min(place + 1, len(rows.lines) - 1)]) + 1
    agreeing = sum(len(row) == width for row in below) + 1
    fits_every_row = len(header) > 1 and agreeing == sum(map(any, cells))
    score = _Fit(matches(header, wanted), fits_every_row, agreeing * (len(header) - 1))
    return score, Delimited(header, start + bounds[place + 1], line, delimiter, width, padded)


def _top(text: bytes, delimiter: str) -> tuple[Rows, list[int], list[list[str]]]:
    """A text's rows, and the bounds and the cells of those among which the header lies."""
    rows = find_rows(text, delimiter)
    bounds = [*rows.starts[: SEARCHED_ROWS + 1].tolist(), len(text)][: SEARCHED_ROWS + 1]
    return rows, bounds, [_cells(text[begin:end], delimiter) for begin, end in pairwise(bounds)]


def _cells(row: bytes, delimiter: str) -> list[str]:
    text = row.decode(errors="replace").lstrip("\ufeff")
    with suppress(csv.Error):
        return [
            cell.strip() for cell in next(csv.reader([text], delimiter=delimiter, skipinitialspace=True), [])
        ]
    return [text.strip()]


def _trimmed(cells: list[str]) -> list[str]:
    filled = [place for place, cell in enumerate(cells) if cell]
    return cells[: filled[-1] + 1] if filled else []

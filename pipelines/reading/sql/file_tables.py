"""A query's files as DuckDB's tables.

The usual readers parse them, so that a file means the same with and without a query, and ids stay as written.
"""

import codecs
import json
import os
import re
import shutil
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from streamrec.errors import InputError
from streamrec.pipelines.reading.content import Content, open_content
from streamrec.pipelines.reading.delta import copy_delta
from streamrec.pipelines.reading.files import is_young, sample_file, scan_file
from streamrec.pipelines.reading.formats.dialects import LINE, Delimited, find_layout
from streamrec.pipelines.reading.paths import DELTA_LOG, Place, partition_values
from streamrec.pipelines.reading.pieces import ReadRequest
from streamrec.pipelines.reading.sql.json_shapes import KeyShape, MisshapenError, encoded
from streamrec.pipelines.reading.sql.overlaps import FILE, without_overlaps
from streamrec.pipelines.reading.sql.quoting import literal
from streamrec.pipelines.reading.texts import head_of
from streamrec.rows import limits
from streamrec.rows.columns import FAULT, RAW, locate, whole
from streamrec.rows.json import load_object, parse_object
from streamrec.rows.values import as_texts

_DOCUMENT = re.compile(rb"(\xef\xbb\xbf)?\s*\{[ \t]*[\r\n]")
_OBJECTS = re.compile(rb"(\xef\xbb\xbf)?\s*\{")
_PARQUET = "union_by_name = true, hive_types_autocast = false"
_JSON = "sample_size = -1, map_inference_threshold = -1, field_appearance_threshold = 0, union_by_name = true"
# What DuckDB makes of texts in JSON that look like something else, and of ids that are numbers only in part.
_GUESSED = re.compile(r"\b(JSON|UUID|DATE|TIME(STAMP)?( WITH TIME ZONE)?|\"NULL\")(?=[,)\[]|$)")
_TYPE_OPTIONS = {"all_varchar", "auto_type_candidates", "columns", "column_types", "types", "dtypes"}


@dataclass
class FileTables:
    """Copies files into a folder, in forms that DuckDB reads without guessing."""

    connection: duckdb.DuckDBPyConnection
    folder: Path
    request: ReadRequest
    hints: Collection[str]  # words that a header may hold
    nested: Collection[str]  # the columns and fields that the query takes for lists or records
    faults: list[dict[str, Any]] = field(default_factory=list)  # the malformed rows
    waiting: bool = False  # the half-written end of a file was left out
    _copies: int = 0
    # Of the table that is being copied: the shape of its JSON events, and the file that each copy is of.
    _shape: KeyShape = field(default_factory=KeyShape)
    _originals: dict[str, Place] = field(default_factory=dict)

    def table(self, places: Sequence[Place], header: tuple[str, ...]) -> str:
        """SQL for the rows of some files. `header` names the columns of those that have none."""
        self.request = replace(self.request, header=header)
        self._shape, self._originals = KeyShape(), {}
        copies = [copy for place in places for copy in self._copy(place)]
        if not self._shape.is_uniform:
            copies = [self._conformed(path) if path in self._originals else path for path in copies]
        tables = [path for path in copies if not path.endswith(".json")]
        named = f", filename = '{FILE}'" if len(copies) > 1 else ""
        parts = []
        if tables:
            parts.append(f"from read_parquet({_listed(tables)}, {_PARQUET}{named})")
        if objects := [path for path in copies if path.endswith(".json")]:
            parts.append(self._json("read_json", f"{_listed(objects)}, {_JSON}", named))
        if not parts:
            raise InputError(f"There are no rows in {places[0].name}.")
        rows = " union all by name ".join(parts)
        return without_overlaps(self.connection, rows) if named else rows

    def called(self, reader: str, places: Sequence[Place], options: dict[str, str]) -> str:
        """SQL for a call with options, by which DuckDB's own reader parses the files."""
        is_json = bool(re.fullmatch(r"read_(nd)?json(_auto)?", reader))
        is_text = (is_json or "csv" in reader) and "encoding" not in options
        paths = [self._in_utf8(place) if is_text else self._on_disk(place) for place in places]
        guesses_types = _TYPE_OPTIONS.isdisjoint(options)
        if guesses_types and is_json:
            options = {"sample_size": "-1"} | options
        elif guesses_types and "csv" in reader:
            options = options | {"all_varchar": "true"}
            if "names" in options or "column_names" in options:
                options = {"header": "false"} | options  # DuckDB would take a first row of text for one
        arguments = ", ".join([_listed(paths), *(f"{name} = {value}" for name, value in options.items())])
        return self._json(reader, arguments) if guesses_types and is_json else f"from {reader}({arguments})"

    def _json(self, reader: str, arguments: str, more_options: str = "") -> str:
        found = self.connection.sql(f"from {reader}({arguments})")
        kinds = (literal(_GUESSED.sub("VARCHAR", str(kind))) for kind in found.types)
        columns = ", ".join(f"{literal(name)}: {kind}" for name, kind in zip(found.columns, kinds))
        return f"from {reader}({arguments}\n, columns = {{{columns}}}{more_options})"

    def _copy(self, place: Place) -> Iterator[str]:
        if place.path.endswith(DELTA_LOG):
            copy_delta(place, path := self._name(".parquet"))
            yield path
            return
        with open_content(place.path, self.request.encoding) as content:
            if content.format == "parquet":
                yield self._on_disk(place)
            elif content.format != "text":
                yield from self._sampled(place)
            elif _DOCUMENT.match(head := head_of(content)):
                with open(path := self._name(".json"), "wb") as file:
                    file.writelines(_without_mark(content))
                yield path
            elif _OBJECTS.match(head):
                yield self._objects(place, content)
            else:
                layout = find_layout(head, dict.fromkeys(self.hints, ""), place.name, self.request.header)
                if isinstance(layout, Delimited):
                    names = dict.fromkeys([*layout.distinct_names, *partition_values(place.path)])
                    yield from self._parsed(place, list(names))
                elif layout:
                    yield self._objects(place, content)

    def _sampled(self, place: Place) -> Iterator[str]:
        sample = sample_file(place, self.request.encoding, 100, "", self.request.header)
        return self._parsed(place, sample.column_names if sample else ())

    def _parsed(self, place: Place, names: Sequence[str]) -> Iterator[str]:
        """A table's cells as text, with null for the empty ones."""
        if not names:
            return
        roles = {
            names[at]: self.request.wanted[name]
            for name, at in locate(names, self.request.wanted, place.name).items()
        }
        scan = scan_file(place, replace(self.request, wanted=dict.fromkeys(names, "") | roles, known=None))
        self.waiting |= scan.waiting
        schema = pa.schema(dict.fromkeys(names, pa.string()))
        with pyarrow.parquet.ParquetWriter(
            path := self._name(".parquet"), schema, use_dictionary=False, write_statistics=False
        ) as writer:
            for table in (piece.read() for piece in scan.pieces):
                if FAULT in table.column_names:
                    for row in table.filter(table[FAULT].is_valid()).select([FAULT, RAW, LINE]).to_pylist():
                        self._note(place, row[LINE], row[FAULT], row[RAW])
                    table = table.filter(pc.is_null(table[FAULT]))
                writer.write_table(pa.table([as_texts(whole(table[name])) for name in names], schema=schema))
        yield path

    def _objects(self, place: Place, content: Content) -> str:
        """JSON Lines, less the malformed ones."""
        rest = b""
        number = 0
        young = is_young(place, content, self.request.settle)
        with open(path := self._name(".json"), "wb") as file:
            for chunk in chain(islice(_without_mark(content), self.request.pieces), [b""]):
                lines = (rest + chunk).splitlines(keepends=True)
                rest = b""
                if lines and not lines[-1].endswith(b"\n"):
                    sample_ends = self.request.pieces and parse_object(lines[-1])[1]
                    if chunk or young or sample_ends:  # the line may go on
                        rest = lines.pop()
                for line in lines:
                    number += 1
                    file.write(self._checked(place, number, line) if line.strip() else b"\n")
        self.waiting |= bool(rest.strip())
        self._originals[path] = place
        return path

    def _checked(self, place: Place, number: int, line: bytes) -> bytes:
        """A line of JSON without repeated keys, or a blank one in the place of a malformed one."""
        event, fault = load_object(line)
        if len(line) > limits.ROW_BYTES:
            fault = f"longer than the limit of {limits.ROW_BYTES:,} bytes"
        if fault:
            self._note(place, number, fault, _excerpt(line))
            return b"\n"
        self._shape.count(event)
        return encoded(event)

    def _conformed(self, path: str) -> str:
        """A copy of JSON Lines with all events in one shape, less those that cannot have it."""
        used = {part.lower() for name in self.hints for part in name.split(".")}
        nested = {name.lower() for name in self.nested}
        nested |= {part.lower() for name in self.request.wanted for part in name.split(".")[:-1]}
        with open(path, "rb") as lines, open(copy := self._name(".json"), "wb") as file:
            for number, line in enumerate(lines, 1):
                try:
                    if line.strip():
                        file.write(encoded(self._shape.conformed(json.loads(line), used, nested)))
                except MisshapenError as fault:
                    self._note(self._originals[path], number, str(fault), _excerpt(line))
        os.remove(path)
        return copy

    def _in_utf8(self, place: Place) -> str:
        if codecs.lookup(self.request.encoding).name.startswith("utf-8"):
            return self._on_disk(place)
        with (
            open_content(place.path, self.request.encoding) as content,
            open(path := self._name(""), "wb") as file,
        ):
            file.writelines(content.decoded(0, 2**24))
        return path

    def _on_disk(self, place: Place) -> str:
        if "://" not in place.path and not re.search(r"[*?\[]", place.path):
            return place.path
        path = self._name("")
        with open_content(place.path) as content, content.seekable() as source, open(path, "wb") as file:
            shutil.copyfileobj(source, file)
        return path

    def _note(self, place: Place, line: int, fault: str, row: str) -> None:
        self.faults.append({FAULT: fault, RAW: f"{place.name}: {row}", LINE: line})

    def _name(self, ending: str) -> str:
        self._copies += 1
        return str(self.folder / f"{self._copies}{ending}")


def _excerpt(line: bytes) -> str:
    return line[:2000].decode(errors="replace").strip()


def _listed(paths: Sequence[str]) -> str:
    return f"[{', '.join(map(literal, paths))}]"


def _without_mark(content: Content) -> Iterator[bytes]:
    for number, chunk in enumerate(content.text(0, 2**24)):
        yield chunk if number else chunk.removeprefix(codecs.BOM_UTF8)

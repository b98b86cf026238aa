"""A source's new rows, cut into pieces that tasks read independently."""

import zlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from streamrec.errors import InputError
from streamrec.pipelines.reading.content import open_content
from streamrec.pipelines.reading.formats.dialects import LINE, Layout
from streamrec.pipelines.reading.formats.fingerprints import Fingerprint
from streamrec.pipelines.reading.paths import Unreachable
from streamrec.pipelines.reading.spills import Spill
from streamrec.rows.columns import locate, missing_column
from streamrec.storage import Scratch


class Sizes(NamedTuple):
    """How work is cut up. These bound a task's memory, and never change the result."""

    piece_bytes: int = 16 * 2**20
    task_rows: int = 500_000
    task_bytes: int = 128 * 2**20
    block_rows: int = 2**18


USUAL_SIZES = Sizes()


@dataclass(frozen=True)
class ReadRequest:
    """What to read from a source."""

    wanted: Mapping[str, str]  # columns, each with the setting that names it
    encoding: str = "utf-8"
    scratch: Scratch | None = None
    sizes: Sizes = USUAL_SIZES
    # Gives the learned contents that have one of some heads. None if the source is not a log.
    known: Callable[[Iterable[str]], list[Fingerprint]] | None = None
    resume: bool = True  # whether to leave out the rows of known content
    settle: float | None = None  # seconds for which a file may be half-written
    pieces: int | None = None  # stop a text after so many
    header: tuple[str, ...] = ()  # for text files and sheets that have none
    day_first: bool | None = None  # whether the log's dates are, if that is settled


class Range(NamedTuple):
    """Bytes of a file, as a scan saw them."""

    path: str
    start: int
    size: int
    checksum: int

    def read(self) -> bytes:
        with open_content(self.path) as content:
            text = content.read(self.start, self.size)
        if zlib.crc32(text) != self.checksum:
            raise Unreachable(f"{content.name} changed while it was being read. Run again.")
        return text


@dataclass(frozen=True)
class TextPiece:
    """Whole rows of a text file."""

    text: Range | Spill
    line: int
    layout: Layout
    wanted: Mapping[str, str]
    constants: Mapping[str, str | None]

    @property
    def size(self) -> int:
        return self.text.size

    def read(self) -> pa.Table:
        text = self.text.read() if isinstance(self.text, Range) else self.text.read()[0][0].as_py()
        own = {name: setting for name, setting in self.wanted.items() if name not in self.constants}
        return with_constants(self.layout.parse(text, self.line, own), self.constants)


@dataclass(frozen=True)
class TablePiece:
    """Rows that a library has already parsed."""

    table: Spill
    line: int  # of the table's first row, unless it has the column LINE
    skip: int = 0

    @property
    def size(self) -> int:
        return self.table.size

    def read(self) -> pa.Table:
        table = self.table.read()
        if LINE not in table.column_names:
            table = table.append_column(LINE, pa.array(np.arange(self.line, self.line + len(table))))
        return table.slice(self.skip)


Piece = TextPiece | TablePiece


@dataclass
class Scan:
    """What a pass over a source found."""

    pieces: list[Piece] = field(default_factory=list)
    fingerprint: Fingerprint | None = None  # None if it has no rows
    heads: list[str] = field(default_factory=list)
    # Known contents that it starts with, longest last.
    starts: list[Fingerprint] = field(default_factory=list)
    cut: Piece | None = None  # the known content's last row, if that has since grown and is the first new one
    waiting: bool = False  # its end is half-written, and was left out
    absent: list[str] = field(default_factory=list)  # wanted keys that no JSON object was seen to have
    header: list[str] = field(default_factory=list)
    bookmark: str = ""  # for the next scan of a source that cannot be known by its content alone
    read_on: bool = False  # it started at a bookmark
    appended: bool = False  # and none of its rows can have been read before

    @property
    def continues(self) -> Fingerprint | None:
        return self.starts[-1] if self.starts else None

    def missing_key(self, needed: Mapping[str, str], name: str) -> InputError | None:
        """The error for a needed key that is absent, if one is."""
        return missing_column(self.header, {key: needed[key] for key in self.absent if key in needed}, name)


def constants_for(
    header: list[str], wanted: Iterable[str], folders: Mapping[str, str | None], name: str
) -> dict[str, str | None]:
    """The wanted columns that a file lacks and the names of its folders give."""
    own, values = locate(header, wanted, name), list(folders.values())
    return {
        column: values[at] for column, at in locate([*folders], wanted, name).items() if column not in own
    }


def with_constants(table: pa.Table, constants: Mapping[str, str | None]) -> pa.Table:
    for name, value in constants.items():
        table = table.append_column(name, pa.repeat(pa.scalar(value, pa.string()), len(table)))
    return table

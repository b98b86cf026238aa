"""Layouts that cannot be learned from. Each refusal names the layout and the way forward."""

import re
from collections import Counter
from collections.abc import Sequence

import pyarrow as pa

from streamrec.errors import InputError
from streamrec.pipelines.cli.init.choices import listing
from streamrec.pipelines.cli.init.vocabulary import is_named
from streamrec.pipelines.reading.content import open_content
from streamrec.pipelines.reading.paths import DELTA_LOG, Place
from streamrec.pipelines.reading.texts import head_of
from streamrec.rows.times import AMBIGUOUS, EARLIEST_UNIX_TIME, UNREADABLE, read_times

_MARKUP = re.compile(r"\s*<(\?xml|!doctype|!--|[a-z][\w:.-]*(\s+[\w:.-]+\s*=|>\s*<))", re.IGNORECASE)
_LINES = 500  # that are looked at
_FEWEST_LINES = 5

BASKET_A_LINE = (
    "has one basket a line, with no users or times. streamrec learns who chose what and when, so export a "
    "row for each item, with its order's number, its date and, if there is one, its customer."
)


def refuse_markup(place: Place, encoding: str) -> None:
    """Refuse XML and HTML, of which a reader of CSV would make a table."""
    text = _start_of(place, encoding)
    if _MARKUP.match(text):
        kind = "HTML" if re.search("<html|<table", text[:1000], re.IGNORECASE) else "XML"
        raise InputError(
            f"{place.name} is {kind}, which cannot be read. Export or convert it to CSV, TSV, Excel, JSON or "
            "Parquet, with a row for each record. A product feed can usually be had as TSV."
        )


def refuse_baskets(place: Place, encoding: str) -> None:
    """Refuse a file that has one basket a line. Ask this only of one in which no header was recognised."""
    text = _start_of(place, encoding)
    lines = [line for line in text.splitlines()[:_LINES] if line.strip(",;\t| ")]
    if len(lines) >= _FEWEST_LINES and not text.lstrip().startswith(("{", "[")) and _lists_baskets(lines):
        raise InputError(f"{place.name} {BASKET_A_LINE}")


def require_header(header: Sequence[str], origin: str) -> None:
    """Refuse a file whose first row is an event, which shows in a time among the columns' names."""
    names = [name for name in header if len(name) >= 8 and name[:1].isdigit()]
    times = read_times([pa.array(names, pa.string())], None, "UTC").values
    named = any(is_named(name, "item") for name in header)
    if ((times != UNREADABLE).any() and not named) or all(map(str.isdigit, header)):
        raise InputError(
            f"{origin} seems to have no header: its first row is {listing(header, last='and')}. "
            "Name its columns in order, as in --columns user,item,time."
        )


def _start_of(place: Place, encoding: str) -> str:
    """The first lines of a text file, or "" for any other."""
    if place.path.endswith(DELTA_LOG):
        return ""
    with open_content(place.path, encoding) as content:
        return head_of(content).decode("utf-8-sig", errors="replace") if content.format == "text" else ""


def _lists_baskets(lines: list[str]) -> bool:
    """Whether the lines vary in length, hold no times, and have the same values first as further on."""
    separator = max(",;\t|", key=lambda mark: sum(mark in line for line in lines))
    if not any(separator in line for line in lines):
        separator = " "
    rows = [[cell for part in line.split(separator) if (cell := part.strip(' "'))] for line in lines]
    if max(Counter(map(len, rows)).values()) > 0.9 * len(rows):
        return False
    firsts = [row[0] for row in rows if row]
    further = {cell for row in rows for cell in row[1:]}
    if sum(cell in further for cell in firsts) < len(rows) / 3:
        return False
    cells = pa.array([cell for row in rows for cell in row], pa.string())
    times = read_times([cells], None, "UTC").values
    return bool(((times > EARLIEST_UNIX_TIME) | (times == AMBIGUOUS)).sum() < len(rows) / 2)

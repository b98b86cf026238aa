"""One pass over a text file, which finds where learning stopped and cuts the rest into pieces."""

import codecs
import zlib
from itertools import chain

import numpy as np
import pyarrow as pa

from streamrec.errors import EncodingError, InputError
from streamrec.pipelines.reading.content import Content
from streamrec.pipelines.reading.formats.boundaries import Rows
from streamrec.pipelines.reading.formats.dialects import BLANKS, HEAD_BYTES, JsonLines, Layout, find_layout
from streamrec.pipelines.reading.formats.fingerprints import TAIL_BYTES, Fingerprint, heads, prefixes
from streamrec.pipelines.reading.paths import partition_values
from streamrec.pipelines.reading.pieces import Range, ReadRequest, Scan, TextPiece, constants_for
from streamrec.pipelines.reading.spills import Spill, spill
from streamrec.rows import limits
from streamrec.rows.columns import locate, require

_CHUNK = 2**22
_FOOTER_BYTES = 2**16


def head_of(content: Content) -> bytes:
    """The start of a text file, within which its header lies."""
    head = text_at(content, 0, HEAD_BYTES)
    _check_encoding(head, 1, content.name, len(head) < HEAD_BYTES and head.endswith(b"\n"))
    if b"\0" in head[:4]:
        raise _not_utf8(content.name, 1)
    return head


def scan_text(content: Content, request: ReadRequest, young: bool) -> Scan:
    """Scan CSV or JSON Lines. The last row of a `young` file must have its line end."""
    head, folders = head_of(content), partition_values(content.path)
    if young and len(head) < HEAD_BYTES and b"\n" not in head and b"\r" not in head:
        return Scan(waiting=True)
    layout = find_layout(head, request.wanted, content.name, request.header)
    if layout is None:
        return Scan()
    # A quote that opens in the header, or above it, would swallow the rows.
    top = head[: layout.start].removeprefix(codecs.BOM_UTF8)
    _check_rows(layout.rows(top), len(top), 1, content.name, ended=not young)
    scan = Scan(header=[*layout.header, *folders], heads=heads(head, repr(folders)))
    if request.known:
        scan.starts = _known_starts(content, request.known(scan.heads), request.settle is not None)
    _cut(content, request, layout, scan, head, young)
    if isinstance(layout, JsonLines):
        if scan.pieces and not (scan.starts and request.resume):
            scan.absent = _absent_keys(content, scan.header, request)
    elif scan.pieces or not locate(scan.header, request.wanted, content.name):
        require(scan.header, request.wanted, content.name)
    if scan.fingerprint:
        scan.fingerprint = scan.fingerprint._replace(
            head=scan.heads[: scan.fingerprint.length.bit_length()][-1]
        )
    return scan


def _known_starts(content: Content, known: list[Fingerprint], following: bool) -> list[Fingerprint]:
    """The known contents with which a file starts, shortest first."""
    if content.direct:
        known = [other for other in known if zlib.crc32(_before(content, other.length)) == other.tail]
    # A large file that is being followed grows twice a second: its head and its tail must do.
    if not (following and content.direct and all(other.length > _CHUNK for other in known)):
        known = list(prefixes(content.text(0, _CHUNK), known))
    return sorted(other for other in known if other.open_row or _row_ends(content, other.length))


def _row_ends(content: Content, offset: int) -> bool:
    return text_at(content, offset, 1) in b"\r\n"


def _cut(
    content: Content, request: ReadRequest, layout: Layout, scan: Scan, head: bytes, young: bool
) -> None:
    """Fill in the scan's pieces and fingerprint."""
    seen = Fingerprint().plus(head[: layout.start])
    start = layout.start
    line = layout.line
    constants = constants_for(layout.header, request.wanted, partition_values(content.path), content.name)
    if scan.continues and request.resume:
        seen = scan.fingerprint = scan.continues
        start, line = seen.length, seen.line
        if not _row_ends(content, start):
            start = seen.open_row
            row = text_at(content, seen.open_row, seen.length - seen.open_row)
            scan.cut = TextPiece(_spilled(row, request), line, layout, request.wanted, constants)
    text, before = b"", head[: layout.start] if start == layout.start else _before(content, start)
    for chunk in chain(content.text(start, request.sizes.piece_bytes), [None]):
        text += chunk or b""
        if chunk is not None and len(text) < request.sizes.piece_bytes:
            continue
        rows = layout.rows(text)
        _check_rows(rows, len(text), line, content.name, ended=chunk is None and not young)
        if chunk is None and young:
            scan.waiting, text = bool(text[rows.starts[-1] :].strip()), text[: rows.starts[-1]]
        last, end = _last_row(text, rows, layout, request, whole=chunk is None)
        if not end:
            continue
        piece, text = text[:end], text[end:]
        _check_encoding(piece, line, content.name)
        held = (
            Range(content.path, start, end, zlib.crc32(piece)) if content.direct else _spilled(piece, request)
        )
        scan.pieces.append(TextPiece(held, line, layout, request.wanted, constants))
        seen = seen.plus(piece[seen.length - start :])
        before = (before + piece[-TAIL_BYTES:])[-TAIL_BYTES:]
        line += int(rows.lines[last]) + len(piece[rows.starts[last] :].splitlines()[1:])
        open_row = 0 if text else start + int(rows.starts[last])
        scan.fingerprint = seen._replace(tail=zlib.crc32(before), line=line, open_row=open_row)
        start += end
        if len(scan.pieces) == request.pieces:
            return


def _spilled(text: bytes, request: ReadRequest) -> Spill:
    return spill(request.scratch, pa.table({"text": pa.array([text], pa.large_binary())}))


def _last_row(text: bytes, rows: Rows, layout: Layout, request: ReadRequest, whole: bool) -> tuple[int, int]:
    """The number of the last row that is neither blank nor a total, and where it ends; else zeros.

    Unless the text is `whole`, the row after its last line end does not count.
    """
    bounds = np.append(rows.starts, len(text)) if whole else rows.starts
    filled = len(text.rstrip(BLANKS))
    if not whole and len(text) - filled > 2 * limits.ROW_BYTES:  # too many blank rows to carry along
        return len(bounds) - 1, int(bounds[-1])
    for last in range(min(int(np.searchsorted(bounds, filled)), len(bounds) - 1))[::-1]:
        row = text[bounds[last] : bounds[last + 1]].rstrip(b"\r\n")
        if filled - bounds[last + 1] > _FOOTER_BYTES or not layout.is_footer(row, request.wanted):
            return last, int(bounds[last]) + len(row)
    return 0, 0


def _check_rows(rows: Rows, size: int, line: int, name: str, ended: bool) -> None:
    sizes = np.diff(rows.starts, append=size)
    if rows.unclosed is not None and (ended or rows.broken or sizes[-1] > limits.ROW_BYTES):
        within = "" if ended or rows.broken else f" within the limit of {limits.ROW_BYTES:,} bytes a row"
        raise InputError(
            f"{name}, line {line + rows.unclosed}: a quote opens and never closes{within}. Close it, or "
            'remove it. A quote inside a quoted field is written twice ("").'
        )
    if sizes.max() > limits.ROW_BYTES:
        raise InputError(
            f"{name}, line {line + rows.lines[sizes.argmax()]}: the row is longer than the limit of "
            f"{limits.ROW_BYTES:,} bytes. Export the file without its longest columns."
        )


def _check_encoding(text: bytes, line: int, name: str, whole: bool = True) -> None:
    try:
        if not text.isascii():
            codecs.utf_8_decode(text, "strict", whole)
    except UnicodeDecodeError as error:
        raise _not_utf8(name, line + text.count(b"\n", 0, error.start)) from None


def _not_utf8(name: str, line: int) -> EncodingError:
    return EncodingError(
        f"{name}, line {line}: the text is not UTF-8. Set `encoding` in the settings to what the file was "
        'saved in, such as encoding = "cp1252" (Windows) or "utf-16".'
    )


def _absent_keys(content: Content, header: list[str], request: ReadRequest) -> list[str]:
    """The wanted keys that neither the first objects nor the text after them show."""
    absent = request.wanted.keys() - locate(header, request.wanted, content.name)
    if not absent:
        return []
    for chunk in map(bytes.lower, content.text(0, _CHUNK)):
        absent = {name for name in absent if f'{name.rpartition(".")[2].lower()}"'.encode() not in chunk}
        if not absent:
            break
    return [name for name in request.wanted if name in absent]


def _before(content: Content, offset: int) -> bytes:
    return text_at(content, max(0, offset - TAIL_BYTES), min(offset, TAIL_BYTES))


def text_at(content: Content, start: int, size: int) -> bytes:
    """Up to `size` bytes of a file's text."""
    text = b""
    for chunk in content.text(start, size if content.direct else HEAD_BYTES):
        if len(text := text + chunk) >= size:
            break
    return text[:size]

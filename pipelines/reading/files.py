"""Reading a file of any format."""

from collections.abc import Sequence

import pyarrow as pa

from streamrec.errors import InputError
from streamrec.pipelines.reading.content import Content, Unfinished, open_content
from streamrec.pipelines.reading.delta import sample_delta, scan_delta
from streamrec.pipelines.reading.formats.dialects import LINE, JsonLines, find_layout
from streamrec.pipelines.reading.nesting import keys_of, unnest_objects
from streamrec.pipelines.reading.paths import DELTA_LOG, Place, partition_values
from streamrec.pipelines.reading.pieces import ReadRequest, Scan, Sizes, with_constants
from streamrec.pipelines.reading.tables import scan_tables, tables_in
from streamrec.pipelines.reading.texts import head_of, scan_text, text_at
from streamrec.rows.columns import FAULT, RAW
from streamrec.rows.json import objects_table, parse_object

_SAMPLED_KEYS = 1000  # objects that use ids as keys have no end of them


def scan_file(place: Place, request: ReadRequest) -> Scan:
    """Pass once over a file, and cut what is new in it into pieces."""
    if place.scan:
        return place.scan(place, request)
    if place.path.endswith(DELTA_LOG):
        return scan_delta(place, request)
    try:
        with open_content(place.path, request.encoding) as content:
            if content.format != "text":
                return scan_tables(content, request)
            return scan_text(content, request, is_young(place, content, request.settle))
    except Unfinished:
        if place.younger_than(request.settle):
            return Scan(waiting=True)
        raise
    except pa.ArrowInvalid as error:  # such as a column of text that is not UTF-8
        raise InputError(f"{place.name} cannot be read: {error}. Export it again.") from None


def is_young(place: Place, content: Content, settle: float | None) -> bool:
    """Whether a file may be half-written. One that has grown since it was listed may, however old it was."""
    has_grown = settle is not None and place.size not in (None, content.size)
    return has_grown or place.younger_than(settle)


def sample_file(
    place: Place, encoding: str, rows: int, holder: str, header: Sequence[str] = ()
) -> pa.Table | None:
    """A file's first rows, if it has any, with all its columns. The list `holder` is unnested.

    `header` names the columns of a file that does not.
    """
    if place.path.endswith(DELTA_LOG):
        return sample_delta(place, rows, holder)
    with open_content(place.path, encoding) as content:
        if content.format != "text":
            table = next(tables_in(content, {}, rows, holder, header), None)
        elif isinstance(layout := find_layout(head_of(content), {}, place.name, header), JsonLines):
            text = text_at(content, layout.start, 100 * rows)
            table = _sample_objects(text.splitlines()[:rows], holder)
        elif layout:
            names = dict.fromkeys(layout.distinct_names, "")
            request = ReadRequest(
                names, encoding, sizes=Sizes(piece_bytes=100 * rows), pieces=1, header=tuple(header)
            )
            table = next((piece.read() for piece in scan_text(content, request, young=False).pieces), None)
        else:
            table = None
    if not table:
        return None
    table = table.select(
        [at for at, name in enumerate(table.column_names) if name not in ("", LINE, FAULT, RAW)]
    )
    folders = {
        name: value for name, value in partition_values(place.path).items() if name not in table.column_names
    }
    return with_constants(table.slice(0, rows), folders)


def _sample_objects(lines: list[bytes], holder: str) -> pa.Table:
    objects = [fields for fields, _ in map(parse_object, lines) if fields]
    keys = {key: "" for key, _ in keys_of(objects, holder).most_common(_SAMPLED_KEYS)}
    return unnest_objects(objects, keys, holder, {}) if holder else objects_table(objects, keys)

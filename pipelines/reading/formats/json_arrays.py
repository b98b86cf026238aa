"""A JSON array as JSON Lines, one element at a time, so that a file of any size streams."""

import codecs
import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain

from streamrec.rows import limits

ARRAY = re.compile(rb"(\xef\xbb\xbf)?\s*\[\s*[{\]]")  # the start of an array of objects

_BETWEEN = re.compile(r"[\s,\ufeff]*")
_ONE_LINE = str.maketrans("\r\n", "  ")


def as_lines(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """The elements of one array, or of several in a row. Raises `EOFError` if the last does not close.

    >>> b"".join(as_lines([b'[{"a":\\n1}, {"a"', b': "]"}]']))
    b'{"a": 1}\\n{"a": "]"}\\n'
    """
    decoder = json.JSONDecoder(strict=False)
    text = ""
    count = 0
    inside = False
    for chunk in chain(codecs.iterdecode(chunks, "utf-8", "surrogateescape"), [None]):
        text = text + (chunk or "")
        start = 0
        lines = list[str]()
        while (start := _BETWEEN.match(text, start).end()) < len(text):  # type: ignore[union-attr]
            if text[start] == ("]" if inside else "["):
                inside = not inside
                start += 1
                continue
            try:
                end = decoder.raw_decode(text, start)[1]
            except (ValueError, RecursionError) as error:
                if len(text) - start > limits.ROW_BYTES:
                    cause = getattr(error, "msg", "nested too deeply")
                    raise ValueError(
                        f"element {count + len(lines) + 1:,} is not valid JSON within the limit of "
                        f"{limits.ROW_BYTES:,} bytes ({cause})"
                    ) from None
                break
            if end == len(text) and chunk is not None:  # a number may go on
                break
            lines.append(text[start:end].translate(_ONE_LINE) + "\n")
            start = end
        text, count = text[start:], count + len(lines)
        yield "".join(lines).encode(errors="surrogateescape")
    if inside or text:
        raise EOFError(f"it breaks off, or is not valid JSON, at element {count + 1:,}")

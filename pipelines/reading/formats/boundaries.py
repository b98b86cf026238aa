"""Where the rows of a text start. Only this knowledge lets a file be parsed in independent pieces."""

from typing import NamedTuple

import numpy as np

from streamrec.jit.compiler import kernel

_QUOTE, _RETURN, _NEWLINE, _SPACE = b'"\r\n '


class Rows(NamedTuple):
    """The rows of a text. The last is what follows the last line end, and may be empty."""

    starts: np.ndarray  # offsets
    lines: np.ndarray  # line ends before each row
    unclosed: int | None  # line ends before a quote in the last row that does not close
    broken: bool  # whether that quote ran on into another row's, so that more text cannot close it


def find_rows(text: bytes, delimiter: str | None) -> Rows:
    """Split a text that starts at a row. Without a delimiter, quotes mean nothing."""
    codes = np.frombuffer(text, np.uint8)
    starts = np.zeros(np.count_nonzero(codes <= _RETURN) + 1, np.int64)  # room for every line end
    lines = np.zeros_like(starts)
    count, unclosed, broken = _walk(codes, ord(delimiter or "\0"), starts, lines)
    return Rows(starts[:count], lines[:count], None if unclosed < 0 else unclosed, broken)


@kernel
def _walk(text: np.ndarray, delimiter: int, starts: np.ndarray, lines: np.ndarray) -> tuple[int, int, bool]:
    count, line, opened, escaped, size = 1, 0, -1, -1, len(text)
    for at in range(size):
        byte = text[at]
        if byte > _QUOTE:
            continue
        following = text[at + 1] if at + 1 < size else _SPACE
        if byte == _NEWLINE or (byte == _RETURN and following != _NEWLINE):
            line += 1
            if opened < 0:
                starts[count], lines[count] = at + 1, line
                count += 1
        elif byte == _QUOTE and delimiter and at != escaped:
            if opened < 0:
                if at == starts[count - 1] or text[at - 1] == delimiter:
                    opened = line
            elif following == _QUOTE:
                escaped = at + 1
            else:
                after = at + 1
                while after < size and text[after] == _SPACE:
                    after += 1
                if opened < line and after < size and text[after] != delimiter and text[after] > _SPACE:
                    return count, opened, True
                opened = -1
    return count, opened, False

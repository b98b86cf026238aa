"""Knowing content again: under another name, or as the start of something longer.

The content of a text file is its UTF-8 bytes. That of a table is eight bytes of hash for each row.
Stores keep fingerprints, so the way they are made never changes.
"""

import hashlib
import zlib
from collections.abc import Iterable, Iterator
from typing import NamedTuple

HEAD_BYTES = TAIL_BYTES = 4096


class Fingerprint(NamedTuple):
    """Content up to the end of its last row, without the line end."""

    length: int = 0
    checksum: int = 0  # a CRC-32, which can be continued when the content grows
    head: str = ""  # the longest of its `heads`
    tail: int = 0  # the CRC-32 of its last TAIL_BYTES, if it is a text
    line: int = 0  # on which it ends
    open_row: int = 0  # the offset at which that row starts, if it had no line end

    def plus(self, content: bytes) -> "Fingerprint":
        """With the length and the checksum of the content continued."""
        return self._replace(length=self.length + len(content), checksum=zlib.crc32(content, self.checksum))


def heads(content: bytes, salt: str) -> list[str]:
    """Digests of the first 1, 2, 4, ... bytes. Content that starts with another has the other's head here."""
    sizes = [2**power for power in range(min(len(content), HEAD_BYTES).bit_length())]
    return [hashlib.blake2b(salt.encode() + content[:size], digest_size=8).hexdigest() for size in sizes]


def prefixes(chunks: Iterable[bytes], known: Iterable[Fingerprint]) -> Iterator[Fingerprint]:
    """Those of the known fingerprints with which the content starts, shortest first."""
    waiting, seen = sorted(known, reverse=True), Fingerprint()
    if not waiting:
        return
    for chunk in chunks:
        while waiting and waiting[-1].length <= seen.length + len(chunk):
            other = waiting.pop()
            step = other.length - seen.length
            seen, chunk = seen.plus(chunk[:step]), chunk[step:]
            if seen.checksum == other.checksum:
                yield other
        if not waiting:
            return
        seen = seen.plus(chunk)

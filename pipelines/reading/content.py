"""The bytes of one file, on a disk, on S3 or on the web, unpacked and in UTF-8."""

import codecs
import io
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from typing import IO, Literal

import pyarrow as pa
from fsspec.spec import AbstractBufferedFile

from streamrec.errors import InputError
from streamrec.pipelines.reading.paths import Unreachable, fetching, is_web, open_web, public_name
from streamrec.pipelines.reading.s3 import open_key

_PACKINGS = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd", b"BZh9": "bz2"}
_FORMATS: dict[bytes, Literal["parquet", "excel"]] = {
    b"PAR1": "parquet",
    b"PK\x03\x04": "excel",
    b"\xd0\xcf\x11\xe0": "excel",
}
_BUFFER = 2**20


class Unfinished(InputError):
    """A file ends too early. Its writer may still be at work."""


class Content:
    """An open file. All reads see the same file, even if it is renamed meanwhile."""

    def __init__(self, path: str, size: int, fetch: Callable[[int, int], bytes], encoding: str) -> None:
        self.path, self.name, self.size, self._fetch = path, public_name(path), size, fetch
        self.encoding = codecs.lookup(encoding).name.removesuffix("-sig")
        start = self.read(0, 4)
        self.packing = next((name for magic, name in _PACKINGS.items() if start.startswith(magic)), None)

    @cached_property
    def format(self) -> Literal["parquet", "excel", "text"]:
        return _FORMATS.get(next(self._unpacked(0, 4), b""), "text")

    @property
    def direct(self) -> bool:
        """Whether another task can fetch a part of the text by its offsets."""
        return not self.packing and self.encoding == "utf-8" and not is_web(self.path)

    def read(self, start: int, size: int) -> bytes:
        """Bytes as they are stored."""
        size = min(size, self.size - start)
        with fetching(self.path):
            return self._fetch(start, size) if size > 0 else b""

    def text(self, start: int, size: int) -> Iterator[bytes]:
        """The text in UTF-8 from its byte `start`, in chunks of about `size`."""
        if self.encoding == "utf-8":
            return self._unpacked(start, size)
        return _after(start, self._recoded(size))

    @contextmanager
    def seekable(self) -> Iterator[IO[bytes]]:
        """The unpacked bytes as a file."""
        if not self.packing:
            yield _Reader(self)
            return
        with tempfile.TemporaryFile() as copy:
            copy.writelines(self._unpacked(0, _BUFFER))
            copy.seek(0)
            yield copy

    def _unpacked(self, start: int, size: int) -> Iterator[bytes]:
        if self.packing:
            return _after(start, self._inflated(size))
        return (self.read(offset, size) for offset in range(start, self.size, size))

    def _inflated(self, size: int) -> Iterator[bytes]:
        try:
            stream = pa.input_stream(_Reader(self), self.packing)
            while chunk := stream.read(size):
                yield chunk
        except OSError as error:
            raise Unfinished(
                f"{self.name} is not a whole {self.packing} file: {error}. Export it again."
            ) from None

    def _recoded(self, size: int) -> Iterator[bytes]:
        try:
            yield from (text.encode() for text in codecs.iterdecode(self._unpacked(0, size), self.encoding))
        except UnicodeError as error:
            kind = Unfinished if "truncated" in str(error) or "incomplete" in str(error) else InputError
            raise kind(
                f"{self.name} is not text in {self.encoding}. Set its `encoding` in the settings."
            ) from None


@contextmanager
def open_content(path: str, encoding: str = "utf-8") -> Iterator[Content]:
    """Open a file. One on the web is downloaded first."""
    with ExitStack() as opened:
        with fetching(path):
            size, fetch = open_key(path) if path.startswith("s3://") else _in_file(path, opened)
        yield Content(path, size, fetch, encoding)


def _in_file(path: str, opened: ExitStack) -> tuple[int, Callable[[int, int], bytes]]:
    file = opened.enter_context(tempfile.TemporaryFile() if is_web(path) else open(path, "rb"))  # noqa: SIM115
    if is_web(path):
        with open_web(path) as response:
            shutil.copyfileobj(response, file)
            if response.length:
                raise Unreachable(f"The download of {public_name(path)} broke off. Run again.")

    def fetch(start: int, size: int) -> bytes:
        file.seek(start)
        return file.read(size)

    return file.seek(0, io.SEEK_END), fetch


def _after(start: int, chunks: Iterator[bytes]) -> Iterator[bytes]:
    for chunk in chunks:
        if start < len(chunk):
            yield chunk[start:]
        start = max(0, start - len(chunk))


class _Reader(AbstractBufferedFile):
    """A position of its own in a `Content`, for libraries that want a file."""

    def __init__(self, content: Content) -> None:
        self._content = content
        super().__init__(None, content.name, size=content.size, block_size=_BUFFER)

    def _fetch_range(self, start: int, end: int) -> bytes:
        return self._content.read(start, end - start)

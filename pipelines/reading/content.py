"""The bytes of one file, on a disk, on S3 or on the web, unpacked and in UTF-8."""

import codecs
import io
import re
import shutil
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from typing import IO, Literal
from zipfile import BadZipFile, ZipFile

import pyarrow as pa
from fsspec.spec import AbstractBufferedFile

from streamrec.errors import EncodingError, InputError
from streamrec.pipelines.reading.database_files import file_engine
from streamrec.pipelines.reading.formats.json_arrays import ARRAY, as_lines
from streamrec.pipelines.reading.paths import Unreachable, fetching, is_web, open_web, public_name
from streamrec.pipelines.reading.s3 import open_key

_ZIP = b"PK\x03\x04"
_WORKBOOK_PARTS = {"[Content_Types].xml", "mimetype"}
_PACKINGS = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd", b"BZh9": "bz2"}
_FORMATS: dict[bytes, Literal["parquet", "excel"]] = {
    b"PAR1": "parquet",
    _ZIP: "excel",
    b"\xd0\xcf\x11\xe0": "excel",
}
_BUFFER = 2**20
_DATABASE = re.compile(r"\.(db3?|sqlite3?|duckdb)$", re.I)  # such a file must not be opened in this process


class Unfinished(InputError):
    """A file ends too early. Its writer may still be at work."""


class Content:
    """An open file. All reads see the same file, even if it is renamed meanwhile."""

    def __init__(self, path: str, size: int, fetch: Callable[[int, int], bytes], encoding: str) -> None:
        self.path = path
        self.name = public_name(path)
        self.size = size
        self._fetch = fetch
        self.encoding = codecs.lookup(encoding).name.removesuffix("-sig")
        start = self.read(0, 4)
        self.packing = next((name for magic, name in _PACKINGS.items() if start.startswith(magic)), None)
        self._member = self._zipped_table() if start == _ZIP else None
        self.packing = "zip" if self._member else self.packing

    @cached_property
    def format(self) -> Literal["parquet", "excel", "text"]:
        return _FORMATS.get(next(self._unpacked(0, 4), b""), "text")

    @property
    def direct(self) -> bool:
        """Whether another task can fetch a part of the text by its offsets."""
        return not (self.packing or self.encoding != "utf-8" or is_web(self.path) or self._is_array)

    def read(self, start: int, size: int) -> bytes:
        """Bytes as they are stored."""
        size = min(size, self.size - start)
        with fetching(self.path):
            return self._fetch(start, size) if size > 0 else b""

    def text(self, start: int, size: int) -> Iterator[bytes]:
        """The text in UTF-8 from its byte `start`, in chunks of about `size`. A JSON array is JSON Lines."""
        return _after(start, self._elements(size)) if self._is_array else self.decoded(start, size)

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

    @cached_property
    def _is_array(self) -> bool:
        return bool(ARRAY.match(next(self.decoded(0, 4096), b"")))

    def _elements(self, size: int) -> Iterator[bytes]:
        try:
            yield from filter(None, as_lines(self.decoded(0, max(size, _BUFFER))))
        except InputError:
            raise
        except (EOFError, ValueError) as error:
            kind = Unfinished if isinstance(error, EOFError) else InputError
            raise kind(f"{self.name} is not a whole JSON array: {error}. Export it again.") from None

    def decoded(self, start: int, size: int) -> Iterator[bytes]:
        """The same as `text`, but a JSON array stays as it is written."""
        return self._unpacked(start, size) if self.encoding == "utf-8" else _after(start, self._recoded(size))

    def _zipped_table(self) -> str | None:
        """The name of the one table in a zip archive. None for a workbook, which is such an archive too."""
        try:
            names = ZipFile(_Reader(self)).namelist()
        except (BadZipFile, ValueError, NotImplementedError):
            return None  # opening it as a workbook says that it is cut short
        if _WORKBOOK_PARTS.intersection(names):
            return None
        files = [
            name for name in names if not re.search(r"(^|/)(\.|__MACOSX/|Thumbs\.db$|desktop\.ini$)|/$", name)
        ]
        tables = [
            name for name in files if re.search(r"\.([cpt]sv|\w*json\w?|parquet|xls\w?|ods)$", name, re.I)
        ] or files
        if len(tables) != 1:
            listed = f"{len(tables)} tables: {', '.join(tables[:10])}" if tables else "no files"
            raise InputError(
                f"{self.name} is a zip archive of {listed}. Unpack it, and name the files to read."
            )
        return tables[0]

    def _unpacked(self, start: int, size: int) -> Iterator[bytes]:
        if self.packing:
            return _after(start, self._inflated(size))
        return (self.read(offset, size) for offset in range(start, self.size, size))

    def _stream(self) -> IO[bytes]:
        file = _Reader(self)
        return ZipFile(file).open(self._member) if self._member else pa.input_stream(file, self.packing)

    def _inflated(self, size: int) -> Iterator[bytes]:
        try:
            with self._stream() as stream:
                while chunk := stream.read(size):
                    yield chunk
        except RuntimeError as error:  # such as a zip archive with a password
            raise InputError(f"{self.name} cannot be unpacked: {error}. Unpack it yourself.") from None
        except (OSError, BadZipFile, EOFError, ValueError, zlib.error) as error:
            raise Unfinished(
                f"{self.name} is not a whole {self.packing} file: {error}. Export it again."
            ) from None

    def _recoded(self, size: int) -> Iterator[bytes]:
        try:
            yield from (text.encode() for text in codecs.iterdecode(self._unpacked(0, size), self.encoding))
        except UnicodeError as error:
            kind = Unfinished if "truncated" in str(error) or "incomplete" in str(error) else EncodingError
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
    if _DATABASE.search(path) and not is_web(path) and file_engine(path):
        raise InputError(
            f"{public_name(path)} is a database, which needs a query. Set `query` beside `path`."
        )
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

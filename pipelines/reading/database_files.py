"""Reading a database's file without ever opening it in this process.

POSIX drops all of a process's locks on a file when it closes any descriptor of that file. If the program that
called `fit` has its own connection to the shop's SQLite file, its later commits would then be invisible to
others, and could be lost. So a child process opens the file.
"""

import json
import marshal
import os
import subprocess
import sys
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any
from urllib.parse import quote

import pyarrow as pa

from streamrec.rows.values import id_text

_PYTHON = (sys.executable, "-I", "-S")  # without site-packages, it starts in a few milliseconds
_PRINT_HEADER = "import sys; sys.stdout.buffer.write(open(sys.argv[1], 'rb').read(16))"


def file_engine(path: str) -> str:
    """Whether a file is a database of "sqlite" or of "duckdb". Empty if it is neither, or cannot be read."""
    try:
        if not os.path.isfile(path) or (status := os.stat(path)).st_size < 16:
            return ""
        header = _read_header(path, status.st_ino)
    except (OSError, subprocess.CalledProcessError):
        return ""
    if header == b"SQLite format 3\0":
        return "sqlite"
    return "duckdb" if header[8:12] == b"DUCK" else ""


@lru_cache(maxsize=1024)
def _read_header(path: str, inode: int) -> bytes:
    """The `inode` is only for the cache, so that a file which was replaced is read again."""
    return subprocess.run([*_PYTHON, "-c", _PRINT_HEADER, path], capture_output=True, check=True).stdout


class SqliteConnection:
    """A read-only connection, held by a child process. Its faults are raised as `OSError`."""

    def __init__(self, path: str, lock_seconds: float) -> None:
        program = Path(__file__).with_name("sqlite_child.py")
        self._child = subprocess.Popen(
            [*_PYTHON, str(program), f"file:{quote(os.fsencode(path))}?mode=ro", str(lock_seconds)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )

    def run(self, statement: str) -> pa.RecordBatchReader:
        """The rows of a statement whose values are all text or null. Read them before the next statement."""
        assert self._child.stdin
        self._child.stdin.write(json.dumps(statement).encode() + b"\n")
        self._child.stdin.flush()
        schema = pa.schema([(name, pa.string()) for name in self._receive()])
        return pa.RecordBatchReader.from_batches(schema, self._batches(schema))

    def close(self) -> None:
        with self._child:
            self._child.kill()

    def _batches(self, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
        while columns := self._receive():
            yield pa.record_batch(list(map(_as_text, columns)), schema=schema)

    def _receive(self) -> Any:
        assert self._child.stdout
        size = int.from_bytes(self._child.stdout.read(8))
        message = self._child.stdout.read(size)
        if not size or len(message) < size:
            raise OSError("the process that reads the file has ended")
        answer = marshal.loads(message)
        if isinstance(answer, str):
            raise OSError(answer)
        return answer


def _as_text(cells: tuple[bytes | None, ...]) -> pa.Array:
    try:
        return pa.array(cells, pa.binary()).cast(pa.string())
    except pa.ArrowInvalid:  # an id may be a blob
        return pa.array([None if cell is None else id_text(cell) for cell in cells], pa.string())

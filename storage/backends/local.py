"""Named bytes in a local folder. `s3.Bucket` offers the same on S3."""

import os
import secrets
import shutil
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Protocol, TypeVar

from streamrec.storage.backends.faults import Unavailable

Result = TypeVar("Result")

_STAMP = "%Y%m%dT%H%M%S.%f"


def new_name(kind: str, writer: str = "") -> str:
    """A name that nothing else has. Names of one kind sort by the time when they were made."""
    return f"{kind}-{stamp(time.time())}-{secrets.token_hex(4)}{writer}"


def stamp(seconds: float) -> str:
    """A time since 1970, as it stands after the kind in a name."""
    return f"{datetime.fromtimestamp(seconds, UTC):{_STAMP}}"


def birth(name: str) -> float:
    """When `new_name` made a name, in seconds since 1970. Other names are infinitely young."""
    try:
        return datetime.strptime(name.split("-")[-2], _STAMP).replace(tzinfo=UTC).timestamp()
    except (IndexError, ValueError):
        return float("inf")


class Files(Protocol):
    """What a store needs of the place where it lives. Keys are paths with `/`."""

    echo_seconds: float  # for this long, a write whose answer was lost may be made once more

    def get(self, key: str, span: tuple[int, int] | None = None) -> bytes | None:
        """A file's content or that between two offsets, or None if there is no such file."""

    def put(self, files: Mapping[str, bytes], durable: bool = True) -> None:
        """Write new files. A crash may leave them half-written, so name them only afterwards."""

    def create(self, key: str, data: bytes) -> bool:
        """Write a file durably, whole or not at all. False if the key is taken."""

    def names(self, folder: str) -> list[str]:
        """The files and folders directly inside a folder, sorted."""

    def delete(self, key: str) -> None:
        """Remove a file, or a folder with all it holds. It need not exist."""

    def each(self, call: Callable[[str], Result], keys: Sequence[str]) -> list[Result]:
        """Make a call for each key: side by side, where the time goes into waiting."""


class Folder:
    """`Files` on a local or shared disk."""

    echo_seconds = 0.0

    def __init__(self, location: str) -> None:
        self.root = Path(location)

    def get(self, key: str, span: tuple[int, int] | None = None) -> bytes | None:
        with self._explained("read"), suppress(FileNotFoundError), open(self.root / key, "rb") as file:
            if span is None:
                return file.read()
            file.seek(span[0])
            return file.read(span[1] - span[0])
        return None

    def put(self, files: Mapping[str, bytes], durable: bool = True) -> None:
        with self._explained("write to"):
            changed: set[Path] = set()
            for key, data in files.items():
                path = self.root / key
                changed |= {path, *_make_folder(path.parent)}
                path.write_bytes(data)
            # Syncing after all the writing lets the file system flush its journal once.
            if durable:
                for path in changed:
                    _sync(path)

    def create(self, key: str, data: bytes) -> bool:
        draft, path = f"scratch/{new_name('file')}", self.root / key
        try:
            self.put({draft: data}, durable=False)
            with self._explained("write to"):
                _sync(self.root / draft)  # its name in the scratch folder need not last
                folders = _make_folder(path.parent)
                try:
                    os.link(self.root / draft, path)
                except FileExistsError:
                    return False
                for folder in {self.root, *folders}:
                    _sync(folder)
            return True
        finally:
            with suppress(Unavailable):
                self.delete(draft)

    def names(self, folder: str) -> list[str]:
        with self._explained("read"), suppress(FileNotFoundError, NotADirectoryError):
            return sorted(os.listdir(self.root / folder))
        return []

    def delete(self, key: str) -> None:
        path = self.root / key
        with self._explained("write to"), suppress(FileNotFoundError):
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink()

    def each(self, call: Callable[[str], Result], keys: Sequence[str]) -> list[Result]:
        return list(map(call, keys))

    @contextmanager
    def _explained(self, verb: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise Unavailable(
                f"Cannot {verb} the store {self.root}: {error.strerror or error}. Nothing committed is "
                "lost. Check the path, its permissions and the disk's free space, and run again."
            ) from None


def _make_folder(folder: Path) -> list[Path]:
    """Make a folder for a new file. Returns the folders whose entries change."""
    if folder.exists():
        return [folder]
    changed = _make_folder(folder.parent)
    folder.mkdir(exist_ok=True)
    return [*changed, folder]


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)

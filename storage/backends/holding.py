"""A store's file, kept readable for as long as it is needed, whatever happens to the store.

On a disk of this machine the file itself stays open, which outlasts its deletion. From S3 or a network disk
it is copied to a local file without a name. No other user can open that one, and it goes with its last
reader or with the process, even in a crash. So there is no cache to clean, or for `forget` to find.
"""

import os
import tempfile
import weakref
import zlib
from contextlib import suppress
from pathlib import Path
from typing import IO

import psutil

from streamrec.jit.cache import cache_folder
from streamrec.storage.backends.faults import Damaged, Unavailable
from streamrec.storage.backends.local import Files, Folder

_OWN_DISKS = {"apfs", "btrfs", "ext3", "ext4", "f2fs", "hfs", "overlay", "tmpfs", "xfs", "zfs"}
_READ_BYTES = 1 << 18


class Held:
    """An open file that any thread may read."""

    def __init__(self, file: IO[bytes]) -> None:
        self._descriptor = file.fileno()
        weakref.finalize(self, file.close)

    def read(self, start: int, length: int) -> bytes:
        try:
            return os.pread(self._descriptor, length, start)
        except OSError as error:
            raise Unavailable(f"Cannot read users' state from the disk: {error.strerror}.") from None


# A replica that opens a later snapshot fetches only the files that it does not hold yet.
_copies: weakref.WeakValueDictionary[tuple[str, str], Held] = weakref.WeakValueDictionary()


def hold(files: Files, key: str, expected: str) -> Held:
    """Open a file. Raises `Damaged` unless it has the expected checksum."""
    if held := _copies.get((key, expected)):
        return held
    if isinstance(files, Folder) and _is_own_disk(files.root):
        with suppress(OSError):  # the copy says what is wrong
            held = Held((files.root / key).open("rb", buffering=0))
    copied = held is None
    held = held or _copy(files, key)
    crc = offset = 0
    while data := held.read(offset, _READ_BYTES):
        crc = zlib.crc32(data, crc)
        offset += len(data)
    if crc != int(expected, 16):
        raise Damaged(f"{key} is damaged: it differs from its checksum.")
    if copied:
        _copies[key, expected] = held
    return held


def _is_own_disk(folder: Path) -> bool:
    folder = folder.resolve()
    kinds = {Path(d.mountpoint): d.fstype for d in psutil.disk_partitions(all=True)}
    return next((kinds[path] for path in (folder, *folder.parents) if path in kinds), "") in _OWN_DISKS


def _copy(files: Files, key: str) -> Held:
    data, folder = files.get(key), cache_folder()
    if data is None:
        raise Damaged(f"{key} is missing.")
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    try:
        place = folder if os.access(folder, os.W_OK) else None
        held = Held(file := tempfile.TemporaryFile(dir=place))  # noqa: SIM115
        file.write(data)
        file.flush()
    except OSError as error:
        raise Unavailable(
            f"Cannot copy users' state to this machine's disk: {error.strerror}. "
            "Set STREAMREC_CACHE to a folder with room for the snapshot."
        ) from None
    return held

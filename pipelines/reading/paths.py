"""The files that a path, folder, glob or URL stands for."""

import glob
import os
import re
import secrets
import time
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from http.client import HTTPException, HTTPResponse
from pathlib import Path
from stat import S_ISREG
from typing import Any, NamedTuple
from urllib.error import HTTPError
from urllib.parse import quote, unquote, urlsplit
from urllib.request import urlopen

from botocore.exceptions import BotoCoreError, ClientError
from fsspec.utils import glob_translate

from streamrec.errors import InputError
from streamrec.pipelines.reading.s3 import list_keys, split_s3
from streamrec.settings.addresses import is_address

_KINDS = "csv|tsv|psv|tab|txt|log|dat|jsonl|ndjson|json|parquet|parq|pq|xls[xmb]?|ods|zip"
_PACKED = "gz|gzip|zst|zstd|bz2|zip"
# In a folder: a table's ending, or a number and no ending; then perhaps marks of rotation and compression.
_TABLE = re.compile(rf"(.*\.({_KINDS})([.-][\d_-]+)*|[^.\d]*\d[^.]*(\.\d+)*)(\.({_PACKED}))?", re.I)
_SIDE_FILE = re.compile(r"^[._]|^~\$|\.(tmp|temp|part|partial|crdownload|crc)$", re.I)
_WILDCARD = re.compile(r"[*?\[]")

DELTA_LOG = "_delta_log"  # this folder is the place of a Delta table


class Unreachable(InputError):
    """A file could not be fetched. Another try may succeed."""


class Place(NamedTuple):
    """A file, a Delta table or a query, as it was when listed."""

    path: str
    stamp: str  # changes whenever the content does
    size: int | None
    modified: float  # seconds since 1970
    scan: Callable[["Place", Any], Any] | None = None  # what `scan_file` does for a query
    bookmark: str = ""  # as its last scan left it

    @property
    def name(self) -> str:
        """The path without secrets, for messages and the store."""
        return public_name(self.path)

    def younger_than(self, seconds: float | None) -> bool:
        return seconds is not None and abs(time.time() - self.modified) < seconds


def public_name(path: str) -> str:
    """A path as text, with a URL's password left out and its query replaced by a digest."""
    if is_address(path):
        return re.sub(r"(?<=://)([^/:@]*):.*@", r"\1@", path).partition("?")[0]
    if is_web(path):
        address, _, query = re.sub("(?<=://)[^/]*@", "", path, count=1).partition("?")
        return f"{address}?{zlib.crc32(query.encode()):08x}" if query else address
    return path.encode(errors="backslashreplace").decode()


def is_web(path: str) -> bool:
    return path.startswith(("http://", "https://"))


def find_places(path: str, store: str = "") -> list[Place]:
    """The files at `path` that do not lie within `store`."""
    if is_address(path):
        return [Place(path, "", None, 0)]
    with fetching(path):
        if is_web(path):
            return [_on_web(path)]
        found = _on_s3(path) if "://" in path else _on_disk(path, store)
        places = [place for place in found if not (store and place.path.startswith(f"{store}/"))]
    folders = {
        os.path.dirname(at.path) for at in places if at.path.endswith(".parquet") and "://" not in at.path
    }
    for folder in sorted({above for each in folders for above in (Path(each), *Path(each).parents)}):
        if os.path.isdir(folder / DELTA_LOG):
            raise _delta_table(str(folder))
    return places


def in_natural_order(places: Iterable[Place]) -> list[Place]:
    """Sorted so that part-2 precedes part-10."""
    return sorted(places, key=lambda place: _natural(place.path))


def siblings(place: Place) -> list[Place]:
    """The latest few files on a disk that rotation could have made of this one."""
    if "://" in place.path or place.bookmark or place.scan:
        return []
    stem, ending = map(re.escape, os.path.splitext(place.path))
    rotated = re.compile(rf"{stem}([._-][\d._T-]+{ending}|{ending}[._-]([\d._T-]+|old))(\.gz|\.zst)?")
    with fetching(place.path):
        paths = filter(rotated.fullmatch, glob.glob(f"{glob.escape(os.path.splitext(place.path)[0])}*"))
        return sorted((found for path in paths for found in _file(path)), key=lambda at: -at.modified)[:3]


def partition_values(path: str) -> dict[str, str | None]:
    """The columns that folders named `column=value` give to the rows of a file."""
    pairs = [] if is_web(path) else [folder.split("=", 1) for folder in path.split("/")[:-1] if "=" in folder]
    return {
        unquote(key): None if text == "__HIVE_DEFAULT_PARTITION__" else unquote(text) for key, text in pairs
    }


def open_web(url: str) -> HTTPResponse:
    """The response to a GET."""
    if "@" in urlsplit(url).netloc:
        raise InputError(
            f"{public_name(url)} is given with a password. Use a signed URL, or download the file."
        )
    return urlopen(quote(url, safe="%/:=&?~#+!$,;'@()*[]"), timeout=60)


@contextmanager
def fetching(path: str) -> Iterator[None]:
    """Turn a failure of the disk or the network into a message that names the file."""
    try:
        yield
    except InputError:
        raise
    except (OSError, BotoCoreError, ClientError, HTTPException, ValueError) as error:
        if isinstance(error, HTTPError):
            error.close()
        cause = str(error) if isinstance(error, HTTPError) else getattr(error, "strerror", None) or str(error)
        cause = " ".join(cause.split())
        remedy = (
            "the address, the network and the credentials"
            if "://" in path
            else "the path and its permissions"
        )
        raise Unreachable(f"Cannot read {public_name(path)}: {cause}. Check {remedy}.") from None


def _delta_place(log: str, files: list[Any]) -> Place:
    return Place(log, f"{zlib.crc32(repr(sorted(files)).encode()):08x}", None, 0)


def _delta_table(folder: str) -> InputError:
    return InputError(
        f"{public_name(folder)} is a Delta table, whose Parquet files still hold its deleted and replaced "
        "rows. Name the table's own folder, and choose among its rows with `keep` or a `query`."
    )


def _on_disk(path: str, store: str) -> Iterator[Place]:
    literal = os.path.lexists(path)
    for match in [path] if literal else glob.glob(_escaped(path), recursive=True):
        if os.path.isdir(match):
            yield from _in_folder(match, store)
        elif literal or not _SIDE_FILE.search(os.path.basename(match)):
            yield from _file(match)


def _escaped(pattern: str) -> str:
    """A glob in which the folders that exist are taken literally, brackets and all."""
    folder = os.path.dirname(pattern)
    while folder and not os.path.isdir(folder):
        folder = os.path.dirname(folder)
    return glob.escape(folder) + pattern[len(folder) :]


def _in_folder(folder: str, store: str) -> Iterator[Place]:
    if os.path.isdir(log := os.path.join(folder, DELTA_LOG)):
        yield _delta_place(log, [place[:2] for name in os.listdir(log) for place in _file(f"{log}/{name}")])
        return
    if folder == store:
        return
    for entry in list(os.scandir(folder)):
        if _SIDE_FILE.search(entry.name) and "=" not in entry.name:
            continue
        if entry.is_dir():
            yield from _in_folder(entry.path, store)
        elif _TABLE.fullmatch(entry.name):
            yield from _file(entry.path)


def _file(path: str) -> Iterator[Place]:
    with suppress(FileNotFoundError):  # it was renamed meanwhile, or is a link to nothing
        if S_ISREG((found := os.stat(path)).st_mode):
            stamp = f"{found.st_size} {found.st_mtime_ns} {found.st_ctime_ns}"
            yield Place(path, stamp, found.st_size, found.st_mtime)


def _on_s3(url: str) -> Iterator[Place]:
    bucket, pattern = split_s3(url.rstrip("/"))
    wild = _WILDCARD.search(pattern)
    folder = pattern[: wild.start()].rpartition("/")[0] if wild else pattern
    keys, logs = list(list_keys(bucket, folder)), defaultdict(list)
    for key, _, tag in keys:
        if f"/{DELTA_LOG}/" in (path := f"s3://{bucket}/{key}"):
            logs[path.partition(f"/{DELTA_LOG}/")[0]].append((key, tag))
    for table, files in logs.items():
        if wild:
            raise _delta_table(table)
        yield _delta_place(f"{table}/{DELTA_LOG}", files)
    for key, size, tag in keys:
        path, inner = f"s3://{bucket}/{key}", key[len(folder) :].strip("/").split("/")
        if path.startswith(tuple(f"{table}/" for table in logs)):
            continue
        if wild:  # as on a disk, `//` is one slash
            chosen = re.match(glob_translate(re.sub("/+", "/", pattern)), re.sub("/+", "/", key)) is not None
        else:
            chosen = key == pattern or bool(_TABLE.fullmatch(inner[-1]))
        if chosen and not any(_SIDE_FILE.search(part) and "=" not in part for part in inner):
            yield Place(path, f"{size} {tag}", size, 0)


def _on_web(url: str) -> Place:
    with open_web(url) as response:
        version = response.headers["ETag"] or response.headers["Last-Modified"] or secrets.token_hex(8)
        return Place(url, f"{response.length} {version}", response.length, 0)


def _natural(path: str) -> tuple[list[str | int], str]:
    return [int(part) if place % 2 else part for place, part in enumerate(re.split("([0-9]+)", path))], path

"""The files that say who was shown what. They lie beside the log, and no commit names them.

`exposures/days/DAY/KEY.ROWS.RANDOM.parquet` holds exposures to the experiment of that key, or to shelves
under none. A row that stands twice means no more than once, so any writer may put new files in the place of
others.

Exposures that are to be learned are numbered, in a series for each writer and key. Their files are named
`KEY.ROWS.RANDOM.SERIES.FIRST.LAST.parquet`, and a commit says up to which number it has taken each series.
"""

import io
import json
import secrets
import time
from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from hashlib import blake2b
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from streamrec.records import TEXTS, conformed
from streamrec.rows.erased import Marks
from streamrec.settings.experiments import Experiment
from streamrec.storage.backends.faults import Damaged
from streamrec.storage.backends.local import new_name
from streamrec.storage.commits import Commit
from streamrec.storage.retention import DAY, policy_of
from streamrec.storage.store import Store

# Release 0.2.0 wrote only the first four columns.
EXPOSURES = pa.schema(
    [
        ("user", pa.string()),
        ("arm", pa.int8()),  # null outside an experiment
        ("time", pa.int64()),
        ("items", TEXTS),
        ("shelf", pa.string()),
        ("is_ambiguous", pa.bool_()),  # `user` was new, and could be an account's id or a visitor's
        ("series", pa.string()),  # null unless the row is to be learned
        ("number", pa.int64()),  # outside a series, it only tells two like lists from one that stands twice
    ]
)
NO_EXPERIMENT = "shelves"  # in the place of an experiment's key

_DAYS, _SHOWN = "exposures/days", "exposures/experiments"
_EXPIRED = "exposures/expired"  # a file for the key of each experiment that has lost records
_MERGED = 16  # files of about one size, into one
_FULL_ROWS = _MERGED**3


class File(NamedTuple):
    day: str  # on which it was written, in UTC
    name: str

    @property
    def path(self) -> str:
        return f"{_DAYS}/{self.day}/{self.name}"

    @property
    def key(self) -> str:
        return self.name.split(".")[0]

    @property
    def rows(self) -> int:
        return int(self.name.split(".")[1])

    @property
    def series(self) -> str:
        """Empty unless its rows are to be learned."""
        parts = self.name.split(".")
        return parts[3] if len(parts) > 4 else ""

    @property
    def numbers(self) -> range:
        """The stretch of its series in which its rows lie."""
        first, last = self.name.split(".")[4:6]
        return range(int(first), int(last) + 1)


class Shown(NamedTuple):
    """The form in which an experiment was last shown. A service may be ahead of the store."""

    text: str
    stored: str | None  # the key of the form that the store's settings had then


def day_of(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d}"


def files_of(store: Store, day: str) -> list[File]:
    names = store.files.names(f"{_DAYS}/{day}")
    return [File(day, name) for name in names if name.endswith(".parquet") and name[0] != "."]


def current_files(store: Store, head: Commit, since: str = "") -> list[File]:
    """All that have not expired, or those of them that were written since a day."""
    days = [day for day in store.files.names(_DAYS) if day >= max(_first_day(head), since)]
    return [file for files in store.files.each(lambda day: files_of(store, day), days) for file in files]


def newest_files(store: Store) -> list[File]:
    """Those of the latest day on which any was written."""
    days = store.files.names(_DAYS)
    return files_of(store, max(days)) if days else []


def expire(store: Store, head: Commit) -> None:
    for day in store.files.names(_DAYS):
        if day < _first_day(head):
            for key in {file.key for file in files_of(store, day)} - {NO_EXPERIMENT}:
                store.files.create(f"{_EXPIRED}/{key}", day.encode())
            store.files.delete(f"{_DAYS}/{day}")


def have_expired(store: Store, head: Commit, key: str) -> bool:
    """Whether some exposures to the experiment of a key have expired, removed yet or not."""
    old_days = [day for day in store.files.names(_DAYS) if day < _first_day(head)]
    is_among_them = any(file.key == key for day in old_days for file in files_of(store, day))
    return is_among_them or key in store.files.names(_EXPIRED)


def _first_day(head: Commit) -> str:
    """The earliest whose files have not expired."""
    return day_of(time.time() - policy_of(head).exposure_days * DAY)


def write(store: Store, day: str, key: str, table: pa.Table) -> File:
    """Write rows of one series or of none as a file: durably, and whole or not at all."""
    import pyarrow.parquet as pq  # which `load` does without

    name = f"{key}.{len(table)}.{secrets.token_hex(8)}"
    if series := table["series"][0].as_py():
        numbers = table["number"].to_numpy()
        name += f".{series}.{numbers.min()}.{numbers.max()}"
    file, sink = File(day, f"{name}.parquet"), io.BytesIO()
    pq.write_table(table, sink, compression="lz4", write_page_checksum=True, write_statistics=False)
    store.files.create(file.path, sink.getvalue())
    return file


def read(store: Store, file: File) -> pa.Table | None:
    """None if another file has taken its place."""
    import pyarrow.parquet as pq

    if (data := store.files.get(file.path)) is None:
        return None
    try:
        stored = pq.ParquetFile(pa.BufferReader(data), page_checksum_verification=True)
        return conformed(stored.read(use_threads=False), EXPOSURES)
    except (pa.ArrowException, OSError, ValueError):
        raise Damaged(f"{store.location}/{file.path} is damaged. Restore it, or delete it.") from None


def read_all(store: Store, files: Sequence[File], others: Collection[File] = ()) -> list[pa.Table]:
    """At least the rows of some files, even if writers replace them meanwhile by any but the `others`."""
    tables = []
    waiting = list(files)
    seen = {*files, *others}
    while waiting:
        if (table := read(store, file := waiting.pop())) is not None:
            tables.append(table)
        else:  # its successor was written before it went
            fresh = {other for other in files_of(store, file.day) if other.key == file.key} - seen
            waiting, seen = [*waiting, *fresh], seen | fresh
    return tables


def mergeable(files: list[File]) -> list[File]:
    """Small files of one key and series, if enough have gathered. A row is rewritten only a few times."""
    groups: dict[tuple[str, str, int], list[File]] = defaultdict(list)
    for file in files:
        if file.rows < _FULL_ROWS:
            groups[file.key, file.series, int(np.emath.logn(_MERGED, file.rows))].append(file)
    return next((group[:_MERGED] for group in groups.values() if len(group) >= _MERGED), [])


def unforgotten(table: pa.Table, marks: Marks) -> pa.Table:
    """The rows that `forget` has not erased."""
    return table.filter(~marks.cover(table["user"], table["time"].to_numpy())) if marks else table


def erase_from(store: Store, file: File, marks: Marks) -> int:
    """Take forgotten users out of a file, and count their rows. A damaged file goes, as it may hold them."""
    try:
        if (table := read(store, file)) is None:
            return 0
    except Damaged:
        store.files.delete(file.path)
        return 0
    rest = unforgotten(table, marks)
    if len(rest) < len(table):
        if len(rest):
            write(store, file.day, file.key, rest)
        store.files.delete(file.path)
    return len(table) - len(rest)


def erase(store: Store, head: Commit, marks: Marks) -> int:
    """`erase_from` every file, also from those that other writers make of them meanwhile."""
    expire(store, head)
    erased, seen = 0, set[File]()
    for _ in range(2):  # a recorder that writes any later has seen the marks itself
        fresh = set(current_files(store, head)) - seen
        erased, seen = erased + sum(erase_from(store, file, marks) for file in fresh), seen | fresh
    return erased


def last_shown(store: Store) -> dict[str, Shown]:
    """By the experiments' names."""
    found = {}
    for name in store.files.names(_SHOWN):  # a later one comes after
        if name.endswith(".json") and (data := store.files.get(f"{_SHOWN}/{name}")):
            try:
                shown = Shown._make(json.loads(data))
                found[Experiment.from_text(shown.text).name] = shown
            except (ValueError, TypeError, AttributeError, RecursionError):
                path = f"{store.location}/{_SHOWN}/{name}"
                raise Damaged(f"{path} is damaged. Restore it, or delete it.") from None
    return found


def note_shown(store: Store, name: str, shown: Shown) -> None:
    with suppress(Damaged):  # a damaged note is replaced
        if last_shown(store).get(name) == shown:
            return
    prefix = blake2b(name.encode(), digest_size=8).hexdigest()
    earlier = [file for file in store.files.names(_SHOWN) if file.startswith(prefix)]
    store.files.create(f"{_SHOWN}/{new_name(prefix)}.json", json.dumps(shown).encode())
    for file in earlier:
        store.files.delete(f"{_SHOWN}/{file}")

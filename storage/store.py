"""A store: objects, and the numbered commits that name them."""

import io
import os
import re
import secrets
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamrec.errors import StoreError
from streamrec.storage.backends.faults import Conflict, Damaged, Unavailable
from streamrec.storage.backends.local import Files, Folder, birth, new_name
from streamrec.storage.commits import FORMAT, Commit, Ref
from streamrec.storage.migration import migrated
from streamrec.storage.objects import StoredObject, write_object
from streamrec.storage.retention import horizon_at, retire
from streamrec.storage.tables import HASHED, assemble, flatten, is_needed

Result = TypeVar("Result")
_TRIES = 4  # of a reader or a writer whom other writers overtake
_COMMIT_FILE = re.compile(r"\d{12}\.(json|\d+\.\d{6})")

REPAIR = (
    "`streamrec fit CONFIG` makes the latest snapshot and forests anew. With --rebuild, it also mends the "
    "earlier versions and the index of ids, and reads damaged blocks again from their sources. Or restore "
    "the file from a backup, or `streamrec rollback` to a version that does not need it."
)


def commit_key(version: int) -> str:
    """Where a version's commit lies in the store."""
    return f"commits/{version:012}.json"


def _witness_key(commit: Commit) -> str:
    """An empty file beside the latest commit. Without it, a store that lost that commit would look whole."""
    return f"commits/{commit.version:012}.{commit.time:.6f}"


def _ends_with(listed: Iterable[str], commit: Commit) -> bool:
    return list(listed)[-2:] == [_witness_key(commit), commit_key(commit.version)]


class Store:
    """A folder or `s3://bucket/prefix`. Making one touches nothing, and it pickles as its location.

    The names of the objects that it writes end in `writer`, so that a job which fails can find them again.
    """

    def __init__(self, location: str | os.PathLike[str], writer: str = "") -> None:
        self.writer = writer or secrets.token_hex(4)
        place = os.fspath(location)
        if "://" in place and not place.startswith("s3://"):
            raise StoreError(f"A store is a folder or s3://bucket/prefix, not {place}.")
        self.location = place.rstrip("/") if "://" in place else os.path.abspath(os.path.expanduser(place))

    def __reduce__(self) -> tuple[type, tuple[str, str]]:
        return Store, (self.location, self.writer)

    def __repr__(self) -> str:
        return f"Store({self.location!r})"

    @cached_property
    def files(self) -> Files:
        """The store's raw files."""
        if self.location.startswith("s3://"):
            from streamrec.storage.backends.s3 import Bucket

            return Bucket(self.location)
        return Folder(self.location)

    def write_arrays(
        self, kind: str, arrays: Mapping[str, np.ndarray], meta: Any = None, plain: Sequence[str] = ()
    ) -> Ref:
        """Write arrays and JSON as a new object. `kind` is a word that starts its name."""
        return write_object(self.files, new_name(kind, self.writer), arrays, meta, plain)

    def read_arrays(self, ref: Ref) -> tuple[dict[str, np.ndarray], Any]:
        """What `write_arrays` wrote. Raises `Damaged` unless every byte is as it was."""
        stored = StoredObject(self.files, ref)
        return stored.arrays(), stored.meta

    def write_table(self, kind: str, table: pa.Table) -> Ref:
        """Write a table of numbers, booleans, texts and lists of them as a new object."""
        arrays, types = flatten(table)
        ref = self.write_arrays(kind, arrays, {"columns": types, "format": FORMAT})
        timed = "time" in arrays and types["time"] == "int64"
        span = tuple(pc.min_max(table["time"]).as_py().values()) if timed else None
        return ref.model_copy(update={"rows": len(table), "span": span})

    def read_table(self, ref: Ref, columns: Sequence[str] | None = None) -> pa.Table:
        """What `write_table` wrote, or those of `columns` that it has."""
        stored = StoredObject(self.files, ref)
        known, version = stored.meta["columns"], stored.meta.get("format", 1)
        wanted = [name for name in columns or known if name in known]
        types = {name: known[name] for name in wanted}
        if version < FORMAT:  # a hash follows its id, which the migration may change
            types |= {HASHED[name]: known[HASHED[name]] for name in wanted if HASHED.get(name) in known}
        arrays = stored.arrays(lambda key: is_needed(key, types))
        table = assemble(arrays, types, ref.rows)
        return migrated(table).select(wanted) if version < FORMAT else table

    @contextmanager
    def scratch(self) -> Iterator["Scratch"]:
        """Room for spills, removed on leaving."""
        scratch = Scratch(self, f"scratch/{new_name('job')}")
        try:
            yield scratch
        finally:
            with suppress(Unavailable):  # a later sweep removes it
                self.files.delete(scratch.folder)

    def versions(self) -> list[int]:
        """The versions that have a commit file or a witness, in order."""
        return sorted(set(self._commit_files().values()))

    def latest_version(self) -> int:
        """The latest version's number, or 0. Cheap enough to poll."""
        return max(self.versions(), default=0)

    def is_latest(self, commit: Commit) -> bool:
        """Whether a listing shows this very commit to be the latest. If it does not, `head` can tell."""
        return _ends_with(self._commit_files(), commit)

    def newer_than(self, commit: Commit) -> Commit | None:
        """The latest commit, or None if one listing shows this very commit to be that."""
        listed = self._commit_files()
        if _ends_with(listed, commit):
            return None
        with suppress(Damaged):  # it has been retired meanwhile, or `head` says what is wrong
            return self._read_commit(max(listed.values(), default=0))
        return self.head()

    def head(self, missing_ok: bool = False) -> Commit:
        """The latest commit. With `missing_ok`, a store that has none gives version 0."""
        while version := self.latest_version():
            try:
                return self._read_commit(version)
            except Damaged as damage:
                if self.latest_version() == version:
                    raise Damaged(
                        f"{damage} Restore it from a backup. Or give up what it added, and return to the "
                        f"version before, by deleting commits/{version:012}.* in the store."
                    ) from None
        if missing_ok:
            return Commit()
        raise StoreError(
            f"There is no store at {self.location}. Check the path, or make one with `streamrec fit CONFIG`."
        )

    def at(self, version: int, head: Commit | None = None) -> Commit:
        """The commit of a version that `head`, by default the latest commit, keeps."""
        head = head or self.head()
        if version == head.version:
            return head
        for kept in head.kept:
            if kept.version == version and kept.amended:
                return Commit.model_validate(self.read_arrays(kept.amended)[1])
            if kept.version == version:
                return self._read_commit(version)
        known = ", ".join(map(str, [*(kept.version for kept in head.kept), head.version]))
        raise StoreError(f"The store {self.location} has no version {version}. It keeps {known}.")

    def with_head(self, job: Callable[[Commit], Result], missing_ok: bool = False) -> Result:
        """Run a reader or a writer on the latest commit, and again on a later one that gets in its way."""
        head, tries = self.head(missing_ok), 1
        while True:
            try:
                return job(head)
            except Conflict:
                if tries == _TRIES:
                    raise
            except Damaged as damage:
                if tries == _TRIES or self.latest_version() == head.version:
                    raise Damaged(f"The store {self.location} is damaged: {damage} {REPAIR}") from None
            head, tries = self.head(missing_ok), tries + 1

    def commit(self, draft: Commit) -> Commit:
        """Make a draft the latest version, or raise `Conflict`. Its objects are already durable."""
        conflict = Conflict(
            f"Another writer changed the store {self.location} meanwhile. Nothing is lost. "
            "Stop the other `fit` or `watch`, or wait for it, and run again."
        )
        parent = self.head(missing_ok=True)
        # A store that was put in this one's place may have reached the same number.
        replaced = any(kept.version == parent.version and kept.time != parent.time for kept in draft.kept)
        if parent.version != draft.version - 1 or replaced or not self._unswept(draft, parent):
            raise conflict
        retire(draft, time.time())
        if not self.files.create(commit_key(draft.version), draft.to_bytes()):
            raise conflict
        # A writer that slept since the check above may have taken the number of a retired commit.
        listed = self._commit_files()
        is_overtaken = max(listed.values(), default=0) > draft.version
        if is_overtaken and draft.version not in self.head().filed_versions():
            raise conflict
        with suppress(Unavailable):  # the commit stands, and a later one makes up for these
            self.files.put({_witness_key(draft): b""}, durable=False)
            self.drop_retired(draft, listed)
        return draft

    def drop_retired(self, head: Commit, listed: Mapping[str, int] | None = None) -> None:
        """Remove the earlier commits that `head` does not keep, and the earlier witnesses."""
        needed = set(map(commit_key, head.filed_versions()))
        for key, version in (listed or self._commit_files()).items():
            if version < head.version and key not in needed:
                self.files.delete(key)

    def _commit_files(self) -> dict[str, int]:
        names = self.files.names("commits")
        return {f"commits/{name}": int(name[:12]) for name in names if _COMMIT_FILE.fullmatch(name)}

    def _unswept(self, draft: Commit, parent: Commit) -> bool:
        """Whether no sweep can have removed an object that the draft adds."""
        new = {ref.name for ref in draft.refs()} - {ref.name for ref in parent.refs()}
        horizon = horizon_at(parent, time.time())
        old = {name for name in new if birth(name) < horizon}
        for kept in parent.kept:
            if old:
                old -= {ref.name for ref in self.at(kept.version, parent).refs()}
        return not old

    def _read_commit(self, version: int) -> Commit:
        key = commit_key(version)
        data, path = self.files.get(key), f"{self.location}/{key}"
        if data is None:
            raise Damaged(f"The commit {path} is missing.")
        return Commit.from_bytes(data, path)


@dataclass(frozen=True)
class Scratch:
    """Room in the store for one job's spills, which every worker can reach. No commit names them."""

    store: Store
    folder: str

    def write(self, table: pa.Table) -> str:
        """Spill a table of any schema, and return its key."""
        return self.write_all([table])[0]

    def write_all(self, tables: Sequence[pa.Table]) -> list[str]:
        """Spill tables into one file, from which each can be read alone."""
        name = new_name("spill")
        sink = io.BytesIO()
        keys = []
        options = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
        for table in tables:
            start = sink.tell()
            with pa.ipc.new_stream(sink, table.schema, options=options) as out:
                out.write_table(table)
            keys.append(f"{name} {start} {sink.tell()}")
        self.store.files.put({f"{self.folder}/{name}": sink.getvalue()}, durable=False)
        return keys

    def read(self, key: str) -> pa.Table:
        """The table that was spilled under a key."""
        name, start, stop = key.split()
        data = self.store.files.get(f"{self.folder}/{name}", (int(start), int(stop)))
        if data is None:
            raise Damaged(f"{self.folder}/{name} is missing. Every worker must see the same store.")
        return pa.ipc.open_stream(data, options=pa.ipc.IpcReadOptions(use_threads=False)).read_all()

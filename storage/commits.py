"""A commit: the manifest of one version of the store."""

import json
import secrets
import zlib
from collections.abc import Container, Iterable
from typing import Any, Literal, Self, get_args

from pydantic import BaseModel, ConfigDict, Field, model_validator

from streamrec.errors import StoreError
from streamrec.storage.backends.faults import Damaged

FORMAT = 3

WATCH = "watch"  # the action of a watcher's commits

# Shown lists are outcomes with tables of their own, as they are many and few jobs need them.
Kind = Literal["items", "users", "block", "outcomes", "shown", "rejected"]
KINDS: tuple[Kind, ...] = get_args(Kind)
TIMED_KINDS: tuple[Kind, ...] = ("block", "outcomes", "shown")  # whose rows have a user and a time


def checksum(data: bytes) -> str:
    """The CRC-32 of a file, in hexadecimal."""
    return f"{zlib.crc32(data):08x}"


class Frozen(BaseModel):
    """A value inside a commit. Commits share these, so they never change."""

    model_config = ConfigDict(frozen=True)


class Ref(Frozen):
    """An object. `checksum` is that of its `zarr.json`, which holds those of its other files."""

    name: str = Field(pattern=r"^\w[\w.-]*$")
    checksum: str
    size: int  # bytes as stored
    rows: int = 0  # of a table, or the users of a layer
    span: tuple[int, int] | None = None  # the least and the greatest of a table's `time` column


class Entry(Frozen):
    """A table of the log, whose rows arrived with the versions `first` to `last`."""

    kind: Kind
    ref: Ref
    first: int
    last: int


class Stack(Frozen):
    """A shard of users. Each layer holds those who changed after the ones before it."""

    layers: tuple[Ref, ...] = ()
    users: int = 0  # who have an event

    @model_validator(mode="before")
    @classmethod
    def _from_format_1(cls, given: Any) -> Any:
        return {"layers": [given]} if isinstance(given, dict) and "name" in given else given


class Snapshot(Frozen):
    """The ranker after all records that arrived up to `version`."""

    version: int
    recipe: int
    shared: Ref
    patch: Ref | None = None  # what changed in the shared state since `shared` was written
    patched: int = 0  # the bytes of all the patches that were written for `shared`
    shards: tuple[Stack, ...]

    def refs(self) -> list[Ref]:
        layers = (layer for shard in self.shards for layer in shard.layers)
        return [self.shared, *filter(None, [self.patch]), *layers]


class Part(Frozen):
    """What a job keeps beside the log: JSON of bounded size, and the objects that hold the rest."""

    state: Any = None
    objects: dict[str, list[Ref]] = Field(default_factory=dict)

    def refs(self) -> list[Ref]:
        return [ref for refs in self.objects.values() for ref in refs]


class ForestState(Frozen):
    """The forests: the objects that serving needs, the window of shortlists, and notes on both."""

    parts: dict[str, Ref] = Field(default_factory=dict)
    window: list[Ref] = Field(default_factory=list)
    notes: dict[str, Any] = Field(default_factory=dict)

    def refs(self) -> list[Ref]:
        return [*self.parts.values(), *self.window]


class Withdrawal(Frozen):
    """The records that a rollback to version `to` took out of the log."""

    to: int
    log: tuple[Entry, ...]


class Kept(Frozen):
    """A version that was the latest from `time` to `until`. `amended` replaces its commit's file."""

    version: int
    time: float
    until: float
    landmark: bool = False  # a person made it, or rolled back from it or to it
    amended: Ref | None = None


class Totals(Frozen):
    """What became of the rows that were read."""

    events: int = 0
    rejected: int = 0
    skipped: int = 0
    duplicates: int = 0
    shown: int = 0  # of the skipped rows, like the next
    dismissed: int = 0

    def plus(self, **counts: int) -> "Totals":
        return Totals(**{name: count + counts.get(name, 0) for name, count in self})

    def fates(self) -> dict[str, int]:
        """The counts that add up to the rows that were read."""
        return {name: getattr(self, name) for name in ("events", "rejected", "skipped", "duplicates")}

    def to_json(self) -> dict[str, int]:
        """The counts by name. `shown` and `dismissed` are there only if some rows were."""
        feedback = {name: count for name in ("shown", "dismissed") if (count := getattr(self, name))}
        return {"read": sum(self.fates().values()), **self.fates(), **feedback}


class Commit(BaseModel):
    """One version. To change a store, edit `head.draft(...)` and pass it to `Store.commit`.

    `Commit()` is version 0, which stands for a store that has no commit yet.
    """

    format: int = FORMAT
    version: int = 0
    time: float = 0  # seconds since 1970
    action: str = ""
    settings: dict[str, Any] = Field(default_factory=dict)
    lineage: str = ""  # versions of one lineage differ only by records added at the log's end
    log: tuple[Entry, ...] = ()  # each kind's entries are in order of arrival
    next_sequence: int = 0
    baskets: int = 0
    totals: Totals = Totals()
    users: int = 0
    items: int = 0
    snapshot: Snapshot | None = None
    forest: ForestState = ForestState()
    parts: dict[str, Part] = Field(default_factory=dict)
    withdrawn: tuple[Withdrawal, ...] = ()
    lacking: dict[int, int] = Field(default_factory=dict)  # withdrawn events by their source's number
    forgotten: Ref | None = None  # see `forgetting.forgotten`
    kept: tuple[Kept, ...] = ()  # the earlier versions that can still be opened
    horizon: float = 0  # objects made before this time may be removed unless a kept version names them

    @property
    def shown_lists(self) -> int:
        """How many lists the log holds: those that sources gave, and those that were recorded."""
        return sum(ref.rows for ref in self.tables("shown"))

    def draft(self, action: str) -> Self:
        """The next version, as yet unchanged."""
        own = Kept(version=self.version, time=self.time, until=0, landmark=self.action != WATCH)
        kept = (*self.kept, own) if self.version else ()
        changes = {"version": self.version + 1, "action": action, "parts": dict(self.parts), "kept": kept}
        return self.model_copy(update={"format": FORMAT, **changes})

    def append(self, kind: Kind, refs: Iterable[Ref]) -> None:
        """Add tables to a draft's log. Blocks must continue from `next_sequence`."""
        new = [Entry(kind=kind, ref=ref, first=self.version, last=self.version) for ref in refs if ref.rows]
        self.log += tuple(new)
        if kind == "block":
            self.next_sequence += sum(entry.ref.rows for entry in new)

    def start_lineage(self) -> None:
        """Tell readers that they cannot reach this version by learning new records."""
        self.lineage = secrets.token_hex(8)

    def without(self, refs: Container[Ref]) -> Self:
        """A copy whose log and withdrawals lack these tables."""

        def rest(log: tuple[Entry, ...]) -> tuple[Entry, ...]:
            return tuple(entry for entry in log if entry.ref not in refs)

        withdrawn = tuple(Withdrawal(to=held.to, log=rest(held.log)) for held in self.withdrawn)
        return self.model_copy(update={"log": rest(self.log), "withdrawn": withdrawn})

    def entries(self, kind: Kind) -> list[Entry]:
        """The log's tables of one kind, in order."""
        return [entry for entry in self.log if entry.kind == kind]

    def tables(self, kind: Kind) -> list[Ref]:
        """The objects of those tables."""
        return [entry.ref for entry in self.entries(kind)]

    def withdrawn_entries(self) -> list[Entry]:
        """The tables that rollbacks took out of the log."""
        return [entry for withdrawal in self.withdrawn for entry in withdrawal.log]

    def latest_time(self) -> int | None:
        """The latest time in the log, of an event or of any other row."""
        return max((entry.ref.span[1] for entry in self.log if entry.ref.span), default=None)

    def part(self, name: str) -> Part:
        """A job's state; empty until the job has set `parts[name]`."""
        return self.parts.get(name, Part())

    def filed_versions(self) -> set[int]:
        """The earlier versions whose commit files must stay."""
        return {kept.version for kept in self.kept if not kept.amended}

    def log_refs(self) -> list[Ref]:
        """The tables of the log."""
        return [entry.ref for entry in self.log]

    def learned_refs(self) -> list[Ref]:
        """The objects that can be made again from the log."""
        return [*(self.snapshot.refs() if self.snapshot else ()), *self.forest.refs()]

    def refs(self) -> list[Ref]:
        """Every object that this version needs."""
        withdrawn = [entry.ref for entry in self.withdrawn_entries()]
        parts = [ref for part in self.parts.values() for ref in part.refs()]
        return [*self.log_refs(), *self.learned_refs(), *withdrawn, *parts, *filter(None, [self.forgotten])]

    def to_bytes(self) -> bytes:
        """JSON whose first key is the checksum of the bytes after it."""
        return _sealed(json.dumps(self.model_dump(), separators=(",", ":")).encode()[1:])

    @classmethod
    def from_bytes(cls, data: bytes, path: str) -> Self:
        """Read a commit's file, which `path` names in errors."""
        try:
            values = json.loads(data)
            if values["format"] > FORMAT:
                raise StoreError(
                    f"{path} is in store format {values['format']}, which is newer than format {FORMAT} of "
                    "this release. Upgrade streamrec: pip install --upgrade streamrec."
                )
            if _sealed(data.partition(b",")[2]) == data:
                return cls.model_validate(values)
        except (ValueError, KeyError, TypeError):
            pass
        raise Damaged(f"The commit {path} is damaged.")


def _sealed(rest: bytes) -> bytes:
    return b'{"checksum":"%s",%s' % (checksum(rest).encode(), rest)

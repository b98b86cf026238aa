"""What a store knows of its sources. A commit holds the latest entries, and an object holds the rest."""

from collections import ChainMap, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property, lru_cache
from typing import Annotated, Any, NamedTuple

import numpy as np
import pyarrow as pa
from pydantic import BaseModel, BeforeValidator, Field

from streamrec.pipelines.reading.formats.fingerprints import Fingerprint
from streamrec.rows.columns import PROFILED
from streamrec.rows.guests import INPUTS, Conventions
from streamrec.storage import Commit, Part, Ref, Store, line_index
from streamrec.storage.commits import FORMAT
from streamrec.storage.migration import UNMARKED

PART = INPUTS
_RECENT = 32  # entries that a commit may hold


class Source(NamedTuple):
    """A file, a dataframe or a feed, as far as it has been read."""

    name: str
    fingerprint: Fingerprint = Fingerprint()  # of a feed, only the line
    events: int = 0
    read: int = 0
    rejected: int = 0
    duplicates: int = 0  # rows that other sources had given
    withdrawn: bool = False  # whether a rollback took out some of its events


class Sighting(NamedTuple):
    """What was last seen under a name."""

    stamp: str = ""  # of the file when it was read to its end
    size: int = 0
    source: int | None = None


class LearnedTable(NamedTuple):
    """The table of items or of users that was learned last."""

    stamps: tuple[str, ...] = ()  # of its files
    fingerprints: tuple[Fingerprint | None, ...] = ()


def _migrated(source: Any) -> Any:
    """Format 1 had two other fields in the place of `duplicates`."""
    return [*source[:5], 0, source[7]] if len(source) == 8 else source


class Entries(BaseModel):
    sources: dict[int, Annotated[Source, BeforeValidator(_migrated)]] = Field(default_factory=dict)
    sightings: dict[str, Sighting] = Field(default_factory=dict)


class State(Entries, Conventions):
    """The ledger's JSON in a commit."""

    next_number: int = 0
    evidence: dict[str, int] = Field(default_factory=dict)  # on user 0, until that is settled
    format: int = 2  # of the index and of the visitors' ids
    has_late_feedback: bool = False  # some rows were read under another `events.shown` or `events.dismissed`
    catalogues: dict[str, LearnedTable] = Field(default_factory=dict)


class _Archive(Entries):
    @cached_property
    def by_head(self) -> Mapping[str, list[int]]:
        numbers = defaultdict(list)
        for number, source in self.sources.items():
            numbers[source.fingerprint.head].append(number)
        return dict(numbers)


class Ledger:
    """A commit's ledger, open for changes. `index` is the index of lines."""

    def __init__(self, store: Store, commit: Commit) -> None:
        part = commit.part(PART)
        self.state = State.model_validate(part.state or {"format": FORMAT})
        self.index = line_index.runs_in(part)
        # Of the tables of items and of users, as `digests` makes them. Whoever takes rows out clears these.
        self.digests = {
            subject: refs for subject in PROFILED if (refs := part.objects.get(f"digests-{subject}"))
        }
        self._unmarked = part.objects.get(UNMARKED, [])
        self._store, self._archived = store, part.objects.get("sources", [])

    @property
    def sources(self) -> ChainMap[int, Source]:
        return ChainMap(self.state.sources, self._archive.sources)

    @property
    def sightings(self) -> Mapping[str, Sighting]:
        return self._archive.sightings | self.state.sightings

    def sighting(self, name: str) -> Sighting:
        return self.state.sightings.get(name) or self._archive.sightings.get(name, _UNSEEN)

    def sight(self, name: str, **changes: Any) -> None:
        self.state.sightings[name] = self.sighting(name)._replace(**changes)

    def new_number(self) -> int:
        self.state.next_number += 1
        return self.state.next_number - 1

    def _with_heads(self, heads: Iterable[str]) -> dict[int, Source]:
        wanted = set(heads)
        sources = self.sources
        archived = self._archive.by_head
        numbers = {*self.state.sources, *(number for head in wanted for number in archived.get(head, ()))}
        return {
            number: sources[number]
            for number in sorted(numbers)
            if sources[number].fingerprint.head in wanted
        }

    def having(self, fingerprints: Sequence[Fingerprint]) -> dict[int, Source]:
        """The sources with one of these contents."""
        alike = self._with_heads(fingerprint.head for fingerprint in fingerprints)
        return {number: source for number, source in alike.items() if source.fingerprint in fingerprints}

    def known(self, heads: Iterable[str]) -> list[Fingerprint]:
        """The contents that may be the start of one that has these heads."""
        return list({source.fingerprint for source in self._with_heads(heads).values()})

    def upgrade(self, index: list[line_index.Run], unmarked: np.ndarray) -> None:
        """Take the index and the `unmarked_visitors` that this format needs."""
        self.state.format, self.index, self._unmarked = FORMAT, index, []
        if len(unmarked):
            self._unmarked = [self._store.write_table("visitors", pa.table({"hash": unmarked}))]

    def clear(self, unmarked: np.ndarray) -> None:
        """Start again. Only the sources' names and what was withdrawn remain."""
        sources = {n: old if old.withdrawn else Source(old.name) for n, old in self.sources.items()}
        self.state = State(sources=sources, next_number=self.state.next_number)
        self._archived, self.digests = [], {}
        self.upgrade([], unmarked)

    def to_part(self, committing: bool = True) -> Part:
        """The ledger as a commit keeps it. If none follows, it names no new object, which could be swept."""
        if committing and len(self.state.sources) + len(self.state.sightings) > _RECENT:
            whole = Entries.model_construct(sources=dict(self.sources), sightings=dict(self.sightings))
            text = np.frombuffer(whole.model_dump_json().encode(), np.uint8)
            self._archived = [self._store.write_arrays("sources", {"json": text})]
            self.state.sources, self.state.sightings = {}, {}
        objects = {"sources": self._archived, UNMARKED: self._unmarked}
        objects |= {f"{line_index.LABEL}-{level}": run for level, run in enumerate(self.index)}
        objects |= {f"digests-{subject}": refs for subject, refs in self.digests.items()}
        return Part(state=self.state.model_dump(mode="json"), objects=objects)

    @property
    def _archive(self) -> _Archive:
        return _read_archive(self._store.location, self._archived[0]) if self._archived else _EMPTY


_EMPTY, _UNSEEN = _Archive(), Sighting()


@lru_cache(maxsize=1)
def _read_archive(location: str, ref: Ref) -> _Archive:
    return _Archive.model_validate_json(Store(location).read_arrays(ref)[0]["json"].tobytes())

"""The result of an ingestion."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from streamrec.pipelines import quality
from streamrec.pipelines.ingestion.ledger import PART
from streamrec.rows import Counts
from streamrec.storage import Commit, Part, Ref
from streamrec.storage.commits import KINDS, Entry, ForestState, Kind

_NOTES = 20


class Correction(NamedTuple):
    """The log so far without some rows that proved to be cut short, and how many of each kind these were."""

    log: tuple[Entry, ...]
    events: int
    baskets: int
    outcomes: int


@dataclass
class Ingested:
    """New tables in the store, which no commit names yet."""

    tables: dict[Kind, list[Ref]] = field(default_factory=lambda: {kind: [] for kind in KINDS})
    counts: Counts = field(default_factory=Counts)  # of the log's rows
    baskets: int = 0
    has_new_ids: bool = False  # whether tables or posts of items or users may name one that the log has not
    part: Part = field(default_factory=Part)  # the ledger of sources and the index of lines
    corrected: Correction | None = None  # if so, the whole log must be learned again
    set_aside: dict[str, str] = field(default_factory=dict)  # what is wrong with each file
    waiting: list[str] = field(default_factory=list)  # files whose end is half-written
    notes: list[str] = field(default_factory=list)
    examples: dict[str, str] = field(default_factory=dict)  # the first row rejected for each reason

    @property
    def changed(self) -> bool:
        """Whether there is anything to commit."""
        return bool(self.counts.read) or any(self.tables.values()) or bool(self.corrected)

    @property
    def is_only_edits(self) -> bool:
        """Whether all that came is changes to known items and users, so that their counts stand."""
        return not (self.has_new_ids or self.counts.read or self.tables["shown"] or self.corrected)

    @property
    def latest(self) -> int | None:
        """The time of the latest new event, in microseconds."""
        return max((ref.span[1] for ref in self.tables["block"] if ref.span), default=None)

    def add_to(self, draft: Commit) -> None:
        """Append the tables to a draft of the commit after the one that `ingest` was given."""
        if gone := self.corrected:
            draft.log, draft.baskets = gone.log, draft.baskets - gone.baskets
            draft.totals = draft.totals.plus(events=-gone.events, skipped=-gone.outcomes)
            draft.snapshot, draft.forest = None, ForestState()
            draft.parts.pop(quality.PART, None)
            draft.start_lineage()
        for kind, refs in self.tables.items():
            draft.append(kind, refs)
        draft.totals = draft.totals.plus(**self.counts.to_json())
        draft.baskets += self.baskets
        draft.parts[PART] = self.part

    def sentences(self) -> list[str]:
        """What a user should be told: sources that were skipped, and why rows were not learned."""
        lines = self.notes[:_NOTES]
        if len(self.notes) > _NOTES:
            lines.append(f"... and {len(self.notes) - _NOTES:,} more.")
        if lists := sum(ref.rows for ref in self.tables["shown"]):
            lines.append(f"Learned {lists:,} shown lists.")
        if self.counts.dismissed:
            lines.append(f"Learned {self.counts.dismissed:,} dismissals.")
        if self.counts.skips.total():
            lines += ["Skipped rows:", *reason_lines(self.counts.skips, {})]
        if self.counts.rejected:
            lines += ["Rejected rows:", *reason_lines(self.counts.rejections, self.examples)]
        if self.tables["rejected"]:
            lines.append("`streamrec info STORE --rejected` lists each rejected row with its file and line.")
        return lines


def reason_lines(reasons: Counter[str], examples: Mapping[str, str]) -> list[str]:
    """The reasons by count, each with its first row where that is known."""
    return [
        f"  {count:,}: {reason}" + (f" (first in {examples[reason]})" if reason in examples else "")
        for reason, count in (+reasons).most_common(32)
    ]

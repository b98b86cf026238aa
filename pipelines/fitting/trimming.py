"""What keeps a log from growing with anything but its events. `fit` and `watch` do it after a snapshot.

Only rows that the snapshot has learned are taken out, so a commit's model is the same with and without them.
"""

import time
from contextlib import suppress
from dataclasses import dataclass, field

from pydantic import BaseModel

from streamrec.pipelines.ingestion.feeds.batch import SERVED
from streamrec.pipelines.ingestion.ledger import Ledger
from streamrec.records import MICROSECONDS_A_DAY
from streamrec.settings.inputs import ItemSettings
from streamrec.storage import Commit, Damaged, Part, Store
from streamrec.storage.commits import Entry
from streamrec.storage.forgetting import heeding_forget
from streamrec.storage.interleaving import ARRIVAL
from streamrec.storage.log import read_entry, write_entry
from streamrec.storage.retention import policy_of
from streamrec.storage.thinning import thinned

PART = "trimming"

# Thinning reads all item rows. So it waits until they are this many times the items, and take this many
# times the bytes that it left last.
_GROWTH = 1.4
FEWEST_ROWS = 1000
_EXPIRY_STEPS = 12  # lists may outstay their time by one such part of it, so that tables are seldom rewritten


class Trimmed(BaseModel):
    """How far a log has been trimmed."""

    lineage: str = ""  # another one may have brought rows back
    item_bytes: int = 0  # that the last thinning left
    lists_before: int = 0  # a time. Recorded lists before it are gone, if they had arrived by `lists_version`
    lists_version: int = 0


@dataclass
class Trimming:
    """The tables that replace some of a log's."""

    done: Trimmed
    replacements: dict[Entry, list[Entry]] = field(default_factory=dict)

    def add_to(self, draft: Commit) -> None:
        """Apply it to a draft of the same lineage. A table that was merged meanwhile waits for the next."""
        draft.log = tuple(new for entry in draft.log for new in self.replacements.get(entry, [entry]))
        draft.parts[PART] = Part(state=self.done.model_dump())


def trim_log(store: Store, commit: Commit) -> Trimming:
    """Take replaced item rows and expired recorded lists out of a log that its snapshot has learned."""
    done = Trimmed.model_validate(commit.part(PART).state or {})
    trimming = Trimming(done if done.lineage == commit.lineage else Trimmed(lineage=commit.lineage))
    with heeding_forget(store, commit) as heeding:
        for trim in _thin_items, _expire_lists:
            with suppress(Damaged):  # which must not keep new events from being committed
                # The latest version's rows stay, since live readers are about to fetch them.
                trimming.replacements |= trim(heeding, commit, commit.version - 1, trimming.done)
    return trimming


def _thin_items(store: Store, commit: Commit, version: int, done: Trimmed) -> dict[Entry, list[Entry]]:
    entries = commit.entries("items")
    if sum(entry.ref.rows for entry in entries) < max(_GROWTH * commit.items, FEWEST_ROWS):
        return {}
    if sum(entry.ref.size for entry in entries) < _GROWTH * done.item_bytes:
        return {}
    replacements = thinned(store, entries, ItemSettings.model_validate(commit.settings["items"]), version)
    done.item_bytes = sum(new.ref.size for entry in entries for new in replacements.get(entry, [entry]))
    return replacements


def _expire_lists(store: Store, commit: Commit, version: int, done: Trimmed) -> dict[Entry, list[Entry]]:
    """The lists that streamrec recorded itself last as long as their records, by the log's own clock."""
    period = policy_of(commit).exposure_days * MICROSECONDS_A_DAY
    before = min(commit.latest_time() or 0, time.time_ns() // 1000) - period
    if not commit.shown_lists or before < done.lists_before + period // _EXPIRY_STEPS:
        return {}
    source = Ledger(store, commit).sighting(SERVED).source
    entries = [] if source is None else commit.entries("shown")
    replacements: dict[Entry, list[Entry]] = {}
    for entry in entries:
        earliest, last = entry.ref.span or (before, before)
        if earliest >= before or (last < done.lists_before and entry.last <= done.lists_version):
            continue
        rows = read_entry(store, entry, ["source", "time"])
        is_old = (rows["time"].to_numpy() < before) & (rows[ARRIVAL].to_numpy() <= version)
        stays = ~is_old | (rows["source"].to_numpy() != source)
        if not stays.any():
            replacements[entry] = []
        elif not stays.all():
            replacements[entry] = [write_entry(store, "shown", read_entry(store, entry).filter(stays))]
    done.lists_before, done.lists_version = before, version
    return replacements

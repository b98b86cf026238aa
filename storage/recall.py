"""The stored rows that may bear on new ones."""

from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache

import numpy as np
import pyarrow as pa

from streamrec.errors import StoreError
from streamrec.records import OUTCOMES, SHOWN, conformed, kinds_of, with_columns
from streamrec.rows.guests import INPUTS
from streamrec.rows.keys import LOOKED_UP
from streamrec.rows.lookups import places_in
from streamrec.rows.relatives import are_timed, has_probes, lookup_keys, meets, probes_of, spans_at
from streamrec.settings.inputs import EventSettings
from streamrec.storage import line_index
from streamrec.storage.backends.faults import Damaged
from streamrec.storage.commits import TIMED_KINDS, Commit, Entry
from streamrec.storage.interleaving import ARRIVAL
from streamrec.storage.log import read_entry
from streamrec.storage.migration import has_line_index, with_kinds
from streamrec.storage.store import Store

# The column that puts recalled rows in the log's order: a version's outcomes come after its events.
RANK = "rank"


def without_lists(log: Sequence[Entry]) -> list[Entry]:
    """The log less its shown lists, which can bear only on other lists."""
    return [entry for entry in log if entry.kind != "shown"]


def entries_at(log: Sequence[Entry], spans: np.ndarray) -> list[Entry]:
    """The blocks and the tables of outcomes or lists that reach into some spans of time."""
    timed = [entry for entry in log if entry.kind in TIMED_KINDS and entry.ref.span]
    firsts, lasts = np.array([entry.ref.span for entry in timed], np.int64).reshape(-1, 2).T
    return [entry for entry, is_met in zip(timed, meets(spans, firsts, lasts)) if is_met]


def recall(
    store: Store, entry: Entry, names: EventSettings, spans: np.ndarray, wanted: np.ndarray | None = None
) -> pa.Table | None:
    """An entry's rows within some spans, as OUTCOMES with a RANK. With `wanted`, only those with such keys.

    A damaged table gives none: its events are lost to the log, and must not keep new ones out.
    """
    with suppress(Damaged):
        if wanted is None:
            times = store.read_table(entry.ref, ["time"])["time"].to_numpy()
            chosen = meets(spans, times, times)
        else:
            keys, rows = _sorted_keys(store.location, entry, names.model_dump_json())
            chosen = np.zeros(entry.ref.rows, bool)
            chosen[rows[places_in(keys, wanted)]] = True
        if chosen.any():
            table = read_entry(store, entry).filter(chosen)
            ranks = 2 * table[ARRIVAL].to_numpy() + int(entry.kind != "block")
            return with_columns(as_outcomes(table, entry, names), **{RANK: ranks})
    return None


def in_log_order(recalled: Sequence[pa.Table]) -> pa.Table:
    """What `recall` gave for some entries in their order, as one table of OUTCOMES."""
    if not recalled:
        return OUTCOMES.empty_table()
    rows = pa.concat_tables(recalled)
    return conformed(rows.take(np.argsort(rows[RANK].to_numpy(), kind="stable")), OUTCOMES)


def as_outcomes(table: pa.Table, entry: Entry, names: EventSettings) -> pa.Table:
    """Rows of a block or of outcomes, of any format, as OUTCOMES."""
    rows = conformed(table, OUTCOMES)
    return with_kinds(rows, names) if entry.kind == "outcomes" else rows


@lru_cache(maxsize=24)  # a stream's batches meet the same few tables again and again
def _sorted_keys(location: str, entry: Entry, settings: str) -> tuple[np.ndarray, np.ndarray]:
    """An entry's lookup keys in ascending order, and the row of each."""
    names = EventSettings.model_validate_json(settings)
    keys = lookup_keys(as_outcomes(Store(location).read_table(entry.ref, LOOKED_UP), entry, names), names)
    keys, rows = keys[keys != 0], np.nonzero(keys)[1].astype(np.int32)
    order = np.argsort(keys)
    return keys[order], rows[order]


class StoredPast:
    """A version's log, for a model that learns in memory. Call it with checked rows for their relatives."""

    def __init__(self, store: Store, commit: Commit, names: EventSettings) -> None:
        self.store, self.commit, self.names = store, commit, names
        self.version = commit.version  # which stays, even once `commit` is a later one
        self._latest = commit.latest_time()

    def __call__(self, rows: pa.Table) -> list[pa.Table]:
        if self._latest is None:
            return []
        if not has_probes(self.names) and rows["time"].to_numpy().min() > self._latest:
            return []
        with suppress(StoreError):  # if the store is gone, the model's own lines still follow their keys
            found = self._relatives(rows)
            if found is None:
                self.commit = self.store.head()
                found = self._relatives(rows)
            return found or []
        return []

    def _relatives(self, rows: pa.Table) -> list[pa.Table] | None:
        """None if a writer has merged the tables meanwhile. The latest version then has their rows."""
        store, commit, names = self.store, self.commit, self.names
        times = rows["time"].to_numpy()[are_timed(rows, names)]
        if has_probes(names) and has_line_index(commit):
            index = line_index.runs_in(commit.part(INPUTS))
            try:
                hits = line_index.look_up(store, index, probes_of(rows, names)["key"], keep=True)
            except Damaged:
                return None
            spans = spans_at(np.append(times, hits[1].view(np.int64)))
        elif has_probes(names):
            spans = np.array([[np.iinfo(np.int64).min, self._latest]])
        else:
            spans = spans_at(times)
        log = commit.log if (kinds_of(rows) == SHOWN).any() else without_lists(commit.log)
        if not len(spans) or not (entries := entries_at(log, spans)):
            return []
        wanted = np.setdiff1d(lookup_keys(rows, names), np.zeros(1, np.uint64))
        found = [recall(store, entry, names, spans, wanted) for entry in entries]
        if None in found and not store.is_latest(commit) and self._is_swept(entries):
            return None
        tables = [table.filter(table[RANK].to_numpy() // 2 <= self.version) for table in found if table]
        return [in_log_order(tables)] if tables else []

    def _is_swept(self, entries: Sequence[Entry]) -> bool:
        return any(self.store.files.get(f"objects/{entry.ref.name}/zarr.json") is None for entry in entries)

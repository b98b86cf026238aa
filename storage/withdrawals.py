"""What a rollback does to the log: it takes records out, keeps them, and may put some back.

A row is known by its kind, the version that it arrived with and its source. Compaction changes none of these.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from streamrec.errors import StoreError
from streamrec.features.occurrences import occurrences
from streamrec.records import UNKEPT, as_outcomes_with, kinds_of
from streamrec.rows.keys import has, id_keys, order_keys, row_keys
from streamrec.rows.lookups import counts_in
from streamrec.settings.inputs import EventSettings
from streamrec.storage.commits import TIMED_KINDS, Commit, Entry, Kind, Withdrawal
from streamrec.storage.interleaving import ARRIVAL
from streamrec.storage.log import append_renumbered, read_entry, select, write_entry
from streamrec.storage.store import Store

# Item rows and user rows do not say where they came from, so these numbers stand for their sources.
PROFILE_SOURCES = {"items": -1, "users": -2}
NO_SOURCE = -3  # of the rows that the store writes itself


class Origin(NamedTuple):
    """The rows of one kind that one source gave to one version."""

    kind: Kind
    arrival: int
    source: int


def rows_of_the_log(rejected: pa.Table) -> int:
    """How many of these rejected rows count among a store's totals. Those of items and users do not."""
    return int((rejected["source"].to_numpy() >= 0).sum())


def withdrawn(store: Store, commit: Commit) -> Counter[int]:
    """The events that rollbacks took out and that the commit still holds, by source."""
    census, origins = _RowsByOrigin(store), Counter[Origin]()
    for held in commit.withdrawn:
        origins |= census.of(held.log)
    return _events_by_source(origins)


def restore_log(
    store: Store, head: Commit, target: Commit, draft: Commit, omit: Collection[int] | None
) -> Counter[int]:
    """Give a draft the log of `target`, and keep the rest of `head`'s as withdrawn.

    Unless `omit` is None, what arrived after `target` is appended again, but for the sources in `omit`.
    Returns how many events each source lost, which is negative where it gained.
    """
    census = _RowsByOrigin(store)
    draft.log, draft.next_sequence = target.log, target.next_sequence
    draft.baskets, draft.totals = target.baskets, target.totals
    before, present = census.of(head.log), set(census.of(target.log))

    # Rows that an earlier rollback to the same version took out can be put back by this one.
    again = [entry for held in head.withdrawn if held.to == target.version for entry in held.log]
    later = (*again, *head.log)
    if omit is not None:
        lacking = present.difference(before)  # which may be replaced item rows, or lists that have expired
        if any(origin.source >= 0 and origin.kind != "shown" for origin in lacking):
            raise StoreError(
                f"Version {target.version} holds events that version {head.version} lacks, so applying later "
                "ones again could double some. Roll back without --reapply, then fit the files again."
            )
        wanted = {o for o in census.of(later) if o.arrival > target.version and o.source not in omit}
        staying = census.only(head.log, wanted.__contains__)
        returning = _unless_sent_again(store, census.only(again, wanted.__contains__), staying)
        _reapply(store, draft, sorted([*returning, *staying], key=lambda entry: entry.first))
        present |= wanted

    pools = [
        *(held for held in head.withdrawn if held.to != target.version),
        Withdrawal(to=target.version, log=later),
    ]
    absent = [Withdrawal(to=pool.to, log=census.only(pool.log, lambda o: o not in present)) for pool in pools]
    draft.withdrawn = tuple(pool for pool in absent if pool.log)

    lost = _events_by_source(before)
    lost.subtract(_events_by_source(census.of(draft.log)))
    draft.lacking = dict(Counter(head.lacking) + lost)
    return lost


def void_orders(store: Store, draft: Commit, omitted: Collection[int], names: EventSettings) -> None:
    """Note the order lines of some withdrawn sources, so that their returns take from no others."""
    if not (names.basket and (names.quantity or names.undo)):
        return
    for entry in (entry for entry in draft.withdrawn_entries() if entry.kind == "block"):
        rows = store.read_table(entry.ref, ["user", "item", "time", "basket", "event_id", "type", "source"])
        rows = rows.filter(np.isin(rows["source"], list(omitted)) & (order_keys(rows, names) != 0))
        if len(rows):
            voided = as_outcomes_with(rows, source=NO_SOURCE, kind=UNKEPT, copy=0)
            draft.append("outcomes", [store.write_table("outcomes", voided)])


def _events_by_source(origins: Counter[Origin]) -> Counter[int]:
    events: Counter[int] = Counter()
    for origin, rows in origins.items():
        if origin.kind == "block":
            events[origin.source] += rows
    return events


def _unless_sent_again(store: Store, withdrawn: Iterable[Entry], later: Sequence[Entry]) -> Iterator[Entry]:
    """Withdrawn tables, less the rows that have been learned anew since, as from a corrected file.

    A row is known by its id. Without one it is known by what it says, and each copy since stands for one.
    """

    def keys(entry: Entry) -> np.ndarray:
        rows = store.read_table(entry.ref)
        identities = np.where(has(rows, "event_id"), id_keys(rows), row_keys(rows))
        return identities + kinds_of(rows).astype(np.uint64)

    used = {kind: np.empty(0, np.uint64) for kind in TIMED_KINDS}
    for entry in withdrawn:
        if entry.kind not in used:
            yield entry
            continue
        own, alike = keys(entry), (keys(other) for other in later if other.kind == entry.kind)
        since = np.concatenate([own[:0], *(found[np.isin(found, own)] for found in alike)])
        copies = occurrences(np.append(used[entry.kind], own))[len(used[entry.kind]) :]
        keep = copies >= counts_in(np.sort(since), own)
        used[entry.kind] = np.append(used[entry.kind], own[~keep])
        if keep.all():
            yield entry
        elif keep.any():
            yield write_entry(store, entry.kind, select(entry.kind, read_entry(store, entry), keep))


def _reapply(store: Store, draft: Commit, entries: Iterable[Entry]) -> None:
    """Append rows under new sequence numbers, as if the omitted ones had never come."""
    for entry in entries:
        if entry.kind == "block":
            append_renumbered(store, draft, read_entry(store, entry))
            draft.totals = draft.totals.plus(events=entry.ref.rows)
        else:
            draft.log += (entry,)
        if entry.kind == "rejected":
            rejected = rows_of_the_log(store.read_table(entry.ref, ["source"]))
            draft.totals = draft.totals.plus(rejected=rejected)


class _RowsByOrigin:
    """Counts the rows of tables by their origin, and reads each table once to do so."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._counted: dict[Entry, Counter[Origin]] = {}

    def of(self, entries: Iterable[Entry]) -> Counter[Origin]:
        total: Counter[Origin] = Counter()
        for entry in entries:
            if entry not in self._counted:
                table = read_entry(self._store, entry, ["id" if entry.kind in PROFILE_SOURCES else "source"])
                origins, positions = _origins(entry.kind, table)
                self._counted[entry] = Counter(dict(zip(origins, np.bincount(positions).tolist())))
            total.update(self._counted[entry])
        return total

    def only(self, entries: Iterable[Entry], wanted: Callable[[Origin], bool]) -> tuple[Entry, ...]:
        """The wanted rows. A table is written anew only if it holds others too."""
        chosen = []
        for entry in entries:
            verdicts = [wanted(origin) for origin in self.of([entry])]
            if all(verdicts):
                chosen.append(entry)
            elif any(verdicts):
                table = read_entry(self._store, entry)
                keep = np.array(verdicts)[_origins(entry.kind, table)[1]]
                chosen.append(write_entry(self._store, entry.kind, select(entry.kind, table, keep)))
        return tuple(chosen)


def _origins(kind: Kind, table: pa.Table) -> tuple[list[Origin], np.ndarray]:
    """A table's distinct origins in order, and each row's position among them."""
    sources = PROFILE_SOURCES[kind] if kind in PROFILE_SOURCES else table["source"].to_numpy()
    keys, positions = np.unique((table[ARRIVAL].to_numpy() << 32) + sources + 2**31, return_inverse=True)
    return [Origin(kind, key >> 32, key % 2**32 - 2**31) for key in keys.tolist()], positions

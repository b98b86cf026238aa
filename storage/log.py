"""The log: its records in the order of learning, and rewriting its tables without changing that order."""

import heapq
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from math import inf
from operator import itemgetter

import numpy as np
import pyarrow as pa

from streamrec.records import OUTCOMES, basket_count, conformed, with_columns
from streamrec.rows.lines import in_order_of_time, learned_outcomes
from streamrec.rows.times import EARLIEST_UNIX_TIME
from streamrec.settings.inputs import EventSettings
from streamrec.storage.backends.faults import Damaged
from streamrec.storage.commits import KINDS, Commit, Entry, Kind, Ref
from streamrec.storage.interleaving import ARRIVAL, Interleaver
from streamrec.storage.migration import with_kinds
from streamrec.storage.store import Store

# Compaction waits for this many small tables, and makes none larger than `FULL_ROWS`.
RUN = 12
FULL_ROWS = 1 << 18

_PROFILES: tuple[Kind, ...] = ("items", "users")


def newest_time(log: Sequence[Entry]) -> int | None:
    """The time of the log's latest event, if it has any."""
    return max((entry.ref.span[1] for entry in log if entry.kind == "block" and entry.ref.span), default=None)


def is_dated(log: Sequence[Entry]) -> bool:
    """Whether the log has real times, and not only small numbers as someone's trial has."""
    return (newest_time(log) or 0) >= EARLIEST_UNIX_TIME


def records(store: Store, commit: Commit, after: int = 0) -> Iterator[tuple[Kind, pa.Table]]:
    """What arrived after a version, as the ranker learns it: by version, then items, users and blocks.

    A version's outcomes and shown lists stand among its baskets, by their times.
    """
    rows = Interleaver(
        _tables(store, commit, "block", after),
        _outcomes(store, commit, after),
        _tables(store, commit, "shown", after),
    )
    for arrival, kind, table in heapq.merge(
        *(_by_arrival(store, commit, kind, after) for kind in _PROFILES), key=itemgetter(0)
    ):
        yield from (("block", block) for block in rows.before(arrival))
        yield kind, table
    yield from (("block", block) for block in rows.before(inf))


def rows_since(earlier: Commit, later: Commit) -> int:
    """How many events and shown lists one version has beyond another. Each takes about as long to learn."""
    lists = max(later.shown_lists - earlier.shown_lists, 0)  # old ones may have expired in between
    return later.next_sequence - earlier.next_sequence + lists


def unlearned_lists(commit: Commit) -> int:
    """About how many shown lists arrived after a commit's snapshot. Part of a merged table may be older."""
    return sum(entry.ref.rows for entry in commit.entries("shown") if entry.last > _learned_version(commit))


def unlearned_events(store: Store, commit: Commit) -> int:
    """How many events arrived after a commit's snapshot."""
    return sum(rows for _, rows in _unlearned(store, commit))


def _learned_version(commit: Commit) -> int:
    return commit.snapshot.version if commit.snapshot else 0


def _unlearned(store: Store, commit: Commit) -> Iterator[tuple[Entry, int]]:
    after = _learned_version(commit)
    for entry in commit.entries("block"):
        if entry.first > after:
            yield entry, entry.ref.rows
        elif entry.last > after:
            yield entry, int((store.read_table(entry.ref, [ARRIVAL])[ARRIVAL].to_numpy() > after).sum())


def records_between(
    store: Store, commit: Commit, start: int = 0, stop: float = inf
) -> Iterator[tuple[Kind, pa.Table]]:
    """A stretch of the `records` after a commit's snapshot. It reads little that lies wholly before that.

    A position counts events, and stands for the first basket that begins there or later. Whatever precedes
    that basket belongs to the stretch before, so stretches that meet give every record once.
    """
    after = _learned_version(commit)
    position = 0
    earlier = set()  # the tables that lie wholly before the stretch
    if start:
        for entry, count in _unlearned(store, commit):
            if position + count > start:
                after = max(after, entry.first - 1)
                earlier |= _lists_before(commit, entry)
                break
            position += count
            earlier.add(entry.ref)
        else:
            return
    begun = not start
    for kind, table in records(store, commit.without(earlier), after):
        if kind != "block":
            if begun:
                yield kind, table
            continue
        events = table["sequence"].to_numpy() >= 0  # the others are outcomes
        rows = np.append(np.flatnonzero(events & table["first"].to_numpy()), len(table))
        positions = position + events.cumsum()[rows[:-1]] - 1
        first, last = rows[positions.searchsorted([start, stop])]
        if begun:
            first = 0
        position += int(events.sum())
        begun = begun or first < len(table)
        if first < last:
            yield kind, table[first:last]
        if last < len(table):
            return


def _lists_before(commit: Commit, block: Entry) -> set[Ref]:
    """Tables of shown lists that are learned before the first basket of a block."""
    return {
        entry.ref
        for entry in commit.entries("shown")
        if entry.last <= block.first and entry.ref.span and block.ref.span
        if entry.ref.span[1] < block.ref.span[0]
    }


def _tables(store: Store, commit: Commit, kind: Kind, after: int) -> Iterator[pa.Table]:
    """The rows of a kind that arrived after a version, one stored table at a time, with their `ARRIVAL`."""
    for entry in commit.entries(kind):
        if entry.last > after:
            table = read_entry(store, entry)
            yield table[table[ARRIVAL].to_numpy().searchsorted(after, "right") :]


def _outcomes(store: Store, commit: Commit, after: int) -> Iterator[pa.Table]:
    """The outcomes that the ranker learns, in order. They are few, and older formats did not sort them."""
    tables = []
    for table in _tables(store, commit, "outcomes", after):
        rows = conformed(table, OUTCOMES)
        if rows["kind"].null_count:
            rows = with_kinds(rows, EventSettings.model_validate(commit.settings["events"]))
        tables.append(learned_outcomes(rows.append_column(ARRIVAL, table[ARRIVAL])))
    if tables:
        rows = in_order_of_time(pa.concat_tables(tables))
        yield rows.take(np.argsort(rows[ARRIVAL].to_numpy(), kind="stable"))


def _by_arrival(store: Store, commit: Commit, kind: Kind, after: int) -> Iterator[tuple[int, Kind, pa.Table]]:
    """The rows of a table that arrived with one version, after that version."""
    for table in _tables(store, commit, kind, after):
        arrivals = table[ARRIVAL].to_numpy()
        for start, stop in pairwise([*np.flatnonzero(np.diff(arrivals, prepend=-1)), len(table)]):
            yield arrivals[start], kind, table[start:stop].drop_columns(ARRIVAL)


def read_entry(store: Store, entry: Entry, columns: Sequence[str] = ()) -> pa.Table:
    """An entry's table, or some of its columns, with the column `ARRIVAL`."""
    table = store.read_table(entry.ref, [*columns, ARRIVAL] if columns else None)
    if ARRIVAL in table.column_names:
        return table
    return table.append_column(ARRIVAL, pa.array(np.full(len(table), entry.first)))


def write_entry(store: Store, kind: Kind, table: pa.Table) -> Entry:
    """Write rows that have the column `ARRIVAL`."""
    first, last = table[ARRIVAL][0].as_py(), table[ARRIVAL][-1].as_py()
    return Entry(kind=kind, ref=store.write_table(kind, table), first=first, last=last)


def append_renumbered(store: Store, draft: Commit, block: pa.Table) -> None:
    """Put a block that `read_entry` gave at the end of a draft's log, under the next sequence numbers."""
    block = with_columns(block, sequence=draft.next_sequence + np.arange(len(block)))
    draft.log += (write_entry(store, "block", block),)
    draft.next_sequence += len(block)
    draft.baskets += basket_count(block)


def select(kind: Kind, table: pa.Table, keep: np.ndarray) -> pa.Table:
    """Some rows of a table. A basket that loses its first row starts at its next."""
    chosen = table.filter(keep)
    if kind != "block":
        return chosen
    baskets = table["first"].to_numpy().cumsum()[keep]
    return with_columns(chosen, first=np.diff(baskets, prepend=0) > 0)


def compact(store: Store, draft: Commit) -> None:
    """Merge small tables at the end of a draft's log. Each row is rewritten only a few times in all.

    The draft's own tables stay, since live readers are about to fetch them.
    """
    for kind in KINDS:
        run = _small_run([entry for entry in draft.entries(kind) if entry.last < draft.version])
        tables = _whole_tail(store, run) if len(run) >= RUN else []
        if len(tables) >= RUN:
            run = run[-len(tables) :]
            merged = write_entry(store, kind, pa.concat_tables(tables, promote_options="default"))
            draft.log = tuple(
                merged if entry is run[0] else entry for entry in draft.log if entry not in run[1:]
            )


def _whole_tail(store: Store, entries: Sequence[Entry]) -> list[pa.Table]:
    """The tables after the last damaged one, which must not keep new events from being committed."""
    tables: list[pa.Table] = []
    with suppress(Damaged):
        for entry in reversed(entries):
            tables.append(read_entry(store, entry))
    return tables[::-1]


def _small_run(entries: Sequence[Entry]) -> Sequence[Entry]:
    """The longest tail whose first table would at least double in size, and that fits one table."""
    start, rows = len(entries), 0
    for position in reversed(range(len(entries))):
        size = entries[position].ref.rows
        if rows + size > FULL_ROWS:
            break
        if size <= rows:
            start = position
        rows += size
    return entries[start:]

"""The log: its records in the order of learning, and rewriting its tables without changing that order."""

import heapq
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import groupby, pairwise
from math import inf
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from streamrec.records import BLOCK, OUTCOMES, conformed
from streamrec.rows.lines import basket_starts, in_order_of_time, learned_outcomes, with_outcomes
from streamrec.settings.inputs import EventSettings
from streamrec.storage.backends.faults import Damaged
from streamrec.storage.commits import KINDS, Commit, Entry, Kind
from streamrec.storage.migration import with_kinds
from streamrec.storage.store import Store

# The column that gives each row's version, in tables that hold the rows of several.
ARRIVAL = "arrival"

# Compaction waits for this many small tables, and makes none larger than `FULL_ROWS`.
RUN = 12
FULL_ROWS = 1 << 18

_LEARNED: tuple[Kind, ...] = ("items", "users", "block")


class _Span(NamedTuple):
    """The rows of one entry that arrived together."""

    arrival: int
    entry: Entry
    table: pa.Table
    start: int
    stop: int


def records(store: Store, commit: Commit, after: int = 0) -> Iterator[tuple[Kind, pa.Table]]:
    """What arrived after a version, as the ranker learns it: by version, then items, users and blocks.

    A version's outcomes stand among its baskets, by their times.
    """
    outcomes = _outcomes(store, commit, after)
    spans = heapq.merge(*(_spans(store, commit, kind, after) for kind in _LEARNED), key=lambda s: s.arrival)
    # Where blocks end means nothing to the ranker, so a compacted block is cut only where it must be.
    cuts = sorted(outcomes)
    for _, group in groupby(
        spans, lambda s: (s.entry, _stretch(cuts, s.arrival) if s.entry.kind == "block" else s.arrival)
    ):
        run = list(group)
        kind, arrival = run[0].entry.kind, run[0].arrival
        table = run[0].table[run[0].start : run[-1].stop].drop_columns(ARRIVAL)
        if kind == "block":
            table = conformed(table, BLOCK)
        for version in [version for version in outcomes if version < arrival]:
            yield "block", with_outcomes(BLOCK.empty_table(), outcomes.pop(version))
        if kind == "block" and arrival in outcomes:
            due = outcomes[arrival]["time"].to_numpy().searchsorted(basket_starts(table)[-1])
            table, outcomes[arrival] = with_outcomes(table, outcomes[arrival][:due]), outcomes[arrival][due:]
        yield kind, table
    for rest in outcomes.values():
        yield "block", with_outcomes(BLOCK.empty_table(), rest)


def unlearned_events(store: Store, commit: Commit) -> int:
    """How many events arrived after a commit's snapshot."""
    return sum(rows for _, rows in _unlearned(store, commit))


def _unlearned(store: Store, commit: Commit) -> Iterator[tuple[Entry, int]]:
    after = commit.snapshot.version if commit.snapshot else 0
    for entry in commit.entries("block"):
        if entry.first > after:
            yield entry, entry.ref.rows
        elif entry.last > after:
            yield entry, int((store.read_table(entry.ref, [ARRIVAL])[ARRIVAL].to_numpy() > after).sum())


def records_between(
    store: Store, commit: Commit, start: int = 0, stop: float = inf
) -> Iterator[tuple[Kind, pa.Table]]:
    """A stretch of the `records` after a commit's snapshot. It reads no block that lies wholly before that.

    A position counts events, and stands for the first basket that begins there or later. Whatever precedes
    that basket belongs to the stretch before, so stretches that meet give every record once.
    """
    after = commit.snapshot.version if commit.snapshot else 0
    position = 0
    earlier = set()  # the blocks that lie wholly before the stretch
    if start:
        for entry, count in _unlearned(store, commit):
            if position + count > start:
                after = max(after, entry.first - 1)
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


def _stretch(cuts: list[int], arrival: int) -> int:
    """The same number for the versions between two cuts. A cut has one of its own."""
    return bisect_left(cuts, arrival) + bisect_right(cuts, arrival)


def _outcomes(store: Store, commit: Commit, after: int) -> dict[int, pa.Table]:
    """The outcomes that the ranker learns, of each version that has some."""
    found: dict[int, list[pa.Table]] = {}
    for span in _spans(store, commit, "outcomes", after):
        rows = conformed(span.table[span.start : span.stop], OUTCOMES)
        if rows["kind"].null_count:
            rows = with_kinds(rows, EventSettings.model_validate(commit.settings["events"]))
        if len(rows := learned_outcomes(rows)):
            found.setdefault(span.arrival, []).append(rows)
    return {version: in_order_of_time(pa.concat_tables(found[version])) for version in sorted(found)}


def _spans(store: Store, commit: Commit, kind: Kind, after: int) -> Iterator[_Span]:
    for entry in commit.entries(kind):
        if entry.last > after:
            table = read_entry(store, entry)
            arrivals = table[ARRIVAL].to_numpy()
            starts = np.flatnonzero((np.diff(arrivals, prepend=-1) != 0) & (arrivals > after))
            for start, stop in pairwise([*starts, len(table)]):
                yield _Span(arrivals[start], entry, table, start, stop)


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


def select(kind: Kind, table: pa.Table, keep: np.ndarray) -> pa.Table:
    """Some rows of a table. A basket that loses its first row starts at its next."""
    chosen = table.filter(keep)
    if kind != "block":
        return chosen
    baskets = table["first"].to_numpy().cumsum()[keep]
    return replace_column(chosen, "first", np.diff(baskets, prepend=0) > 0)


def replace_column(table: pa.Table, name: str, values: np.ndarray | pa.Array) -> pa.Table:
    """The table with other values in one column."""
    return table.set_column(table.column_names.index(name), name, pa.array(values))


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

"""What new rows say about the lines that they name: the one rule for duplicates, corrections and returns.

Of a line's versions the latest stands: by `events.updated`, and then by the order of reading. The log gains
a row only where that changes something.
"""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamrec.features.logins import plain_ids_of
from streamrec.features.occurrences import NONE, last_with_key
from streamrec.records import (
    BAD_OUTCOME,
    CANCELLATION,
    CORRECTION,
    EVENT,
    GUEST,
    LOGIN,
    MOVED,
    OUTCOMES,
    RETURN,
    UNKEPT,
    VISITOR_MARK,
    conformed,
    kinds_of,
    with_columns,
)
from streamrec.rows.columns import REQUEST
from streamrec.rows.keys import are_flagged, are_unmapped, has, hash_cells, id_keys, mixed, row_keys
from streamrec.rows.line_matching import MatchedRows
from streamrec.settings.inputs import EventSettings

JUDGED_ROWS = OUTCOMES.append(pa.field(REQUEST, pa.uint64()))


class Spelling(NamedTuple):
    """How the log's earlier rows may spell their users otherwise than new ones do."""

    guests: Sequence[str] = ()  # ids that were stored before they were known to stand for guests
    has_unmarked_visitors: bool = False  # as format 2 stored them


class Judged(NamedTuple):
    """What becomes of some new rows."""

    is_event: np.ndarray  # of each
    copies: np.ndarray  # of each: the `copy` that an event must be stored with, or NONE
    is_duplicate: np.ndarray  # of each: it repeats or corrects a line. One that was skipped never does
    outcomes: pa.Table  # as OUTCOMES
    skips: Counter[str]  # of the new rows that became outcomes, and were not counted as skipped before


class _Versions(NamedTuple):
    """For each line, the rows that decide what becomes of it, or NONE."""

    event: np.ndarray  # the new row that is learned, if the line never was before
    before: np.ndarray  # that one, or else the version that stood before the new rows came
    final: np.ndarray  # the version that stands now
    holder: np.ndarray  # a row of the user whose the line is now
    is_learned: np.ndarray  # bool: some version is an event, or becomes one
    is_named: np.ndarray  # bool: a new row tells of the line or of its order


def judge(
    rows: pa.Table,
    earlier: pa.Table,
    names: EventSettings,
    spelling: Spelling,
    continued: Mapping[int, Collection[int]] | None = None,
) -> Judged:
    """Set checked rows, in the order of reading, against each other and the `earlier` rows of the log.

    Both must hold all rows that share a group's key or an id with any of them. `continued` gives for each
    source the stored ones that hold its own earlier rows.
    """
    new, earlier = conformed(rows, JUDGED_ROWS), conformed(earlier, JUDGED_ROWS)
    if are_unmapped(new, names).any():
        return _judge_with_unmapped(new, earlier, names, spelling, continued)
    earlier = _spelled_like(new, earlier.filter(kinds_of(earlier) != MOVED), spelling)
    matched = MatchedRows(earlier, new, names, continued or {})
    versions = _choose_versions(matched)
    stood = (versions.before != NONE) & matched.is_kept[versions.before]
    moved = stood & versions.is_named & (matched.users[versions.before] != matched.users[versions.holder])
    changed = moved | _has_news(matched, versions, stood, names)
    outcomes = pa.concat_tables([_departures(matched, versions, moved), _changes(matched, versions, changed)])

    is_event, is_first = np.zeros((2, len(matched.table)), bool)
    is_event[versions.event[versions.event != NONE]] = True
    is_first[versions.final[changed & ~stood & ~matched.is_taken[versions.final]]] = True
    # The ranker numbers a key's copies as they come, which is right unless some came earlier.
    follows = (matched.copies > 0) & np.isin(matched.keys, matched.keys[~matched.is_new])
    copies = np.where(has(matched.table, "copy") | follows, matched.copies, NONE)
    is_event, is_first, copies = (each[matched.is_new] for each in (is_event, is_first, copies))
    is_counted = (kinds_of(new) != UNKEPT) & (kinds_of(new) < LOGIN)
    skips = skips_of(matched.kinds[matched.is_new][is_first & is_counted])
    return Judged(is_event, copies, is_counted & ~is_event & ~is_first, outcomes, skips)


def _judge_with_unmapped(
    new: pa.Table,
    earlier: pa.Table,
    names: EventSettings,
    spelling: Spelling,
    continued: Mapping[int, Collection[int]] | None,
) -> Judged:
    """A row of an unmapped type cancels the event that it replaces: one with its id and time, from elsewhere.

    Any other, such as word that a purchase has been shipped, says nothing of a line.
    """
    is_unmapped, is_taken = are_unmapped(new, names), kinds_of(new) == EVENT
    rows, stored = (hash_cells(each, ("event_id", "time")) for each in (new, earlier))
    given = mixed(hash_cells(new, ("event_id", REQUEST)), new["source"].fill_null(0).to_numpy())
    replaces = np.isin(rows, np.append(rows[is_taken], stored)) & ~np.isin(given, given[is_taken])
    matters = ~is_unmapped | replaces
    is_event, is_duplicate = np.zeros((2, len(new)), bool)
    copies = np.full(len(new), NONE)
    if not matters.any():
        return Judged(is_event, copies, is_duplicate, OUTCOMES.empty_table(), Counter())
    types = pc.if_else(is_unmapped, next(iter(names.goals), ""), new["type"])
    judged = judge(with_columns(new, type=types).filter(matters), earlier, names, spelling, continued)
    is_event[matters] = judged.is_event
    copies[matters] = judged.copies
    is_duplicate[matters] = judged.is_duplicate
    return judged._replace(is_event=is_event, copies=copies, is_duplicate=is_duplicate)


def skips_of(kinds: np.ndarray) -> Counter[str]:
    """Why rows of these kinds are no events. Those of any other kind were counted when they were checked."""
    return +Counter({"outcome": int((kinds == BAD_OUTCOME).sum()), "return": int((kinds == RETURN).sum())})


def _spelled_like(new: pa.Table, earlier: pa.Table, spelling: Spelling) -> pa.Table:
    """The earlier rows, with their users as the new rows would spell them."""
    users = earlier["user"]
    if spelling.guests:
        users = pc.if_else(pc.is_in(users, pa.array(spelling.guests)), GUEST, users)
    if spelling.has_unmarked_visitors:
        anonymous = new.filter(pc.starts_with(new["user"], VISITOR_MARK))
        repeated = np.isin(
            row_keys(earlier), row_keys(with_columns(anonymous, user=plain_ids_of(anonymous["user"])))
        )
        users = pc.if_else(
            repeated & ~has(earlier, "visitor"), pc.binary_join_element_wise(VISITOR_MARK, users, ""), users
        )
    return with_columns(earlier, user=users)


def _choose_versions(rows: MatchedRows) -> _Versions:
    lines = _Lines(mixed(rows.keys, rows.copies), rows.updated)
    every = np.ones(len(rows.table), bool)
    final, holder = lines.last(every), lines.last(every, rows.standings)
    holder = np.where(rows.buyers[holder] == NONE, holder, rows.buyers[holder])

    # The event is the last version that was kept. It goes to the first source that said as much.
    taken, alike = rows.is_new & rows.is_taken, mixed(rows.contents, rows.users)
    event = lines.first(taken & (alike == alike[lines.last(taken, rows.standings)][lines.of_rows]))
    was_learned = lines.last(~rows.is_new & rows.is_taken) != NONE
    event[was_learned | ~rows.is_new[final]] = NONE

    before = np.where(event != NONE, event, lines.last(~rows.is_new))
    new_orders = rows.orders[rows.is_new & (rows.orders != 0)]
    is_named = (lines.last(rows.is_new) != NONE) | np.isin(rows.orders[final], new_orders)
    return _Versions(event, before, final, holder, was_learned | (event != NONE), is_named)


def _has_news(rows: MatchedRows, versions: _Versions, stood: np.ndarray, names: EventSettings) -> np.ndarray:
    """For each line, whether a new version stands that the log must keep."""
    before, final = versions.before, versions.final
    differs = (rows.contents[final] != rows.contents[before]) | (rows.is_kept[final] != stood)
    news = rows.is_new[final] & ((before == NONE) | differs)
    # A purchase that was flagged when it was learned needs no word of its bad outcome.
    news &= ~np.isin(rows.keys[final], rows.report_keys[are_flagged(rows.table) & rows.is_taken])
    if names.updated:
        return news
    # A line that never stood is of use only where a return may name its order.
    may_be_named = (rows.orders[final] != 0) & ~rows.is_return[final] & bool(names.quantity or names.undo)
    return news & (rows.is_kept[final] | stood | may_be_named)


def _departures(rows: MatchedRows, versions: _Versions, moved: np.ndarray) -> pa.Table:
    """The outcomes that take lines from the users who held them."""
    before = versions.before[moved]
    return conformed(
        rows.table.take(before),
        OUTCOMES,
        source=_causes(rows, before, np.ones(len(before), bool)),
        kind=np.full(len(before), MOVED, np.int8),
        copy=rows.copies[before].astype(np.int32),
    )


def _changes(rows: MatchedRows, versions: _Versions, changed: np.ndarray) -> pa.Table:
    """The outcomes that give the standing versions of some lines to their holders."""
    final, holder, event = versions.final[changed], versions.holder[changed], versions.event[changed]
    is_cancelled = ~rows.is_kept[final] & versions.is_learned[changed]
    kinds = np.select([is_cancelled, rows.is_taken[final]], [CANCELLATION, CORRECTION], rows.kinds[final])
    # An outcome is learned after the events of its own time, so it must not be earlier than its line's.
    times = rows.times[final]
    times = np.where(is_cancelled & (event != NONE), np.maximum(times, rows.times[event]), times)
    means_all = is_cancelled & _were_doubled(rows)[final]
    return conformed(
        rows.table.take(final),
        OUTCOMES,
        user=rows.table["user"].take(holder),
        visitor=rows.table["visitor"].take(pa.array(final, mask=rows.users[final] != rows.users[holder])),
        source=_causes(rows, final, ~rows.is_new[final]),
        time=times,
        kind=kinds.astype(np.int8),
        copy=pa.array(rows.copies[final], pa.int32(), mask=means_all),
    )


def _were_doubled(rows: MatchedRows) -> np.ndarray:
    """Which rows have a key that several sources gave as an event, as 0.2.0 did for a changed line."""
    stored = ~rows.is_new & (rows.kinds == EVENT) & ~has(rows.table, "copy")
    doubled = stored & (rows.sources != rows.sources[last_with_key(rows.keys, stored)])
    return np.isin(rows.keys, rows.keys[doubled]) & ~np.isin(rows.keys, rows.keys[rows.is_new & rows.is_kept])


def _causes(rows: MatchedRows, places: np.ndarray, is_caused: np.ndarray) -> np.ndarray:
    """The sources of some rows, or of the new rows that cause their outcomes, for a rollback to go by."""
    causes = places
    if is_caused.any():
        for keys in (rows.orders, rows.subjects, id_keys(rows.table)):  # from the loosest tie to the closest
            found = last_with_key(keys, rows.is_new & (keys != 0))[places]
            causes = np.where(is_caused & (found != NONE), found, causes)
    return rows.sources[causes]


class _Lines:
    """Rows in groups, each of which is a line."""

    def __init__(self, keys: np.ndarray, updated: np.ndarray) -> None:
        self._in_order = np.argsort(updated, kind="stable")
        _, firsts, inverse = np.unique(keys, return_index=True, return_inverse=True)
        self.of_rows, self._count = firsts.argsort().argsort()[inverse], len(firsts)  # numbered as they come

    def last(self, among: np.ndarray, ranks: np.ndarray | None = None) -> np.ndarray:
        """Each line's latest row among some, or NONE. With `ranks`, only the highest rank counts."""
        rows = self._in_order[among[self._in_order]]
        if ranks is not None:
            rows = rows[np.argsort(ranks[rows], kind="stable")]
        return self._last_of(rows)

    def first(self, among: np.ndarray) -> np.ndarray:
        """Each line's first row among some in the order of reading, or NONE."""
        return self._last_of(np.flatnonzero(among)[::-1])

    def _last_of(self, rows: np.ndarray) -> np.ndarray:
        places = np.full(self._count, NONE)
        np.maximum.at(places, self.of_rows[rows], np.arange(len(rows)))
        return np.append(rows, NONE)[places]

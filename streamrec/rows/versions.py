"""What new rows say about the lines that they name: the one rule for duplicates, corrections and returns.

The rows with one key, one holder and one copy's number are the versions of a line. The latest stands: by
`events.updated`, and then by the order of reading. The log gains a row only where that changes something.
"""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamrec.features.hashing import hash_texts
from streamrec.features.occurrences import NONE, last_with_key, occurrences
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
from streamrec.rows.keys import (
    SAID,
    are_flagged,
    are_of_orders,
    has,
    hash_cells,
    id_keys,
    keys_without_ids,
    line_keys,
    mixed,
    order_keys,
)
from streamrec.settings.inputs import EventSettings

_ROWS = OUTCOMES.append(pa.field(REQUEST, pa.uint64()))
_A_GUEST, _A_VISITOR, _AN_ACCOUNT = range(3)  # of two users who are given for a line, the later here holds it


class Judged(NamedTuple):
    """What becomes of some new rows."""

    is_event: np.ndarray  # of each
    copies: np.ndarray  # of each: the `copy` that an event must be stored with, or NONE
    is_duplicate: np.ndarray  # of each: it repeats or corrects a line. One that was skipped never does
    outcomes: pa.Table  # as OUTCOMES
    skips: Counter[str]  # of the new rows that became outcomes, and were not counted as skipped before


def judge(
    rows: pa.Table,
    earlier: pa.Table,
    names: EventSettings,
    continued: Mapping[int, Collection[int]] | None = None,
    guests: Sequence[str] = (),
) -> Judged:
    """Set checked rows, in the order of reading, against each other and the `earlier` rows of the log.

    Both must hold all rows that share a group's key or an id with any of them. `continued` gives for each
    source the stored ones that hold its own earlier rows. The log may hold rows of the user ids `guests`
    from before these were known to stand for guests.
    """
    earlier = conformed(earlier, _ROWS)
    earlier = earlier.filter(kinds_of(earlier) != MOVED)
    if guests:
        users = pc.if_else(pc.is_in(earlier["user"], pa.array(guests)), GUEST, earlier["user"])
        earlier = with_columns(earlier, user=users)
    return _Versions(earlier, conformed(rows, _ROWS), names, continued or {}).judged()


def skips_of(kinds: np.ndarray) -> Counter[str]:
    """Why rows of these kinds are no events. Those of any other kind were counted when they were checked."""
    return +Counter({"outcome": int((kinds == BAD_OUTCOME).sum()), "return": int((kinds == RETURN).sum())})


class _Versions:
    """The earlier rows and then the new ones. Each attribute that is an array has a value for each row."""

    def __init__(
        self, earlier: pa.Table, new: pa.Table, names: EventSettings, continued: Mapping[int, Collection[int]]
    ) -> None:
        self.rows, self.names, self.continued = pa.concat_tables([earlier, new]), names, continued
        self.first_new, self.places = len(earlier), np.arange(len(self.rows))
        self.is_new = self.places >= self.first_new
        self.kinds, self.times = kinds_of(self.rows).copy(), self.rows["time"].to_numpy()
        self.is_kept = (self.kinds != UNKEPT) & (self.kinds != CANCELLATION)
        self.is_return, self.users = has(self.rows, "returned"), hash_texts(self.rows["user"])
        self.standings = np.full(len(self.rows), _AN_ACCOUNT)
        self.standings[pc.starts_with(self.rows["user"], VISITOR_MARK).to_numpy()] = _A_VISITOR
        self.standings[pc.equal(self.rows["user"], GUEST).to_numpy()] = _A_GUEST
        self.sources = self.rows["source"].fill_null(0).to_numpy()
        # A file, a dataframe, a topic or a request. Within one, rows that say the same are several lines.
        self.givers = mixed(self.sources, hash_cells(self.rows, [REQUEST]))
        self.updated = np.zeros(len(self.rows), np.int64)
        if names.updated:
            self.updated = pc.coalesce(self.rows["updated"], self.rows["time"]).to_numpy()
        # Format 1 did not keep the order, so its rows can only be compared without it.
        lacks_order = (~has(self.rows, "order") & (self.kinds == EVENT)).any()
        self.compared = self.rows.drop_columns("order") if lacks_order else self.rows
        self.keys, self.orders = keys_without_ids(self.compared, names), order_keys(self.rows, names)
        self.buyers = self._buyers_of_returns(claimants := self._claimants())
        self.holders = self.users[np.where(self.buyers == NONE, claimants, self.buyers)]

    def _claimants(self) -> np.ndarray:
        """For an anonymous row, a row of the same line that says whose it is. For any other, itself."""
        claimants, standings = self.places.copy(), self.standings
        has_basket, is_account = has(self.rows, "basket"), standings == _AN_ACCOUNT
        is_guest, is_visitor = standings == _A_GUEST, standings == _A_VISITOR
        if is_account.all():
            return claimants
        lacks_id = ~has(self.rows, "event_id")  # an id says by itself which line a row is of
        at_one_time = mixed(self.keys, self.times)
        by_visitor = mixed(self.keys, np.where(is_account, hash_texts(self.rows["visitor"]), self.users))
        # From the weakest tie to the strongest. Some logs number each user's baskets from 1, so an order's id
        # alone ties only a guest, whose baskets nothing else could tell apart.
        ties = [
            (self.keys, is_guest, is_visitor),
            (self.keys, is_guest, is_account),
            (at_one_time, ~is_account & has_basket, is_account),
            (by_visitor, is_visitor, is_account & has(self.rows, "visitor")),
        ]
        for keys, anonymous, naming in ties:
            found = last_with_key(keys, naming)
            claimants = np.where(anonymous & lacks_id & (found != NONE), found, claimants)
        return claimants

    def _buyers_of_returns(self, claimants: np.ndarray) -> np.ndarray:
        """For a return that names an order and no account, a row of that order's one buyer."""
        asking = self.is_return & (self.orders != 0) & (self.standings != _AN_ACCOUNT)
        if not asking.any():
            return np.full(len(self.rows), NONE)
        purchases = ~self.is_return & (self.orders != 0)
        found = last_with_key(self.orders, purchases)
        others = purchases & (self.users[claimants] != self.users[claimants[found]])
        known = asking & (found != NONE) & ~np.isin(self.orders, self.orders[others])
        return np.where(known & (self.standings[claimants[found]] >= self.standings), claimants[found], NONE)

    def _tell_words_from_purchases(self) -> None:
        """A new row that is flagged as bad only marks its purchase, if there is one. Otherwise it is that."""
        is_purchase = (self.kinds == EVENT) | (self.kinds == CORRECTION)
        flagged = are_flagged(self.rows) & self.is_new & is_purchase
        if not flagged.any():
            return
        in_order = np.lexsort((self.places, np.where(self.is_new, self.times, 0), flagged, self.is_new))
        in_order = in_order[is_purchase[in_order]]
        for keys in (mixed(self.keys, self.holders), id_keys(self.rows)):
            later = in_order[(occurrences(keys[in_order]) > 0) & (keys[in_order] != 0)]
            self.kinds[later[flagged[later]]] = BAD_OUTCOME

    def _name_cancelled_lines(self) -> None:
        """Where each status has an id of its own, a cancellation takes that of the line it means."""
        ids, lines = id_keys(self.rows), mixed(self.keys, self.holders)
        is_line = self.is_kept & (self.kinds != BAD_OUTCOME) & (ids != 0)
        asking = self.is_new & ~self.is_kept & (ids != 0) & (self.orders != 0) & ~np.isin(ids, ids[is_line])
        if not asking.any():
            return
        asking &= last_with_key(mixed(lines, self.givers), is_line & self.is_new) == NONE
        asking &= ~np.isin(ids, ids[~self.is_new])
        found = last_with_key(lines, is_line)
        taken = np.where(asking & (found != NONE) & (found < self.places), found, self.places)
        self.rows = with_columns(self.rows, event_id=self.rows["event_id"].take(taken))
        self.compared = with_columns(self.compared, event_id=self.rows["event_id"])

    def _contents(self) -> np.ndarray:
        """A hash of what each version says. A return and a cancellation say little."""
        contents = hash_cells(self.compared, (*SAID, "visitor"))
        if self.is_return.any():
            contents[self.is_return] = hash_cells(self.rows, ("time", "item", "basket", "returned"))[
                self.is_return
            ]
        contents[~self.is_kept | (self.kinds == BAD_OUTCOME)] = 0
        return contents + hash_cells(self.rows, ["updated"])

    def _copies(self, keys: np.ndarray, contents: np.ndarray) -> np.ndarray:
        """Which line each row tells of, among those with its key. A source's nth row tells of the nth."""
        names, numbered = self.names, has(self.rows, "copy")
        copies = self.rows["copy"].fill_null(0).to_numpy().astype(np.int64)
        counted = ~numbered & ~has(self.rows, "event_id")
        old = np.flatnonzero(counted & ~self.is_new)
        copies[old] = occurrences(keys[old], self.is_kept[old])

        # Within one source, rows of an order that differ in these are versions of a line, and not several.
        # A log with types or statuses tells of an order each time that something happens to it.
        scopes = np.where(are_of_orders(self.rows, names), self.updated, 0)
        times = self.times if names.type or names.keep else np.zeros_like(self.times)
        scopes = mixed(self.givers, np.where(self.orders != 0, mixed(scopes, self.users, times), scopes))
        orders = self.rows["order"].fill_null(0).to_numpy()
        new = np.lexsort((self.places, orders, self.times, ~self.is_kept))
        new = new[(counted & self.is_new)[new]]
        copies[new] = occurrences(keys[new], scopes[new])

        # A source that has grown goes on counting the rows that it gave, and that still stand.
        alike, lines = mixed(keys, contents), mixed(keys, copies)
        stands = self.is_kept & (last_with_key(lines, ~self.is_new) == self.places)
        growing = counted & self.is_new & self.is_kept & ~has(self.rows, REQUEST)
        if not stands.any():
            return copies
        for source in np.unique(self.sources[growing]).tolist():
            own = np.sort(alike[stands & np.isin(self.sources, list(self.continued.get(source, ())))])
            rows = np.flatnonzero(growing & (self.sources == source))
            copies[rows] += own.searchsorted(alike[rows], "right") - own.searchsorted(alike[rows])
        return copies

    def judged(self) -> Judged:
        self._tell_words_from_purchases()
        if self.names.id and self.names.keep:
            self._name_cancelled_lines()
        has_id, is_word = has(self.rows, "event_id"), self.kinds == BAD_OUTCOME
        keys = line_keys(self.compared, self.names)
        keys = np.where(has_id, keys, mixed(keys, self.holders))
        words = mixed(keys, np.where(has_id, 0, self.times))  # word of a bad outcome is a line of its own
        contents, keys = self._contents(), np.where(is_word, words, keys)
        copies = self._copies(keys, contents)
        lines = _Lines(mixed(keys, copies), self.updated)

        # Each of these has a row for each line. Of two users who are given for a line, an account holds it.
        final, before = lines.last(np.ones(len(self.rows), bool)), lines.last(~self.is_new)
        holder = lines.last(np.ones(len(self.rows), bool), self.standings)
        holder = np.where(self.buyers[holder] == NONE, holder, self.buyers[holder])
        is_purchase = (self.kinds == EVENT) | (self.kinds == CORRECTION)
        held = lines.last(self.is_new & is_purchase, self.standings)
        alike = mixed(contents, self.users)
        event = lines.first(self.is_new & is_purchase & (alike == alike[held][lines.of_rows]))
        was_learned = lines.last(~self.is_new & is_purchase) != NONE
        event[was_learned | ~self.is_new[final]] = NONE
        before = np.where(event != NONE, event, before)

        stood = (before != NONE) & self.is_kept[before]
        is_named = (lines.last(self.is_new) != NONE) | np.isin(
            self.orders[final], self.orders[self.is_new & (self.orders != 0)]
        )
        moved = stood & is_named & (self.users[before] != self.users[holder])
        changed = moved | (self.is_new[final] & ((before == NONE) | (contents[final] != contents[before])))
        changed |= self.is_new[final] & (before != NONE) & (self.is_kept[final] != self.is_kept[before])
        # A purchase that was flagged when it was learned needs no word.
        changed &= ~(is_word[final] & np.isin(keys[final], words[are_flagged(self.rows) & is_purchase]))
        if not self.names.updated:
            # A line that never stood is of use only where a return may name its order.
            may_be_named = (self.orders[final] != 0) & bool(self.names.quantity or self.names.undo)
            changed &= self.is_kept[final] | stood | (may_be_named & ~self.is_return[final])
        kinds = np.where(is_purchase[final], CORRECTION, self.kinds[final])
        kinds[~self.is_kept[final] & (was_learned | (event != NONE))] = CANCELLATION

        # An outcome is learned after the events of its own time, so it must not be earlier than its line's.
        times = np.where(
            self.is_kept[final] | (event == NONE),
            self.times[final],
            np.maximum(self.times[final], self.times[event]),
        )
        leaving = self._outcomes(
            before[moved], before[moved], np.full(moved.sum(), MOVED), copies, self.times[before[moved]]
        )
        staying = self._outcomes(final[changed], holder[changed], kinds[changed], copies, times[changed])

        is_event, is_first = np.zeros(len(self.rows), bool), np.zeros(len(self.rows), bool)
        is_event[event[event != NONE]] = True
        is_first[final[changed & ~stood & self.is_new[final] & ~is_purchase[final]]] = True
        # The ranker numbers a key's copies as they come, which is right unless some came earlier.
        must_say = has(self.rows, "copy") | ((copies > 0) & np.isin(keys, keys[~self.is_new]))
        was_skipped = ~self.is_kept | (self.kinds >= LOGIN)
        new = slice(self.first_new, None)
        return Judged(
            is_event[new],
            np.where(must_say, copies, NONE)[new],
            (~is_event & ~is_first & ~was_skipped)[new],
            pa.concat_tables([leaving, staying]),
            skips_of(self.kinds[is_first]),
        )

    def _outcomes(
        self, rows: np.ndarray, holders: np.ndarray, kinds: np.ndarray, copies: np.ndarray, times: np.ndarray
    ) -> pa.Table:
        """Some rows as outcomes, under the users of other rows."""
        is_own = self.users[rows] == self.users[holders]
        return conformed(
            self.rows.take(rows),
            OUTCOMES,
            user=self.rows["user"].take(holders),
            visitor=self.rows["visitor"].take(pa.array(rows, mask=~is_own)),
            source=self.rows["source"].take(self._causes(rows, kinds)),
            time=times,
            kind=kinds.astype(np.int8),
            copy=copies[rows].astype(np.int32),
        )

    def _causes(self, rows: np.ndarray, kinds: np.ndarray) -> np.ndarray:
        """The new rows that make some rows into outcomes. A rollback of their sources undoes these."""
        causes = rows.copy()
        for keys in (self.orders, self.keys, id_keys(self.rows)):  # from the loosest tie to the closest
            found = last_with_key(keys, self.is_new & (keys != 0))[rows]
            causes = np.where((found != NONE) & (~self.is_new[rows] | (kinds == MOVED)), found, causes)
        return causes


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

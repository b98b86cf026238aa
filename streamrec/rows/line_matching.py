"""Which line each row tells of: its key, whose it is, and which of several lines with that key."""

from collections.abc import Collection, Mapping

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
    RETURN,
    UNKEPT,
    VISITOR_MARK,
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
from streamrec.rows.lookups import counts_in
from streamrec.settings.inputs import EventSettings

# How much a row says of its user. Of two users who are given for one line, the better known holds it.
A_GUEST, A_VISITOR, AN_ACCOUNT = range(3)


class MatchedRows:
    """Earlier rows of the log and then new ones. Each attribute that is an array has a value for each row.

    Rows with equal `keys` and `copies` are the versions of one line. `buyers` has, for a return that is
    another user's than it says, a row of that user. `contents` is a hash of what each version says.
    """

    def __init__(
        self, earlier: pa.Table, new: pa.Table, names: EventSettings, continued: Mapping[int, Collection[int]]
    ) -> None:
        self.table, self._names = pa.concat_tables([earlier, new]), names
        self.places = np.arange(len(self.table))
        self.is_new = self.places >= len(earlier)
        self.kinds, self.times = kinds_of(self.table).copy(), self.table["time"].to_numpy()
        self.is_return, self.orders = has(self.table, "returned"), order_keys(self.table, names)
        self.users = hash_texts(self.table["user"])
        self.sources = self.table["source"].fill_null(0).to_numpy()
        self.standings = np.full(len(self.table), AN_ACCOUNT)
        self.standings[pc.starts_with(self.table["user"], VISITOR_MARK).to_numpy()] = A_VISITOR
        self.standings[pc.equal(self.table["user"], GUEST).to_numpy()] = A_GUEST
        self.updated = np.zeros(len(self.table), np.int64)
        if names.updated:
            self.updated = pc.coalesce(self.table["updated"], self.table["time"]).to_numpy()
        # A file, a dataframe, a topic or a request. Within one, rows that say the same are several lines.
        self._deliveries = mixed(self.sources, hash_cells(self.table, [REQUEST]))
        self.subjects = keys_without_ids(self._compared(), names)

        claimants = self._claimants()
        self.buyers = self._buyers_of_returns(claimants)
        holders = self.users[np.where(self.buyers == NONE, claimants, self.buyers)]
        held = mixed(self.subjects, holders)
        self._keep_returns_of_known_orders(holders)
        self._tell_reports_from_purchases(held)
        if names.id and names.keep:
            self._name_cancelled_lines(held)

        has_id = has(self.table, "event_id")
        keys = np.where(has_id, line_keys(self._compared(), names), held)
        self.report_keys = mixed(keys, np.where(has_id, 0, self.times))  # a bad outcome is a line too
        self.keys = np.where(self.kinds == BAD_OUTCOME, self.report_keys, keys)
        self.contents = self._contents()
        self.copies = self._copies(continued)

    @property
    def is_kept(self) -> np.ndarray:
        return (self.kinds != UNKEPT) & (self.kinds != CANCELLATION)

    @property
    def is_taken(self) -> np.ndarray:
        """Which rows say that their user took their item."""
        return (self.kinds == EVENT) | (self.kinds == CORRECTION)

    def _compared(self) -> pa.Table:
        """The rows, without their `order` if some are of format 1, which did not keep it."""
        lacks_order = (~has(self.table, "order") & (self.kinds == EVENT)).any()
        return self.table.drop_columns("order") if lacks_order else self.table

    def _claimants(self) -> np.ndarray:
        """For an anonymous row, a row of the same line that says whose it is. For any other, itself."""
        claimants, is_account = self.places.copy(), self.standings == AN_ACCOUNT
        if is_account.all():
            return claimants
        is_guest, is_visitor = self.standings == A_GUEST, self.standings == A_VISITOR
        lacks_id = ~has(self.table, "event_id")  # an id says by itself which line a row is of
        devices = np.where(is_account, hash_texts(self.table["visitor"]), self.users)
        # Some logs number each user's baskets from 1. So an order's id alone ties a visitor's row to an
        # account's only while no other visitor and no other account has that order.
        is_one_order = self._has_one_user(self.users, is_visitor) & self._has_one_user(self.users, is_account)
        ties = [  # from the weakest to the strongest
            (self.subjects, is_guest, is_visitor),
            (self.subjects, is_guest | (is_visitor & is_one_order), is_account),
            (mixed(self.subjects, self.times), ~is_account & has(self.table, "basket"), is_account),
            (mixed(self.subjects, devices), is_visitor, is_account & has(self.table, "visitor")),
        ]
        for keys, anonymous, naming in ties:
            found = last_with_key(keys, naming)
            claimants = np.where(anonymous & lacks_id & (found != NONE), found, claimants)
        return claimants

    def _has_one_user(self, users: np.ndarray, among: np.ndarray) -> np.ndarray:
        """Whether each row names an order of which the rows among some all have one user."""
        among = among & (self.orders != 0)
        found = last_with_key(self.orders, among)
        return (found != NONE) & ~np.isin(self.orders, self.orders[among & (users != users[found])])

    def _buyers_of_returns(self, claimants: np.ndarray) -> np.ndarray:
        """For a return of an order that has one buyer, a row of that buyer, unless both are accounts."""
        if not (self.is_return & (self.orders != 0)).any():
            return np.full(len(self.table), NONE)
        purchases = ~self.is_return & (self.orders != 0)
        buyers = claimants[last_with_key(self.orders, purchases)]
        is_anonymous = (self.standings != AN_ACCOUNT) | (self.standings[buyers] != AN_ACCOUNT)
        is_known = self._has_one_user(self.users[claimants], purchases)
        return np.where(self.is_return & is_known & is_anonymous, buyers, NONE)

    def _keep_returns_of_known_orders(self, holders: np.ndarray) -> None:
        """A return of a known line counts whatever its status, which is often "refunded" like its order's."""
        unkept = self.is_new & self.is_return & (self.kinds == UNKEPT) & (self.orders != 0)
        if unkept.any():
            orders, purchases = mixed(self.orders, holders), ~self.is_return & (self.orders != 0)
            lines = np.where(has(self.table, "item"), mixed(orders, hash_cells(self.table, ["item"])), orders)
            self.kinds[unkept & np.isin(lines, np.append(lines[purchases], orders[purchases]))] = RETURN

    def _tell_reports_from_purchases(self, held: np.ndarray) -> None:
        """A new row that is flagged as bad only marks its purchase, if there is one. Otherwise it is that."""
        flagged = are_flagged(self.table) & self.is_new & self.is_taken
        if not flagged.any():
            return
        in_order = np.lexsort((self.places, np.where(self.is_new, self.times, 0), flagged, self.is_new))
        in_order = in_order[self.is_taken[in_order]]
        for keys in (held, id_keys(self.table)):
            later = in_order[(occurrences(keys[in_order]) > 0) & (keys[in_order] != 0)]
            self.kinds[later[flagged[later]]] = BAD_OUTCOME

    def _name_cancelled_lines(self, held: np.ndarray) -> None:
        """Where each status has an id of its own, a cancellation takes that of the line it means."""
        ids = id_keys(self.table)
        is_line = self.is_taken & (ids != 0)
        asking = ~self.is_kept & (ids != 0) & (self.orders != 0) & ~np.isin(ids, ids[is_line | ~self.is_new])
        if not asking.any():
            return
        asking &= last_with_key(mixed(held, self._deliveries), is_line & self.is_new) == NONE
        found = last_with_key(held, is_line)
        meant = np.where(asking & (found != NONE) & (found < self.places), found, self.places)
        self.table = with_columns(self.table, event_id=self.table["event_id"].take(meant))

    def _contents(self) -> np.ndarray:
        """A hash of what each version says. A return says little, and a cancellation nothing."""
        contents = hash_cells(self._compared(), (*SAID, "visitor"))
        if self.is_return.any():
            of_returns = hash_cells(self.table, ("time", "item", "basket", "returned"))
            contents[self.is_return] = of_returns[self.is_return]
        contents[~self.is_kept | (self.kinds == BAD_OUTCOME)] = 0
        return contents + hash_cells(self.table, ["updated"])

    def _copies(self, continued: Mapping[int, Collection[int]]) -> np.ndarray:
        """Which line each row tells of, among those with its key. A source's nth row tells of the nth."""
        copies = self.table["copy"].fill_null(0).to_numpy().astype(np.int64)
        unnumbered = ~has(self.table, "copy") & ~has(self.table, "event_id")
        old = np.flatnonzero(unnumbered & ~self.is_new)
        copies[old] = occurrences(self.keys[old], self.is_kept[old])

        # Kept rows come first, and in the order of a block, so that the ranker numbers them alike.
        new = np.lexsort(
            (self.places, self.table["order"].fill_null(0).to_numpy(), self.times, ~self.is_kept)
        )
        new, tellings = new[(unnumbered & self.is_new)[new]], self._tellings()
        groups = mixed(tellings, self._deliveries)
        copies[new] = occurrences(groups[new])
        if not self.is_new.all():
            lines = mixed(self.keys, copies)
            self._match_by_amounts(copies, new, groups, last_with_key(lines, ~self.is_new & self.is_kept))
            self._go_on_counting(copies, new, groups, tellings, last_with_key(lines, ~self.is_new), continued)
        return copies

    def _tellings(self) -> np.ndarray:
        """Within one source, rows with one key are several lines if these are equal, and else versions.

        A log with types or statuses tells of an order each time that something happens to it.
        """
        updated = np.where(are_of_orders(self.table, self._names), self.updated, 0)
        times = self.times if self._names.type or self._names.keep else np.zeros_like(self.times)
        tellings = mixed(self.keys, updated)
        return np.where(self.orders != 0, mixed(tellings, self.users, times), tellings)

    def _match_by_amounts(
        self, copies: np.ndarray, new: np.ndarray, groups: np.ndarray, last_kept: np.ndarray
    ) -> None:
        """Where a source's rows for a key have the quantities and amounts of known lines, they are those."""
        known = np.flatnonzero(last_kept == self.places)
        known = known[np.argsort(copies[known], kind="stable")]
        if not len(new) or not copies[known].any():
            return
        alike = mixed(self.keys, hash_cells(self.table, ("quantity", "amount", "returned")))
        ranks = np.zeros(len(copies), np.int64)
        ranks[known], ranks[new] = occurrences(alike[known]), occurrences(alike[new], groups[new])
        found = last_with_key(mixed(alike, ranks), last_kept == self.places)[new]
        matched = ~np.isin(groups[new], groups[new[found == NONE]])
        copies[new[matched]] = copies[found[matched]]

    def _go_on_counting(
        self,
        copies: np.ndarray,
        new: np.ndarray,
        groups: np.ndarray,
        tellings: np.ndarray,
        latest: np.ndarray,
        continued: Mapping[int, Collection[int]],
    ) -> None:
        """A source that has grown goes on from the lines that it gave, and that still stand."""
        alike = np.where(self.orders != 0, tellings, mixed(self.keys, self.contents))
        stands = self.is_kept & (latest == self.places)
        growing = new[(self.is_kept & ~has(self.table, REQUEST))[new]]
        for source in np.unique(self.sources[growing]).tolist():
            own = np.sort(alike[stands & np.isin(self.sources, list(continued.get(source, ())))])
            rows = growing[self.sources[growing] == source]
            given = counts_in(own, alike[rows])
            copies[rows[given > 0]] = (given + occurrences(groups[rows]))[given > 0]

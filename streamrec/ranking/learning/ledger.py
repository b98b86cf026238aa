"""The ledger of lines: it keeps each user's lines, and says who must be counted again, and when.

It goes through a block before the fold does. A user's own counters are read only by their own baskets. So
a user whose lines have changed is counted again just before their next basket, or else at the block's end,
and where the log is cut into blocks changes nothing.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from streamrec.features.catalogue import Catalogue
from streamrec.features.event_types import EventTypes
from streamrec.features.families.evidence import GOAL
from streamrec.features.histories import Histories
from streamrec.features.lines import (
    NO_ID,
    are_set_against,
    are_taken,
    in_baskets,
    kept_quantities,
    short_hash,
)
from streamrec.features.logins import EARLIEST
from streamrec.features.users import (
    GROUPING,
    GUEST,
    LINES,
    LINK,
    NO_PERSON,
    RETURNS,
)
from streamrec.ranking.learning.ownership import Ownership, logins_by_basket
from streamrec.records import BAD_OUTCOME, DISMISSED, EVENT, RETURN, SHOWN
from streamrec.settings.inputs import EventSettings

_NO_RETURNS: tuple[int, set[int]] = (EARLIEST, set())


class Recount(NamedTuple):
    """A user who is to be counted again before a row of the block."""

    row: int
    user: int
    visitor: int  # whom the account began as, or GUEST
    lines: np.ndarray  # those that stand, in order
    first: np.ndarray  # whether each starts a basket


class LineLedger:
    """One pass over a block, or one reading of a user if there is no block."""

    def __init__(
        self, histories: Histories, catalogue: Catalogue, types: EventTypes, names: EventSettings
    ) -> None:
        self._histories, self._catalogue, self._types = histories, catalogue, types
        self._names = names
        self._owners = Ownership(histories)
        self._changed: dict[int, None] = {}  # the users who are to be counted again, in order
        self._returns: dict[int, tuple[int, set[int]]] = {}  # a user's latest return, and the orders named
        self._met: set[int] = set()

    def follow(
        self, lines: np.ndarray, starts: np.ndarray, users: np.ndarray, visitors: np.ndarray
    ) -> Iterator[Recount]:
        """Take in a block: each row as a line and its visitor's number, and each basket's start and user.

        Where a basket's user is a visitor who has logged in, `users` gets the account instead. That is done
        for all baskets before a recount's row by the time it is given.
        """
        histories, owners, sizes = self._histories, self._owners, np.diff(starts, append=len(lines))
        totals = histories.totals_of(users)
        users[totals[:, LINK] == NO_PERSON] = GUEST
        owners.holders = np.where(lines["kind"] < BAD_OUTCOME, users.repeat(sizes), GUEST)
        kinds, logins = lines["kind"][starts], logins_by_basket(starts, visitors, lines["time"])
        times = np.minimum.reduceat(lines["time"], starts)
        lines["time"] = times.repeat(sizes)
        histories.append(LINES, owners.holders, lines)

        if logins or totals[:, LINK].any():
            watched = users >= 0
        else:
            is_outdated = totals[:, GROUPING] < self._catalogue.variants.regroupings
            watched = (kinds != EVENT) | (totals[:, RETURNS] > 0) | is_outdated
            watched = np.isin(users, users[watched & (users >= 0)]) if watched.any() else watched
        may_be_linked = set(users[totals[:, LINK] != 0].tolist()) | set(visitors[visitors >= 0].tolist())
        baskets = np.flatnonzero(watched)
        columns = starts, users, kinds, times, lines["order"][starts]
        for basket, row, user, kind, time, order in zip(
            baskets.tolist(), *(column[baskets].tolist() for column in columns)
        ):
            owners.row = row
            if user == GUEST:
                continue
            for visitor, moment in logins.get(basket, ()):
                self._changed |= dict.fromkeys(owners.log_in(owners.visitor(visitor), user, moment))
            holder = owners.visitor(user) if user in may_be_linked and basket not in logins else None
            if holder:
                users[basket] = user = owners.owner(holder, time)
            if user == GUEST:
                continue
            if kind in (EVENT, SHOWN, DISMISSED):  # these read the user's counters
                if user not in self._met:
                    self._meet(user)
                if user in self._changed:
                    yield self._recount(user)
            if self._changes_lines(user, kind, time, order):
                self._changed[user] = None
                if holder and holder.is_person:
                    for account in holder.accounts:
                        self._changed[owners.account(account)] = None
        owners.row = len(lines)
        for user in list(self._changed):
            yield self._recount(user)
        owners.keep_links()
        histories.trim_lines(owners.holders)

    def _changes_lines(self, user: int, kind: int, time: int, order: int) -> bool:
        """Whether counting a basket as it comes would not give what the user's lines say."""
        if kind != EVENT:
            return kind < BAD_OUTCOME
        if user not in self._returns:
            has_returns = self._histories.totals(user)[RETURNS] > 0
            self._returns[user] = _returns_in(self._owners.lines_of(user)) if has_returns else _NO_RETURNS
        latest, orders = self._returns[user]
        return time <= latest or order in orders  # its return came first

    def _meet(self, user: int) -> None:
        self._met.add(user)
        if self._catalogue.variants.regroupings:
            if self.is_regrouped(user):
                self._changed[user] = None
            self._histories.totals(user)[GROUPING] = self._catalogue.variants.regroupings

    def is_regrouped(self, user: int) -> bool:
        """Whether an item of the user's has come under another product since they were counted."""
        variants, counted = self._catalogue.variants, self._histories.totals(user)[GROUPING]
        if counted == variants.regroupings:
            return False
        lines = self._owners.lines_of(user)
        return bool((variants.regrouped[lines["item"][are_taken(lines)]] > counted).any())

    def _recount(self, user: int) -> Recount:
        del self._changed[user]
        lines = self._owners.lines_of(user)
        totals, self._returns[user] = self._histories.totals(user), _returns_in(lines)
        totals[RETURNS] = np.count_nonzero(lines["kind"] == RETURN)
        totals[GROUPING] = self._catalogue.variants.regroupings
        return Recount(self._owners.row, user, self._owners.origins.get(user, GUEST), *self._standing(lines))

    def standing_lines(self, user: int) -> tuple[np.ndarray, np.ndarray]:
        """The user's events that stand, in order, and whether each starts a basket."""
        return self._standing(self._owners.lines_of(user))

    def _standing(self, lines: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        taken = are_taken(lines)
        if are_set_against(lines).any():
            hashes, numbers = self._catalogue.registry.hashes, lines["item"][taken]
            items, products = lines["item"].copy(), lines["item"].copy()
            items[taken] = short_hash(hashes[numbers])
            products[taken] = short_hash(hashes[self._catalogue.variants.product[numbers]])
            taken = kept_quantities(lines, self._types.grades[lines["type"]] == GOAL, items, products) > 0
        lines = lines[taken]
        if self._names.basket is False:
            return lines[np.argsort(lines["time"], kind="stable")], np.ones(len(lines), bool)
        return in_baskets(lines, (self._types.grades[lines["type"]] == GOAL) & self._names.has_orders)


def _returns_in(lines: np.ndarray) -> tuple[int, set[int]]:
    """The time of the latest return among some lines, and the orders that the returns name."""
    returns = lines[lines["kind"] == RETURN]
    return int(returns["time"].max(initial=EARLIEST)), set(returns["order"].tolist()) - {NO_ID}

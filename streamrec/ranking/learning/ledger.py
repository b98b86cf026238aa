"""The ledger of lines: it keeps each user's lines and logins, and says who must be counted again, and when.

It goes through a block before the fold does. A user's own counters are read only by their own baskets. So
a user whose lines have changed is counted again just before their next basket, or else at the block's end,
and where the log is cut into blocks changes nothing.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from streamrec.features.catalogue import Catalogue
from streamrec.features.event_types import EventTypes
from streamrec.features.families.evidence import GOAL
from streamrec.features.hashing import hash_text
from streamrec.features.histories import AN_ACCOUNTS_VISITOR, LINK_ENTRY, Histories
from streamrec.features.lines import (
    LINE,
    NO_ID,
    are_set_against,
    are_taken,
    in_baskets,
    kept_quantities,
    latest_versions,
    short_hash,
    times_of_orders,
)
from streamrec.features.logins import EARLIEST, MOST_ACCOUNTS, owners_on
from streamrec.features.users import (
    GROUPING,
    GUEST,
    LINES,
    LINK,
    LINKS,
    MOST_LINES,
    NO_PERSON,
    ORIGIN,
    RETURNS,
)
from streamrec.records import BAD_OUTCOME, DISMISSED, EVENT, RETURN, SHOWN, VISITOR_MARK
from streamrec.settings.inputs import EventSettings

_NO_RETURNS: tuple[int, set[int]] = (EARLIEST, set())


class Recount(NamedTuple):
    """A user who is to be counted again before a row of the block."""

    row: int
    user: int
    visitor: int  # whom the account began as, or GUEST
    lines: np.ndarray  # those that stand, in order
    first: np.ndarray  # whether each starts a basket


@dataclass
class _Visitor:
    """A visitor's logins, up to the row that the ledger has reached."""

    number: int
    hashed: int
    logins: list[tuple[int, int]]  # the time and the account's hash
    stored: int  # how many of those the visitor's table has
    is_person: bool
    accounts: set[int] = field(default_factory=set)
    latest: tuple[int, int] | None = None

    def owners(self, times: np.ndarray) -> np.ndarray:
        return owners_on(self.hashed, self.logins, times)


class LineLedger:
    """One pass over a block, or one reading of a user if there is no block."""

    def __init__(
        self, histories: Histories, catalogue: Catalogue, types: EventTypes, names: EventSettings
    ) -> None:
        self._histories, self._catalogue, self._types = histories, catalogue, types
        self._names = names
        self._row = 0  # the lines of the block's rows from here on do not count yet
        self._holders = np.zeros(0, np.int64)  # of each row that is a line, and GUEST for the others
        self._changed: dict[int, None] = {}  # the users who are to be counted again, in order
        self._visitors: dict[int, _Visitor] = {}
        self._new_visitors: dict[int, list[int]] = {}  # hashes, by the account that they first logged in to
        self._origins: dict[int, int] = {}
        self._numbers: dict[int, int] = {}  # of accounts, by their hashes
        self._returns: dict[int, tuple[int, set[int]]] = {}  # a user's latest return, and the orders named
        self._met: set[int] = set()

    def follow(
        self, lines: np.ndarray, starts: np.ndarray, users: np.ndarray, visitors: np.ndarray
    ) -> Iterator[Recount]:
        """Take in a block: each row as a line and its visitor's number, and each basket's start and user.

        Where a basket's user is a visitor who has logged in, `users` gets the account instead. That is done
        for all baskets before a recount's row by the time it is given.
        """
        histories, sizes = self._histories, np.diff(starts, append=len(lines))
        totals = histories.totals_of(users)
        users[totals[:, LINK] == NO_PERSON] = GUEST
        self._holders = np.where(lines["kind"] < BAD_OUTCOME, users.repeat(sizes), GUEST)
        kinds, logins = lines["kind"][starts], _logins_by_basket(starts, visitors, lines["time"])
        times = np.minimum.reduceat(lines["time"], starts)
        lines["time"] = times.repeat(sizes)
        histories.append(LINES, self._holders, lines)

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
            self._row = row
            if user == GUEST:
                continue
            for visitor, moment in logins.get(basket, ()):
                self._log_in(self._visitor(visitor), user, moment)
            holder = self._visitor(user) if user in may_be_linked and basket not in logins else None
            if holder:
                users[basket] = user = self._owner(holder, time)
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
                        self._changed[self._account(account)] = None
        self._row = len(lines)
        for user in list(self._changed):
            yield self._recount(user)
        self._keep_links()
        histories.trim_lines(self._holders)

    def _changes_lines(self, user: int, kind: int, time: int, order: int) -> bool:
        """Whether counting a basket as it comes would not give what the user's lines say."""
        if kind != EVENT:
            return kind < BAD_OUTCOME
        if user not in self._returns:
            has_returns = self._histories.totals(user)[RETURNS] > 0
            self._returns[user] = _returns_in(self._lines_of(user)) if has_returns else _NO_RETURNS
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
        lines = self._lines_of(user)
        return bool((variants.regrouped[lines["item"][are_taken(lines)]] > counted).any())

    def _recount(self, user: int) -> Recount:
        del self._changed[user]
        lines = self._lines_of(user)
        totals, self._returns[user] = self._histories.totals(user), _returns_in(lines)
        totals[RETURNS] = np.count_nonzero(lines["kind"] == RETURN)
        totals[GROUPING] = self._catalogue.variants.regroupings
        return Recount(self._row, user, self._origins.get(user, GUEST), *self._standing(lines))

    def standing_lines(self, user: int) -> tuple[np.ndarray, np.ndarray]:
        """The user's events that stand, in order, and whether each starts a basket."""
        return self._standing(self._lines_of(user))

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

    def _lines_of(self, user: int) -> np.ndarray:
        """The latest versions of a person's lines: their own, and those of their visitors that are theirs."""
        histories, links = self._histories, self._histories.links(user)
        is_visitor = user in self._visitors and self._visitors[user].accounts
        if is_visitor or (len(links) and links["time"][0] != AN_ACCOUNTS_VISITOR):
            return np.zeros(0, LINE)
        parts, own = [self._held_by(user)], histories.hash_of(user)
        for hashed in (*links["other"].tolist(), *self._new_visitors.get(user, ())):
            if (number := histories.number_of(hashed)) >= 0 and (visitor := self._visitor(number)).is_person:
                lines = self._held_by(number)
                if visitor.accounts != {own}:
                    lines = lines[visitor.owners(times_of_orders(lines)) == own]
                parts.append(lines)
        return np.concatenate(parts) if len(parts) > 1 else parts[0]

    def _held_by(self, holder: int) -> np.ndarray:
        lines = self._histories.table(holder, LINES, LINE)
        lines = lines[: len(lines) - self._rows_to_come(holder)][-MOST_LINES:]
        return lines[latest_versions(lines["key"], lines["kind"], lines["numbered"])]

    def _rows_to_come(self, holder: int) -> int:
        """How many of the lines that a holder's table has are of rows that the ledger has not reached."""
        if self._row >= len(self._holders) or holder > self._most_holder:
            return 0
        width = len(self._holders)
        start, stop = self._holders_rows.searchsorted([holder * width + self._row, (holder + 1) * width])
        return int(stop - start)

    @cached_property
    def _most_holder(self) -> int:
        return int(self._holders.max())

    @cached_property
    def _holders_rows(self) -> np.ndarray:
        return np.sort(self._holders * len(self._holders) + np.arange(len(self._holders)))

    def _visitor(self, number: int) -> _Visitor:
        if (visitor := self._visitors.get(number)) is None:
            links = self._histories.links(number)
            logins = links[links["time"] != AN_ACCOUNTS_VISITOR].tolist() if len(links) else []
            is_person = self._histories.totals(number)[LINK] != NO_PERSON
            visitor = _Visitor(number, self._histories.hash_of(number), logins, len(logins), is_person)
            visitor.accounts = {account for _, account in logins}
            visitor.latest = max(reversed(logins), key=lambda login: login[0], default=None)
            self._visitors[number] = visitor
        return visitor

    def _account(self, hashed: int) -> int:
        """The number of an account that is about to change."""
        if (number := self._numbers.get(hashed)) is None:
            number = self._numbers[hashed] = self._histories.woken(hashed)
        return number

    def _owner(self, visitor: _Visitor, time: int) -> int:
        """The person whose an anonymous row is."""
        if not visitor.is_person:
            return GUEST
        if visitor.latest is None:
            return visitor.number
        if time >= visitor.latest[0] or len(visitor.accounts) == 1:
            return self._account(visitor.latest[1])
        return self._account(int(visitor.owners(np.array([time]))[0]))

    def _log_in(self, visitor: _Visitor, user: int, time: int) -> None:
        login = time, self._histories.hash_of(user)
        if not visitor.is_person or login == visitor.latest:
            return
        is_new = login[1] not in visitor.accounts
        if is_new and visitor.accounts:  # a nominal login counts only while there is no other
            if login[1] == (namesake := self._namesake(visitor)):
                return
            if visitor.accounts == {namesake}:
                self._changed[self._account(visitor.accounts.pop())] = None
                visitor.logins, visitor.stored, visitor.latest = [], 0, None
                self._histories.replace(visitor.number, LINKS, np.zeros(0, LINK_ENTRY))
        is_first = visitor.latest is None
        if is_first and (len(self._histories.links(visitor.number)) or visitor.number in self._new_visitors):
            return  # only format 2 spelled both kinds of id alike. One account never joins another
        self._numbers[login[1]] = user
        is_till = user == visitor.number  # as `forget` notes it
        if is_first and not is_till:
            self._note_origin(user, visitor)
        if is_new and not is_till:
            self._new_visitors.setdefault(user, []).append(visitor.hashed)
        visitor.logins.append(login)
        visitor.accounts.add(login[1])
        visitor.is_person = len(visitor.accounts) <= MOST_ACCOUNTS and not is_till
        if visitor.latest is None or time >= visitor.latest[0]:
            visitor.latest = login
        if is_first or len(visitor.accounts) > 1:
            times = self._held_by(visitor.number)["time"]
            may_be_first = time <= min(visitor.logins)[0]
            if len(times) and (may_be_first or not visitor.is_person or times.max() >= time):
                self._changed[visitor.number] = None
                self._changed |= dict.fromkeys(map(self._account, sorted(visitor.accounts)))

    def _namesake(self, visitor: _Visitor) -> int | None:
        """The hash of the account whose logins on a visitor are nominal. See `LOGIN_ENTRY`."""
        plain_id = self._histories.id_of(visitor.number).removeprefix(VISITOR_MARK)
        return None if plain_id.isdigit() else int(hash_text(plain_id))

    def _note_origin(self, user: int, visitor: _Visitor) -> None:
        """An account with no past began as its first visitor, whose weights and arms it keeps."""
        totals = self._histories.totals(user)
        if not totals[ORIGIN] and not len(self._lines_of(user)):
            plain_id = self._histories.id_of(visitor.number).removeprefix(VISITOR_MARK)
            totals.view(np.uint64)[ORIGIN] = hash_text(plain_id)
            self._origins[user] = visitor.number

    def _keep_links(self) -> None:
        """Write the block's logins into the tables of their visitors and accounts."""
        histories, holders, entries = self._histories, [], []
        for visitor in self._visitors.values():
            if len(visitor.logins) == visitor.stored:
                continue
            if visitor.is_person and visitor.latest:
                histories.totals(visitor.number).view(np.uint64)[LINK] = visitor.latest[1]
                entries += visitor.logins[visitor.stored :]
                holders += [visitor.number] * (len(visitor.logins) - visitor.stored)
            else:
                histories.totals(visitor.number)[LINK] = NO_PERSON
                histories.replace(visitor.number, LINES, np.zeros(0, LINE))
                histories.replace(visitor.number, LINKS, np.zeros(0, LINK_ENTRY))
        for account, visitors in self._new_visitors.items():
            entries += [(AN_ACCOUNTS_VISITOR, visitor) for visitor in visitors]
            holders += [account] * len(visitors)
        if entries:
            histories.append(LINKS, np.array(holders), np.array(entries, LINK_ENTRY))


def _returns_in(lines: np.ndarray) -> tuple[int, set[int]]:
    """The time of the latest return among some lines, and the orders that the returns name."""
    returns = lines[lines["kind"] == RETURN]
    return int(returns["time"].max(initial=EARLIEST)), set(returns["order"].tolist()) - {NO_ID}


def _logins_by_basket(
    starts: np.ndarray, visitors: np.ndarray, times: np.ndarray
) -> dict[int, list[tuple[int, int]]]:
    """The visitor and the time of each login in a block, but for those that repeat the row before."""
    logins: dict[int, list[tuple[int, int]]] = {}
    if (visitors >= 0).any():
        is_new = (np.diff(visitors, prepend=GUEST) != 0) | (np.diff(times, prepend=0) != 0)
        is_new[starts] = True
        rows = np.flatnonzero(is_new & (visitors >= 0))
        baskets = starts.searchsorted(rows, "right") - 1
        for basket, visitor, time in zip(baskets.tolist(), visitors[rows].tolist(), times[rows].tolist()):
            logins.setdefault(basket, []).append((visitor, time))
    return logins

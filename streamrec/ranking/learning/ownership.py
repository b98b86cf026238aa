"""Whose the stored lines are, as the logins of a block tie visitors to accounts."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from streamrec.features.hashing import hash_text
from streamrec.features.histories import AN_ACCOUNTS_VISITOR, LINK_ENTRY, Histories
from streamrec.features.lines import (
    LINE,
    latest_versions,
    times_of_orders,
)
from streamrec.features.logins import MOST_ACCOUNTS, owners_on
from streamrec.features.users import (
    GUEST,
    LINES,
    LINK,
    LINKS,
    MOST_LINES,
    NO_PERSON,
    ORIGIN,
)
from streamrec.records import VISITOR_MARK


@dataclass
class VisitorLogins:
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


class Ownership:
    """The logins and the lines, as far as the ledger has come in a block."""

    def __init__(self, histories: Histories) -> None:
        self._histories = histories
        self.row = 0  # the lines of the block's rows from here on do not count yet
        self.holders = np.zeros(0, np.int64)  # of each row that is a line, and GUEST for the others
        self._visitors: dict[int, VisitorLogins] = {}
        self._new_visitors: dict[int, list[int]] = {}  # hashes, by the account that they first logged in to
        self.origins: dict[int, int] = {}  # the visitor that each new account began as
        self._numbers: dict[int, int] = {}  # of accounts, by their hashes

    def lines_of(self, user: int) -> np.ndarray:
        """The latest versions of a person's lines: their own, and those of their visitors that are theirs."""
        histories, links = self._histories, self._histories.links(user)
        is_visitor = user in self._visitors and self._visitors[user].accounts
        if is_visitor or (len(links) and links["time"][0] != AN_ACCOUNTS_VISITOR):
            return np.zeros(0, LINE)
        parts, own = [self._held_by(user)], histories.hash_of(user)
        for hashed in (*links["other"].tolist(), *self._new_visitors.get(user, ())):
            if (number := histories.number_of(hashed)) >= 0 and (visitor := self.visitor(number)).is_person:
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
        if self.row >= len(self.holders) or holder > self._most_holder:
            return 0
        width = len(self.holders)
        start, stop = self._holders_rows.searchsorted([holder * width + self.row, (holder + 1) * width])
        return int(stop - start)

    @cached_property
    def _most_holder(self) -> int:
        return int(self.holders.max())

    @cached_property
    def _holders_rows(self) -> np.ndarray:
        return np.sort(self.holders * len(self.holders) + np.arange(len(self.holders)))

    def visitor(self, number: int) -> VisitorLogins:
        if (visitor := self._visitors.get(number)) is None:
            links = self._histories.links(number)
            logins = links[links["time"] != AN_ACCOUNTS_VISITOR].tolist() if len(links) else []
            is_person = self._histories.totals(number)[LINK] != NO_PERSON
            visitor = VisitorLogins(number, self._histories.hash_of(number), logins, len(logins), is_person)
            visitor.accounts = {account for _, account in logins}
            visitor.latest = max(reversed(logins), key=lambda login: login[0], default=None)
            self._visitors[number] = visitor
        return visitor

    def account(self, hashed: int) -> int:
        """The number of an account that is about to change."""
        if (number := self._numbers.get(hashed)) is None:
            number = self._numbers[hashed] = self._histories.woken(hashed)
        return number

    def owner(self, visitor: VisitorLogins, time: int) -> int:
        """The person whose an anonymous row is."""
        if not visitor.is_person:
            return GUEST
        if visitor.latest is None:
            return visitor.number
        if time >= visitor.latest[0] or len(visitor.accounts) == 1:
            return self.account(visitor.latest[1])
        return self.account(int(visitor.owners(np.array([time]))[0]))

    def log_in(self, visitor: VisitorLogins, user: int, time: int) -> list[int]:
        """Take in a login. Returns the users whose lines it changes."""
        changed: list[int] = []
        login = time, self._histories.hash_of(user)
        if not visitor.is_person or login == visitor.latest:
            return changed
        is_new = login[1] not in visitor.accounts
        if is_new and visitor.accounts:  # a nominal login counts only while there is no other
            if login[1] == (namesake := self._namesake(visitor)):
                return changed
            if visitor.accounts == {namesake}:
                changed.append(self.account(visitor.accounts.pop()))
                visitor.logins, visitor.stored, visitor.latest = [], 0, None
                self._histories.replace(visitor.number, LINKS, np.zeros(0, LINK_ENTRY))
        is_first = visitor.latest is None
        if is_first and (len(self._histories.links(visitor.number)) or visitor.number in self._new_visitors):
            return changed  # only format 2 spelled both kinds of id alike. One account never joins another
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
                changed += [visitor.number, *map(self.account, sorted(visitor.accounts))]
        return changed

    def _namesake(self, visitor: VisitorLogins) -> int | None:
        """The hash of the account whose logins on a visitor are nominal. See `LOGIN_ENTRY`."""
        plain_id = self._histories.id_of(visitor.number).removeprefix(VISITOR_MARK)
        return None if plain_id.isdigit() else int(hash_text(plain_id))

    def _note_origin(self, user: int, visitor: VisitorLogins) -> None:
        """An account with no past began as its first visitor, whose weights and arms it keeps."""
        totals = self._histories.totals(user)
        if not totals[ORIGIN] and not len(self.lines_of(user)):
            plain_id = self._histories.id_of(visitor.number).removeprefix(VISITOR_MARK)
            totals.view(np.uint64)[ORIGIN] = hash_text(plain_id)
            self.origins[user] = visitor.number

    def keep_links(self) -> None:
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


def logins_by_basket(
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

"""What a shop would do without streamrec. Each rule knows every event before a case, and no later one."""

import heapq
from collections import defaultdict, deque
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from streamrec.pipelines.evaluation.cases import (
    GOAL,
    INTENT,
    LENGTH,
    MOST_IN_A_CART,
    TRAIL,
    Case,
    Census,
    NumberedBlock,
    lesser_types,
    walk,
)
from streamrec.pipelines.evaluation.cutting import CutLog
from streamrec.records import MICROSECONDS_A_DAY

# What each rule lists.
RULES = {
    "best-sellers": "the items that have sold most",
    "trending": "the items that have sold most of late",
    "buy-it-again": "what the customer bought before",
    "what-follows": "what others took after the customer's last item",
    "open-cart": "what the customer put in the cart or looked at, and has not bought",
    "bought-together": "what most often shared a basket with the cart's items",
}
HEAD_SHARE = 0.2  # the best-sellers that make this share of all sales count as popular

TREND_DAYS, AGAIN_DAYS = 14, 120  # half-lives
TIE_BREAK = 1e-3  # the weight of the trend in a rule that counts something else
_NO_SALE = 1e-6  # the weight of an event that is no purchase, which only breaks ties
_INTENT_BONUS = 3_600_000_000  # an item in the cart counts as an hour more recent than one that was looked at


class Lists(NamedTuple):
    """A model's answers to one case, as item hashes, best first."""

    all: list[int]
    new: list[int]  # without the items that the user had


class Baselines(NamedTuple):
    """The rules' lists, and what they found out about the log on the way."""

    lists: dict[str, list[Lists]]
    new: list[frozenset[int]]  # a case: the items taken that the user never had
    popular: frozenset[int]


def apply_rules(log: CutLog, census: Census, cases: list[Case]) -> Baselines:
    """Every rule's lists for every case."""
    hashes, width = census.items.values, len(census.items)
    sales, trend = Chart(width), Chart(width)
    histories = ItemSums([case.user for case in cases], len(census.users), width)
    followers = ItemSums([case.last_item for case in cases], width, width)
    open_carts = OpenCarts([case.user for case in cases]) if lesser_types(log.names) else None
    lists: dict[str, list[Lists]] = defaultdict(list)
    new, waiting = [], deque(cases)
    for step in walk(log, census):
        histories.open(step.user[:, None], step.item, sold(log, step, AGAIN_DAYS)[:, None])
        followers.open(step.trail, step.item, step.share[:, None] / np.arange(1, TRAIL + 1))
        ever, lately = (step.share * sold(log, step, days) for days in (np.inf, TREND_DAYS))
        for events, case in up_to_cases(step, waiting):
            sales.add(step.item[events], ever[events])
            trend.add(step.item[events], lately[events])
            if open_carts:
                open_carts.add(step, events)
            if case is None:
                break
            had, weights = histories.row(case.user, before=events.stop)
            next_items, counts = followers.row(case.last_item, before=events.stop)
            answers = {
                "best-sellers": sales.best(had),
                "trending": trend.best(had),
                "buy-it-again": trend.best(had, (had, weights / faded(log, case.time, AGAIN_DAYS))),
                "what-follows": trend.best(had, (next_items, counts / TIE_BREAK)),
            }
            if open_carts:
                answers["open-cart"] = trend.best(had, open_carts.of(case.user))
            for rule, answer in answers.items():
                lists[rule].append(Lists(*(hashes[items].tolist() for items in answer)))
            new.append(case.taken.difference(hashes[had].tolist()))
    return Baselines(dict(lists), new, frozenset(hashes[sales.head(HEAD_SHARE)].tolist()))


def faded(log: CutLog, time: np.ndarray | int, days: float) -> np.ndarray:
    """A later event weighs more instead of an earlier one less, so no sum is ever touched to age it."""
    return np.exp2((time - log.end) / (days * MICROSECONDS_A_DAY))


def sold(log: CutLog, step: NumberedBlock, days: float) -> np.ndarray:
    """What each event counts as a sale, under a half-life."""
    return faded(log, step.time, days) * np.where(step.grade == GOAL, 1, _NO_SALE)


def up_to_cases(step: NumberedBlock, waiting: deque[Case]) -> Iterator[tuple[slice, Case | None]]:
    """Take a block's cases from the queue, each with the events since the one before. Then the rest."""
    done = 0
    while waiting and (row := waiting[0].row - step.row) < len(step.item):
        yield slice(done, row), waiting.popleft()
        done = row
    yield slice(done, len(step.item)), None


class OpenCarts:
    """What some users touched and have not bought since."""

    def __init__(self, users: list[int]) -> None:
        self.times: dict[int, dict[int, int]] = {user: {} for user in users}
        self.is_wanted = np.zeros(max(users) + 2, bool)  # the last is that of all others, and of guests
        self.is_wanted[[user for user in users if user >= 0]] = True

    def add(self, step: NumberedBlock, events: slice) -> None:
        own = self.is_wanted[step.user[events].clip(max=len(self.is_wanted) - 1)]
        columns = (column[events][own].tolist() for column in (step.user, step.item, step.time, step.grade))
        for user, item, time, grade in zip(*columns):
            times = self.times[user]
            if grade == INTENT:
                time += _INTENT_BONUS
            if grade == GOAL:
                times.pop(item, None)
            else:
                times[item] = max(times.get(item, time), time)

    def of(self, user: int) -> tuple[np.ndarray, np.ndarray]:
        """The latest items, with amounts that put them in this order, ahead of any trend."""
        latest = heapq.nlargest(LENGTH + MOST_IN_A_CART, self.times[user], key=self.times[user].__getitem__)
        return np.array(latest, int), 2.0 * np.arange(len(latest), 0, -1)


class Chart:
    """Item totals that only grow, so the leaders are always among the old leaders and the items added."""

    def __init__(self, width: int) -> None:
        self.totals = np.zeros(width)
        self.leaders, self.depth = np.empty(0, int), 0
        self.marked = np.zeros(width, bool)

    def add(self, items: np.ndarray, weights: np.ndarray) -> None:
        np.add.at(self.totals, items, weights)
        self._choose_leaders(np.concatenate([self.leaders, self._without(np.unique(items), self.leaders)]))

    def best(
        self, had: np.ndarray, bonus: tuple[np.ndarray, np.ndarray] | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The best items, and the best outside `had`. The leader scores 1; `bonus` is (items, amounts)."""
        if self.depth < len(had) + LENGTH:
            self.depth = 2 * (len(had) + LENGTH)
            self._choose_leaders(np.flatnonzero(self.totals))
        best, unseen = self.leaders[:LENGTH], self._without(self.leaders, had)[:LENGTH]
        if bonus is None:
            return best, unseen
        items, places = np.unique(np.concatenate([bonus[0], best, unseen]), return_inverse=True)
        scores = np.bincount(places[: len(bonus[0])], bonus[1], len(items))
        items = items[np.argsort(-scores - self.totals[items] / self.totals[best[0]], kind="stable")]
        return items[:LENGTH], self._without(items, had)[:LENGTH]

    def head(self, share: float) -> np.ndarray:
        """The fewest items that make up this share of the sum."""
        order = np.argsort(-self.totals, kind="stable")
        return order[: 1 + np.searchsorted(self.totals[order].cumsum(), share * self.totals.sum())]

    def _choose_leaders(self, items: np.ndarray) -> None:
        self.leaders = items[np.argsort(-self.totals[items], kind="stable")[: self.depth]]

    def _without(self, items: np.ndarray, unwanted: np.ndarray) -> np.ndarray:
        self.marked[unwanted] = True
        kept = items[~self.marked[items]]
        self.marked[unwanted] = False
        return kept


class ItemSums:
    """Sums by (key, item), kept only for the keys that will be asked for. The key -1 has none."""

    def __init__(self, keys: list[int], count: int, width: int) -> None:
        wanted = np.setdiff1d(keys, [-1])
        self.slots = np.full(count + 1, len(wanted), np.int32)
        self.slots[wanted] = np.arange(len(wanted))
        self.closed = sparse.csr_array((len(wanted) + 1, width))
        # The open block's entries, by slot and then in the order of their events.
        self.slot = self.event = self.item = np.empty(0, int)
        self.weight = np.empty(0)

    def open(self, keys: np.ndarray, items: np.ndarray, weights: np.ndarray) -> None:
        """Begin the next block. `keys` has a row for each event; `weights` broadcasts to it."""
        self.closed += sparse.csr_array((self.weight, (self.slot, self.item)), self.closed.shape)
        slots = self.slots[keys]
        event, column = np.nonzero(slots != self.slots[-1])
        order = np.argsort(slots[event, column], kind="stable")
        self.event, column = event[order], column[order]
        self.slot, self.item = slots[self.event, column], items[self.event]
        self.weight = np.broadcast_to(weights, keys.shape)[self.event, column]

    def row(self, key: int, before: int) -> tuple[np.ndarray, np.ndarray]:
        """A key's items, which may repeat, and their weights, up to an event of the open block."""
        slot = self.slots[key]
        old = slice(*self.closed.indptr[slot : slot + 2])
        start, end = np.searchsorted(self.slot, [slot, slot + 1])
        fresh = slice(start, start + np.searchsorted(self.event[start:end], before))
        return (
            np.concatenate([self.closed.indices[old], self.item[fresh]]),
            np.concatenate([self.closed.data[old], self.weight[fresh]]),
        )

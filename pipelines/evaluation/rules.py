"""What a shop would do without streamrec. Each rule knows every event before a case, and no later one."""

from collections import deque
from typing import NamedTuple

import numpy as np
from scipy import sparse

from streamrec.pipelines.evaluation.cases import LENGTH, TRAIL, Case, Census, walk
from streamrec.pipelines.evaluation.cutting import CutLog
from streamrec.records import MICROSECONDS_A_DAY

RULES = ("best-sellers", "trending", "buy-it-again", "what-follows")
HEAD_SHARE = 0.2  # the best-sellers that make this share of all events count as popular

_TREND_DAYS, _AGAIN_DAYS = 14, 120  # half-lives
_TIE_BREAK = 1e-3  # the weight of the trend in what-follows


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
    sales, trend = _Chart(width), _Chart(width)
    histories = _Tally([case.user for case in cases], len(census.users), width)
    followers = _Tally([case.last_item for case in cases], width, width)
    lists: dict[str, list[Lists]] = {rule: [] for rule in RULES}
    new, waiting = [], deque(cases)

    def faded(time: np.ndarray | int, days: int) -> np.ndarray:
        # A later event weighs more instead of an earlier one less, so no sum is ever touched to age it.
        return np.exp2((time - log.end) / (days * MICROSECONDS_A_DAY))

    for step in walk(log, census):
        histories.open(step.user[:, None], step.item, faded(step.time, _AGAIN_DAYS)[:, None])
        followers.open(step.trail, step.item, 1 / np.arange(1, TRAIL + 1))
        done = 0
        while done < len(step.item):
            row = min(waiting[0].row - step.row, len(step.item)) if waiting else len(step.item)
            sales.add(step.item[done:row], 1)
            trend.add(step.item[done:row], faded(step.time[done:row], _TREND_DAYS))
            if (done := row) < len(step.item):
                case = waiting.popleft()
                had, weights = histories.row(case.user, before=row)
                next_items, counts = followers.row(case.last_item, before=row)
                again = had, weights / faded(case.time, _AGAIN_DAYS)
                follows = next_items, counts / _TIE_BREAK
                answers = sales.best(had), trend.best(had), trend.best(had, again), trend.best(had, follows)
                for rule, answer in zip(RULES, answers):
                    lists[rule].append(Lists(*(hashes[items].tolist() for items in answer)))
                new.append(case.taken.difference(hashes[had].tolist()))
    return Baselines(lists, new, frozenset(hashes[sales.head(HEAD_SHARE)].tolist()))


class _Chart:
    """Item totals that only grow, so the leaders are always among the old leaders and the items added."""

    def __init__(self, width: int) -> None:
        self.totals = np.zeros(width)
        self.leaders, self.depth = np.empty(0, int), 0
        self.marked = np.zeros(width, bool)

    def add(self, items: np.ndarray, weights: np.ndarray | int) -> None:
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


class _Tally:
    """Sums by (key, item), kept only for the keys that will be asked for. The key -1 has none."""

    def __init__(self, keys: list[int], count: int, width: int) -> None:
        wanted = np.setdiff1d(keys, [-1])
        self.slots = np.full(count + 1, len(wanted))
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

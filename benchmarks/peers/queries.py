"""The scored baskets of a log, and what was known just before each, as matrices of queries by items."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy import sparse

from benchmarks.logs import Log

COUNT = 3000
TERMS = ("model", "trend, 1 day", "trend, 14 days", "again, 20 days", "again, 120 days")
_AT_ONCE = 100


class Queries:
    """Evenly spaced baskets of returning users after the cut: all, or those of one of some equal periods.

    `past` marks the events before the first of them, which a model may be fitted on. Items are numbered by
    their sales then.
    """

    def __init__(self, log: Log, period: int = 0, periods: int = 1) -> None:
        events = log.events
        self.user, basket, item = (pd.factorize(events[name])[0] for name in ("user", "basket", "item"))
        starts = np.flatnonzero(np.diff(basket, prepend=-1))
        visit = pd.Series(starts).groupby(self.user[starts]).cumcount().to_numpy()
        eligible = np.flatnonzero((visit > 0) & (events.time >= log.cut).to_numpy()[starts])
        chosen = eligible[np.linspace(0, len(eligible) - 1, min(COUNT, len(eligible)), dtype=int)]
        chosen = np.array_split(chosen, periods)[period]
        self.start, self.count = starts[chosen], len(chosen)

        self.day = ((events.time - events.time.iloc[self.start[0]]) / pd.Timedelta(days=1)).to_numpy()
        self.past = np.arange(len(events)) < self.start[0]
        sales = np.bincount(item, self.past * 2 ** (self.day / 60))
        self.item = np.argsort(np.argsort(-sales, kind="stable"))[item]
        self.width = len(sales)

        events_of = events.groupby(self.user).indices
        known = [events_of[self.user[start]] for start in self.start]
        known = [rows[rows < start] for rows, start in zip(known, self.start)]
        # Each query beside each of its user's earlier events.
        self.query = np.repeat(np.arange(self.count), list(map(len, known)))
        self.event = np.concatenate(known)
        self._baskets_ago = visit[chosen][self.query] - visit[basket[self.event]] - 1

        days_ago = self.day[self.start][self.query] - self.day[self.event]
        self._again = [self._matrix(self.query, self.event, 2 ** (-days_ago / days)) for days in (20, 120)]
        before = np.arange(self.start[-1])
        following = np.searchsorted(self.start, before, side="right")
        self._sales = [self._matrix(following, before, 2 ** (self.day[before] / days)) for days in (1, 14)]

        taken = np.flatnonzero(np.isin(basket, chosen))
        truth = self._matrix(np.searchsorted(chosen, basket[taken]), taken, np.ones(len(taken))) > 0
        self.seen = self.histories(np.inf) > 0
        self.truth = {"all": truth, "new": truth > self.seen}

    def training(self, days: float) -> sparse.csr_matrix:
        """Users by items in the `past`: log(1 + purchases), each purchase halved every `days`."""
        places = self.user[self.past], self.item[self.past]
        weights = np.float32(2 ** (self.day[self.past] / days))
        return sparse.csr_matrix((weights, places), (self.user.max() + 1, self.width)).log1p()

    def histories(self, baskets: float) -> sparse.csr_matrix:
        """Like `training`, for each query's user as of the query, halved every `baskets` of theirs."""
        return self._matrix(self.query, self.event, 2 ** (-self._baskets_ago / baskets)).log1p()

    def terms(self, scores: np.ndarray, width: int) -> Iterator[tuple[slice, np.ndarray]]:
        """Some queries at a time, `TERMS` for the first `width` items, with `scores` as the model's."""
        totals = np.zeros((2, width), np.float32)
        for first in range(0, self.count, _AT_ONCE):
            rows = slice(first, first + _AT_ONCE)
            terms = np.zeros((len(TERMS), len(scores[rows]), width), np.float32)
            terms[0, :, : scores.shape[1]] = scores[rows]
            for trend, sales, total in zip(terms[1:3], self._sales, totals):
                trend[:] = total + sales[rows, :width].toarray().cumsum(axis=0)
                total[:] = trend[-1]
            terms[:3] /= terms[:3].max(axis=2, keepdims=True).clip(1e-30)
            terms[3:] = [again[rows, :width].toarray() for again in self._again]
            yield rows, terms

    def _matrix(self, query: np.ndarray, event: np.ndarray, weights: np.ndarray) -> sparse.csr_matrix:
        weights = np.where(weights < 1e-12, 0, weights).astype(np.float32)  # denormal numbers are slow
        return sparse.csr_matrix((weights, (query, self.item[event])), (self.count, self.width))

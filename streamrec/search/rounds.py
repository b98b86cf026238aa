"""One pass of the tree search, in rounds: a kernel chooses a batch of items, and the ranker scores it."""

import time
from typing import NamedTuple

import numpy as np

from streamrec.ranking.scoring.query import Query
from streamrec.search import guided, uct
from streamrec.search.filters import Filter, allowed
from streamrec.search.partial import EXHAUSTED, Scope, begin, with_room
from streamrec.search.plan import Plan
from streamrec.search.start_nodes import choose_entrances
from streamrec.search.tree import Tree

_FIRST_ROUND, _ROUND = 32, 128  # items; rounds double up to the latter, or an eighth of those scored
_FURTHER = 256  # candidates, where the search may stop early and no context asks for more followers
_ENTRANCES = 4  # the most, for each item of the budget
_HOPELESS = 0.75  # how far below the list's last a round's best score must be, to stop early


class Found(NamedTuple):
    items: np.ndarray  # int32: allowed items, in the order that they were found
    scores: np.ndarray  # float32: the ranker's
    scored: int  # how many items were scored to find them


class Pass:
    """Adds items that `only` allows to those `found` so far. `slopes` are the guide's."""

    def __init__(
        self, query: Query, tree: Tree, only: Filter, plan: Plan, slopes: np.ndarray, found: Found
    ) -> None:
        self.found, self._query, self._plan = found, query, plan
        self._scope = Scope(query.model, query.users, query.request, tree, only)
        self._partial, self._span = begin(slopes, tree.depth), np.array([np.inf, -np.inf])
        self._leading = np.array([EXHAUSTED])  # the best n scores, the lowest first
        self._note(found.scores[allowed(only, query, found.items)])
        tree.marks[tree.leaves[found.items]] = tree.stamp

    @property
    def last(self) -> float:
        """The n-th best score that the filter allows; minus infinity while there are too few."""
        return self._leading[0]

    def run(self, budget: int) -> None:
        """Go on until `budget` items are scored in all, or none is left, or the plan says to stop."""
        plan, size = self._plan, _FIRST_ROUND
        if plan.guided and self._may_go_on(budget):
            most = _FURTHER if plan.stops_early and not len(self._query.cart) else budget
            self._score_further(min((budget - self.found.scored) // 3, most))
            self._partial = choose_entrances(self._scope, self._partial, _ENTRANCES * plan.budget)
        while self._may_go_on(budget):
            scores = self._round(min(size, budget - self.found.scored))
            if plan.stops_early and len(scores) == size and scores.max() < self.last - _HOPELESS:
                return
            size = min(2 * size, max(_ROUND, self.found.scored // 8))

    def _may_go_on(self, budget: int) -> bool:
        in_time = time.perf_counter() < self._plan.deadline or self.last == EXHAUSTED
        return in_time and self.found.scored < budget and self._partial.hope[0] > EXHAUSTED

    def _score_further(self, most: int) -> None:
        """The guide knows nothing of history, followers and today's trend, so these go before the tree."""
        query, tree, items = self._query, self._scope.tree, self._query.further
        items = items[
            allowed(self._scope.only, query, items) & (tree.marks[tree.leaves[items]] != tree.stamp)
        ][:most]
        tree.marks[tree.leaves[items]] = tree.stamp
        self._keep(items, query.score(items))

    def _round(self, size: int) -> np.ndarray:
        """The scores of up to `size` more items."""
        query, partial, items = self._query, self._partial, np.empty(size, np.int32)
        state = self._scope, partial, self._plan.exploration
        if self._plan.guided:
            ends = np.empty(size, np.int32)
            count = guided.roll_out(*state, items, ends)
            scores = query.score(items[:count])
            guided.back_up(partial, ends[:count], scores)
        else:
            scores = np.empty(size, np.float32)
            count = uct.play(*state, self._span, items, scores)
        self._partial = with_room(partial)
        self._keep(items[:count], scores[:count])
        return scores[:count]

    def _keep(self, items: np.ndarray, scores: np.ndarray) -> None:
        old = self.found
        self.found = Found(
            np.concatenate([old.items, items]), np.concatenate([old.scores, scores]), old.scored + len(items)
        )
        self._note(scores)

    def _note(self, scores: np.ndarray) -> None:
        self._leading = np.sort(np.concatenate([self._leading, scores]))[-self._plan.n :]

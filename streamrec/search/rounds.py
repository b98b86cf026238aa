"""One pass of the tree search, in rounds: a kernel chooses a batch of items, and the ranker scores it."""

import time

import numpy as np

from streamrec.ranking.scoring.query import Query
from streamrec.search import guided, uct
from streamrec.search.partial import EXHAUSTED, Partial, Scope, begin, with_room
from streamrec.search.plan import Plan
from streamrec.search.rules import Leaders, Pool
from streamrec.search.start_nodes import choose_entrances

_FIRST_ROUND, _ROUND = 32, 128  # items; rounds double up to the latter, or an eighth of those scored
_ENTRANCES = 4  # the most, for each item of the budget
_HOPELESS = 0.75  # how far below the list's last a round's best score must be, to stop early


class Pass:
    """Adds the products in one scope to a pool. `partial` has the guide's slopes."""

    def __init__(self, query: Query, scope: Scope, partial: Partial, pool: Pool, plan: Plan) -> None:
        self._query, self._scope, self._pool, self._plan = query, scope, pool, plan
        begin(partial)
        self._partial = choose_entrances(scope, partial, _ENTRANCES * plan.budget) if plan.guided else partial
        self._span = np.array([np.inf, -np.inf])

    def run(self, budget: int, leaders: Leaders, ceiling: float) -> None:
        """Go on until `budget` items are scored in all, or none is left, or the plan says to stop.

        `ceiling` is the most that boosts add to an item of the scope.
        """
        pool, plan, size = self._pool, self._plan, _FIRST_ROUND
        while may_go_on(pool, plan, budget, leaders) and self._partial.hope[0] > EXHAUSTED:
            scores = self._round(min(size, budget - pool.scored))
            if plan.stops_early and len(scores) == size and scores.max() + ceiling < leaders.last - _HOPELESS:
                return
            size = min(2 * size, max(_ROUND, pool.scored // 8))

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
        self._pool.add(items[:count], scores[:count])
        return scores[:count]


def may_go_on(pool: Pool, plan: Plan, budget: int, leaders: Leaders) -> bool:
    """Whether budget and time are left. A list that is still short outlasts the deadline."""
    return pool.scored < budget and (time.perf_counter() < plan.deadline or leaders.last == EXHAUSTED)

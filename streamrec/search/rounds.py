"""One pass of the tree search, in rounds: a kernel chooses a batch of items, and the ranker scores it."""

import time

import numpy as np

from streamrec.ranking.neighbours import Neighbours
from streamrec.ranking.scoring.query import Query
from streamrec.search import guided, uct
from streamrec.search.filters import Filter
from streamrec.search.partial import EXHAUSTED, Scope, begin, with_room
from streamrec.search.plan import Plan
from streamrec.search.rules import Pool
from streamrec.search.start_nodes import choose_entrances

_FIRST_ROUND, _ROUND = 32, 128  # items; rounds double up to the latter, or an eighth of those scored
_FURTHER = 320  # candidates, where the search may stop early and no context asks for more followers
_ENTRANCES = 4  # the most, for each item of the budget
_HOPELESS = 0.75  # how far below the list's last a round's best score must be, to stop early


class Pass:
    """Adds the products in one scope to a pool. `slopes` are the guide's, and `ceiling` is the side's.

    `last` is the n-th best score in the pool that `whole` allows; minus infinity while there are too few.
    """

    def __init__(
        self,
        query: Query,
        scope: Scope,
        pool: Pool,
        ceiling: float,
        whole: Filter,
        plan: Plan,
        slopes: np.ndarray,
        neighbours: Neighbours,
    ) -> None:
        self._neighbours = neighbours
        self._query, self._scope, self._pool, self._plan = query, scope, pool, plan
        self._ceiling, self._whole, self.last = ceiling, whole, pool.last(plan.n, whole)
        self._partial, self._span = begin(slopes, scope.tree.depth), np.array([np.inf, -np.inf])
        scope.tree.taken[scope.stock.product[pool.items]] = scope.tree.stamp

    def run(self, budget: int) -> None:
        """Go on until `budget` items are scored in all, or none is left, or the plan says to stop."""
        plan, size = self._plan, _FIRST_ROUND
        if plan.guided and self._may_go_on(budget):
            most = _FURTHER if plan.stops_early and not len(self._query.cart) else budget
            self._score_further(min((budget - self._pool.scored) // 3, most))
            self._partial = choose_entrances(self._scope, self._partial, _ENTRANCES * plan.budget)
        while self._may_go_on(budget):
            scores = self._round(min(size, budget - self._pool.scored))
            if (
                plan.stops_early
                and len(scores) == size
                and scores.max() + self._ceiling < self.last - _HOPELESS
            ):
                return
            size = min(2 * size, max(_ROUND, self._pool.scored // 8))

    def _may_go_on(self, budget: int) -> bool:
        in_time = time.perf_counter() < self._plan.deadline or self.last == EXHAUSTED
        return in_time and self._pool.scored < budget and self._partial.hope[0] > EXHAUSTED

    def _score_further(self, most: int) -> None:
        """The guide knows nothing of history, co-visits, words and trends, so these go before the tree."""
        rules, tree, products = self._pool.rules, self._scope.tree, self._query.further
        if self._query.model.recipe.words:
            alike = self._neighbours.sharing(self._query, most // 3)
            products = np.append(alike, products[~np.isin(products, alike)])
        items, rows = rules.catalogue.variants.items_of(products)
        wanted = np.zeros(len(products), bool)
        wanted[rows[rules.allowed(items, self._scope.only)]] = True
        products = products[wanted & (tree.taken[products] != tree.stamp)][:most]
        tree.taken[products] = tree.stamp
        self._keep(products, self._query.score(products))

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

    def _keep(self, products: np.ndarray, scores: np.ndarray) -> None:
        self._pool.add(products, scores)
        self.last = self._pool.last(self._plan.n, self._whole)

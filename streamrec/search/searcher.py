"""Finds a request's best items: by a scan, or by the obvious candidates and then MCTS."""

import itertools
from dataclasses import dataclass

import numpy as np

from streamrec.features.catalogue import Stock
from streamrec.features.families.popularity import IS_BEST_SELLER
from streamrec.features.users import Users
from streamrec.jit.compiler import no_alloc_kernel
from streamrec.ranking.arrays import distinct, highest
from streamrec.ranking.neighbours import Neighbours
from streamrec.ranking.ranker import Ranker
from streamrec.ranking.scoring.query import NO_ITEMS, Query
from streamrec.search.arrivals import Arrivals
from streamrec.search.estimate import fit_guide
from streamrec.search.filters import Filter, allows, fetch_ahead
from streamrec.search.partial import Scope, blank_partial
from streamrec.search.plan import Plan
from streamrec.search.postings import Postings
from streamrec.search.rounds import Pass, may_go_on
from streamrec.search.rules import Leaders, Pool, Side
from streamrec.search.summaries import Summaries
from streamrec.search.tree import AttributeTree

# Where the search may stop early:
_FURTHER = 320  # the most further candidates, unless a context asks for more followers
_FURTHER_BEST_SELLERS = 480  # or where best sellers lead, and so stand in for the tree
_LEADERS = 10  # the fewest products that tell whether they do
# The tree is searched if the guide's rival leads the list's last by more than this: as a rule; where best
# sellers lead; and where more of them have been scored in its place.
_LEAST_LEAD, _OVER_BEST_SELLERS, _OVER_MORE_BEST_SELLERS = -2.0, -1.0, 1.0
_CAP_DOUBT = 1.5  # caps reach further down: unsearched, only what lies so far above the rival is settled


class Searcher:
    """Keeps the catalogue's indexes between requests. No request changes the answer to another."""

    def __init__(self, ranker: Ranker) -> None:
        self.tree, self.summaries = AttributeTree(ranker), Summaries(ranker.catalogue)
        self.postings, self.arrivals = Postings(ranker.catalogue), Arrivals(ranker.catalogue)
        self.neighbours = Neighbours(ranker)
        self.partial, self.stamps = blank_partial(len(ranker.catalogue.attribute_names)), itertools.count(1)

    def find(self, query: Query, pool: Pool, plan: Plan) -> None:
        """Fill an empty pool, so that it holds a full list, under its caps too, if the catalogue does."""
        rules, size = pool.rules, len(pool.rules.catalogue)
        if plan.scans:
            items = np.arange(size, dtype=np.int32)
            products = pool.products_of(items[rules.allowed(items)])
            pool.add(products, query.score(products))
            return
        search = _Search(self, query, pool, plan)
        self.partial.slopes[:] = 0
        if plan.guided:
            seeds, scores = query.obvious
            pool.add(seeds, scores)
            rival = fit_guide(query, self.partial.slopes)
            if plan.stops_early and len(seeds):
                search.rival = rival
                # A list is settled if it lies among the very best seeds, and above any rival from the tree.
                # Context items call for candidates that the guide cannot foresee.
                search.settled = np.inf if len(query.cart) else max(scores[len(seeds) // 20], rival)
        if len(rules.caps) and plan.budget < size:
            search.fill_under_caps()
        elif len(rules.caps):
            search.sweep(plan.budget, np.inf)
        elif not search.is_settled():
            search.sweep(plan.budget, search.settled)


@dataclass
class _Search:
    indexes: Searcher
    query: Query
    pool: Pool
    plan: Plan
    rival: float = np.inf  # what the guide expects of the tree's best product
    settled: float = np.inf  # no product that is yet to be found is thought to score above this

    def is_settled(self) -> bool:
        """A quick test, which spares most lists their sweep."""
        rules, settled = self.pool.rules, self.pool.scores >= self.settled + self.pool.rules.ceiling
        return not rules.catalogue.variants.any and int(np.count_nonzero(settled)) >= self.plan.n

    def sweep(self, budget: int, settled: float, barred: np.ndarray = NO_ITEMS) -> float:
        """Search each side of the rules in turn, until `budget` products are scored in all.

        Returns the n-th best score among the products without a barred value.
        """
        pool, plan, sides = self.pool, self.plan, list(self.pool.rules.sides(barred))
        leaders = Leaders(pool, plan.n, sides[-1].only)
        for place, side in enumerate(sides):
            share = (budget - pool.scored) // (len(sides) - place)
            if share > 0 and leaders.last < settled + side.ceiling and not self._score_all(side, share):
                self._search(side, pool.scored + share, leaders)
        return leaders.last

    def _score_all(self, side: Side, most: int) -> bool:
        """Score all that is left of a side, if an index shows that to be no more than `most` products."""
        if not self.plan.guided or (items := self.indexes.postings.few(side.tests)) is None:
            return False
        pool = self.pool
        products = pool.without_found(pool.products_of(items[pool.rules.allowed(items, side.only)]))
        if len(products) <= most:
            pool.add(products, self.query.score(products))
        return len(products) <= most

    def _search(self, side: Side, budget: int, leaders: Leaders) -> None:
        query, pool, plan, indexes = self.query, self.pool, self.plan, self.indexes
        tree, stamp, stock = indexes.tree.current(), next(indexes.stamps), pool.rules.stock
        tree.taken[stock.product[pool.items]] = stamp
        if plan.guided and may_go_on(pool, plan, budget, leaders):
            items, most = self._further(side, (budget - pool.scored) // 3)
            products = np.empty(most, np.int32)
            products = products[: _take(side.only, stock, query.users, items, tree.taken, stamp, products)]
            pool.add(products, query.score(products))
        if may_go_on(pool, plan, budget, leaders) and self._needs_tree(side, leaders.last):
            signs = indexes.summaries.signs(tree, side.tests, side.unless)
            scope = Scope(query.model, query.users, query.workspace, tree, side.only, stock, signs, stamp)
            Pass(query, scope, indexes.partial, pool, plan).run(budget, leaders, side.ceiling)

    def _further(self, side: Side, most: int) -> tuple[np.ndarray, int]:
        """The guide knows nothing of history, co-visits, words and trends, so these go before the tree.

        Returns items, and how many of their products to score.
        """
        query, variants = self.query, self.pool.rules.catalogue.variants
        is_brief = self.plan.stops_early and not len(query.cart)
        best_sellers = is_brief and self._best_sellers_lead(side)
        products, usual = query.further(best_sellers), min(most, _FURTHER) if is_brief else most
        if query.model.recipe.words:
            products = np.concatenate([self.indexes.neighbours.sharing(query, usual // 3), products])
        if variants.any:
            items, rows = variants.items_of(products)
            products = items[rows.argsort(kind="stable")]
        return products, min(most, _FURTHER_BEST_SELLERS) if best_sellers else usual

    def _best_sellers_lead(self, side: Side) -> bool:
        """Whether no rule narrows the side, and the best so far are best sellers or the user's own."""
        if side.tests or side.unless or len(self.pool.rules.caps):
            return False
        pool = self.pool
        products = pool.rules.stock.product[pool.items[highest(pool.scores, max(self.plan.n, _LEADERS))]]
        others = products[self.query.model.trends.counts[products, IS_BEST_SELLER] == 0]
        return not len(others) or bool(self.query.seen(others).all())

    def _needs_tree(self, side: Side, last: float) -> bool:
        lead = self.rival + side.ceiling - last
        enough = _OVER_BEST_SELLERS if len(self.query.cart) else _OVER_MORE_BEST_SELLERS
        return lead > enough or (lead > _LEAST_LEAD and not self._best_sellers_lead(side))

    def fill_under_caps(self) -> None:
        """Sweep again and again, barred from the values that the settled part of the list has used up.

        A sweep gets half of the spare budget. The last `n` items are held back, to fill the list one by one.
        """
        pool, plan, rules = self.pool, self.plan, self.pool.rules
        last, barred, before = max(self.settled, self.rival + _CAP_DOUBT) + rules.ceiling, NO_ITEMS, -1
        while True:
            rows = rules.best_rows(pool.items, pool.scores, plan.n)
            settled = rows[pool.scores[rows] >= last]
            known, barred = len(barred), distinct(barred, rules.used_up(pool.items[settled]))
            if len(settled) == plan.n or (pool.scored == before and len(barred) == known):
                return
            spare, before = max(plan.budget - pool.scored - plan.n, 0), pool.scored
            last = self.sweep(min(pool.scored + spare // 2 + 1, plan.budget), np.inf, barred)
            if spare <= plan.n or pool.scored == before:
                last = -np.inf


@no_alloc_kernel
def _take(
    only: Filter,
    stock: Stock,
    users: Users,
    items: np.ndarray,
    taken: np.ndarray,
    stamp: int,
    out: np.ndarray,
) -> int:
    """Fill `out` with the products of the first allowed items, and stamp them as taken. Returns how many."""
    count = 0
    for row, item in enumerate(items):
        if count == len(out):
            break
        fetch_ahead(only, stock, items, row)
        if taken[stock.product[item]] != stamp and allows(only, stock, users, item):
            out[count], taken[stock.product[item]], count = stock.product[item], stamp, count + 1
    return count

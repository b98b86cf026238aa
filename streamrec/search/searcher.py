"""Finds a request's best items: by a scan, or by the obvious candidates and then MCTS."""

from dataclasses import dataclass

import numpy as np

from streamrec.ranking.neighbours import Neighbours
from streamrec.ranking.ranker import Ranker
from streamrec.ranking.scoring.query import NO_ITEMS, Query
from streamrec.search.arrivals import Arrivals
from streamrec.search.estimate import FIRST_TASTE, fit_guide
from streamrec.search.partial import Scope
from streamrec.search.plan import Plan
from streamrec.search.postings import Postings
from streamrec.search.rounds import Pass
from streamrec.search.rules import Pool, Side
from streamrec.search.summaries import Summaries
from streamrec.search.tree import AttributeTree


class Searcher:
    """Keeps the catalogue's indexes between requests. No request changes the answer to another."""

    def __init__(self, ranker: Ranker) -> None:
        self.tree, self.summaries = AttributeTree(ranker), Summaries(ranker.catalogue)
        self.postings, self.arrivals = Postings(ranker.catalogue), Arrivals(ranker.catalogue)
        self.neighbours = Neighbours(ranker)

    def find(self, query: Query, pool: Pool, plan: Plan) -> None:
        """Fill an empty pool, so that it holds a full list, under its caps too, if the catalogue does."""
        rules, size = pool.rules, len(pool.rules.catalogue)
        if plan.scans:
            items = np.arange(size, dtype=np.int32)
            products = pool.products_of(items[rules.allowed(items)])
            pool.add(products, query.score(products))
            return
        slopes = np.zeros(FIRST_TASTE + len(rules.catalogue.attribute_names), np.float32)
        search = _Search(self, query, pool, plan, slopes)
        if plan.guided:
            seeds, scores = query.obvious
            pool.add(seeds, scores)
            rival = fit_guide(query, slopes)
            # A list is settled if it lies among the very best seeds, and above any rival from the tree.
            # Caps and context items call for candidates that the guide cannot foresee.
            if plan.stops_early and len(seeds) and not (len(rules.caps) or len(query.cart)):
                search.settled = max(scores[len(seeds) // 20], rival)
        if len(rules.caps) and plan.budget < size:
            search.fill_under_caps()
        else:
            search.sweep(plan.budget)


@dataclass
class _Search:
    indexes: Searcher
    query: Query
    pool: Pool
    plan: Plan
    slopes: np.ndarray  # the guide's
    settled: float = np.inf  # no product that is yet to be found is thought to score above this

    def sweep(self, budget: int, barred: np.ndarray = NO_ITEMS) -> float:
        """Search each side of the rules in turn, until `budget` products are scored in all.

        Returns the n-th best score among the products without a barred value.
        """
        pool, plan, sides = self.pool, self.plan, list(self.pool.rules.sides(barred))
        whole = sides[-1].only
        last = pool.last(plan.n, whole)
        for place, side in enumerate(sides):
            share = (budget - pool.scored) // (len(sides) - place)
            if share <= 0 or last >= self.settled + side.ceiling:
                continue
            if plan.guided and (items := self.indexes.postings.few(side.tests)) is not None:
                products = pool.without_found(pool.products_of(items[pool.rules.allowed(items, side.only)]))
                if len(products) <= share:
                    pool.add(products, self.query.score(products))
                    last = pool.last(plan.n, whole)
                    continue
            search = Pass(
                self.query,
                self._scope(side),
                pool,
                side.ceiling,
                whole,
                plan,
                self.slopes,
                self.indexes.neighbours,
            )
            search.run(pool.scored + share)
            last = search.last
        return last

    def _scope(self, side: Side) -> Scope:
        query, tree = self.query, self.indexes.tree.current()
        signs = self.indexes.summaries.signs(tree, side.tests, side.unless)
        return Scope(query.model, query.users, query.request, tree, side.only, self.pool.rules.stock, signs)

    def fill_under_caps(self) -> None:
        """Sweep again and again, barred from the values that the settled part of the list has used up.

        A sweep gets half of the spare budget. The last `n` items are held back, to fill the list one by one.
        """
        pool, plan, rules = self.pool, self.plan, self.pool.rules
        barred = rules.used_up(NO_ITEMS)
        while True:
            spare, before = max(plan.budget - pool.scored - plan.n, 0), pool.scored
            last = self.sweep(min(pool.scored + spare // 2 + 1, plan.budget), barred)
            rows = rules.best_rows(pool.items, pool.scores, plan.n)
            settled = rows[pool.scores[rows] >= last] if spare > plan.n and pool.scored > before else rows
            known, barred = len(barred), np.union1d(barred, rules.used_up(pool.items[settled]))
            if len(settled) == plan.n or (pool.scored == before and len(barred) == known):
                return

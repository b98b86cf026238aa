"""Finds a request's best items: by a scan, or by the obvious candidates and then MCTS."""

import numpy as np

from streamrec.ranking.ranker import Ranker
from streamrec.ranking.scoring.query import NO_ITEMS, NO_SCORES, Query
from streamrec.search.estimate import FIRST_TASTE, fit_guide
from streamrec.search.filters import Filter, allowed
from streamrec.search.plan import Plan
from streamrec.search.rounds import Found, Pass
from streamrec.search.top_n import best_rows, full_values
from streamrec.search.tree import AttributeTree


class Searcher:
    """Keeps the attribute tree between requests. No request changes the answer to another."""

    def __init__(self, ranker: Ranker) -> None:
        self._catalogue, self._tree = ranker.catalogue, AttributeTree(ranker)

    def find(self, query: Query, only: Filter, caps: np.ndarray, plan: Plan) -> Found:
        """Candidates that hold a full list, under `caps` too, if the catalogue does."""
        if plan.scans:
            items = np.arange(len(self._catalogue), dtype=np.int32)
            items = items[allowed(only, query, items)]
            return Found(items, query.score(items), len(items))
        found = Found(NO_ITEMS, NO_SCORES, 0)
        slopes = np.zeros(FIRST_TASTE + len(self._catalogue.attribute_names), np.float32)
        if plan.guided:
            seeds, scores = query.obvious
            kept = allowed(only, query, seeds)
            found, rival = Found(seeds[kept], scores[kept], len(seeds)), fit_guide(query, slopes)
            # A list is settled if it lies among the very best seeds, and above any rival from the tree.
            # Caps and context items call for candidates that the guide cannot foresee.
            may_settle = (
                plan.stops_early and not (len(caps) or len(query.cart)) and len(found.items) >= plan.n
            )
            if may_settle and found.scores[plan.n - 1] >= max(scores[len(seeds) // 8], rival):
                return found
        if len(caps) and plan.budget < len(self._catalogue):
            return self._fill_under_caps(query, only, caps, plan, slopes, found)
        search = Pass(query, self._tree.current(), only, plan, slopes, found)
        search.run(plan.budget)
        return search.found

    def _fill_under_caps(
        self, query: Query, only: Filter, caps: np.ndarray, plan: Plan, slopes: np.ndarray, found: Found
    ) -> Found:
        """Search in passes, each barred from the values that the settled part of the list has used up.

        A pass gets half of the spare budget. The last `n` items are held back, to fill the list one by one.
        """
        while True:
            spare = max(plan.budget - found.scored - plan.n, 0)
            search = Pass(query, self._tree.current(), only, plan, slopes, found)
            search.run(min(found.scored + spare // 2 + 1, plan.budget))
            stalled, found = search.found.scored == found.scored, search.found
            rows = best_rows(self._catalogue, found.items, found.scores, plan.n, caps)
            settled = rows[found.scores[rows] >= search.last] if spare > plan.n else rows
            barred = np.union1d(only.barred, full_values(self._catalogue, found.items[settled], caps))
            if len(settled) == plan.n or (stalled and len(barred) == len(only.barred)):
                return found
            only = only._replace(barred=barred)

"""Finds a request's best items: by a scan, or by the obvious candidates and then MCTS."""

import time
from typing import NamedTuple

import numpy as np

from streamrec.features.registry import grown
from streamrec.ranking.candidates import OBVIOUS
from streamrec.ranking.query import NO_ITEMS, Query
from streamrec.ranking.ranker import Ranker
from streamrec.search import guided, published
from streamrec.search.entrances import choose_entrances
from streamrec.search.filters import Filter, allowed
from streamrec.search.guide import fit_slopes
from streamrec.search.ordering import best_rows, full_values
from streamrec.search.partial import EXHAUSTED, PASS, SEARCH, WANTED, K, Partial, begin, blank_partial
from streamrec.search.tree import ROOT, AttributeTree, Tree
from streamrec.sections.search import SearchSettings

METHODS = ("auto", "exact", "mcts")

_FIRST_ROUND, _ROUND = 32, 128  # items chosen, then scored together
_MARGIN = 1.0  # a round whose best score is this far below the list's last has nothing to offer
_LIST_ROOM = 4  # the default budget is at least this many times the list's length


class Plan(NamedTuple):
    """How one request searches."""

    n: int
    scans: bool
    budget: int
    seeds: int  # how many obvious candidates it has
    stops_early: bool
    deadline: float  # a time of `time.perf_counter`
    settings: SearchSettings


class Found(NamedTuple):
    items: np.ndarray  # int32: allowed items, in the order that they were found
    scores: np.ndarray  # float32: the ranker's
    scored: int  # how many items were scored to find them


def plan_search(
    settings: SearchSettings, items: int, n: int, method: str, budget: int | None, deadline: float
) -> Plan:
    """The plan for a list of `n` from so many items. A budget below `n` is raised, to fill the list."""
    stops_early = budget is None and settings.stop_early
    budget = min(max(settings.budget, _LIST_ROOM * n) if budget is None else max(budget, n), items)
    quick = deadline == np.inf or items <= OBVIOUS
    scans = method == "exact" or (method == "auto" and budget == items and quick)
    seeds = OBVIOUS if scans or budget == items else min(OBVIOUS, (budget - n) * 3 // 5)
    return Plan(n, scans, budget, seeds, stops_early, deadline, settings)


class Searcher:
    """Keeps the attribute tree and scratch space between requests. Neither changes any answer."""

    def __init__(self, ranker: Ranker) -> None:
        self._ranker = ranker
        self._tree: AttributeTree | None = None  # built when first needed
        self._partial = blank_partial(len(ranker.catalogue.attribute_names))

    def find(self, query: Query, only: Filter, caps: np.ndarray, plan: Plan) -> Found:
        """Candidates that hold a full list, under `caps` too, if the catalogue does."""
        if plan.scans:
            items = np.arange(self._ranker.item_count, dtype=np.int32)
            items = items[allowed(only, query.model.items, query.users, items)]
            return Found(items, query.score(items), len(items))
        self._tree = self._tree or AttributeTree(self._ranker)
        search = _Search(query, self._tree.current(), self._partial, only, plan)
        if len(caps) and plan.budget < self._ranker.item_count:
            self._fill_under_caps(search, only, caps, plan)
        else:
            search.run(only, plan.budget)
        self._partial = search.partial
        return Found(search.items, search.scores, search.scored)

    def _fill_under_caps(self, search: "_Search", only: Filter, caps: np.ndarray, plan: Plan) -> None:
        """Search in passes. Each bars the values that the settled part of the list has used up."""
        catalogue, before = self._ranker.catalogue, None
        while before != (before := (search.scored, len(only.barred))):
            spare = plan.budget - search.scored - plan.n
            threshold = search.run(only, min(search.scored + max(spare // 2, 1), plan.budget))
            rows = best_rows(catalogue, search.items, search.scores, plan.n, caps)
            settled = rows[search.scores[rows] >= threshold] if spare > plan.n else rows
            if len(settled) == plan.n:
                return
            only = only._replace(
                barred=np.union1d(only.barred, full_values(catalogue, search.items[settled], caps))
            )


class _Search:
    """One request's search: the allowed items that it has scored, and the partial tree."""

    def __init__(self, query: Query, tree: Tree, partial: Partial, only: Filter, plan: Plan) -> None:
        self.partial, self._query, self._tree, self._plan = partial, query, tree, plan
        self._guided = plan.settings.preset != "paper"
        partial.state[SEARCH] += 1
        seeds, scores = query.obvious if self._guided else (NO_ITEMS, np.zeros(0, np.float32))
        tree.marks[tree.leaves[seeds]] = partial.state[SEARCH]
        kept = self._allowed(only, seeds)
        self.items, self.scores, self.scored = seeds[kept], scores[kept], len(seeds)

    def run(self, only: Filter, budget: int) -> float:
        """Go on until `budget` items are scored in all. Returns the n-th best score that `only` allows."""
        query, plan = self._query, self._plan
        best = self.scores[self._allowed(only, self.items)] if len(only.barred) else self.scores
        best = _leading(best, plan.n)
        if self._guided and not (plan.stops_early and self._seeds_suffice(best[0])) and self._has_time(best):
            best = _leading(np.append(best, self._score_further(only, (budget - self.scored) // 3)), plan.n)
        self._begin(only)
        size, span = _FIRST_ROUND, np.array([np.inf, -np.inf])
        while self.scored < budget and self.partial.hope[0] > EXHAUSTED and self._has_time(best):
            scores = self._round(only, min(size, budget - self.scored), span)
            if plan.stops_early and self._guided and len(scores) and scores.max() < best[0] - K[11]:
                break
            best, size = _leading(np.append(best, scores), plan.n), min(2 * size, _ROUND)
        return best[0]

    def _begin(self, only: Filter) -> None:
        """Start a pass with an empty partial tree, guided by all that was scored so far."""
        query, partial, entrances = self._query, self.partial, np.array([ROOT], np.int32)
        partial.state[PASS] += 1
        if self._guided:
            state, size = (query.model, query.users, query.request, self._tree), len(partial.slopes) + 1
            fit_slopes(*state, *query.obvious, np.zeros((size, size)), partial.slopes)
            nodes, keys = (np.empty(4 * self._plan.budget, kind) for kind in (np.int32, np.int64))
            entrances = nodes[np.argsort(keys[: choose_entrances(*state, partial, only, nodes, keys)])]
        self.partial = begin(partial, entrances)

    def _allowed(self, only: Filter, items: np.ndarray) -> np.ndarray:
        return allowed(only, self._query.model.items, self._query.users, items)

    def _has_time(self, best: np.ndarray) -> bool:
        return time.perf_counter() < self._plan.deadline or best[0] == -np.inf

    def _seeds_suffice(self, last: float) -> bool:
        """Whether the list lies among the very best seeds, so that weaker ones stand no chance."""
        scores = self._query.obvious.scores
        return len(scores) > 0 and last >= scores[len(scores) // 16]

    def _score_further(self, only: Filter, most: int) -> np.ndarray:
        items, tree, stamp = self._query.further, self._tree, self.partial.state[SEARCH]
        items = items[self._allowed(only, items) & (tree.marks[tree.leaves[items]] != stamp)][
            : min(most, OBVIOUS)
        ]
        tree.marks[tree.leaves[items]] = stamp
        return self._keep(items, self._query.score(items))

    def _round(self, only: Filter, size: int, span: np.ndarray) -> np.ndarray:
        """The scores of up to `size` more items."""
        query, partial, items = self._query, self.partial, np.empty(size, np.int32)
        state = (
            query.model,
            query.users,
            query.request,
            self._tree,
            partial,
            only,
            self._plan.settings.exploration,
        )
        if self._guided:
            ends = np.empty(size, np.int32)
            count = guided.roll_out(*state, items, ends)
            scores = query.score(items[:count])
            guided.back_up(partial, ends[:count], scores)
        else:
            scores = np.empty(size, np.float32)
            count = published.play(*state, span, items, scores)
        if (wanted := partial.state[WANTED]) > len(partial.hope):
            self.partial = Partial(*(grown(array, 2 * wanted) for array in partial[:4]), *partial[4:])
        return self._keep(items[:count], scores[:count])

    def _keep(self, items: np.ndarray, scores: np.ndarray) -> np.ndarray:
        self.items, self.scores = np.concatenate([self.items, items]), np.concatenate([self.scores, scores])
        self.scored += len(items)
        return scores


def _leading(scores: np.ndarray, count: int) -> np.ndarray:
    """The best `count` scores, the lowest first; that is minus infinity if there are too few."""
    return np.sort(scores if len(scores) >= count else np.append(scores, -np.inf))[-count:]

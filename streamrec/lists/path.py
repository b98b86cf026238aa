"""The one path of every list that the ranker scores: from a visit and its rules to the ordered items.

`_make_lists` is compiled, and releases the GIL. For each visit it

1. scores the seeds, which do not depend on the rules (`search.seeds`);
2. starts a pool under the rules, and chooses the pinned items (`search.pool`);
3. fills the pool by a scan, or from the sources and then by MCTS (`search.finding`);
4. has the forests judge the best items, and selects the list (`finalists`).

A shortlist for training the forests ends after the first step, with the features that the last would judge.
Python only puts the request into numbers, and words the answer.
"""

import threading
from typing import NamedTuple

import numpy as np

from streamrec.arguments import NO_LIMIT, MaxShown
from streamrec.features.families.visit import NO_DRAW, NO_EXAMPLE
from streamrec.features.packing import ResidentUser
from streamrec.features.users import GUEST, Users
from streamrec.jit.compiler import inline, no_alloc_kernel
from streamrec.lists.finalists import FIGURES, Finalists, choose_list, describe_shortlist, new_finalists
from streamrec.ranking.scoring.query import NO_ITEMS
from streamrec.ranking.scoring.score import Visit
from streamrec.ranking.shortlists import RANK
from streamrec.reranking.reranker import PackedForests
from streamrec.search.finding import SearchIndexes, find, scan
from streamrec.search.plan import GIVEN, GUIDED, PUBLISHED, SearchPlan
from streamrec.search.pool import Listing, Pool, begin_list, restrict
from streamrec.search.rules import Rules, RuleSet
from streamrec.search.searcher import Searcher
from streamrec.search.seeds import add_seeds, score_seeds
from streamrec.search.space import Search, SearchSpace
from streamrec.search.unwanted import Unwanted

LENGTH, SCORED = range(2)  # the columns of `MadeLists.counts`


class Visits(NamedTuple):
    """Visits that differ only in their users and times, with the rules that go by the visit."""

    rows: np.ndarray  # int64 a visit: the user's row, or -1 for a guest
    times: np.ndarray  # int64 a visit
    task: int
    context: np.ndarray  # int32 products
    occasion: np.ndarray  # uint64 tokens
    excluded: np.ndarray = NO_ITEMS  # int32 products
    exclude_seen: bool = False
    given: np.ndarray = NO_ITEMS  # int32: the items to choose from, under the plan GIVEN
    relevance: np.ndarray = np.zeros(0)  # float64 like `given`, or empty: what each adds to its score
    max_shown: MaxShown = NO_LIMIT
    hides_unwanted: bool = True  # whether the users' dismissals and `max_shown` hold
    is_for_list: bool = True  # False predicts what will be taken, whatever was shown
    draw: int = NO_DRAW


class MadeLists(NamedTuple):
    """A row for each visit. Only the first LENGTH places of a list mean anything."""

    items: np.ndarray  # int32 (visits, n)
    figures: np.ndarray  # float64 (visits, FIGURES, n)
    counts: np.ndarray  # int64 (visits, 2)


class ListMaker:
    """Calls the compiled path, with the calling thread's own scratch."""

    def __init__(self, searcher: Searcher) -> None:
        self._searcher = searcher
        self._own = threading.local()
        self._resident = ResidentUser()

    def make(
        self,
        users: Users,
        visits: Visits,
        rule_set: RuleSet,
        plan: SearchPlan,
        forests: PackedForests,
        has_seeds: bool = False,
    ) -> MadeLists:
        """A list for each visit. `has_seeds` says that the first is that of this thread's previous list."""
        searcher, count = self._searcher, len(visits.rows)
        made = MadeLists(
            np.empty((count, plan.n), np.int32),
            np.empty((count, FIGURES, plan.n)),
            np.empty((count, 2), np.int64),
        )
        indexes = searcher.indexes(rule_set) if plan.method in (GUIDED, PUBLISHED) else None
        space = searcher.space(indexes)
        finalists = self._finalists(space)
        users = self._resident.holding(users)
        _make_lists(space, finalists, users, visits, has_seeds, rule_set.rules, plan, forests, indexes, made)
        return made

    def shortlist(self, users: Users, visits: Visits) -> tuple[np.ndarray, np.ndarray]:
        """The products of one visit's shortlist, best first, and their rows of FEATURES."""
        space = self._searcher.space()
        finalists = self._finalists(space)
        _make_lists(space, finalists, users, visits, False, None, None, None, None, None)
        order = finalists.features[: space.seeds.shortlist_size, RANK].argsort(kind="stable")
        return space.seeds.shortlist[order], finalists.features[order]

    def _finalists(self, space: SearchSpace) -> Finalists:
        finalists = getattr(self._own, "finalists", None)
        if finalists is None or len(finalists.items) <= 2 * len(space.pool.items):
            finalists = self._own.finalists = new_finalists(len(space.pool.items))
        return finalists


@no_alloc_kernel
def _make_lists(
    space: SearchSpace,
    finalists: Finalists,
    users: Users,
    visits: Visits,
    has_seeds: bool,
    rules: Rules | None,
    plan: SearchPlan,
    forests: PackedForests,
    indexes: SearchIndexes | None,
    made: MadeLists,
) -> None:
    """A shortlist has None for `rules` and all after them, and a plan that does not search for `indexes`.

    numba compiles each of the three cases apart, without the branches that it cannot reach. So a first `fit`
    does not wait for the code of the rules, nor a small catalogue for that of the search.
    """
    for number in range(len(visits.rows)):
        user = visits.rows[number]
        if number > 0 or not has_seeds:
            visit = Visit(
                user,
                visits.times[number],
                visits.task,
                visits.context,
                visits.occasion,
                NO_EXAMPLE,
                visits.is_for_list,
                visits.draw,
            )
            score_seeds(space, users, visit)
        if rules is None:
            describe_shortlist(space, users, finalists)
        else:
            listing = Listing(rules, space.pool, users, user if visits.exclude_seen else GUEST)
            search = Search(listing, space, plan)
            limit = visits.max_shown
            unwanted = Unwanted(
                user if visits.hides_unwanted else GUEST, limit.times, visits.times[number] - limit.span
            )
            _fill_pool(search, visits, unwanted, indexes)
            length = choose_list(search, finalists, forests)
            _write_list(space.pool, finalists, length, made, number)


@inline
def _fill_pool(search: Search, visits: Visits, unwanted: Unwanted, indexes: SearchIndexes | None) -> None:
    space, plan = search.space, search.plan
    begin_list(search.listing, plan.n, visits.excluded, unwanted)
    if plan.method == GIVEN:
        restrict(space.pool, visits.given, visits.relevance)
    add_seeds(search)
    if indexes is None:
        items = visits.given if plan.method == GIVEN else space.numbers[: plan.budget]
        scan(search, items, len(search.listing.rules.ceilings) - 1)
    else:
        find(search, indexes)


@inline
def _write_list(pool: Pool, finalists: Finalists, length: int, made: MadeLists, number: int) -> None:
    made.counts[number, LENGTH] = length
    made.counts[number, SCORED] = pool.scored
    for place in range(length):
        row = pool.selected[place]
        made.items[number, place] = finalists.items[row]
        for figure in range(FIGURES):
            made.figures[number, figure, place] = finalists.figures[row, figure]

"""How one request searches, from its arguments and the settings."""

import math
from functools import lru_cache

from streamrec.jit.structs import Struct
from streamrec.settings.search import SearchSettings

# How the pool is filled: with all allowed items; with the given ones; by the sources and then the guided
# MCTS; or by the published MCTS alone.
SCAN, GIVEN, GUIDED, PUBLISHED = range(4)

MOST_SEEDS = 320  # a catalogue of no more products is scored whole, as the seeds of every visit
_BUDGET_AN_ITEM = 4  # the default budget is at least this many times the list's length
_FOR_EVER = 1e18  # nanoseconds
_SEED_SHARE = 0.6  # of a small budget. The rest is left for the items that the rules allow


class SearchPlan(Struct):
    method: int
    n: int  # the length of the list
    finalists: int  # how many of the best items the forests judge
    budget: int  # the most products to score
    seeds: int  # the most of them that may be seeds
    stops_early: bool
    nanoseconds: int  # after which the search stops, or 0 if it has no deadline
    exploration: float


@lru_cache(maxsize=256)  # a struct takes longer to make than to look up
def plan_without_search(method: int, n: int, finalists: int) -> SearchPlan:
    return SearchPlan(method, n, finalists, 0, MOST_SEEDS, False, 0, 0.0)


@lru_cache(maxsize=256)
def plan_search(
    settings: SearchSettings,
    items: int,
    n: int,
    finalists: int,
    search: str,
    budget: int | None,
    deadline_ms: float | None,
) -> SearchPlan:
    """The plan for a list of `n` from so many items. A budget below `n` is raised, to fill the list."""
    is_published = settings.preset == "paper"
    stops_early = budget is None and settings.stop_early and not is_published
    if budget is None:
        budget = max(settings.budget, _BUDGET_AN_ITEM * n)
    budget = min(max(budget, n), items)
    # A scan cannot be cut short, so a deadline allows it only where the seeds would take as long.
    is_scan_affordable = budget == items and (deadline_ms is None or items <= MOST_SEEDS)
    if search == "exact" or (search == "auto" and is_scan_affordable):
        return plan_without_search(SCAN, n, finalists)._replace(budget=items)
    if is_published:
        method, seeds = PUBLISHED, 0
    elif budget == items:
        method, seeds = GUIDED, MOST_SEEDS
    else:
        method, seeds = GUIDED, int(_SEED_SHARE * (budget - n))
    nanoseconds = 0 if deadline_ms is None else math.ceil(min(deadline_ms * 1e6, _FOR_EVER))
    return SearchPlan(
        method, n, finalists, budget, seeds, stops_early, nanoseconds, float(settings.exploration)
    )

"""How one request searches, from its arguments and the settings."""

import math
from typing import NamedTuple

from streamrec.ranking.scoring.candidates import OBVIOUS
from streamrec.settings.search import SearchSettings

METHODS = ("auto", "exact", "mcts")

_LIST_ROOM = 4  # the default budget is at least this many times the list's length


class Plan(NamedTuple):
    n: int
    scans: bool
    guided: bool  # False for the published search
    exploration: float
    budget: int
    seeds: int  # how many of the budget go to obvious candidates
    stops_early: bool
    deadline: float  # a time of `time.perf_counter`, or infinity


def plan_search(
    settings: SearchSettings, items: int, n: int, method: str, budget: int | None, deadline: float
) -> Plan:
    """The plan for a list of `n` from so many items. A budget below `n` is raised, to fill the list."""
    guided = settings.preset != "paper"
    stops_early = guided and budget is None and settings.stop_early
    budget = min(max(settings.budget, _LIST_ROOM * n) if budget is None else max(budget, n), items)
    # A scan cannot be cut short, so a deadline allows it only where the seeds would take as long.
    cheaper = budget == items and (deadline == math.inf or items <= OBVIOUS)
    scans = method == "exact" or (method == "auto" and cheaper)
    seeds = OBVIOUS if scans or budget == items or not guided else min(OBVIOUS, (budget - n) * 3 // 5)
    return Plan(n, scans, guided, settings.exploration, budget, seeds, stops_early, deadline)

"""Ways to spend a budget of scored items, for comparing with the search."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from benchmarks.logs import Log
from streamrec.features.families.popularity import prior
from streamrec.jit.compiler import no_alloc_kernel
from streamrec.ranking.ranker import Ranker
from streamrec.ranking.scoring.query import NO_ITEMS, Query
from streamrec.recommender import Recommender
from streamrec.results import Ranking
from streamrec.rows import check_profiles
from streamrec.search.filters import hiding
from streamrec.search.plan import plan_search
from streamrec.search.rules import Pool, Rules
from streamrec.search.searcher import Searcher
from streamrec.search.top_n import best_rows
from streamrec.settings import read_settings
from streamrec.settings.search import SearchSettings

NEIGHBOURS = 100  # the paper's h, for which it gives no value


def learned(log: Log) -> Recommender:
    """A model of the whole log, in memory and with no forest."""
    settings = read_settings(log.settings("-"))
    model = Recommender(settings, Ranker(settings))
    model.ranker.learn_items(check_profiles(log.items, settings, "items")[0])
    model.learn(log.events)
    return model


def query_of(ranker: Ranker, user: str, context: np.ndarray = NO_ITEMS) -> Query:
    return ranker.query(ranker.histories.find(user), ranker.clock, context)


def share_found(lists: Iterable[list[str]], exact: Iterable[Ranking]) -> float:
    return float(np.mean([len({*items} & {*truth.items}) / len(truth) for items, truth in zip(lists, exact)]))


def mcts(ranker: Ranker, searcher: Searcher, query: Query, budget: int, **settings: Any) -> Pool:
    """The unseen items that the search scores under these `[search]` settings."""
    plan = plan_search(SearchSettings(**settings), ranker.item_count, 1, "mcts", budget, math.inf)
    searcher.find(query, pool := Pool(Rules(ranker.catalogue, query.users, hiding(query.user))), plan)
    return pool


@no_alloc_kernel
def _priors(counts: np.ndarray, scale: np.ndarray, priors: np.ndarray) -> None:
    for item in range(len(priors)):
        priors[item] = prior(counts, scale, item)


def down_the_prior(ranker: Ranker, user: str, budget: int, exclude_seen: bool) -> list[str]:
    """The top ten with MCTS switched off: history and followers as in the search, then the best sellers."""
    query, priors = query_of(ranker, user), np.empty(ranker.item_count)
    _priors(query.model.trends.counts, query.model.trends.scale, priors)
    priors[query.obvious.items], priors[query.further()] = np.inf, priors.max() + 1
    items = np.argsort(-priors, kind="stable").astype(np.int32)
    items = (items[~query.seen(items)] if exclude_seen else items)[:budget]
    return ranker.catalogue.ids(items[best_rows(ranker.catalogue, items, query.score(items), 10)])


def random_subset(values: np.ndarray, budget: int, random: np.random.Generator) -> np.ndarray:
    """RSE: the values of items drawn without replacement."""
    return random.choice(values, budget, replace=False)


def greedy_stochastic(
    values: np.ndarray, branches: np.ndarray, budget: int, random: np.random.Generator
) -> np.ndarray:
    """GSS: score a neighbourhood, move to its best item, and repeat. No item is scored twice.

    The items come in the tree's order, and `branches[k]` numbers their nodes from the root down. An item
    `d` edges away, counted between the deepest nodes, is drawn in proportion to 1 / d.
    """
    shares = 1 / np.arange(2 * len(branches), 0, -2)
    fresh, scored, here = np.ones(len(values), bool), [], random.integers(len(values))
    while len(scored) < budget:
        first = len(scored)
        runs = [np.arange(*np.searchsorted(level, [level[here], level[here] + 1])) for level in branches]
        for run, nearer, share in zip(runs, [*runs[1:], []], shares / shares.sum()):
            ring = run[fresh[run] & ~np.isin(run, nearer)]
            drawn = random.choice(ring, min(len(ring), round(share * NEIGHBOURS)), replace=False)
            fresh[drawn] = False
            scored += drawn.tolist()
        here = max(scored[first:], key=values.__getitem__)
    return values[scored[:budget]]

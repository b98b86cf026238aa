"""Ways to spend a budget of scored items, for comparing with the search."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from benchmarks.logs import Log
from streamrec.features.families.popularity import WEEKS, sales_of
from streamrec.ranking.arrays import highest
from streamrec.ranking.ranker import Ranker
from streamrec.ranking.scoring.query import NO_ITEMS, Query, Scored, seen_by
from streamrec.recommender import Recommender
from streamrec.results import Ranking
from streamrec.rows import check_profiles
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


def mcts(model: Recommender, user: str, context: list[str], budget: int, **settings: Any) -> Scored:
    """The unseen items that the search scores under these `[search]` settings, in that order."""
    searching = Recommender(
        model.settings.model_copy(update={"search": SearchSettings(**settings)}), model.ranker
    )
    searching.tools = model.tools  # so that the tree is built once
    searching.recommend(
        user, 1, context=context, exclude_seen=True, repeat_context=True, search="mcts", budget=budget
    )
    pool = model.tools.searcher.space().pool
    return Scored(pool.items[: pool.size].copy(), pool.scores[: pool.size].copy())


def down_the_prior(model: Recommender, user: str, budget: int, exclude_seen: bool) -> list[str]:
    """The top ten with MCTS switched off: what the sources give, and then the weeks' best sellers."""
    ranker = model.ranker
    model.recommend(user, exclude_seen=exclude_seen, search="mcts", budget=budget)
    space = model.tools.searcher.space()
    from_tree = space.partial.rollouts  # the last to enter the pool
    priors = sales_of(ranker.model.trends, np.arange(ranker.item_count), WEEKS)
    priors[space.pool.items[: space.pool.size - from_tree]] = np.inf
    items, query = np.argsort(-priors, kind="stable").astype(np.int32), query_of(ranker, user)
    if exclude_seen:
        items = items[~seen_by(query.users, query.user, items)]
    return ranker.catalogue.ids(items[highest(query.score(items[:budget]), 10)])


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

"""What all lists share in Python: the model that answers, a request's exclusions, and the wording."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from streamrec.arguments import item_column
from streamrec.lists.path import ListMaker
from streamrec.lists.rule_reader import Asked, RuleReader
from streamrec.lists.visits import NumberedVisit, known_products
from streamrec.ranking.ranker import Ranker
from streamrec.ranking.scoring.query import NO_ITEMS
from streamrec.records import MICROSECONDS_A_DAY
from streamrec.reranking.reranker import Reranker
from streamrec.results import Ranking
from streamrec.search.searcher import Searcher
from streamrec.settings import Settings
from streamrec.settings.experiments import Experiment

_FOR_EVER = 100_000  # days


class ListTools:
    """What is kept for one ranker between requests. Threads may share it while the ranker does not learn."""

    def __init__(self, ranker: Ranker, timezone: str) -> None:
        self.searcher = Searcher(ranker)
        self.maker = ListMaker(self.searcher)
        self.rules = RuleReader(ranker, self.searcher, timezone)


class Shop(NamedTuple):
    """One version of a model, as it answers one request."""

    settings: Settings
    ranker: Ranker
    reranker: Reranker
    tools: ListTools
    shelves: Mapping[str, Mapping[str, Any]]
    version: int
    experiments: Mapping[str, Experiment]  # by shelf
    # The visit whose seeds this thread has scored last, if any. The next shelf of a page may reuse them.
    latest: dict[tuple, Any]


def excluded_by(shop: Shop, asked: Asked, visit: NumberedVisit, hidden: np.ndarray = NO_ITEMS) -> np.ndarray:
    """The `hidden` products, and those that `exclude` and `exclude_bought` leave out for a visit."""
    catalogue, parts = shop.ranker.catalogue, [hidden]
    if asked["exclude"]:
        parts.append(known_products(catalogue, asked["exclude"]))
    if days := asked["exclude_bought"]:
        since = None if days > _FOR_EVER else visit.time - int(days * MICROSECONDS_A_DAY)
        parts.append(catalogue.variants.product[shop.ranker.histories.taken(visit.user, since)])
    return hidden if len(parts) == 1 else np.concatenate(parts)


def fields_of(shop: Shop, asked: Asked) -> dict[str, pa.Array]:
    """Every item's value in each column that the request's `fields` names."""
    known, columns = shop.settings.items.rule_columns, shop.tools.searcher.columns
    return {name: columns.cells(item_column("fields", name, known)) for name in asked.get("fields") or ()}


def ranking_of(
    shop: Shop,
    asked: Asked,
    items: list[int],
    scores: list[float],
    probabilities: list[float],
    spreads: list[float],
    guest: bool,
    scored: int,
) -> Ranking:
    catalogue = shop.ranker.catalogue
    fields = {}
    if asked.get("fields"):
        numbers = pa.array(items, pa.int32())
        fields = {name: cells.take(numbers).to_pylist() for name, cells in fields_of(shop, asked).items()}
    return Ranking(
        catalogue.ids(items),
        scores,
        probabilities,
        spreads,
        catalogue.names(items),
        guest,
        scored,
        shop.version,
        fields=fields,
    )

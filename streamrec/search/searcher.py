"""Chooses how a request's candidates are found."""

from typing import NamedTuple

import numpy as np

from streamrec.ranking.query import Query
from streamrec.ranking.ranker import Ranker
from streamrec.search.filters import Filter, allowed


class Found(NamedTuple):
    items: np.ndarray  # int32: allowed items, in no order
    scores: np.ndarray  # float32: the ranker's
    scored: int  # how many items were scored to find them
    complete: bool  # no allowed item is missing


class Searcher:
    def __init__(self, ranker: Ranker) -> None:
        self.ranker = ranker

    def find(
        self, query: Query, only: Filter, n: int, search: str, budget: int | None, deadline: float | None
    ) -> Found:
        """Candidates for a list of `n`. `deadline` is a time of `time.perf_counter`."""
        items = np.arange(self.ranker.item_count, dtype=np.int32)
        items = items[allowed(only, query.model.items, query.users, items)]
        return Found(items, query.score(items), len(items), True)

"""Lists whose best products are known without a search: `trending`, `newest`, and those of `related`."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from streamrec.features.families import popularity
from streamrec.lists.listing import Asked, Shop, Source, make_list
from streamrec.ranking.arrays import distinct, highest
from streamrec.reranking.reranker import Verdict
from streamrec.results import Ranking
from streamrec.search.rules import Pool

_FIRST_HEAD, _WIDER = 128, 8
_SPANS = {"hours": popularity.HOURS, "days": popularity.DAYS, "weeks": popularity.WEEKS}
_LEAST_SALES = 1e-30  # so that an unsold product has a logarithm


class Ordered(Source):
    """Products that come in batches, such that none scores above the lowest of an earlier batch.

    `score` gives the logarithm of a product's weight, which a boost multiplies. `batches` may repeat
    products; those that no batch holds come last.
    """

    def __init__(
        self, shop: Shop, score: Callable[[np.ndarray], np.ndarray], batches: Iterable[np.ndarray]
    ) -> None:
        self._shop, self._score, self._batches = shop, score, iter(batches)
        self.users = shop.ranker.histories.shard_of(-1)[0].users

    def find(self, pool: Pool, n: int) -> None:
        rules, bound = pool.rules, np.inf
        for side in rules.sides():
            while bound > -np.inf and _last(pool, n) < bound + side.ceiling:
                # A condition that few items meet is quicker to read than further batches.
                items = self._shop.searcher.postings.few(side.tests) if pool.scored else None
                if items is None and (batch := next(self._batches, None)) is not None:
                    if len(batch := pool.without_found(batch)):
                        pool.add(batch, scores := self._score(batch))
                        bound = min(bound, scores.min())
                    continue
                if items is None:
                    items, bound = np.arange(len(rules.catalogue), dtype=np.int32), -np.inf
                products = pool.without_found(pool.products_of(items[rules.allowed(items)]))
                pool.add(products, self._score(products))
                break

    def judge(self, products: np.ndarray) -> tuple[np.ndarray, Verdict]:
        return self._score(products).astype(float), Verdict(*np.zeros((4, len(products))))


def _last(pool: Pool, n: int) -> float:
    """The score at the end of the best list so far; minus infinity while that is short."""
    wanted = n - len(pool.rules.pinned)
    rows = pool.rules.best_rows(pool.items, pool.scores, wanted) if len(pool.items) else pool.items
    return pool.scores[rows].min(initial=np.inf) if len(rows) == wanted else -np.inf


def widening(products: np.ndarray, scores: np.ndarray | None = None) -> Iterator[np.ndarray]:
    """Ever larger batches of products, in their order or by falling scores."""
    start, end = 0, _FIRST_HEAD
    while start < len(products):
        yield products[start:end] if scores is None else products[highest(scores, end)[start:]]
        start, end = end, _WIDER * end


def trending(shop: Shop, asked: Asked) -> Ranking:
    trends, span = shop.ranker.model.trends, _SPANS[asked["over"]]

    def score(products: np.ndarray) -> np.ndarray:
        # What has not sold of late follows in the order of its earlier sales.
        lately, earlier = (popularity.sales_of(trends, products, each) for each in (span, popularity.SEASON))
        return np.log(lately.astype(float) + 1e-6 * earlier + _LEAST_SALES)

    # The best sellers as they were last ordered, and all that has sold since.
    since = np.arange(max(trends.sorted_at_event, trends.event_count - popularity.RING), trends.event_count)
    selling = distinct(trends.best_sellers[: trends.best_seller_count], trends.ring[since % popularity.RING])
    return make_list(shop, Ordered(shop, score, widening(selling, score(selling))), asked, asked["n"])


def newest(shop: Shop, asked: Asked) -> Ranking:
    order, places = shop.searcher.arrivals.current()
    source = Ordered(shop, lambda products: -np.log1p(places[products]), widening(order))
    return make_list(shop, source, asked, asked["n"])

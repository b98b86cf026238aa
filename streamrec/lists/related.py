"""Lists that start from an item or a cart: `similar` and `alternatives`."""

from collections.abc import Iterator

import numpy as np

from streamrec.features.users import GUEST
from streamrec.lists.listing import Asked, Shop
from streamrec.lists.ordered import ProductBatch, by_score, ordered_list, own_liking
from streamrec.lists.visits import known_item, known_products, user_number
from streamrec.ranking.arrays import among, highest
from streamrec.ranking.scoring.query import Scored
from streamrec.results import Ranking

# For a user, the best so many products gain this share of what that user adds to their score.
_PERSONAL = 64
_PERSONAL_WEIGHT = 0.3
# As log weights. Unrelated products only fill a list, the best sellers first.
_LEAST_RELATED = -40.0
_UNRELATED = -80.0


def similar(shop: Shop, asked: Asked) -> Ranking:
    cart = _cart(shop, asked)
    return _list(shop, asked, cart, shop.tools.searcher.neighbours.companions(cart))


def alternatives(shop: Shop, asked: Asked) -> Ranking:
    cart = _cart(shop, asked)
    return _list(shop, asked, cart, shop.tools.searcher.neighbours.alternatives(cart))


def _cart(shop: Shop, asked: Asked) -> np.ndarray:
    catalogue = shop.ranker.catalogue
    if isinstance(asked["item"], list):
        return known_products(catalogue, asked["item"])
    return catalogue.variants.product[[known_item(catalogue, asked["item"])]]


def _list(shop: Shop, asked: Asked, cart: np.ndarray, related: Scored) -> Ranking:
    ranker = shop.ranker
    logs = np.maximum(np.log(related.scores), _LEAST_RELATED)
    user = user_number(ranker, asked["user"])
    if user != GUEST:
        best = highest(logs, _PERSONAL)
        logs[best] += _PERSONAL_WEIGHT * own_liking(shop, user, related.items[best])

    def score(products: np.ndarray) -> np.ndarray:
        scores = _UNRELATED + np.log1p(shop.tools.searcher.neighbours.buyers(products), dtype=float)
        order = related.items.argsort()
        is_related = among(products, related.items[order])
        scores[is_related] = logs[order[related.items.searchsorted(products[is_related], sorter=order)]]
        return scores

    def batches() -> Iterator[ProductBatch]:
        yield ProductBatch(related.items, logs, _LEAST_RELATED - 1)
        trends = ranker.model.trends
        best_sellers = trends.best_sellers[: trends.best_seller_count]
        yield from by_score(best_sellers, score(best_sellers))

    return ordered_list(
        shop, asked, score, batches(), cart, guest=asked["user"] is not None and user == GUEST
    )

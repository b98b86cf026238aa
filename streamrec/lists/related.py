"""Lists that start from an item or a cart: `similar` and `alternatives`."""

from itertools import chain

import numpy as np

from streamrec.lists.listing import Asked, Shop, make_list
from streamrec.lists.ordered import Ordered, widening
from streamrec.lists.visits import known_item, user_number
from streamrec.ranking.arrays import among, highest
from streamrec.ranking.scoring.query import Scored
from streamrec.results import Ranking

_PERSONAL, _PERSONAL_WEIGHT = 64, 0.3  # the best so many gain this share of what the user adds to their score
_UNRELATED = -80.0  # as a log weight. Such products only fill a list, the best sellers first


def similar(shop: Shop, asked: Asked) -> Ranking:
    cart = _cart(shop, asked)
    return _list(shop, asked, cart, shop.searcher.neighbours.companions(cart))


def alternatives(shop: Shop, asked: Asked) -> Ranking:
    cart = _cart(shop, asked)
    return _list(shop, asked, cart, shop.searcher.neighbours.alternatives(cart))


def _cart(shop: Shop, asked: Asked) -> np.ndarray:
    catalogue = shop.ranker.catalogue
    return catalogue.variants.product[[known_item(catalogue, item) for item in asked["item"]]]


def _list(shop: Shop, asked: Asked, cart: np.ndarray, related: Scored) -> Ranking:
    ranker, trends = shop.ranker, shop.ranker.model.trends
    known, logs = related.items, np.maximum(np.log(related.scores), _UNRELATED / 2)
    if (user := user_number(ranker, asked["user"])) >= 0:
        best, now = highest(logs, _PERSONAL), ranker.now(user)
        own, anyone = (ranker.query(asker, now).score(known[best]) for asker in (user, -1))
        logs[best] += _PERSONAL_WEIGHT * (own - anyone - (own - anyone).min(initial=np.inf))

    def score(products: np.ndarray) -> np.ndarray:
        if (is_related := among(products, known)).all():
            return logs[known.searchsorted(products)]
        scores = _UNRELATED + np.log1p(shop.searcher.neighbours.buyers(products), dtype=float)
        scores[is_related] = logs[known.searchsorted(products[is_related])]
        return scores

    batches = chain(widening(known, logs), widening(trends.best_sellers[: trends.best_seller_count]))
    source = Ordered(shop, score, batches)
    source.hidden, source.guest = cart, asked["user"] is not None and user < 0
    return make_list(shop, source, asked, asked["n"])

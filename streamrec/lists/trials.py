"""A list that explores puts an unsold product on trial. Otherwise it is never shown, and so never sells."""

import numpy as np

from streamrec.features.families.popularity import SEASON, sales_of
from streamrec.lists.listing import Shop
from streamrec.ranking.scoring.query import Query
from streamrec.search.rules import Leaders, Pool

_LOOKED_AT = 128  # products of each kind: like the user's latest, added last, and at random
_UNSOLD = 0.5  # people in recent months
_CHANCE = 0.5  # that a list has one


def put_on_trial(shop: Shop, query: Query, pool: Pool, n: int, draw: int) -> tuple[int, int]:
    """Lift an unsold product to a random place in the pool's list. One that suits the visit is likelier.

    Returns the product, or -1, and the place, from 1.
    """
    random, count = np.random.default_rng(draw), shop.ranker.item_count
    place = int(random.random() * n / _CHANCE) + 1
    if place > n or (bar := Leaders(pool, place, pool.rules.only).last) == -np.inf:
        return -1, 0
    kinds = np.arange(max(count - _LOOKED_AT, 0), count), random.integers(count, size=_LOOKED_AT)
    products = np.unique(np.concatenate([shop.searcher.neighbours.sharing(query, _LOOKED_AT), *kinds]))
    products = products[sales_of(query.model.trends, products, SEASON) < _UNSOLD].astype(np.int32)
    items = shop.ranker.catalogue.variants.items_of(products)[0]
    if not len(products := pool.products_of(items[pool.rules.allowed(items)])):
        return -1, 0
    scores = query.score(products)
    row = int(np.argmax(scores + random.gumbel(size=len(scores))))
    chosen, gain = products[row : row + 1], max(bar - scores[row], 0)
    if len(pool.without_found(chosen)):
        pool.add(chosen, scores[row : row + 1])
    pool.scores[pool.rules.stock.product[pool.items] == chosen] += gain
    return int(chosen[0]), place

"""The unsold items that a list which explores may put on trial."""

import numpy as np

from streamrec.features.families.popularity import SEASON, sales_of
from streamrec.lists.listing import Shop
from streamrec.lists.visits import NumberedVisit
from streamrec.ranking.arrays import distinct

_LOOKED_AT = 128  # products of each kind: added last, and at random
_UNSOLD = 0.5  # people in recent months


def unsold_items(shop: Shop, visit: NumberedVisit, random: np.random.Generator) -> np.ndarray:
    """The items of some products that have hardly sold: like the visit's latest, added last, or at random."""
    ranker, count = shop.ranker, shop.ranker.item_count
    kinds = [np.arange(max(count - _LOOKED_AT, 0), count), random.integers(count, size=_LOOKED_AT)]
    users, row = ranker.histories.users_of(visit.user)
    latest = np.append(users.recent[row, :4] if row >= 0 else visit.context[:0], visit.context[-4:])
    kinds.append(shop.tools.searcher.neighbours.alternatives(latest[latest >= 0]).items)
    products = distinct(*kinds).astype(np.int32)
    products = products[sales_of(ranker.model.trends, products, SEASON) < _UNSOLD]
    return ranker.catalogue.variants.items_of(products)[0]

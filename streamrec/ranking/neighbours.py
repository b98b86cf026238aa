"""What goes with a product, and what could stand in its place. Neither reads the whole catalogue."""

import threading
from collections.abc import Callable

import numpy as np

from streamrec.features.families.likeness import product as dot_product
from streamrec.features.families.popularity import SEASON, TOUCHED_WEEKS, sales_of
from streamrec.features.tables.item_vectors import ItemVectors, fetch_vector, vector_at
from streamrec.jit.compiler import no_alloc_kernel
from streamrec.jit.intrinsics import f32
from streamrec.ranking.arrays import highest, run_starts
from streamrec.ranking.companions import (
    LOOKED_AT,
    NEARBY,
    SALES_POWER,
    TOGETHER,
    TOUCH_WEIGHT,
    NeighbourSpace,
    find_companions,
    find_look_alikes,
    new_neighbour_space,
    pool_covisits,
)
from streamrec.ranking.idle_stock import demote_idle
from streamrec.ranking.ranker import Ranker
from streamrec.ranking.scoring.query import NO_ITEMS, Scored, state_of
from streamrec.ranking.token_index import ProductsByToken, TokenIndex

_MOST_STARTS = 20  # of a cart, the latest
_MOST_KEPT = 1 << 21  # neighbours in all, of 12 bytes each
_ANSWER_SIZE = 50  # what an answer takes beside its neighbours, counted as so many of them

_APART = 16  # an alternative weighs this many times less if it is always taken with the product
_BY_BEHAVIOUR = 0.2  # the likeness of two products that only the log shows to be alike
_BRIDGES = 4  # what is considered beside a product's closest so many may stand in for it too
_AHEAD = 8  # the vectors that are on their way from memory


class Neighbours:
    """Gives distinct products with positive weights, not to be changed. Threads may share it."""

    def __init__(self, ranker: Ranker, index: TokenIndex) -> None:
        self._ranker = ranker
        self._index = index
        self._own = threading.local()
        self._keeping = threading.Lock()
        self._kept: dict[tuple[Callable, int], Scored] = {}  # the one that was asked for last comes last
        self._kept_for: tuple | None = None
        self._kept_size = 0

    def companions(self, cart: np.ndarray) -> Scored:
        """What shares baskets with a cart's products more often than chance explains."""
        return self._of_cart(self._companions, cart)

    def alternatives(self, cart: np.ndarray) -> Scored:
        """Products with like attributes and words, and those that people consider beside a cart's."""
        return self._of_cart(self._alternatives, cart)

    def buyers(self, products: np.ndarray | int) -> np.ndarray:
        """How many people took products in recent months. One who only looked counts for a little."""
        trends = self._ranker.model.trends
        return sales_of(trends, products, SEASON) + TOUCH_WEIGHT * sales_of(trends, products, TOUCHED_WEEKS)

    def _of_cart(self, find: Callable[[int], Scored], cart: np.ndarray) -> Scored:
        found = [self._kept_or_found(find, product) for product in cart[-_MOST_STARTS:].tolist()]
        return found[0] if len(found) == 1 else _summed(found)

    def _kept_or_found(self, find: Callable[[int], Scored], product: int) -> Scored:
        """Answers are kept until the model learns, since best sellers take longest and are asked for most."""
        key, state = (find, product), (self._ranker.catalogue.revision, state_of(self._ranker.model))
        with self._keeping:
            if state != self._kept_for:
                self._kept = {}
                self._kept_for = state
                self._kept_size = 0
            if key in self._kept:
                self._kept[key] = self._kept.pop(key)
                return self._kept[key]
        found = find(product)
        with self._keeping:
            if key not in self._kept:
                self._kept[key] = found
                self._kept_size += len(found.items) + _ANSWER_SIZE
            while self._kept_size > _MOST_KEPT:
                oldest = self._kept.pop(next(iter(self._kept)))
                self._kept_size -= len(oldest.items) + _ANSWER_SIZE
        return found

    def _space(self, index: ProductsByToken) -> NeighbourSpace:
        """The calling thread's scratch, large enough for the catalogue."""
        products, tokens = len(self._ranker.catalogue), len(index.weights)
        space = getattr(self._own, "space", None)
        if space is None or len(space.companions) < products or len(space.is_own_token) < tokens:
            space = self._own.space = new_neighbour_space(2 * products, 2 * tokens)
        return space

    def _companions(self, product: int) -> Scored:
        index = self._index.current()
        space = self._space(index)
        count = find_companions(space, index, self._ranker.model, product)
        return self._with_idle_last(Scored(space.companions[:count].copy(), space.weights[:count].copy()))

    def _alternatives(self, product: int) -> Scored:
        index = self._index.current()
        space = self._space(index)
        near, shared = self._pooled(space, np.array([product], np.int32))
        apart = 1 + _APART * (shared[:, TOGETHER] / (1 + self.buyers(product))) ** 2
        count = find_look_alikes(space, index, self._ranker.model, product, LOOKED_AT)
        alike = self._weighed(Scored(space.alike[:count], space.cosines[:count]))
        found = _summed([alike, self._weighed(self._used_alike(space, product, near, shared))])
        rows = found.items.searchsorted(near)
        is_found = rows < len(found.items)
        is_found[is_found] = found.items[rows[is_found]] == near[is_found]
        found.scores[rows[is_found]] /= apart[is_found]
        return self._with_idle_last(found)

    def _with_idle_last(self, found: Scored) -> Scored:
        catalogue = self._ranker.catalogue
        product_of = catalogue.variants.product[: len(catalogue)]
        demote_idle(self._ranker.model.trends, catalogue.appeared, product_of, found.items, found.scores)
        return found

    def _weighed(self, cosines: Scored) -> Scored:
        closeness = np.square(np.square(cosines.scores, dtype=float))
        return Scored(cosines.items, closeness * (0.5 + self.buyers(cosines.items)) ** SALES_POWER)

    def _pooled(self, space: NeighbourSpace, sources: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The sources' distinct targets, the first source's first, and their counts."""
        count = pool_covisits(space, self._ranker.model.covisits, sources, np.ones(len(sources)))
        return space.targets[:count].copy(), space.counts[:count].copy()

    def _used_alike(
        self, space: NeighbourSpace, product: int, near: np.ndarray, shared: np.ndarray
    ) -> Scored:
        """Its targets, then others with a like vector: the same people take them, but seldom both at once."""
        nearby, together = shared[:, NEARBY], shared[:, TOGETHER]
        sources = np.array([product, *near[highest(nearby, _BRIDGES)].tolist()], np.int32)
        others = self._pooled(space, sources)[0]
        cosines = np.empty(len(others), f32)
        _vector_cosines(self._ranker.model.vectors, product, others, cosines)
        cosines[: len(near)] *= (1 + nearby) / (1 + nearby + 2 * together)
        cosines[: len(near)] += np.maximum(nearby - together, 0) / (2 * (nearby.max(initial=0) + 2))
        kept = cosines > 0
        return Scored(others[kept], _BY_BEHAVIOUR * cosines[kept])


def _summed(parts: list[Scored]) -> Scored:
    """The distinct products of the parts, ascending, each with the sum of its positive weights."""
    items = np.concatenate([NO_ITEMS, *(part.items for part in parts)], dtype=np.int64)
    weights = np.concatenate([np.zeros(0), *(part.scores for part in parts)])
    rows = (weights > 0).nonzero()[0]
    keys = items[rows] << 32 | rows  # sorting numbers is quicker than finding their order
    keys.sort()
    items = (keys >> 32).astype(np.int32)
    starts = run_starts(items).nonzero()[0]
    return Scored(items[starts], np.add.reduceat(weights[keys & 0xFFFFFFFF], starts))


@no_alloc_kernel
def _vector_cosines(vectors: ItemVectors, product: int, others: np.ndarray, cosines: np.ndarray) -> None:
    """Of a product's vector with each other's; 0 for a negative one, and for the product itself."""
    values, own = vectors.values, vector_at(vectors, product)
    length = np.sqrt(dot_product(values, own, values, own))
    for row in range(len(others)):
        fetch_vector(vectors, others[min(row + _AHEAD, len(others) - 1)])
        at = vector_at(vectors, others[row])
        lengths = length * np.sqrt(dot_product(values, at, values, at)) + f32(1e-9)
        cosines[row] = max(dot_product(values, at, values, own), f32(0)) / lengths if at != own else f32(0)

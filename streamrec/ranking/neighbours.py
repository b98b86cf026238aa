"""What goes with a product, and what could stand in its place. Neither reads the whole catalogue."""

from collections.abc import Callable

import numpy as np

from streamrec.features.families.likeness import DIMENSIONS, fetch_vector
from streamrec.features.families.likeness import product as dot_product
from streamrec.features.families.popularity import SEASON, TOUCHED_WEEKS
from streamrec.features.tables.arena import LENGTH, START
from streamrec.features.tables.pair_counts import NEAR, WAYS, WITH, Pairs, way_at
from streamrec.features.tables.registry import grown
from streamrec.jit.compiler import no_alloc_kernel
from streamrec.jit.intrinsics import as_float, f32
from streamrec.ranking.arrays import among, distinct, highest, run_starts
from streamrec.ranking.ranker import Ranker
from streamrec.ranking.scoring.best_sellers import state_of
from streamrec.ranking.scoring.query import NO_ITEMS, Query, Scored
from streamrec.ranking.token_index import TokenIndex, likeness, sharing_tokens

_LOOKED_AT = 1500  # products that share a token
_BEST_SELLERS = 512  # are looked at too, since a common token's newest products may all be unsold
_MOST_STARTS = 20  # of a cart, the latest
_MOST_KEPT = 1 << 21  # neighbours in all, of 12 bytes each

# A pair needs more shared baskets than chance explains: one, and this many standard errors beyond that.
_ONE_BASKET, _ERRORS = 1.3, 1.5
_NEARBY = 0.25  # an item in a neighbouring basket, against one in the same; less where baskets are shared
_DOUBT = 20.0  # added to both totals of a cosine
_TILT = 0.7  # the power of the target's total. At a plain cosine's half, staples lead too many lists

# A product borrows the evidence of its closest look-alikes, and the more so the fewer buyers it has.
_FEW_BUYERS, _LEAST_NEED, _LENDERS = 10, 0.2, 24
_FILLER = 1e-6  # look-alikes come after all that has evidence

_SALES_POWER = 0.2  # an alternative weighs as likeness ** 4 * sales ** 0.2
_APART = 16  # and this many times less if it is always taken with the product
_BY_BEHAVIOUR = 0.2  # the likeness of two products that only the log shows to be alike
_BRIDGES = 4  # what is considered beside a product's closest so many may stand in for it too

_NEAR, _WITH = range(2)  # the columns of pooled counts
_ONE = np.ones(1)
_AHEAD = 8  # the vectors that are on their way from memory


class Neighbours:
    """Gives distinct products, ascending, with positive weights. They are not the caller's to change."""

    def __init__(self, ranker: Ranker) -> None:
        self._ranker, self._index = ranker, TokenIndex(ranker)
        self._sums = np.zeros((0, 2), np.float32)
        self._kept: dict[tuple[str, int], Scored] = {}  # the one that was asked for last comes last
        self._kept_for: tuple[int, bytes] | None = None
        self._size = 0

    def companions(self, cart: np.ndarray) -> Scored:
        """What shares baskets with a cart's products more often than chance explains."""
        return self._of_cart(self._companions, cart)

    def alternatives(self, cart: np.ndarray) -> Scored:
        """Products with like attributes and words, and those that people consider beside a cart's."""
        return self._of_cart(self._alternatives, cart)

    def _of_cart(self, find: Callable[[int], Scored], cart: np.ndarray) -> Scored:
        """Keeps answers until the model learns, since best sellers take longest and are asked most."""
        if (state := (self._ranker.catalogue.revision, state_of(self._ranker.model))) != self._kept_for:
            self._kept, self._kept_for, self._size = {}, state, 0
        found = []
        for product in cart[-_MOST_STARTS:].tolist():
            if (one := self._kept.pop(key := (find.__name__, product), None)) is None:
                one = find(product)
                self._size += _size_of(one)
            self._kept[key] = one
            found.append(one)
        while self._size > _MOST_KEPT:
            self._size -= _size_of(self._kept.pop(next(iter(self._kept))))
        return found[0] if len(found) == 1 else _summed(found)

    def _companions(self, product: int) -> Scored:
        found = []
        need = _FEW_BUYERS / (_FEW_BUYERS + self.buyers(product))
        alike, cosines = self._look_alikes(product, int(_LOOKED_AT * max(need, _LEAST_NEED)))
        closeness, buyers = _sharpened(cosines), self.buyers(alike)
        lenders = highest(closeness * np.sqrt(buyers), _LENDERS)
        found.append(self._evidence(np.array([product], np.int32), _ONE))
        if len(lenders):
            weights = closeness[lenders]
            items, scores = self._evidence(alike[lenders], weights / weights.max())
            found.append(Scored(items, cosines[lenders].max() * (1 + need) / 2 * scores))
            found.append(Scored(alike, _FILLER * _weigh(cosines, buyers)))
        return _summed(found)

    def _alternatives(self, product: int) -> Scored:
        found = []
        near, shared = self._pooled(np.array([product], np.int32), _ONE)
        apart = 1 + _APART * (shared[:, _WITH] / (1 + self.buyers(product))) ** 2
        alike, cosines = self._look_alikes(product, _LOOKED_AT)
        weights, known = _weigh(cosines, self.buyers(alike)), among(near, alike)
        weights[alike.searchsorted(near[known])] /= apart[known]
        found.append(Scored(alike, weights))

        others, cosines = self._used_alike(product, near, shared)
        weights = _weigh(cosines, self.buyers(others))
        weights[: len(near)] /= apart
        found.append(Scored(others, weights))
        return _summed(found)

    def sharing(self, query: Query, most: int) -> np.ndarray:
        """Up to `most` distinct products that share rare tokens with a request's cart or latest items."""
        model, recent = self._ranker.model, query.workspace.visit.recent
        starts = list(dict.fromkeys([*query.cart[::-1].tolist(), *recent[recent >= 0].tolist()]))[
            : most // 16
        ]
        index, out = self._index.current(), np.empty((len(starts), most // max(len(starts), 1)), np.int32)
        found = [
            row[: sharing_tokens(index, model.items, model.words, one, row)] for one, row in zip(starts, out)
        ]
        return distinct(NO_ITEMS, *found)

    def buyers(self, products: np.ndarray | int) -> np.ndarray:
        """How many people took products in recent months. One who only looked counts for a little."""
        trends = self._ranker.model.trends
        counts, scale = trends.counts.take(products, 0).T, trends.scale  # whole rows are quicker to gather
        return counts[SEASON] * scale[SEASON] + counts[TOUCHED_WEEKS] * (0.05 * scale[TOUCHED_WEEKS])

    def _pooled(self, sources: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The sources' distinct targets, the first source's first, and their weighted counts."""
        covisits, products = self._ranker.model.covisits, self._ranker.item_count
        self._sums = grown(self._sums, products + 1)
        room = min(sum(covisits.tables.heads[sources, LENGTH].tolist()) // WAYS, products) + 1
        targets, counts = np.empty(room, np.int32), np.empty((room, 2), np.float32)
        found = _pool(covisits, sources, weights, self._sums, targets, counts)
        return targets[:found], counts[:found]

    def _evidence(self, sources: np.ndarray, weights: np.ndarray) -> Scored:
        targets, counts = self._pooled(sources, weights)
        scores = np.empty(len(targets))
        found = _beyond_chance(self._ranker.model.covisits, sources, weights, targets, counts, scores)
        return Scored(targets[:found], scores[:found])

    def _look_alikes(self, product: int, most: int) -> Scored:
        model, index, out = self._ranker.model, self._index.current(), np.empty(most, np.int32)
        count = sharing_tokens(index, model.items, model.words, product, out)
        best = model.trends.best_sellers[
            : min(model.trends.best_seller_count, _BEST_SELLERS if count == most else 0)
        ]
        others = distinct(out[:count], best)
        likeness(
            index, model.items, model.words, product, others, cosines := np.empty(len(others), np.float32)
        )
        kept = (cosines > 0) & (others != product)
        return Scored(others[kept], cosines[kept])

    def _used_alike(self, product: int, near: np.ndarray, shared: np.ndarray) -> Scored:
        """Its targets, then others with a like vector: the same people take them, but seldom both at once."""
        nearby, together = shared[:, _NEAR], shared[:, _WITH]
        sources = np.array([product, *near[highest(nearby, _BRIDGES)].tolist()], np.int32)
        others = self._pooled(sources, np.ones(len(sources)))[0]
        _cosines(self._ranker.model.weights.vectors, product, others, cosines := np.empty(len(others), f32))
        cosines[: len(near)] *= (1 + nearby) / (1 + nearby + 2 * together)
        cosines[: len(near)] += np.maximum(nearby - together, 0) / (2 * (nearby.max(initial=0) + 2))
        kept = cosines > 0
        kept[: len(near)] = True
        return Scored(others[kept], _BY_BEHAVIOUR * cosines[kept])


def _size_of(kept: Scored) -> int:
    return len(kept.items) + 50  # even an empty answer takes room


def _sharpened(cosines: np.ndarray) -> np.ndarray:
    return np.square(np.square(cosines, dtype=float))


def _weigh(cosines: np.ndarray, buyers: np.ndarray) -> np.ndarray:
    return _sharpened(cosines) * (0.5 + buyers) ** _SALES_POWER


def _summed(parts: list[Scored]) -> Scored:
    items = np.concatenate([NO_ITEMS, *(part.items for part in parts)], dtype=np.int64)
    weights = np.concatenate([_ONE[:0], *(part.scores for part in parts)])
    rows = (weights > 0).nonzero()[0]
    keys = items[rows] << 32 | rows  # sorting numbers is quicker than finding their order
    keys.sort()
    items = (keys >> 32).astype(np.int32)
    starts = run_starts(items).nonzero()[0]
    return Scored(items[starts], np.add.reduceat(weights[keys & 0xFFFFFFFF], starts))


@no_alloc_kernel
def _cosines(vectors: np.ndarray, product: int, others: np.ndarray, cosines: np.ndarray) -> None:
    """Of a product's vector with each other's; 0 for a negative one, and for the product itself."""
    own = product * DIMENSIONS
    length = np.sqrt(dot_product(vectors, own, vectors, own))
    for row in range(len(others)):
        fetch_vector(vectors, others[min(row + _AHEAD, len(others) - 1)])
        at = others[row] * DIMENSIONS
        lengths = length * np.sqrt(dot_product(vectors, at, vectors, at)) + f32(1e-9)
        cosines[row] = max(dot_product(vectors, at, vectors, own), f32(0)) / lengths if at != own else f32(0)


@no_alloc_kernel
def _pool(
    covisits: Pairs,
    sources: np.ndarray,
    weights: np.ndarray,
    sums: np.ndarray,
    targets: np.ndarray,
    counts: np.ndarray,
) -> int:
    """Returns how many targets. `sums` has a row for each key of a way, and is zeros before and after."""
    words, heads, found = covisits.tables.words, covisits.tables.heads, 0
    for row in range(len(sources)):
        start, weight = heads[sources[row], START], f32(weights[row])
        for way in range(heads[sources[row], LENGTH] // WAYS):
            at = way_at(start, way)
            key = np.uint32(words[at])
            near, both = sums[key, _NEAR], sums[key, _WITH]
            more_near = near + weight * as_float(words[at + NEAR * WAYS])
            more_both = both + weight * as_float(words[at + WITH * WAYS])
            sums[key, _NEAR], sums[key, _WITH], targets[found] = more_near, more_both, words[at] - 1
            # Without a branch, which would be mispredicted every other time.
            found += (key > 0) & (near + both == 0) & (more_near + more_both > 0)
    for row in range(found):
        for column in (_NEAR, _WITH):
            counts[row, column], sums[targets[row] + 1, column] = sums[targets[row] + 1, column], 0
    return found


@no_alloc_kernel
def _beyond_chance(
    covisits: Pairs,
    sources: np.ndarray,
    weights: np.ndarray,
    targets: np.ndarray,
    counts: np.ndarray,
    scores: np.ndarray,
) -> int:
    """Keep the targets that chance leaves unexplained, with the cosine of that part. Returns how many."""
    totals, near, both, found = covisits.totals, 0.0, 0.0, 0
    for row in range(len(sources)):
        near += weights[row] * totals[sources[row], NEAR]
        both += weights[row] * totals[sources[row], WITH]
    nearby = _NEARBY * max(1 - 2 * both / (near + 1), 0.02)
    ways = (
        (_WITH, WITH, both, 1 / (both + _DOUBT) ** (1 - _TILT)),
        (_NEAR, NEAR, near, nearby / (near + _DOUBT) ** (1 - _TILT)),
    )
    for row in range(len(targets)):
        target, score = targets[row], 0.0
        for column, count, own, worth in ways:
            if counts[row, column] > _ONE_BASKET:
                expected = own * totals[target, count] / (covisits.whole[count] + 1)
                excess, doubt = counts[row, column] - expected, _ONE_BASKET + _ERRORS * np.sqrt(expected)
                if excess > doubt:  # subtracting all of the doubt would leave best sellers ahead
                    score += (
                        worth
                        * excess
                        * (1 - (doubt / excess) ** 3)
                        / (totals[target, count] + _DOUBT) ** _TILT
                    )
        targets[found], scores[found] = target, score
        found += score > 0
    return found

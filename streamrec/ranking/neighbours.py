"""What goes with a product, and what could stand in its place. Neither reads the whole catalogue."""

import numpy as np

from streamrec.features.families.popularity import HEAD_SIZE, SEASON, TOUCHED_WEEKS, sales_of
from streamrec.features.tables.arena import LENGTH, START
from streamrec.features.tables.pair_counts import NEAR, WAYS, WITH, Pairs, way_at
from streamrec.jit.cache import kernel
from streamrec.jit.intrinsics import as_float
from streamrec.ranking.ranker import Ranker
from streamrec.ranking.scoring.query import NO_ITEMS, Query, Scored
from streamrec.ranking.token_index import TokenIndex, likeness, sharing_tokens

_LOOKED_AT = 1500  # products that share a token
_BEST_SELLERS = 512  # are looked at too, since a common token's newest products may all be unsold
_MOST_STARTS = 20  # of a cart, the latest

# A pair needs more shared baskets than chance explains: one, and this many standard errors beyond that.
_ONE_BASKET, _ERRORS = 1.3, 1.5
_NEARBY = 0.25  # an item in a neighbouring basket, against one in the same; less where baskets are shared
_DOUBT = 20.0  # added to both totals of a cosine
_TILT = 0.7  # the power of the target's total. At a plain cosine's half, staples lead too many lists

# A product borrows the evidence of its closest look-alikes, and the more so the fewer buyers it has.
_FEW_BUYERS, _LEAST_NEED, _LENDERS = 10, 0.2, 24
_FILLER = 1e-6  # look-alikes come after all that has evidence

_SHARPNESS, _SALES_POWER = 4, 0.2  # an alternative weighs as likeness ** 4 * sales ** 0.2
_APART = 16  # and this many times less if it is always taken with the product
_BY_BEHAVIOUR = 0.2  # the likeness of two products that only the log shows to be alike


class Neighbours:
    """Gives distinct products, ascending, with positive weights."""

    def __init__(self, ranker: Ranker) -> None:
        self._ranker, self._index = ranker, TokenIndex(ranker)

    def companions(self, cart: np.ndarray) -> Scored:
        """What shares baskets with a cart's products more often than chance explains."""
        found = []
        for product in cart[-_MOST_STARTS:].tolist():
            sources, weights, buyers = np.array([product], np.int32), np.ones(1), self.buyers(product)
            found.append(Scored(*_evidence(self._ranker.model.covisits, sources, weights)))
            need = _FEW_BUYERS / (_FEW_BUYERS + buyers)
            alike, cosines = self._look_alikes(product, int(_LOOKED_AT * max(need, _LEAST_NEED)))
            closeness = cosines**_SHARPNESS
            lenders = np.argsort(-closeness * np.sqrt(self.buyers(alike)), kind="stable")[:_LENDERS]
            weights = closeness[lenders] / closeness[lenders].max(initial=1e-30)
            items, scores = _evidence(self._ranker.model.covisits, alike[lenders], weights.astype(float))
            trust = cosines[lenders].max(initial=0) * (1 + need) / 2
            found += [Scored(items, trust * scores), Scored(alike, _FILLER * self._weigh(alike, cosines))]
        return _summed(found)

    def alternatives(self, cart: np.ndarray) -> Scored:
        """Products with like attributes and words, and those that people consider beside a cart's."""
        found = []
        for product in cart[-_MOST_STARTS:].tolist():
            for products, cosines in (self._look_alikes(product, _LOOKED_AT), self._used_alike(product)):
                weights = self._weigh(products, cosines) / (
                    1 + _APART * self._together(product, products) ** 2
                )
                found.append(Scored(products, weights))
        return _summed(found)

    def sharing(self, query: Query, most: int) -> np.ndarray:
        """Up to `most` distinct products that share rare tokens with a request's cart or latest items."""
        model, recent = self._ranker.model, query.request.recent
        starts = list(dict.fromkeys([*query.cart[::-1].tolist(), *recent[recent >= 0].tolist()]))[
            : most // 16
        ]
        index, out = self._index.current(), np.empty((len(starts), most // max(len(starts), 1)), np.int32)
        found = [
            row[: sharing_tokens(index, model.items, model.words, one, row)] for one, row in zip(starts, out)
        ]
        return np.unique(np.concatenate([NO_ITEMS, *found]))

    def buyers(self, products: np.ndarray | int) -> np.ndarray:
        """How many people took products in recent months. One who only looked counts for a little."""
        trends = self._ranker.model.trends
        return sales_of(trends, products, SEASON) + 0.05 * sales_of(trends, products, TOUCHED_WEEKS)

    def _together(self, product: int, others: np.ndarray) -> np.ndarray:
        """For each of some products, ascending, about what share of a product's buyers took it as well."""
        near, counts = self._ranker.pairs["covisits"].targets(product)
        shares, known = np.zeros(len(others)), np.isin(near, others)
        shares[others.searchsorted(near[known])] = counts[known, WITH] / (1 + self.buyers(product))
        return shares

    def _weigh(self, products: np.ndarray, cosines: np.ndarray) -> np.ndarray:
        return cosines.astype(float) ** _SHARPNESS * (0.5 + self.buyers(products)) ** _SALES_POWER

    def _look_alikes(self, product: int, most: int) -> Scored:
        model, index, out = self._ranker.model, self._index.current(), np.empty(most, np.int32)
        count = sharing_tokens(index, model.items, model.words, product, out)
        best = model.trends.head[: min(model.trends.marks[HEAD_SIZE], _BEST_SELLERS if count == most else 0)]
        others = np.unique(np.append(out[:count], best))
        likeness(
            index, model.items, model.words, product, others, cosines := np.empty(len(others), np.float32)
        )
        kept = (cosines > 0) & (others != product)
        return Scored(others[kept], cosines[kept])

    def _used_alike(self, product: int) -> Scored:
        """Products with a like vector: the same people take them, but seldom both at once."""
        counts, vectors = self._ranker.pairs["covisits"], self._ranker.model.weights.vectors
        near, shared = counts.targets(product)
        strongest = near[np.argsort(-shared[:, NEAR], kind="stable")[:4]]
        others = np.unique(np.concatenate([near, *(counts.targets(one)[0] for one in strongest.tolist())]))
        others = others[others != product]
        lengths = np.linalg.norm(vectors[others], axis=1) * np.linalg.norm(vectors[product]) + 1e-9
        cosines, rows = (vectors[others] @ vectors[product] / lengths).clip(0), others.searchsorted(near)
        cosines[rows] *= (1 + shared[:, NEAR]) / (1 + shared[:, NEAR] + 2 * shared[:, WITH])
        cosines[rows] += (
            0.5 * (shared[:, NEAR] - shared[:, WITH]).clip(0) / (shared[:, NEAR].max(initial=0) + 2)
        )
        return Scored(others[cosines > 0], (_BY_BEHAVIOUR * cosines)[cosines > 0])


def _summed(parts: list[Scored]) -> Scored:
    items, rows = np.unique(np.concatenate([NO_ITEMS, *(part.items for part in parts)]), return_inverse=True)
    weights = np.bincount(rows, np.concatenate([np.zeros(0), *(part.scores for part in parts)]), len(items))
    return Scored(items[weights > 0], weights[weights > 0])


@kernel
def _evidence(covisits: Pairs, sources: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pool the sources' counts. For each target, give the cosine of what chance leaves unexplained."""
    words, heads, totals = covisits.tables.words, covisits.tables.heads, covisits.totals
    ways = 1
    for source in sources:
        ways += heads[source, LENGTH] // 4
    keys, counts, own = np.zeros(2 * ways, np.int32), np.zeros((2 * ways, 4)), np.zeros(4)
    for source, weight in zip(sources, weights):
        for count in (NEAR, WITH):
            own[count] += weight * totals[source, count]
        for way in range(heads[source, LENGTH] // 4):
            at = way_at(heads[source, START], way)
            if words[at]:
                slot = words[at] * 40503 % len(keys)
                while keys[slot] and keys[slot] != words[at]:
                    slot = (slot + 1) % len(keys)
                keys[slot] = words[at]
                for count in (NEAR, WITH):
                    counts[slot, count] += weight * as_float(words[at + count * WAYS])
    nearby = _NEARBY * max(1 - 2 * own[WITH] / (own[NEAR] + 1), 0.02)
    targets, scores, found = np.empty(ways, np.int32), np.zeros(ways), 0
    for slot in range(len(keys)):
        if keys[slot]:
            target = targets[found] = keys[slot] - 1
            for count, worth in ((WITH, 1.0), (NEAR, nearby)):
                expected = own[count] * totals[target, count] / (covisits.whole[count] + 1)
                excess, doubt = counts[slot, count] - expected, _ONE_BASKET + _ERRORS * np.sqrt(expected)
                if excess > doubt:  # subtracting all of the doubt would leave best sellers ahead
                    norm = (own[count] + _DOUBT) ** (1 - _TILT) * (totals[target, count] + _DOUBT) ** _TILT
                    scores[found] += worth * excess * (1 - (doubt / excess) ** 3) / norm
            found += scores[found] > 0
    return targets[:found], scores[:found]

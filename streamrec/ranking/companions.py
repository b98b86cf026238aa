"""The kernels of `neighbours`: a product's look-alikes, and what shares baskets with it beyond chance."""

import numpy as np

from streamrec.features.families.popularity import COLUMNS, SEASON, TOUCHED_WEEKS, Trends, sales
from streamrec.features.tables.arena import START
from streamrec.features.tables.buckets import BUCKET, NEAR, WAYS, WITH, count_in
from streamrec.features.tables.pair_counts import SOURCE_TOTALS, Pairs, buckets_of
from streamrec.features.tables.row_map import RowMap, clear_rows, has_row, new_row_map, row_of, set_row
from streamrec.jit.compiler import inline, no_alloc_kernel
from streamrec.jit.intrinsics import f32, i64, prefetch
from streamrec.jit.structs import Scalar, Struct
from streamrec.ranking.model import Model, has_carts
from streamrec.ranking.token_index import ProductsByToken, sharing_tokens, token_cosines

LOOKED_AT = 1500  # the most products that are looked at for sharing a token
_BEST_SELLERS = 512  # are looked at too, since a common token's newest products may all be unsold
TOUCH_WEIGHT = 0.05  # what someone who only looked at a product counts for, against a buyer
SALES_POWER = 0.2  # a look-alike weighs as cosine ** 4 * buyers ** 0.2

# A pair needs more shared baskets than chance explains: one, and this many standard errors beyond that.
_ONE_BASKET = 1.3
_ERRORS = 1.5
_NEARBY = 0.25  # an item in a neighbouring basket, against one in the same; less where baskets are shared
_DOUBT = 20.0  # added to both totals of a cosine
_TILT = 0.7  # the power of the target's total. At a plain cosine's half, staples lead too many lists

# A product borrows the evidence of its closest look-alikes, the lenders. The fewer buyers it has, the more
# look-alikes it considers and the more their evidence weighs.
_LENDERS = 24
_FEW_BUYERS = 10
_LEAST_NEED = 0.2
_BORROWED_ALIKE = 0.1  # what borrowed evidence counts for if it speaks for another close look-alike

# After all that has evidence comes what the lenders share baskets with at all. In a log without carts, where
# people look at several things of one kind, the look-alikes themselves do.
_FILLER = 1e-6

_AHEAD = 16  # the products, or the buckets of pairs, that are on their way from memory

NEARBY, TOGETHER = range(2)  # the columns of pooled counts


class NeighbourSpace(Struct):
    """One thread's scratch."""

    rows: RowMap  # first the set of look-alikes, and then each companion's row
    is_own_token: np.ndarray  # bool a token
    alike: np.ndarray  # int32: the look-alikes
    cosines: np.ndarray  # float32, like `alike`
    lenders: np.ndarray  # int32
    lender_cosines: np.ndarray  # float64, like `lenders`
    lender_weights: np.ndarray  # float64, like `lenders`
    sums: np.ndarray  # float32 (products + 1, 2): pooled counts by product plus one; zeros between two calls
    targets: np.ndarray  # int32: the distinct targets of the pooled tables
    counts: np.ndarray  # float32 (targets, 2)
    companions: np.ndarray  # int32
    weights: np.ndarray  # float64, like `companions`
    companion_cosines: np.ndarray  # float32, like `companions`
    companion_count = Scalar()


def new_neighbour_space(products: int, tokens: int) -> NeighbourSpace:
    return NeighbourSpace(
        rows=new_row_map(products),
        is_own_token=np.zeros(tokens, bool),
        alike=np.empty(LOOKED_AT + _BEST_SELLERS, np.int32),
        cosines=np.empty(LOOKED_AT + _BEST_SELLERS, f32),
        lenders=np.empty(_LENDERS, np.int32),
        lender_cosines=np.empty(_LENDERS),
        lender_weights=np.empty(_LENDERS),
        sums=np.zeros((products + 1, 2), f32),
        targets=np.empty(products + 1, np.int32),
        counts=np.empty((products, 2), f32),
        companions=np.empty(products, np.int32),
        weights=np.empty(products),
        companion_cosines=np.empty(products, f32),
    )


@inline
def _buyers(trends: Trends, product: int) -> float:
    return sales(trends, product, SEASON) + TOUCH_WEIGHT * sales(trends, product, TOUCHED_WEEKS)


@no_alloc_kernel
def find_look_alikes(
    space: NeighbourSpace, index: ProductsByToken, model: Model, product: int, most: int
) -> int:
    """Write distinct other products that share tokens with one, and their cosines. Returns how many."""
    alike, trends = space.alike, model.trends
    found = sharing_tokens(index, model.items, model.words, product, alike[:most])
    if found == most:
        for place in range(min(trends.best_seller_count, _BEST_SELLERS)):
            alike[found] = trends.best_sellers[place]
            found += 1
    clear_rows(space.rows)
    set_row(space.rows, product, 0)
    distinct = 0
    for row in range(found):
        if not has_row(space.rows, alike[row]):
            set_row(space.rows, alike[row], 0)
            alike[distinct] = alike[row]
            distinct += 1
    token_cosines(
        index, model.items, model.words, product, alike[:distinct], space.is_own_token, space.cosines
    )
    kept = 0
    for row in range(distinct):
        if space.cosines[row] > 0:
            alike[kept] = alike[row]
            space.cosines[kept] = space.cosines[row]
            kept += 1
    return kept


@no_alloc_kernel
def pool_covisits(space: NeighbourSpace, covisits: Pairs, sources: np.ndarray, weights: np.ndarray) -> int:
    """Write the sources' distinct targets, in their order, with weighted counts. Returns how many."""
    words, sums, targets = covisits.tables.words, space.sums, space.targets
    found = np.uint64(0)
    for source in sources:
        prefetch(words, covisits.tables.heads[source, START])
    for row in range(len(sources)):
        weight = f32(weights[row])
        for bucket in buckets_of(covisits, sources[row]):
            prefetch(words, bucket + _AHEAD * BUCKET)
            for way in range(WAYS):
                key = np.uint32(words[np.uint64(bucket + way)])
                was_empty = sums[key, NEARBY] + sums[key, TOGETHER] == 0
                sums[key, NEARBY] += weight * count_in(words, bucket, way, NEAR)
                sums[key, TOGETHER] += weight * count_in(words, bucket, way, WITH)
                targets[found] = i64(key) - 1
                # A branch would be mispredicted every other time.
                found += np.uint64((key > 0) & was_empty & (sums[key, NEARBY] + sums[key, TOGETHER] > 0))
    for row in range(found):
        key = np.uint32(targets[row] + 1)
        for column in (NEARBY, TOGETHER):
            space.counts[row, column] = sums[key, column]
            sums[key, column] = 0
    return i64(found)


@inline
def _add_companion(space: NeighbourSpace, product: int, weight: float) -> None:
    if has_row(space.rows, product):
        space.weights[row_of(space.rows, product)] += weight
    else:
        set_row(space.rows, product, space.companion_count)
        space.companions[space.companion_count] = product
        space.weights[space.companion_count] = weight
        space.companion_count += 1


@inline
def _beyond_chance(count: float, own_total: float, target_total: float, whole: float) -> float:
    """The part of a pair's count that chance leaves unexplained, as a share of the target's tilted total."""
    expected = own_total * target_total / (whole + 1)
    excess = count - expected
    doubt = _ONE_BASKET + _ERRORS * np.sqrt(expected)
    if excess <= doubt:
        return 0.0
    # To subtract all of the doubt would leave best sellers ahead.
    return excess * (1 - (doubt / excess) ** 3) / (target_total + _DOUBT) ** _TILT


@no_alloc_kernel
def _add_evidence(space: NeighbourSpace, covisits: Pairs, count: int, factor: float, fills: bool) -> int:
    """Add to the companions what the first `count` lenders share baskets with, taken as one product.

    With `fills`, targets that chance could explain are added too, after all others.
    Returns how many targets were pooled.
    """
    sources, weights, totals = space.lenders[:count], space.lender_weights[:count], covisits.totals
    nearby = 0.0
    together = 0.0
    for row in range(count):
        nearby += weights[row] * totals[sources[row], NEAR]
        together += weights[row] * totals[sources[row], WITH]
    together_worth = factor / (together + _DOUBT) ** (1 - _TILT)
    nearby_worth = (
        factor * _NEARBY * max(1 - 2 * together / (nearby + 1), 0.02) / (nearby + _DOUBT) ** (1 - _TILT)
    )
    pooled = pool_covisits(space, covisits, sources, weights)
    for row in range(pooled):
        prefetch(totals, SOURCE_TOTALS * space.targets[min(row + _AHEAD, pooled - 1)])
        target, counts = space.targets[row], space.counts[row]
        weight = 0.0
        if counts[TOGETHER] > _ONE_BASKET:
            weight += together_worth * _beyond_chance(
                counts[TOGETHER], together, totals[target, WITH], covisits.whole[WITH]
            )
        if counts[NEARBY] > _ONE_BASKET:
            weight += nearby_worth * _beyond_chance(
                counts[NEARBY], nearby, totals[target, NEAR], covisits.whole[NEAR]
            )
        if fills and weight == 0:
            weight = _FILLER * (
                counts[TOGETHER] - together * totals[target, WITH] / (covisits.whole[WITH] + 1)
            )
        if weight > 0:
            _add_companion(space, target, weight)
    return pooled


@inline
def _choose_lenders(space: NeighbourSpace, trends: Trends, alike_count: int) -> int:
    """Write the look-alikes that are closest and best known, in that order. Returns how many."""
    keys = space.lender_weights
    count = 0
    for row in range(alike_count):
        prefetch(trends.counts, COLUMNS * space.alike[min(row + _AHEAD, alike_count - 1)])
        key = np.float64(space.cosines[row]) ** 4 * np.sqrt(_buyers(trends, space.alike[row]))
        if count == _LENDERS and key <= keys[count - 1]:
            continue
        count = min(count + 1, _LENDERS)
        place = count - 1
        while place > 0 and keys[place - 1] < key:
            keys[place] = keys[place - 1]
            space.lenders[place] = space.lenders[place - 1]
            space.lender_cosines[place] = space.lender_cosines[place - 1]
            place -= 1
        keys[place] = key
        space.lenders[place] = space.alike[row]
        space.lender_cosines[place] = space.cosines[row]
    return count


@no_alloc_kernel
def _demote_look_alikes(
    space: NeighbourSpace, index: ProductsByToken, model: Model, product: int, closest: float, pooled: int
) -> None:
    """Lower the weights of the lenders' companions, the more they are like the product.

    That its look-alikes are bought with each other is weak evidence that this one is. That they are bought
    one after another is none.
    """
    companions, cosines = space.companions[: space.companion_count], space.companion_cosines
    token_cosines(index, model.items, model.words, product, companions, space.is_own_token, cosines)
    for place in range(pooled):
        if has_row(space.rows, space.targets[place]):
            row = row_of(space.rows, space.targets[place])
            least = _BORROWED_ALIKE if space.counts[place, TOGETHER] > _ONE_BASKET else _FILLER**2
            space.weights[row] *= max(1 - (cosines[row] / closest) ** 2, 0.0) ** 2 + least


@no_alloc_kernel
def find_companions(space: NeighbourSpace, index: ProductsByToken, model: Model, product: int) -> int:
    """Write what goes with a product to `space.companions` and `space.weights`. Returns how many."""
    need = _FEW_BUYERS / (_FEW_BUYERS + _buyers(model.trends, product))
    alike_count = find_look_alikes(space, index, model, product, int(LOOKED_AT * max(need, _LEAST_NEED)))
    clear_rows(space.rows)
    space.companion_count = 0
    with_carts = has_carts(model.progress)
    lender_count = _choose_lenders(space, model.trends, alike_count)
    if lender_count:
        closest = 0.0
        for row in range(lender_count):
            closest = max(closest, space.lender_cosines[row])
        for row in range(lender_count):
            space.lender_weights[row] = (space.lender_cosines[row] / closest) ** 4
        pooled = _add_evidence(
            space, model.covisits, lender_count, closest * (1 + need) / 2, with_carts and need > _LEAST_NEED
        )
        if with_carts:
            _demote_look_alikes(space, index, model, product, closest, pooled)
    space.lenders[0] = product
    space.lender_weights[0] = 1
    _add_evidence(space, model.covisits, 1, 1.0, False)
    if with_carts:
        return space.companion_count
    for row in range(alike_count):
        buyers = _buyers(model.trends, space.alike[row])
        _add_companion(
            space,
            space.alike[row],
            _FILLER * np.float64(space.cosines[row]) ** 4 * (0.5 + buyers) ** SALES_POWER,
        )
    return space.companion_count

"""What each source of candidates nominates for a visit, and how strongly.

A strength only has to order one source's nominees roughly. So it is rounded to one of 256 grades, and the
nominees are sorted by counting.
"""

import numpy as np

from streamrec.features.families.entries import KEY, MINUTE
from streamrec.features.families.evidence import TOUCHED_WIDTH
from streamrec.features.families.likeness import (
    OF_CART,
    OF_PAST,
    OF_RECENT,
    add_scaled,
    product,
)
from streamrec.features.families.new_items import credited_demand
from streamrec.features.families.popularity import (
    BEST_SELLERS,
    DAYS,
    IS_BEST_SELLER,
    RING,
    TOUCHED_DAYS,
    TOUCHED_WEEKS,
    WEEKS,
    Trends,
    sales,
)
from streamrec.features.families.user_counters import SLOW, SLOW_RATE, WIDTH
from streamrec.features.families.visit import VisitState
from streamrec.features.hashing import combine, uniform
from streamrec.features.tables.arena import LENGTH, START
from streamrec.features.tables.buckets import BUCKET, NEAR, NEXT, WAYS, WITH, count_in
from streamrec.features.tables.item_vectors import DIMENSIONS, fetch_vector, vector_at
from streamrec.features.tables.pair_counts import Pairs, buckets_of, ways_in
from streamrec.features.users import ITEMS, KINDS, MICROSECONDS_A_MINUTE, Users
from streamrec.jit.compiler import inline, no_alloc_kernel
from streamrec.jit.intrinsics import as_float, as_word, f32, halved, i64, log2, prefetch
from streamrec.jit.simd import load, store
from streamrec.jit.structs import Scalar, Struct
from streamrec.ranking.model import Model
from streamrec.ranking.token_index import ProductsByToken, sharing_tokens
from streamrec.records import MICROSECONDS_A_DAY

_MOST_NOMINEES = 1 << 15  # more than any user's table holds
_GRADES = 256
_GRADES_A_DOUBLING = 8
_WEAKEST = 2.0**-20  # the strength that has grade 0
_NEXT_WEIGHT = f32(4)  # what came right after an item, against what came near it or in the same basket
_DOUBT = f32(10)  # added to a table's total, so that a pair of two rare items is not the strongest
_LEAST_SHARE = f32(
    1 / 1000
)  # of a table's total. A best seller's table is mostly weaker pairs, which are skipped
_LEAST_WEIGHT = 0.3  # of an item whose co-visits are pooled
_LATEST_EVENTS = 2048  # whose items may join the best sellers
_LOOK_ALIKES = 64  # of each item
_AHEAD = 8  # the vectors, or the buckets of pairs, that are on their way from memory


class Nominations(Struct):
    """The nominees of one source at a time."""

    products: np.ndarray  # int32
    grades: np.ndarray  # uint8
    strengths: np.ndarray  # float32 scratch, like `products`
    grade_places: np.ndarray  # int32 a grade, for sorting
    sums: np.ndarray  # float32 a product; zeros between two sources
    # A copy of what is read of the best sellers. In the model it is strewn over the whole catalogue.
    sellers: np.ndarray  # int32
    sellers_in_order: np.ndarray  # int32: the same, by falling demand
    seller_vectors: np.ndarray  # float32 (sellers, DIMENSIONS)
    seller_sales: np.ndarray  # float32 a seller: the logarithm of its demand
    context: np.ndarray  # float32 (DIMENSIONS,): the visit as one vector
    count = Scalar()
    seller_count = Scalar()  # 0 until the copy is made, and again once the model has learned


def new_nominations(items: int) -> Nominations:
    sellers = BEST_SELLERS + _LATEST_EVENTS
    return Nominations(
        products=np.empty(_MOST_NOMINEES, np.int32),
        grades=np.empty(_MOST_NOMINEES, np.uint8),
        strengths=np.empty(_MOST_NOMINEES, f32),
        grade_places=np.empty(_GRADES, np.int32),
        sums=np.zeros(items, f32),
        sellers=np.empty(sellers, np.int32),
        sellers_in_order=np.empty(sellers, np.int32),
        seller_vectors=np.empty((sellers, DIMENSIONS), f32),
        seller_sales=np.empty(sellers, f32),
        context=np.zeros(DIMENSIONS, f32),
    )


@inline
def _grade(strength: float) -> int:
    """A float32's exponent and its three highest bits are its logarithm, in eighths of a doubling."""
    return min(max((as_word(strength) >> 20) - (as_word(_WEAKEST) >> 20), 0), _GRADES - 1)


@no_alloc_kernel
def sort_nominees(nominations: Nominations, out: np.ndarray) -> int:
    """Write the strongest nominees to `out`, strongest first, and forget them all. Returns how many."""
    places, count = nominations.grade_places, nominations.count
    for grade in range(_GRADES):
        places[grade] = 0
    for row in range(np.uint64(count)):
        places[nominations.grades[row]] += 1
    stronger = 0
    for grade in range(_GRADES - 1, -1, -1):
        size = places[grade]
        places[grade] = stronger
        stronger += size
    for row in range(np.uint64(count)):
        place = np.uint32(places[nominations.grades[row]])
        places[nominations.grades[row]] += 1
        if place < len(out):
            out[place] = nominations.products[row]
    nominations.count = 0
    return min(count, len(out))


@no_alloc_kernel
def nominate_history(nominations: Nominations, users: Users, user: int, kind: int, time: int) -> None:
    """The products in a user's table of ITEMS, by their faded counts; or else those TOUCHED, by recency."""
    start, length = (
        users.tables.heads[KINDS * user + kind, START],
        users.tables.heads[KINDS * user + kind, LENGTH],
    )
    width = WIDTH if kind == ITEMS else TOUCHED_WIDTH
    minute = time // MICROSECONDS_A_MINUTE
    count = np.uint64(0)
    for slot in range(min(length // width, _MOST_NOMINEES)):
        entry = users.tables.words[np.uint64(start + slot * width) :]
        age = f32(max(minute - entry[MINUTE], 0))
        if kind == ITEMS:
            strength = as_float(entry[SLOW]) * halved(age * f32(2) * SLOW_RATE)
        else:
            strength = f32(1000) / (age + f32(1))
        nominations.products[count] = entry[KEY] - 1
        nominations.grades[count] = _grade(strength)
        count += np.uint64(entry[KEY] != 0)  # a branch on an empty slot would be mispredicted
    nominations.count = i64(count)


@no_alloc_kernel
def add_targets(nominations: Nominations, pairs: Pairs, table: int, weight: float) -> int:
    """Add each target's share of a table of pairs to its strength. Returns how many ways were read.

    `grade_targets` follows the last table.
    """
    words, ways = pairs.tables.words, ways_in(pairs.tables.heads[table, LENGTH])
    if nominations.count + ways >= _MOST_NOMINEES:
        return 0
    products, strengths, sums = nominations.products, nominations.strengths, nominations.sums
    totals = pairs.totals[table]
    least = _LEAST_SHARE * (totals[NEAR] + totals[WITH] + _NEXT_WEIGHT * totals[NEXT])
    # Both loops add to their counts, since a branch would be mispredicted every other time.
    first = end = np.uint64(nominations.count)
    for bucket in buckets_of(pairs, table):
        prefetch(words, bucket + _AHEAD * BUCKET)
        for way in range(WAYS):
            strength = count_in(words, bucket, way, NEAR) + count_in(words, bucket, way, WITH)
            strength += _NEXT_WEIGHT * count_in(words, bucket, way, NEXT)
            key = words[np.uint64(bucket + way)]
            products[end] = key - 1
            strengths[end] = strength
            end += np.uint64((strength > least) & (key != 0))
    scale = f32(weight) / (totals[NEAR] + _DOUBT)
    count = first
    for row in range(first, end):
        product = np.uint32(products[row])
        before = sums[product]
        sums[product] = before + scale * strengths[row] + f32(_WEAKEST)
        products[count] = product
        count += np.uint64(before == 0)
    nominations.count = i64(count)
    return ways


@no_alloc_kernel
def grade_targets(nominations: Nominations) -> None:
    for row in range(np.uint64(nominations.count)):
        product = np.uint32(nominations.products[row])
        nominations.grades[row] = _grade(nominations.sums[product])
        nominations.sums[product] = 0


@no_alloc_kernel
def nominate_covisits(
    nominations: Nominations, model: Model, items: np.ndarray, fade: float, most_pairs: int
) -> None:
    """Pool the co-visits of some items. Each weighs `fade` times as much as the one before, above a floor.

    Once `most_pairs` are read, the remaining items are skipped.
    """
    if not model.recipe.followers:
        return
    weight = 1.0
    ways = 0
    for item in items:
        if item >= 0 and ways < most_pairs:
            ways += add_targets(nominations, model.covisits, i64(item), _LEAST_WEIGHT + weight)
        weight *= fade
    grade_targets(nominations)


@no_alloc_kernel
def _demand(trends: Trends, item: int) -> float:
    """Sales and touches, the latest counting most. Where sales are few, the ranker goes by touches."""
    sold = sales(trends, item, WEEKS) + f32(4) * sales(trends, item, DAYS)
    return sold + f32(0.25) * sales(trends, item, TOUCHED_WEEKS) + f32(2) * sales(trends, item, TOUCHED_DAYS)


@no_alloc_kernel
def _copy_sellers(nominations: Nominations, model: Model) -> None:
    """Gather the model's best sellers, and those items of the latest events that it has not let in there."""
    trends, vectors, sellers = model.trends, model.vectors, nominations.sellers
    count = trends.best_seller_count
    for place in range(count):
        sellers[place] = trends.best_sellers[place]
    least = _demand(trends, i64(sellers[count - 1])) if count == BEST_SELLERS else f32(0)
    for event in range(max(trends.event_count - _LATEST_EVENTS, 0), trends.event_count):
        item = i64(trends.ring[event % RING])
        is_listed = trends.counts[item, IS_BEST_SELLER] or nominations.sums[item]
        if not is_listed and _demand(trends, item) >= least:
            nominations.sums[item] = 1
            sellers[count] = item
            count += 1
    for place in range(trends.best_seller_count, count):
        nominations.sums[sellers[place]] = 0
    for place in range(count):
        item = i64(sellers[place])
        fetch_vector(vectors, sellers[min(place + _AHEAD, count - 1)])
        store(nominations.seller_vectors, place * DIMENSIONS, load(vectors.values, vector_at(vectors, item)))
        demand = _demand(trends, item)
        nominations.seller_sales[place] = log2(f32(0.3) + demand)
        nominations.products[place] = item
        nominations.grades[place] = _grade(demand)
    nominations.count = count
    nominations.seller_count = sort_nominees(nominations, nominations.sellers_in_order)


@no_alloc_kernel
def nominate_suited_sellers(nominations: Nominations, model: Model, blends: np.ndarray) -> None:
    """What sells, by the logarithm of its sales plus the likeness of its vector to the visit's."""
    if not nominations.seller_count:
        _copy_sellers(nominations, model)
    count = nominations.seller_count
    context = nominations.context
    store(context, 0, load(blends, OF_PAST))
    add_scaled(context, 0, 1, 1, blends, OF_RECENT)
    add_scaled(context, 0, 1, 1, blends, OF_CART)
    for place in range(count):
        likeness = product(nominations.seller_vectors, place * DIMENSIONS, context, 0)
        grade = int((nominations.seller_sales[place] + likeness) * f32(_GRADES_A_DOUBLING)) + _GRADES // 8
        nominations.products[place] = nominations.sellers[place]
        nominations.grades[place] = min(max(grade, 0), _GRADES - 1)
    nominations.count = count


@no_alloc_kernel
def nominate_look_alikes(
    nominations: Nominations, tokens: ProductsByToken, model: Model, visit: VisitState
) -> None:
    """Products that share rare words or values with the cart and the latest items, taking those in turns."""
    if not model.recipe.words:
        return
    for age in range(visit.cart_size + len(visit.recent)):
        item = visit.cart[age] if age < visit.cart_size else visit.recent[age - visit.cart_size]
        if item < 0:
            break
        first = nominations.count
        out = nominations.products[first : first + _LOOK_ALIKES]
        nominations.count += sharing_tokens(tokens, model.items, model.words, i64(item), out)
        for place in range(nominations.count - first):
            nominations.grades[first + place] = _GRADES - 1 - place - age


@no_alloc_kernel
def nominate_new_items(nominations: Nominations, model: Model, visit: VisitState) -> None:
    """New products, by the demand that they are credited with, times a factor that varies with the visit.

    So where there are more than a list scores, each has its turn.
    """
    trends, key = model.trends, combine(visit.recent[0], visit.time // MICROSECONDS_A_DAY)
    for item in trends.new_items[: trends.launches]:
        credit = credited_demand(trends, item)
        if credit > 0:
            nominations.products[nominations.count] = item
            nominations.grades[nominations.count] = _grade(f32(credit * uniform(combine(key, item))))
            nominations.count += 1


@inline
def list_best_sellers(nominations: Nominations, model: Model, out: np.ndarray) -> int:
    """Write what sells, by its demand alone. Returns how many."""
    if not nominations.seller_count:
        _copy_sellers(nominations, model)
    count = min(nominations.seller_count, len(out))
    for place in range(np.uint64(count)):
        out[place] = nominations.sellers_in_order[place]
    return count

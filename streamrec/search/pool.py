"""The pool: the allowed items that one list has scored so far, and which products it may still score.

Every kind of list fills a pool, and `top_n` then selects from it. So a rule that is applied here holds for
all of them.
"""

from typing import NamedTuple

import numpy as np

from streamrec.arguments import MAX_PINS
from streamrec.features.families.evidence import has_seen
from streamrec.features.items import value_at, value_words
from streamrec.features.tables.number_set import (
    NumberSet,
    add_member,
    clear_members,
    is_member,
    new_number_set,
)
from streamrec.features.tables.row_map import RowMap, new_row_map
from streamrec.features.users import Users
from streamrec.jit.compiler import inline, no_alloc_kernel
from streamrec.jit.intrinsics import i64
from streamrec.jit.structs import Scalar, Struct
from streamrec.search.rules import (
    Rules,
    boost_of,
    is_allowed,
    is_favoured,
    product_of,
    variant_at,
    variant_count,
    wins_tie,
)
from streamrec.search.unwanted import Unwanted, close_unwanted
from streamrec.search.variety import ProductsAbove, new_products_above


class Pool(Struct):
    """Scratch for one list at a time."""

    items: np.ndarray  # int32, in the order in which they were found; a product's variants are adjacent
    scores: np.ndarray  # float64, like `items`, with boosts
    closed: NumberSet  # the products that are scored, pinned or excluded
    given: NumberSet  # the only items that the list may hold, if `has_given`
    relevance: np.ndarray  # float64 an item: what a given one's weight adds to its score
    showings: RowMap  # how often the user was shown each product
    pins: np.ndarray  # int32: the pinned items that the rules allow
    pin_positions: np.ndarray  # int64, like `pins`
    # A value is barred once the settled part of the list holds it as often as `max_per` allows.
    barred: NumberSet
    barred_values: np.ndarray  # int32
    # For `top_n`.
    heap: np.ndarray  # int32
    selected: np.ndarray  # int32
    ordering: np.ndarray  # float64 a row: its score, less what `variety` has taken off so far
    compared: np.ndarray  # uint8 a row: with how many of the products `above`
    above: ProductsAbove
    shown: NumberSet  # the products on the list
    used: RowMap  # for each exact value, how many items on the list have it

    size = Scalar()
    scored = Scalar()  # how many products have been scored, allowed or not
    has_given = Scalar()
    pin_count = Scalar()
    free = Scalar()  # the places of the list that no pin takes
    barred_count = Scalar()


class Listing(NamedTuple):
    """One list in the making."""

    rules: Rules
    pool: Pool
    users: Users
    unseen_by: int  # the row of the user whose products are left out, or -1


def new_pool(items: int, values: int) -> Pool:
    """A pool for up to so many items and exact values. Pages that no list reaches take no memory."""
    return Pool(
        items=np.empty(items, np.int32),
        scores=np.empty(items),
        closed=new_number_set(items),
        given=new_number_set(items),
        relevance=np.empty(items),
        showings=new_row_map(items),
        pins=np.empty(MAX_PINS, np.int32),
        pin_positions=np.empty(MAX_PINS, np.int64),
        barred=new_number_set(values),
        barred_values=np.empty(values, np.int32),
        heap=np.empty(2 * items, np.int32),  # an item can be a finalist twice
        selected=np.empty(items, np.int32),
        ordering=np.empty(2 * items),
        compared=np.empty(2 * items, np.uint8),
        above=new_products_above(values),
        shown=new_number_set(items),
        used=new_row_map(values),
    )


@inline
def close(pool: Pool, product: int) -> None:
    add_member(pool.closed, product)


@no_alloc_kernel
def is_open(listing: Listing, product: int) -> bool:
    """Whether a product may still enter the pool: it is not scored yet, nor left out for this user."""
    if is_member(listing.pool.closed, product):
        return False
    return listing.unseen_by < 0 or not has_seen(listing.users.tables, listing.unseen_by, product)


@no_alloc_kernel
def _may_show(listing: Listing, item: int) -> bool:
    if listing.pool.has_given and not is_member(listing.pool.given, item):
        return False
    return is_allowed(listing.rules, item)


@no_alloc_kernel
def is_barred(listing: Listing, item: int) -> bool:
    if listing.pool.barred_count:
        stock = listing.rules.stock
        for word in value_words(stock, item):
            if is_member(listing.pool.barred, i64(value_at(stock, word))):
                return True
    return False


@no_alloc_kernel
def is_wanted(listing: Listing, item: int, segment: int) -> bool:
    """Whether the search of a segment looks for this item."""
    if not _may_show(listing, item) or is_barred(listing, item):
        return False
    return is_favoured(listing.rules, item, segment)


@no_alloc_kernel
def is_candidate(listing: Listing, product: int, segment: int, least_boost: float) -> bool:
    """Whether the search of a segment should score this product, if it wants at least some boost."""
    if is_member(listing.pool.closed, product):
        return False
    for place in range(variant_count(listing.rules, product)):
        item = variant_at(listing.rules, product, place)
        if least_boost > -np.inf and boost_of(listing.rules, item) < least_boost:
            continue
        if is_wanted(listing, item, segment):
            return is_open(listing, product)
    return False


@no_alloc_kernel
def begin_list(listing: Listing, n: int, excluded: np.ndarray, unwanted: Unwanted) -> None:
    """Empty the pool for a list of `n` that leaves out some products, and choose its pinned items."""
    rules, pool = listing.rules, listing.pool
    pool.size = 0
    pool.scored = 0
    pool.has_given = 0
    pool.pin_count = 0
    pool.barred_count = 0
    clear_members(pool.closed)
    clear_members(pool.barred)
    for product in excluded:
        close(pool, i64(product))
    close_unwanted(listing.users, unwanted, rules.stock.product, pool.showings, pool.closed)
    for pin in range(len(rules.pin_positions)):
        item = _best_variant(listing, rules.pin_items[rules.pin_bounds[pin] : rules.pin_bounds[pin + 1]])
        if item >= 0:
            close(pool, product_of(rules, item))
            pool.pins[pool.pin_count] = item
            pool.pin_positions[pool.pin_count] = rules.pin_positions[pin]
            pool.pin_count += 1
    pool.free = n - pool.pin_count


@inline
def _best_variant(listing: Listing, items: np.ndarray) -> int:
    """The one of a product's items that a list would show, or -1 if the rules allow none."""
    rules = listing.rules
    best = -1
    best_boost = -np.inf
    for place in range(len(items)):
        item = i64(items[place])
        if _may_show(listing, item) and is_open(listing, product_of(rules, item)):
            boost = boost_of(rules, item)
            if boost > best_boost or (boost == best_boost and wins_tie(rules, item, best)):
                best, best_boost = item, boost
    return best


@inline
def restrict(pool: Pool, items: np.ndarray, relevance: np.ndarray) -> None:
    """Let only these items enter the pool. `relevance` adds to the score of each, unless it is empty."""
    pool.has_given = 1
    clear_members(pool.given)
    for row in range(len(items)):
        add_member(pool.given, i64(items[row]))
        pool.relevance[items[row]] = relevance[row] if len(relevance) else 0.0


@inline
def lift_of(listing: Listing, item: int) -> float:
    """What the boosts and an item's own weight add to its score."""
    lift = boost_of(listing.rules, item)
    if listing.pool.has_given and is_member(listing.pool.given, item):
        lift += listing.pool.relevance[item]
    return lift


@no_alloc_kernel
def add_scored(listing: Listing, product: int, score: float) -> None:
    """Close a product, and put its allowed items into the pool."""
    rules, pool = listing.rules, listing.pool
    close(pool, product)
    for place in range(variant_count(rules, product)):
        item = variant_at(rules, product, place)
        if _may_show(listing, item):
            pool.items[pool.size] = item
            pool.scores[pool.size] = score + lift_of(listing, item)
            pool.size += 1

"""The leaders: the best products in the pool that have no barred value. They tell the search when to stop."""

import numpy as np

from streamrec.jit.compiler import no_alloc_kernel
from streamrec.jit.intrinsics import i64
from streamrec.jit.structs import Scalar, Struct
from streamrec.search.pool import Listing, is_barred
from streamrec.search.rules import product_of

# A score is a near miss if it is no more than so many places below the list's last, and so much lower. The
# wider these are, the longer a source is given to show that it has something better.
_NEAR_PLACES = 40
_NEAR_SCORE = 1.0
_SHORTEST_LIST = 10  # a shorter one is searched as one of this length, so that it is the start of that
LONGEST_LIST = 256  # a longer one has the leaders of this length, and so cannot tell when to stop early


class Leaders(Struct):
    scores: np.ndarray  # float64, descending; minus infinity in an unfilled place
    products: np.ndarray  # int32; -1 in an unfilled place
    # float64 (1,): any score from here up is a near miss too. `variety` lets a list reach down so far.
    reach: np.ndarray
    places = Scalar()  # on the list. There are _NEAR_PLACES more leaders
    read = Scalar()  # how many rows of the pool have competed
    found = Scalar()  # how many products without a barred value those hold


def new_leaders() -> Leaders:
    count = LONGEST_LIST + _NEAR_PLACES
    return Leaders(np.empty(count), np.empty(count, np.int32), np.full(1, np.inf))


@no_alloc_kernel
def clear_leaders(leaders: Leaders, places: int) -> None:
    """Start again from the pool's first row, for a list with so many free places."""
    leaders.places = min(max(places, _SHORTEST_LIST), LONGEST_LIST)
    leaders.read = 0
    leaders.found = 0
    for place in range(leaders.places + _NEAR_PLACES):
        leaders.scores[place] = -np.inf
        leaders.products[place] = -1


@no_alloc_kernel
def lowest_near_miss(leaders: Leaders, listing: Listing) -> float:
    """Let the pool's new products compete. Returns the lowest score that comes near the list."""
    pool, rules = listing.pool, listing.rules
    scores, products = leaders.scores, leaders.products
    last = np.uint64(leaders.places + _NEAR_PLACES - 1)
    one = np.uint64(1)  # unsigned indexes spare numba's test for negative ones
    row = leaders.read
    while row < pool.size:
        product = product_of(rules, pool.items[row])
        best = -np.inf
        while row < pool.size and product_of(rules, pool.items[row]) == product:
            if not is_barred(listing, i64(pool.items[row])):
                best = max(best, pool.scores[row])
            row += 1
        if best > -np.inf:
            leaders.found += 1
        if best > scores[last]:
            place = last
            while place and scores[place - one] < best:
                scores[place] = scores[place - one]
                products[place] = products[place - one]
                place -= one
            scores[place] = best
            products[place] = product
    leaders.read = row
    return min(max(scores[last], scores[leaders.places - 1] - _NEAR_SCORE), leaders.reach[0])

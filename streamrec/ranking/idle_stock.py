"""Products that have stopped selling come last among a product's neighbours, however like it they are.

No date of a last sale is kept. A count of recent days shows any sale of the last three months. Beyond that,
two counts that decay at different rates give the age of the product's sales.
"""

import numpy as np

from streamrec.features.families.popularity import (
    COLUMNS,
    DAYS,
    HALF_LIVES,
    SEASON,
    TOUCHED_DAYS,
    WEEKS,
    Trends,
    sales,
)
from streamrec.features.items import UNDATED
from streamrec.jit.compiler import inline, no_alloc_kernel
from streamrec.jit.intrinsics import f32, halved, log2, prefetch
from streamrec.records import MICROSECONDS_A_DAY

_TRACE = 1e-9  # what is left of one person in a count of recent days, after three months
# The ratio of WEEKS to SEASON halves in so many days.
_RATIO_HALF_LIFE = 1 / (1 / HALF_LIVES[WEEKS] - 1 / HALF_LIVES[SEASON]) / MICROSECONDS_A_DAY

# A product keeps its weight for four idle months, and has about a thousandth of it after six.
_GRACE_DAYS = 120
_DAYS_A_HALVING = 6
_MOST_HALVINGS = 10
# The first catalogue has no dates, so a product of it that never sold may be dead, or may have just come.
# Few products are new at once, so the further such products exceed this share, the likelier it is dead.
_NEW_SHARE = 0.05
_SAMPLE = 256  # items, which tell that share
_AHEAD = 16  # the products whose counts are on their way from memory


@inline
def _halvings(days: float) -> float:
    return f32(min(max(days - _GRACE_DAYS, 0) / _DAYS_A_HALVING, _MOST_HALVINGS))


@inline
def _idleness(trends: Trends, product: int, appeared: int, if_undated: float) -> float:
    """How many times a product's weight is halved."""
    if sales(trends, product, DAYS) + sales(trends, product, TOUCHED_DAYS) > _TRACE:
        return f32(0)
    season = sales(trends, product, SEASON)
    if season > 0:
        return _halvings(_RATIO_HALF_LIFE * log2(season / (sales(trends, product, WEEKS) + f32(_TRACE))))
    log_days = trends.decayed_for / MICROSECONDS_A_DAY
    if appeared == UNDATED:
        return min(_halvings(log_days), f32(if_undated))
    return _halvings(min((trends.clock - appeared) / MICROSECONDS_A_DAY, log_days))


@inline
def _undated_share(appeared: np.ndarray, product_of: np.ndarray) -> float:
    sample = product_of[:: len(product_of) // _SAMPLE + 1]
    undated = 0
    for product in sample:
        if appeared[product] == UNDATED:
            undated += 1
    return undated / len(sample)


@no_alloc_kernel
def demote_idle(
    trends: Trends, appeared: np.ndarray, product_of: np.ndarray, products: np.ndarray, weights: np.ndarray
) -> None:
    """Lower the weights of products that nobody has taken or touched for months. A new one is spared."""
    if_undated = 2 * np.log2(1 + _undated_share(appeared, product_of) / _NEW_SHARE)
    for row in range(len(products)):
        prefetch(trends.counts, COLUMNS * products[min(row + _AHEAD, len(products) - 1)])
        halvings = _idleness(trends, products[row], appeared[products[row]], if_undated)
        if halvings > 0:
            weights[row] *= halved(halvings)

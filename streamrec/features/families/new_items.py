"""The demand that a new item is credited with, until its own record speaks.

An item is new when it comes on sale in a log that is under way, and has not sold in recent months. Its demand
gets a Gamma prior with the mean and the spread of the items that share its values and words. Lists then count
it as selling at least at an optimistic point of that prior. The ranker knows who likes such items, so they
are the ones who see it. The credit shrinks as days pass without the sales that it promised, and fades anyway.
"""

import numpy as np

from streamrec.features.families.batch import ItemBatch
from streamrec.features.families.popularity import (
    DAYS,
    FIRST_TRIES,
    HALF_LIVES,
    HOURS,
    LAUNCH_DAY,
    LIKE_DEMAND,
    LIKE_SPREAD,
    NEW_ITEMS,
    SEASON,
    SOLD_DAYS,
    SOLD_HOURS,
    SOLD_WEEKS,
    TRIED,
    WEEKS,
    Trends,
    sales,
    sales_of,
    total_sales,
)
from streamrec.features.families.words import WORDS, Words, rarity, token_at, token_count
from streamrec.features.items import Items
from streamrec.jit.compiler import inline, kernel
from streamrec.jit.intrinsics import f32, halved
from streamrec.records import MICROSECONDS_A_DAY

_UNSOLD = 0.5  # people in recent months
_NEW_FOR = 60  # days
_FADE_RATE = f32(1 / 20)  # halvings a day
_WINDOW = f32(HALF_LIVES[WEEKS] / MICROSECONDS_A_DAY / np.log(2))  # the days of sales that WEEKS holds
_MOST_COMPARED = 50_000  # items. Of a larger catalogue, an even sample gives the demand
_PRIOR_ITEMS = 2  # a value or word starts with so many items of the shop's usual demand

# A new item starts so many standard deviations above its like. The more are new at once, the less there is to
# give each: it is half where they are this share of the catalogue.
_OPTIMISM = 2.0
_CROWDED = 0.1
_LEAST_SPREAD = f32(0.5)  # of the prior, as a share of its mean


@inline
def _today(trends: Trends) -> float:
    """The days for which the counts have decayed, from 1, so that 0 is no day."""
    return f32(1 + trends.decayed_for / MICROSECONDS_A_DAY)


def launch(trends: Trends, items: Items, words: Words, products: np.ndarray) -> None:
    """Give a prior to those of some products, which have just come on sale, that are new."""
    counts = trends.counts[: trends.item_count]
    products = products[(sales_of(trends, products, SEASON) < _UNSOLD) & (counts[products, LAUNCH_DAY] == 0)]
    if not len(products):
        return
    counts[products, LAUNCH_DAY] = today = _today(trends)
    available = items.available[: len(counts)]
    is_young = (counts[:, LAUNCH_DAY] > 0) & (today - counts[:, LAUNCH_DAY] < 1 / _FADE_RATE)
    settled = np.flatnonzero(available & ~is_young)
    if not len(settled):
        return
    optimism = _OPTIMISM / (1 + np.count_nonzero(available & is_young) / (_CROWDED * len(settled)))
    compared = settled[:: len(settled) // _MOST_COMPARED + 1]
    demands = sales_of(trends, compared, WEEKS).astype(np.float64)
    means, spreads = _like_demand(items, words, compared, demands, products.astype(np.int64))
    counts[products, LIKE_DEMAND] = means
    counts[products, LIKE_SPREAD] = optimism * spreads
    likeliest = products[np.argsort(means + optimism * spreads, kind="stable")][-NEW_ITEMS:]
    trends.new_items[np.arange(trends.launches, trends.launches + len(likeliest)) % NEW_ITEMS] = likeliest
    trends.launches += len(likeliest)


@kernel
def _like_demand(
    items: Items, words: Words, compared: np.ndarray, demands: np.ndarray, products: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the spread of the demand for items like each product. Rare tokens weigh most."""
    sums = np.zeros((WORDS + len(items.attribute), 3))  # a token: its items, their demand, and its square
    for row in range(len(compared)):
        for place in range(token_count(items, words, compared[row])):
            token = token_at(items, words, compared[row], place)
            sums[token, 0] += 1
            sums[token, 1] += demands[row]
            sums[token, 2] += demands[row] ** 2
    usual, usual_square = demands.mean(), (demands**2).mean()
    means, spreads = np.empty(len(products)), np.empty(len(products))
    for row in range(len(products)):
        weights = 1e-6
        mean = weights * usual
        square = weights * usual_square
        for place in range(token_count(items, words, products[row])):
            having, demand, demand_square = sums[token_at(items, words, products[row], place)]
            if having:
                # The token's prior has the shop's ratio of spread to mean, but follows its own level.
                own_mean = (demand + _PRIOR_ITEMS * usual) / (having + _PRIOR_ITEMS)
                prior_square = usual_square * (own_mean / max(usual, 1e-9)) ** 2
                weight = rarity(int(having), len(compared))
                weights += weight
                mean += weight * own_mean
                square += weight * (demand_square + _PRIOR_ITEMS * prior_square) / (having + _PRIOR_ITEMS)
        means[row] = mean / weights
        spreads[row] = np.sqrt(max(square / weights - means[row] ** 2, 0))
    return means, spreads


@inline
def has_new_items(trends: Trends) -> bool:
    if trends.launches == 0:
        return False
    latest = trends.new_items[(trends.launches - 1) % NEW_ITEMS]
    return _today(trends) - trends.counts[latest, LAUNCH_DAY] <= _NEW_FOR


@inline
def credited_demand(trends: Trends, item: int) -> float:
    """The people in recent weeks that an item is credited with. It is 0 unless the item is new."""
    mean = trends.counts[item, LIKE_DEMAND]
    age = _today(trends) - trends.counts[item, LAUNCH_DAY]
    if mean <= 0 or age > _NEW_FOR:
        return f32(0)
    spread = trends.counts[item, LIKE_SPREAD]
    shape = (mean / max(spread, _LEAST_SPREAD * mean)) ** 2
    promised = mean * age / min(_today(trends), _WINDOW)
    borne_out = min((shape + sales(trends, item, WEEKS)) / (shape + promised), f32(1))
    return (mean + spread) * borne_out * halved(age * _FADE_RATE)


@inline
def credit_new_items(trends: Trends, items: np.ndarray, batch: ItemBatch, first: int) -> None:
    """Raise the inputs of POPULARITY, from the column `first` on, to what each new item is credited with."""
    weeks = total_sales(trends, WEEKS) + 1e-9
    for row in range(len(items)):
        credit = credited_demand(trends, items[row])
        if credit > 0:
            inputs = batch.inputs[row, first:]
            for column, count in (
                (SOLD_HOURS, HOURS),
                (SOLD_DAYS, DAYS),
                (SOLD_WEEKS, WEEKS),
                (FIRST_TRIES, TRIED),
            ):
                inputs[column] = max(inputs[column], credit * total_sales(trends, count) / weeks)

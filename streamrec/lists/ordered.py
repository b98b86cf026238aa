"""Lists whose scores are known without the ranker: `trending`, `newest`, and those of `related`.

They fill the same pool under the same rules as personal lists, but need no search. Their products are read in
the order of their scores, until nothing further down can enter the list.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from streamrec.arguments import NO_LIMIT
from streamrec.features.families import popularity
from streamrec.features.items import UNDATED
from streamrec.features.users import GUEST, Users
from streamrec.jit.compiler import no_alloc_kernel
from streamrec.lists.listing import Asked, Shop, excluded_by, ranking_of
from streamrec.lists.visits import user_number, visit_of
from streamrec.ranking.arrays import distinct, highest
from streamrec.ranking.scoring.query import NO_ITEMS, seen_by
from streamrec.records import MICROSECONDS_A_DAY
from streamrec.results import Ranking
from streamrec.search.pool import Listing, Pool, add_scored, begin_list, is_open
from streamrec.search.rules import Rules, RuleSet, boost_of
from streamrec.search.top_n import place_pins, select_best, settle
from streamrec.search.unwanted import Unwanted

_FIRST_BATCH = 128  # products
_GROWTH = 8  # of each further batch
_SPANS = {"hours": popularity.HOURS, "days": popularity.DAYS, "weeks": popularity.WEEKS}
_LEAST_SALES = 1e-30  # so that an unsold product has a logarithm
# For a user, the arrivals of the latest month are ordered by how well they suit, less a little for their age.
_MOST_NEW = 256
_NEW_FOR = 30 * MICROSECONDS_A_DAY
_AGEING = 14 * MICROSECONDS_A_DAY  # in which such a product loses 1 in score

Scorer = Callable[[np.ndarray], np.ndarray]  # from products to the logarithms of their weights, as float64


class ProductBatch(NamedTuple):
    products: np.ndarray  # int32; an earlier batch may have had some of them
    scores: np.ndarray  # float64
    bound: float  # no product that is in neither this batch nor an earlier one scores above this


def ordered_list(
    shop: Shop,
    asked: Asked,
    score: Scorer,
    batches: Iterable[ProductBatch],
    hidden: np.ndarray = NO_ITEMS,
    guest: bool = False,
) -> Ranking:
    """The best items under a request's rules, without the `hidden` products. Those in no batch come last."""
    catalogue, pool = shop.ranker.catalogue, shop.tools.searcher.space().pool
    visit, limit = visit_of(shop.ranker, shop.settings.events, asked), asked["max_shown"] or NO_LIMIT
    rule_set = shop.tools.rules.read(asked, asked["n"], visit.time)
    rules, n = rule_set.rules, min(asked["n"], len(catalogue))
    excluded = excluded_by(shop, asked, visit, hidden)
    users, row = shop.ranker.histories.users_of(visit.user)
    unwanted = Unwanted(row, limit.times, visit.time - limit.span)
    unseen_by = row if asked["exclude_seen"] else GUEST
    items, figures = np.empty(n, np.int32), np.empty((2, n))
    length = 0
    for number, batch in enumerate(_under_rules(shop, rule_set, score, batches)):
        length = _extend_list(
            rules, pool, users, unseen_by, unwanted, excluded, number == 0, batch, items, figures
        )
        if length >= 0:
            break
    scores, boosts = figures[:, :length]
    if pool.pin_count:
        scores = np.where(np.isnan(scores), score(rules.stock.product[items[:length]]) + boosts, scores)
    return ranking_of(
        shop,
        asked,
        items[:length].tolist(),
        scores.tolist(),
        [0.0] * length,
        [0.0] * length,
        guest,
        pool.scored,
    )


def _under_rules(
    shop: Shop, rule_set: RuleSet, score: Scorer, batches: Iterable[ProductBatch]
) -> Iterator[ProductBatch]:
    """The batches with boosts added to their bounds, and then all other products.

    A condition that few items meet is quicker to look up than to read further batches for.
    """
    product_of, ceilings = rule_set.rules.stock.product, rule_set.rules.ceilings.tolist()
    ceiling = ceilings[0]
    for number, batch in enumerate(batches):
        yield batch._replace(bound=batch.bound + ceiling) if ceiling else batch
        if number > 0:
            continue
        *favoured, allowed = shop.tools.searcher.postings.of_segments(rule_set)
        if allowed is not None:
            yield ProductBatch(product_of[allowed], score(product_of[allowed]), -np.inf)
        for segment, items in enumerate(favoured):
            if items is not None:
                ceiling -= ceilings[segment] - ceilings[segment + 1]
                yield ProductBatch(product_of[items], score(product_of[items]), batch.bound + ceiling)
    products = np.arange(len(shop.ranker.catalogue), dtype=np.int32)
    yield ProductBatch(products, score(products), -np.inf)


@no_alloc_kernel
def _extend_list(
    rules: Rules,
    pool: Pool,
    users: Users,
    unseen_by: int,
    unwanted: Unwanted,
    excluded: np.ndarray,
    is_first: bool,
    batch: ProductBatch,
    items: np.ndarray,
    figures: np.ndarray,
) -> int:
    """Add a batch to the pool. If that settles the list, write it and return its length; otherwise -1.

    `figures` gets a row of scores and a row of boosts. The scores of pinned items are left to the caller.
    The listing is made here, since numba would take a tenth of a list's time to type one from Python.
    """
    listing = Listing(rules, pool, users, unseen_by)
    if is_first:
        begin_list(listing, len(items), excluded, unwanted)
    for row in range(len(batch.products)):
        if is_open(listing, np.int64(batch.products[row])):
            add_scored(listing, np.int64(batch.products[row]), batch.scores[row])
            pool.scored += 1
    if batch.bound > -np.inf:
        if not settle(listing, batch.bound):
            return -1
        count = pool.free
    else:
        count = select_best(
            listing, pool.items[: pool.size], pool.scores[: pool.size], pool.free, True, np.inf
        )
    length = place_pins(pool, count, pool.size)
    for place in range(length):
        row = pool.selected[place]
        is_pinned = row >= pool.size
        items[place] = pool.pins[row - pool.size] if is_pinned else pool.items[row]
        figures[0, place] = np.nan if is_pinned else pool.ordering[row]
        figures[1, place] = boost_of(rules, np.int64(items[place]))
    return length


def in_order(products: np.ndarray, score: Scorer) -> Iterator[ProductBatch]:
    """Ever larger batches of products whose scores descend."""
    start, end = 0, _FIRST_BATCH
    while start < len(products):
        scores = score(products[start:end])
        yield ProductBatch(products[start:end], scores, float(scores[-1]))
        start, end = end, _GROWTH * end


def by_score(products: np.ndarray, scores: np.ndarray) -> Iterator[ProductBatch]:
    """Ever larger batches of products, the highest scores first."""
    start, end = 0, _FIRST_BATCH
    while start < len(products):
        rows = highest(scores, end)[start:]
        yield ProductBatch(products[rows], scores[rows], float(scores[rows[-1]]))
        start, end = end, _GROWTH * end


def trending(shop: Shop, asked: Asked) -> Ranking:
    trends, span = shop.ranker.model.trends, _SPANS[asked["over"]]

    def score(products: np.ndarray) -> np.ndarray:
        # What has not sold of late follows in the order of its earlier sales.
        lately = popularity.sales_of(trends, products, span).astype(float)
        earlier = popularity.sales_of(trends, products, popularity.SEASON)
        return np.log(lately + 1e-6 * earlier + _LEAST_SALES)

    # The best sellers as they were last sorted, and all that has sold since.
    since = np.arange(max(trends.sorted_at_event, trends.event_count - popularity.RING), trends.event_count)
    selling = distinct(trends.best_sellers[: trends.best_seller_count], trends.ring[since % popularity.RING])
    return ordered_list(shop, asked, score, by_score(selling, score(selling)))


def newest(shop: Shop, asked: Asked) -> Ranking:
    order, places = shop.tools.searcher.arrivals.current()
    user = user_number(shop.ranker, asked["user"])
    # The scores of the first few places. They stay above those of all later ones.
    leading = np.zeros(0) if user == GUEST else _suitability(shop, user, order)
    leading -= np.log1p(len(leading))

    def score(products: np.ndarray) -> np.ndarray:
        own = places[products]
        scores = -np.log1p(own)
        is_leading = own < len(leading)
        scores[is_leading] = leading[own[is_leading]]
        return scores

    def batches() -> Iterator[ProductBatch]:
        if len(leading):
            yield ProductBatch(order[: len(leading)], leading, -np.log1p(len(leading)))
        yield from in_order(order[len(leading) :], score)

    return ordered_list(shop, asked, score, batches(), guest=asked["user"] is not None and user == GUEST)


def _suitability(shop: Shop, user: int, order: np.ndarray) -> np.ndarray:
    """A positive score for each of the first products in the order of arrival, as far as they are new."""
    times = shop.ranker.catalogue.appeared[order[:_MOST_NEW]]
    times = times[times != UNDATED]
    ages = times[:1] - times
    ages = ages[ages <= _NEW_FOR]
    if not len(ages):
        return np.zeros(0)
    products = order[: len(ages)]
    liking = own_liking(shop, user, products)
    liking[seen_by(*shop.ranker.histories.users_of(user), products)] = 0  # it is not new to them
    return liking + 1 + (_NEW_FOR - ages) / _AGEING


def own_liking(shop: Shop, user: int, products: np.ndarray) -> np.ndarray:
    """How much higher a user scores each product than a guest does, above the least of those gains."""
    shop.latest.clear()  # the workspace is prepared for other visits now
    now = shop.ranker.now(user)
    gains = shop.ranker.query(user, now).score(products) - shop.ranker.query(GUEST, now).score(products)
    return gains - gains.min(initial=np.inf)

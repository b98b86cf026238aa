"""Filling the pool with the best allowed items: by a scan, or by the sources in turn and then MCTS."""

import numpy as np

from streamrec.features.families.new_items import has_new_items
from streamrec.jit.compiler import no_alloc_kernel
from streamrec.jit.intrinsics import i64
from streamrec.jit.structs import Struct
from streamrec.ranking.scoring.score import BATCH
from streamrec.ranking.token_index import ProductsByToken
from streamrec.search.clock import nanoseconds
from streamrec.search.estimate import fit_guide
from streamrec.search.expansion import TreeSearch, begin_tree
from streamrec.search.guided import back_up, roll_out
from streamrec.search.leaders import LONGEST_LIST, clear_leaders, lowest_near_miss
from streamrec.search.partial import EXHAUSTED
from streamrec.search.plan import PUBLISHED
from streamrec.search.pool import close, is_candidate, is_open, is_wanted
from streamrec.search.rules import product_of
from streamrec.search.sources import (
    FURTHER,
    LEADER_COVISITS,
    NEW_PRODUCTS,
    OWN_SOURCES,
    QUOTAS,
    SEEDS,
    SOURCES,
    STEP,
    fill_later_queue,
    is_worth_drawing,
)
from streamrec.search.space import Search, score_batch
from streamrec.search.start_nodes import choose_start_nodes
from streamrec.search.summaries import NodeSummaries, Pruning
from streamrec.search.top_n import select_best, settle
from streamrec.search.tree import Tree
from streamrec.search.uct import search_as_published

_LAST_SEEDS = 16  # of a source, whose best score is its first outlook
_SOURCES_SHARE = 0.6  # the most of a segment's budget that they take, so that MCTS has its turn
_FIRST_ROUND = 32  # the items of MCTS's first round. Later rounds double, up to a batch
_VARIETY_MARGIN = 0.4  # how far below the last score of a varied list the search still looks


class SegmentIndex(Struct):
    """What the indexes know of one segment of the rules."""

    is_listed: bool  # whether it holds so few items that `items` has them all
    items: np.ndarray  # int32
    product_count: int  # of those items
    pruning: Pruning


class SearchIndexes(Struct):
    """What a search needs beyond its seeds, for one set of rules. Threads share it."""

    tree: Tree
    summaries: NodeSummaries
    tokens: ProductsByToken
    segments: tuple[SegmentIndex, ...]


@no_alloc_kernel
def _draw(
    search: Search, products: np.ndarray, cursor: int, most: int, segment: int, least_boost: float
) -> tuple[int, float]:
    """Score the next `most` candidates among some products. Returns the new cursor, and the highest score."""
    batch = search.space.batch
    count = 0
    while cursor < len(products) and count < most:
        product = i64(products[cursor])
        cursor += 1
        if is_candidate(search.listing, product, segment, least_boost):
            close(search.space.pool, product)
            batch[count] = product
            count += 1
    return cursor, score_batch(search, count)


@no_alloc_kernel
def scan(search: Search, items: np.ndarray, segment: int) -> None:
    """Score the product of every wanted one of some items."""
    listing, batch = search.listing, search.space.batch
    count = 0
    for row in range(len(items)):
        item = i64(items[row])
        product = product_of(listing.rules, item)
        if is_wanted(listing, item, segment) and is_open(listing, product):
            close(listing.pool, product)
            batch[count] = product
            count += 1
        if count == BATCH:
            score_batch(search, count)
            count = 0
    score_batch(search, count)


@no_alloc_kernel
def find(search: Search, indexes: SearchIndexes) -> None:
    """Add to the seeds in the pool until it holds the best list, under its caps too.

    Under caps, the best products may all be alike. So the search is repeated, barred each time from the
    values that the settled part of the list has used up. Each time gets half of the spare budget. The budget
    for `n` products is held back, to fill the list one by one.
    """
    space, listing, pool, plan = search.space, search.listing, search.space.pool, search.plan
    space.deadline = nanoseconds(space.timespec) + plan.nanoseconds if plan.nanoseconds else 0
    if not space.guide.is_fitted:
        _judge_seeds(search)
    if len(listing.rules.caps) == 0 or plan.budget >= space.model.trends.item_count:
        _search_deep_enough(search, indexes, plan.budget)
        return
    is_settled = settle(listing, np.inf)
    while not is_settled:
        scored, barred = pool.scored, pool.barred_count
        spare = max(plan.budget - scored - plan.n, 0)
        _search_deep_enough(search, indexes, min(scored + spare // 2 + 1, plan.budget))
        is_settled = settle(listing, lowest_near_miss(space.leaders, listing) if spare > plan.n else -np.inf)
        if pool.scored == scored and pool.barred_count == barred:
            return


@no_alloc_kernel
def _judge_seeds(search: Search) -> None:
    """Work out from the seeds what MCTS and each source promise."""
    space, seeds, queues = search.space, search.space.seeds, search.space.queues
    products, scores = seeds.products[: seeds.count], seeds.scores[: seeds.count]
    fit_guide(space.guide, space.model, space.workspace.values, products, scores, seeds.is_unseen)
    best_new = -np.inf
    for source in range(SOURCES):
        last = queues.seed_bounds[source + 1]
        outlook = -np.inf
        for row in range(max(last - _LAST_SEEDS, queues.seed_bounds[source]), last):
            # What the user has had says nothing of a source's new products.
            if seeds.is_unseen[row] or source in OWN_SOURCES:
                outlook = max(outlook, scores[row])
        if source == NEW_PRODUCTS:  # no other source knows them, so they are always tried
            outlook = np.inf if has_new_items(space.model.trends) else -np.inf
        elif QUOTAS[source, SEEDS] == 0:  # it is tried if one before it still brings good new products
            outlook = best_new
        elif source not in OWN_SOURCES:
            best_new = max(best_new, outlook)
        queues.first_outlooks[source] = outlook


@no_alloc_kernel
def _search_deep_enough(search: Search, indexes: SearchIndexes, budget: int) -> None:
    """Search for the best scores. If `variety` then takes the list further down, search again for those."""
    listing, pool, leaders = search.listing, search.space.pool, search.space.leaders
    leaders.reach[0] = np.inf
    _search_segments(search, indexes, budget)
    if listing.rules.variety.strength == 0 or pool.free == 0:
        return
    count = select_best(listing, pool.items[: pool.size], pool.scores[: pool.size], pool.free, True, np.inf)
    if count < pool.free:
        return
    reach = pool.ordering[pool.selected[count - 1]] - _VARIETY_MARGIN
    if reach < lowest_near_miss(leaders, listing):
        leaders.reach[0] = reach
        _search_segments(search, indexes, budget)


@no_alloc_kernel
def _search_segments(search: Search, indexes: SearchIndexes, budget: int) -> None:
    """Search each segment in turn, with an even share of what is left of the budget."""
    space, pool = search.space, search.space.pool
    clear_leaders(space.leaders, pool.free)
    best_outlook = space.guide.best_unscored_estimate[0]
    for outlook in space.queues.first_outlooks:
        best_outlook = max(best_outlook, outlook)
    count = len(search.listing.rules.ceilings)
    for segment in range(count):
        index = indexes.segments[segment]
        share = (budget - pool.scored) // (count - segment)
        end = pool.scored + share
        if not is_worth_drawing(search, best_outlook, segment, end):
            continue
        run = TreeSearch(search, indexes.tree, indexes.summaries, index.pruning, segment)
        if search.plan.method == PUBLISHED:
            search_as_published(run, end)
        elif index.is_listed and index.product_count <= share:
            scan(search, index.items, segment)
        else:
            _draw_from_sources(search, indexes.tokens, segment, pool.scored + i64(share * _SOURCES_SHARE))
            _search_tree(run, end)


@no_alloc_kernel
def _draw_from_sources(search: Search, tokens: ProductsByToken, segment: int, budget: int) -> None:
    """Go round the sources. Each gives a step of candidates, whose best score is then its outlook."""
    space, queues = search.space, search.space.queues
    for source in range(SOURCES):
        queues.cursors[source] = 0
        queues.drawn[source] = 0
        queues.outlooks[source] = queues.first_outlooks[source]
        if source in OWN_SOURCES and search.listing.unseen_by >= 0:
            queues.drawn[source] = QUOTAS[source, FURTHER]  # all of its products are left out
    queues.lengths[LEADER_COVISITS] = -1  # the leaders have changed since the last segment or list
    is_drawing = True
    while is_drawing:
        is_drawing = False
        for source in range(SOURCES):
            is_empty = queues.cursors[source] == queues.lengths[source]
            if is_empty or queues.drawn[source] >= QUOTAS[source, FURTHER]:
                continue
            if not is_worth_drawing(search, queues.outlooks[source], segment, budget):
                continue
            step = min(QUOTAS[source, STEP], budget - space.pool.scored)
            products = queues.products[source, : fill_later_queue(search, source, tokens)]
            least_boost = _least_boost(search, queues.outlooks[source])
            cursor, best = _draw(search, products, queues.cursors[source], step, segment, least_boost)
            queues.cursors[source] = cursor
            queues.drawn[source] += step
            queues.outlooks[source] = best
            is_drawing = True


@no_alloc_kernel
def _least_boost(search: Search, outlook: float) -> float:
    """The boost that a source's next candidate needs to come near the list, under a boost by a column."""
    doubt = search.listing.rules.doubt
    if doubt == -np.inf or not search.plan.stops_early or search.space.pool.free > LONGEST_LIST:
        return -np.inf
    return lowest_near_miss(search.space.leaders, search.listing) - outlook + doubt


@no_alloc_kernel
def _search_tree(run: TreeSearch, budget: int) -> None:
    """The guided MCTS, in rounds. Its outlook is the guide's estimate, and later a round's best score."""
    search, space = run.search, run.search.space
    rules = search.listing.rules
    overrated = max(rules.ceilings[run.segment] - rules.usual_ceiling, 0.0)
    outlook = space.guide.best_unscored_estimate[0] - overrated
    if not is_worth_drawing(search, outlook, run.segment, budget):
        return
    begin_tree(run)
    choose_start_nodes(run)
    size = _FIRST_ROUND
    while space.partial.bound[0] > EXHAUSTED and is_worth_drawing(search, outlook, run.segment, budget):
        count = roll_out(run, min(size, budget - space.pool.scored))
        outlook = score_batch(search, count) - overrated
        back_up(space.partial, space.batch_scores[:count])
        size = min(2 * size, BATCH)

"""The seeds: the first candidates of each source, which are scored for a visit whatever its rules.

The best of them form the visit's shortlist. An item's probability, and what the forests make of it, are
measured against that shortlist. So an item has the same score in every list of one visit, however it was
found.
"""

import math

import numpy as np

from streamrec.features.families.evidence import has_seen
from streamrec.features.tables.number_set import add_member, clear_members, is_member
from streamrec.features.users import Users
from streamrec.jit.compiler import inline, no_alloc_kernel
from streamrec.jit.intrinsics import i64
from streamrec.ranking.scoring.score import Visit, prepare_visit, score_items
from streamrec.ranking.shortlists import BEST
from streamrec.search.plan import GUIDED, MOST_SEEDS
from streamrec.search.pool import add_scored, is_open
from streamrec.search.sources import QUOTAS, SEEDS, SOURCES, fill_queue
from streamrec.search.space import Search, SearchSpace, Seeds


@no_alloc_kernel
def score_seeds(space: SearchSpace, users: Users, visit: Visit) -> None:
    """Prepare the workspace for a visit, and score its seeds."""
    model, seeds, queues = space.model, space.seeds, space.queues
    prepare_visit(model, users, space.workspace, visit)
    space.guide.is_fitted = 0
    seeds.count = 0
    clear_members(seeds.chosen)
    is_small = model.trends.item_count <= MOST_SEEDS
    if is_small:
        for product in range(model.trends.item_count):
            _choose(space, product)
    queues.seed_bounds[0] = seeds.count
    for source in range(SOURCES):
        queues.lengths[source] = -1
        end = min(seeds.count + QUOTAS[source, SEEDS], MOST_SEEDS)
        if seeds.count < end and not is_small:
            for product in queues.products[source, : fill_queue(space, users, source)]:
                _choose(space, i64(product))
                if seeds.count == end:
                    break
        queues.seed_bounds[source + 1] = seeds.count
    count = seeds.count
    score_items(model, users, space.workspace, seeds.products[:count], seeds.scores[:count])
    seeds.value_count = space.workspace.values.count

    for row in range(count):
        product = i64(seeds.products[row])
        seeds.is_unseen[row] = visit.user < 0 or not has_seen(users.tables, visit.user, product)
    _choose_shortlist(seeds)


@inline
def _choose(space: SearchSpace, product: int) -> None:
    seeds = space.seeds
    if space.model.items.available[product] and not is_member(seeds.chosen, product):
        add_member(seeds.chosen, product)
        seeds.products[seeds.count] = product
        seeds.count += 1


@no_alloc_kernel
def _choose_shortlist(seeds: Seeds) -> None:
    """List the best seeds and the best unseen ones, and sum their scores.

    Counting each seed's betters is vector code, and quicker at this size than a sort.
    """
    scores, is_unseen = seeds.scores[: seeds.count], seeds.is_unseen[: seeds.count]
    highest = -np.inf
    for score in scores:
        highest = max(highest, score)
    seeds.shortlist_size = 0
    total = 0.0
    for row in range(len(scores)):
        betters = unseen_betters = np.int32(0)
        for other in range(len(scores)):
            is_better = (scores[other] > scores[row]) | ((scores[other] == scores[row]) & (other < row))
            betters = np.int32(betters + is_better)
            unseen_betters = np.int32(unseen_betters + (is_better & is_unseen[other]))
        if betters < BEST or (is_unseen[row] and unseen_betters < BEST):
            seeds.shortlist[seeds.shortlist_size] = seeds.products[row]
            seeds.shortlist_scores[seeds.shortlist_size] = scores[row]
            seeds.shortlist_size += 1
            total += math.exp(scores[row] - highest)
    seeds.log_total[0] = highest + math.log(total) if total > 0 else 0.0


@no_alloc_kernel
def add_seeds(search: Search) -> None:
    """Put those seeds into the pool that the plan has budget for and the rules allow."""
    listing, seeds, pool = search.listing, search.space.seeds, search.space.pool
    for row in range(min(seeds.count, search.plan.seeds)):
        product = i64(seeds.products[row])
        size = pool.size
        if is_open(listing, product):
            add_scored(listing, product, np.float64(seeds.scores[row]))
        # A scan counts only what it would have scored without the seeds.
        if pool.size > size or search.plan.method == GUIDED:
            pool.scored += 1

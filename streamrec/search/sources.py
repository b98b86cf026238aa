"""The sources of candidates, in the order in which they are asked, with their quotas; and when to stop.

To add a source, give it a number, a row of `QUOTAS`, and a branch in `fill_queue` that lists its products.
"""

import numpy as np

from streamrec.features.families.traits import table_of
from streamrec.features.users import ITEMS, TOUCHED, Users, trait_count
from streamrec.jit.compiler import no_alloc_kernel
from streamrec.ranking.token_index import ProductsByToken
from streamrec.search.clock import is_past
from streamrec.search.leaders import LONGEST_LIST, lowest_near_miss
from streamrec.search.nominations import (
    add_targets,
    grade_targets,
    list_best_sellers,
    nominate_covisits,
    nominate_history,
    nominate_look_alikes,
    nominate_new_items,
    nominate_suited_sellers,
    sort_nominees,
)
from streamrec.search.space import Search, SearchSpace

(
    TOUCHED_ITEMS,  # what the user has viewed or put into the cart
    TAKEN_ITEMS,  # what they have taken with a goal event
    PEERS,  # what users with the same attributes take
    CART_COVISITS,  # what others took with the items in the cart
    RECENT_COVISITS,  # what others took with the user's latest items
    SUITED_SELLERS,  # the best sellers that are most like the visit
    BEST_SELLERS,  # the best sellers, whoever asks
    LOOK_ALIKES,  # what shares rare words with the cart and the latest items, sold or not
    LEADER_COVISITS,  # what others took with the best products found so far
    NEW_PRODUCTS,  # what has lately come on sale
) = range(10)

# A source first gives its SEEDS, whatever the rules. In each segment of the rules it may then give up to
# FURTHER allowed candidates, a STEP at a time. What is left of the budget goes to MCTS.
SEEDS, STEP, FURTHER = range(3)
QUOTAS = np.array(
    [
        (32, 32, 256),  # TOUCHED_ITEMS
        (56, 32, 512),  # TAKEN_ITEMS
        (16, 32, 128),  # PEERS
        (64, 64, 512),  # CART_COVISITS
        (32, 32, 512),  # RECENT_COVISITS
        (40, 32, 512),  # SUITED_SELLERS
        (16, 32, 512),  # BEST_SELLERS
        (0, 48, 192),  # LOOK_ALIKES
        (0, 48, 256),  # LEADER_COVISITS
        (0, 64, 512),  # NEW_PRODUCTS
    ]
)
SOURCES = len(QUOTAS)
OWN_SOURCES = (TOUCHED_ITEMS, TAKEN_ITEMS)  # those of the user's own products

# The co-visits that a source reads. A best seller has 3,072, which take as long to read as 30 items to score.
_MOST_PAIRS = 6000
_MOST_CART_PAIRS = 20_000
_BEST_LEADERS = 20  # whose co-visits are pooled
_RECENT_FADE = 0.8  # what each of a user's latest items weighs, against the one after it


@no_alloc_kernel
def is_worth_drawing(search: Search, outlook: float, segment: int, budget: int) -> bool:
    """The one rule for stopping, for each source and for MCTS.

    The outlook is the best score that it has given of late. Draw more from it while budget and time are left,
    and that score, with the boosts that may add to it, comes near the list.
    """
    space = search.space
    if space.pool.scored >= budget:
        return False
    near_miss = lowest_near_miss(space.leaders, search.listing)
    is_full = space.leaders.found >= space.pool.free
    if is_full and is_past(space.deadline, space.timespec):
        return False
    if not search.plan.stops_early or space.pool.free > LONGEST_LIST:
        return True
    return outlook + search.listing.rules.ceilings[segment] >= near_miss


@no_alloc_kernel
def fill_queue(space: SearchSpace, users: Users, source: int) -> int:
    """List a source's products in `queues.products`, unless the visit has done so. Returns how many."""
    model, visit, queues, nominations = space.model, space.workspace.visit, space.queues, space.nominations
    if queues.lengths[source] >= 0:
        return queues.lengths[source]
    if source in OWN_SOURCES:
        if visit.user >= 0 and model.recipe.personal:
            kind = ITEMS if source == TAKEN_ITEMS else TOUCHED
            nominate_history(nominations, users, visit.user, kind, visit.time)
    elif source == PEERS:
        for place in range(trait_count(users, visit.user)):
            add_targets(nominations, model.traits, table_of(users, visit.user, place), 1.0)
        grade_targets(nominations)
    elif source == CART_COVISITS:
        nominate_covisits(nominations, model, visit.cart[: visit.cart_size], 1.0, _MOST_CART_PAIRS)
    elif source == RECENT_COVISITS:
        recent = visit.recent[: space.workspace.covisits.source_count]
        nominate_covisits(nominations, model, recent, _RECENT_FADE, _MOST_PAIRS)
    elif source == SUITED_SELLERS:
        nominate_suited_sellers(nominations, model, space.workspace.vectors.blends)

    out = queues.products[source]
    if source == BEST_SELLERS:
        queues.lengths[source] = list_best_sellers(nominations, model, out)
    else:
        queues.lengths[source] = sort_nominees(nominations, out)
    return queues.lengths[source]


@no_alloc_kernel
def fill_later_queue(search: Search, source: int, tokens: ProductsByToken) -> int:
    """`fill_queue` once the seeds are scored. It also knows the sources that need an index or the pool."""
    space = search.space
    if space.queues.lengths[source] < 0:
        if source == LOOK_ALIKES:
            nominate_look_alikes(space.nominations, tokens, space.model, space.workspace.visit)
        elif source == NEW_PRODUCTS:
            nominate_new_items(space.nominations, space.model, space.workspace.visit)
        elif source == LEADER_COVISITS:
            nominate_covisits(
                space.nominations, space.model, space.leaders.products[:_BEST_LEADERS], 1.0, _MOST_PAIRS
            )
    return fill_queue(space, search.listing.users, source)

"""The last step of a personal list: the forests judge the best items, and the list is chosen from those."""

import numpy as np

from streamrec.arguments import MAX_PINS
from streamrec.features.users import Users
from streamrec.jit.compiler import inline, no_alloc_kernel
from streamrec.jit.intrinsics import i64
from streamrec.jit.structs import Scalar, Struct
from streamrec.ranking.scoring.score import BATCH, score_items
from streamrec.ranking.shortlists import BEST, FEATURE_INPUTS, FEATURES, FIRST_INPUT, NORMALISED_SCORE, RANK
from streamrec.reranking.reranker import (
    FOREST,
    RISK,
    SPREAD,
    JudgingSpace,
    PackedForests,
    judge_row,
    new_judging_space,
)
from streamrec.search.pool import lift_of
from streamrec.search.rules import product_of
from streamrec.search.space import Search, SearchSpace
from streamrec.search.top_n import place_pins, select_best

# An item's figures are the forests' verdict, and then these. Its score is the ranker's, plus the forest's
# part, the risk's and the boosts', less any penalty of `variety`. LOG_SHARE is the ranker's score, less
# the log-sum-exp of the shortlist.
SCORE, BOOST, LOG_SHARE, FIGURES = range(SPREAD + 1, SPREAD + 5)


class Finalists(Struct):
    """One thread's scratch. Its rows are the best list under any caps, the best items, and the pins."""

    items: np.ndarray  # int32
    scores: np.ndarray  # float64
    figures: np.ndarray  # float64 (rows, FIGURES)
    features: np.ndarray  # float32 (2 * BEST, len(FEATURES)): those of a shortlist
    judging: JudgingSpace
    count = Scalar()


def new_finalists(items: int) -> Finalists:
    """For a catalogue of up to so many items. Pages that no list reaches take no memory."""
    rows = 2 * items + MAX_PINS + 1
    features = np.empty((2 * BEST, len(FEATURES)), np.float32)
    return Finalists(
        np.empty(rows, np.int32), np.empty(rows), np.empty((rows, FIGURES)), features, new_judging_space()
    )


@no_alloc_kernel
def choose_list(search: Search, finalists: Finalists, forests: PackedForests) -> int:
    """Write the list to `pool.selected`, as rows of the finalists. Returns its length."""
    listing, pool = search.listing, search.space.pool
    finalists.count = 0
    if listing.rules.variety.strength > 0:  # with some to spare, for the forests to choose from
        _add_best(search, finalists, max(pool.free, min(2 * pool.free, search.plan.finalists)), True)
    elif len(listing.rules.caps):
        _add_best(search, finalists, pool.free, True)
    capped = min(finalists.count, pool.free)
    _add_best(search, finalists, max(pool.free, search.plan.finalists), False)
    unpinned = finalists.count
    for pin in range(pool.pin_count):
        finalists.items[finalists.count] = pool.pins[pin]
        finalists.count += 1
    for first in range(0, finalists.count, BATCH):
        _judge(search, finalists, forests, first, min(BATCH, finalists.count - first))

    length = select_best(
        listing, finalists.items[:unpinned], finalists.scores[:unpinned], pool.free, True, np.inf
    )
    if length < capped:  # under several caps, the forest's favourites can block each other
        length = select_best(
            listing, finalists.items[:capped], finalists.scores[:capped], pool.free, False, np.inf
        )
    for row in pool.selected[:length]:
        finalists.figures[row, SCORE] = pool.ordering[row]
    return place_pins(pool, length, unpinned)


@no_alloc_kernel
def _add_best(search: Search, finalists: Finalists, most: int, is_mixed: bool) -> None:
    pool = search.space.pool
    count = select_best(
        search.listing, pool.items[: pool.size], pool.scores[: pool.size], most, is_mixed, np.inf
    )
    for place in range(count):
        finalists.items[finalists.count] = pool.items[pool.selected[place]]
        finalists.count += 1


@inline
def _judge(search: Search, finalists: Finalists, forests: PackedForests, first: int, count: int) -> None:
    """Fill the figures of a batch of finalists.

    They are scored once more for their inputs, which is quicker than to keep the inputs of every candidate.
    """
    space, rules = search.space, search.listing.rules
    products, scores, features = space.batch[:count], space.batch_scores[:count], finalists.judging.features
    for row in range(count):
        products[row] = product_of(rules, finalists.items[first + row])
    score_items(space.model, search.listing.users, space.workspace, products, scores)
    for row in range(count):
        _describe(space, row, features)
        figures = finalists.figures[first + row]
        judge_row(forests, finalists.judging, i64(products[row]), figures)
        figures[LOG_SHARE] = features[NORMALISED_SCORE]
        figures[BOOST] = lift_of(search.listing, i64(finalists.items[first + row]))
        figures[SCORE] = scores[row] + figures[FOREST] + figures[RISK] + figures[BOOST]
        finalists.scores[first + row] = figures[SCORE]


@no_alloc_kernel
def _describe(space: SearchSpace, row: int, features: np.ndarray) -> None:
    """Write the FEATURES of a row of the batch that was just scored."""
    seeds, score, inputs = space.seeds, space.batch_scores[row], space.workspace.batch.inputs[row]
    betters = 0
    for other in seeds.shortlist_scores[: seeds.shortlist_size]:
        if other > score:
            betters += 1
    features[NORMALISED_SCORE] = score - seeds.log_total[0]
    features[RANK] = betters
    for column in range(len(FEATURE_INPUTS)):
        features[FIRST_INPUT + column] = inputs[np.uint64(FEATURE_INPUTS[column])]


@inline
def describe_shortlist(space: SearchSpace, users: Users, finalists: Finalists) -> None:
    """Write the features of the visit's shortlist, which fits into one batch."""
    size = space.seeds.shortlist_size
    score_items(space.model, users, space.workspace, space.seeds.shortlist[:size], space.batch_scores[:size])
    for row in range(size):
        _describe(space, row, finalists.features[row])

"""What a thread needs to search: the model, the ranker's workspace, and the search's own scratch."""

from typing import NamedTuple

import numpy as np

from streamrec.features.tables.number_set import NumberSet, new_number_set
from streamrec.jit.compiler import no_alloc_kernel
from streamrec.jit.intrinsics import i64
from streamrec.jit.structs import Scalar, Struct
from streamrec.ranking.model import Model
from streamrec.ranking.scoring.score import score_items
from streamrec.ranking.workspace import Workspace
from streamrec.search.estimate import Guide
from streamrec.search.leaders import Leaders
from streamrec.search.nominations import Nominations
from streamrec.search.partial import PartialTree
from streamrec.search.plan import MOST_SEEDS, SearchPlan
from streamrec.search.pool import Listing, Pool, add_scored

_MOST_RANKED = 4096  # the candidates that are kept of one source


class Seeds(Struct):
    """The candidates that are scored for a visit whatever its rules, in the order of their sources."""

    products: np.ndarray  # int32
    chosen: NumberSet  # the same products
    scores: np.ndarray  # float32
    is_unseen: np.ndarray  # bool
    shortlist: np.ndarray  # int32: the best of them, and the best unseen ones
    shortlist_scores: np.ndarray  # float32, like `shortlist`
    log_total: np.ndarray  # float64 (1,): the log-sum-exp of the shortlisted scores
    count = Scalar()
    shortlist_size = Scalar()
    value_count = Scalar()  # how many rows of the workspace's values are those of the seeds


class SourceQueues(Struct):
    """Each source's candidates for the visit, strongest first, and how far the search has drawn from them."""

    products: np.ndarray  # int32 (sources, _MOST_RANKED)
    lengths: np.ndarray  # int64 a source; -1 until it is first needed
    seed_bounds: np.ndarray  # int64: the seeds of source `k` are `seed_bounds[k]:seed_bounds[k + 1]`
    cursors: np.ndarray  # int64 a source
    drawn: np.ndarray  # int64 a source: how many candidates it has given in this segment
    # A source's outlook is the best score that it is expected to give from now on.
    first_outlooks: np.ndarray  # float64 a source: after the seeds
    outlooks: np.ndarray  # float64 a source


class SearchSpace(Struct):
    model: Model
    workspace: Workspace
    pool: Pool
    leaders: Leaders
    seeds: Seeds
    queues: SourceQueues
    nominations: Nominations
    guide: Guide
    partial: PartialTree
    numbers: np.ndarray  # int32: every item's number, for a scan
    batch: np.ndarray  # int32 (BATCH,): the products that are scored next
    batch_scores: np.ndarray  # float32 (BATCH,)
    timespec: np.ndarray  # int64 (2,), for reading the clock
    deadline = Scalar()  # nanoseconds on that clock, or 0 for none


class Search(NamedTuple):
    """The search for one list."""

    listing: Listing
    space: SearchSpace
    plan: SearchPlan


def new_seeds(items: int) -> Seeds:
    return Seeds(
        products=np.empty(MOST_SEEDS, np.int32),
        chosen=new_number_set(items),
        scores=np.empty(MOST_SEEDS, np.float32),
        is_unseen=np.empty(MOST_SEEDS, bool),
        shortlist=np.empty(MOST_SEEDS, np.int32),
        shortlist_scores=np.empty(MOST_SEEDS, np.float32),
        log_total=np.zeros(1),
    )


def new_source_queues(sources: int) -> SourceQueues:
    return SourceQueues(
        products=np.empty((sources, _MOST_RANKED), np.int32),
        lengths=np.zeros(sources, np.int64),
        seed_bounds=np.zeros(sources + 1, np.int64),
        cursors=np.zeros(sources, np.int64),
        drawn=np.zeros(sources, np.int64),
        first_outlooks=np.zeros(sources),
        outlooks=np.zeros(sources),
    )


@no_alloc_kernel
def score_batch(search: Search, count: int) -> float:
    """Score the first products of `space.batch`, and add them to the pool. Returns the highest score."""
    space = search.space
    products, scores = space.batch[:count], space.batch_scores[:count]
    score_items(space.model, search.listing.users, space.workspace, products, scores)
    best = -np.inf
    for row in range(count):
        add_scored(search.listing, i64(products[row]), np.float64(scores[row]))
        best = max(best, np.float64(scores[row]))
    space.pool.scored += count
    return best

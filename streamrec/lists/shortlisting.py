"""The forests' training data: the list that the ranker would have made just before it learned a basket."""

import numpy as np
import pyarrow as pa

from streamrec.features.families.visit import NEXT_GOAL
from streamrec.features.users import BASKETS, GUEST
from streamrec.jit.compiler import is_being_compiled
from streamrec.lists.path import ListMaker, Visits
from streamrec.ranking.arrays import among, distinct
from streamrec.ranking.learning.baskets import Baskets
from streamrec.ranking.learning.describe import describe_baskets
from streamrec.ranking.ranker import Ranker
from streamrec.ranking.scoring.query import NO_ITEMS, seen_by
from streamrec.ranking.shortlists import Shortlists, joined
from streamrec.search.searcher import Searcher


def learn_and_shortlist(ranker: Ranker, block: pa.Table, sample: np.ndarray) -> Shortlists:
    """Learn a block, and give the shortlists of the baskets with a goal event where `sample` is true."""
    maker = ListMaker(Searcher(ranker))
    if is_being_compiled(describe_baskets):  # by another process, so compile the shortlists' kernel meanwhile
        nobody = np.zeros(0, np.int64)
        visits = Visits(nobody, nobody, NEXT_GOAL, NO_ITEMS, np.zeros(0, np.uint64))
        maker.shortlist(ranker.histories.users_of(GUEST)[0], visits)
    pauses = ranker.learn_with_pauses(block, sample)
    return joined([_shortlist(ranker, maker, baskets, basket) for baskets, basket in pauses])


def _shortlist(ranker: Ranker, maker: ListMaker, baskets: Baskets, basket: int) -> Shortlists:
    users, row = ranker.histories.users_of(int(baskets.user[basket]))
    time = baskets.time[basket : basket + 1].copy()
    occasion = baskets.occasion[baskets.occasion_bounds[basket] : baskets.occasion_bounds[basket + 1]]
    visits = Visits(np.array([row]), time, NEXT_GOAL, NO_ITEMS, occasion.copy(), is_for_list=False)
    products, features = maker.shortlist(users, visits)
    wanted = distinct(baskets.item[baskets.bounds[basket] : baskets.bounds[basket + 1]])
    seen = seen_by(users, row, np.concatenate([products, wanted]))
    return Shortlists(
        sequence=baskets.sequence[basket : basket + 1],
        time=time,
        user_hash=users.hashes[row : row + 1].copy(),
        history=np.array([users.totals[row, BASKETS]], np.int32),
        wanted=np.array([len(wanted)], np.int32),
        wanted_new=np.array([len(wanted) - np.count_nonzero(seen[len(products) :])], np.int32),
        bounds=np.array([0, len(products)]),
        item=products,
        seen=seen[: len(products)],
        taken=among(products, wanted),
        features=features,
    )

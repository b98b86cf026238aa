"""The preferences that a log gives: each item of a basket was preferred to each item that was passed over.

The paper's data name those items. Where a log does not, they are drawn.
"""

import numpy as np

from streamrec.features.families.popularity import RING
from streamrec.features.tables.row_map import RowMap
from streamrec.jit.compiler import inline, no_alloc_kernel
from streamrec.ranking.examples import (
    NEXT_KEY,
    UNIFORM_SHARE,
    Sampling,
    TrainingBatch,
    add_negative,
    random_below,
)
from streamrec.ranking.model import Model


@inline
def published_sampling(activity: float) -> Sampling:
    """Every basket is learned once, as the goal, however active its user and however old it is."""
    return Sampling(
        activity,
        is_sampled=True,
        is_trained=True,
        pairs_values=False,
        as_goal=True,
        as_guest=False,
        as_cart=False,
    )


@no_alloc_kernel
def draw_losers(model: Model, example: TrainingBatch, item_rows: RowMap, key: np.uint64) -> None:
    """Add the losers: at least one from the whole catalogue, and any others from the latest events."""
    trends, negatives = model.trends, model.recipe.negatives
    events = min(trends.event_count, RING)
    uniform = max(int(negatives * UNIFORM_SHARE), 1) if events else negatives
    for draw in range(negatives):
        key += NEXT_KEY
        if draw < uniform:
            item = random_below(key, trends.item_count)
        else:
            item = trends.ring[random_below(key, events)]
        add_negative(model, example, item_rows, item)

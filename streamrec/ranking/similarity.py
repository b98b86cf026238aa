"""How alike two items are: first by being taken together, then by their attributes."""

import numpy as np

from streamrec.features.arena import LENGTH, START
from streamrec.features.families.covisits import NEAR, WITH, slot_of
from streamrec.features.families.popularity import SEASON
from streamrec.jit.intrinsics import as_float, lean
from streamrec.ranking.model import Model

_NEARBY = 0.25  # an item in a neighbouring basket, against one in the same basket
_DOUBT = 20.0  # added to both totals, so that one shared basket of two rare items proves little
_ATTRIBUTES = 0.01  # what it is worth to share every attribute


@lean
def similarities(model: Model, item: int, others: np.ndarray, scores: np.ndarray) -> None:
    """The cosine of `item`'s co-visit counts with each other item, plus a little for shared values."""
    words, heads, totals = model.followers.tables.words, model.followers.tables.heads, model.followers.totals
    values, spans = model.items.values.words, model.items.values.heads
    own = values[spans[item, START] : spans[item, START] + spans[item, LENGTH]]
    for row, other in enumerate(others):
        shared = 0
        for value in values[spans[other, START] : spans[other, START] + spans[other, LENGTH]]:
            for mine in own:
                shared += value == mine
        sales = model.trends.counts[other, SEASON] / max(model.trends.total[SEASON], 1e-9)
        scores[row] = _ATTRIBUTES * (shared + sales) / (len(own) + 1)
        at = slot_of(heads[item, START], heads[item, LENGTH], other) if heads[item, LENGTH] else -1
        if at >= 0 and words[at] == other + 1:
            both = as_float(words[at + WITH]) + _NEARBY * as_float(words[at + NEAR])
            one = totals[item, WITH] + _NEARBY * totals[item, NEAR] + _DOUBT
            scores[row] += both / np.sqrt(
                one * (totals[other, WITH] + _NEARBY * totals[other, NEAR] + _DOUBT)
            )

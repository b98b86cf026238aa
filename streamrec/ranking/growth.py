"""The table of hashed weights grows with the log and the catalogue, up to the setting `bits`.

It doubles by repeating itself. A term's place gains a bit, and either place has its weight, so no score
changes. It does so at fixed events of the log, wherever blocks and restarts fall.
"""

import numpy as np

from streamrec.ranking.model import Recipe, Weights

_FEWEST_BITS = 20  # with fewer, the quality on a short log of clicks depends on which terms collide
_EVENTS_A_WEIGHT = 4
_WEIGHTS_AN_ITEM = 2  # so that a context token's terms with two items do not share a weight


def bits_for(recipe: Recipe, events: int, items: int) -> int:
    """The size of the table that learns the event with this sequence number."""
    wanted = max(events // _EVENTS_A_WEIGHT, items * _WEIGHTS_AN_ITEM)
    return min(max(wanted.bit_length(), _FEWEST_BITS), recipe.bits)


def next_growth(recipe: Recipe, weights: Weights) -> float:
    """The sequence number of the first event that needs a larger table."""
    count = len(weights.hashed) // recipe.weight_stride
    return count * _EVENTS_A_WEIGHT if count < 1 << recipe.bits else np.inf


def grown_weights(recipe: Recipe, weights: Weights, events: int, items: int) -> Weights:
    """The same weights, in a table of at least the size that `bits_for` gives."""
    copies = (recipe.weight_stride << bits_for(recipe, events, items)) // len(weights.hashed)
    return weights._replace(hashed=np.tile(weights.hashed, copies)) if copies > 1 else weights

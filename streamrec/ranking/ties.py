"""Which of a shopper's items, or of a cart's, an item goes with. Explanations name it."""

import numpy as np

from streamrec.features.tables.buckets import NEAR, WITH
from streamrec.ranking.model import has_carts
from streamrec.ranking.ranker import Ranker

# A long history offers many pairs, so one is named only far beyond what chance gives.
_ERRORS = 3.0
_LEAST_EXCESS = 1.3  # more than one shared basket
_LEAST_LIFT = 1.5
_SHRINKAGE = 20.0  # added to the total of a cosine, so that a rare item says little
_LEAST_WORDS = 2
_LEAST_COSINE = 0.4


def closest_tie(ranker: Ranker, item: int, products: np.ndarray) -> int | None:
    """The one of some products that shares baskets with an item most clearly, if any does.

    In a log without carts, nearby events stand in for baskets.
    """
    covisits, column = ranker.model.covisits, WITH if has_carts(ranker.model.progress) else NEAR
    targets, counts = ranker.pairs["covisits"].targets(item)
    is_given = np.isin(targets, products)
    targets, shared = targets[is_given], counts[is_given, column]
    totals = covisits.totals[targets, column]
    expected = covisits.totals[item, column] * totals / (covisits.whole[column] + 1)
    excess = shared - expected
    is_clear = (excess > _LEAST_EXCESS + _ERRORS * np.sqrt(expected)) & (shared >= _LEAST_LIFT * expected)
    if not is_clear.any():
        return None
    return int(targets[is_clear][np.argmax((excess / np.sqrt(totals + _SHRINKAGE))[is_clear])])


def closest_name(ranker: Ranker, item: int, products: np.ndarray) -> int | None:
    """The one of some products whose words are most like an item's, if any shares several."""
    own = ranker.vocabulary.arena.read(np.array([item]))[1]
    lengths, words = ranker.vocabulary.arena.read(products)
    owners = np.arange(len(products)).repeat(lengths)
    shared = np.bincount(owners[np.isin(words, own)], minlength=len(products))
    cosines = np.where(shared >= _LEAST_WORDS, shared / np.sqrt(np.maximum(lengths * len(own), 1)), 0)
    return int(products[cosines.argmax()]) if cosines.max(initial=0) >= _LEAST_COSINE else None

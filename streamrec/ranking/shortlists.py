"""Shortlists: the best candidates for a request, with what the ranker knew of each."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from streamrec.ranking.layout import DECLARED

BEST = 50


class Shortlists(NamedTuple):
    """What the ranker would have offered just before it learned each sampled basket, and what was taken.

    A shortlist holds the best 50 of the visit's seeds and the best 50 that the user never had,
    each item once, best first. Shortlist `k` has the rows `bounds[k]:bounds[k + 1]`.
    """

    sequence: np.ndarray  # int64 a shortlist: the basket's sequence number
    time: np.ndarray  # int64 a shortlist: microseconds since 1970
    user_hash: np.ndarray  # uint64 a shortlist
    history: np.ndarray  # int32 a shortlist: the baskets that the user had before; 0 for a newcomer
    wanted: np.ndarray  # int32 a shortlist: distinct items in the basket
    wanted_new: np.ndarray  # int32 a shortlist: those of them that the user never had
    bounds: np.ndarray  # int64, one more than there are shortlists
    item: np.ndarray  # int32 a row: the item's number in the catalogue, which never changes
    seen: np.ndarray  # bool a row: the user had the item before
    taken: np.ndarray  # bool a row: the item was in the basket
    features: Any  # float32 (rows, len(FEATURES)), never NaN; `BinnedFeatures` once they were stored


# The first two columns are fixed: the score less the log-sum-exp of the shortlist's scores, and the
# number of its items that score higher. The others are the inputs that are declared for the forest.
NORMALISED_SCORE, RANK, FIRST_INPUT = range(3)
FEATURE_INPUTS = np.flatnonzero([declared.for_forest for declared in DECLARED])
FEATURES: tuple[str, ...] = ("normalised score", "rank", *(DECLARED[at].name for at in FEATURE_INPUTS))


NO_SHORTLISTS = Shortlists(
    sequence=np.zeros(0, np.int64),
    time=np.zeros(0, np.int64),
    user_hash=np.zeros(0, np.uint64),
    history=np.zeros(0, np.int32),
    wanted=np.zeros(0, np.int32),
    wanted_new=np.zeros(0, np.int32),
    bounds=np.zeros(1, np.int64),
    item=np.zeros(0, np.int32),
    seen=np.zeros(0, bool),
    taken=np.zeros(0, bool),
    features=np.zeros((0, len(FEATURES)), np.float32),
)


def joined(singles: Sequence[Shortlists]) -> Shortlists:
    """Single shortlists as one run."""
    whole = Shortlists(*map(np.concatenate, zip(NO_SHORTLISTS, *singles)))
    return whole._replace(bounds=np.cumsum([0, *(len(single.item) for single in singles)]))

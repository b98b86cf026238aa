"""Shortlists: the best candidates for a request, with what the ranker knew of each."""

from typing import NamedTuple

import numpy as np

from streamrec.features.families.evidence import has_seen
from streamrec.features.users import Users
from streamrec.jit.compiler import no_alloc_kernel
from streamrec.ranking.layout import DECLARED
from streamrec.ranking.workspace import Workspace

BEST = 50


class Shortlists(NamedTuple):
    """What the ranker would have offered just before it learned each sampled basket, and what was taken.

    A shortlist holds the best 50 of the obvious candidates and the best 50 that the user never had,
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
    features: np.ndarray  # float32 (rows, len(FEATURES)), never NaN


# The first two columns are fixed: the score less the log-sum-exp of the shortlist's scores, and the
# number of its items that score higher. The others are the inputs that are declared for the forest.
FEATURE_INPUTS = np.flatnonzero([declared.for_forest for declared in DECLARED])
FEATURES: tuple[str, ...] = ("normalised score", "rank", *(DECLARED[at].name for at in FEATURE_INPUTS))


@no_alloc_kernel
def mark_seen(users: Users, workspace: Workspace, items: np.ndarray, seen: np.ndarray) -> None:
    """seen[k] = whether the request's user ever took `items[k]`."""
    for row in range(len(items)):
        seen[row] = workspace.visit.user >= 0 and has_seen(
            users.tables, workspace.visit.user, np.int64(items[row])
        )

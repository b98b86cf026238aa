"""Scoring from Python: a visit that is prepared once, and against which any items can be scored."""

from typing import NamedTuple

import numpy as np

from streamrec.features.families.evidence import has_seen
from streamrec.features.users import Users
from streamrec.jit.compiler import no_alloc_kernel
from streamrec.ranking.model import Model
from streamrec.ranking.scoring.score import Visit, prepare_visit, score_items
from streamrec.ranking.workspace import Workspace

NO_ITEMS = np.zeros(0, np.int32)
NO_TOKENS = np.zeros(0, np.uint64)


class Scored(NamedTuple):
    items: np.ndarray  # int32 item numbers
    scores: np.ndarray


class Query:
    """It uses its thread's workspace, so it holds only until that thread's next query or list."""

    def __init__(self, model: Model, users: Users, workspace: Workspace, visit: Visit) -> None:
        self.model = model
        self.users = users
        self.workspace = workspace
        self.user = visit.user
        self.cart = visit.context
        prepare_visit(model, users, workspace, visit)

    def score(self, items: np.ndarray) -> np.ndarray:
        """The ranker's float32 score of each int32 item number."""
        scores = np.empty(len(items), np.float32)
        score_items(self.model, self.users, self.workspace, items, scores)
        return scores


def seen_by(users: Users, user: int, items: np.ndarray) -> np.ndarray:
    """Whether the user in a row has an event for each int32 item number. A guest has none."""
    seen = np.zeros(len(items), bool)
    if user >= 0:
        _mark_seen(users, user, items, seen)
    return seen


@no_alloc_kernel
def _mark_seen(users: Users, user: int, items: np.ndarray, seen: np.ndarray) -> None:
    for row in range(len(items)):
        seen[row] = has_seen(users.tables, user, np.int64(items[row]))


def state_of(model: Model) -> bytes:
    """Differs once the model has learned more events. It keys what is worked out from the model and kept."""
    trends = model.trends
    counts = trends.scalars, trends.total, model.weights.steps, model.progress.scalars, model.covisits.whole
    return b"".join(counts)  # type: ignore[arg-type]

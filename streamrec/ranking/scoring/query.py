"""One request from Python: a prepared user and context, against which any items can be scored."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from streamrec.features.families.evidence import has_seen
from streamrec.features.users import Users
from streamrec.jit.compiler import no_alloc_kernel
from streamrec.ranking.model import Model
from streamrec.ranking.scoring.best_sellers import band_best_sellers
from streamrec.ranking.scoring.candidates import (
    OBVIOUS,
    new_candidate_scratch,
    obvious_candidates,
    offer_best_sellers,
)
from streamrec.ranking.scoring.dense import Visit
from streamrec.ranking.scoring.score import BATCH, prepare_visit, score_items
from streamrec.ranking.shortlists import BEST, FEATURE_INPUTS, FEATURES, mark_seen
from streamrec.ranking.workspace import Workspace

NO_ITEMS = np.zeros(0, np.int32)
NO_SCORES = np.zeros(0, np.float32)
NO_TOKENS = np.zeros(0, np.uint64)
_FURTHER = 6  # further candidates for each obvious one


class Scored(NamedTuple):
    items: np.ndarray  # int32 item numbers
    scores: np.ndarray  # float32


class Query:
    """Holds its thread's workspace, so only a thread's latest query of a ranker may be used.

    A kernel that takes (model, users, workspace) continues this request.
    """

    def __init__(
        self, model: Model, users: Users, workspace: Workspace, visit: Visit, seeds: int = OBVIOUS
    ) -> None:
        self.model, self.users, self.workspace, self.user, self.cart = (
            model,
            users,
            workspace,
            visit.user,
            visit.context,
        )
        self._seeds = seeds
        prepare_visit(model, users, workspace, visit)
        self._scratch = new_candidate_scratch()
        self._generation, self._met = workspace.item_rows.generation, 0
        self._further: dict[bool, np.ndarray] = {}

    def rewind(self) -> bool:
        """Make the query as it was once it had `obvious`, for another list. False if it is not the latest."""
        values = self.workspace.values
        if self.workspace.item_rows.generation != self._generation:
            return False
        values.rows.entries[values.numbers[self._met : values.count]] = 0
        values.count = values.described = values.scored = self._met
        return True

    def score(self, items: np.ndarray) -> np.ndarray:
        """The ranker's float32 score of each int32 item number."""
        scores = np.empty(len(items), np.float32)
        score_items(self.model, self.users, self.workspace, items, scores)
        return scores

    def seen(self, items: np.ndarray) -> np.ndarray:
        """Whether the user ever took each item."""
        seen = np.empty(len(items), bool)
        mark_seen(self.users, self.workspace, items, seen)
        return seen

    @cached_property
    def obvious(self) -> Scored:
        """The obvious candidates, whatever the filters, best first. They are claimed in the request."""
        band_best_sellers(self.model, self.workspace, self._scratch.bands)
        items = self._candidates(self._seeds)
        scores = self.score(items)
        order, self._met = (-scores).argsort(kind="stable"), self.workspace.values.count
        return Scored(items[order], scores[order])

    def further(self, best_sellers: bool = False) -> np.ndarray:
        """Less obvious candidates, not yet scored: of the same kinds, or mostly best sellers."""
        if best_sellers not in self._further:
            workspace, obvious = self.workspace, self.obvious.items
            if self._further:  # what the other kind has claimed is free again
                for items in self._further.values():
                    workspace.item_rows.entries[items] = 0
                band_best_sellers(self.model, workspace, self._scratch.bands)
            first = self._candidates(len(obvious) * 2 // 3)
            if best_sellers:
                more = np.empty(len(obvious) * 5 // 4, np.int32)
                more = more[: offer_best_sellers(self.model, workspace, self._scratch, more, 0)]
            else:
                more = self._candidates(_FURTHER * len(obvious))
            self._further[best_sellers] = np.concatenate([first, more])
        return self._further[best_sellers]

    def _candidates(self, most: int) -> np.ndarray:
        items = np.empty(most, np.int32)
        return items[: obvious_candidates(self.model, self.users, self.workspace, self._scratch, items)]

    @cached_property
    def shortlist(self) -> Scored:
        """The best of the obvious candidates and the best unseen ones, best first."""
        items, scores = self.obvious
        _mark_shortlisted(self.users, self.workspace, items, kept := np.zeros(len(items), bool))
        return Scored(items[kept], scores[kept])

    def features(self, items: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The items' scores, and their rows of `FEATURES`, which place each against the shortlist."""
        best = self.shortlist.scores
        scores, features = np.empty(len(items), np.float32), np.empty((len(items), len(FEATURES)), np.float32)
        for start in range(0, len(items), BATCH):
            batch = slice(start, start + BATCH)
            score_items(self.model, self.users, self.workspace, items[batch], scores[batch])
            _describe(best, scores[batch], self.workspace.batch.inputs, features[batch])
        return scores, features


@no_alloc_kernel
def _mark_shortlisted(users: Users, workspace: Workspace, items: np.ndarray, marks: np.ndarray) -> None:
    """The items come best first, and `marks` are false."""
    user, unseen = workspace.visit.user, 0
    for row in range(len(items)):
        if unseen == BEST:
            break
        is_new = user < 0 or not has_seen(users.tables, user, np.int64(items[row]))
        marks[row], unseen = row < BEST or is_new, unseen + is_new


@no_alloc_kernel
def _describe(best: np.ndarray, scores: np.ndarray, inputs: np.ndarray, features: np.ndarray) -> None:
    total = 0.0
    for score in best:
        total += np.exp(score - best[0])
    normaliser = best[0] + np.log(total) if len(best) else 0.0
    for row in range(len(scores)):
        higher = 0
        for place in range(len(best)):
            higher += best[place] > scores[row]
        features[row, 0], features[row, 1] = scores[row] - normaliser, higher
        for column in range(len(FEATURE_INPUTS)):
            features[row, 2 + column] = inputs[row, FEATURE_INPUTS[column]]

"""All that a lane changed of the shared state, and the state after all lanes of a round."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from streamrec.features.clock import TIME
from streamrec.ranking.lanes.pairs import merge_pairs, pair_changes
from streamrec.ranking.lanes.trends import TrendMerger, trend_changes
from streamrec.ranking.lanes.weights import WeightMerger, weight_changes
from streamrec.ranking.model import GOAL_BASKETS, LAST_GUEST
from streamrec.ranking.ranker import Ranker


class Standing(NamedTuple):
    """Where a lane's clocks stand at the end of a round."""

    clock: np.ndarray
    crowd: np.ndarray
    marks: np.ndarray  # of the trends
    next_sequence: int


class Lane:
    """Notes a ranker's shared state, to tell later what it has learned. It must know every item by then."""

    def __init__(self, ranker: Ranker) -> None:
        model = ranker.model
        changing: dict[str, Any] = {name: _copy(getattr(model, name)) for name in (*ranker.pairs, *_CHANGING)}
        self._ranker, self._start = ranker, model._replace(**changing)

    def changes(self) -> dict[str, np.ndarray]:
        start, end = self._start, self._ranker.model
        changes = weight_changes(start, end) | trend_changes(start.trends, end.trends)
        for name in self._ranker.pairs:
            changes |= pair_changes(name, getattr(start, name), getattr(end, name))
        return changes | {"tally": end.tally - start.tally}

    def standing(self) -> Standing:
        model = self._ranker.model
        return Standing(model.clock, model.crowd, model.trends.marks, self._ranker.next_sequence)


_CHANGING = ("weights", "trends", "tally")


def _copy(part: Any) -> Any:
    return part.copy() if isinstance(part, np.ndarray) else part._make(map(_copy, part))


def merge(ranker: Ranker, standings: Sequence[Standing], lanes: Iterable[Mapping[str, np.ndarray]]) -> None:
    """Give a ranker what some lanes, which started from it, have changed. It holds one lane's at a time."""
    model = ranker.model
    # A few wrong timestamps may have moved one lane's clock, but not most lanes'.
    moved = [lane for lane in standings if (lane.clock != model.clock).any()] or standings
    middle = sorted(moved, key=lambda lane: lane.clock[TIME])[len(moved) // 2]
    weights, trends = WeightMerger(model), TrendMerger(model.trends, middle.marks)
    for changes in lanes:
        weights.add(changes)
        trends.add(changes)
        for name, counts in ranker.pairs.items():
            merge_pairs(name, counts, changes)
        model.tally[:] += changes["tally"]
    weights.finish()
    trends.finish()
    model.clock[:], model.crowd[:] = middle.clock, np.mean([lane.crowd for lane in moved], axis=0)
    model.tally[LAST_GUEST] = model.tally[GOAL_BASKETS]
    ranker.next_sequence = max(lane.next_sequence for lane in standings)
    ranker.take_in_items()

"""All that a lane changed of the shared state, and the state after all lanes of a round."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from streamrec.features.clock import TIME
from streamrec.features.families.popularity import TrendMerger, trend_changes
from streamrec.features.tables.pair_merging import (
    Part,
    in_use,
    merge_pairs,
    pair_changes,
    part_state,
    restore_part,
)
from streamrec.ranking.lanes.weights import WeightMerger, weight_changes
from streamrec.ranking.ranker import Ranker

Arrays = Mapping[str, np.ndarray]


class Standing(NamedTuple):
    """Where a lane's clocks stand at the end of a round."""

    clock: np.ndarray
    crowd: np.ndarray
    trend_scalars: np.ndarray
    next_sequence: int


class Lane:
    """Notes a ranker's shared state, to tell later what it has learned. It must know every item by then."""

    def __init__(self, ranker: Ranker) -> None:
        model = ranker.model
        changing: dict[str, Any] = {name: getattr(model, name) for name in ("weights", "trends", "progress")}
        changing |= {name: in_use(counts.pairs) for name, counts in ranker.pairs.items()}
        self._ranker = ranker
        self._start = model._replace(**{name: _copy(part) for name, part in changing.items()})

    def changes(self) -> dict[str, np.ndarray]:
        """All but the pairs."""
        start, end = self._start, self._ranker.model
        changes = weight_changes(start, end) | trend_changes(start.trends, end.trends)
        return changes | {"progress": end.progress.scalars - start.progress.scalars}

    def pair_changes(self, part: Part) -> dict[str, np.ndarray]:
        changes: dict[str, np.ndarray] = {}
        for name, counts in self._ranker.pairs.items():
            changes |= pair_changes(name, getattr(self._start, name), counts.pairs, part)
        return changes

    def standing(self) -> Standing:
        model = self._ranker.model
        return Standing(model.clock, model.crowd, model.trends.scalars, self._ranker.next_sequence)


def _copy(part: Any) -> Any:
    return part.copy() if isinstance(part, np.ndarray) else part._make(map(_copy, part))


def merge_part(ranker: Ranker, part: Part, lanes: Iterable[Arrays]) -> dict[str, np.ndarray]:
    """A part of the pairs after the `pair_changes` of lanes that started from a ranker, which it uses up."""
    for changes in lanes:
        for name, counts in ranker.pairs.items():
            merge_pairs(name, counts, changes)
    states = (part_state(name, counts, part) for name, counts in ranker.pairs.items())
    return {key: array for state in states for key, array in state.items()}


def merge(
    ranker: Ranker,
    standings: Sequence[Standing],
    lanes: Iterable[Arrays],
    parts: Iterable[Arrays],
    earlier: np.ndarray,
) -> np.ndarray:
    """Give a ranker the `changes` of lanes that started from it, and each `merge_part`, one at a time.

    Returns the mean of their networks. `earlier` is that of the round before, or empty.
    """
    for state in parts:
        for name, counts in ranker.pairs.items():
            restore_part(name, counts, state)
    model = ranker.model
    # A few wrong timestamps may have moved one lane's clock, but not most lanes'.
    moved = [lane for lane in standings if (lane.clock != model.clock).any()] or standings
    middle = sorted(moved, key=lambda lane: lane.clock[TIME])[len(moved) // 2]
    weights, trends = WeightMerger(model), TrendMerger(model.trends, middle.trend_scalars)
    for changes in lanes:
        weights.add(changes)
        trends.add(changes)
        model.progress.scalars[:] += changes["progress"]
    mean = weights.finish(earlier)
    trends.finish()
    model.clock[:], model.crowd[:] = middle.clock, np.mean([lane.crowd for lane in moved], axis=0)
    model.progress.last_guest = model.progress.goal_baskets
    ranker.next_sequence = max(lane.next_sequence for lane in standings)
    ranker.take_in_items()
    return mean

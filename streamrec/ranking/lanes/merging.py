"""All that a lane changed of the shared state, and the state after all lanes of a round."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from streamrec.features.clock import LogClock
from streamrec.features.families.popularity import TrendMerger, trend_changes
from streamrec.features.influence import UsualActivity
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


class LaneClocks(NamedTuple):
    """The few numbers of a lane that are compared with the other lanes', and not added to them."""

    clock: LogClock
    usual_activity: UsualActivity
    trend_scalars: np.ndarray
    next_sequence: int


class Lane:
    """Notes a ranker's shared state, to tell later what it has learned. It must know every item by then."""

    def __init__(self, ranker: Ranker) -> None:
        ranker.may_grow = False
        model = ranker.model
        plain = ("weights", "vectors", "trends", "progress")
        changing: dict[str, Any] = {name: getattr(model, name) for name in plain}
        changing |= {name: in_use(counts.pairs) for name, counts in ranker.pairs.items()}
        self._ranker = ranker
        self._start = model._replace(**{name: _copy(part) for name, part in changing.items()})

    def changes(self) -> dict[str, np.ndarray]:
        """What the lane changed of all but the pair counts."""
        start, end = self._start, self._ranker.model
        changes = weight_changes(start, end) | trend_changes(start.trends, end.trends)
        return changes | {"progress": end.progress.scalars - start.progress.scalars}

    def pair_changes(self, part: Part) -> dict[str, np.ndarray]:
        """What the lane changed of the pair counts, for one part of the sources."""
        changes: dict[str, np.ndarray] = {}
        for name, counts in self._ranker.pairs.items():
            changes |= pair_changes(name, getattr(self._start, name), counts.pairs, part)
        return changes

    def clocks(self) -> LaneClocks:
        model = self._ranker.model
        return LaneClocks(model.clock, model.usual_activity, model.trends.scalars, self._ranker.next_sequence)


def _copy(part: Any) -> Any:
    return part.copy() if isinstance(part, np.ndarray) else part._make(map(_copy, part))


def merge_part(ranker: Ranker, part: Part, lanes: Iterable[Arrays]) -> dict[str, np.ndarray]:
    """One part of the pair counts, after the `pair_changes` of the lanes that started from a ranker.

    The ranker's own pair counts are changed on the way, so it is of no further use.
    """
    for changes in lanes:
        for name, counts in ranker.pairs.items():
            merge_pairs(name, counts, changes)
    states = (part_state(name, counts, part) for name, counts in ranker.pairs.items())
    return {key: array for state in states for key, array in state.items()}


def merge(
    ranker: Ranker,
    clocks: Sequence[LaneClocks],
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
    # A few wrong timestamps may have moved one lane's clock, but not most lanes', so the median counts.
    active = [lane for lane in clocks if not all(map(np.array_equal, lane.clock, model.clock))] or clocks
    median = sorted(active, key=lambda lane: lane.clock.time)[len(active) // 2]
    weights = WeightMerger(model)
    trends = TrendMerger(model.trends, median.trend_scalars)
    for changes in lanes:
        weights.add(changes)
        trends.add(changes)
        model.progress.scalars[:] += changes["progress"]
    mean = weights.finish(earlier)
    trends.finish()
    for own, of_median in zip(model.clock, median.clock):
        own[:] = of_median
    mean_log, weight = np.mean([tuple(lane.usual_activity) for lane in active], axis=0)
    model.usual_activity.mean_log[:] = mean_log
    model.usual_activity.weight[:] = weight
    model.progress.last_guest = model.progress.goal_baskets
    ranker.next_sequence = max(lane.next_sequence for lane in clocks)
    ranker.take_in_items()
    return mean

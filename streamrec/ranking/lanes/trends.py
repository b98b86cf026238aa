"""Merging popularity: the lanes' people are added up, and their latest events share the ring."""

from collections.abc import Mapping, Sequence

import numpy as np

from streamrec.features.families.popularity import (
    CLOCK,
    HALF_LIVES,
    IN_RING,
    KNOWN,
    ORIGIN,
    PASSED,
    RING,
    TAKEN,
    Trends,
)
from streamrec.jit.compiler import kernel

_ROUNDING, _NOBODY = 1e-5, 1e-9  # of a count, and of people: less is no change


@kernel
def _kept(microseconds: int) -> np.ndarray:
    """What is left of each count after a time."""
    kept = np.empty(len(HALF_LIVES), np.float32)
    for column in range(len(kept)):
        kept[column] = 2.0 ** (-max(microseconds, 0) / HALF_LIVES[column])
    return kept


def _people(trends: Trends, passed: int) -> np.ndarray:
    """The counts as they will be when the mark PASSED has that value."""
    kept = trends.scale * _kept(passed - trends.marks[PASSED])
    return trends.counts[:, : len(HALF_LIVES)] * kept


def trend_changes(start: Trends, end: Trends) -> dict[str, np.ndarray]:
    """What a lane changed of the trends. The people whom it counted are as of its own clock."""
    before = _people(start, end.marks[PASSED])
    added = _people(end, end.marks[PASSED]) - before
    items = np.flatnonzero((abs(added) > _ROUNDING * before + _NOBODY).any(axis=1))
    latest = np.arange(max(start.marks[TAKEN], end.marks[TAKEN] - RING), end.marks[TAKEN])
    return {"counted": items, "people": added[items], "marks": end.marks, "ring": end.ring[latest % RING]}


class TrendMerger:
    """Adds lanes' `trend_changes` to the trends that they started from. `marks` are those of the lane whose
    clock counts."""

    def __init__(self, trends: Trends, marks: np.ndarray) -> None:
        self._trends, self._marks, self._people = trends, marks, _people(trends, marks[PASSED])
        self._rings: list[np.ndarray] = []
        self._taken = 0

    def add(self, changes: Mapping[str, np.ndarray]) -> None:
        marks, own = changes["marks"], self._trends.marks
        self._people[changes["counted"]] += changes["people"] * _kept(self._marks[PASSED] - marks[PASSED])
        self._rings.append(changes["ring"])
        self._taken += marks[TAKEN] - own[TAKEN]
        own[KNOWN] = max(own[KNOWN], marks[KNOWN])

    def finish(self) -> None:
        """The head is left to the next basket, which lets in what is new in the ring."""
        trends, marks = self._trends, self._trends.marks
        people = np.where(self._people > _NOBODY, self._people, 0)
        trends.counts[:, : len(HALF_LIVES)], trends.scale[:] = people, 1
        trends.total[:] = people[: marks[KNOWN]].sum(axis=0, dtype=np.float64)
        marks[[CLOCK, ORIGIN, PASSED]] = self._marks[[CLOCK, CLOCK, PASSED]]
        marks[TAKEN] += self._taken
        latest = _interleaved(self._rings)[-RING:]
        trends.ring[np.arange(marks[TAKEN] - len(latest), marks[TAKEN]) % RING] = latest
        trends.counts[:, IN_RING] = np.bincount(trends.ring[: marks[TAKEN]], minlength=len(trends.counts))


def _interleaved(runs: Sequence[np.ndarray]) -> np.ndarray:
    """The runs' values, each run spread evenly over the whole."""
    places = np.concatenate([np.arange(1, len(run) + 1) / max(len(run), 1) for run in runs])
    return np.concatenate(runs)[np.argsort(places, kind="stable")]

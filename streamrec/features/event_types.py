"""The types of a log's events, as the ranker tells them apart."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamrec.features.families.evidence import GOAL, GRADES
from streamrec.settings.inputs import EventSettings

NO_TYPE = -1  # the code of every event in a log without types


class EventTypes:
    """Each type's name, grade and weight, by its code. Code 0 is a type that is not learned."""

    def __init__(self, events: EventSettings) -> None:
        weights = {name: weight for name, weight in events.weights.items() if name not in events.undo}
        ordered = sorted(weights, key=lambda name: (name not in events.goals, -weights[name], name))
        self.goal = ordered[0] if ordered else None
        self.names = ("", *ordered)
        goals = len(set(events.goals))
        others = [min(place + 1, GRADES) for place in range(len(ordered) - goals)]
        # The grades and the weights have one more row at the end, which NO_TYPE indexes.
        self.grades = np.array([GOAL, *[GOAL] * goals, *others, GOAL], np.int8)
        # The goal's weights have a geometric mean of 1, and no other type outweighs that.
        logs = np.log([weights[name] for name in ordered])
        scaled = np.exp(logs - logs[:goals].mean()).clip(1e-4, 1e4) if ordered else logs
        of_goals, of_others = scaled[:goals], scaled[goals:].clip(max=1)
        self.weights = np.concatenate([[1], of_goals, of_others, [1]]).astype(np.float32)

    @property
    def lightest(self) -> int:
        """The code that stands for a click."""
        return len(self.names) - 1 if self.goal else NO_TYPE

    def codes(self, types: pa.ChunkedArray) -> np.ndarray:
        if not self.goal:
            return np.full(len(types), NO_TYPE, np.int32)
        return pc.index_in(types, pa.array(self.names[1:])).fill_null(0).to_numpy() + np.int32(1)

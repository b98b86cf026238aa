"""The critical path of a large fit on many workers, worked out from the tasks of a smaller one.

A task's time is taken to grow in proportion to its events, fixed costs included. A step that had fewer tasks
than millions of events is taken to get no more. No two steps overlap.
"""

from math import ceil

import pandas as pd

from streamrec.pipelines.fitting.lanes.plan import plan_lanes


def critical_path(tasks, seconds, settings, events, goal, workers):
    """Each step's seconds and bytes on the path. `tasks` are one worker's, in a fit that took `seconds`."""
    small, large = plan_lanes(settings, events), plan_lanes(settings, goal)
    scale, rounds = goal / events, len(large.rounds)
    per_round = (large.stop - large.start) / rounds / (small.rounds[-1][-1][1] - small.rounds[-1][0][0])

    def costs(step):
        return tasks.loc[tasks.step == step, ["seconds", "bytes"]]

    def side_by_side(step, count, more):
        """The slowest task of the last round, in which the state is largest, for each wave of each round."""
        return costs(step)[-count:].max() * per_round * count / more * ceil(more / workers) * rounds

    def spread(own):
        grows = len(own) >= events // 10**6
        return own[["seconds", "bytes"]].sum() * scale / (workers if grows else min(len(own), workers))

    reading = tasks[tasks.start < tasks.start[tasks.step == "deal"].min()]
    rest = tasks.drop(reading.index).query("step not in ['deal', 'lane', 'pairs', 'merge', 'shard']")
    steps = {
        "reading and sorting": sum(spread(own) for _, own in reading.groupby("step")),
        "dealing": costs("deal").sum() * scale / workers,
        "lanes": side_by_side("lane", small.lanes, large.lanes),
        "merging pairs": side_by_side("pairs", len(small.parts), len(large.parts)),
        "merging the rest": costs("merge").max() * large.lanes / small.lanes * rounds,
        "merging shards": spread(costs("shard")),
        "opening, closing and forest": rest[["seconds", "bytes"]].sum(),
        "client and scheduler": pd.Series({"seconds": (seconds - tasks.seconds.sum()) * scale, "bytes": 0}),
    }
    return pd.DataFrame(steps).T

"""How the recommender stands: its live quality, and the results of the shop's experiments."""

import asyncio
from datetime import UTC, datetime
from typing import Any

import numpy as np
from distributed import Client

from streamrec.pipelines import quality
from streamrec.pipelines.experiments import experiment
from streamrec.recommender import Recommender
from streamrec.settings.experiments import Experiment

_RUNS, _SHORTEST_RUN = 5, 50  # the trend of live quality has up to so many runs of baskets


def standing(model: Recommender) -> dict[str, Any]:
    """Live quality with its trend, the store's totals, and the experiments in force."""
    state, ranker = model.commit.part(quality.PART).state, model.ranker
    hits = np.array(state["recent"] if state else []) > 0
    runs = np.array_split(hits, min(_RUNS, len(hits) // _SHORTEST_RUN)) if len(hits) >= _SHORTEST_RUN else []
    latest = np.datetime64(ranker.clock, "us").astype("datetime64[m]")
    return {
        "quality": quality.figures(state),
        "trend": [{"baskets": len(run), "hit_rate": float(run.mean())} for run in runs],
        "rows": model.commit.totals.fates(),
        "latest": str(latest).replace("T", " ") if ranker.next_sequence else None,
        "experiments": {each.name: each for each in model.experiments.values()},
    }


class Measurements:
    """Each experiment's latest result. It takes a run on Dask, which all who ask meanwhile share."""

    def __init__(self, store: str, client: Client) -> None:
        self._store, self._client = store, client
        self._latest: dict[str, dict[str, Any]] = {}
        self._running = asyncio.Lock()

    def latest(self, design: Experiment) -> dict[str, Any] | None:
        """None until the experiment has been measured as it is now designed."""
        return self._latest.get(design.key)

    async def measure(self, design: Experiment) -> None:
        known = self.latest(design)
        async with self._running:
            if self.latest(design) is known:
                result = await asyncio.to_thread(experiment, self._store, design, client=self._client)
                now = datetime.now(UTC).isoformat(timespec="seconds")
                self._latest[design.key] = result.to_json() | {"measured": now}

"""Outcomes on their way into the store."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from streamrec.pipelines.ingestion.tasks import Job, Runner
from streamrec.pipelines.reading.spills import Spill, addressed_to, gather, scatter
from streamrec.rows.blocks import outcomes_of
from streamrec.storage import Ref
from streamrec.storage.commits import Kind

_SAMPLES = 64  # for each bundle


def write_outcomes(job: Job, runner: Runner, kind: Kind, spills: Sequence[Spill]) -> list[Ref]:
    """Put outcomes or shown lists into the store, in order of time across their tables."""
    bundles = job.bundled(spills)
    if len(bundles) > 1:
        sample = np.sort(np.concatenate(runner.run("sample", (partial(_times, each) for each in bundles))))
        cuts = sample[_SAMPLES::_SAMPLES]
        routed = runner.run("route", (partial(_route, job, each, cuts) for each in bundles))
        bundles = [addressed_to(k, routed) for k in range(len(cuts) + 1)]
    return runner.run("hash", (partial(_write, job, kind, each) for each in bundles if each))


def _times(bundle: list[Spill]) -> np.ndarray:
    return np.quantile(gather(bundle)["time"], np.arange(_SAMPLES) / _SAMPLES, method="lower")


def _route(job: Job, bundle: list[Spill], cuts: np.ndarray) -> dict[int, Spill]:
    rows = gather(bundle)
    return scatter(job.scratch, rows, np.searchsorted(cuts, rows["time"].to_numpy()))


def _write(job: Job, kind: Kind, spills: list[Spill]) -> Ref:
    return job.store.write_table(kind, outcomes_of(gather(spills)))

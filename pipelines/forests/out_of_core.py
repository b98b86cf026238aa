"""An empirical Bayesian forest over a Dask dataframe that is larger than memory."""

import math
import warnings
from collections.abc import Hashable, Sequence
from typing import Any
from uuid import uuid4

import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask import delayed
from distributed import Client, as_completed
from distributed.system import MEMORY_LIMIT

from streamrec.errors import InputError, suggest
from streamrec.forest.base import whole_number
from streamrec.forest.estimators import (
    EmpiricalBayesianForestClassifier,
    EmpiricalBayesianForestRegressor,
    EmpiricalForest,
)
from streamrec.forest.trees import Trees, join
from streamrec.forest.trunk import branch_count, grow_trunk
from streamrec.pipelines.cluster.connection import away_from_serving, connect
from streamrec.pipelines.forests import branch_tasks
from streamrec.pipelines.forests.branch_tasks import Growth, TrainingColumns

_FOREST_BYTES = 2**27
_IDLE_WORKER_BYTES = 350 * 2**20


def fit_forest(
    frame: dd.DataFrame,
    target: Hashable,
    client: Client | None = None,
    *,
    features: Sequence[Hashable] | None = None,
    classify: bool | None = None,
    max_branch_size: int | None = None,
    scheduler: str | None = None,
    **parameters: Any,
) -> EmpiricalForest:
    """Fit the trunk on a sample, route the rows to their branches, and fit each branch as a task.

    Parameters
    ----------
    frame
        A Dask dataframe, which may be larger than memory.
    target
        The column to predict.
    client, scheduler
        A Dask client, or a scheduler's address. Without either, a local cluster starts.
    features
        The columns to predict from; by default all the others.
    classify
        By default, whether the target is not a number.
    max_branch_size
        Without `min_branch_size`, the trunk splits only until each branch has at most this many rows; by
        default what a worker's thread has memory for.
    **parameters
        The estimator's. `random_state` is 0 by default. Without `min_samples_leaf`, leaves hold 3 rows,
        or as many as keep the forest to about 130 MB.

    Examples
    --------
    >>> rows = pd.DataFrame({"size": range(40), "price": [1.0] * 20 + [5.0] * 20})
    >>> forest = fit_forest(dd.from_pandas(rows, npartitions=2), "price", n_estimators=10)
    >>> forest.predict(pd.DataFrame({"size": [3, 30]})).round(2).tolist()
    [1.0, 5.0]
    """
    columns = _columns(frame, target, features, classify)
    forest = (EmpiricalBayesianForestClassifier if columns.classify else EmpiricalBayesianForestRegressor)()
    if unknown := sorted(parameters.keys() - forest.get_params().keys()):
        raise InputError(
            f"fit_forest has no parameter {unknown[0]!r}. {suggest(unknown[0], forest.get_params())}"
        )
    forest.set_params(**{"random_state": 0, **parameters})
    forest.tree_limits(len(columns.features))  # checks the parameters before any work
    seed = forest.seed()
    frame = frame[[*columns.features, target]]
    partitions = (dd.from_pandas(frame) if isinstance(frame, pd.DataFrame) else frame).to_delayed()

    with connect(client, scheduler, dashboard=False) as client:
        options = away_from_serving(client)
        survey = client.compute(_surveyed(partitions, columns, seed), **options).result()
        if not survey.rows:
            raise InputError("The dataframe has no rows.")
        if columns.classify:
            forest.classes_ = np.unique(pd.Series(list(survey.classes)).to_numpy())
            columns = columns._replace(classes=forest.classes_.tolist())
        if "min_samples_leaf" not in parameters:
            leaf_bytes = 2 * (16 + 8 * max(1, len(survey.classes)))
            forest.min_samples_leaf = max(3, survey.rows * forest.n_estimators * leaf_bytes // _FOREST_BYTES)
        room = _room(client, columns) if max_branch_size is None else max_branch_size
        forest.set_params(**_branch_sizes(survey.rows, room, parameters.get("min_branch_size")))
        rows, values = branch_tasks.as_numbers(survey.sample, columns)
        trunk = grow_trunk(rows, values, np.ones(len(rows)), forest.trunk_limits(len(rows) / survey.rows))

        growth = Growth(columns, forest.tree_limits(len(columns.features)), forest.max_bins, seed, room)
        # Where branches are few, each is shared out by trees, so that every thread has work.
        branches, threads = branch_count(trunk), sum(client.nthreads().values())
        count = (
            1 if branches >= 4 * threads else min(threads // math.gcd(threads, branches), forest.n_estimators)
        )
        shares = [share.tolist() for share in np.array_split(range(forest.n_estimators), count)]
        fitted = _gather(client.compute(_branch_tasks(partitions, trunk, growth, shares), **options))

    sizes = [size for _, size in fitted[::count]]
    if max(sizes) > branch_tasks.SLACK * room:
        warnings.warn(
            f"A branch of {max(sizes):,} rows could not be split, since its features barely differ. Its "
            f"forest was fitted to a random {room:,} of them.",
            stacklevel=2,
        )
    if all(isinstance(name, str) for name in columns.features):
        forest.feature_names_in_ = np.array(columns.features, object)
    return forest.assemble(trunk, join([trees for trees, _ in fitted]), sizes)


def _columns(
    frame: Any, target: Hashable, features: Sequence[Hashable] | None, classify: bool | None
) -> TrainingColumns:
    if not isinstance(frame, dd.DataFrame | pd.DataFrame):
        raise InputError(f"fit_forest takes a Dask dataframe, not a {type(frame).__name__}.")
    names = [name for name in frame.columns if name != target] if features is None else list(features)
    for name in (target, *names):
        if name not in frame.columns:
            raise InputError(
                f"The dataframe has no column {name!r}. {suggest(str(name), map(str, frame.columns))}"
            )
        if name in frame.columns[frame.columns.duplicated()]:
            raise InputError(f"The dataframe has several columns named {name!r}. Rename or drop the others.")
    if not names or target in names or len(set(names)) < len(names):
        raise InputError(f"The features {names} must be one or more distinct columns other than the target.")
    kind = frame.dtypes[target].kind
    classify = kind not in "iuf" if classify is None else classify
    for name in names if classify else (target, *names):
        if frame.dtypes[name].kind not in "iufb":
            raise InputError(
                f"The column {name!r} holds {frame.dtypes[name]}. Encode it as numbers, or drop it."
            )
    return TrainingColumns(names, target, classify)


def _surveyed(partitions: list[Any], columns: TrainingColumns, seed: int) -> Any:
    surveys = [delayed(branch_tasks.survey)(part, columns, (seed, k)) for k, part in enumerate(partitions)]
    while len(surveys) > 1:
        surveys = [delayed(branch_tasks.merge)(surveys[k : k + 4]) for k in range(0, len(surveys), 4)]
    return surveys[0]


def _room(client: Client, columns: TrainingColumns) -> int:
    """The rows of a branch that any worker has memory for, on all its threads at once."""
    spare = []
    for worker in client.scheduler_info(n_workers=-1)["workers"].values():
        limit = worker["memory_limit"] or MEMORY_LIMIT
        spare.append(max(0.7 * limit - _IDLE_WORKER_BYTES, 0.1 * limit) / worker["nthreads"])
    return int(min(spare) / (6 * len(columns.features) + 140))


def _branch_sizes(rows: int, room: int, least: int | None) -> dict[str, int]:
    """The parameters of a trunk whose branches fit in `room`."""
    whole_number("max_branch_size", room)
    if least is None:
        return {"min_branch_size": min(room // 4 + 1, rows), "max_branch_size": room}
    if 2 * whole_number("min_branch_size", least) > room < rows:
        raise InputError(
            f"min_branch_size = {least:,} allows branches above the {room:,} rows that fit in a worker's "
            "memory. Lower it, or leave it out."
        )
    return {"min_branch_size": least}


def _branch_tasks(partitions: list[Any], trunk: Trees, growth: Growth, shares: list[list[int]]) -> list[Any]:
    """A task for each branch and share of its trees."""
    job, route = uuid4().hex, delayed(branch_tasks.route, nout=branch_count(trunk))
    routed = [route(part, growth.columns, trunk) for part in partitions]
    fit = delayed(branch_tasks.fit_branch)
    return [
        fit(pieces, growth, branch, trees, dask_key_name=f"fit-branch-{job}-{branch}-{trees[0]}")
        for branch, pieces in enumerate(zip(*routed))
        for trees in shares
    ]


def _gather(futures: list[Any]) -> list[Any]:
    """The results in order. Each leaves its worker's memory as soon as it is ready."""
    results = {}
    try:
        for future in as_completed(futures, loop=futures[0].client.loop):
            results[future.key] = future.result()
            future.release()
    finally:
        futures[0].client.cancel([future for future in futures if future.key not in results])
    return [results[future.key] for future in futures]

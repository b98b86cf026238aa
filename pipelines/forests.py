"""An empirical Bayesian forest over a Dask dataframe that is larger than memory."""

import math
import warnings
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple
from uuid import uuid4

import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask import delayed
from distributed import Client, as_completed
from distributed.system import MEMORY_LIMIT

from streamrec.errors import InputError, suggest
from streamrec.forest.base import whole_number
from streamrec.forest.bins import bin_rows
from streamrec.forest.cart import Limits, Target
from streamrec.forest.estimators import (
    EmpiricalBayesianForestClassifier,
    EmpiricalBayesianForestRegressor,
    EmpiricalForest,
)
from streamrec.forest.posterior import draw_trees
from streamrec.forest.trees import Trees, join
from streamrec.forest.trunk import branch_count, grow_trunk, rows_by_branch
from streamrec.pipelines.cluster import away_from_serving, connect
from streamrec.pipelines.parking import Parked

_SAMPLE_VALUES = 1_000_000  # numbers in the trunk's sample
_FOREST_BYTES = 2**27
_IDLE_WORKER_BYTES = 350 * 2**20
_MOST_CLASSES = 1000
_SLACK = 1.5  # a branch may come out this much larger than the sample promised


class _Columns(NamedTuple):
    features: list[Hashable]
    target: Hashable
    classify: bool
    classes: np.ndarray | None = None


class _Survey(NamedTuple):
    """Some partitions' size and classes, and their rows with the smallest random keys."""

    rows: int
    classes: set[Any]
    sample: pd.DataFrame  # indexed by the keys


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

    `features` defaults to every other column, and `classify` to whether the target is not a number.
    `parameters` are the estimator's, with three other defaults. `random_state` is 0. Without
    `min_branch_size`, the trunk splits only until each branch has at most `max_branch_size` rows, by
    default what a worker's thread has memory for. Without `min_samples_leaf`, leaves hold 3 rows, or as
    many as keep the forest to about 130 MB.
    """
    columns = _columns(frame, target, features, classify)
    forest = (EmpiricalBayesianForestClassifier if columns.classify else EmpiricalBayesianForestRegressor)()
    if unknown := sorted(parameters.keys() - forest.get_params().keys()):
        raise InputError(
            f"fit_forest has no parameter {unknown[0]!r}. {suggest(unknown[0], forest.get_params())}"
        )
    forest.set_params(**{"random_state": 0, **parameters})
    forest.n_features_in_ = len(columns.features)
    forest.tree_limits(forest.n_features_in_)
    seed, job = forest.seed(), uuid4().hex
    frame = frame[[*columns.features, target]]
    partitions = (dd.from_pandas(frame) if isinstance(frame, pd.DataFrame) else frame).to_delayed()

    with connect(client, scheduler, dashboard=False) as client:
        options = away_from_serving(client)
        survey = client.compute(_surveyed(partitions, columns, seed), **options).result()
        if not survey.rows:
            raise InputError("The dataframe has no rows.")
        if columns.classify:
            forest.classes_ = np.unique(pd.Series(list(survey.classes)).to_numpy())
            columns = columns._replace(classes=forest.classes_)
        if "min_samples_leaf" not in parameters:
            leaf_bytes = 2 * (16 + 8 * max(1, len(survey.classes)))
            forest.min_samples_leaf = max(3, survey.rows * forest.n_estimators * leaf_bytes // _FOREST_BYTES)
        room = _room(client, columns) if max_branch_size is None else max_branch_size
        trunk, forest.min_branch_size = _trunk(survey, columns, room, parameters.get("min_branch_size"))

        branches, threads = branch_count(trunk), sum(client.nthreads().values())
        routed = [
            delayed(_route, nout=branches)(part, columns, trunk, dask_key_name=f"route-{job}-{k}")
            for k, part in enumerate(partitions)
        ]
        # Where branches are few, each is shared out by trees, so that every thread has work.
        shares = 1 if branches >= 4 * threads else threads // math.gcd(threads, branches)
        shared = np.array_split(range(forest.n_estimators), min(shares, forest.n_estimators))
        tasks = [
            delayed(_fit_branch)(
                pieces,
                forest,
                (seed, branch),
                trees,
                room,
                dask_key_name=f"fit-branch-{job}-{branch}-{trees[0]}",
            )
            for branch, pieces in enumerate(zip(*routed))
            for trees in shared
        ]
        fitted = _gather(client.compute(tasks, **options))

    sizes = [size for _, size in fitted[:: len(shared)]]
    if max(sizes) > _SLACK * room:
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
) -> _Columns:
    if not isinstance(frame, dd.DataFrame | pd.DataFrame):
        raise InputError(f"fit_forest takes a Dask dataframe, not a {type(frame).__name__}.")
    names = [name for name in frame.columns if name != target] if features is None else list(features)
    for name in (target, *names):
        if name not in frame.columns:
            raise InputError(
                f"The dataframe has no column {name!r}. {suggest(str(name), map(str, frame.columns))}"
            )
    if not names or target in names or len(set(names)) < len(names):
        raise InputError(f"The features {names} must be one or more distinct columns other than the target.")
    kind = frame.dtypes[target].kind
    classify = kind not in "iuf" if classify is None else classify
    for name in names if classify else (target, *names):
        if frame.dtypes[name].kind not in "iufb":
            raise InputError(
                f"The column {name!r} holds {frame.dtypes[name]}. Encode it as numbers, or drop it."
            )
    return _Columns(names, target, classify)


def _surveyed(partitions: list[Any], columns: _Columns, seed: int) -> Any:
    surveys = [delayed(_survey)(part, columns, (seed, k)) for k, part in enumerate(partitions)]
    while len(surveys) > 1:
        surveys = [delayed(_merge)(surveys[k : k + 4]) for k in range(0, len(surveys), 4)]
    return surveys[0]


def _survey(part: pd.DataFrame, columns: _Columns, key: tuple[int, int]) -> _Survey:
    values = part[columns.target]
    if values.isna().any():
        raise InputError(f"The target {columns.target!r} has missing values. Drop or fill those rows.")
    classes = _few(set(values.unique())) if columns.classify else set()
    return _Survey(len(part), classes, _lowest(part.set_axis(np.random.default_rng(key).random(len(part)))))


def _merge(surveys: list[_Survey]) -> _Survey:
    rows, classes, samples = zip(*surveys)
    return _Survey(sum(rows), _few(set().union(*classes)), _lowest(pd.concat(samples)))


def _few(classes: set[Any]) -> set[Any]:
    if len(classes) > _MOST_CLASSES:
        raise InputError(f"The target has more than {_MOST_CLASSES:,} classes. Group them, or regress on it.")
    return classes


def _lowest(keyed: pd.DataFrame) -> pd.DataFrame:
    return keyed.iloc[np.argsort(keyed.index)[: max(10_000, _SAMPLE_VALUES // keyed.shape[1])]]


def _room(client: Client, columns: _Columns) -> int:
    """The rows of a branch that any worker has memory for, on all its threads at once."""
    spare = []
    for worker in client.scheduler_info(n_workers=-1)["workers"].values():
        limit = worker["memory_limit"] or MEMORY_LIMIT
        spare.append(max(0.7 * limit - _IDLE_WORKER_BYTES, 0.1 * limit) / worker["nthreads"])
    return int(min(spare) / (10 * len(columns.features) + 200))


def _trunk(survey: _Survey, columns: _Columns, room: int, least: int | None) -> tuple[Trees, int]:
    """The trunk, and the fewest rows that it allows a branch."""
    whole_number("max_branch_size", room)
    if least is not None and 2 * whole_number("min_branch_size", least) > room < survey.rows:
        raise InputError(
            f"min_branch_size = {least:,} allows branches above the {room:,} rows that fit in a worker's "
            "memory. Lower it, or leave it out."
        )
    table, share = _table(survey.sample, columns), len(survey.sample) / survey.rows
    if least is None:
        least = max(1, room // 4)
        limits = Limits(leaf=math.ceil(least * share), split=int(room * share) + 1, forced=True)
    else:
        limits = Limits(leaf=math.ceil(least * share))
    target = _target(table["target"], columns.classes)
    return grow_trunk(np.ascontiguousarray(table["features"]), target, np.ones(len(table)), limits), least


def _table(part: pd.DataFrame, columns: _Columns) -> np.ndarray:
    table = np.empty(len(part), [("features", "f4", (len(columns.features),)), ("target", "f8")])
    with np.errstate(over="ignore"):
        for place, name in enumerate(columns.features):
            table["features"][:, place] = part[name].to_numpy(np.float32, na_value=np.nan)
    values = part[columns.target]
    table["target"] = values if columns.classes is None else pd.Index(columns.classes).get_indexer(values)
    infinite = [*np.isinf(table["features"]).any(0), np.isinf(table["target"]).any()]
    if any(infinite):
        name = [*columns.features, columns.target][infinite.index(True)]
        raise InputError(f"The column {name!r} holds a value that is infinite or beyond 3e38. Replace it.")
    return table


def _target(values: np.ndarray, classes: np.ndarray | None) -> Target:
    return Target(values, 0 if classes is None else len(classes))


def _route(part: pd.DataFrame, columns: _Columns, trunk: Trees) -> list[Parked]:
    table = _table(part, columns)
    return [Parked(table[rows]) for rows in rows_by_branch(trunk, np.ascontiguousarray(table["features"]))]


def _fit_branch(
    pieces: Sequence[Parked], forest: EmpiricalForest, key: tuple[int, int], trees: np.ndarray, room: int
) -> tuple[Trees, int]:
    """Some of a branch's trees, and its rows."""
    size, random = sum(piece.rows for piece in pieces), np.random.default_rng(key)
    counts = [
        piece.rows if size <= _SLACK * room else math.ceil(piece.rows * room / size) for piece in pieces
    ]
    rows, values, end = np.empty((sum(counts), forest.n_features_in_), np.float32), np.empty(sum(counts)), 0
    for piece, count in zip(pieces, counts):
        table = piece.read()
        if count < len(table):
            table = random.choice(table, count, replace=False)
        rows[end : end + count], values[end : end + count] = table["features"], table["target"]
        end += count
    binned = bin_rows(rows, forest.max_bins)
    del rows
    target, limits = _target(values, getattr(forest, "classes_", None)), forest.tree_limits(len(binned.sizes))
    return draw_trees(binned, target, np.ones(len(values)), limits, key, trees.tolist()), size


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

"""The tasks of `fit_forest`. They do without scikit-learn, which would cost each worker time and memory."""

import math
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from streamrec.errors import InputError
from streamrec.forest.bins import bin_rows
from streamrec.forest.cart import Limits, Target
from streamrec.forest.posterior import draw_trees
from streamrec.forest.trees import Trees
from streamrec.forest.trunk import rows_by_branch
from streamrec.pipelines.forests.disk_array import Parked

SLACK = 1.5  # a branch may come out this much larger than the sample promised

_SAMPLE_VALUES = 1_000_000  # numbers in the trunk's sample
_MOST_CLASSES = 1000


class TrainingColumns(NamedTuple):
    """What to take from the dataframe."""

    features: list[Hashable]
    target: Hashable
    classify: bool
    classes: Sequence[Any] = ()  # known after the survey


class Survey(NamedTuple):
    """Some partitions' size and classes, and their rows with the smallest random keys."""

    rows: int
    classes: set[Any]
    sample: pd.DataFrame  # indexed by the keys


class Growth(NamedTuple):
    """How every branch is fitted."""

    columns: TrainingColumns
    limits: Limits
    max_bins: int | None
    seed: int
    room: int  # the rows that a task has memory for


def survey(part: pd.DataFrame, columns: TrainingColumns, key: tuple[int, int]) -> Survey:
    """Count and sample one partition."""
    values = part[columns.target]
    if values.isna().any():
        raise InputError(f"The target {columns.target!r} has missing values. Drop or fill those rows.")
    classes = _few(set(values.unique())) if columns.classify else set()
    return Survey(len(part), classes, _lowest(part.set_axis(np.random.default_rng(key).random(len(part)))))


def merge(surveys: list[Survey]) -> Survey:
    """One survey of several."""
    rows, classes, samples = zip(*surveys)
    return Survey(sum(rows), _few(set().union(*classes)), _lowest(pd.concat(samples)))


def as_numbers(part: pd.DataFrame, columns: TrainingColumns) -> tuple[np.ndarray, Target]:
    """A partition as float32 rows and their target."""
    rows, labels = np.empty((len(part), len(columns.features)), np.float32), part[columns.target]
    with np.errstate(over="ignore"):
        for place, name in enumerate(columns.features):
            rows[:, place] = part[name].to_numpy(np.float32, na_value=np.nan)
    values = pd.Index(columns.classes).get_indexer(labels) if columns.classify else labels.to_numpy(float)
    overflows = np.append(np.isinf(rows).any(0), np.isinf(values).any())
    for name, infinite in zip([*columns.features, columns.target], overflows):
        if infinite:
            raise InputError(
                f"The column {name!r} holds a value that is infinite or beyond 3e38. Replace it."
            )
    return rows, Target(values, len(columns.classes))


def route(part: pd.DataFrame, columns: TrainingColumns, trunk: Trees) -> list[Parked]:
    """A partition's rows for each branch."""
    rows, target = as_numbers(part, columns)
    layout = np.dtype([("features", "f4", rows.shape[1:]), ("target", "f8")])
    return [
        Parked(np.rec.fromarrays([rows[at], target.values[at]], layout)) for at in rows_by_branch(trunk, rows)
    ]


def fit_branch(pieces: Sequence[Parked], growth: Growth, branch: int, trees: list[int]) -> tuple[Trees, int]:
    """Some of a branch's trees, and the number of its rows."""
    size, key = sum(piece.rows for piece in pieces), (growth.seed, branch)
    share = 1 if size <= SLACK * growth.room else growth.room / size
    random = np.random.default_rng(key)
    counts = [math.ceil(share * piece.rows) for piece in pieces]
    rows, values = np.empty((sum(counts), len(growth.columns.features)), np.float32), np.empty(sum(counts))
    for piece, count, end in zip(pieces, counts, np.cumsum(counts)):
        table = piece.read() if share == 1 else random.choice(piece.read(), count, replace=False)
        rows[end - count : end], values[end - count : end] = table["features"], table["target"]
    binned, target = bin_rows(rows, growth.max_bins), Target(values, len(growth.columns.classes))
    del rows
    return draw_trees(binned, target, np.ones(len(values)), growth.limits, key, trees), size


def _few(classes: set[Any]) -> set[Any]:
    if len(classes) > _MOST_CLASSES:
        raise InputError(f"The target has more than {_MOST_CLASSES:,} classes. Group them, or regress on it.")
    return classes


def _lowest(keyed: pd.DataFrame) -> pd.DataFrame:
    return keyed.iloc[np.argsort(keyed.index)[: max(10_000, _SAMPLE_VALUES // keyed.shape[1])]]

import gc
import pickle
import time
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import get_task_stream
from sklearn.datasets import make_friedman1

from streamrec import StreamrecError
from streamrec.pipelines import fit_forest
from streamrec.pipelines.cluster.connection import connect
from streamrec.pipelines.forests.disk_array import Parked

X, y = make_friedman1(4000, 5, noise=0.5, random_state=0)
FEATURES = pd.DataFrame(X, columns=list("abcde"))


def frame(target=y, **columns):
    return dd.from_pandas(FEATURES.assign(y=target, **columns), npartitions=5)


def test_each_branch_is_a_task_and_the_trunk_is_only_as_deep_as_memory_requires(client):
    with get_task_stream(client) as stream:
        forest = fit_forest(frame().loc[:2999], "y", client, n_estimators=10, max_branch_size=800)
    assert forest.branch_sizes_.sum() == 3000
    assert 200 < forest.branch_sizes_.min() <= forest.branch_sizes_.max() <= 800
    assert sum(str(task["key"]).startswith("fit-branch") for task in stream.data) >= len(forest.branch_sizes_)
    assert forest.score(FEATURES[3000:], y[3000:]) > 0.85
    assert len(fit_forest(frame(), "y", client, n_estimators=2).branch_sizes_) == 1


@pytest.mark.parametrize("trunk", [{}, {"min_branch_size": 900}])
def test_the_forest_does_not_depend_on_the_workers(client, trunk):
    on_two = fit_forest(frame(), "y", client, n_estimators=5, **trunk)
    with connect(workers=3, dashboard=False) as others:
        on_three = fit_forest(frame(), "y", others, n_estimators=5, **trunk)
    for ours, theirs in zip(on_two.trees_, on_three.trees_):
        np.testing.assert_array_equal(ours, theirs)


def test_text_labels_give_a_classifier_even_where_a_partition_lacks_a_class(client, tmp_path):
    labels = np.where(np.arange(len(y)) < 3, "rare", np.where(X[:, 0] > 0.5, "big", "small"))
    holes = pd.array(np.where(X[:, 1] > 0.5, None, 1), "Int64")
    forest = fit_forest(frame(labels, f=holes), "y", client, n_estimators=4, max_branch_size=1500)
    forest.save(tmp_path / "forest")
    assert list(forest.classes_) == ["big", "rare", "small"]
    assert forest.branch_sizes_.max() <= 1500  # although its halves are pure
    assert type(forest).load(tmp_path / "forest").score(FEATURES.assign(f=holes), labels) > 0.99


@pytest.mark.parametrize("most", [3000, 5000])
def test_a_trunk_that_memory_cut_short_is_as_stable_as_its_splits(client, most):
    step = y + 50 * (X[:, 2] > 0.5)
    forest = fit_forest(frame(step), "y", client, n_estimators=1, max_branch_size=most)
    assert forest.trunk_stability(FEATURES, step, draws=5)["stability"] == 1


def test_a_branch_that_cannot_split_is_thinned_with_a_warning(client):
    with pytest.warns(UserWarning, match="4,000 rows could not be split"):
        forest = fit_forest(frame(f=1), "y", client, features=["f"], n_estimators=4, max_branch_size=1000)
    assert forest.predict(pd.DataFrame({"f": [1]}))[0] == pytest.approx(y.mean(), abs=0.6)


@pytest.mark.parametrize(
    ("rows", "arguments", "message"),
    [
        (frame(), {"target": "yy"}, "no column 'yy'. Did you mean 'y'"),
        (frame(np.where(y > 25, np.nan, y)), {}, "'y' has missing values"),
        (frame(colour="red"), {}, "'colour' holds"),
        (FEATURES.set_axis(list("abcyy"), axis=1), {}, "several columns named 'y'"),
        (frame(f=np.inf), {}, "'f' holds a value that is infinite"),
        (frame().query("a > 5"), {}, "no rows"),
        (frame(), {"n_estimator": 3}, "Did you mean 'n_estimators'"),
        (frame(), {"min_branch_size": 900, "max_branch_size": 1000}, "Lower it"),
    ],
)
def test_a_mistake_gets_an_error_that_names_it(client, rows, arguments, message):
    with pytest.raises(StreamrecError, match=message):
        fit_forest(rows, **{"target": "y", "client": client, **arguments})


@pytest.mark.slow
def test_worker_processes_give_the_same_forest_and_leave_no_rows_behind(client):
    options = {"n_estimators": 4, "max_branch_size": 800}
    with connect(processes=True, workers=2, dashboard=False) as others:
        apart = fit_forest(frame(), "y", others, **options)
        folders = others.run(lambda dask_worker: dask_worker.local_directory).values()
        deadline = time.monotonic() + 60
        while left := [path for folder in folders for path in Path(folder).glob("parked-*")]:
            assert time.monotonic() < deadline, left
            time.sleep(0.1)
    np.testing.assert_array_equal(
        apart.predict(FEATURES), fit_forest(frame(), "y", client, **options).predict(FEATURES)
    )


def test_a_parked_array_travels_by_value_and_leaves_no_file():
    parked = Parked(np.arange(5))
    moved, path = pickle.loads(pickle.dumps(parked)), Path(parked._path)
    del parked
    gc.collect()
    assert not path.exists()
    assert moved.read().tolist() == [0, 1, 2, 3, 4]

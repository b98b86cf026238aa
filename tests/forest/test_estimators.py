import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.datasets import make_friedman1
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from streamrec import StreamrecError
from streamrec.forest import (
    BayesianForestClassifier,
    BayesianForestRegressor,
    EmpiricalBayesianForestClassifier,
    EmpiricalBayesianForestRegressor,
)

X, y = make_friedman1(900, 6, noise=0.5, random_state=0)
FRAME = pd.DataFrame(X, columns=list("abcdef"))
LABELS = np.array(["low", "mid", "top"], object)[np.digitize(y, [12, 17])]


def regressor(**parameters):
    return EmpiricalBayesianForestRegressor(20, min_branch_size=200, random_state=0).set_params(**parameters)


@pytest.mark.parametrize(
    "forest",
    [
        BayesianForestRegressor(5),
        BayesianForestClassifier(5),
        EmpiricalBayesianForestRegressor(5, min_branch_size=10),
        EmpiricalBayesianForestClassifier(5, min_branch_size=10),
    ],
    ids=repr,
)
def test_forests_pass_the_checks_of_scikit_learn(forest):
    unlike = {"check_sample_weight_equivalence_on_dense_data": "each row draws a weight of its own"}
    results = check_estimator(forest, expected_failed_checks=unlike, on_skip=None, on_fail=None)
    assert len(results) > 40
    assert {
        result["check_name"]: result["exception"] for result in results if result["status"] == "failed"
    } == {}


def test_a_forest_learns_inside_a_pipeline():
    assert cross_val_score(make_pipeline(StandardScaler(), regressor()), X, y, cv=3).min() > 0.7


def test_mean_spread_and_quantiles_summarise_the_draws():
    forest = regressor().fit(X, y)
    draws, (mean, spread) = forest.predict_draws(X), forest.predict(X, return_std=True)
    assert draws.shape == (20, len(X))
    np.testing.assert_allclose([mean, spread], [draws.mean(0), draws.std(0)])
    np.testing.assert_allclose(
        forest.predict_quantiles(X, [0.1, 0.9]), np.quantile(draws, [0.1, 0.9], axis=0)
    )


def test_the_spread_of_a_single_leaf_is_the_standard_error_of_the_mean():
    forest = BayesianForestRegressor(400, min_samples_leaf=len(y), random_state=0).fit(X, y)
    assert forest.predict(X[:1], return_std=True)[1][0] == pytest.approx(y.std() / np.sqrt(len(y)), rel=0.15)


def test_a_classifier_gives_labels_and_probabilities_with_their_spread():
    forest = EmpiricalBayesianForestClassifier(20, min_branch_size=200, random_state=0).fit(
        X[:700], LABELS[:700]
    )
    chances, spreads = forest.predict_proba(X[700:], return_std=True)
    assert chances.shape == spreads.shape == (200, 3)
    np.testing.assert_allclose(chances.sum(1), 1)
    assert np.mean(forest.predict(X[700:]) == LABELS[700:]) > 0.65


def test_importances_find_the_feature_that_does_nothing():
    shares = regressor().fit(X, y).feature_importances_
    assert shares.sum() == pytest.approx(1)
    assert (shares.argmax(), shares.argmin()) == (3, 5)


def test_the_seed_decides_the_forest_and_the_threads_do_not():
    first, threaded, other = (
        regressor(**change).fit(X, y).predict(X) for change in ({}, {"n_jobs": 3}, {"random_state": 1})
    )
    assert np.array_equal(first, threaded)
    assert not np.array_equal(first, other)


def test_rows_of_weight_zero_take_no_part():
    weights = np.arange(len(y)) % 2
    weighted = regressor().fit(X, np.where(weights, y, 1e6), weights)
    np.testing.assert_array_equal(weighted.predict(X), regressor().fit(X[1::2], y[1::2]).predict(X))


def test_no_branch_is_smaller_than_asked():
    sizes = regressor().fit(X, y).branch_sizes_
    assert len(sizes) > 2
    assert sizes.min() >= 200
    assert sizes.sum() == len(y)


def test_a_planted_split_is_stable_and_a_split_on_noise_is_not():
    step = 5 * (X[:, 2] > 0.5) + np.random.default_rng(0).normal(size=len(y))
    trunk = regressor(min_branch_size=180).fit(FRAME, step).trunk_stability(FRAME, step)
    root = trunk["root"]
    assert (root["feature"], root["stability"], root["rows"]) == ("c", 1, len(y))
    assert trunk["stability"] <= min(root["left"]["stability"], root["right"]["stability"]) < 0.7


@pytest.mark.parametrize(
    ("forest", "target"),
    [(regressor(), y), (BayesianForestClassifier(5), LABELS), (BayesianForestClassifier(5), y > 9)],
)
def test_a_saved_forest_is_the_same_and_holds_no_pickle(forest, target, tmp_path):
    forest = clone(forest).fit(FRAME, target)
    forest.save(tmp_path / "forest")
    assert all(array.dtype != object for array in np.load(tmp_path / "forest", allow_pickle=False).values())
    loaded = type(forest).load(tmp_path / "forest")
    assert loaded.get_params() == forest.get_params()
    assert list(loaded.feature_names_in_) == list(FRAME)
    np.testing.assert_array_equal(loaded.predict(FRAME), forest.predict(FRAME), strict=True)


def test_a_file_that_is_not_this_forest_is_refused(tmp_path):
    forest = regressor().fit(X, y)
    forest.save(tmp_path / "good")
    (tmp_path / "cut").write_bytes((tmp_path / "good").read_bytes()[:900])
    forest.trees_.nodes["left"][0] = 10**9
    forest.save(tmp_path / "astray")
    for name, message in ("cut", "damaged"), ("astray", "damaged"), ("absent", "Cannot read"):
        with pytest.raises(StreamrecError, match=message):
            EmpiricalBayesianForestRegressor.load(tmp_path / name)
    with pytest.raises(StreamrecError, match=r"EmpiricalBayesianForestRegressor\.load"):
        BayesianForestClassifier.load(tmp_path / "good")


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: regressor().fit(X, y[1:]), "inconsistent numbers of samples"),
        (lambda: regressor().fit(X[:, 0], y), "Expected 2D array"),
        (lambda: regressor().fit(X, np.where(y > 20, np.nan, y)), "missing values"),
        (lambda: BayesianForestClassifier().fit(X, np.where(y > 20, None, LABELS)), "missing values"),
        (lambda: regressor().fit(FRAME.assign(a="red"), y), "red"),
        (lambda: regressor().fit(FRAME.assign(a=pd.Timestamp("2024")), y), "'a' holds datetime"),
        (lambda: regressor().fit(X, y).save("no/such/folder"), "Cannot write the forest no/such"),
        (lambda: regressor().fit(X, y, -y), "sample_weight"),
        (lambda: regressor().fit(X, y).predict(X[:, :4]), "expecting 6 features"),
        (
            lambda: regressor().fit(FRAME, y).predict(FRAME.rename(columns={"a": "z"})),
            "unseen at fit time:\n- z",
        ),
        (lambda: regressor().fit(FRAME, y).predict(FRAME[list("bacdef")]), "same order"),
        (lambda: regressor(max_features="half").fit(X, y), "max_features"),
        (lambda: regressor(min_samples_leaf=0).fit(X, y), "min_samples_leaf"),
    ],
)
def test_a_mistake_gets_an_error_that_names_it(mistake, message):
    with pytest.raises(StreamrecError, match=message):
        mistake()


def test_a_fit_that_fails_leaves_no_old_trees_to_read_its_columns():
    forest = regressor().fit(X, y)
    with pytest.raises(StreamrecError):
        forest.fit(X[:, :1], y, sample_weight=-y)
    with pytest.raises(NotFittedError):
        forest.predict(X[:, :1])


def test_a_notebook_shows_the_trunk_and_names_stay_text():
    html = regressor().fit(FRAME.rename(columns={"d": "<b>d</b>"}), y)._repr_mimebundle_()["text/html"]
    assert "&lt;b&gt;d&lt;/b&gt; &lt;= 0." in html
    assert "<b>d" not in html
    assert "Not fitted" in regressor()._repr_html_()

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamrec.forest.bins import bin_rows
from streamrec.forest.cart import Limits, Target, grow
from tests.naive.cart import fitted_values


def predict(tree, X):
    return tree.values[tree.leaves(np.array(X, np.float32), np.zeros((1, len(X))))[0]]


def problem(seed, rows, classes, missing, levels):
    random = np.random.default_rng(seed)
    X = random.integers(levels, size=(rows, 3)).astype(np.float32)
    y = X[:, 0] * (X[:, 1] > levels / 2) / levels + random.normal(0, 0.3, rows)
    X[random.random(X.shape) < missing] = np.nan
    if classes:
        y = y.argsort().argsort() * classes // rows
    outputs = np.eye(classes)[y] if classes else y[:, None]
    return X, Target(y, classes), outputs, random.standard_exponential(rows)


@given(st.integers(0, 999), st.sampled_from([0, 2, 5]), st.sampled_from([0, 0.2]), st.integers(1, 6))
def test_a_tree_equals_its_slow_twin(seed, classes, missing, leaf):
    X, target, outputs, weights = problem(seed, 40, classes, missing, levels=20)
    tree = grow(bin_rows(X), target, weights, Limits(leaf), seed)
    np.testing.assert_allclose(predict(tree, X), fitted_values(X, outputs, weights, leaf), atol=1e-9)


@pytest.mark.parametrize("classes", [0, 3])
def test_a_tree_that_subtracts_histograms_equals_its_slow_twin(classes):
    X, target, outputs, weights = problem(1, 9000, classes, missing=0.1, levels=6)
    tree = grow(bin_rows(X), target, weights, Limits(leaf=100, depth=4))
    np.testing.assert_allclose(predict(tree, X), fitted_values(X, outputs, weights, 100, 4), atol=1e-9)


def test_a_node_tries_more_features_only_when_the_first_cannot_split():
    X = np.zeros((40, 6), np.float32)
    X[:, 4] = np.arange(40)
    for seed in range(5):
        tree = grow(bin_rows(X), Target(X[:, 4] // 10), np.ones(40), Limits(features=1), seed)
        np.testing.assert_allclose(predict(tree, X)[:, 0], X[:, 4] // 10)


def test_a_threshold_lies_midway_and_an_unforeseen_missing_value_follows_the_majority():
    X = np.float32([[0], [1], [9], [10], [11]])
    tree = grow(bin_rows(X), Target(np.array([0.0, 0, 1, 1, 1])), np.ones(5), Limits())
    assert predict(tree, [[4.9], [5.1], [np.nan]])[:, 0].tolist() == [0, 1, 1]


def test_a_large_offset_in_the_target_changes_no_split():
    X, target, _, weights = problem(3, 300, 0, 0, levels=50)
    plain, shifted = (grow(bin_rows(X), Target(target.values + by), weights, Limits(5)) for by in (0, 1e9))
    np.testing.assert_allclose(predict(shifted, X) - 1e9, predict(plain, X), atol=1e-5)


@given(st.integers(0, 999), st.integers(3, 300))
def test_bins_keep_order_and_agree_with_their_edges(seed, most):
    random = np.random.default_rng(seed)
    column = (random.lognormal(size=500) * (random.random(500) < 0.7)).astype(np.float32)
    column[:5] = np.nan
    codes, edges, sizes = bin_rows(column[:, None], most)
    assert codes.max() < sizes[0] <= most
    assert not codes[:5].any()
    np.testing.assert_array_equal(codes[5:, 0], np.searchsorted(edges[0], column[5:]))


def test_a_spike_leaves_its_bins_to_the_other_values():
    column = np.append(np.zeros(49_000), np.arange(1, 1001)).astype(np.float32)
    assert bin_rows(column[:, None], 256).sizes[0] > 200

import numpy as np

from streamrec.forest.bins import bin_rows
from streamrec.ranking.shortlists import FIRST_INPUT, RANK
from streamrec.reranking.binned import BinnedFeatures

FEATURES = np.random.default_rng(0).uniform(-6, 29, (5000, 5)).astype(np.float32)
FEATURES[:, RANK] = np.arange(5000) % 100


def test_rows_and_columns_are_those_of_the_whole():
    binned = BinnedFeatures.of(FEATURES)
    whole = np.asarray(binned)
    np.testing.assert_array_equal(whole[:, RANK], FEATURES[:, RANK])
    np.testing.assert_allclose(whole, FEATURES, atol=0.18)
    np.testing.assert_array_equal(np.asarray(binned[10:20]), whole[10:20])
    for column in range(whole.shape[1]):
        np.testing.assert_array_equal(binned[:, column], whole[:, column], strict=True)


def test_an_exact_feature_goes_the_way_of_its_bin():
    exact, stored = FEATURES[:, FIRST_INPUT:], np.asarray(BinnedFeatures.of(FEATURES))[:, FIRST_INPUT:]
    for column, cuts in enumerate(bin_rows(np.ascontiguousarray(stored), 64).edges):
        assert np.mean(cuts.searchsorted(exact[:, column]) != cuts.searchsorted(stored[:, column])) < 0.005


def test_extreme_values_fall_into_the_outermost_bins():
    stored = np.asarray(BinnedFeatures.of(np.array([[-1e9, 0, -1e9, 1e9, np.inf]], np.float32)))
    assert np.isfinite(stored).all()
    assert stored[0, 2] < -6 and stored[0, 3] == stored[0, 4] > 29

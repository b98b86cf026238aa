from math import log2

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import ndcg_score

from streamrec import StreamrecError
from streamrec.metrics import calibration, calibration_error, measure_list


def test_metrics_equal_a_worked_example():
    assert measure_list("xaybz", truth="abc", k=5) == pytest.approx(
        {
            "ndcg@5": (1 / log2(3) + 1 / log2(5)) / (1 + 1 / log2(3) + 1 / log2(4)),
            "recall@5": 2 / 3,
            "precision@5": 2 / 5,
            "hit_rate@5": 1,
            "mrr@5": 1 / 2,
        }
    )


def test_an_item_taken_twice_counts_once():
    figures = measure_list(["a", "b", "c"], truth=["a", "a"], k=3)
    assert (figures["precision@3"], figures["recall@3"], figures["ndcg@3"]) == (1 / 3, 1, 1)


def test_an_item_listed_twice_counts_once():
    assert measure_list("aaa", truth="ab", k=3)["recall@3"] == 1 / 2


def test_a_short_list_is_charged_for_its_empty_places():
    assert measure_list("a", truth="a", k=4)["precision@4"] == 1 / 4


def test_a_hit_past_k_is_a_miss():
    assert set(measure_list("xya", truth="a", k=2).values()) == {0}


def test_an_empty_truth_is_refused():
    with pytest.raises(StreamrecError, match="truth holds 0 items"):
        measure_list("abc", truth=[])


@given(st.permutations(range(15)), st.sets(st.integers(0, 14), min_size=1), st.integers(1, 15))
def test_ndcg_equals_scikit_learns(ranked, truth, k):
    expected = ndcg_score([[item in truth for item in ranked]], [-np.arange(15)], k=k)
    assert measure_list(ranked, truth, k)[f"ndcg@{k}"] == pytest.approx(expected)


def test_calibration_equals_a_worked_example():
    rows = calibration(np.array([0.8, 0.1, 0.6, 0.3]), np.array([True, False, True, False]), bins=2)
    assert rows == pytest.approx(np.array([[0.2, 0, 2], [0.7, 1, 2]]))
    assert calibration_error(rows) == pytest.approx(0.25)

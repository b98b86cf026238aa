import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from streamrec.ranking.arrays import among, distinct, highest

NUMBERS = st.lists(st.integers(0, 20), max_size=30).map(lambda numbers: np.array(numbers, np.int32))


@given(NUMBERS, NUMBERS)
def test_sets_of_numbers_equal_numpys(one, other):
    assert distinct(one, other).tolist() == np.union1d(one, other).tolist()
    assert among(one, np.sort(other)).tolist() == np.isin(one, other).tolist()


@given(NUMBERS, st.integers(1, 40))
def test_the_highest_scores_come_in_order_and_ties_by_row(scores, count):
    assert highest(scores, count).tolist() == sorted(range(len(scores)), key=lambda row: -scores[row])[:count]

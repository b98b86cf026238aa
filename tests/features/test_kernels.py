"""The transaction kernels, their feature maps, and the paper's learner on explicit pairs."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.svm import SVC

from streamrec import StreamrecError
from streamrec.features.kernels import Transaction, feature_map, gram, preference_gram
from streamrec.ranking.pairs import PairLearner, pairs_of
from tests.naive.ranker import hinge_pass

KERNELS = ("collective", "personal", "combined")
sources = st.dictionaries(st.sampled_from("abcd"), st.integers(-3, 3), max_size=3)


def transactions(count):
    one = st.builds(Transaction, st.sampled_from(["u", "v", None]), st.tuples(*[sources] * count))
    return st.lists(one, min_size=2, max_size=4)


def by_definition(x, z, kernel):
    product = math.prod(
        sum(one[key] * other.get(key, 0) for key in one) for one, other in zip(x.sources, z.sources)
    )
    return product * ((kernel != "personal") + (kernel != "collective" and x.user == z.user is not None))


def preferences(seed, count):
    """Users who each love one colour, choosing between two items."""
    random = np.random.default_rng(seed)
    for user in random.integers(3, size=count).tolist():
        context, other = [f"last {random.integers(2)}"], (user + random.integers(1, 3)) % 3
        sides = ([f"colour {colour}", f"size {random.integers(2)}"] for colour in (user, other))
        yield tuple(Transaction(f"u{user}", [context, item]) for item in sides)


@given(st.integers(1, 4).flatmap(transactions), st.sampled_from(KERNELS))
def test_the_feature_maps_inner_product_is_the_kernel(batch, kernel):
    expected = np.reshape(
        [by_definition(x, z, kernel) for x, z in itertools.product(batch, batch)], (len(batch), -1)
    )
    assert gram(batch, kernel=kernel) == pytest.approx(expected)
    assert gram(batch[:1], batch[1:], kernel) == pytest.approx(expected[:1, 1:])
    explicit = feature_map(batch, kernel, bits=None)
    assert (explicit @ explicit.T).toarray() == pytest.approx(expected)
    assert gram(batch, kernel=kernel, bits=22) == pytest.approx(expected)


def test_signed_hashing_is_unbiased_in_a_small_table():
    batch = [Transaction(None, [[f"{row} {at}" for at in range(6)], ["a", "b", "c"]]) for row in range(200)]
    collisions = gram(batch, bits=4)[~np.eye(200, dtype=bool)]
    assert collisions.std() > 2
    assert abs(collisions.mean()) < 0.1


def test_a_kernel_machine_learns_from_the_preference_kernel():
    train, test = list(preferences(0, 60)), list(preferences(1, 30))
    differences = feature_map([pair[0] for pair in train]) - feature_map([pair[1] for pair in train])
    assert preference_gram(train, bits=17) == pytest.approx((differences @ differences.T).toarray())
    both = train + [pair[::-1] for pair in train]
    machine = SVC(kernel="precomputed").fit(preference_gram(both), [1] * 60 + [0] * 60)
    assert machine.predict(preference_gram(test, both)).all()


@pytest.mark.parametrize(("bits", "l2"), [(3, 0.0), (12, 0.9), (19, 0.01)])
def test_the_pair_learner_equals_plain_descent_on_the_feature_map(bits, l2):
    pairs = list(preferences(2, 90))
    winners, losers = (feature_map([pair[side] for pair in pairs], bits=bits) for side in (0, 1))
    learner = PairLearner(bits, rate=0.13, l2=l2)
    learner.learn(pairs_of(pairs))
    expected = hinge_pass(np.zeros(1 << bits), (row.toarray()[0] for row in winners - losers), 0.13, l2)
    assert np.abs(learner.weights - expected).max() < 1e-4
    assert learner.margins(pairs_of(pairs)) == pytest.approx((winners - losers) @ expected, abs=1e-4)


@pytest.mark.parametrize(
    ("batch", "options", "words"),
    [
        ([Transaction("u", [["a"]])], {"kernel": "both"}, "'both'"),
        ([Transaction("u", [["a"]])], {"bits": 64}, "64"),
        ([Transaction("u", [["a"]]), Transaction("u", [["a"], ["b"]])], {}, "number of sources"),
        ([Transaction("u", ["red"])], {}, "'red'"),
    ],
)
def test_a_wrong_transaction_gets_a_clear_error(batch, options, words):
    with pytest.raises(StreamrecError, match=words):
        gram(batch, **options)

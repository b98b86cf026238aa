"""Each kernel of the ranker against its slow twin."""

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamrec.features.families.habits import HABITS
from streamrec.features.hashing import combine, hash_text, hash_texts
from streamrec.ranking import layout
from streamrec.ranking.tokens import AGAIN
from tests.naive import inputs as shared
from tests.naive import ranker as naive
from tests.ranking.shops import START, catalogue, frame, inputs_of, learned, query_of, random_log

KINDS = catalogue(40, 5)


def contexts_of(query, kind):
    contexts = query.workspace.contexts
    count = contexts.counts[kind]
    return list(zip(contexts.slots[kind, :count].tolist(), contexts.weighted[kind, :count].tolist()))


def tokens_of(item, inputs):
    """An item's two tokens, which are others once the user has had it, or its kind."""
    had = [inputs[layout.INPUT_NAMES.index(name)] > 0 for name in ("seen", "attribute 1 share of baskets")]
    return item + AGAIN * int(had[0]), item % 5 + AGAIN * int(had[1])


def last_example(model):
    return model.ranker._trainer.learning.example


def dense_score(dense, inputs):
    hidden, bias, outputs = np.split(dense[: layout.GAINS], [layout.BIAS, layout.OUTPUT])
    layer = hidden.reshape(layout.INPUTS, -1), bias, outputs.reshape(3, -1)
    return (
        inputs[0]
        + inputs[1]
        + naive.network(*layer, inputs, int(inputs[layout.INPUT_NAMES.index("seen")] > 0))
    )


def test_the_hash_keeps_its_golden_values():
    assert hash_texts(pa.array(["", "a", "Größe"])).tolist() == [
        5356959477337619253,
        17304511418018422687,
        5874046912689257761,
    ]
    assert combine(1, 2) == 12893052976874400992


@given(st.lists(st.text(), min_size=1))
def test_every_way_to_hash_a_text_agrees(texts):
    expected = [naive.text_hash(text) for text in texts]
    assert hash_texts(pa.array(["sliced off", *texts])[1:]).tolist() == expected
    assert [hash_text(text) for text in texts] == expected


@pytest.mark.parametrize("seed", range(3))
def test_counters_equal_counting_the_log_anew(seed):
    log = random_log(seed, baskets=120, users=4)
    query = query_of(learned(log, KINDS), "u1", day=63)
    for number, inputs in enumerate(inputs_of(query, range(40))[1]):
        expected = naive.history_inputs(log, "u1", f"i{number}", KINDS, 63)
        expected |= shared.trend_inputs(log, f"i{number}", "seen" in expected)
        for column, (name, signal, *_) in enumerate(layout.DECLARED):
            if signal not in ("history", "trends") or layout.DECLARED[column] in HABITS.inputs:
                continue
            assert inputs[column] == pytest.approx(np.log2(1 + expected.get(name, 0)), abs=2e-4), name


@pytest.mark.parametrize("seed", range(3))
def test_habits_equal_their_running_means_but_for_rounding_to_bytes(seed):
    log = random_log(seed, baskets=200, users=3, items=20)
    found = inputs_of(query_of(learned(log, KINDS), "u1", day=60.3), range(40))[1]
    expected = np.array([naive.habit_inputs(log, "u1", item, 60.3) for item in KINDS])
    assert expected[:20].std(axis=0).min() > 0.1
    assert found[:, layout.first_of(HABITS) :][:, :5] == pytest.approx(expected, abs=0.06)


def test_the_priors_head_lists_the_items_by_their_decayed_sales():
    log = random_log(1, baskets=200) + [(f"last{at}", ["i0"], 61) for at in range(5)]
    trends = learned(log, KINDS).ranker.model.trends
    weights = {"sold in hours": 8, "sold in days": 4, "first tries": 4, "sold in weeks": 0.5}
    inputs = [shared.trend_inputs(log, item) for item in KINDS]
    priors = np.array([sum(weight * one[name] for name, weight in weights.items()) for one in inputs])
    assert trends.best_sellers[: trends.best_seller_count].tolist() == np.argsort(-priors).tolist()


@pytest.mark.parametrize("user", ["u3", "nobody"])
def test_context_tokens_equal_listing_them_by_hand(user):
    log = random_log(2, largest=1)
    query, gains = query_of(model := learned(log, KINDS), user, day=61.3), model.ranker.model.weights.dense[0]
    for kind, expected in enumerate(naive.default_contexts(log, user, KINDS, 61.3, START.value // 1000)):
        weighed = [
            (slot, amount * gains[layout.GAINS + kind * layout.GROUPS + group])
            for group, slot, amount in expected
        ]
        assert len(expected) > 2
        assert np.array(contexts_of(query, kind)) == pytest.approx(np.array(weighed), rel=0, abs=1e-5)


@pytest.mark.parametrize("bits", [4, 12])
def test_a_score_is_its_hashed_terms_plus_the_network(bits):
    model = learned(random_log(2), KINDS, bits=bits)
    query = query_of(model, "u3", day=61)
    weights, dense = query.model.weights.hashed[::2], query.model.weights.served[0].astype(float)
    for item, (score, inputs) in enumerate(zip(*inputs_of(query, range(40)))):
        for kind, number in enumerate(tokens_of(item, inputs)):
            features = naive.hashed_features(contexts_of(query, kind), [number], 1 << bits)
            assert inputs[kind] == pytest.approx(weights @ features, abs=1e-5)
        assert score == pytest.approx(dense_score(dense, inputs), abs=1e-4)


@pytest.mark.parametrize("loss", ["softmax", "logistic", "hinge"])
def test_a_basket_takes_one_adagrad_step_down_its_loss(loss):
    log = [
        *random_log(3, baskets=700, largest=1),
        ("newcomer", ["i0"], 60),
    ]  # so that no guest's example is due
    model, size = learned(log, KINDS, loss=loss, bits=18, negatives=6), 1 << 18
    query = query_of(model, "u3", day=61)
    contexts = [contexts_of(query, kind) for kind in range(2)]
    inputs = inputs_of(query, range(40))[1]
    hashed, dense, sums = (array.astype(float) for array in list(query.model.weights)[:3])
    dense, sums = dense[0], sums[0]

    model.learn(frame([("u3", ["i7", "i8"], 61)]))
    example = last_example(model)
    rows = example.rows
    items, odds = example.items[:rows].tolist(), example.importance[:rows].astype(float)
    scores = np.array([dense_score(dense, inputs[item]) for item in items])
    slopes = naive.slopes(lambda at: naive.example_loss(loss, at, odds, 2), scores)
    assert items[:2] == [7, 8]
    assert model.ranker._trainer.learning.gradients.slopes[:rows] == pytest.approx(slopes, abs=1e-4)

    stepped, squares = hashed[::2].copy(), hashed[1::2]
    tokens = [tokens_of(item, inputs[item]) for item in items]
    for kind in range(2):
        for context in contexts[kind]:  # a token that comes twice takes two steps
            features = (naive.hashed_features([context], [token[kind]], size) for token in tokens)
            gradient = sum(slope * one for slope, one in zip(slopes, features))
            squares = squares + gradient**2
            stepped -= 0.06 * gradient / np.sqrt(1 + squares)
    assert np.abs(stepped - hashed[::2]).max() > 1e-3
    assert np.abs(model.ranker.model.weights.hashed[::2] - stepped).max() < 1e-4

    places = np.arange(0, layout.GAINS, 7)

    def pull(values):
        changed = dense.copy()
        changed[places] = values
        return sum(slope * dense_score(changed, inputs[item]) for item, slope in zip(items, slopes))

    gradient = naive.slopes(pull, dense[places])
    rates = np.select([places < layout.BIAS, places < layout.OUTPUT], [0.025, 0.1], 0.03)
    stepped = dense[places] - rates * gradient / np.sqrt(sums[places] * (1 - 5e-5) + gradient**2)
    assert model.ranker.model.weights.dense[0, places] == pytest.approx(stepped, abs=1e-5)


def test_a_basket_steps_the_vectors_of_its_items_its_context_and_some_popular_items():
    log = [*random_log(3, baskets=700, largest=1), ("x", ["i1"], 60), ("x", ["i2"], 60.5)]
    model = learned([*log, ("newcomer", ["i0"], 60.6)], KINDS)  # so that no guest's example is due
    stored, example, items = model.ranker.model.vectors, last_example(model), slice(None)
    vectors, sums = stored.of(items).astype(float), stored.sums.astype(float)
    model.learn(frame([("x", ["i2", "i7"], 61)]))
    blended = model.ranker._trainer.learning.workspace.vectors
    past = [(item, 2 ** (-int(item == 1) / 12)) for item in blended.past[: blended.past_count]]
    fresh, popular = [1 / (1 + 2 ** (-0.5 / 20)), 1], example.popular[: example.popular_count]
    expected = naive.vector_step(vectors, sums, [2, 7], fresh, past, [(2, 1), (1, 0.85)], popular)
    assert np.abs(expected - vectors).max() > 1e-3
    assert stored.of(items) == pytest.approx(expected, abs=1e-4)


def test_corrected_negatives_count_each_item_once_on_average():
    log = [(f"u{at % 3}", [f"i{int(40 ** (at % 97 / 97)) - 1}"], at / 100) for at in range(400)]
    model, total = learned(log, KINDS), np.zeros(40)
    for draw in range(800):
        model.learn(frame([(f"u{draw % 3}", [f"i{draw % 40}"], 4 + draw / 100)]))
        example, rows = last_example(model), last_example(model).rows
        total[example.items[1:rows]] += example.importance[1:rows]
    assert total / 780 == pytest.approx(1, abs=0.3)
    assert total.mean() / 780 == pytest.approx(1, abs=0.04)


def test_the_papers_preset_is_hinge_descent_on_attribute_products():
    model = learned(random_log(4), KINDS, preset="paper", seed=1, bits=10, rate=0.05, l2=0.01)
    query, size = query_of(model, "u3", day=61), 1 << 10
    scale = float(query.model.weights.dense[0, -1])
    weights, contexts = query.model.weights.hashed * scale, contexts_of(query, layout.BY_VALUE)
    features = [naive.hashed_features(contexts, [kind], size) / scale for kind in range(5)]
    assert len(contexts) == 2  # the last item's kind, for everyone and for this user
    assert query.score(np.arange(5, dtype=np.int32)) == pytest.approx(
        [weights @ one for one in features], abs=1e-6
    )

    model.learn(frame([("u3", ["i7"], 61)]))
    difference = features[7 % 5] - features[last_example(model).items[1] % 5]
    hashed, dense, *_ = model.ranker.model.weights
    assert difference.any()
    assert hashed * dense[0, -1] == pytest.approx(
        naive.hinge_pass(weights, [difference], 0.05, 0.01), abs=1e-6
    )

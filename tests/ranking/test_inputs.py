"""The inputs of co-visits, carts, words, traits and event types against their slow twins."""

import numpy as np
import pandas as pd
import pytest

from streamrec.features.tables.buckets import WITH
from streamrec.features.tables.pair_counts import MOST_WAYS
from streamrec.ranking import layout
from streamrec.rows import check_profiles
from tests.naive import inputs as naive
from tests.ranking.shops import (
    FUNNEL,
    blank,
    catalogue,
    frame,
    inputs_of,
    learned,
    query_of,
    random_log,
    titled,
    typed,
)

KINDS = catalogue(12, 4)


def assert_inputs(query, twin, counts=True, within=2e-3):
    """Each item's inputs are those that the twin gives by name; `counts` enter as logarithms."""
    found, largest = inputs_of(query, range(12))[1], {}
    for number, inputs in enumerate(found):
        for name, expected in twin(f"i{number}").items():
            expected = np.log2(1 + expected) if counts else expected
            largest[name] = max(largest.get(name, 0), abs(expected))
            assert inputs[layout.INPUT_NAMES.index(name)] == pytest.approx(expected, abs=within), name
    assert min(largest.values()) > 0


def test_co_visits_lose_only_their_rounding_in_a_small_catalogue():
    log = random_log(0, 80, users=5, items=12)
    log += [("visitor", [f"i{item}"], 60) for item in (3, 1, 4, 4, 5, 9, 2, 6, 5, 3)]
    query = query_of(learned(log, KINDS), "visitor", day=61)
    assert_inputs(query, lambda item: naive.covisit_inputs(log, "visitor", item), counts=False, within=0.02)


def test_a_carts_inputs_count_the_baskets_that_items_and_their_values_shared():
    log = random_log(1, 80, users=40, items=12) + [(f"v{at}", ["i3", "i4"], 60) for at in range(6)]
    query = query_of(learned(log, KINDS), "v0", day=61, cart=["i3", "i6"])
    assert_inputs(query, lambda item: naive.cart_inputs(log, "v0", ["i3", "i6"], item, KINDS))


def test_words_weigh_by_their_rarity():
    titles = {f"i{at}": [f"a{at % 2}", f"b{at % 5}", f"own{at}"] for at in range(12)}
    model, log = titled({item: " ".join(words) for item, words in titles.items()}), random_log(2, 20, 4, 12)
    model.learn(frame(log))
    assert_inputs(
        query_of(model, "u1", 61, ["i3"]), lambda item: naive.word_inputs(log, titles, "u1", ["i3"], item)
    )


def test_traits_count_what_their_users_took():
    log = random_log(3, 60, users=10**6, items=12)
    traits = {user: [f"club{at % 2}", f"town{at % 3}"] for at, (user, _, _) in enumerate(log)}
    model = titled(dict.fromkeys(KINDS, ""), users={"id": "user", "attributes": ["club", "town"]})
    rows = pd.DataFrame([(user, *own) for user, own in traits.items()], columns=["user", "club", "town"])
    model.ranker.learn_users(check_profiles(rows, model.settings, "users").profiles)
    model.learn(frame(log))
    assert_inputs(
        query_of(model, log[0][0], 61), lambda item: naive.trait_inputs(log, traits, log[0][0], item)
    )


def test_events_of_other_types_have_counters_of_their_own():
    random = np.random.default_rng(0)
    own = [
        (random.choice(["view", "view", "cart", "purchase"]), f"i{random.integers(12)}", at / 24)
        for at in range(50)
    ]
    model = blank(KINDS, FUNNEL)
    model.learn(typed([("u", *event) for event in own]))
    assert_inputs(query_of(model, "u", 3), lambda item: naive.evidence_inputs(own, item, 3), counts=False)


def test_conversion_sets_an_items_takers_against_its_touchers():
    events = [(f"u{at}", "view", f"i{at % 2}", 0) for at in range(40)]
    model = blank(KINDS, FUNNEL)
    model.learn(typed(events + [(f"u{at}", "purchase", f"i{at // 8}", 0) for at in range(10)]))
    found = inputs_of(query_of(model, "nobody", 0), [0, 1])[1][
        :, layout.INPUT_NAMES.index("taken once touched")
    ]
    assert found == pytest.approx([0, np.log2(1.5 / (20 * 5.5 / 45 + 0.5))], abs=1e-3)


def test_a_full_table_of_co_visits_keeps_the_strongest_and_ages():
    log = [(f"u{at}", ["hub", "friend" if at % 3 == 0 else f"stray{at}"], at / 1000) for at in range(9000)]
    model = learned(log)
    counts = model.ranker.pairs["covisits"]
    assert len(counts.targets(0)[0]) <= MOST_WAYS
    assert model.similar("hub", 1).items == ["friend"]
    before = counts.pairs.totals[0, WITH]
    model.learn(frame([(f"later{at}", ["hub"], 240) for at in range(8)]))
    assert counts.pairs.totals[0, WITH] == pytest.approx(before / 4)

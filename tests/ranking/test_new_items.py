"""A new item starts from the demand for items like it, and exploring draws from the model's doubt."""

import copy

import numpy as np
import pandas as pd
import pytest

from tests.ranking.shops import add_items, blank, frame, scores

ITEMS = 3000  # more than the search's budget
KINDS = {f"i{number}": f"k{number % 30}" for number in range(ITEMS)}


def purchases(first_day, days, seed=0):
    """Each user keeps to one of the first twenty kinds, so the other ten never sell."""
    random = np.random.default_rng(seed)
    users, ranks = random.integers(1500, size=200 * days), (100 ** random.random(200 * days)).astype(int) - 1
    return [
        (f"u{user}", [f"i{30 * rank + user % 20}"], first_day + at / 200)
        for at, (user, rank) in enumerate(zip(users, ranks))
    ]


@pytest.fixture(scope="module")
def fitted():
    model = blank(KINDS)
    model.learn(frame(purchases(0, 60)))
    return model


@pytest.fixture
def shop(fitted):
    model = copy.deepcopy(fitted)
    add_items(model, pd.DataFrame({"item": ["wanted", "unwanted"], "kind": ["k3", "k25"]}))
    return model


FANS, OTHERS = [f"u{user}" for user in range(3, 1500, 20)], [f"u{user}" for user in range(4, 1500, 20)]


def reach(model, item, users, **options):
    return np.mean([item in model.recommend(user, **options).items for user in users])


def test_a_new_item_is_shown_to_those_likeliest_to_want_it(shop):
    assert reach(shop, "wanted", FANS) > 0.5
    assert reach(shop, "wanted", OTHERS) == reach(shop, "unwanted", FANS + OTHERS) == 0
    assert "new, and credited with the demand for items like it" in shop.explain("u3", "wanted").parts


def test_its_own_record_soon_speaks(shop):
    sold = copy.deepcopy(shop)
    later = purchases(60, 20, seed=1)
    shop.learn(frame(later))
    buyers = [(f"u{3 + 20 * at}", ["wanted"], 60 + at / 2) for at in range(40)]
    sold.learn(frame(sorted(later + buyers, key=lambda basket: basket[2])))
    assert reach(shop, "wanted", FANS) < 0.1 and reach(sold, "wanted", FANS[40:]) > 0.8


def test_a_large_upload_does_not_flood_the_lists(shop):
    add_items(shop, pd.DataFrame({"item": [f"new{at}" for at in range(ITEMS)], "kind": list(KINDS.values())}))
    listed = [item for user in OTHERS for item in shop.recommend(user).items]
    assert np.mean([item.startswith("new") for item in listed]) < 0.35


def test_rows_that_repeat_the_catalogue_make_nothing_new(fitted):
    model = copy.deepcopy(fitted)
    add_items(model, pd.DataFrame({"item": list(KINDS), "kind": list(KINDS.values())}))
    assert scores(model, "u3") == scores(fitted, "u3")


def test_exploring_moves_an_item_by_how_little_is_known_of_it(shop):
    draws = pd.DataFrame([scores(shop, "u3", explore=True, seed=seed) for seed in range(60)])
    assert draws["wanted"].std() > 2.5 * draws["i3"].std() > 0.1
    assert draws["i3"].mean() == pytest.approx(scores(shop, "u3")["i3"], abs=0.1)


def test_exploring_lists_nothing_unrelated_and_repeats_with_its_seed(shop):
    lists = [shop.recommend("u3", 5, explore=True, seed=seed).items for seed in range(40)]
    assert len(set(map(tuple, lists))) > 5
    assert {KINDS.get(item, "k3") for items in lists for item in items} == {"k3"}
    assert shop.recommend("u3", 5, explore=True, seed=0).items == lists[0]

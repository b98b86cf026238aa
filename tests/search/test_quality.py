"""The search against the exact scan, on catalogues where the best sellers say little about one user."""

from functools import cache

import numpy as np
import pytest

from benchmarks.catalogues import by_taste, marketplace
from benchmarks.strategies import down_the_prior, learned, share_found
from tests.lists.shops import empty_shop, stock

ITEMS = 50_000


@cache
def shop_with_margins():
    log, random = marketplace(items=8000, users=3000), np.random.default_rng(0)
    words = random.choice(["Christmas", "mug", "bag", "lantern", *map(str, range(60))], (len(log.items), 2))
    items = log.items.assign(
        title=list(map(" ".join, words)), margin=random.lognormal(size=len(words)).round(2)
    )
    stock(model := empty_shop(name="title", fields="margin"), items)
    model.learn(log.events)
    return model


@pytest.fixture(scope="module")
def model():
    return learned(by_taste(ITEMS, users=300))


@pytest.fixture(scope="module")
def exact(model):
    return {
        user: model.recommend(user, search="exact", exclude_seen=True, rerank=False) for user in range(12)
    }


def test_one_item_in_fifty_finds_the_top_ten_where_the_prior_does_not(model, exact):
    options = {"budget": ITEMS // 50, "exclude_seen": True, "rerank": False}
    searched = share_found([model.recommend(user, **options).items for user in exact], exact.values())
    lists = [down_the_prior(model, str(user), ITEMS // 50, exclude_seen=True) for user in exact]
    assert searched >= 0.95
    assert share_found(lists, exact.values()) <= searched - 0.2


def test_the_default_stops_early_and_still_finds_the_top_ten(model, exact):
    lists = [model.recommend(user, exclude_seen=True, rerank=False) for user in exact]
    assert share_found([top.items for top in lists], exact.values()) >= 0.95
    assert np.median([top.scored for top in lists]) < model.settings.search.budget


@pytest.mark.parametrize(
    "rules",
    [
        {"boost": [{"by": "margin"}]},
        {"variety": 0.5},
        {"where": {"title": {"contains": "christmas"}}},
        {"boost": [{"by": "margin"}, {"where": {"title": {"contains": "mug"}}, "times": 3}], "variety": 0.25},
    ],
)
def test_the_default_finds_the_exact_list_under_rules(rules):
    model, users = shop_with_margins(), range(60)
    lists = [model.recommend(user, **rules) for user in users]
    exact = [model.recommend(user, search="exact", **rules) for user in users]
    assert share_found([top.items for top in lists], exact) >= 0.98
    assert np.mean([top.scored for top in lists]) < 1000


def test_a_tight_filter_costs_only_the_items_that_it_allows(model):
    options = {"where": {"brand": "7"}, "n": 1000}
    searched, exact = model.recommend(0, **options), model.recommend(0, search="exact", **options)
    assert searched.items == exact.items
    assert searched.scored <= model.recommend(0, where={"brand": []}).scored + len(exact)


def test_the_default_finds_the_top_ten_among_items_without_attributes():
    model = learned(marketplace(items=12_000, users=6000))
    options = {"exclude_seen": True, "rerank": False}
    lists = [model.recommend(user, **options) for user in range(100)]
    exact = [model.recommend(user, search="exact", **options) for user in range(100)]
    assert share_found([top.items for top in lists], exact) >= 0.98
    assert np.mean([top.scored for top in lists]) < 600

"""Lists for many users, and the users for an item."""

import inspect

import numpy as np
import pandas as pd
import pytest

import streamrec
from benchmarks.catalogues import by_taste
from streamrec import Recommender, StreamrecError, examples
from tests.lists.shops import empty_shop, sell, stock
from tests.ranking.shops import blank, frame


@pytest.fixture(scope="module")
def model():
    return examples.model()


def test_many_lists_are_each_users_own(model):
    options = {"n": 3, "exclude_seen": True, "where": {"price": {"gt": 1}}, "pin": {2: "truffles"}}
    lists = model.recommend_many(pd.Series(["bo", "nobody", "ada", "bo"]), **options)
    tops = {user: model.recommend(user, **options) for user in ("bo", "nobody", "ada")}
    rows = [[user, *row] for user, top in tops.items() for row in zip(range(1, 4), top.items, top.scores)]
    assert (list(lists), lists.to_numpy().tolist()) == (["user", "rank", "item", "score"], rows)
    assert model.recommend_many([]).dtypes.equals(lists.dtypes)


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    """A searched model whose users are on disk, but for a few who have changed since."""
    log, store = by_taste(600, users=150), tmp_path_factory.mktemp("many") / "shop.store"
    settings = log.settings(store, search={"budget": 400}, ranker={"bits": 16})
    streamrec.fit(settings, events=log.events, items=log.items, quiet=True)
    model = streamrec.load(store)
    model.learn(
        pd.DataFrame({"user": ["3", "4", "new"], "item": "7", "basket": [*"abc"], "time": "2024-05-01"})
    )
    return model


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"exclude_seen": True, "max_per": {"department": 2}, "exclude": ["7"], "at": "2024-06-01"},
        {"context": ["1", "2"], "boost": [{"where": {"colour": "3"}, "times": 4}], "pin": {2: "9"}},
        {"exclude_bought": 20, "n": 3},
    ],
)
def test_many_lists_are_the_same_for_users_on_disk_in_memory_and_unknown(stored, options):
    users = [*stored.users()[::-1], "nobody", "nor this one"]
    lists = stored.recommend_many(users, **options)
    tops = [stored.recommend(user, **options) for user in users]
    assert lists["user"].unique().tolist() == users
    assert lists["item"].tolist() == [item for top in tops for item in top.items]
    assert lists["score"].tolist() == [score for top in tops for score in top.scores]


def test_recommend_many_takes_all_of_recommends_arguments():
    one, many = (
        inspect.signature(each).parameters for each in (Recommender.recommend, Recommender.recommend_many)
    )
    assert one.keys() - many.keys() == {"user", "visitor"}


def test_many_lists_may_be_a_shelfs(model):
    assert model.recommend_many(["bo"], shelf="home")["item"].tolist() == model.recommend("bo", 3).items
    with pytest.raises(StreamrecError, match="only_bought: the shelf 'cart' is of the kind 'similar'"):
        model.recommend_many(["bo"], shelf="cart", only_bought=True)
    with pytest.raises(StreamrecError, match="shelf: 'hom' is unknown"):
        model.recommend_many([], shelf="hom")


def test_an_audience_starts_with_those_who_take_the_item(model):
    takers = set(examples.events().query("item == 'tea'")["user"])
    found = model.audience("tea", n=len(takers))
    assert (list(found), set(found["user"])) == (["user", "rank", "score"], takers)
    assert found["rank"].tolist() == list(range(1, len(takers) + 1))
    assert found["score"].is_monotonic_decreasing
    assert set(model.audience("tea", exclude_seen=True)["user"]) == set(model.users()) - takers


def test_a_users_score_does_not_depend_on_the_others(model):
    whole, part = (
        model.audience("tea").set_index("user"),
        model.audience("tea", users=["ada", "nobody", "bo"]),
    )
    assert dict(zip(part["user"], part["score"])) == whole["score"][["bo", "ada"]].to_dict()


def test_an_audience_for_an_unsold_item_follows_taste():
    random, model = np.random.default_rng(0), empty_shop(attributes="kind")
    stock(model, {"id": range(301), "kind": [f"k{item % 6}" for item in range(301)]})
    users = random.integers(60, size=3000)
    sell(model, users, users % 6 + 6 * random.integers(50, size=3000))
    assert {int(user) % 6 for user in model.audience(300, n=10)["user"]} == {0}


def test_a_user_who_has_left_comes_after_one_who_bought_less_but_still_comes():
    model, days = examples.model(), pd.date_range("2024-04-01", periods=200)
    rows = [("gone", day) for day in days[:10]] + [("here", day) for day in days[-50::7]]
    model.learn(pd.DataFrame(rows, columns=["user", "time"]).assign(item="tea"))
    assert model.audience("tea", users=["gone", "here"], at=days[-1])["user"].tolist() == ["here", "gone"]


def test_an_audience_includes_those_who_have_only_looked():
    model = blank(events={"type": "type", "weights": {"view": 1, "purchase": 5}})
    model.learn(frame([("buyer", ["a"], 0), ("looker", ["a"], 1)], type=["purchase", "view"]))
    assert sorted(model.audience("a")["user"]) == ["buyer", "looker"]

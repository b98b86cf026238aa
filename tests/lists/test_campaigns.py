"""Lists for many users, and the users for an item."""

import inspect

import pandas as pd
import pytest

from streamrec import Recommender, StreamrecError, examples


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


def test_recommend_many_takes_all_of_recommends_arguments():
    one, many = (
        inspect.signature(each).parameters for each in (Recommender.recommend, Recommender.recommend_many)
    )
    assert one.keys() - many.keys() == {"user"}


def test_many_lists_may_be_a_shelfs(model):
    assert model.recommend_many(["bo"], shelf="home")["item"].tolist() == model.recommend("bo", 3).items
    with pytest.raises(StreamrecError, match="exclude_seen: the shelf 'cart' is of the kind 'similar'"):
        model.recommend_many(["bo"], shelf="cart", exclude_seen=True)
    with pytest.raises(StreamrecError, match="shelf: 'hom' is unknown"):
        model.recommend_many([], shelf="hom")

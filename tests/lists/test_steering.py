"""Boosts by a column and by date, weights, variety, texts, fields and values, on every kind of list."""

import inspect
import math
from collections import defaultdict
from datetime import date
from functools import cache

import numpy as np
import pytest

from streamrec import StreamrecError, examples
from streamrec.features.families.words import WORDS
from streamrec.pipelines.cli.lists import RULES
from streamrec.recommender import Recommender
from streamrec.requests import ListRules
from streamrec.search.variety import strength_of
from tests.lists.shops import empty_shop, random_shop, sell, stock
from tests.naive.search import varied

shop, grocery = cache(random_shop), cache(examples.model)
ITEMS = 900
LISTS = {
    "recommend": {},
    "rank": {"items": range(ITEMS)},
    "similar": {"item": "3"},
    "alternatives": {"item": "3"},
    "trending": {},
    "newest": {},
}


@pytest.mark.parametrize("kind", [*LISTS, "page", "recommend_many"])
def test_every_list_takes_every_rule(kind):
    rules = {"n", *ListRules.__annotations__}
    assert rules <= inspect.signature(getattr(Recommender, kind)).parameters.keys()
    assert rules <= set(RULES)


@pytest.mark.parametrize("rule", ["exclude_seen", "exclude_bought"])
@pytest.mark.parametrize("kind", LISTS)
def test_every_list_leaves_out_the_users_own_items(kind, rule):
    model = shop(0, ITEMS, 0)[0]
    had = {entry.item for entry in model.history("7", ITEMS)}
    whole = getattr(model, kind)(user="7", n=ITEMS, **LISTS[kind])
    top = getattr(model, kind)(user="7", n=100, **LISTS[kind], **{rule: True})
    assert had & set(whole)
    assert len(top) == 100 and not had & set(top)


@pytest.mark.parametrize("kind", ["similar", "alternatives"])
def test_an_unknown_item_of_a_cart_is_ignored(kind):
    ask = getattr(grocery(), kind)
    assert ask(["spaghetti", "caviar"]) == ask("spaghetti")
    assert ask(["caviar"]) == ask([])


def test_newest_gives_each_user_the_new_items_that_suit_them():
    stock(model := empty_shop(attributes="aisle"), {"id": range(20), "aisle": ["tea", "pasta"] * 10})
    random = np.random.default_rng(0)
    users = random.integers(20, size=3000)
    sell(model, users, 2 * random.integers(10, size=3000) + users % 2)
    stock(model, {"id": range(20, 26), "aisle": ["tea", "pasta"] * 3})
    assert set(model.newest(3, user=0)) == {"20", "22", "24"}
    assert set(model.newest(3, user=1)) == {"21", "23", "25"}
    assert model.newest(26, user=1).items[6:] == model.newest(26).items[6:]


def test_a_missing_value_counts_as_the_median_and_one_below_zero_comes_last():
    stock(model := empty_shop(fields="margin"), {"id": [*"abcdef"], "margin": [1, 2, 8, None, 0, -3]})
    sell(model, "u", [*"eeeeffabcd"])
    plain, boosted = (model.recommend("u", boost=boost) for boost in (None, {"by": "margin"}))
    gains = [
        boosted.scores[boosted.items.index(one)] - plain.scores[plain.items.index(one)] for one in "abcd"
    ]
    assert np.exp(gains) == pytest.approx([1, 2, 8, 2])
    assert boosted.items[4:] == [item for item in plain if item in "ef"]


@pytest.mark.parametrize(
    ("at", "holds"),
    [("2024-11-14 23:59", False), ("2024-11-15", True), ("2024-12-25 23:59", True), ("2024-12-26", False)],
)
@pytest.mark.parametrize("kind", ["recommend", "trending", "newest"])
def test_a_boost_holds_from_its_first_day_through_its_last(kind, at, holds):
    model, boost = grocery(), {"where": {"aisle": {"contains": "DAIR"}}, "times": 1e9}
    dated = [boost | {"from": date(2024, 11, 15), "until": "2024-12-25"}]
    ask = getattr(model, kind)
    assert ask(user="bo", at=at, boost=dated) == ask(user="bo", at=at, boost=boost if holds else None)
    many = model.recommend_many(["ada", "bo"], 1, at=at, boost=dated)
    assert many["item"].isin(["milk", "parmesan"]).all() == holds


def test_a_shelfs_campaign_starts_and_ends_with_the_logs_clock():
    model = examples.model()
    boost = {"where": {"price": 19}, "times": 1e12, "from": date(2024, 3, 26), "until": date(2024, 3, 27)}
    model.use_shelves({"home": {"n": 1, "boost": [boost]}})
    firsts = []
    for day in range(25, 29):
        sell(model, [f"user{number}" for number in range(3, 15)], ["tea"] * 12, f"2024-03-{day}")
        firsts.append(model.page("ada", ["home"])["home"].items == ["truffles"])
    assert firsts == [False, True, True, False]


@pytest.mark.parametrize("parents", [0, 200])
def test_weights_multiply_the_odds_of_ranked_items(parents):
    model, rows, _ = shop(0, ITEMS, parents)
    ids = list({(row["parent"] or [row["id"]])[0]: None for row in rows[:200]})
    weights = dict(zip(ids, np.random.default_rng(0).lognormal(size=len(ids))))
    plain = model.rank("7", ids)
    expected = {
        item: score + math.log(weights[(rows[int(item)]["parent"] or [item])[0]])
        for item, score in zip(plain.items, plain.scores)
    }
    top = model.rank("7", ["x", "y", *ids], weights=[1, 2, *weights.values()])
    assert top.items == [*sorted(expected, key=expected.get, reverse=True), "y", "x"]
    assert top.scores[:-2] == pytest.approx(sorted(expected.values(), reverse=True))


@pytest.mark.parametrize(("weights", "words"), [([1], "1 for 2 items"), ([1, 0], "above 0, not 0")])
def test_wrong_weights_are_named(weights, words):
    with pytest.raises(StreamrecError, match=f"weights: .*{words}"):
        grocery().rank("bo", ["tea", "milk"], weights=weights)


def likeness_in(model):
    """The cosine of two items' weighted tokens and their vectors, from dense rows."""
    ranker, weights = model.ranker, model.tools.searcher.tokens.current()
    tokens, columns = np.unique(
        np.arange(len(weights.weights)).repeat(np.diff(weights.starts)), return_inverse=True
    )
    assert tokens.min() < WORDS < tokens.max()
    dense = np.zeros((ITEMS, len(tokens)))
    dense[weights.products, columns] = np.sqrt(weights.weights[tokens[columns]])
    vectors = ranker.model.vectors.of(slice(ITEMS))
    vectors = vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-12)
    lengths = np.sqrt((dense**2).sum(axis=1) + 4)
    cosines = (dense @ dense.T + 4 * (vectors @ vectors.T).clip(0)) / np.outer(lengths, lengths)
    return lambda one, other: cosines[int(one), int(other)]


@pytest.mark.parametrize("variety", [0.25, 0.5, 1])
@pytest.mark.parametrize("rules", [{}, {"boost": {"by": "margin"}, "where": {"title": {"contains": "mug"}}}])
@pytest.mark.parametrize("kind", LISTS)
def test_variety_equals_its_twin(kind, rules, variety):
    model = shop(0, ITEMS, 0)[0]
    ask, arguments = getattr(model, kind), {"user": "7", **LISTS[kind], **rules}
    whole = ask(n=ITEMS, **arguments)
    expected = varied(zip(whole.items, whole.scores), 10, strength_of(variety), likeness_in(model))
    top = ask(n=10, variety=variety, **arguments)
    assert top.items == expected
    assert top.scores == sorted(top.scores, reverse=True)


def test_variety_needs_only_names_and_keeps_caps_and_pins():
    titles = [f"hot water bottle {word}" for word in "abcdefgh"] + [f"thing{at} kind{at}" for at in range(92)]
    stock(
        model := empty_shop(name="title", fields="lot"),
        {"id": range(100), "title": titles, "lot": [1, 2] * 50},
    )
    sell(
        model, np.arange(1400) % 50, [*range(8), *range(100), *range(8), *range(8), *range(8), *range(8)] * 10
    )
    bottles = [
        sum(int(item) < 8 for item in model.trending(8, over="weeks", variety=one)) for one in (0, 0.5)
    ]
    assert bottles[0] == 8 and 1 <= bottles[1] <= 2
    top = model.recommend(None, 8, variety=0.5, max_per={"lot": 3}, pin={2: 99})
    assert (top.items[1], sorted(int(item) % 2 for item in top)) == ("99", [0, 0, 0, 1, 1, 1])


def test_contains_reads_each_text_column_apart_and_follows_new_rows():
    model = empty_shop(name="title", text=["about", "care"], parent="parent")
    rows = {
        "id": [*"abcP"],
        "title": ["GRÖSSE M", "Mug", None, "Scarf"],
        "about": [None, "Wool-free", None, "pure wool"],
        "care": ["wash like wool", None, None, None],
        "parent": [None, None, "P", None],
    }
    stock(model, rows)

    def found(**where):
        return "".join(sorted(model.recommend(where=where)))

    assert (found(about={"contains": "WOOL"}), found(care={"contains": "wool"})) == ("bc", "a")
    assert (found(title={"contains": "größe"}), found(title={"not": {"contains": "scarf"}})) == ("a", "ab")
    stock(model, {"id": ["b"], "title": ["Large scarf"]})
    assert found(title={"contains": "scarf"}) == "bc"
    with pytest.raises(StreamrecError, match=r"where: 'title' is text.*contains"):
        found(title="Mug")


def test_fields_keep_their_kind_and_each_items_own_spelling():
    model = empty_shop(attributes=["price", "tags"], fields=["link", "code", "score"], parent="parent")
    rows = {
        "id": [*"abcP"],
        "price": ["1.50", "2", None, "7"],
        "tags": ["x|y", "x", None, None],
        "link": ["/p/85123A", "/p/85123a", None, "/P/85123a"],
        "code": ["007", "8", None, None],
        "score": ["3", None, "4", None],
        "parent": [None, None, "P", None],
    }
    stock(model, rows)
    names = ["price", "tags", "link", "code", "score"]
    top = model.rank(None, [*"abcz"], weights=[1e9, 1e6, 1e3, 1], fields=names)
    assert top.fields == {
        "price": [1.5, 2.0, 7.0, None],
        "tags": [["x", "y"], ["x"], None, None],
        "link": ["/p/85123A", "/p/85123a", "/P/85123a", None],
        "code": ["007", "8", None, None],
        "score": [3, None, 4, None],
    }
    assert list(top.to_frame())[-2:] == ["code", "field_score"]
    many = model.recommend_many(["u", "v"], fields=["price"])
    assert dict(zip(many["item"], many["price"])) == {"a": 1.5, "b": 2, "c": 7}


def test_a_pages_fields_join_each_shelfs_own():
    model = examples.model()
    model.use_shelves({"home": {"n": 1, "fields": ["price"]}, "cart": {"kind": "similar"}})
    page = model.page("bo", ["home", "cart"], fields="brand", where={"aisle": "drinks"})
    assert (page["home"].fields, page["cart"].fields) == ({"price": [3.2], "brand": ["south"]}, {"brand": []})


@pytest.mark.parametrize("column", ["department", "stores"])
def test_values_are_ranked_by_the_summed_odds_of_the_best_items(column):
    model, rows, _ = shop(0, ITEMS, 0)
    best, odds = model.recommend("7", 100, search="exact"), defaultdict(float)
    for item, score in zip(best.items, best.scores):
        for value in rows[int(item)][column]:
            odds[value] += math.exp(score)
    top = model.recommend_values("7", column, n=3)
    assert top.items == sorted(odds, key=odds.get, reverse=True)[:3]
    assert np.exp(top.scores) == pytest.approx([odds[value] for value in top])
    assert len(model.recommend_values("7", "brand", n=1000)) == 60


def test_a_shelf_of_values_takes_no_item_from_a_page_and_records_none():
    model = examples.model()
    model.use_shelves({"aisles": {"kind": "recommend_values", "attribute": "aisle"}, "home": {"n": 2}})
    page = model.page("bo", ["aisles", "home"], pin={1: "sauce"})
    assert page["aisles"] == model.recommend_values("bo", "aisle")
    assert page["home"] == model.recommend("bo", 2, pin={1: "sauce"})
    assert [exposure.items for exposure in page.exposures] == [[], page["home"].items]

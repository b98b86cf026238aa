"""Conditions, boosts, pins, caps and variants, in any mix and in every kind of list."""

import math
import pickle
from functools import cache
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamrec import StreamrecError, examples
from streamrec.search import postings
from tests.lists.shops import ATTRIBUTES, FIELDS, empty_shop, random_rows, random_shop, sell, stock
from tests.naive.search import best_items

shop = cache(random_shop)
ITEMS = 900


def names(prefix, count):
    return st.lists(st.integers(0, count).map(lambda number: f"{prefix}{number}"), min_size=1, max_size=3)


def either(values):
    return values | st.fixed_dictionaries({"not": values})


def spans(*bounds):
    return st.dictionaries(
        st.sampled_from(["gt", "gte", "lt", "lte"]), st.sampled_from(bounds), min_size=1, max_size=2
    )


def texts(*parts):
    contains = st.fixed_dictionaries({"contains": st.sampled_from(parts)})
    return either(contains)


TESTS = {
    "department": either(names("D", 5)),
    "tags": either(names("t", 6)) | texts("T1", "x"),
    "brand": either(names("b", 60)) | texts("b1", "5"),
    "price": either(st.just(["1.05", "4.15"])) | spans(1.05, 3, 4.15, 6.1),
    "margin": spans(0, 10, 30, 49),
    "stores": either(names("s", 4)),
    "title": texts("christmas", "g M", "no. 1"),
}
COLUMNS = st.sampled_from(sorted(TESTS.keys() - {"title"}))


@st.composite
def conditions(draw, least=0):
    columns = draw(st.sets(st.sampled_from(sorted(TESTS)), min_size=least, max_size=2))
    return {name: draw(TESTS[name]) for name in sorted(columns)}


@st.composite
def rules(draw):
    n, times = draw(st.sampled_from([3, 10, 40])), st.sampled_from([1e-4, 0.5, 1.5, 20, 1e5])
    by_value = st.fixed_dictionaries(
        {"by": st.sampled_from(["margin", "price"])},
        optional={"power": st.sampled_from([-0.97, 0.53, 4.1]), "where": conditions(1)},
    )
    boost = st.fixed_dictionaries({"where": conditions(1), "times": times}) | by_value
    return {
        "n": n,
        "exclude": draw(st.lists(st.integers(0, 60).map(str), max_size=3)),
        "where": draw(conditions()),
        "max_per": draw(st.dictionaries(COLUMNS, st.integers(1, 4), max_size=2)),
        "boost": draw(st.lists(boost, max_size=3)),
        "pin": draw(st.dictionaries(st.integers(1, n), st.integers(0, 60).map(str), max_size=2)),
    }


def product(rows, item):
    return (rows[int(item)]["parent"] or [item])[0] if item.isdigit() else item


def twin(parents, whole, options, hidden=()):
    """The slow list under `options`, from the scores in a list of all products."""
    _, rows, sales = shop(0, ITEMS, parents)
    options["pin"] = dict({product(rows, item): (at, item) for at, item in options["pin"].items()}.values())
    scores = {product(rows, item): score for item, score in zip(whole.items, whole.scores)}
    hidden = {product(rows, item) for item in [*options["exclude"], *hidden]}
    others = {name: given for name, given in options.items() if name != "exclude"}
    return best_items(rows, scores, hidden=hidden, sales=sales, **others)


PARENTS, USERS = st.sampled_from([0, 200]), st.sampled_from([None, "0", "7"])


@pytest.mark.parametrize("few", [0, postings.FEW])
@settings(max_examples=80)
@given(PARENTS, USERS, rules(), st.booleans())
def test_exact_and_exhaustive_searches_equal_their_twin(few, parents, user, options, unseen):
    model = shop(0, ITEMS, parents)[0]
    seen = [entry[0] for entry in model.history(user, ITEMS)] if unseen else []
    expected = twin(parents, model.recommend(user, ITEMS, rerank=False), options, seen)
    for search in ({"search": "exact"}, {"search": "mcts", "budget": 2 * ITEMS}):
        with patch.object(postings, "FEW", few):
            assert (
                model.recommend(user, rerank=False, exclude_seen=unseen, **search, **options).items
                == expected
            )


@settings(max_examples=60)
@given(PARENTS, rules(), st.sampled_from(["rank", "newest", "trending"]))
def test_other_lists_follow_the_same_rules(parents, options, kind):
    model, rows, _ = shop(0, ITEMS, parents)
    arguments = ("7", [row["id"] for row in rows]) if kind == "rank" else ()
    expected = twin(parents, getattr(model, kind)(*arguments, n=ITEMS), options)
    assert getattr(model, kind)(*arguments, **options).items == expected


@pytest.mark.parametrize("few", [0, postings.FEW])
@settings(max_examples=40)
@given(PARENTS, rules(), st.sampled_from([1, 75, 300]))
def test_any_budget_gives_a_full_list_of_allowed_items(few, parents, options, budget):
    model, rows, _ = shop(0, ITEMS, parents)
    options |= {"max_per": {}}
    expected = twin(parents, model.recommend("7", ITEMS), options)
    with patch.object(postings, "FEW", few):
        top = model.recommend("7", search="mcts", budget=budget, **options)
    assert len({product(rows, item) for item in top}) == len(expected)
    assert len(model.rank("7", top, where=options["where"], exclude=options["exclude"])) == len(top)
    assert top.scored <= max(budget, options["n"])


@pytest.mark.parametrize("few", [0, postings.FEW])
@pytest.mark.parametrize(
    "boost",
    [
        {"where": {"margin": 49, "department": "d3"}, "times": 1e6},
        {"where": {"brand": "b41"}, "times": 1e6},
        {"where": {"margin": {"not": 49}}, "times": 1e-6},
    ],
)
def test_the_search_finds_boosted_items_far_down_the_ranking(boost, few, monkeypatch):
    monkeypatch.setattr(postings, "FEW", few)
    model = shop(1, 6000)[0]
    top, exact = (model.recommend("7", 5, boost=[boost], search=search) for search in ("auto", "exact"))
    assert top.items == exact.items
    assert top.scored < 1500
    assert not {*top} <= {*model.recommend("7", 50)}


@pytest.mark.parametrize(
    "options",
    [
        {"where": {"margin": {"gte": 4}}},
        {"where": {"stores": "s4"}},
        {"where": {"stores": {"not": ["s0", "s1", "s2", "s3"]}}},
        {"boost": [{"where": {"margin": {"lt": 4}}, "times": 1e-9}]},
    ],
)
def test_the_search_opens_no_part_of_the_tree_that_a_field_rules_out(options, monkeypatch):
    model, ids = empty_shop(attributes="aisle", fields=FIELDS), np.arange(20_000)
    stock(
        model,
        {"id": ids, "aisle": ids % 5, "margin": ids % 5 + ids / 1e5, "stores": [f"s{at % 5}" for at in ids]},
    )
    sell(model, "u", 5 * np.arange(400))
    monkeypatch.setattr(postings, "FEW", 0)
    assert [int(item) % 5 for item in model.recommend("u", budget=600, **options)] == [4] * 10
    assert 0 < model.tools.searcher.space().partial.size < 2000


def test_a_model_that_followed_changing_rows_lists_what_a_loaded_one_does():
    (model, _, _), random = random_shop(2, ITEMS, 200), np.random.default_rng(0)
    boost = [{"where": {"margin": {"gte": 45}}, "times": 30}]
    requests = [
        {},
        {"where": {"stores": "s1", "price": {"lt": 4}}, "boost": boost},
        {"where": {"brand": "b3"}},
    ]
    for day in range(1, 7):
        stock(model, random_rows(random, np.unique(random.integers(ITEMS + 50, size=8)), 220))
        sell(model, "7", random.integers(ITEMS + 80, size=20), f"2024-04-{day:02}")
        loaded = pickle.loads(pickle.dumps(model))
        for options in requests:
            assert model.recommend(7, 30, budget=120, **options) == loaded.recommend(
                7, 30, budget=120, **options
            )
            assert model.newest(30, **options) == loaded.newest(30, **options)


def test_a_boost_multiplies_the_odds_and_explain_shows_its_part():
    model, boost = examples.model(), [{"where": {"brand": "own"}, "times": 1.5}]
    plain, boosted = (model.rank("bo", ["milk"], boost=rules).scores[0] for rules in (None, boost))
    why = model.explain("bo", "milk", boost=boost)
    assert boosted - plain == pytest.approx(math.log(1.5)) == why.parts["boost"]
    assert why.score == boosted == pytest.approx(sum(why.parts.values()))


def test_fields_are_never_learned():
    rows, scores = random_rows(np.random.default_rng(0), range(60), 0), []
    for fields in ([], FIELDS):
        stock(model := empty_shop(attributes=ATTRIBUTES, fields=fields), rows)
        sell(model, list(range(5)) * 40, [number % 47 for number in range(200)])
        scores.append(model.recommend(1, 60).scores)
    assert scores[0] == scores[1]


def test_values_that_differ_in_case_or_form_are_one_to_the_ranker():
    scores = []
    for spellings in (["Größe"] * 3, ["Größe", "GRÖSSE", "gro\u0308ße"]):
        stock(model := empty_shop(attributes="kind"), {"id": [*"abcd"], "kind": [*spellings, "other"]})
        sell(model, "u", [*"adaaba"])
        scores.append(model.recommend("u", where={"kind": "grösse"}).scores)
        assert any("kind “Größe”" in reason for reason in model.explain("u", "c").parts)
    assert scores[0] == scores[1]
    assert len(scores[0]) == 3


def test_texts_join_an_items_name_and_text_columns():
    model = empty_shop(name="title", text=["about", "more"])
    stock(
        model,
        {
            "id": [*"abc"],
            "title": ["Tea", None, None],
            "about": ["green | loose", "x", None],
            "more": ["1,50", None, None],
        },
    )
    assert model.ranker.catalogue.texts(np.arange(3)).to_pylist() == ["Tea green | loose 1,50", "x", ""]


def test_newest_goes_by_first_event_or_by_a_later_catalogue_row():
    stock(model := empty_shop(), {"id": [*"abcz"]})
    sell(model, "u", [*"cabc"])
    assert model.newest().items == [*"bacz"]
    stock(model, {"id": [*"ad"]})
    sell(model, "u", [*"ed"], "2024-02-01")
    sell(model, "v", ["old"], "2020-01-01")
    assert model.newest().items == [*"edbac", "old", "z"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"where": {"price": "<5"}}, 'where: .*{"price": {"lt": 5}}'),
        ({"where": {"price": (2, 5)}}, 'where: .*"gte": 2, "lte": 5'),
        ({"where": {"brand": {"gt": 2}}}, "where: 'brand' holds no numbers"),
        ({"boost": [{"where": {"brands": "own"}, "times": 2}]}, "boost: 'brands' .*Did you mean 'brand'"),
        ({"boost": [{"where": {"brand": "own"}, "times": 0}]}, "boost: times is a number above 0, not 0"),
        ({"boost": [{"brand": "own"}]}, "boost: expected rules such as"),
        ({"boost": [{"where": {"brand": "own"}, "times": 2}] * 17}, "boost: .*the most is 16"),
        ({"boost": [{"by": "brand"}]}, "boost: 'brand' holds no numbers"),
        ({"boost": [{"by": "prize", "from": "2999-01-01"}]}, "boost: 'prize' .*Did you mean 'price'"),
        ({"boost": [{"by": "price", "power": 11}]}, "boost: power is a number from -10 to 10"),
        ({"boost": [{"by": "price", "untill": "2024-01-01"}]}, "boost: .*Did you mean 'until'"),
        ({"boost": [{"by": "price", "until": "25/12"}]}, "boost: until is a date such as"),
        (
            {"boost": [{"by": "price", "from": "2024-02-01", "until": "2024-01-01"}]},
            "boost: until .* not after",
        ),
        ({"where": {"brand": {"contains": ""}}}, "where: 'contains' for 'brand' takes some text"),
        ({"variety": 2}, "variety: expected a number from 0 to 1"),
        ({"fields": ["prize"]}, "fields: .*Did you mean 'price'"),
        ({"pin": {0: "tea"}}, "pin: a position is a whole number from 1, not 0"),
        ({"pin": {11: "tea"}}, "pin: position 11 is past the end"),
        ({"pin": {1: "tee"}}, "pin: 'tee' is in neither"),
        ({"pin": {1: "tea", "2": "tea"}}, "pin: 'tea'.* twice"),
        ({"pin": ["tea"]}, "pin: expected items by position"),
        ({"pin": dict.fromkeys(range(1, 102), "tea")}, "pin: .*the most is 100"),
    ],
)
def test_a_wrong_rule_is_named(options, words):
    with pytest.raises(StreamrecError, match=words):
        cache(examples.model)().recommend("ada", **options)

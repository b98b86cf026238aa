"""Named shelves, and pages of them."""

import pytest

import streamrec
from streamrec import StreamrecError, examples
from streamrec.settings import read_settings
from streamrec.storage import Store
from streamrec.storage.loading import catch_up
from tests.ranking.shops import blank, frame

SHELVES = {
    "home": {"n": 2},
    "cart": {"kind": "similar", "n": 2, "where": {"price": {"lte": 5}}},
    "new": {"kind": "newest", "pin": {1: "truffles"}},
}


@pytest.fixture
def model():
    model = examples.model()
    model.use_shelves(SHELVES)
    return model


def test_each_shelf_is_its_methods_list_less_the_earlier_shelves(model):
    page = model.page("bo", ["cart", "home", "new"], context=["spaghetti", "unheard of"])
    cart = model.similar("spaghetti", 2, where={"price": {"lte": 5}})
    home = model.recommend("bo", 2, context=["spaghetti"], exclude=cart)
    assert list(page) == ["cart", "home", "new"]
    assert (page["cart"].items, page["home"]) == (cart.items, home)
    assert page["new"] == model.newest(user="bo", exclude=["spaghetti", *cart, *home], pin={1: "truffles"})
    assert sorted(["spaghetti", *cart, *home, *page["new"]]) == sorted(examples.items()["item"])


@pytest.mark.parametrize("context", [None, ["unheard of"]])
def test_a_shelf_that_starts_from_the_context_is_empty_without_one(model, context):
    assert list(map(len, model.page(None, ["cart", "home"], context=context).values())) == [0, 2]


def test_a_pages_rules_join_those_of_its_shelves(model):
    options = {"where": {"price": {"gte": 2}}, "exclude": ["sauce"], "n": 5}
    page = model.page("ada", ["cart", "home"], context=["penne"], **options)
    assert (page["cart"].items, sorted(page["home"])) == (["tea"], ["parmesan", "truffles"])
    page = model.page("ada", ["home", "new"], pin={2: "milk"})
    assert (page["home"].items[1], page["new"].items[0]) == ("milk", "truffles")


@pytest.mark.parametrize(
    ("shelf", "words"),
    [
        ({"kind": "simlar"}, "kind: .*Did you mean 'similar'"),
        ({"kind": "newest", "only_bought": True}, "only_bought: newest has no such argument"),
        ({"n": 0}, "n: .*not 0"),
        ({"user": "ada"}, "user: "),
        ({"where": {"prize": {"lt": 5}}}, "where: .*Did you mean 'price'"),
        ({"where": {"price": {"under": 5}}}, "where: 'under' is no comparison"),
        ({"boost": [{"where": {"margin": 5}, "times": 2}]}, "boost: 'margin' is unknown"),
        ({"n": 3, "pin": {"4": "tea"}}, "pin: position 4"),
    ],
)
def test_a_wrong_shelf_is_named_when_the_settings_are_read(shelf, words):
    with pytest.raises(StreamrecError, match=f"^settings: shelves.offers: {words}"):
        read_settings(examples.settings() | {"shelves": {"offers": shelf}})


@pytest.mark.parametrize("shelf", [{"pin": {1: "tee"}}, {"where": {"price": "<5"}}])
def test_shelves_that_do_not_suit_the_catalogue_are_named_and_change_nothing(model, shelf):
    with pytest.raises(StreamrecError, match="the shelf 'offers' is wrong"):
        model.use_shelves({"offers": shelf})
    assert len(model.page("ada", "home")["home"]) == 2


@pytest.mark.parametrize(
    ("shelves", "words"),
    [
        (["hom"], "Did you mean 'home'"),
        (["home", "home"], "twice"),
        (list(map(str, range(33))), "most is 32"),
    ],
)
def test_a_page_names_a_wrong_shelf(model, shelves, words):
    with pytest.raises(StreamrecError, match=f"shelves: .*{words}"):
        model.page("ada", shelves)


def test_a_running_model_takes_up_changed_shelves_without_a_rebuild(tmp_path, client):
    settings, options = examples.settings(tmp_path / "store"), {"client": client, "quiet": True}
    model = streamrec.fit(settings, examples.events(), examples.items(), **options)
    assert len(model.page("ada", ["home"])["home"]) == 3
    for _ in range(2):
        streamrec.fit(settings | {"shelves": {"new": SHELVES["new"]}}, **options)
    assert catch_up(model, Store(settings["store"])) is model
    assert (model.page("ada", ["new"])["new"].items[0], model.version) == ("truffles", 2)
    with pytest.raises(StreamrecError, match="'home' is unknown"):
        model.page("ada", ["home"])


def test_trending_follows_its_span():
    log = [(f"a{at}", ["staple"], at / 4) for at in range(240)] + [
        (f"b{at}", ["fad"], 58 + at / 40) for at in range(40)
    ]
    log += [(f"c{at}", ["flash"], 60 + at / 1000) for at in range(10)] + [("robot", ["junk"], 60.01)] * 500
    (model := blank()).learn(frame(sorted(log, key=lambda basket: basket[2])))
    assert [model.trending(1, over=over).items for over in ("hours", "days", "weeks")] == [
        ["flash"],
        ["fad"],
        ["staple"],
    ]
    model.use_shelves({"hot": {"kind": "trending", "over": "hours"}})
    assert model.page("a1", ["hot"])["hot"] == model.trending(over="hours")


def test_trending_scores_no_more_in_a_large_catalogue_and_still_fills_its_list():
    model = blank({f"i{number}": f"k{number % 2}" for number in range(20_000)})
    model.learn(frame([(f"u{at}", [f"i{2 * (at % 300)}"], at / 100) for at in range(900)]))
    assert model.trending().scored == model.newest().scored < 300
    assert len(model.trending(where={"kind": "k1"})) == 10


def test_buy_it_again_lists_purchases_and_no_views():
    model = blank(events={"type": "type", "weights": {"view": 1, "purchase": 5}})
    log = [("u", ["old"], 0), ("v", ["other"], 29), ("u", ["seen"], 29.5), ("u", ["new"], 30)]
    model.learn(frame(log, type=["purchase", "purchase", "view", "purchase"]))
    assert model.recommend("u", only_bought=True).items == model.rank("u", ["old", "new"]).items
    assert model.recommend("u", only_bought=True, exclude_bought=7).items == ["old"]
    assert model.recommend("u", only_bought=True, context=["old"]).items == ["new"]
    assert model.recommend(None, only_bought=True).items == []

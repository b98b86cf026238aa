"""What the page shows and offers to copy, without a browser."""

import tomllib

import pandas as pd
import pytest

from streamrec import examples
from streamrec.errors import RequestError
from streamrec.pipelines.serving.page.drafts import DraftRule, drafted, settings_text
from streamrec.pipelines.serving.page.lookups import choices, find_items, find_values
from streamrec.pipelines.serving.page.preview import View, preview
from tests.ranking.shops import frame, titled


def rule(action, value=None, **more):
    return DraftRule(action=action, column="brand", value=value, **more)


@pytest.mark.parametrize(
    ("own", "rules", "wanted"),
    [
        (None, [rule("only", "a"), rule("only", "b")], ["a", "b"]),
        ("c", [rule("only", "a")], ["a"]),
        (["A", "b"], [rule("hide", "a")], ["b"]),
        ({"not": "c"}, [rule("hide", "a")], {"not": ["c", "a"]}),
        ({"lt": 9, "not": 3}, [rule("only", least="2", most="4.5")], {"gte": 2, "lte": 4.5, "not": [3]}),
        (None, [rule("only", least="2024-01-01")], {"gte": "2024-01-01"}),
        ("c", [rule("only", "a", shelf="another")], "c"),
    ],
)
def test_rules_join_a_shelfs_own_condition(own, rules, wanted):
    shelf = {"where": {"brand": own} if own else {}}
    assert drafted("home", shelf, rules, unseen=False) == {"where": {"brand": wanted}}
    assert shelf == {"where": {"brand": own} if own else {}}


def test_any_text_stays_text_in_the_settings():
    shelves = {'a"]\n[b': drafted("", {"n": 3}, [rule("boost", 'x"\\\nstore = "y"', times=2.0)], unseen=True)}
    assert tomllib.loads(settings_text(shelves)) == {"shelves": shelves}


@pytest.mark.parametrize("page", ["home", "product", "cart"])
def test_the_settings_of_sample_shelves_give_the_preview(page):
    model, rules = (
        examples.model(),
        [DraftRule(action="only", column="price", most="6"), rule("boost", "south", times=9.0)],
    )
    model.use_shelves({})
    shown = preview(model, View(page=page, user="ada", item="spaghetti", cart=["spaghetti"], rules=rules))
    model.use_shelves(shelves := tomllib.loads(shown["settings"])["shelves"])
    lists = model.page("ada", list(shelves), context=["spaghetti"])
    assert any(lists.values())
    assert {shelf["name"]: [item["id"] for item in shelf["items"]] for shelf in shown["shelves"]} == {
        name: top.items for name, top in lists.items()
    }


def test_a_history_that_is_cut_says_how_long_it_is():
    shown = preview(examples.model(), View(user="bo", history=2))
    bought = examples.events().query("user == 'bo'")["item"].value_counts()
    assert (len(shown["history"]), shown["remembered"]) == (2, len(bought))
    assert all(item["times"] == bought[item["id"]] for item in shown["history"])


def test_unknown_ids_in_an_address_are_marked():
    shown = preview(
        examples.model(), View(page="product", user="?", item="?", cart=["?"], shelves=["?", "goes-with"])
    )
    assert shown["guest"] and shown["item"]["note"] == shown["cart"][0]["note"] == "not in the catalogue"
    assert [shelf["items"] for shelf in shown["shelves"]] == [[]]


def test_a_range_needs_a_bound():
    with pytest.raises(RequestError, match="give a value, or a bound"):
        preview(examples.model(), View(rules=[rule("only")]))


def test_search_orders_by_sales_and_an_exact_id_leads():
    model, items = examples.model(), ["oat", *["oat bar"] * 2, *["big oat"] * 5]
    model.learn(pd.DataFrame({"user": list("abcdefgh"), "item": items, "time": "2024-03-25"}))
    found = {
        text: [item["id"] for item in find_items(model, text)["found"]]
        for text in ("OAT", "oat", "oat big", ".*")
    }
    assert found == {
        "OAT": ["big oat", "oat bar", "oat"],
        "oat": ["oat", "big oat", "oat bar"],
        "oat big": ["big oat"],
        ".*": [],
    }


def test_a_columns_values_come_with_their_counts_and_numbers_with_their_range():
    model, items = examples.model(), examples.items()
    assert dict(find_values(model, "aisle", "")["found"]) == items["aisle"].value_counts().to_dict()
    ranges = {column["name"]: column["range"] for column in choices(model)["columns"]}
    assert ranges["aisle"] is None
    assert list(map(float, ranges["price"])) == [items["price"].min(), items["price"].max()]


def test_a_shelf_under_an_experiment_shows_the_shoppers_arm_and_records_nothing():
    model, arms = (
        examples.model(),
        {"own": {"holdout": True}, "cheap": {"where": {"price": {"lt": 3}}}, "same": {}},
    )
    model.use_shelves({"home": {"n": 3}}, {"test": {"shelf": "home", "arms": arms}})
    served = {user: model.page(user, ["home"])["home"] for user in model.users()[:20]}
    model.recorder = pytest.fail
    assert {top.arm for top in served.values()} == set(arms)
    for user, top in served.items():
        (shelf,) = preview(model, View(user=user))["shelves"]
        assert (shelf["experiment"]["own"], [item["id"] for item in shelf["items"]]) == (top.arm, top.items)
    (shelf,) = preview(model, View())["shelves"]
    assert [item["id"] for item in shelf["items"]] == model.recommend(None, n=3).items


def test_every_alternative_has_a_reason():
    def reasons(model, item):
        (shelf,) = preview(model, View(page="product", item=item, shelves=["alternatives"]))["shelves"]
        return {card["id"]: card["reasons"] for card in shelf["items"]}

    by_values = reasons(examples.model(), "spaghetti")
    assert by_values["penne"] == ["same aisle"]
    model = titled({"a": "Red tall mug", "b": "Blue TALL MUG", "c": "Kettle"})
    model.learn(frame([(item, [item], 1) for item in "abc"]))
    assert reasons(model, "a") == {
        "b": ["both names say “tall mug”"],
        "c": ["fills the list, as nothing closer is left"],
    }
    assert all(by_values.values())

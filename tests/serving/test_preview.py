"""What the page shows and offers to copy, without a browser."""

import tomllib
from functools import reduce

import pandas as pd
import pytest

from streamrec import examples
from streamrec.pipelines.reports.shelf_rules import rules_of
from streamrec.pipelines.serving.page.drafts import RefusedEdit, ShelfEdit, edited, settings_text
from streamrec.pipelines.serving.page.lookups import choices, find_items, find_values
from streamrec.pipelines.serving.page.preview import View, preview
from tests.ranking.shops import frame, titled


def rule(action, value=None, column="brand", shelves=("home",), **more):
    return ShelfEdit(action=action, column=column, value=value, shelves=list(shelves), **more)


def labels(shelf):
    return [each.label for each in rules_of(shelf)]


def shop(**shelves):
    model = examples.model()
    model.use_shelves(shelves)
    return model


def items_of(shown):
    return {shelf["name"]: [item["id"] for item in shelf["items"]] for shelf in shown["shelves"]}


@pytest.mark.parametrize(
    ("own", "edits", "wanted", "words"),
    [
        (None, [rule("only", "a"), rule("only", "b")], ["a", "b"], ["Show only brand a or b"]),
        (["A", "b"], [rule("hide", "a")], ["b"], ["Show only brand b"]),
        ({"not": "c"}, [rule("hide", "a")], {"not": ["c", "a"]}, ["Hide brand c", "Hide brand a"]),
        (
            {"lt": 9, "not": 3},
            [rule("only", least="2", most="4.5")],
            {"gte": 2, "lte": 4.5, "not": 3},
            ["Show only brand 2 to 4.5", "Hide brand 3"],
        ),
        (
            "c",
            [rule("only", least="2024-01-01")],
            {"gte": "2024-01-01"},
            ["Show only brand 2024-01-01 or more"],
        ),
        (
            None,
            [rule("only", contains="x"), rule("hide", contains="y"), rule("only", contains="z")],
            {"contains": ["x", "z"], "not": {"contains": ["y"]}},
            ["Show only brand with “x” or “z”", "Hide brand with “y”"],
        ),
    ],
)
def test_edits_join_a_shelfs_own_condition_once(own, edits, wanted, words):
    shelf = {"where": {"brand": own} if own else {}}
    changed = reduce(edited, edits, shelf)
    assert changed == reduce(edited, edits, changed) == {"where": {"brand": wanted}}
    assert labels(changed) == words
    assert shelf == {"where": {"brand": own} if own else {}}


def test_a_boost_outside_its_dates_is_not_shown_as_in_force():
    dates = [{"until": "2001-01-01"}, {"from": "2001-01-01"}, {"from": "2101-01-01"}]
    model = shop(home={"boost": [{"by": "price"} | each for each in dates], "variety": 0.5})
    (shelf,) = preview(model, View())["shelves"]
    latest = str(pd.Timestamp(examples.events()["time"].max()).date())
    assert [rule["idle_on"] for rule in shelf["rules"]] == [latest, None, latest, None]


def test_every_rule_of_a_shelf_is_shown_and_can_be_removed_alone():
    shelf = {
        "kind": "recommend",
        "n": 3,
        "where": {"price": {"gt": 1, "lte": 9, "not": [2, 3]}, "aisle": ["pasta", ""]},
        "boost": [
            {"by": "price", "power": 0.5},
            {"where": {"brand": {"not": "north"}}, "times": 0.5, "until": "2030-01-01"},
        ],
        "max_per": {"aisle": 2, "brand": 1},
        "max_shown": {"times": 3, "days": 7},
        "pin": {"1": "tea"},
        "exclude": ["milk"],
        "exclude_seen": True,
        "exclude_bought": 30,
        "variety": 0.5,
        "fields": "price",
        "budget": 100,
    }
    words = labels(shelf)
    assert len(set(words)) == 16 and "Bury ×0.5 all but brand north until 2030-01-01" in words
    model = shop(home=shelf)
    for label in words:
        shown = preview(model, View(edits=[rule("remove", label=label)]))
        assert {each["label"] for each in shown["shelves"][0]["rules"]} == set(words) - {label}
        assert set(labels(tomllib.loads(shown["settings"])["shelves"]["home"])) == set(words) - {label}


def test_any_text_stays_text_in_the_settings():
    shelves = {'a"]\n[b': edited({"n": 3}, rule("boost", 'x"\\\nstore = "y"', times=2.0))}
    assert tomllib.loads(settings_text(shelves)) == {"shelves": shelves}


@pytest.mark.parametrize("page", ["home", "product", "cart"])
def test_pasted_settings_give_the_preview_and_leave_nothing_to_paste(page):
    model, place = shop(), {"page": page, "user": "ada", "item": "spaghetti", "cart": ["spaghetti"]}
    names = list(items_of(preview(model, View(**place))))
    edits = [rule("only", None, "price", names, most="6"), rule("boost", "south", shelves=names, times=3.0)]
    shown = preview(model, View(**place, edits=edits))
    model.use_shelves(tomllib.loads(shown["settings"])["shelves"])
    lists = model.page("ada", names, context=["spaghetti"])
    assert any(lists.values())
    assert items_of(shown) == {name: top.items for name, top in lists.items()}
    for again in (
        View(**place, shelves=names, drafts=shown["drafts"]),
        View(**place, shelves=names, edits=edits),
    ):
        after = preview(model, again)
        assert (items_of(after), after["drafts"], after["settings"]) == (items_of(shown), {}, "")


def test_never_had_holds_on_every_kind_of_shelf():
    model = shop()
    view = View(user="ada", cart=["penne"], shelves=preview(model, View())["offered"])
    had = {entry.item for entry in model.history("ada", 100)}
    for name in view.shelves:
        alone = view.model_copy(update={"shelves": [name]})
        unseen = alone.model_copy(update={"edits": [rule("unseen", shelves=[name], unseen=True)]})
        assert had.intersection(items_of(preview(model, alone))[name]), name
        assert had.isdisjoint(items_of(preview(model, unseen))[name]), name


def test_a_rule_that_gives_way_to_a_new_one_is_named():
    model = shop(home={"where": {"price": {"lte": 3}}, "boost": {"where": {"brand": "South"}, "times": 2}})
    shown = preview(
        model, View(edits=[rule("only", None, "price", least="5"), rule("boost", "south", times=3.0)])
    )
    assert shown["replaced"] == ["Show only price up to 3", "Boost ×2 brand South"]
    rules = [(each["label"], each["live"]) for each in shown["shelves"][0]["rules"]]
    assert rules == [("Show only price 5 or more", False), ("Boost ×3 brand south", False)]


def test_an_arm_keeps_its_own_rule_and_says_so():
    model, arms = shop(), {"same": {}, "cheap": {"where": {"price": {"lt": 3}}}}
    model.use_shelves({"home": {"n": 3}}, {"test": {"shelf": "home", "arms": arms}})
    for arm, label, is_own in (
        ("same", "Hide brand south", False),
        ("cheap", "Show only price under 3", True),
    ):
        shown = preview(model, View(arms={"test": arm}, edits=[rule("hide", "south")]))
        (shelf,) = shown["shelves"]
        assert shown["restarts"] == ["test"]
        assert [(each["label"], each["fixed"]) for each in shelf["rules"]] == [(label, is_own)]
        assert shelf["overruled"] == is_own


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        (rule("only", None, "price"), "Type the lowest price, the highest, or both"),
        (rule("only", None, "price", least="£2,50"), "“£2,50” is not a number such as 2.50"),
        (rule("only", None, "price", least="9", most="2"), "Put the lower one first"),
        (rule("only", "<5", "price"), "Choose “is between”"),
        (rule("boost", "south", start="2030-02-01", end="2030-01-01"), "is before the first day"),
        (rule("hide", contains="nor"), "either with “is” or with “contains”"),
        (rule("only", "red", "colour"), "The shelf “home” cannot have this rule: 'colour' is unknown"),
    ],
)
def test_a_wrong_rule_is_refused_in_the_pages_words(edit, words):
    with pytest.raises(RefusedEdit, match=words):
        preview(shop(home={"where": {"brand": {"not": "north"}}}), View(edits=[edit]))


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


@pytest.mark.parametrize(
    ("typed", "name"),
    [
        ("teacups", "REGENCY TEACUP AND SAUCER"),
        ("50s christmas", "PAPER CHAIN KIT 50'S CHRISTMAS"),
        ("50’s chains", "PAPER CHAIN KIT 50'S CHRISTMAS"),
        ("tlights", "Glass T-LIGHT holder"),
        ("glasses t-light", "Glass T-LIGHT holder"),
        ("creme strawberry", "Crème, strawberries"),
        ("wool scarves", "Wool scarf"),
        ("lunch boxes", "Lunch box (2+1)"),
        ("(2+1", "Lunch box (2+1)"),
    ],
)
def test_search_takes_plurals_and_needs_no_apostrophe_hyphen_or_accent(typed, name):
    model = titled({"a": name, "b": "Kettle, 50 cm"})
    assert [item["name"] for item in find_items(model, typed)["found"]] == [name]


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
    prices = [float(value) for value, _ in find_values(model, "price", "")["found"]]
    assert prices == sorted(set(items["price"])) != sorted(prices, key=str)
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
    model = titled({"a": "Red and tall mug", "b": "Blue and TALL MUG", "c": "Kettle"})
    model.learn(frame([(item, [item], 1) for item in "abc"]))
    assert reasons(model, "a") == {
        "b": ["both names say “tall mug”"],
        "c": ["fills the list, as nothing closer is left"],
    }
    assert all(by_values.values())

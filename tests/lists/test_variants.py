"""With `items.parent`, the ranker learns products and a list shows one variant of each."""

import numpy as np
import pandas as pd
import pytest

import streamrec
from streamrec import examples
from tests.lists.shops import empty_shop, sell, stock

COLUMNS = ("id", "style", "kind", "size", "title", "stocked")


def rows(*given):
    return [dict(zip(COLUMNS, row)) for row in given]


def boutique(*given):
    model = empty_shop(attributes="kind", fields="size", parent="style", name="title", available="stocked")
    stock(model, rows(*given))
    return model


@pytest.fixture
def model():
    sizes = [
        (f"{style}-{size}", style, style, size, None, True) for style in ("dress", "coat") for size in "SML"
    ]
    model = boutique(*sizes, ("hat", None, "hat", None, "Hat", True))
    sell(model, list(range(60)), ["dress-M", "dress-S", "dress-M", "coat-L", "dress-M", "hat"] * 10)
    return model


def test_a_list_holds_each_products_best_selling_allowed_variant(model):
    assert sorted(model.recommend()) == ["coat-L", "dress-M", "hat"]
    assert model.recommend(where={"size": "s"}).items == ["dress-S", "coat-S"]
    assert model.recommend(n=1, boost=[{"where": {"size": "S"}, "times": 1.1}]).items == ["dress-S"]


def test_a_size_that_never_sold_has_all_that_the_others_taught(model):
    before = model.recommend(n=1)
    stock(model, rows(*((f"dress-{size}", "dress", "dress", size, None, False) for size in "SM")))
    after = model.recommend(n=1)
    assert (after.items, after.scores) == (["dress-L"], before.scores)
    stock(model, rows(("dress-L", "dress", "dress", "L", None, False)))
    assert sorted(model.recommend()) == ["coat-L", "hat"]


@pytest.mark.parametrize("item", ["dress", "dress-M"])
def test_a_parents_id_works_wherever_an_items_does(model, item):
    assert (
        sorted(model.recommend(exclude=[item]))
        == sorted(model.recommend(context=[item]))
        == ["coat-L", "hat"]
    )
    assert sorted(model.similar(item)) == ["coat-L", "hat"]
    assert model.recommend(pin={3: item}).items[2] == "dress-M"
    assert model.rank(None, [item]).items == ["dress-M"]
    assert model.explain(None, item).score == model.recommend(n=1).scores[0]
    sell(model, "new", [item], "2024-02-01")
    assert sorted(model.recommend("new", exclude_seen=True)) == ["coat-L", "hat"]


def test_buy_it_again_gives_the_users_own_size(model):
    sell(model, "tall", ["dress-S", "dress-L"], "2024-01-04")
    assert model.recommend("tall", only_bought=True).items == ["dress-L"]


def test_a_parents_own_row_describes_its_variants_and_is_not_listed():
    model = boutique(("tee-S", "tee", None, "S", None, True), ("tee", None, "shirt", None, "Tee", True))
    top = model.recommend(where={"kind": "shirt", "size": "S"})
    assert (top.items, top.names, model.recommend().items) == (["tee-S"], ["Tee"], ["tee-S"])
    stock(model, rows(("tee", None, "shirt", None, "Tee", False)))
    assert model.recommend().items == []


def test_an_item_may_be_its_own_parent():
    model = boutique(
        ("a", "a", "x", "S", None, False), ("b", "a", "x", "M", None, True), ("c", "c", "x", "M", None, True)
    )
    assert sorted(model.recommend()) == ["b", "c"]


def test_parents_and_items_may_share_their_numbers():
    model = boutique((1, 2, "x", "S", None, True), (2, 3, "y", "S", None, True), (3, 3, "y", "M", None, True))
    sell(model, "u", [2])
    assert sorted(model.recommend()) == ["1", "2"]
    assert (
        model.recommend("u", exclude_seen=True).items == model.recommend(where={"kind": "x"}).items == ["1"]
    )


def test_a_parent_is_read_as_an_id_and_not_as_a_number_or_a_list():
    styles = ["17.0", "17", "1.10", "1.1", "x|y", "NULL", "NULL"]
    model = boutique(*((item, style, "x", "S", None, True) for item, style in zip("abcdefg", styles)))
    assert sorted(model.recommend(exclude=[17])) == [*"cdefg"]
    assert model.rank(None, ["x|y"]).items == ["e"]


def test_a_parent_that_has_lost_its_variants_is_not_listed():
    model = boutique(("a", "typo", "x", "S", None, True))
    stock(model, rows(("a", "style", "x", "S", None, True)))
    assert model.recommend().items == model.newest().items == ["a"]


def in_sizes(store, sizes=12):
    """The example's grocery, with each purchase in any of many sizes."""
    items, events, settings = examples.items(), examples.events(), examples.settings(store)
    items = pd.concat(
        [items.assign(style=items["item"], item=items["item"] + f"-{size}") for size in range(sizes)]
    )
    events["item"] += [f"-{size}" for size in np.random.default_rng(0).integers(sizes, size=len(events))]
    settings["items"]["parent"] = "style"
    return settings, events, items


def test_an_evaluation_counts_any_variant_of_a_listed_product_as_a_hit(tmp_path, client):
    report = streamrec.evaluate(*in_sizes(tmp_path / "store"), client=client, quiet=True)
    assert report.models["streamrec"]["recall@10"] == 1


def test_the_risk_of_a_product_is_that_of_its_variants(tmp_path, client):
    settings, events, items = in_sizes(tmp_path / "store")
    settings["events"]["bad_outcome"] = "returned"
    events["returned"] = events["item"].str.startswith("milk") & (events.index % 5 > 0)
    model = streamrec.fit(settings, events, items, client=client, quiet=True)
    assert model.explain("bo", "milk").parts["risk"] < -1 < -0.5 < model.explain("bo", "tea-3").parts["risk"]

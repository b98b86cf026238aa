"""Items that files and posts both describe."""

import pandas as pd
import pytest

from streamrec.pipelines.ingestion import Feed, ingest
from streamrec.rows import table_of
from tests.fitting.shop import ITEMS, USERS, day
from tests.watching.conftest import post

CATALOGUE = ITEMS.assign(price=2, title="thing", stock=True)


@pytest.fixture(autouse=True)
def described(shop):
    shop.values["items"] |= {"attributes": ["kind", "price"], "name": "title", "available": "stock"}
    save(shop, CATALOGUE)


def save(shop, catalogue, item=None, **changes):
    catalogue = catalogue.copy()
    for column, value in changes.items():
        catalogue.loc[catalogue["item"] == item, column] = value
    catalogue.to_csv(shop.folder / "items.csv", index=False)
    return catalogue


def seen(model, item):
    """An item's attributes, its name, and whether it is listed."""
    catalogue = model.ranker.catalogue
    number = catalogue.registry.find_texts([item])[0]
    listed = item in model.recommend(n=99).items
    return catalogue.attributes(number), catalogue.names([number])[0] or None, listed


def test_a_posted_row_changes_only_what_it_names_and_null_clears(shop):
    shop.fit(0)
    post(shop, items=[{"item": "i1", "price": 0.79}, {"id": "i2", "kind": None, "title": None}])
    post(shop, items=[{"item": "i3", "kind": None}, {"item": "i3", "PRICE": None, "stock": False}])
    model = shop.fit()
    assert seen(model, "i1") == ({"kind": "k1", "price": "0.79"}, "thing", True)
    assert seen(model, "i2") == ({"price": "2"}, None, True)
    assert seen(model, "i3") == ({}, "thing", False)
    post(shop, items=[{"item": "i1", "kind": ["a", "b"]}, {"item": "i3", "available": None}])
    model = shop.fit()
    assert seen(model, "i1") == ({"kind": ["a", "b"], "price": "0.79"}, "thing", True)
    assert seen(model, "i3") == ({}, "thing", True)


def test_a_file_overrides_a_posted_value_only_where_its_own_value_changed(shop):
    shop.fit(0)
    post(shop, items=[{"item": "i1", "price": 0.79, "available": False}, {"item": "new", "kind": "k9"}])
    shop.fit()
    catalogue = save(shop, pd.concat([CATALOGUE[:1].assign(item="other"), CATALOGUE]))
    assert seen(shop.fit(), "i1") == ({"kind": "k1", "price": "0.79"}, "thing", False)
    catalogue = save(shop, catalogue, "i1", kind="k2")
    assert seen(shop.fit(), "i1") == ({"kind": "k2", "price": "0.79"}, "thing", False)
    shop.values["events"]["timezone"] = "Asia/Tokyo"
    model = shop.fit(rebuild=True)
    assert seen(model, "i1") == ({"kind": "k2", "price": "0.79"}, "thing", False)
    assert seen(model, "new") == ({"kind": "k9"}, None, True)
    catalogue = save(shop, catalogue, "i1", price=3, stock=False)
    assert seen(shop.fit(), "i1") == ({"kind": "k2", "price": "3"}, "thing", False)
    save(shop, catalogue, "i1", stock=True)
    assert seen(shop.fit(), "i1")[2]


def test_a_posted_value_outlasts_log_rows_that_repeat_the_old_one(shop):
    shop.values["items"] = {"attributes": ["kind", "price"]}
    shop.write("0.csv", day(0).assign(item="i1", kind="k1", price=2))
    shop.fit()
    post(shop, items=[{"item": "i1", "price": 1}])
    shop.fit()
    for number, (price, expected) in enumerate([(2, "1"), (3, "3")], 1):
        shop.write(f"{number}.csv", day(number).assign(item="i1", kind="k2", price=price))
        assert seen(shop.fit(), "i1")[0] == {"kind": "k2", "price": expected}


def test_posted_user_rows_follow_the_same_rules(shop):
    pd.DataFrame({"user": USERS, "age": "young", "city": "Rome"}).to_csv(shop.folder / "users.csv")
    shop.values["users"] = {"path": str(shop.folder / "users.csv"), "attributes": ["age", "city"]}
    shop.fit(0)
    feed = Feed("http", table_of([{"id": USERS[0], "city": "Oslo"}], shop.settings, "users"), "users")
    (ref,) = ingest(shop.settings, shop.store, shop.store.head(), None, feeds=[feed]).tables["users"]
    assert shop.store.read_table(ref)["attributes"].to_pylist() == [["age\x1fyoung", "city\x1fOslo"]]


def test_of_a_changed_catalogue_only_the_changed_rows_are_stored(shop):
    shop.fit(0)
    save(shop, CATALOGUE[::-1], "i4", title="other")
    assert seen(shop.fit(), "i4")[1] == "other"
    assert [entry.ref.rows for entry in shop.store.head().entries("items")] == [30, 1]


def test_a_rollback_lists_no_unavailable_item_and_the_next_fit_follows_the_file(shop):
    shop.fit(0)
    catalogue = save(shop, CATALOGUE, "i1", stock=False, price=5)
    post(shop, items=[{"item": "i2", "available": False}])
    shop.fit(1)
    assert "Kept 2 items unavailable" in shop.run("rollback", 1)
    assert seen(shop.load(), "i1") == ({"kind": "k1", "price": "2"}, "thing", False)
    assert seen(shop.fit(), "i1") == ({"kind": "k1", "price": "5"}, "thing", False)
    save(shop, catalogue, "i1", stock=True)
    model = shop.fit()
    assert seen(model, "i1")[2] and not seen(model, "i2")[2] and shop.info()["events"] == 36


@pytest.mark.parametrize("look_first", [False, True])
def test_a_catalogue_that_a_rollback_excepts_stays_out_until_it_is_corrected(shop, look_first):
    good = seen(shop.fit(0), "i1")
    save(shop, CATALOGUE.assign(kind="wrong", stock=False))
    shop.fit()
    if look_first:
        shop.run("rollback", 1)
    shop.run("rollback", 1, "--except", "items")
    assert seen(shop.fit(), "i1") == good
    save(shop, CATALOGUE, "i1", kind="right")
    assert seen(shop.fit(), "i1")[0]["kind"] == "right"

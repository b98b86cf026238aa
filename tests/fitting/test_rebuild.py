"""Changes that the stored events can serve, once some of those came from no file."""

import pandas as pd
import pytest

from streamrec.errors import InputError, SettingsError
from tests.fitting.shop import ITEMS, USERS, day, scores
from tests.watching.conftest import post

WIDER = ITEMS.assign(colour=["red", "blue", "green"] * 10, title="thing")


def posted(shop, events):
    post(shop, events=events.astype(str).to_dict("records"))
    return shop.fit()


@pytest.mark.parametrize(
    "change",
    [
        {"items": {"attributes": ["kind", "colour"]}},
        {"items": {"attributes": ["colour"], "name": "title"}},
        {"items": {"attributes": []}},
        {"users": {"attributes": ["age"]}},
    ],
)
def test_other_attributes_give_the_model_of_a_store_that_always_had_them(shop, change):
    twin = shop.twin()
    for each in (shop, twin):
        WIDER.to_csv(each.folder / "items.csv", index=False)
        pd.DataFrame({"user": USERS, "age": ["young", "old"] * 4}).to_csv(each.folder / "users.csv")
        each.values["users"] = {"path": str(each.folder / "users.csv")}
    shop.fit(0)
    posted(shop, day(1))
    (shop.folder / "logs/day-0.csv").unlink()
    for section, values in change.items():
        shop.values[section] |= values
        twin.values[section] |= values
    with pytest.raises(SettingsError, match="--rebuild"):
        shop.fit()
    assert scores(shop.fit(rebuild=True)) == scores(twin.fit(0, 1))
    assert "Nothing is new" in shop.run("fit")
    assert scores(shop.fit(2)) == scores(twin.fit(2))


def test_a_new_attribute_keeps_what_was_posted_and_can_be_rolled_back(shop):
    shop.values["items"]["complete"] = False
    shop.fit(0)
    post(shop, items=[{"item": "i1", "available": False}, {"item": "i0", "kind": "k9"}])
    posted(shop, day(1))
    WIDER[:-1].to_csv(shop.folder / "items.csv", index=False)
    shop.values["items"]["attributes"] = ["kind", "colour"]
    model = shop.fit(rebuild=True)
    assert model.recommend(where={"kind": "k9", "colour": "red"}).items == ["i0"]
    listed = model.recommend(n=30, where={"kind": "k1"}).items
    assert "i29" in listed and "i1" not in listed
    post(shop, items=[{"item": "i2", "colour": "pink"}])
    shop.fit(2)
    shop.run("rollback", 2, "--reapply")
    assert shop.info()["events"] == 108 and len(shop.load().recommend(n=30).items) == 29


def test_an_attribute_among_the_logs_columns_can_be_added(shop):
    shop.values["items"] = {"attributes": ["kind"]}
    shop.write("day.csv", day(0).merge(WIDER))
    shop.fit()
    posted(shop, day(1, 1).assign(item="posted", kind="k9"))
    shop.values["items"]["attributes"] = ["kind", "colour"]
    model = shop.fit(rebuild=True)
    assert set(model.recommend(n=30, where={"colour": "red"}).items) == set(
        day(0).merge(WIDER).query("colour == 'red'")["item"]
    )
    assert model.recommend(where={"kind": "k9"}).items == ["posted"] and shop.info()["events"] == 39


def test_a_catalogue_that_was_a_dataframe_is_asked_for_again(shop):
    del shop.values["items"]["path"]
    shop.fit(0, items=WIDER)
    posted(shop, day(1))
    shop.values["items"]["attributes"] = ["kind", "colour"]
    with pytest.raises(InputError, match="pass it again as items="):
        shop.fit(rebuild=True)
    assert len(shop.fit(rebuild=True, items=WIDER).recommend(n=30, where={"colour": "red"}).items) == 10


def test_a_type_and_a_context_column_can_be_dropped(shop):
    def events(number):
        return day(number).assign(type=["view", "buy", "buy", "view"] * 9, device="phone", page="home")

    twin = shop.twin()
    twin.values["events"] |= {"type": "type", "weights": {"buy": 5}, "context": ["page"]}
    shop.values["events"] |= {"type": "type", "weights": {"buy": 5, "view": 1}, "context": ["device", "page"]}
    posted(shop, events(0))
    shop.values["events"] |= {"weights": {"buy": 5}, "context": ["page"]}
    assert scores(shop.fit(rebuild=True)) == scores(posted(twin, events(0)))
    assert shop.store.head().totals == twin.store.head().totals

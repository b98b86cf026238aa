"""The catalogue says what is on sale."""

# ruff: noqa: F811

import json

import numpy as np
import pandas as pd
import pytest

import streamrec
from streamrec.errors import InputError, SettingsError
from streamrec.pipelines.fitting.run import run_fit
from streamrec.storage import log
from tests.fitting.shop import ITEMS, day, scores, shop  # noqa: F401
from tests.watching.conftest import age, post, watchers  # noqa: F401

ALL = set(ITEMS["item"])


def listed(model):
    return set(model.recommend("user-1", n=100).items)


def catalogue(shop, rows=ITEMS, without=()):
    rows[~rows["item"].isin(without)].to_csv(shop.folder / "items.csv", index=False)
    age(shop.folder / "items.csv")


def said(shop):
    return "\n".join(run_fit(shop.settings, {}, shop.client, quiet=True).sentences())


def test_sold_items_that_the_catalogue_lacks_are_not_listed_and_fit_says_so(shop):
    catalogue(shop, without=["i3", "i4"])
    shop.write("log.csv", day(0, baskets=60))
    assert "2 sold items are not in the catalogue" in said(shop)
    model = shop.load()
    assert listed(model) == ALL - {"i3", "i4"}
    assert {"i3", "i4"}.isdisjoint([*model.trending(n=99).items, *model.similar("i1", n=99).items])
    model.learn(day(1).assign(item="in-memory"))
    assert listed(model) == ALL - {"i3", "i4"}

    shop.write("new.csv", day(2)[:1].assign(item="new"))
    assert "1 sold item is not in the catalogue" in said(shop)
    assert "new" not in listed(shop.load())
    catalogue(shop, pd.concat([ITEMS, pd.DataFrame({"item": ["new"]})]))
    assert listed(shop.fit()) == ALL | {"new"}


def test_a_deleted_product_goes_and_comes_back_and_the_log_alone_gives_the_same_model(shop, monkeypatch):
    monkeypatch.setattr(log, "RUN", 2)
    shop.fit(0, 1)
    catalogue(shop, without=["i3"])
    assert "1 sold item is not" in said(shop) and listed(shop.load()) == ALL - {"i3"}
    assert "Nothing is new" in said(shop)
    catalogue(shop, without=["i4"])
    assert listed(model := shop.fit(2)) == ALL - {"i4"}
    assert scores(shop.fit(rebuild=True)) == scores(model)
    shop.values["items"]["attributes"] = []
    assert listed(shop.fit(rebuild=True)) == ALL - {"i4"}
    shop.values["events"]["basket"] = False
    assert listed(shop.fit(rebuild=True)) == ALL - {"i4"}


def test_a_rollback_brings_no_deleted_product_back(shop):
    shop.fit(0)
    catalogue(shop, without=["i3"])
    shop.fit(1)
    shop.run("rollback", 1)
    assert listed(shop.load()) == ALL - {"i3"}


def test_a_catalogue_that_is_not_complete_hides_nothing(shop):
    shop.values["items"]["complete"] = False
    catalogue(shop, without=["i3"])
    shop.write("log.csv", day(0, baskets=60))
    assert listed(shop.fit()) == ALL
    catalogue(shop, without=["i3", "i4"])
    assert listed(shop.fit()) == ALL
    for complete, hidden in [(True, {"i3", "i4"}), (False, set()), (True, {"i3", "i4"})]:
        shop.values["items"]["complete"] = complete
        assert listed(shop.fit()) == ALL - hidden


def test_a_dataframe_only_updates_its_items(shop):
    shop.fit(0)
    assert listed(shop.fit(items=pd.DataFrame({"item": ["i1", "new"], "kind": "k9"}))) == ALL | {"new"}
    alone = shop.twin()
    del alone.values["items"]["path"]
    alone.write("log.csv", day(0, baskets=60))
    assert listed(alone.fit(items=ITEMS[:2])) == ALL


def test_posted_items_are_listed_until_their_own_row_leaves(shop):
    shop.fit(0)
    post(shop, items=[{"item": "posted"}, {"item": "i3", "kind": "k9"}])
    shop.fit()
    catalogue(shop, without=["i3"])
    assert listed(shop.fit()) == ALL - {"i3"} | {"posted"}
    shop.values["events"]["basket"] = False
    assert listed(shop.fit(rebuild=True)) == ALL - {"i3"} | {"posted"}
    post(shop, items=[{"item": "i3"}])
    shop.fit()
    catalogue(shop, without=["i3", "i4"])
    assert listed(shop.fit()) == ALL - {"i4"} | {"posted"}


@pytest.mark.parametrize("rows", [0, 5])
def test_a_catalogue_that_is_cut_short_is_refused(shop, rows):
    shop.fit(0, 1)
    catalogue(shop, ITEMS[:rows])
    with pytest.raises(InputError, match=r"cut short.*items\.complete = false"):
        shop.fit(2)
    assert shop.store.head().version == 1 and listed(shop.load()) == ALL


def test_watch_keeps_the_last_good_catalogue_and_goes_on(shop, watchers, capsys):
    shop.fit(0, 1)
    watcher = watchers(shop)
    catalogue(shop, ITEMS[:5].assign(kind="other"))
    post(shop, items=[{"item": "posted"}])
    watcher.until(lambda: shop.store.head().version > 1)
    assert "cut short" in capsys.readouterr().err and watcher.metric("problems") == 1
    assert listed(shop.load()) == ALL | {"posted"}
    assert not shop.load().recommend(where={"kind": {"not": ["k0", "k1", "k2", "k3", ""]}}).items
    catalogue(shop, without=["i3"])
    watcher.until(lambda: listed(shop.load()) == ALL - {"i3"} | {"posted"})
    assert not watcher.metric("problems")


def test_products_that_were_retired_long_ago_do_not_count_against_a_catalogue(shop):
    shop.write("old.csv", day(0, baskets=200).assign(item="retired"))
    assert listed(shop.fit(100, 101, 102)) == ALL


def test_available_is_a_condition_on_several_columns_which_posts_may_change(shop):
    rows = ITEMS.assign(status=["draft", "Active", *["active"] * 28], stock=[5, 0, None, *[3] * 27])
    catalogue(shop, rows)
    shop.values["items"]["available"] = {"status": "active", "stock": {"gt": 0}}
    model = shop.fit(0)
    assert listed(model) == ALL - {"i0", "i1", "i2"}
    assert model.ranker.catalogue.attributes(5) == {"kind": "k1"}
    changes = [{"item": "i0", "stock": 9}, {"item": "i1", "stock": 9}, {"item": "i3", "stock": 0}]
    post(shop, items=[*changes, {"item": "i4", "kind": "k9"}, {"item": "i5", "available": False}])
    assert listed(shop.fit()) == ALL - {"i0", "i2", "i3", "i5"}
    rows.loc[3, "stock"] = 7
    catalogue(shop, rows)
    assert listed(shop.fit()) == ALL - {"i0", "i2", "i5"}


def test_a_condition_may_test_the_logs_columns(shop):
    shop.values["items"] = {"available": {"stock": {"gt": 0}}}
    events = day(0, baskets=60)
    shop.write("log.csv", events.assign(stock=np.where(events["item"] == "i3", 0, 4)))
    assert listed(shop.fit()) == ALL - {"i3"}
    assert set(streamrec.events(shop.store.location).compute()["stock"]) == {"0", "4"}


@pytest.mark.parametrize(
    ("available", "cause"),
    [({"stock": ">0"}, '"gt": 0'), ({"stock": {"over": 0}}, "no comparison"), (["a"], "conditions such as")],
)
def test_a_wrong_condition_is_named(shop, available, cause):
    shop.values["items"]["available"] = available
    with pytest.raises(SettingsError, match=f"items.available.*{cause}"):
        shop.fit(0)


FIRST_ROWS = """Handle,Title,Type,item,Sale,Stock,Status
mug,Amber Mug,Mug,i0,4,5,archived
mug,,,i1,,6,
tray,Slate Tray,Tray,i2,,7,active
tray,,,i3,5,8,
tray,,,,,,
tray,,,,,,
tray,,,i4,,0,
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_fields_on_a_products_first_variant_are_filled_down(shop, encoding):
    text = FIRST_ROWS if encoding == "utf-8" else FIRST_ROWS.replace(",", "\t").replace("\n", "\r\n")
    (shop.folder / "items.csv").write_bytes(text.encode(encoding))
    shop.values["items"] |= {"parent": "Handle", "name": "Title", "attributes": ["Type"], "fields": ["Sale"]}
    shop.values["items"] |= {"available": {"Status": "active", "Stock": {"gt": 0}}, "encoding": encoding}
    shop.write("log.csv", day(0).assign(item=np.resize(["i0", "i1", "i3"], 36)))
    assert "Rejected" not in said(shop)
    model = shop.load()
    top = model.recommend(where={"Type": "Tray"}, exclude=[])
    assert (top.items, top.names) == (["i3"], ["Slate Tray"]) and listed(model) == {"i3"}
    assert not model.recommend(where={"Sale": 4}).items


def test_a_parents_own_row_leaves_stock_to_its_variants_and_they_their_status_to_it(shop):
    rows = (
        "item,parent,kind,status,stock\na,,k,live,\ni0,a,,,0\ni1,a,,,2\nb,,k,draft,\ni2,b,,,2\ni3,,k,live,\n"
    )
    (shop.folder / "items.csv").write_text(rows)
    shop.values["items"] |= {"parent": "parent", "available": {"status": "live", "stock": {"gt": 0}}}
    shop.write("log.csv", day(0).assign(item="a"))
    assert listed(shop.fit()) == {"i1"}


def test_the_name_on_most_sales_wins_over_several_runs(shop):
    def name_after(number, *names, **options):
        shop.write(f"{number}.csv", day(number)[: len(names)].assign(item="i1", title=names))
        return shop.fit(**options).recommend(n=1).names

    shop.values["items"] = {"name": "title"}
    assert name_after(0, "Mug", "Mug", "Mug", "Cup", None, "check") == ["Mug"]
    assert name_after(1, "amazon") == name_after(2, "Cup", rebuild=True) == ["Mug"]
    assert set(streamrec.events(shop.store.location).compute()["title"]) == {"Mug"}
    assert name_after(3, "Cup", "Cup") == ["Cup"]
    post(shop, items=[{"item": "i1", "title": "Beaker"}])
    assert name_after(4, "Cup") == ["Beaker"]


@pytest.mark.parametrize("spelled", [list, json.dumps, lambda row: "|".join(map(str, row)), np.array2string])
def test_a_column_of_embeddings_is_refused(shop, spelled):
    vectors = np.random.default_rng(0).random((len(ITEMS), 8)).round(3)
    cells = [spelled(row if spelled is np.array2string else row.tolist()) for row in vectors]
    with pytest.raises(InputError, match=r"'kind' holds embeddings.*items\.attributes"):
        shop.fit(0, items=ITEMS.assign(kind=cells))


def test_lists_of_sizes_prices_and_ids_are_no_embeddings(shop):
    lists = {"sizes": "38|36.5|37.5|40", "prices": "0.33|0.75|1.49|2.99", "ids": "[17, 3, 250, 9, 41]"}
    catalogue(shop, ITEMS.assign(**lists))
    shop.values["items"]["attributes"] = list(lists)
    assert len(shop.fit(0).recommend(where={"sizes": 36.5, "ids": 250}).items) == 10

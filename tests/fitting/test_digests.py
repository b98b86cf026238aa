"""Of a large table only the buckets that have changed are checked, and the log is as if all had been."""

import numpy as np
import pandas as pd
import pytest

from streamrec.pipelines.fitting.rolling_back import roll_back
from streamrec.pipelines.fitting.run import run_fit
from streamrec.pipelines.ingestion import catalogue_tasks, catalogues
from tests.fitting.shop import day

ROWS = pd.DataFrame({"item": [f"i{k}" for k in range(600)], "kind": "k", "stock": "yes"})


@pytest.fixture
def checked(shop, monkeypatch):
    """How many rows each check was given."""
    sizes, check = [], catalogue_tasks.check_profiles
    monkeypatch.setattr(catalogues, "FEWEST_DIGESTED", 100)
    monkeypatch.setattr(
        catalogue_tasks, "check_profiles", lambda rows, *rest: sizes.append(len(rows)) or check(rows, *rest)
    )
    shop.values["items"]["available"] = "stock"
    shop.write("0.csv", day(0))
    return sizes


def fit(shop, rows):
    rows.to_csv(shop.folder / "items.csv", index=False)
    return run_fit(shop.settings, {}, quiet=True)


def on_sale(shop):
    top = shop.load().recommend(n=1000, fields=["kind"])
    return dict(zip(top.items, top.fields["kind"]))


def test_one_changed_flag_has_a_few_rows_checked_in_whatever_order_they_come(shop, checked):
    fit(shop, ROWS)
    fitted = fit(shop, ROWS.assign(stock=np.where(ROWS.index == 7, "no", "yes"))[::-1])
    assert checked[0] == 600 and 0 < checked[1] < 30
    assert [ref.rows for ref in fitted.ingested.tables["items"]] == [1]
    assert fitted.commit.items == 600 and on_sale(shop).keys() == set(ROWS["item"]) - {"i7"}


def test_the_catalogue_follows_edits_drops_repeats_rejections_and_a_rollback(shop, checked):
    random, rows = np.random.default_rng(0), ROWS
    fit(shop, rows)
    for turn in range(6):
        rows = rows.copy()
        rows.loc[random.choice(600, 3), "kind"] = f"k{turn}"
        rows.loc[random.choice(600, 3), "stock"] = "no"
        twice = rows[40:41].assign(kind="twice")
        parts = [rows.drop(random.choice(np.arange(100, 600), 3)), twice]
        given = pd.concat(
            [*(parts if turn % 2 else parts[::-1]), pd.DataFrame({"item": [None], "kind": "k"})]
        )
        if turn == 4:
            roll_back(shop.store, 2)
        assert fit(shop, given).ingested.tables["rejected"]
        latest = given.dropna().drop_duplicates("item", keep="last").query("stock == 'yes'")
        assert on_sale(shop) == dict(zip(latest["item"], latest["kind"]))
    assert sorted(checked)[-3] < 200

"""What has been replaced or has expired leaves the model and the store, and nothing else changes."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from streamrec.features import catalogue as catalogues
from streamrec.features.catalogue import Catalogue
from streamrec.pipelines.fitting import trimming
from streamrec.pipelines.fitting.rolling_back import roll_back
from streamrec.records import PROFILES, token
from streamrec.settings.inputs import ItemSettings
from streamrec.storage import log
from streamrec.storage.loading import catch_up
from streamrec.storage.recorder import Recorder
from tests.fitting.shop import ITEMS, day, scores
from tests.watching.conftest import post, watchers  # noqa: F401

COLUMNS = ["kind", "price", "stamp", "title"]


@pytest.fixture(autouse=True)
def eager(shop, monkeypatch):
    monkeypatch.setattr(catalogues, "_FEWEST_SWEPT_ROWS", 8)
    monkeypatch.setattr(trimming, "FEWEST_ROWS", 0)
    monkeypatch.setattr(log, "RUN", 4)
    described = {"attributes": ["kind", "price"], "fields": ["stamp"], "name": "title", "available": "stock"}
    shop.values["items"] |= described
    shop.values["forest"] = {"enabled": False}
    shop.client = None


def export(shop, number, changing=0.1):
    """A day's catalogue. Each stamp and price is new, and a share of the items changes in earnest."""
    changes = np.random.default_rng(number).random((5, len(ITEMS))) < changing
    rows = ITEMS.assign(
        kind=np.where(changes[0], "other", ITEMS["kind"]),
        price=np.where(changes[1], 50, 5) + (number + 1) / 100,
        title=np.where(changes[2], "new thing", "thing"),
        stock=~changes[3],
        stamp=[f"Stamp {number}-{item}" for item in ITEMS["item"]],
    )[~changes[4]]
    rows.to_csv(shop.folder / "items.csv", index=False)
    return rows


def described(model):
    top = model.recommend(n=99, fields=COLUMNS, search="exact", where={"stamp": {"contains": "a"}})
    return sorted(zip(top.items, *(top.fields[name] for name in COLUMNS)))


def item_rows(shop):
    return sum(entry.ref.rows for entry in shop.store.head().entries("items"))


def item_text(shop):
    return str([shop.store.read_table(entry.ref).to_pylist() for entry in shop.store.head().entries("items")])


def test_old_values_leave_the_model_and_old_rows_the_log(shop):
    for number in range(8):
        rows = export(shop, number, changing=0)
        model = shop.fit(number)
    for each in model, shop.fit(rebuild=True):
        assert each.ranker.catalogue.columns.exact.count < 2 * len(ITEMS)
        assert each.recommend(where={"stamp": rows["stamp"][3]}).items == ["i3"]
    assert item_rows(shop) == 2 * len(ITEMS)
    stored = item_text(shop)
    assert [number for number in range(8) if f"Stamp {number}" in stored] == [7]


@pytest.mark.slow
def test_a_thinned_log_gives_the_same_model_after_posts_a_rebuild_and_a_rollback(shop, monkeypatch):
    whole = shop.twin()
    whole.values |= {"items": shop.values["items"] | {"path": whole.values["items"]["path"]}}
    whole.values["forest"] = shop.values["forest"]
    random = np.random.default_rng(0)
    for number in range(9):
        posts = [
            {"item": f"i{random.integers(4)}", "stamp": f"Late {number}"},
            {"item": "i5", "price": number},
        ]
        posts += [{"item": f"i{random.integers(4, 8)}", "available": bool(number % 3)}]
        for each, fewest in (shop, 0), (whole, np.inf):
            monkeypatch.setattr(trimming, "FEWEST_ROWS", fewest)
            if number % 4 != 3:
                export(each, number)
            if number:
                post(each, items=posts)
            each.fit(number)
        assert described(shop.load()) == described(whole.load())
    assert item_rows(shop) < 0.8 * item_rows(whole)
    expected = scores(whole.load()), described(whole.load())
    model = shop.fit(rebuild=True)
    assert (scores(model), described(model)) == expected
    roll_back(shop.store, 3, reapply=True)
    assert (scores(shop.load()), described(shop.load())) == expected
    assert described(shop.load(5)) == described(whole.load(5))


def test_a_sweep_falls_at_the_same_row_however_the_rows_are_cut():
    random = np.random.default_rng(0)
    rows = [
        {
            "id": f"i{item}",
            "attributes": [
                token("price", f"{value}.5"),
                token("code", "aA"[value % 2] + str(value // 2)),
                token("group", f"g{item % 3}"),
            ],
            "name": f"name {value}",
        }
        for item, value in random.integers([10, 60], size=(200, 2))
    ]
    settings = ItemSettings(attributes="price", fields="code", name="name", parent="group")
    states = []
    for size in 200, 7:
        catalogue = Catalogue(settings)
        for start in range(0, 200, size):
            catalogue.learn(pa.Table.from_pylist(rows[start : start + size], PROFILES))
            restored = Catalogue(settings)
            restored.restore(catalogue.state())
            catalogue = restored
        states.append({name: array.tolist() for name, array in catalogue.state().items()})
    assert str(states[0]) == str(states[1])
    assert catalogue.columns.exact.count < 50 and catalogue.wordings.count < 40


def test_a_model_that_serves_follows_the_sweeps(shop):
    export(shop, 0)
    model = shop.fit(0)
    for number in range(1, 4):
        stamp = export(shop, number, changing=0)["stamp"][4]
        shop.fit()
        assert catch_up(model, shop.store) is model
        for where in {"stamp": stamp}, {"stamp": {"contains": f"{number}-i4"}}:
            assert model.recommend(where=where).items == ["i4"]


def test_recorded_lists_expire_by_the_logs_clock_and_the_logs_own_stay(shop):
    shop.values["events"] |= {"shown": {"type": "impression"}}
    shop.values |= {"shelves": {"home": {"n": 2}}, "retention": {"exposure_days": 12}}
    export(shop, 0)
    for number in range(0, 40, 5):
        events = day(number).assign(type="purchase")
        shop.write(
            f"{number}.csv", pd.concat([events, events[:1].assign(type="impression", id=f"s{number}")])
        )
        model = shop.fit()
        model.recorder = Recorder(shop.store, to_be_learned=True)
        model.page("user-1", ["home"], at=events["time"].max())
        model.recorder.flush()
    assert shop.store.head().shown_lists == 8 + 2
    roll_back(shop.store, 3, reapply=True)
    assert shop.store.head().totals.events == 8 * len(events)


@pytest.mark.slow
def test_a_watcher_thins_the_log_beside_its_batches(shop, client, watchers):  # noqa: F811
    shop.client = client
    export(shop, 0)
    shop.fit(0)
    shop.values["watch"] = {"snapshot_seconds": 0}
    watcher = watchers(shop)
    for number in range(4):
        post(shop, items=[{"item": item, "stamp": f"Late {number}"} for item in ITEMS["item"]])
        watcher.round()
        watcher.learned(shop.store)
    assert "Late 0" not in item_text(shop)
    assert {row[3] for row in described(shop.load())} == {"Late 3"}

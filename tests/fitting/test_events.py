"""`streamrec.events` and `export --events` give a store's log back."""

import random

import dask.dataframe as dd
import pandas as pd
import pytest

import streamrec
from streamrec.errors import InputError
from streamrec.pipelines.exporting import export_events
from streamrec.records import LOGIN
from tests.fitting.shop import day, scores
from tests.ingestion.shop import TINY, Shop
from tests.ingestion.test_properties import SETTINGS, contents, random_log

EVERYTHING = {"context": "device", "type": "kind", "weights": {"view": 1, "buy": 2}, "undo": "refund"}
EVERYTHING |= {"visitor": "cookie", "amount": "total", "passed_over": "shown", "timezone": "Asia/Tokyo"}
EVERYTHING |= {"time": ["date", "clock"], "time_format": "%d.%m.%Y %H:%M", "keep": {"status": "paid"}}


def changes(shop):
    """The outcomes but for logins, of which an export may hold more."""
    rows = shop.rows("kind", "user", "item", "basket", "event_id", "time", "returned", kind="outcomes")
    return sorted((row for row in rows if row[0] != LOGIN), key=str)


@pytest.mark.parametrize("more", [{}, EVERYTHING, {"keep": {"status": "paid"}}])
def test_an_export_gives_a_store_with_the_same_records(tmp_path, more):
    draw = random.Random(0)
    rows = pd.DataFrame(random_log(draw, 120))
    times = pd.to_datetime(rows["time"], unit="s").dt
    choices = {"kind": ["view", "buy", "buy", "refund"], "cookie": [None, "v1"], "total": [None, 2.5]}
    choices |= {
        "shown": [None, "7|007"],
        "status": ["paid"] * 5 + ["void"],
        "device": ["a|b", '["c|d"]', None],
    }
    rows = rows.assign(**{name: draw.choices(values, k=120) for name, values in choices.items()})
    rows = rows.assign(date=times.strftime("%d.%m.%Y"), clock=times.strftime("%H:%M"))
    rows.loc[::9, "user"] = None
    rows["id"] = [f"e{number}" for number in range(120)]  # an export holds only the latest version of a line
    old, new = (Shop(tmp_path / name, {"attributes": "price"}, **SETTINGS | more) for name in ("old", "new"))
    old.ingest(events=rows, sizes=TINY)
    export_events(old.store.location, new.folder / "logs/events.parquet")
    assert not new.ingest().counts.rejected
    assert contents(new.table()) == contents(old.table())
    assert new.table("items") == old.table("items")
    for shop in (old, new):
        assert shop.table("outcomes")["returned"].null_count not in (0, len(shop.table("outcomes")))
    assert changes(new) == changes(old)


def test_events_are_a_dask_dataframe_under_the_logs_names(shop):
    shop.fit(0)
    model = shop.fit(1)
    events, expected = streamrec.events(shop.store.location), pd.concat([day(0), day(1)])
    assert isinstance(events, dd.DataFrame) and list(events.columns) == ["user", "item", "time", "id"]
    assert events.groupby("user").size().compute().to_dict() == expected.groupby("user").size().to_dict()
    assert events["time"].max().compute() == expected["time"].max().tz_localize("UTC")
    assert len(streamrec.events(shop.store.location, version=1)) == 36
    twin = shop.twin()
    assert scores(twin.fit(events=events)) == scores(model)
    twin = shop.twin()
    assert "72 rows" in shop.run("export", twin.folder / "logs/all.parquet", "--events")
    assert scores(twin.fit()) == scores(model)
    with pytest.raises(InputError, match="none of the options"):
        shop.run("export", "x.parquet", "--events", "-n", 3)


def test_a_store_without_events_gives_an_empty_dataframe(tmp_path):
    shop = Shop(tmp_path, {"attributes": "kind"})
    shop.ingest(items=pd.DataFrame({"item": ["a"], "kind": "k"}), scan=False)
    assert streamrec.events(shop.store.location).compute().shape == (0, 4)

"""Shown lists and dismissals, from a log's rows to the store."""

import json

import pandas as pd
import pyarrow as pa
import pytest

import streamrec
from streamrec.errors import SettingsError
from streamrec.pipelines.cli.overview import overview
from streamrec.pipelines.exporting import export_events
from streamrec.pipelines.ingestion import ingest
from streamrec.pipelines.reading.pieces import USUAL_SIZES
from streamrec.records import DISMISSED, SHOWN
from streamrec.settings import read_settings
from streamrec.storage import Commit, Store

COLUMNS = ["user", "item", "type", "time", "basket"]
ORDERS = [("ann", "tea", "purchase", "2024-01-01", "o1"), ("bob", "jam", "purchase", "2024-01-02", "o2")]
LISTS = [
    ("ann", "jam", "impression", "2024-01-03", "l1"),
    ("bob", "tea", "impression", "2024-01-03", "l1"),
    ("ann", "egg", "impression", "2024-01-03", "l1"),
    ("ann", "tea", "impression", "2024-01-03", "l1"),
    ("ann", "jam", "dislike", "2024-01-04", None),
]
STORED = [(SHOWN, "ann", ["jam", "egg", "tea"]), (SHOWN, "bob", ["tea"]), (DISMISSED, "ann", "jam")]
FEEDBACK = {"shown": {"type": "impression"}, "dismissed": {"type": "dislike"}}


def frame(rows):
    return pd.DataFrame(rows, columns=COLUMNS)


def settings_for(folder, **events):
    names = {name: name for name in COLUMNS} | {"weights": {"view": 1, "purchase": 5}}
    return {"store": str(folder / "store"), "events": names | events}


def fit(settings, rows=None, **options):
    return streamrec.fit(settings, events=None if rows is None else frame(rows), quiet=True, **options)


def stored(settings):
    store = Store(settings["store"])
    entries = [*store.head().entries("shown"), *store.head().entries("outcomes")]
    tables = [store.read_table(entry.ref) for entry in entries]
    rows = pa.concat_tables(tables, promote_options="default").to_pylist() if tables else []
    return [(row["kind"], row["user"], row["item"] or row["passed_over"]) for row in rows]


@pytest.fixture
def settings(tmp_path):
    return settings_for(tmp_path, **FEEDBACK)


def test_a_list_is_one_row_and_no_event_however_often_it_is_read(settings):
    fit(settings, ORDERS + LISTS)
    model = fit(settings, [*LISTS, ("cy", "tea", "view", "2024-01-05", None)])
    assert stored(settings) == STORED
    assert Store(settings["store"]).head().totals.events == 3
    assert [entry.item for entry in model.history("ann")] == ["tea"]


def test_a_log_may_start_with_nothing_but_lists(settings):
    assert fit(settings, LISTS).recommend("ann").items == []
    assert fit(settings, ORDERS).recommend("cy", n=1).items
    assert stored(settings) == STORED


def test_learn_takes_lists_and_dismissals(settings):
    counts = fit(settings, ORDERS).learn(frame(LISTS))
    assert (counts.read, counts.events, counts.skipped, counts.shown, counts.dismissed) == (5, 0, 5, 4, 1)


def test_a_low_rating_is_a_dismissal_though_keep_would_skip_it(tmp_path):
    names = {"user": "user", "item": "item", "time": "time", "keep": {"rating": {"gte": 4}}}
    settings = {"store": str(tmp_path / "store"), "events": names | {"dismissed": {"rating": {"lt": 3}}}}
    rows = pd.DataFrame({"user": "ann", "item": list("abc"), "time": "2024-01-01", "rating": [5, 3, 1]})
    model = streamrec.fit(settings, events=rows, quiet=True)
    assert stored(settings) == [(DISMISSED, "ann", "c")]
    assert [entry.item for entry in model.history("ann")] == ["a"]


def test_rows_are_counted_apart_from_events_and_repeats_as_duplicates(settings):
    model = fit(settings, ORDERS + LISTS)
    assert model.learn(frame(LISTS)).to_json() == {
        "read": 5,
        "events": 0,
        "rejected": 0,
        "skipped": 0,
        "duplicates": 5,
    }
    fit(settings, LISTS[::-1][:1])
    store = Store(settings["store"])
    facts = overview(store, store.head())
    names = ["read", "events", "shown", "shown_lists", "dismissed", "skipped", "duplicates"]
    assert [facts[name] for name in names] == [8, 2, 4, 2, 1, 5, 1]


def test_a_list_that_spans_pieces_of_a_file_is_one_list(tmp_path):
    rows = [(f"u{k // 7}", f"i{k % 7}", "impression", "2024-01-03", f"l{k // 7}") for k in range(7000)]
    frame(rows).to_csv(tmp_path / "log.csv", index=False)
    settings = read_settings(settings_for(tmp_path, path=str(tmp_path / "log.csv"), **FEEDBACK))
    store, sizes = Store(settings.store), USUAL_SIZES._replace(piece_bytes=100_000)
    ingested = ingest(settings, store, Commit(), None, sizes=sizes)
    lists = [
        row for ref in ingested.tables["shown"] for row in store.read_table(ref)["passed_over"].to_pylist()
    ]
    assert lists == [[f"i{k}" for k in range(7)]] * 1000
    assert ingested.counts.shown == ingested.counts.read == 7000


def test_a_visit_as_the_basket_holds_a_list_for_each_moment_with_several_items(settings):
    seconds = {"a": 0, "b": 0, "c": 1, "d": 1, "e": 40, "f": 40, "g": 50}
    fit(
        settings,
        [("ann", item, "impression", f"2024-01-03 10:00:{at:02}", "v") for item, at in seconds.items()],
    )
    assert [items for _, _, items in stored(settings)] == [list("abcd"), list("efg")]


def test_exported_events_give_a_new_store_the_same_lists_and_dismissals(settings, tmp_path):
    fit(settings, ORDERS + LISTS)
    export_events(settings["store"], tmp_path / "events.parquet")
    exported = pd.read_parquet(tmp_path / "events.parquet")
    assert sorted(exported["type"]) == sorted(row[2] for row in ORDERS + LISTS)
    fit(again := settings_for(tmp_path / "again", path=str(tmp_path / "events.parquet"), **FEEDBACK))
    assert stored(again) == STORED


def test_the_settings_are_added_without_a_rebuild_and_one_applies_them_to_skipped_rows(tmp_path):
    frame(ORDERS + LISTS).to_csv(path := str(tmp_path / "log.csv"), index=False)
    fit(settings_for(tmp_path, path=path))
    fit(settings := settings_for(tmp_path, path=path, **FEEDBACK))
    assert stored(settings) == []
    fit(settings, rebuild=True)
    assert stored(settings) == STORED


def test_a_rebuild_keeps_the_rows_of_dataframes_after_the_settings_were_added(tmp_path):
    fit(settings_for(tmp_path), ORDERS)
    fit(settings := settings_for(tmp_path, **FEEDBACK), LISTS)
    assert fit(settings, rebuild=True).commit.totals.events == 2
    assert stored(settings) == STORED


def test_a_condition_that_learned_events_meet_needs_a_rebuild(tmp_path):
    frame([*ORDERS, ("ann", "jam", "view", "2024-01-03", "l")]).to_csv(path := str(tmp_path / "log.csv"))
    fit(settings_for(tmp_path, path=path))
    with pytest.raises(SettingsError, match=r"events\.shown .* learned as events"):
        fit(settings := settings_for(tmp_path, path=path, shown={"type": "view"}))
    assert fit(settings, rebuild=True).commit.totals.events == 2
    assert stored(settings) == [(SHOWN, "ann", ["jam"])]


def test_a_reread_keeps_the_lists_whose_source_is_gone(tmp_path):
    frame(ORDERS).to_csv(path := str(tmp_path / "log.csv"))
    fit(settings := settings_for(tmp_path, path=path, **FEEDBACK))
    fit(settings, LISTS)
    fit(settings_for(tmp_path, path=path, time_format="%Y-%m-%d", **FEEDBACK), rebuild=True)
    assert stored(settings) == STORED


GA4 = {
    "user_id": "ann",
    "event_name": "view_item_list",
    "event_timestamp": 1_740_822_055_000_000,
    "items": [{"item_id": "jam", "item_list_index": "1"}, {"item_id": "tea", "item_list_index": "2"}],
}
SEGMENT = {
    "userId": "ann",
    "event": "Product List Viewed",
    "timestamp": "2025-03-01T09:03:28Z",
    "messageId": "m1",
    "properties": {"products": [{"product_id": "jam"}, {"product_id": "tea"}]},
}
METARANK = {
    "user": "ann",
    "event": "ranking",
    "timestamp": "1740822055000",
    "id": "r1",
    "session": "s1",
    "items": [{"id": "jam"}, {"id": "tea"}],
}


@pytest.mark.parametrize(
    ("message", "names"),
    [
        (GA4, {"item": "items.item_id", "order": "items.item_list_index"}),
        (SEGMENT, {"item": "properties.products.product_id", "id": "messageId"}),
        (METARANK, {"item": "items.id", "id": "id", "basket": "session"}),
    ],
)
def test_impressions_are_read_as_trackers_write_them_even_if_sent_twice(tmp_path, message, names):
    (tmp_path / "log.jsonl").write_text(f"{json.dumps(message)}\n" * 2)
    user, kind, time, *_ = message
    events = {"path": str(tmp_path / "log.jsonl"), "user": user, "type": kind, "time": time}
    events |= {"weights": {"purchase": 1}, "shown": {kind: message[kind]}}
    fit(settings := {"store": str(tmp_path / "store"), "events": events | names})
    assert stored(settings) == [(SHOWN, "ann", ["jam", "tea"])]

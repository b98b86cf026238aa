"""Shown lists and dismissals, from a log's rows to the store."""

import pandas as pd
import pyarrow as pa
import pytest

import streamrec
from streamrec.records import DISMISSED, SHOWN
from streamrec.storage import Store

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
    tables = [store.read_table(entry.ref) for entry in store.head().entries("outcomes")]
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
    assert (counts.read, counts.events, counts.rejected) == (5, 0, 0)


def test_a_low_rating_is_a_dismissal_though_keep_would_skip_it(tmp_path):
    names = {"user": "user", "item": "item", "time": "time", "keep": {"rating": {"gte": 4}}}
    settings = {"store": str(tmp_path / "store"), "events": names | {"dismissed": {"rating": {"lt": 3}}}}
    rows = pd.DataFrame({"user": "ann", "item": list("abc"), "time": "2024-01-01", "rating": [5, 3, 1]})
    model = streamrec.fit(settings, events=rows, quiet=True)
    assert stored(settings) == [(DISMISSED, "ann", "c")]
    assert [entry.item for entry in model.history("ann")] == ["a"]

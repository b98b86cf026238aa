"""Which list gets the credit for a touch or a purchase."""

import shutil
import time

import numpy as np
import pandas as pd
import pytest

import streamrec
from streamrec import examples
from streamrec.pipelines.attribution import run, stamp_of
from streamrec.pipelines.fitting.forgetting import forget_users
from streamrec.storage import Store, exposures
from streamrec.storage.recorder import flush_all
from tests.experiments.shop import SHOWN, USUAL, fit, numbered, record, rows, settings_in
from tests.naive.attribution import shelf_report

SECOND, MINUTE, HOUR, DAY = (pd.Timedelta(1, unit) for unit in ("s", "min", "h", "D"))
COUNTS = ["lists", "shown", "clicked", "bought", "amount"]


@pytest.fixture
def settings(tmp_path):
    return settings_in(tmp_path, experiments={})


def counts(settings, client, **options):
    """By day of April and shelf."""
    frame = streamrec.report(settings["store"], client=client, **options).to_frame()
    return {(row["day"].day, row["shelf"]): row[COUNTS].tolist() for _, row in frame.iterrows()}


def test_the_report_equals_its_slow_twin_however_the_work_is_divided(settings, client, monkeypatch):
    zone = "America/Havana"  # whose clocks skip the midnight of 10 March
    random, items = np.random.default_rng(0), examples.items()["item"].tolist()

    def somebody_sometime():
        moment = pd.Timestamp("2024-03-05", tz=zone) + pd.Timedelta(random.integers(25 * 86_400_000), "ms")
        return f"c{random.integers(30)}", moment

    lists = [
        (
            *somebody_sometime(),
            str(random.choice(["home", "cart"])),
            random.permutation(items)[:size].tolist(),
        )
        for size in random.integers(0, 5, 400)
    ]
    actions = [
        (*somebody_sometime(), str(random.choice(items)), float(amount) if amount > 4 else None)
        for amount in random.integers(10, size=600)
    ]
    settings["events"]["timezone"] = zone
    logged = [
        {
            "user": user,
            "time": moment,
            "item": item,
            "total": amount,
            "type": "purchase" if amount else "view",
        }
        for user, moment, item, amount in actions
    ]
    fit(settings, client, rows(*logged))
    for start in range(0, 400, 100):
        record(settings, lists[start : start + 100])
    monkeypatch.setattr(run, "ROWS_A_PART", 150)
    monkeypatch.setattr(run, "LISTS_A_TASK", 150)
    frame = streamrec.report(settings["store"], window_days=2, client=client).to_frame()
    found = {(row["day"].date(), row["shelf"]): row[COUNTS].tolist() for _, row in frame.iterrows()}
    expected = shelf_report(lists, actions, 2 * DAY)
    assert found == {key: [own[name] for name in COUNTS] for key, own in expected.items()}
    assert 0 < frame["bought"].sum() < frame["clicked"].sum() < frame["shown"].sum()


def test_only_what_was_kept_is_bought_but_all_of_it_was_clicked(settings, client):
    cancelled, corrected = {"user": "c", "order": "c1"}, {"user": "d", "order": "d1"}
    first = [
        {"user": "a", "quantity": 4, "total": 40.0},
        {"user": "a", "quantity": -1, "total": -10.0, "time": SHOWN + 2 * HOUR},
        {"user": "b"},
        {"user": "b", "type": "refund", "quantity": None, "time": SHOWN + 20 * DAY},
        cancelled,
        corrected,
    ]
    fit(settings, client, rows(*first))
    fit(settings, client, rows(cancelled | {"status": "cancelled"}, corrected | {"total": 7.0}))
    record(settings, [(user, SHOWN, user, ["tea"]) for user in "abcd"])
    found = {shelf: own[2:] for (_, shelf), own in counts(settings, client).items()}
    assert found == {"a": [1, 1, 30], "b": [1, 0, 0], "c": [1, 0, 0], "d": [1, 1, 7]}


@pytest.mark.slow
def test_a_list_for_a_visitor_gets_the_purchase_of_the_account_that_they_log_in_to(settings, client):
    model = fit(settings, client)
    named_so = model.page(None, ["home"], visitor="phone", at=SHOWN)["home"].items[0]
    as_user = model.page("tablet", ["home"], at=SHOWN)["home"].items[0]
    bought = [
        {"user": "eve", "device": "phone", "item": named_so},
        {"user": "fay", "device": "tablet", "item": as_user},
    ]
    fit(settings, client, rows(*bought))
    assert counts(settings, client) == {(1, "home"): [2, 6, 2, 2, 20]}

    forget_users(Store(settings["store"]), ["eve", "fay"])
    assert counts(settings, client) == {}


def test_a_purchase_after_midnight_counts_on_the_shops_day_of_its_list(settings, client):
    settings["events"]["timezone"] = "Asia/Tokyo"
    midnight = pd.Timestamp("2024-04-02", tz="Asia/Tokyo")
    fit(settings, client, rows(*({"user": user, "time": midnight + 61 * SECOND} for user in "ab")))
    record(settings, [("a", midnight - SECOND, "home", ["tea"]), ("b", midnight, "home", ["milk"])])
    assert counts(settings, client) == {(1, "home"): [1, 1, 1, 1, 10], (2, "home"): [1, 1, 0, 0, 0]}
    assert list(counts(settings, client, days=1)) == [(2, "home")]
    assert streamrec.report(settings["store"], client=client).to_json()["until"] == "2024-04-02 00:01 JST"


@pytest.mark.parametrize(("unit", "bought"), [("ms", 0), ("s", 1), ("min", 20), ("D", 20)])
def test_a_rounded_time_stands_for_all_of_its_second_minute_or_day(settings, client, unit, bought):
    shown = SHOWN + 30.5 * SECOND
    times = [(shown - 0.25 * SECOND - number * SECOND).floor(unit) for number in range(20)]
    fit(settings, client, rows(*({"user": user, "time": at} for user, at in zip(numbered(20), times))))
    record(settings, [(user, shown, "home", ["tea"]) for user in numbered(20)])
    figures = streamrec.report(settings["store"], client=client).to_json()
    assert figures["total"]["bought"] == bought
    assert any("only a date" in warning for warning in figures["warnings"]) == (unit == "D")


@pytest.mark.slow
def test_logged_exported_and_served_lists_each_count_once_also_after_a_rebuild(settings, client):
    settings["events"]["shown"] = {"type": "impression"}
    listed = [{"user": "ada", "type": "impression", "item": item, "time": SHOWN} for item in ("tea", "milk")]
    events = pd.concat([examples.events().assign(**USUAL), rows(*listed, {"user": "ada"}, {"user": "bo"})])
    fit(settings, client, events)
    record(settings, [("bo", SHOWN, "export", ["tea"])], is_learned=True)
    expected = {(1, "(logged)"): [1, 2, 1, 1, 10], (1, "export"): [1, 1, 1, 1, 10]}
    assert counts(settings, client) == expected
    assert fit(settings, client, events).commit.shown_lists == 2
    assert counts(settings, client) == expected
    settings["events"]["context"] = ["status"]  # which reads the sources again
    streamrec.fit(settings, events, examples.items(), client=client, rebuild=True, quiet=True)
    assert counts(settings, client) == expected


@pytest.mark.slow
def test_parts_and_tables_without_a_list_are_no_fault(tmp_path, client, monkeypatch):
    settings = settings_in(tmp_path)
    settings["events"]["shown"] = {"type": "impression"}
    fit(
        settings,
        client,
        rows({"user": "old", "type": "impression", "time": SHOWN - 99 * DAY}, {"user": "bo"}),
    )
    record(settings, [("bo", SHOWN, "cart", ["tea"])], is_learned=True)
    model = fit(settings, client, rows(*({"user": user} for user in numbered(6))))
    shutil.rmtree(tmp_path / "shop.store/exposures")
    assert counts(settings, client) == {}

    model.page("c1", ["home"], at=SHOWN)
    monkeypatch.setattr(run.Attribution, "_count_parts", lambda *_: 5)
    assert counts(settings, client)[1, "home"][0] == 1
    assert streamrec.experiment(settings["store"], "test", client=client).to_frame()["buyers"].sum() == 1


def test_a_list_that_was_recorded_and_also_logged_counts_once_for_its_shelf(settings, client):
    def impressions(user, delay, *items):
        return [{"user": user, "type": "impression", "item": item, "time": SHOWN + delay} for item in items]

    settings["events"]["shown"] = {"type": "impression"}
    logged = [
        *impressions("ada", 3 * SECOND, "tea", "milk"),
        *impressions("bo", -SECOND, "sauce", "tea"),
        *impressions("cy", 11 * MINUTE, "tea"),
    ]
    fit(settings, client, rows(*logged, *({"user": user} for user in ("ada", "bo", "cy"))))
    record(settings, [(user, SHOWN, "home", ["tea", "milk"]) for user in ("ada", "bo", "cy")])
    assert counts(settings, client) == {(1, "home"): [3, 6, 2, 2, 20], (1, "(logged)"): [2, 2, 1, 1, 10]}


@pytest.mark.parametrize("is_learned", [True, False])
def test_two_like_lists_count_twice_but_a_record_in_two_files_once(settings, client, is_learned):
    model = fit(settings, client)
    record(settings, [("ada", SHOWN, "home", ["tea"])] * 2, is_learned)
    store = Store(settings["store"])
    (file,) = exposures.current_files(store, model.commit)
    exposures.write(store, file.day, file.key, exposures.read(store, file))
    assert counts(settings, client) == {(1, "home"): [2, 2, 0, 0, 0]}


@pytest.mark.slow
def test_records_of_the_earlier_release_get_their_experiments_shelf(tmp_path, client):
    model = fit(settings := settings_in(tmp_path, {"one": {}, "two": {}}), client)
    model.page("ada", ["home"], at=SHOWN)
    flush_all()
    (path,) = tmp_path.rglob("*.parquet")
    pd.read_parquet(path)[["user", "arm", "time", "items"]].to_parquet(path)
    assert counts(settings, client) == {(1, "home"): [1, 3, 0, 0, 0]}


@pytest.mark.slow
def test_expired_records_are_left_out_and_the_report_says_so(settings, client, tmp_path):
    settings["retention"] = {"exposure_days": 3}
    fit(settings, client, rows({"user": "ada"}))
    record(settings, [("ada", SHOWN, "old", ["tea"])])
    (today,) = (days := tmp_path / "shop.store/exposures/days").iterdir()
    today.rename(days / exposures.day_of(time.time() - 5 * 86_400))
    record(settings, [("ada", SHOWN, "new", ["tea"])])
    figures = streamrec.report(settings["store"], client=client).to_json()
    assert [row["shelf"] for row in figures["rows"]] == ["new"]
    assert "expire after 3 days" in figures["warnings"][0]


@pytest.mark.slow
def test_the_stamp_changes_with_each_list_and_each_commit(settings, client):
    model = fit(settings, client)
    stamps = [streamrec.report(store := settings["store"], client=client).to_json()["stamp"]]
    assert stamps == [stamp_of(store)]
    model.page("ada", ["home"])
    flush_all()
    stamps.append(stamp_of(store))
    fit(settings, client, rows({"user": "ada"}))
    assert len({*stamps, stamp_of(store)}) == 3

"""Recorded lists enter the log exactly once, and are then rows like any other."""

import math
import time

import pandas as pd
import pytest

import streamrec
from streamrec.pipelines.exporting import Cluster, export_lists
from streamrec.pipelines.fitting.forgetting import forget_users
from streamrec.pipelines.fitting.rolling_back import roll_back
from streamrec.pipelines.ingestion.feeds.served import take_served
from streamrec.records import VISITOR_MARK
from streamrec.storage import Store, Unavailable, exposures, log
from streamrec.storage.loading import catch_up
from streamrec.storage.recorder import Recorder

ORDERS = pd.DataFrame(
    [(f"u{k % 5}", None, f"i{k % 7}", f"2024-01-{1 + k:02}") for k in range(20)]
    + [(None, "b1", "i1", "2024-01-22")],
    columns=["user", "browser", "item", "time"],
).assign(type="purchase")


class Shop:
    """A fitted store, and a model that records its pages as a service does."""

    def __init__(self, folder, **events):
        names = {"user": "user", "visitor": "browser", "item": "item", "time": "time"} | events
        shelves = {"home": {"n": 2}, "new": {"n": 1}}
        self.settings = {"store": str(folder / "store"), "events": names, "shelves": shelves}
        self.model, self.store = (
            streamrec.fit(self.settings, ORDERS, quiet=True),
            Store(self.settings["store"]),
        )
        self.model.recorder = Recorder(self.store, to_be_learned=True)

    def show(self, user, shelves=("home",), **more):
        page = self.model.page(user, shelves, **more)
        self.model.recorder.flush()
        return [top.items for top in page.values()]

    def fit(self):
        streamrec.fit(self.settings, quiet=True)
        return self.lists()

    def lists(self):
        tables = (self.store.read_table(entry.ref) for entry in self.store.head().entries("shown"))
        return [(row["user"], row["passed_over"]) for table in tables for row in table.to_pylist()]

    def files(self):
        return exposures.current_files(self.store, self.store.head())


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path)


def test_each_shelf_is_recorded_by_name_and_learned_once_while_files_are_merged(shop):
    expected = []
    for turn in range(20):
        expected += [(f"u{turn % 5}", items) for items in shop.show(f"u{turn % 5}", ["home", "new"])]
        if turn in (2, 17):
            assert shop.fit() == expected
    assert shop.fit() == shop.fit() == expected
    assert len(shop.files()) == 5
    assert {
        name for t in exposures.read_all(shop.store, shop.files()) for name in t["shelf"].to_pylist()
    } == {"home", "new"}
    assert shop.store.head().totals.to_json()["read"] == len(ORDERS)


@pytest.mark.parametrize(("delay", "showings"), [(-3, 2), (3, 2), (3600, 4)])
def test_a_page_that_the_shops_tracker_logs_too_counts_once(tmp_path, delay, showings):
    shop = Shop(tmp_path, shown={"type": "impression"})
    rows = []
    for at in pd.to_datetime(["2024-01-23 10:00", "2024-01-23 10:01"]):
        (items,) = shop.show("u1", at=at)
        rows += [("u1", None, item, at + pd.Timedelta(seconds=delay), "impression") for item in items]
    model = streamrec.fit(shop.settings, pd.DataFrame(rows, columns=ORDERS.columns), quiet=True)

    def listed(times):
        return set(model.recommend("u1", at="2024-01-24", max_shown={"times": times, "days": 7}))

    assert listed(showings).isdisjoint(items)
    assert listed(showings + 1).issuperset(items)


def test_a_write_whose_answer_was_lost_doubles_nothing(shop, monkeypatch):
    def write_and_fail(*arguments, write=exposures.write):
        write(*arguments)
        raise Unavailable("No answer.")

    with monkeypatch.context() as patched:
        patched.setattr(exposures, "write", write_and_fail)
        shop.show("u1")
        assert len(shop.fit()) == 1
    shop.show("u2")
    assert [user for user, _ in shop.fit()] == ["u1", "u2"]


def test_pages_are_served_while_the_store_cannot_be_written(shop, tmp_path, caplog):
    (obstacle := tmp_path / "store/exposures").touch()
    assert all(shop.show(user)[0] for user in ("u1", "u2"))
    assert caplog.text.count("Cannot record exposures") == 1
    obstacle.unlink()
    shop.model.recorder.flush()
    assert [user for user, _ in shop.fit()] == ["u1", "u2"]


def test_a_backlog_is_taken_in_parts_and_old_days_are_not_taken_again(shop, tmp_path):
    for user in ("u0", "u1", "u2"):
        shop.show(user)
    (today,) = (days := tmp_path / "store/exposures/days").iterdir()
    today.rename(days / exposures.day_of(time.time() - 5 * 86_400))
    shop.show("u3")
    head, taken = shop.store.head(), []
    for _ in range(3):
        batch = take_served(shop.store, head, 2)
        head.parts |= batch.parts
        taken.append([user for feed in batch.feeds for user in feed.table["user"].to_pylist()])
    assert taken == [["u0", "u1"], ["u2", "u3"], []]
    assert not take_served(shop.store, head, math.inf).feeds


def test_a_visitor_named_as_the_user_stays_a_visitor_and_previews_and_guests_are_left_out(shop):
    shop.show("b1")
    shop.show(None, visitor="b2")
    shop.show("stranger")  # who could be either
    shop.show(None)
    shop.show("u1", record=False)
    assert [user for user, _ in shop.fit()] == [VISITOR_MARK + "b1", VISITOR_MARK + "b2"]


def test_served_lists_leave_the_logs_clock_alone(shop):
    for user in ("u0", "u1", "u2", "u3", "u4") * 3:
        shop.show(user)
    assert streamrec.fit(shop.settings, quiet=True).ranker.clock == shop.model.ranker.clock


def test_what_was_learned_from_pages_follows_from_the_log_alone(shop):
    def scores(model):
        return [model.recommend(f"u{k}").scores for k in range(5)]

    for turn in range(2 * log.RUN):
        shop.show(f"u{turn % 5}")
        shop.fit()
    assert len(shop.store.head().entries("shown")) < 2 * log.RUN  # so some were merged
    before, followed = scores(shop.model), scores(catch_up(shop.model, shop.store))
    assert followed != before
    assert followed == scores(streamrec.fit(shop.settings, rebuild=True, quiet=True))


def test_one_setting_turns_recording_off(tmp_path):
    shop = Shop(tmp_path, record_pages=False)
    shop.show("u1")
    assert (shop.files(), shop.fit()) == ([], [])


def test_a_loaded_models_pages_are_recorded_for_the_report_but_never_learned(shop):
    shop.model = streamrec.load(shop.settings["store"])
    shop.show("u1")
    assert (len(shop.files()), shop.fit()) == (1, [])


def test_forget_erases_lists_whether_or_not_they_are_in_the_log_yet(shop):
    shop.show("u1"), shop.show("u2")
    shop.fit()
    shop.show("u1"), shop.show("u3")
    assert forget_users(shop.store, ["u1"]).rows["shown"] == 1
    assert [user for user, _ in shop.fit()] == ["u2", "u3"]
    assert sum(file.rows for file in shop.files()) == 2


def test_a_rollback_withdraws_lists_for_good_and_can_put_them_back(shop, client):
    shop.show("u1")
    learned = shop.fit()
    roll_back(shop.store, 1)
    assert shop.fit() == []
    roll_back(shop.store, 1, reapply=True, scheduler=client.scheduler.address)
    assert shop.fit() == learned


def test_an_export_is_learned_only_with_record(shop, tmp_path, client):
    out, cluster = tmp_path / "mail.parquet", Cluster(client)
    export_lists(shop.settings["store"], out, cluster=cluster, n=2)
    assert shop.fit() == []
    export_lists(shop.settings["store"], out, cluster=cluster, record=True, n=2)
    sent = pd.read_parquet(out).groupby("user")["item"].agg(list).to_dict()
    sent[VISITOR_MARK + "b1"] = sent.pop("b1")
    assert dict(shop.fit()) == sent

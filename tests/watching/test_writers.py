import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from prometheus_client import CollectorRegistry

from streamrec.errors import SettingsError
from streamrec.pipelines.ingestion.feeds.inbox import Inbox
from streamrec.pipelines.watching import watch
from streamrec.storage import writer_pause
from streamrec.storage.cleanup import verify
from tests.fitting.shop import day
from tests.processes import until
from tests.watching.conftest import logged, post, rows


@contextmanager
def busy(shop, watchers):
    """Watchers run while up to 2,000 events come in, each for an item of its own. Each must count once."""
    shop.values["watch"] = {"batch_seconds": 0.05}
    stop, quiet, sent = threading.Event(), threading.Event(), []

    def send():
        while len(sent) < 2000 and not quiet.wait(0.05):
            Inbox(shop.store).put("events", [{"user": "busy", "item": f"n{len(sent)}", "time": "2023-06-01"}])
            sent.append(f"n{len(sent)}")

    def arrived():
        return shop.store.with_head(lambda _: [item for item in logged(shop, "item") if item[0] == "n"], True)

    with ThreadPoolExecutor() as pool:
        arguments = shop.settings, shop.client, stop
        jobs = [
            pool.submit(send),
            *(pool.submit(watch, *arguments, CollectorRegistry()) for _ in range(watchers)),
        ]
        try:
            until(arrived)
            yield sent
            quiet.set()
            jobs[0].result()
            until(lambda: len(arrived()) >= len(sent))
        finally:
            quiet.set()
            stop.set()
    assert [job.result() for job in jobs] == [None] * len(jobs)
    assert arrived() == sorted(sent)
    assert verify(shop.store).problems == []


def test_two_watchers_commit_each_event_once(shop):
    del shop.values["events"]["id"]
    shop.write("day.csv", day(0))
    with busy(shop, watchers=2) as sent:
        until(lambda: len(sent) > 20)
    assert shop.store.head().totals.events == len(sent) + len(day(0))


@pytest.mark.slow
def test_forget_rollback_and_rebuild_get_their_turn_beside_a_busy_watcher(shop):
    shop.values["retention"] = {"versions": 1000}
    shop.fit(0)
    shop.write("bad.csv", day(1, users=["robot"]))
    with busy(shop, watchers=1):
        shop.run("rollback", 1, "--except", "bad.csv")
        shop.run("forget", "--user", "user-0")
        shop.fit(2, rebuild=True)
        shop.fit(3)
    users = logged(shop, "user")
    assert (users.count("robot"), users.count("user-0"), users.count("user-1")) == (0, 0, 18)


def test_the_request_of_a_writer_that_died_expires(shop, watchers, monkeypatch):
    monkeypatch.setattr(writer_pause, "EXPIRY_SECONDS", 0.1)
    shop.store.files.put({"turns/dead": b""})
    post(shop, events=rows(0))
    watcher = watchers(shop)
    watcher.round()
    assert logged(shop) == []
    watcher.until(lambda: logged(shop))
    assert not shop.files("turns/*")


@pytest.mark.slow
def test_a_rebuild_under_other_settings_ends_the_watcher_and_its_events_wait(shop, watchers):
    shop.fit(0)
    watcher = watchers(shop)
    shop.values["ranker"] = {"bits": 11}
    shop.fit(rebuild=True)
    post(shop, events=rows(1))
    with pytest.raises(SettingsError, match=r"ranker\.bits"):
        watcher.round()
    assert len(shop.files("inbox/*")) == 1


def test_a_setting_that_needs_no_rebuild_is_committed_at_the_start(shop, watchers):
    shop.fit(0)
    shop.values["forest"] = {"risk_weight": 5}
    watchers(shop).round()
    assert shop.load().settings.forest.risk_weight == 5

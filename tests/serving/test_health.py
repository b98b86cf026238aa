"""The verdict on a service's health, over HTTP."""

import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest
from prometheus_client import CollectorRegistry

import streamrec
from streamrec.pipelines import watching
from streamrec.pipelines.serving import health
from streamrec.pipelines.watching import problems
from streamrec.pipelines.watching.problems import HealthProblem, WatchProblems
from streamrec.settings import read_settings
from streamrec.storage import Store
from tests.processes import until
from tests.serving.shop import serving, write_orders


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(health, "UNLEARNED_SECONDS", 0)
    monkeypatch.setattr(health, "_LOOK_SECONDS", 0)


def verdict(http, *kinds):
    """The verdict, once it has exactly these kinds of problem."""

    def look():
        found = http.get("/v1/health").raise_for_status().json()
        return found if [problem["kind"] for problem in found["problems"]] == list(kinds) else None

    found = until(look, 60)
    assert found["healthy"] == (not kinds)
    return found


def event(**changes):
    return {"customer": "u1", "product": "p1", "time": pd.Timestamp.now("UTC").isoformat()} | changes


@pytest.mark.slow
def test_each_problem_is_named_until_it_is_mended(shop, client):
    config = shop / "streamrec.toml"
    good = config.read_text()
    with serving(config, client) as http:
        old = verdict(http, "stale")
        assert "years old" in old["summary"] and old["newest_event"] == "2024-01-01T00:04:59Z"

        http.post("/v1/events", json={"events": [event()]})
        assert "--watch" in verdict(http, "unlearned", "stale")["problems"][0]["detail"]
        streamrec.fit(config, client=client, quiet=True)
        assert verdict(http)["summary"].startswith("Healthy and up to date. The newest event is ")

        for wrong, cause in (
            (good + "[shelves.home]\nwhere = { colour = 'red' }", "'colour' is unknown"),
            (good + "[shelves", "streamrec.toml"),
            (good.replace("[items]", "basket = 'order'\n[items]"), "--rebuild"),
        ):
            config.write_text(wrong)
            assert cause in verdict(http, "settings")["problems"][0]["detail"]
            config.write_text(good)
            verdict(http)

        http.post("/v1/events", json={"events": [event(time="soon"), event(product=None)]})
        assert verdict(http, "rejected")["summary"] == "Needs attention: 2 of 3 posted rows were rejected."
        http.post("/v1/events", json={"events": [event(customer=f"new {n}") for n in range(300)]})
        streamrec.fit(config, client=client, quiet=True)
        assert verdict(http)["summary"].endswith("2 of 303 posted rows were rejected.")

        shutil.move(shop / "shop.store", shop / "away")
        verdict(http, "store")
        shutil.move(shop / "away", shop / "shop.store")
        verdict(http)


@pytest.mark.slow
def test_a_service_tells_of_a_watcher_elsewhere_and_of_its_end(shop, client, monkeypatch):
    config, stop = shop / "streamrec.toml", threading.Event()
    config.write_text(config.read_text() + "[watch]\nsettle_seconds = 0.1\n")
    write_orders(shop, day=1, start=pd.Timestamp.now("UTC").tz_localize(None) - pd.Timedelta(days=2))
    (shop / "orders-bad.csv").write_text("who,what\nu1,p1\n")
    with serving(config, client) as http, ThreadPoolExecutor(1) as thread:
        watcher = thread.submit(watching.watch, read_settings(config), client, stop, CollectorRegistry())
        try:
            (problem,) = verdict(http, "source")["problems"]
            assert problem["summary"] == "the source orders-bad.csv is set aside"
            assert "no column 'customer'" in problem["detail"]
            (shop / "orders-bad.csv").unlink()
            verdict(http)
        finally:
            stop.set()
            watcher.result()
        monkeypatch.setattr(problems, "SILENT_SECONDS", 0)
        WatchProblems(Store(shop / "shop.store")).publish([])  # as its last renewal, after its last commit
        assert verdict(http, "watcher")["summary"] == "Needs attention: the watcher has stopped."


def test_the_verdict_needs_the_key(fitted, client):
    with serving(fitted / "streamrec.toml", client, key="sesame", ready=False) as http:
        assert http.get("/v1/health").status_code == 401
        assert "summary" in http.get("/v1/health", headers={"Authorization": "Bearer sesame"}).json()


def test_a_watcher_that_died_is_named_until_another_writer_goes_on(shop, monkeypatch):
    store, found = Store(shop / "shop.store"), [HealthProblem("watcher", "held up", "It is.")]
    service, head = WatchProblems(store), store.head()
    assert service.elsewhere(head) == []
    WatchProblems(store).publish(found)
    assert service.elsewhere(head) == found
    WatchProblems(store).publish([])
    assert service.elsewhere(head) == [] and len(store.files.names("scratch")) == 1

    monkeypatch.setattr(problems, "SILENT_SECONDS", 0)
    assert [problem.summary for problem in service.elsewhere(head)] == ["the watcher has stopped"]
    assert service.elsewhere(store.commit(head.draft("fit"))) == []


def test_an_idle_watcher_renews_its_note(shop, monkeypatch):
    monkeypatch.setattr(problems, "RENEW_SECONDS", 0.01)
    store, stop, seen = Store(shop / "shop.store"), threading.Event(), set()
    with ThreadPoolExecutor(1) as thread:
        thread.submit(WatchProblems(store).renew_until, stop)
        try:
            until(lambda: seen.update(store.files.names("scratch")) or len(seen) > 5)
        finally:
            stop.set()
    assert len(store.files.names("scratch")) == 1


def test_no_note_is_left_in_the_place_of_a_store_that_has_vanished(tmp_path):
    known = WatchProblems(Store(tmp_path / "gone"))
    known.publish(found := [HealthProblem("watcher", "held up", "It is.")])
    assert known.own == found and not (tmp_path / "gone").exists()

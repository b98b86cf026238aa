import json
import os
import threading
import time
from contextlib import closing

import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient
from prometheus_client import CollectorRegistry

from streamrec.pipelines.serving.health import PostedRows
from streamrec.pipelines.serving.posting import router
from streamrec.pipelines.watching.report import WatchReport
from streamrec.pipelines.watching.watcher import Watcher
from streamrec.storage import Store
from tests.fitting.shop import day, shop  # noqa: F401
from tests.processes import programs, until  # noqa: F401
from tests.watching.broker import Broker


def rows(number, **options):
    """A day's events as JSON objects."""
    return day(number, **options).astype({"time": str}).to_dict("records")


def ids(events):
    return sorted(event["id"] for event in events)


def logged(shop, column="event_id"):  # noqa: F811
    """A column of all the events in the shop's store, sorted."""
    store = Store(shop.values["store"])
    blocks = [store.read_table(entry.ref, [column]) for entry in store.head(missing_ok=True).entries("block")]
    return sorted(value for block in blocks for value in block[column].to_pylist())


def age(path):
    """Make a file look as if it had been written a minute ago."""
    os.utime(path, (time.time() - 60,) * 2)


def post(shop, **body):  # noqa: F811
    """The answer to `events=`, `items=` or `users=`."""
    app = FastAPI()
    app.include_router(router(shop.settings, CollectorRegistry(), PostedRows()))
    request = {"content": json.dumps(body), "headers": {"Content-Type": "application/json"}}
    return TestClient(app).post(f"/v1/{next(iter(body))}", **request).raise_for_status().json()


class SteppedWatcher(Watcher):
    """A watcher whose rounds the test makes."""

    def __init__(self, shop, config=None):  # noqa: F811
        shop.values["watch"] = {"scan_seconds": 0} | shop.values.get("watch", {})
        age(shop.folder / "items.csv")
        self.registry = CollectorRegistry()
        super().__init__(shop.settings, shop.client, threading.Event(), WatchReport(self.registry), config)

    def until(self, condition):
        until(lambda: self.round() >= 0 and condition())

    def metric(self, name, **labels):
        return self.registry.get_sample_value(f"streamrec_watch_{name}", labels)

    def learned(self, store):
        """Go on until the snapshot holds all events."""
        version = store.latest_version()
        self.until(lambda: self.metric("snapshot_version") >= version)


@pytest.fixture
def watchers():
    """`watchers(shop)` gives a `SteppedWatcher`."""
    made = []
    yield lambda *arguments: made.append(SteppedWatcher(*arguments)) or made[-1]
    for watcher in made:
        watcher.close()


@pytest.fixture
def broker():
    with closing(Broker()) as broker:
        yield broker

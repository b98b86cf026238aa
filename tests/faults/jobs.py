"""The jobs that write to a store. Each function prepares a shop, and returns the job that is to fail.

The shops are as small as they can be while every kind of file is written, since a job runs for each call.
"""

import shutil
import threading
from contextlib import closing
from functools import partial
from types import SimpleNamespace
from unittest.mock import patch

import pandas as pd
import pyarrow as pa

from streamrec.pipelines.fitting import trimming
from streamrec.pipelines.fitting.forgetting import forget_users
from streamrec.pipelines.fitting.lanes import plan
from streamrec.pipelines.fitting.rolling_back import roll_back
from streamrec.pipelines.fitting.run import run_fit
from streamrec.pipelines.ingestion.feeds import intake
from streamrec.pipelines.ingestion.feeds.inbox import Inbox
from streamrec.pipelines.watching import chores
from streamrec.storage import log, writer_pause
from streamrec.storage.cleanup import sweep
from streamrec.storage.recorder import Recorder
from tests.fitting.shop import ITEMS, day
from tests.storage import fixture, living_shop
from tests.watching.conftest import SteppedWatcher, age, rows

USERS = ["anna", "forgotten-one"]
_MOST_ROUNDS = 20


def _fit(shop, client=None):
    run_fit(shop.settings, {}, client=client, quiet=True)


def _write(shop, name, events):
    shop.write(name, events)
    age(shop.folder / "logs" / name)


def _add_day(shop, number, baskets=4):
    _write(shop, f"day-{number}.csv", day(number, baskets, USERS))


def _fit_days(shop, *numbers):
    for number in numbers:
        _add_day(shop, number)
        _fit(shop)


def _post_and_show(shop, number):
    Inbox(shop.store).put("events", rows(number, baskets=2, users=USERS))
    model = shop.load()
    model.recorder = Recorder(shop.store, to_be_learned=True)  # as in a service
    for user in USERS:
        model.page(user, ["home"], at=day(number)["time"].min())
    model.recorder.flush()


def first_fit(shop):
    _add_day(shop, 0)
    Inbox(shop.store).put("events", rows(1, baskets=2, users=USERS))
    return partial(_fit, shop)


def later_fit(shop):
    """It takes a file, posted rows and a changed catalogue, and retires the first version."""
    _fit_days(shop, 0, 1)
    _add_day(shop, 2)
    _post_and_show(shop, 3)
    ITEMS.assign(kind=["new", *ITEMS["kind"][1:]]).to_csv(shop.folder / "items.csv", index=False)
    return partial(_fit, shop)


def fit_in_lanes(shop):
    shop.values["ranker"]["lanes"] = "always"
    _add_day(shop, 0, baskets=8)

    @patch.multiple(plan, _FORCED_LANES=4, _LEAST_ROUNDS=2)
    def run():
        _fit(shop, shop.client)

    return run


def watch(shop):
    """It commits a file and posted rows, then their snapshot, and cleans up after each."""
    shop.values["watch"] = {"scan_seconds": 0, "snapshot_seconds": 0}
    _fit_days(shop, 0)
    _add_day(shop, 1)
    _post_and_show(shop, 2)

    @patch.object(chores, "RETRY_SECONDS", 0)
    @patch.object(intake, "_LOOK_SECONDS", 0)  # or else the clock decides which commit has the recorded pages
    def run():
        with closing(SteppedWatcher(shop)) as watcher:
            for _ in range(_MOST_ROUNDS):
                version = watcher._head.version
                watcher.round()
                for thread in threading.enumerate():
                    if thread.name == "streamrec-watch":
                        thread.join()
                is_busy = watcher._head.version > version or chores._has_unlearned(watcher._head)
                if not (is_busy or watcher.metric("problems")):
                    return
        raise AssertionError("The watcher does not recover.")

    return run


def correction(shop):
    """One line of an order is cancelled, one gets another item, and one is returned."""
    shop.values["events"] |= {"quantity": "quantity", "keep": {"status": "paid"}}
    lines = day(0, 4, USERS).assign(quantity=1, status="paid")
    _write(shop, "orders.csv", lines)
    _fit(shop)
    returned = lines[6:7].assign(id="return", quantity=-1, time=day(1)["time"].min())
    changes = [lines[:1].assign(status="cancelled"), lines[3:4].assign(item="another"), returned]
    _write(shop, "updates.csv", pd.concat(changes))
    return partial(_fit, shop)


def rollback(shop):
    """It withdraws one file, and learns the one after it again."""
    shop.values["retention"]["versions"] = 5
    _fit_days(shop, 0, 1, 2)

    def run():
        with shop.client.as_current():
            roll_back(shop.store, 1, reapply=True, omit=["day-1.csv"])

    return run


def forget(shop):
    """The user is in two versions, in the inbox and in recorded pages. The grace must not keep any of it."""
    del shop.values["retention"]
    _fit_days(shop, 0, 1)
    _post_and_show(shop, 2)
    return partial(forget_users, shop.store, USERS[1:])


def cleaning_up(shop):
    """There are the objects of a retired version and of a job that died, and records that have expired."""
    _fit_days(shop, 0, 1)
    store = shop.store
    store.write_table("block", pa.table({"user": USERS}))
    with patch.object(type(store.files), "delete"), store.scratch() as scratch:
        scratch.write(pa.table({"user": USERS}))
    store.files.put({"exposures/days/2020-01-01/shelves.1.0.parquet": b""})
    store.commit(store.head().draft("fit"))
    return partial(store.with_head, partial(sweep, store))


def shortening_the_log(shop):
    """A fit merges small tables, and takes replaced item rows and expired lists out of the log."""
    shop.values["items"]["fields"] = ["stock"]
    for stock, number in enumerate([0, 1, 2, 200]):
        ITEMS.assign(stock=stock).to_csv(shop.folder / "items.csv", index=False)
        _add_day(shop, number)
        if number == 1:
            _post_and_show(shop, 3)
        if number < 200:
            _fit(shop)

    @patch.object(log, "RUN", 2)
    @patch.object(trimming, "FEWEST_ROWS", 1)
    def run():
        _fit(shop)

    return run


def _migration(shop, released, values, events):
    shutil.copytree(released, shop.store.location)
    shop.values = values
    shop.values["events"]["path"] = str(shop.folder / "logs")
    _write(shop, "new.csv", events)

    # A watcher made some of these stores, so the job asks for a pause: here once, and without waiting.
    @patch.multiple(writer_pause, RENEW_SECONDS=600, time=SimpleNamespace(sleep=lambda _: None))
    def run():
        _fit(shop)

    return run


def migration_from_format_1(shop):
    released = fixture.FIXTURES / "format-1-recipe-1"
    return _migration(shop, released, fixture.settings(shop.store.location), fixture.events(9, 4))


def migration_from_format_2(shop):
    released = fixture.FIXTURES / "format-2-recipe-356344813"
    return _migration(shop, released, fixture.settings(shop.store.location), fixture.events(9, 4))


def migration_of_orders_and_logins(shop):
    """A store of format 2, one of whose orders is then cancelled."""
    released = fixture.FIXTURES.with_name("stores") / "living-shop-format-2"
    events = living_shop.export([("bob", None, "o4", "tea", 4, 2, "cancelled")])
    return _migration(shop, released, living_shop.settings(shop.store.location), events)


JOBS = [
    first_fit,
    later_fit,
    fit_in_lanes,
    watch,
    correction,
    rollback,
    forget,
    cleaning_up,
    shortening_the_log,
    migration_from_format_1,
    migration_from_format_2,
    migration_of_orders_and_logins,
]

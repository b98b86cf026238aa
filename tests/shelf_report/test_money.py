"""Following the hint to set `events.amount`."""

import re
import threading

import pandas as pd
import pytest
from prometheus_client import CollectorRegistry

import streamrec
from streamrec.errors import SettingsError
from streamrec.pipelines.background import in_background
from streamrec.pipelines.watching import watch
from streamrec.settings import read_settings
from tests.experiments.shop import SHOWN, record, rows
from tests.processes import until

BOUGHT = rows({"user": "ada", "order": "a1"}, {"user": "bo", "order": "b1", "total": 4.0})


@pytest.fixture
def settings(tmp_path):
    events = {"user": "user", "item": "item", "time": "time", "basket": "order"}
    return {"store": str(tmp_path / "shop.store"), "events": events, "ranker": {"bits": 8}}


def figures(settings, client):
    return streamrec.report(settings["store"], client=client).to_json()


def follow_the_hint(settings, client):
    record(settings, [(user, SHOWN, "home", ["tea"]) for user in ("ada", "bo", "cy")])
    before = figures(settings, client)
    assert (before["total"]["bought"], before["total"]["amount"]) == (2, None)
    settings["events"]["amount"] = re.search('amount = "(.*)"', before["notes"][0])[1]


@pytest.mark.slow
def test_the_next_watch_starts_and_brings_the_money_of_earlier_rows(settings, client, tmp_path):
    BOUGHT.to_csv(tmp_path / "orders.csv", index=False)
    settings["events"]["path"] = str(tmp_path / "orders.csv")
    streamrec.fit(settings, client=client, quiet=True)
    follow_the_hint(settings, client)
    stop = threading.Event()
    watching = in_background(lambda: watch(read_settings(settings), client, stop, CollectorRegistry()))
    try:
        until(lambda: watching.done() or figures(settings, client)["total"]["amount"] == 14)
    finally:
        stop.set()
    assert watching.exception() is None


@pytest.mark.slow
def test_the_next_fit_goes_on_without_the_sources_and_their_orders_can_still_change(settings, client):
    streamrec.fit(settings, BOUGHT, client=client, quiet=True)
    follow_the_hint(settings, client)
    streamrec.fit(settings, rows({"user": "cy", "total": 3.0}), client=client, quiet=True)
    after = figures(settings, client)
    assert (after["total"]["amount"], after["notes"]) == (3, [])
    assert after["warnings"] == ["The money leaves out 2 purchases for which the store has no amount."]

    corrected = BOUGHT[:1].assign(time=SHOWN + pd.Timedelta(minutes=61))
    assert streamrec.fit(settings, corrected, client=client, quiet=True).commit.totals.events == 3
    assert figures(settings, client)["total"]["amount"] == 13


def test_no_other_change_slips_in_beside_it(settings, client):
    streamrec.fit(settings, BOUGHT, client=client, quiet=True)
    settings["events"] |= {"amount": "total", "timezone": "Asia/Tokyo"}
    with pytest.raises(SettingsError, match="timezone"):
        streamrec.fit(settings, BOUGHT, client=client, quiet=True)

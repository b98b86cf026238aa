"""The examples' grocery with an experiment on its home shelf, and a log with every column that one uses."""

import pandas as pd

import streamrec
from streamrec import examples
from streamrec.lists.arms import Exposure
from streamrec.storage import Store
from streamrec.storage.recorder import Recorder

HOLDOUT = {"own": {"holdout": True}, "model": {}}
SHOWN = pd.Timestamp("2024-04-01 12:00:00")
COLUMNS = {
    "basket": "order",
    "visitor": "device",
    "type": "type",
    "weights": {"view": 1, "purchase": 5},
    "undo": ["refund"],
    "quantity": "quantity",
    "amount": "total",
    "keep": {"status": "paid"},
}
USUAL = {"order": None, "device": None, "type": "purchase", "quantity": 1, "total": 10.0, "status": "paid"}


def settings_in(folder, arms=HOLDOUT, **sections):
    settings = examples.settings(str(folder / "shop.store"))
    settings["events"] |= COLUMNS
    experiments = {"test": {"shelf": "home", "arms": arms}}
    return settings | {"experiments": experiments, "forest": {"enabled": False}} | sections


def rows(*changes):
    """Purchases of tea for 10, an hour after `SHOWN`, but for the changes."""
    usual = {"user": None, "item": "tea", "time": SHOWN + pd.Timedelta(hours=1), **USUAL}
    return pd.DataFrame([usual | change for change in changes])


def fit(settings, client, events=None):
    events = examples.events().assign(**USUAL) if events is None else events
    return streamrec.fit(settings, events, examples.items(), client=client, quiet=True)


def show(model, users, at=SHOWN, **options):
    """The users in each arm."""
    arms = {}
    for user in users:
        arms.setdefault(model.page(user, ["home"], at=at, **options)["home"].arm, []).append(user)
    return arms


def record(settings, lists, is_learned=False):
    """Record lists that are given as (user, time, shelf, items)."""
    recorder = Recorder(Store(settings["store"]), is_learned)
    recorder(
        Exposure("", user, None, at.value // 1000, items, shelf, False) for user, at, shelf, items in lists
    )
    recorder.flush()


def numbered(count, prefix="c"):
    return [f"{prefix}{number}" for number in range(count)]

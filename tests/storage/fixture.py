"""Makes the store that every later release must open: `python -m tests.storage.fixture`.

There is one for each format and recipe. A released one is never made again, so it is left as it is and only
its lists are recorded anew. That is right only when `RECIPE` has risen, or serving has changed on purpose.
"""

import json
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from distributed import Client

import streamrec
from streamrec.pipelines.fitting.forgetting import forget_users
from streamrec.pipelines.fitting.rolling_back import roll_back
from streamrec.pipelines.ingestion import ingest
from streamrec.pipelines.ingestion.feeds.inbox import Inbox
from streamrec.ranking.ranker import RECIPE
from streamrec.reranking import refit
from streamrec.settings import read_settings
from streamrec.storage import Store
from streamrec.storage.cleanup import sweep
from streamrec.storage.commits import FORMAT, WATCH

FIXTURES = Path(__file__).parent / "fixtures"
CURRENT = FIXTURES / f"format-{FORMAT}-recipe-{RECIPE}"
ITEMS = pd.DataFrame({"item": ["007", "7", "Größe", *"abcdefg"], "kind": [*"xxxyyyzzzz"]})
USERS = pd.DataFrame({"user": ["anna", "bo", "cy"], "age": ["young", "old", "old"]})


def settings(store):
    columns = {"user": "user", "item": "item", "time": "time", "id": "id", "context": ["device"]}
    return {
        "store": str(store),
        "events": columns | {"bad_outcome": "returned", "passed_over": "shown"},
        "items": {"id": "item", "attributes": ["kind"]},
        "users": {"id": "user", "attributes": ["age"]},
        "ranker": {"bits": 8},
        "forest": {"shortlists": 100, "branches": 2, "trees": 2, "leaf": 10},
        "retention": {"versions": 3, "days": 0, "grace_seconds": 0.001},
    }


def events(day, rows=24):
    random = np.random.default_rng(day)
    return pd.DataFrame(
        {
            "user": np.resize(np.repeat(["anna", "bo"], 2), rows),
            "item": random.choice(ITEMS["item"], rows),
            "time": pd.Timestamp("2024-01-01") + pd.to_timedelta(24 * day + np.arange(rows) // 2, "h"),
            "id": [f"{day}-{row}" for row in range(rows)],
            "device": random.choice(["phone", "desk"], rows),
            "returned": random.random(rows) < 0.2,
            "shown": random.choice(["", "a|b"], rows),
        }
    )


def make(folder, client):
    """A store with every kind of object, a block that is later than its snapshot, and a row in its inbox.

    The forgotten user's events were withdrawn before, so the snapshot is what the log gives.
    """
    store, checked = Store(folder), read_settings(settings(folder))
    try_out, options = refit.try_out, {"client": client, "quiet": True}
    # So small a log would pass the gate only by luck.
    with patch.object(refit, "try_out", lambda *arguments: try_out(*arguments)._replace(passed=True)):
        streamrec.fit(checked, events=events(0, 120), items=ITEMS, users=USERS, **options)
    streamrec.fit(checked, events=events(3).assign(user="cy"), **options)
    roll_back(store, 1)
    streamrec.fit(checked, events=events(4, 4), **options)
    roll_back(store, 3)
    forget_users(store, ["cy"])
    late = [events(5, 4), events(0, 120)[:2].assign(returned=True), events(6, 1).assign(user=None)]
    draft = (head := store.head()).draft(WATCH)
    ingest(checked, store, head, None, events=pd.concat(late)).add_to(draft)
    sweep(store, store.commit(draft))
    Inbox(store).put("events", [{"user": "bo", "item": "a", "time": "2024-01-08", "id": "posted"}])


def lists(folder):
    model = streamrec.load(folder)
    tops = {user: model.recommend(user, n=5, features={"device": "phone"}) for user in USERS["user"]}
    return {user: {"items": top.items, "scores": list(map(float, top.scores))} for user, top in tops.items()}


if __name__ == "__main__":
    if not CURRENT.exists():
        with Client(
            processes=False, host="127.0.0.1", protocol="tcp", dashboard_address="127.0.0.1:0"
        ) as own:
            make(CURRENT, own)
    for folder in FIXTURES.glob("*/"):
        folder.with_suffix(".json").write_text(json.dumps(lists(folder), indent=1) + "\n")

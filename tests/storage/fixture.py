"""Makes the store that every later release must open: `python -m tests.storage.fixture`.

A released store is never made again, so an existing one is left as it is and only its lists are recorded
anew. That is right only when `RECIPE` has risen, or serving has changed on purpose.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd

import streamrec
from streamrec.pipelines.fitting.forgetting import forget_user
from streamrec.pipelines.fitting.rolling_back import roll_back
from streamrec.pipelines.ingestion import ingest
from streamrec.settings import read_settings
from streamrec.storage import Store
from streamrec.storage.commits import FORMAT, WATCH
from streamrec.storage.upkeep import sweep

FIXTURES = Path(__file__).parent / "fixtures"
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
        "retention": {"versions": 2, "days": 0, "grace_seconds": 0.001},
    }


def events(day, rows=24):
    random = np.random.default_rng(day)
    return pd.DataFrame(
        {
            "user": np.resize(np.repeat(USERS["user"], 2), rows),
            "item": random.choice(ITEMS["item"], rows),
            "time": pd.Timestamp("2024-01-01") + pd.to_timedelta(24 * day + np.arange(rows) // 2, "h"),
            "id": [f"{day}-{row}" for row in range(rows)],
            "device": random.choice(["phone", "desk"], rows),
            "returned": random.random(rows) < 0.2,
            "shown": random.choice(["", "a|b"], rows),
        }
    )


def make(folder):
    """A store with every kind of object, and a block that is later than its snapshot."""
    store, checked = Store(folder), read_settings(settings(folder))
    streamrec.fit(checked, events=events(0), items=ITEMS, users=USERS, quiet=True)
    streamrec.fit(checked, events=events(1), quiet=True)
    roll_back(store, 1)
    forget_user(store, "cy")
    late = pd.concat([events(2)[:4], events(0)[:2].assign(returned=True), events(3)[:1].assign(user=None)])
    draft = (head := store.head()).draft(WATCH)
    ingest(checked, store, head, None, events=late).add_to(draft)
    sweep(store, store.commit(draft))


def lists(folder):
    model = streamrec.load(folder)
    tops = {user: model.recommend(user, n=5, features={"device": "phone"}) for user in USERS["user"]}
    return {user: {"items": top.items, "scores": list(map(float, top.scores))} for user, top in tops.items()}


if __name__ == "__main__":
    if not (latest := FIXTURES / f"format-{FORMAT}").exists():
        make(latest)
    for folder in FIXTURES.glob("*/"):
        folder.with_suffix(".json").write_text(json.dumps(lists(folder), indent=1) + "\n")

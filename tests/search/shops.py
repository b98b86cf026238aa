"""Small random shops, made without a store."""

import numpy as np
import pandas as pd
import pyarrow as pa

from streamrec.ranking.ranker import Ranker
from streamrec.recommender import Recommender
from streamrec.records import PROFILES, token
from streamrec.settings import read_settings

ATTRIBUTES = ("department", "tags", "brand", "price")


def empty_shop(attributes=ATTRIBUTES, **sections):
    events = {"user": "user", "item": "item", "time": "time"}
    settings = read_settings(
        {"store": "-", "events": events, "items": {"attributes": attributes}, "ranker": {"bits": 16}}
        | sections
    )
    return Recommender(settings, Ranker(settings))


def random_rows(random, ids):
    """Catalogue rows with missing values, lists, banded amounts and unavailable items."""
    return [
        {
            "id": str(item),
            "department": [f"d{random.integers(5)}"][: random.integers(10)],
            "tags": [f"t{tag}" for tag in random.choice(6, random.integers(3), replace=False)],
            "brand": [f"b{random.integers(60)}"][: random.integers(20)],
            "price": [f"{random.integers(1, 9)}.{random.integers(2)}5"],
            "available": bool(random.integers(12)),
        }
        for item in ids
    ]


def stock(model, rows):
    names = model.settings.items.attributes
    profiles = [
        row | {"attributes": [token(name, one) for name in names for one in row[name]]} for row in rows
    ]
    model.ranker.learn_items(pa.Table.from_pylist(profiles, PROFILES))


def sell(model, random, events, items, days=1):
    """Twenty users buy among the first `items` ids, the lower ones more often."""
    seconds = np.sort(random.integers(days * 86_400, size=events))
    start = pd.Timestamp(max(model.ranker.clock, 1_700_000_000_000_000), unit="us")
    taken = (items * random.random(events) ** 3).astype(int)
    users = random.integers(20, size=events)
    model.learn(pd.DataFrame({"user": users, "item": taken, "time": start + pd.to_timedelta(seconds, "s")}))


def random_shop(seed, items=1500, attributes=ATTRIBUTES, **sections):
    """A model, and its catalogue rows."""
    random, model = np.random.default_rng(seed), empty_shop(attributes, **sections)
    stock(model, rows := random_rows(random, range(items)))
    sell(model, random, 2 * items, items, days=30)
    return model, rows

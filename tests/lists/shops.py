"""Shops with fields and variants, made without a store."""

from collections import Counter

import numpy as np
import pandas as pd

from streamrec.ranking.ranker import Ranker
from streamrec.recommender import Recommender
from streamrec.rows import check_profiles
from streamrec.settings import read_settings

ATTRIBUTES, FIELDS = ["department", "tags", "brand", "price"], ["margin", "stores"]
WORDS = ["Christmas", "MUG", "lantern", "bag"]


def empty_shop(shelves=None, **items):
    events = {"user": "user", "item": "item", "time": "time"}
    sections = {"events": events, "items": items, "ranker": {"bits": 16}} | (
        {"shelves": shelves} if shelves else {}
    )
    settings = read_settings({"store": "-", **sections})
    return Recommender(settings, Ranker(settings))


def stock(model, rows):
    frame = pd.DataFrame(rows).rename(columns={"id": "item"})
    frame = frame.map(lambda cell: "|".join(cell) if isinstance(cell, list) else cell)
    model.ranker.learn_items(check_profiles(frame, model.settings, "items").profiles)


def sell(model, users, items, start="2024-01-01"):
    """An event an hour."""
    times = pd.date_range(start, periods=len(items), freq="h")
    model.learn(pd.DataFrame({"user": users, "item": items, "time": times}))


def random_rows(random, ids, parents):
    """Rows with missing values, lists, other spellings and unavailable items. Most have a parent."""
    return [
        {
            "id": str(item),
            "department": [f"d{random.integers(5)}"][: random.integers(10)],
            "tags": [f"t{tag}" for tag in random.choice(6, random.integers(3), replace=False)],
            "brand": [f"{random.choice(['b', 'B'])}{random.integers(60)}"][: random.integers(20)],
            "price": [f"{random.integers(1, 9)}.{random.integers(2)}5"][: random.integers(20)],
            "margin": [str(random.integers(50))][: random.integers(10)],
            "stores": [f"s{store}" for store in random.choice(4, random.integers(3), replace=False)],
            "parent": [f"p{random.integers(parents)}"][: random.integers(4)] if parents else [],
            "available": bool(random.integers(8)),
            "title": [f"{WORDS[item % 7 % 4]} {WORDS[item % 11 % 4]} no. {item}"],
        }
        for item in ids
    ]


def random_shop(seed, items=900, parents=0):
    """A model, its catalogue rows, and each item's sales."""
    random = np.random.default_rng(seed)
    model = empty_shop(
        attributes=ATTRIBUTES, fields=FIELDS, name="title", parent="parent", available="available"
    )
    stock(model, rows := random_rows(random, range(items), parents))
    taken = (items * random.random(2 * items) ** 3).astype(int).astype(str)
    sell(model, random.integers(20, size=len(taken)), taken)
    return model, rows, Counter(taken)

"""A tiny made-up grocery, for the examples in the docstrings and for trying things out.

Ada and her like buy pasta and sauce. Bo and his like buy tea and biscuits.
"""

import os
from typing import Any

import pandas as pd

from streamrec.ranking.ranker import Ranker
from streamrec.recommender import Recommender
from streamrec.rows import check_profiles
from streamrec.settings import read_settings

_BASKETS = (
    [["spaghetti", "sauce"], ["spaghetti", "sauce", "parmesan"], ["penne", "sauce"]],
    [["tea", "biscuits"], ["tea", "milk"], ["tea", "biscuits", "milk"]],
)
_USERS = ("ada", "bo", *(f"user{number}" for number in range(3, 41)))


def items() -> pd.DataFrame:
    """The catalogue."""
    rows = [
        ("spaghetti", "pasta", "north", 1.5),
        ("penne", "pasta", "own", 0.9),
        ("sauce", "sauces", "north", 2.5),
        ("parmesan", "dairy", "south", 6.0),
        ("milk", "dairy", "own", 1.1),
        ("tea", "drinks", "south", 3.2),
        ("biscuits", "sweets", "own", 1.8),
        ("truffles", "sweets", "south", 19.0),
    ]
    return pd.DataFrame(rows, columns=["item", "aisle", "brand", "price"])


def events() -> pd.DataFrame:
    """The log: a basket a week for each of 40 users, over twelve weeks."""
    rows = [
        (user, item, pd.Timestamp("2024-01-01") + pd.Timedelta(weeks=week, hours=4 * place))
        for week in range(12)
        for place, user in enumerate(_USERS)
        for item in _BASKETS[place % 2][(week + place // 2) % 3]
    ]
    return pd.DataFrame(rows, columns=["user", "item", "time"])


def settings(store: str | os.PathLike[str] = "shop.store") -> dict[str, Any]:
    """The settings for `events` and `items`."""
    return {
        "store": store,
        "events": {"user": "user", "item": "item", "time": "time"},
        "items": {"id": "item", "attributes": ["aisle", "brand", "price"]},
        "shelves": {"home": {"n": 3}, "cart": {"kind": "similar", "n": 1}},
        "ranker": {"bits": 16},
    }


def model() -> Recommender:
    """A recommender that has learned the grocery in memory, without a store or a cluster."""
    checked = read_settings(settings())
    learner = Recommender(checked, Ranker(checked))
    learner.ranker.learn_items(check_profiles(items(), checked, "items").profiles)
    learner.learn(events())
    return learner

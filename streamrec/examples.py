"""Two made-up shops, for the examples in the docs and for trying things out.

The tiny grocery has eight items. Ada and her like buy pasta and sauce there, and Bo and his like buy tea and
biscuits. `write_shop` writes a larger one to files, for the tutorial.
"""

import os
from pathlib import Path
from typing import Any

import numpy as np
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

# The tutorial's shop. Each category has five kinds of product, and each kind comes in four sizes.
_KINDS = {
    "tea": ["breakfast", "green", "Earl Grey", "mint", "jasmine"],
    "coffee": ["espresso", "filter", "decaf", "mocha", "instant"],
    "bread": ["sourdough", "rye", "seeded", "white", "spelt"],
    "cheese": ["Cheddar", "goat's", "blue", "smoked", "cream"],
    "soap": ["lavender", "olive", "lemon", "oat", "rose"],
    "towels": ["bath", "hand", "beach", "kitchen", "guest"],
}
_PRICES = {"small": 2.5, "medium": 4.0, "large": 6.5, "family size": 9.0}
_CUSTOMERS, _ORDERS, _LINES_AN_ORDER = 200, 2000, 3
_LOYALTY = 0.8  # the share of a customer's lines that are drawn from their favourite category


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


def write_shop(folder: str | os.PathLike[str] = ".") -> None:
    """Write `orders.csv` and `products.csv` of a shop in which each customer favours one category.

    Files of those names are never replaced.
    """
    random, categories = np.random.default_rng(0), len(_KINDS)
    rows = [
        (f"{kinds[kind]} {category}, {size}", category, price + kind / 10)
        for size, price in _PRICES.items()
        for kind in range(5)
        for category, kinds in _KINDS.items()
    ]
    products = pd.DataFrame(rows, columns=["name", "category", "price"])
    products.insert(0, "product", [f"p{number}" for number in products.index])
    products.insert(2, "department", np.where(products["category"].isin(["soap", "towels"]), "home", "food"))
    products.insert(4, "brand", random.choice(["own", "north", "south"], len(products)))

    order = np.repeat(np.arange(_ORDERS), _LINES_AN_ORDER)
    customer = random.integers(_CUSTOMERS, size=_ORDERS)[order]
    is_loyal = random.random(len(order)) < _LOYALTY
    category = np.where(is_loyal, customer % categories, random.integers(categories, size=len(order)))
    # The square makes a category's first products its best-sellers.
    place = (len(products) // categories * random.random(len(order)) ** 2).astype(int)
    bought = products.iloc[category + categories * place]
    orders = pd.DataFrame(
        {
            "customer": [f"c{number}" for number in customer],
            "product": bought["product"].to_numpy(),
            "order": order,
            "time": pd.Timestamp("2024-01-01") + pd.to_timedelta(order, "h"),
            "amount": bought["price"].to_numpy(),
        }
    )
    products.to_csv(Path(folder, "products.csv"), index=False, mode="x")
    orders.to_csv(Path(folder, "orders.csv"), index=False, mode="x")

"""Small generated logs."""

import numpy as np
import pandas as pd

SCRIPT = "<script>alert(1)</script>"
START = pd.Timestamp("2024-01-01")


def orders(baskets=1200, users=60, items=80, size=3, taste=0.8, seed=0):
    """A basket an hour. With chance `taste`, an item comes from the user's own quarter of the catalogue."""
    random = np.random.default_rng(seed)
    basket = np.arange(baskets).repeat(size)
    user = random.integers(users, size=baskets)[basket]
    item = random.integers(items, size=len(basket))
    item = np.where(random.random(len(item)) < taste, item - item % 4 + user % 4, item)
    time = START + pd.to_timedelta(basket, "h")
    return pd.DataFrame({"user": user, "item": item, "time": time}).astype({"user": str, "item": str})


def catalogue(items=80):
    numbers = range(items)
    return pd.DataFrame(
        {
            "item": [str(number) for number in numbers],
            "aisle": [f"aisle {number % 4}" for number in numbers],
            "name": [f"{SCRIPT} {number}" for number in numbers],
        }
    )


def settings_in(folder, **sections):
    """Settings for `orders` as a dataframe. Each section's keys are added to them."""
    columns = {"user": "user", "item": "item", "time": "time"}
    events, ranker = columns | sections.pop("events", {}), {"bits": 16}
    return {"store": str(folder / "shop.store"), "events": events, "ranker": ranker, **sections}


WITH_CATALOGUE = {"id": "item", "attributes": ["aisle"], "name": "name"}

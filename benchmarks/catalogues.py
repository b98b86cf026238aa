"""A generated shop where taste decides what people buy, and no item is more popular than another."""

import numpy as np
import pandas as pd

from benchmarks.logs import Log

DEPARTMENTS, CATEGORIES, BRANDS, COLOURS = 20, 400, 200, 12
BASKETS, BASKET_SIZE = 25, 4  # of each user


def by_taste(items: int, users: int = 2000, seed: int = 0, repeats: bool = True) -> Log:
    """Each user buys from three categories, mostly of two brands, and by preference in one colour.

    Categories lie within departments, while brands and colours cut across them. So the best items for a
    user are spread over the attribute tree, and most were never sold. Without `repeats`, nobody buys an
    item twice.
    """
    random = np.random.default_rng(seed)
    category, brand, colour = (random.integers(kinds, size=items) for kinds in (CATEGORIES, BRANDS, COLOURS))
    shelves = pd.Series(category).groupby(category).indices
    bought = []
    for _ in range(users):
        liked = np.concatenate([shelves[kind] for kind in random.choice(list(shelves), 3, replace=False)])
        odds = np.where(np.isin(brand[liked], random.integers(BRANDS, size=2)), 200.0, 1.0)
        odds *= np.where(colour[liked] == random.integers(COLOURS), 4, 1)
        bought.append(random.choice(liked, BASKETS * BASKET_SIZE, repeats, p=odds / odds.sum()))
    basket = np.arange(users * BASKETS).repeat(BASKET_SIZE)
    seconds = random.integers(90 * 86_400, size=users * BASKETS)[basket]
    events = pd.DataFrame({"user": basket // BASKETS, "item": np.concatenate(bought), "basket": basket})
    events = events.astype(str).assign(time=pd.Timestamp("2024-01-01") + pd.to_timedelta(seconds, unit="s"))
    events = events.drop_duplicates(["basket", "item"]).sort_values("time", kind="stable", ignore_index=True)
    levels = {"department": category % DEPARTMENTS, "category": category, "brand": brand, "colour": colour}
    catalogue = pd.DataFrame({"item": np.arange(items), **levels}).astype("string")
    return Log(f"{items:,} by taste", events, catalogue, events.time.iloc[-1])

"""Generated shops that are hard to search, because what sells to everyone says little about one user."""

import numpy as np
import pandas as pd

from benchmarks.logs import Log

DEPARTMENTS, CATEGORIES, BRANDS, COLOURS = 20, 400, 200, 12
BASKETS, BASKET_SIZE = 25, 4  # of each user
ITEMS_A_NICHE, NICHES_A_FIELD = 60, 10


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


def marketplace(items: int = 30_000, users: int = 20_000, seed: int = 0) -> Log:
    """Favourites, carts and purchases over a month, of items that have no attributes.

    The items lie in niches, and the niches in fields, which the log does not name. A visit stays in one
    niche. Most are in one of the user's three niches, some elsewhere in the same field, and some anywhere.
    Popularity is flat enough that the best sellers hold only a small part of the events.
    """
    random = np.random.default_rng(seed)
    niches = items // ITEMS_A_NICHE
    appeal = random.lognormal(0, 0.7, niches)
    own_niches = random.choice(niches, (users, 3), p=appeal / appeal.sum())
    visitor = np.arange(users).repeat(1 + random.geometric(1 / 6, users))
    niche = own_niches[visitor, random.integers(3, size=len(visitor))]
    nearby = niche - niche % NICHES_A_FIELD + random.integers(NICHES_A_FIELD, size=len(niche))
    chance = random.random(len(niche))
    niche = np.select(
        [chance < 0.5, chance < 0.75], [niche, nearby], random.integers(niches, size=len(niche))
    )

    visit = np.arange(len(visitor)).repeat(random.geometric(1 / 2.5, len(visitor)))
    place_in_niche = (ITEMS_A_NICHE * random.random(len(visit)) ** 1.8).astype(int)
    item = random.permutation(items)[(niche[visit] * ITEMS_A_NICHE + place_in_niche) % items]
    seconds = random.integers(30 * 86_400, size=len(visitor))[visit] + random.integers(1800, size=len(visit))
    kind = random.choice(["favourite", "cart", "purchase"], len(visit), p=[0.3, 0.35, 0.35])
    first = pd.DataFrame({"user": visitor[visit], "item": item, "type": kind, "seconds": seconds})
    converted = first[(kind != "purchase") & (random.random(len(first)) < 0.3)]
    delay = random.exponential(86_400, len(converted)).astype(int)
    events = pd.concat([first, converted.assign(type="purchase", seconds=converted.seconds + delay)])
    events = events.sort_values("seconds", kind="stable", ignore_index=True)
    time = pd.Timestamp("2024-01-01") + pd.to_timedelta(events.pop("seconds"), unit="s")
    events = events.assign(basket=events.index).astype(str).assign(time=time)
    catalogue = pd.DataFrame({"item": np.arange(items)}).astype("string")
    return Log("marketplace", events, catalogue, events.time.iloc[-1])

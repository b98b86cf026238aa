"""Lists for many users, and the users for one item."""

import numpy as np
import pandas as pd

from streamrec.arguments import one_of
from streamrec.lists.listing import Asked, Shop
from streamrec.lists.shelves import fill_shelf, not_defaults
from streamrec.rows import id_text


def recommend_many(shop: Shop, asked: Asked) -> pd.DataFrame:
    shelf = None if asked["shelf"] is None else one_of("shelf", asked["shelf"], list(shop.shelves))
    given, users = not_defaults("recommend_many", asked, "users", "shelf"), _distinct(asked["users"])
    items: list[str] = []
    scores: list[float] = []
    lengths = np.zeros(len(users), np.int64)
    for row, user in enumerate(users):
        top = fill_shelf(shop, shelf, given | {"user": user})
        items += top.items
        scores += top.scores
        lengths[row] = len(top)
    ranks = np.arange(len(items)) - (lengths.cumsum() - lengths).repeat(lengths) + 1
    columns = {"user": np.array(users, object).repeat(lengths), "rank": ranks, "item": items, "score": scores}
    return pd.DataFrame(columns).astype({"user": str, "item": str, "score": float})


def _distinct(users: list) -> list[str]:
    return list(dict.fromkeys(map(id_text, users)))

"""Lists for many users, and the users for one item."""

import math

import numpy as np
import pandas as pd

from streamrec.arguments import one_of
from streamrec.features.families.user_counters import COUNT, entry_of
from streamrec.features.users import EARLIEST, EVENTS, LATEST, STEPS
from streamrec.lists.listing import Asked, Shop
from streamrec.lists.shelves import fill_shelf, not_defaults
from streamrec.lists.visits import known_item, visit_of
from streamrec.ranking.scoring.query import Query
from streamrec.records import MICROSECONDS_A_DAY
from streamrec.rows import id_text

_AHEAD = 14 * MICROSECONDS_A_DAY  # an audience is for this period
_PATIENCE = 3  # a user who has been away for this many of their usual pauses is less likely to come back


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


def audience(shop: Shop, asked: Asked) -> pd.DataFrame:
    ranker, now = shop.ranker, visit_of(shop.ranker, shop.settings.events, asked).time
    product = ranker.catalogue.variants.product[[known_item(ranker.catalogue, asked["item"])]]
    users = ranker.user_ids().to_pylist() if asked["users"] is None else sorted(_distinct(asked["users"]))
    scores = np.full(len(users), np.nan)
    for row, number in enumerate(map(ranker.histories.find, users)):
        if number < 0:
            continue
        query = ranker.query(number, now + _AHEAD // 2)
        if query.users.totals[query.user, STEPS] and not (asked["exclude_seen"] and query.seen(product)[0]):
            scores[row] = _expected_takes(query, product, now)
    rows = np.argsort(-scores, kind="stable")[: min(asked["n"], int(np.isfinite(scores).sum()))]
    columns = {"user": [users[row] for row in rows], "rank": np.arange(len(rows)) + 1, "score": scores[rows]}
    return pd.DataFrame(columns).astype({"user": str})


def _expected_takes(query: Query, product: np.ndarray, now: int) -> float:
    """Roughly how often the query's user takes one product in the period ahead.

    The ranker gives its share of what they take, to which their own repeats add. Their pace so far turns that
    into a rate, which falls once they stay away.
    """
    tables, totals = query.users.tables, query.users.totals[query.user].tolist()
    share, entry = math.exp(query.features(product)[1][0, 0]), entry_of(tables, query.user, int(product[0]))
    repeats = max(int(tables.words[entry + COUNT]) - 1, 0) if entry >= 0 else 0
    known_for, away = max(now - totals[EARLIEST], 0) + _AHEAD, max(now - totals[LATEST], 0)
    pause, takes = (known_for - away) / totals[STEPS], max(totals[EVENTS], 1)  # who only looked may yet buy
    return (share * takes + repeats) * _AHEAD / known_for / math.sqrt(1 + away / (_PATIENCE * pause))


def _distinct(users: list) -> list[str]:
    return list(dict.fromkeys(map(id_text, users)))

"""Lists for many users, and the users for one item."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from streamrec.arguments import one_of
from streamrec.features.families.entries import COUNT, MINUTE
from streamrec.features.families.user_counters import SLOW, SLOW_RATE, entry_of
from streamrec.features.users import EARLIEST, EVENTS, LATEST, MICROSECONDS_A_MINUTE, STEPS
from streamrec.lists.listing import Asked, Shop
from streamrec.lists.shelves import fill_shelf, not_defaults
from streamrec.lists.visits import known_item, visit_of
from streamrec.ranking.scoring.query import Query
from streamrec.records import MICROSECONDS_A_DAY
from streamrec.rows import id_text

if TYPE_CHECKING:
    import pandas as pd

_AHEAD = 14 * MICROSECONDS_A_DAY  # an audience is for this period
_OWN = 0.9  # the weight of a user's own repeats, against the ranker's estimate
_PATIENCE = 3  # a user who has been away for this many of their usual pauses is less likely to come back


def recommend_many(shop: Shop, asked: Asked) -> "pd.DataFrame":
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
    return _frame(columns, user=str, item=str, score=float)


def audience(shop: Shop, asked: Asked) -> "pd.DataFrame":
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
    return _frame(columns, user=str)


def _expected_takes(query: Query, product: np.ndarray, now: int) -> float:
    """Roughly how often the query's user takes one product in the period ahead.

    It blends their own rate of repeats with the ranker's share of all that they take, at their pace so far.
    That falls once they stay away.
    """
    totals = query.users.totals[query.user].tolist()
    known_for, away = max(now - totals[EARLIEST], 0) + _AHEAD, max(now - totals[LATEST], 0)
    pace, pause = max(totals[EVENTS], 1) / known_for, (known_for - away) / totals[STEPS]
    share = math.exp(query.features(product)[1][0, 0])
    rate = _OWN * _repeat_rate(query, int(product[0]), now) + (1 - _OWN) * share * pace
    return rate * _AHEAD / math.sqrt(1 + away / (_PATIENCE * pause))


def _repeat_rate(query: Query, product: int, now: int) -> float:
    """The user's repeats a microsecond, from their faded count. A single purchase promises no second."""
    words, entry = query.users.tables.words, entry_of(query.users.tables, query.user, product)
    if entry < 0 or (count := int(words[entry + COUNT])) < 2:
        return 0.0
    halvings = max(now // MICROSECONDS_A_MINUTE - int(words[entry + MINUTE]), 0) * float(SLOW_RATE)
    faded = float(words.view(np.float32)[entry + SLOW]) * 0.5**halvings
    return faded * (1 - 1 / count) * math.log(2) * float(SLOW_RATE) / MICROSECONDS_A_MINUTE


def _distinct(users: list) -> list[str]:
    return list(dict.fromkeys(map(id_text, users)))


def _frame(columns: dict[str, Any], **types: type) -> "pd.DataFrame":
    import pandas as pd  # a single list does without it, and starts sooner

    return pd.DataFrame(columns).astype(types)

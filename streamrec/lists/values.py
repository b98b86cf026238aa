"""`recommend_values`: the values of a column, by the summed odds of a user's best items that have them."""

import numpy as np

from streamrec.arguments import item_column
from streamrec.features.users import GUEST
from streamrec.lists.finalists import SCORE
from streamrec.lists.listing import Asked, Shop
from streamrec.lists.path import LENGTH, SCORED
from streamrec.lists.personal import recommended
from streamrec.lists.visits import visit_of
from streamrec.records import SEPARATOR
from streamrec.requests import REQUESTS
from streamrec.reranking.reranker import PROBABILITY
from streamrec.results import Ranking

_SUMMED = 100  # items. With more, a value that has many unlikely items gains, and the request takes longer
_GROWTH = 8  # of that number, for as long as those items have too few values


def recommend_values(shop: Shop, asked: Asked) -> Ranking:
    values = shop.ranker.catalogue.columns
    column = values.columns.index(item_column("attribute", asked["attribute"], values.columns))
    visit = visit_of(shop.ranker, shop.settings.events, asked)
    for_items = {**REQUESTS["recommend"].defaults, **asked, "n": _SUMMED}
    while True:
        made = recommended(shop, for_items, visit)
        length = made.counts[0, LENGTH]
        rows, held = shop.tools.searcher.columns.entries(column, made.items[0, :length])
        distinct, firsts, places = np.unique(held, return_index=True, return_inverse=True)
        if len(distinct) >= min(asked["n"], values.distinct[column]) or length < for_items["n"]:
            break
        for_items["n"] *= _GROWTH

    scores, missed = np.full(len(distinct), -np.inf), np.ones(len(distinct))
    np.logaddexp.at(scores, places, made.figures[0, SCORE, rows])
    np.multiply.at(missed, places, 1 - made.figures[0, PROBABILITY, rows])
    best = np.lexsort((firsts, -scores))[: asked["n"]]
    tokens = shop.ranker.catalogue.spelled_values(made.items[0, rows[firsts[best]]], distinct[best])
    texts = [token.partition(SEPARATOR)[2] for token in tokens.to_pylist()]
    return Ranking(
        texts,
        scores[best].tolist(),
        (1 - missed[best]).tolist(),
        [0.0] * len(best),
        [None] * len(best),
        visit.user == GUEST,
        int(made.counts[0, SCORED]),
        shop.version,
    )

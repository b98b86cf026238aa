"""The function that answers each request."""

from collections.abc import Callable
from typing import Any

from streamrec.lists import arms, campaigns, personal, shelves
from streamrec.lists.listing import Asked, Shop
from streamrec.lists.visits import user_number
from streamrec.results import HistoryEntry


def _history(shop: Shop, asked: Asked) -> list[HistoryEntry]:
    if (number := user_number(shop.ranker, asked["user"])) < 0:
        return []
    items, times, codes = shop.ranker.histories.latest(number, asked["n"])
    types = [shop.ranker.types.names[code] if code >= 0 else None for code in codes.tolist()]
    return list(map(HistoryEntry, shop.ranker.catalogue.ids(items), times.tolist(), types))


ANSWERS: dict[str, Callable[[Shop, Asked], Any]] = {
    **shelves.LISTS,
    "rank": personal.rank,
    "explain": personal.explain,
    "page": arms.page,
    "recommend_many": campaigns.recommend_many,
    "audience": campaigns.audience,
    "history": _history,
    "users": lambda shop, _: shop.ranker.user_ids().to_pylist(),
}

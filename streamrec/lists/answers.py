"""The function that answers each request."""

from collections.abc import Callable
from typing import Any

from streamrec.lists import campaigns, personal, shelves
from streamrec.lists.listing import Asked, Shop
from streamrec.lists.visits import user_number


def _history(shop: Shop, asked: Asked) -> list[tuple[str, int]]:
    if (number := user_number(shop.ranker, asked["user"])) < 0:
        return []
    items, times = shop.ranker.histories.latest(number, asked["n"])
    return list(zip(shop.ranker.catalogue.ids(items), times.tolist()))


ANSWERS: dict[str, Callable[[Shop, Asked], Any]] = {
    **shelves.LISTS,
    "rank": personal.rank,
    "explain": personal.explain,
    "page": shelves.page,
    "recommend_many": campaigns.recommend_many,
    "audience": campaigns.audience,
    "history": _history,
    "users": lambda shop, _: shop.ranker.user_ids().to_pylist(),
}

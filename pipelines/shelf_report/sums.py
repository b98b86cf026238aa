"""One part's credited lists, summed by day and shelf, and by product."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from streamrec.pipelines.attribution import Credited
from streamrec.pipelines.attribution.crediting import NO_SLOT

COUNTS = ["lists", "shown", "clicked", "bought", "amount"]


class ShelfSums(NamedTuple):
    """Those of several parts add up."""

    by_day: np.ndarray  # (COUNTS, days, shelves)
    by_product: np.ndarray  # (COUNTS less "lists", products)


def sum_shelves(
    midnights: np.ndarray, shelves: int, products: int, part: Credited, _: int | None
) -> ShelfSums:
    """`midnights` are the times at which the days start. A slot counts once, however often it was touched."""
    credited = part.actions[part.actions["slot"] != NO_SLOT]
    slots = credited.groupby("slot", sort=False).agg(
        list=("list", "first"), bought=("is_bought", "max"), amount=("amount", "sum")
    )
    days = midnights.searchsorted(part.lists["time"].to_numpy(), "right") - 1
    cells, size = days * shelves + part.lists["shelf"].to_numpy(), len(midnights) * shelves
    by_day = [
        np.bincount(cells, minlength=size),
        np.bincount(cells, part.lists["shown"], size),
        *_touches(slots, cells[slots["list"]], size),
    ]
    by_product = [
        np.bincount(part.products, minlength=products),
        *_touches(slots, part.products[slots.index], products),
    ]
    return ShelfSums(np.reshape(by_day, (len(COUNTS), len(midnights), shelves)), np.array(by_product))


def _touches(slots: pd.DataFrame, groups: np.ndarray, size: int) -> list[np.ndarray]:
    """The clicked slots, the bought ones and their money, in each group."""
    return [np.bincount(groups, weights, size) for weights in (None, slots["bought"], slots["amount"])]

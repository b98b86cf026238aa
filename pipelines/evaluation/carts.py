"""Cart completion: given half of a basket, name the rest. These are the simple rules for it."""

from collections import defaultdict, deque
from typing import NamedTuple

import numpy as np
from scipy import sparse

from streamrec.pipelines.evaluation.cases import GOAL, Case, Census, lesser_types, walk
from streamrec.pipelines.evaluation.cutting import CutLog
from streamrec.pipelines.evaluation.rules import (
    AGAIN_DAYS,
    TIE_BREAK,
    TREND_DAYS,
    Chart,
    ItemSums,
    OpenCarts,
    faded,
    sold,
    up_to_cases,
)


class CartLists(NamedTuple):
    """A model's answers to one cart, as item hashes, best first."""

    user: list[int]  # when it is told whose the cart is
    guest: list[int]


def complete_carts(log: CutLog, census: Census, carts: list[Case]) -> dict[str, list[CartLists]]:
    """Every rule's lists for every cart."""
    if not carts:
        return {}
    hashes, width = census.items.values, len(census.items)
    contents = {case.row: hashes.searchsorted(np.array(case.cart, np.uint64)) for case in carts}
    asked = np.unique(np.concatenate(list(contents.values())))
    trend, histories = Chart(width), ItemSums([case.user for case in carts], len(census.users), width)
    together = sparse.csr_array((len(asked), width))  # the baskets shared in earlier blocks
    lists: dict[str, list[CartLists]] = defaultdict(list)
    open_carts = OpenCarts([case.user for case in carts]) if lesser_types(log.names) else None
    waiting = deque(carts)
    for step in walk(log, census):
        histories.open(step.user[:, None], step.item, sold(log, step, AGAIN_DAYS)[:, None])
        lately, is_goal = step.share * sold(log, step, TREND_DAYS), step.grade == GOAL
        numbers = np.arange(len(step.history)).repeat(np.diff(step.bounds))
        cells = numbers[is_goal], step.item[is_goal]
        baskets = sparse.csr_array((np.ones(is_goal.sum()), cells), (len(step.history), width)).sign()
        holding = baskets.T.tocsr()[asked]
        baskets = sparse.diags_array(step.share[step.bounds[:-1]], format="csr") @ baskets
        for events, case in up_to_cases(step, waiting):
            trend.add(step.item[events], lately[events])
            if open_carts:
                open_carts.add(step, events)
            if case is None:
                break
            cart = contents[case.row]
            places = asked.searchsorted(cart)
            holders = holding[places].indices
            earlier, fresh = together[places], baskets[holders[holders < numbers[events.stop]]]
            shared = (
                np.append(earlier.indices, fresh.indices),
                np.append(earlier.data, fresh.data) / TIE_BREAK,
            )
            had, weights = histories.row(case.user, before=events.stop)
            plain, again, paired = (
                hashes[trend.best(cart, bonus)[1]].tolist()
                for bonus in (None, (had, weights / faded(log, case.time, AGAIN_DAYS)), shared)
            )
            lists["trending"].append(CartLists(plain, plain))
            lists["buy-it-again"].append(CartLists(again, plain))
            lists["bought-together"].append(CartLists(paired, paired))
            if open_carts:
                touched = hashes[trend.best(cart, open_carts.of(case.user))[1]].tolist()
                lists["open-cart"].append(CartLists(touched, plain))
        together += holding @ baskets
    return dict(lists)

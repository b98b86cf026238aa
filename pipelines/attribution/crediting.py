"""The rule: an action is credited once, to the latest list that showed its item to that person."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from streamrec.jit.compiler import kernel
from streamrec.pipelines.attribution.actions import actions_among
from streamrec.pipelines.attribution.clocks import MINUTE, Stamps
from streamrec.pipelines.attribution.lists import Vocabulary

NO_SLOT = -1
ECHO = 10 * MINUTE  # a logged showing and a recorded one that lie so near each other are one


class Credited(NamedTuple):
    """Some people's lists and actions. A slot is one place on one list."""

    lists: pd.DataFrame  # person, time, shelf, arm, is_logged, and how many items were `shown`
    items: np.ndarray  # the item in each slot, list after list
    products: np.ndarray  # and its product
    # person, time, product, is_bought and amount; and the `slot` and `list` that are credited, or NO_SLOT
    actions: pd.DataFrame


def credit(
    lists: Sequence[pa.Table], lines: Sequence[pa.Table], vocabulary: Vocabulary, stamps: Stamps, window: int
) -> Credited:
    """Credit one part. An action that comes more than `window` microseconds after the list gets no slot."""
    shown, items = _distinct(pa.concat_tables(lists))
    if shown["is_logged"].any() and not shown["is_logged"].all():
        shown, items = _without_echoes(shown, items, vocabulary)
    products = vocabulary.product_of_item[items]
    actions = actions_among(pa.concat_tables(lines).to_pandas(use_threads=False))
    actions["time"] = stamps.latest_meant(actions["time"].to_numpy(), actions["is_goal"].to_numpy())
    slots, places = _last_shown(shown, products, actions, window)
    return Credited(shown, items, products, actions.assign(slot=slots, list=places))


def _distinct(table: pa.Table) -> tuple[pd.DataFrame, np.ndarray]:
    """Each list once, and the items in their slots."""
    if (is_repeat := pd.Series(table["identity"].to_numpy()).duplicated().to_numpy()).any():
        table = table.filter(~is_repeat)
    slots = table["items"].combine_chunks()
    lists = table.drop_columns(["identity", "items"]).to_pandas(use_threads=False)
    return lists.assign(shown=slots.value_lengths().to_numpy()), slots.flatten().to_numpy()


def _without_echoes(
    lists: pd.DataFrame, items: np.ndarray, vocabulary: Vocabulary
) -> tuple[pd.DataFrame, np.ndarray]:
    """Leave out what the shop's tracker logged of a list that was also recorded, under its shelf's name."""
    list_of_slot, products = np.arange(len(lists)).repeat(lists["shown"]), vocabulary.product_of_item[items]
    is_logged = lists["is_logged"].to_numpy()[list_of_slot]
    logged = lists[["person", "time"]].iloc[list_of_slot[is_logged]].assign(product=products[is_logged])
    logged["time"] += ECHO
    originals, _ = _last_shown(lists[~lists["is_logged"]], products[~is_logged], logged, 2 * ECHO)
    is_kept = ~is_logged
    is_kept[is_logged] = originals == NO_SLOT
    lists = lists.assign(shown=np.bincount(list_of_slot[is_kept], minlength=len(lists)))
    return lists[~lists["is_logged"] | (lists["shown"] > 0)], items[is_kept]


def _last_shown(
    lists: pd.DataFrame, products: np.ndarray, moments: pd.DataFrame, window: int
) -> tuple[np.ndarray, np.ndarray]:
    """For each person, time and product in `moments`, the slot and list that last showed it, or NO_SLOT."""
    persons, times = (np.concatenate([lists[name], moments[name]]) for name in ("person", "time"))
    by_time = np.argsort(times, kind="stable")  # so at one time, a list comes first
    order = by_time[np.argsort(persons[by_time], kind="stable")]
    bounds, wanted = np.append(0, lists["shown"].to_numpy().cumsum()), moments["product"].to_numpy().copy()
    product_count = max(products.max(initial=0), wanted.max(initial=0)) + 1
    slots, places = _latest_slots(order, persons, bounds, products, wanted, int(product_count))
    is_late = times[len(lists) :] - times[places] > window
    slots[is_late] = places[is_late] = NO_SLOT
    return slots, places


@kernel
def _latest_slots(
    order: np.ndarray,
    persons: np.ndarray,
    bounds: np.ndarray,
    products: np.ndarray,
    wanted: np.ndarray,
    product_count: int,
) -> tuple[np.ndarray, np.ndarray]:
    """For each action, the slot and the list in which its person last saw the product that it `wanted`.

    The rows of `persons` are the lists and then the actions, and `order` sorts them by person and time.
    List k has the slots from `bounds[k]` to `bounds[k + 1]`.
    """
    list_count = len(bounds) - 1
    slots, lists = np.full(len(wanted), NO_SLOT), np.full(len(wanted), NO_SLOT)
    last_slots, last_lists = np.full(product_count, NO_SLOT), np.full(product_count, NO_SLOT)
    for row in order:
        if row < list_count:
            for slot in range(bounds[row + 1] - 1, bounds[row] - 1, -1):  # of two variants, the upper stands
                last_slots[products[slot]] = slot
                last_lists[products[slot]] = row
            continue
        action = row - list_count
        product = wanted[action]
        if product >= 0 and last_lists[product] != NO_SLOT and persons[last_lists[product]] == persons[row]:
            slots[action] = last_slots[product]
            lists[action] = last_lists[product]
    return slots, lists

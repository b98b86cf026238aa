"""The rule: an action is credited once, to the latest list that showed its item to that person."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from streamrec.jit.compiler import kernel
from streamrec.pipelines.attribution.actions import actions_among
from streamrec.pipelines.attribution.clocks import Stamps
from streamrec.pipelines.attribution.lists import Vocabulary

NO_SLOT = -1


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
    table = pa.concat_tables(lists)
    if (is_repeat := pd.Series(table["identity"].to_numpy()).duplicated().to_numpy()).any():
        table = table.filter(~is_repeat)
    slots = table["items"].combine_chunks()
    items, lengths = slots.flatten().to_numpy(), slots.value_lengths().to_numpy()
    shown = table.drop_columns(["identity", "items"]).to_pandas(use_threads=False).assign(shown=lengths)

    actions = actions_among(pa.concat_tables(lines).to_pandas(use_threads=False))
    actions["time"] = stamps.latest_meant(actions["time"].to_numpy(), actions["is_goal"].to_numpy())
    products, bounds = vocabulary.product_of_item[items], np.append(0, lengths.cumsum())

    # At one time, a list comes before an action.
    persons, times = (np.concatenate([shown[name], actions[name]]) for name in ("person", "time"))
    by_time = np.argsort(times, kind="stable")
    order = by_time[np.argsort(persons[by_time], kind="stable")]
    wanted = actions["product"].to_numpy().copy()
    found, places = _latest_slots(order, persons, bounds, products, wanted, len(vocabulary.products))
    is_late = (found != NO_SLOT) & (times[len(shown) :] - times[places] > window)
    found[is_late] = places[is_late] = NO_SLOT
    return Credited(shown, items, products, actions.assign(slot=found, list=places))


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

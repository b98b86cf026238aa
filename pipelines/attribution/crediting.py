"""The rule: an action is credited once, to the latest list that showed its item to that person."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from streamrec.features.families.shown import SECONDS_BETWEEN_REPORTS
from streamrec.jit.compiler import kernel
from streamrec.pipelines.attribution.actions import actions_among
from streamrec.pipelines.attribution.clocks import SECOND, Stamps

NO_SLOT = -1
ECHO = SECONDS_BETWEEN_REPORTS * SECOND  # a logged and a recorded showing that lie so near are one

_ODD, _HALF = np.uint64(0x9E3779B97F4A7C15), np.uint64(32)
_FILTER_BYTES = 32  # for each wanted key, so that one unwanted slot in 32 passes


class Credited(NamedTuple):
    """Some people's lists and actions. A slot is one place on one list."""

    lists: pd.DataFrame  # person, time, shelf, arm, is_logged, and how many items were `shown`
    products: np.ndarray  # the product in each slot, list after list
    # person, time, product, is_goal, is_bought and amount; and the credited `slot` and `list`, or NO_SLOT
    actions: pd.DataFrame


def credit(lists: Sequence[pa.Table], lines: Sequence[pa.Table], stamps: Stamps, window: int) -> Credited:
    """Credit one part. An action that comes more than `window` microseconds after the list gets no slot."""
    shown, products = _distinct(pa.concat_tables(lists))
    if shown["is_logged"].any() and not shown["is_logged"].all():
        shown, products = _without_echoes(shown, products)
    actions = actions_among(pa.concat_tables(lines).to_pandas(use_threads=False))
    actions["time"] = stamps.latest_meant(actions["time"].to_numpy(), actions["is_goal"].to_numpy())
    slots, places = _last_shown(shown, products, actions, window)
    return Credited(shown, products, actions.assign(slot=slots, list=places))


def _distinct(table: pa.Table) -> tuple[pd.DataFrame, np.ndarray]:
    """Each list once, and the products in their slots."""
    if (is_repeat := pd.Series(table["identity"].to_numpy()).duplicated().to_numpy()).any():
        table = table.filter(~is_repeat)
    slots = table["items"].combine_chunks()
    lists = table.drop_columns(["identity", "items"]).to_pandas(use_threads=False)
    return lists.assign(shown=slots.value_lengths().to_numpy()), slots.flatten().to_numpy()


def _without_echoes(lists: pd.DataFrame, products: np.ndarray) -> tuple[pd.DataFrame, np.ndarray]:
    """Leave out what the shop's tracker logged of a list that was also recorded, under its shelf's name."""
    list_of_slot = np.arange(len(lists)).repeat(lists["shown"])
    is_logged = lists["is_logged"].to_numpy()[list_of_slot]
    logged = lists[["person", "time"]].iloc[list_of_slot[is_logged]].assign(product=products[is_logged])
    logged["time"] += ECHO
    originals, _ = _last_shown(lists[~lists["is_logged"]], products[~is_logged], logged, 2 * ECHO)
    is_kept = ~is_logged
    is_kept[is_logged] = originals == NO_SLOT
    lists = lists.assign(shown=np.bincount(list_of_slot[is_kept], minlength=len(lists)))
    return lists[~lists["is_logged"] | (lists["shown"] > 0)], products[is_kept]


def _last_shown(
    lists: pd.DataFrame, products: np.ndarray, moments: pd.DataFrame, window: int
) -> tuple[np.ndarray, np.ndarray]:
    """For each person, time and product in `moments`, the slot and list that last showed it, or NO_SLOT."""
    wanted = _pair_key(moments["person"].to_numpy(), moments["product"].to_numpy().astype(np.uint64))
    persons, bounds = lists["person"].to_numpy().copy(), np.append(0, lists["shown"].to_numpy().cumsum())
    slots = np.flatnonzero(_may_be_wanted(persons, bounds, products, wanted))
    places = bounds.searchsorted(slots, "right") - 1
    keys = _pair_key(persons[places], products[slots].astype(np.uint64))
    shown = pd.DataFrame(
        {"key": keys, "time": lists["time"].to_numpy()[places], "slot": slots, "list": places}
    )
    asked = pd.DataFrame({"key": wanted, "time": moments["time"].to_numpy()}).sort_values("time")
    found = pd.merge_asof(asked, shown.sort_values("time", kind="stable"), "time", by="key", tolerance=window)
    found = found.set_index(asked.index).sort_index()[["slot", "list"]].fillna(NO_SLOT).astype(int)
    return found["slot"].to_numpy(), found["list"].to_numpy()


@kernel
def _pair_key(person: Any, product: Any) -> Any:
    """A hash of a person and a product, or of each pair in two arrays. All are unsigned."""
    return person + product * _ODD


@kernel
def _may_be_wanted(
    persons: np.ndarray, bounds: np.ndarray, products: np.ndarray, wanted: np.ndarray
) -> np.ndarray:
    """True for each slot whose `_pair_key` is wanted, and for a few others: a Bloom filter with one hash.

    Most slots are never touched, and this spares sorting them. List k has those from `bounds[k]` on.
    """
    size = np.uint64(_FILTER_BYTES * len(wanted) + 1)
    is_wanted = np.zeros(size, np.bool_)
    for key in wanted:
        is_wanted[(key >> _HALF) * size >> _HALF] = True
    found = np.empty(len(products), np.bool_)
    for number, person in enumerate(persons):
        for slot in range(bounds[number], bounds[number + 1]):
            key = _pair_key(person, np.uint64(products[slot]))
            found[slot] = is_wanted[(key >> _HALF) * size >> _HALF]
    return found

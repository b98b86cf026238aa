"""A user's lines, and which of them stand.

The lines are the user's rows of the log in a compact form, in the order of their arrival: events, later
versions of them, and returns. Nothing is ever undone. When a line changes, the user is counted again from
the lines that stand.
"""

from collections import defaultdict

import numpy as np

from streamrec.features.occurrences import NONE, last_with_key, occurrences
from streamrec.records import CANCELLATION, CORRECTION, EVENT, RETURN, UNKEPT

LINE = np.dtype(
    [
        ("time", "<i8"),  # of its basket
        ("item", "<i4"),  # an event's or a correction's number in the catalogue; of others, the `short_hash`
        ("key", "<u4"),  # shared by the versions of one line
        ("order", "<u4"),  # the `short_hash` of the basket's id
        ("quantity", "<f4"),  # infinite for a return that gives none
        ("type", "<i2"),  # the code of the event's type
        ("kind", "i1"),  # as in `streamrec.records`
        ("numbered", "?"),  # the key includes the number of the copy
    ]
)
RETURN_BIT = 1 << 31  # in which a return's key differs from that of a purchase with the same id
NO_ID = 0  # the `short_hash` of an empty cell
_ODD = np.int64(0x2545F4914F6CDD1D)  # spreads times, so that adding an order's hash gives no other's key
_LEAST_QUANTITY = 1e-4  # of what was bought. Less is the rounding of a quantity such as 0.3 kg


def short_hash(hashes: np.ndarray) -> np.ndarray:
    """31 bits of some hashes, and never NO_ID. That is enough to tell one user's orders or items apart."""
    return (hashes >> np.uint64(33)).astype(np.int32).clip(min=1)


def are_taken(lines: np.ndarray) -> np.ndarray:
    """Which lines say that the user took an item."""
    return (lines["kind"] == EVENT) | (lines["kind"] == CORRECTION)


def latest_versions(keys: np.ndarray, kinds: np.ndarray, numbered: np.ndarray) -> np.ndarray:
    """The places of the lines that no later version has replaced, given those columns of `LINE`."""
    is_event = kinds == EVENT
    if is_event.all():
        return np.arange(len(keys))
    # A cancellation that does not say which copy it means takes all of them.
    replaced = _are_followed(keys, (kinds == CANCELLATION) & ~numbered)
    keys, counted = keys.copy(), np.flatnonzero(~numbered & (is_event | (kinds == RETURN)))
    keys[counted] += occurrences(keys[counted]).astype(keys.dtype)
    replaced |= _are_followed(keys, ~is_event & (kinds != UNKEPT))
    replaced |= _are_followed(keys, kinds == UNKEPT) & ~is_event  # such a version is older than any event
    return np.flatnonzero(~replaced)


def _are_followed(keys: np.ndarray, among: np.ndarray) -> np.ndarray:
    """Whether each line has the key of a later one among some."""
    return last_with_key(keys, among) > np.arange(len(keys))


def are_set_against(lines: np.ndarray) -> np.ndarray:
    """Which of some latest versions may take from other lines, so that `kept_quantities` is needed."""
    return (lines["kind"] == RETURN) | _is_vague(lines)


def _is_vague(lines: np.ndarray) -> np.ndarray:
    return (lines["kind"] == CANCELLATION) & ~lines["numbered"]


def kept_quantities(
    lines: np.ndarray, is_goal: np.ndarray, items: np.ndarray, products: np.ndarray
) -> np.ndarray:
    """How much of each line is left once the returns are set against the purchases.

    `lines` are latest versions. `items` and `products` are the `short_hash` of each line's item and of its
    parent. A return that has a purchase's id or order takes from that alone; without an item, it takes the
    whole order. Any other takes from the latest purchases before it; without a quantity, the latest one.
    """
    taken = are_taken(lines)
    kept = np.where(taken, lines["quantity"], 0).astype(float)
    returns = np.flatnonzero(lines["kind"] == RETURN)
    keys, orders, times = lines["key"], lines["order"], lines["time"]
    # A cancellation that does not say which line it means takes its order's earlier ones of its item.
    for line in np.flatnonzero(_is_vague(lines) & (orders != NO_ID)).tolist():
        kept[:line][(orders[:line] == orders[line]) & (items[:line] == items[line])] = 0
    # A cancelled line is among these, so that a return for the same order takes nothing from another.
    is_purchase = (taken & is_goal) | (lines["kind"] == CANCELLATION) | (lines["kind"] == UNKEPT)
    kept[is_purchase & np.isin(orders, orders[returns[items[returns] == NO_ID]]) & (orders != NO_ID)] = 0

    candidates = np.flatnonzero(
        is_purchase & (np.isin(items, items[returns]) | np.isin(products, items[returns]))
    )
    purchases: dict[int, list[int]] = defaultdict(list)  # by item, the latest first
    for line in candidates[np.argsort(times[candidates], kind="stable")][::-1].tolist():
        for item in {int(items[line]), int(products[line])}:
            purchases[item].append(line)

    unmatched = []
    for line in returns[np.argsort(times[returns], kind="stable")].tolist():
        quantity, alike = float(lines["quantity"][line]), purchases[int(items[line])]
        named = [other for other in alike if keys[other] == keys[line] ^ RETURN_BIT]
        if named and times[named[0]] > times[line]:  # the line was bought again after this return
            continue
        if orders[line] != NO_ID:
            named = named or [other for other in alike if orders[other] == orders[line]]
        if named:
            _take(kept, named, quantity)
        else:  # a credit note has a number of its own
            unmatched.append((line, quantity))
    for line, quantity in unmatched:
        earlier = [
            other for other in purchases[int(items[line])] if times[other] <= times[line] and kept[other]
        ]
        _take(kept, earlier if np.isfinite(quantity) else earlier[:1], quantity)
    return kept


def _take(kept: np.ndarray, purchases: list[int], quantity: float) -> None:
    """Take a quantity from some purchases, in their order."""
    for line in purchases:
        rest = kept[line] - quantity
        quantity -= min(kept[line], quantity)
        kept[line] = rest if rest > _LEAST_QUANTITY * kept[line] else 0


def times_of_orders(lines: np.ndarray) -> np.ndarray:
    """The time that says whose each of a visitor's lines is. A return goes with its order."""
    taken = are_taken(lines)
    purchases = last_with_key(lines["order"], taken & (lines["order"] != NO_ID))
    return np.where(~taken & (purchases != NONE), lines["time"][purchases], lines["time"])


def in_baskets(lines: np.ndarray, of_orders: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Some lines in baskets by time, and whether each starts one. An order is always one basket."""
    times = np.where(of_orders & (lines["order"] != NO_ID), 0, lines["time"])
    order = np.argsort(lines["time"], kind="stable")
    keys = times[order] * _ODD + lines["order"][order]
    _, firsts, baskets = np.unique(keys, return_index=True, return_inverse=True)
    together = np.argsort(firsts[baskets], kind="stable")
    return lines[order[together]], np.diff(baskets[together], prepend=-1) != 0

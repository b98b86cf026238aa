"""Keys that relate rows: the versions of one line, the lines of one order, and the rows of one basket.

A line's key is its id; else its order and item; else its item and time. It is told apart from other users'
lines by its holder, who is not in the key, since a guest's line can become an account's.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamrec.features.hashing import hash_text, hash_texts
from streamrec.features.lines import RETURN_BIT
from streamrec.features.logins import plain_ids_of
from streamrec.jit.compiler import kernel
from streamrec.records import LOGIN, SEPARATOR, UNKEPT, kinds_of
from streamrec.rows.values import present
from streamrec.settings.inputs import EventSettings

# Stores hold the keys that these make, so they never change.
_BASKET, _ITEM = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xD6E8FEB86659FD93)
_RETURN = np.uint64(0x2545F4914F6CDD1D)
_HALF = np.uint64(32)

# All that a row says beside whose it is. Two clicks that differ in any of these are two events.
SAID = ("time", "item", "basket", "type", "quantity", "amount", "occasion", "passed_over", "order")
# The columns that `lookup_keys` reads.
LOOKED_UP = ("time", "item", "basket", "event_id", "user", "visitor", "type", "returned", "kind")


class Keys(NamedTuple):
    """Keys of some rows. Rows are compared by time, order and then position in the input."""

    high: np.ndarray  # uint64, evenly spread
    low: np.ndarray  # uint64
    time: np.ndarray  # int64
    order: np.ndarray  # float64
    position: np.ndarray  # int64

    def take(self, which: np.ndarray) -> "Keys":
        return Keys(*(column[which] for column in self))


def basket_keys(events: pa.Table, names: EventSettings, start: int = 0) -> Keys:
    """One key for each row, shared by the rows of a basket. Positions count from `start`."""
    times, positions = events["time"].to_numpy(), np.arange(start, start + len(events))
    orders = events["order"].to_numpy() if "order" in events.column_names else np.zeros(len(events))
    visits = (positions if names.basket is False else times).view(np.uint64)
    if names.basket:
        visits = np.where(present(events["basket"]), hash_texts(events["basket"]), visits)
    users = hash_texts(events["user"])
    return Keys(users + visits * _BASKET, users, times, orders, positions)


def has(rows: pa.Table, name: str) -> np.ndarray:
    """Whether each row has a value in a column, which the rows may lack."""
    return present(rows[name]) if name in rows.schema.names else np.zeros(len(rows), bool)


def is_true(rows: pa.Table, name: str) -> np.ndarray:
    """Whether each row is true in a column of flags, which the rows may lack."""
    if name not in rows.schema.names:
        return np.zeros(len(rows), bool)
    return rows[name].fill_null(False).to_numpy()


def are_flagged(rows: pa.Table) -> np.ndarray:
    """Which rows say that a purchase went badly."""
    return is_true(rows, "bad_outcome")


def are_of_orders(rows: pa.Table, names: EventSettings) -> np.ndarray:
    """Which rows tell of a purchase or a return that may change. The others, such as clicks, only repeat."""
    if not names.has_orders:
        return np.zeros(len(rows), bool)
    found = kinds_of(rows) < LOGIN
    if names.type and (lesser := [name for name in names.weights if name not in names.goals]):
        found &= ~pc.is_in(rows["type"], pa.array(lesser)).to_numpy() | has(rows, "returned")
    return found


def are_unmapped(rows: pa.Table, names: EventSettings) -> np.ndarray:
    """Which checked rows have a type without a weight. They matter only if they replace a known row."""
    if not (names.id and names.type):
        return np.zeros(len(rows), bool)
    return (kinds_of(rows) == UNKEPT) & ~has(rows, "type") & ~has(rows, "returned")


def order_keys(rows: pa.Table, names: EventSettings) -> np.ndarray:
    """A key for the order that each purchase or return names, and 0 for any other row."""
    if not (names.basket and names.has_orders):
        return np.zeros(len(rows), np.uint64)
    return np.where(are_of_orders(rows, names), hash_cells(rows, ["basket"]), np.uint64(0))


def id_keys(rows: pa.Table) -> np.ndarray:
    """A key for each row's id, and 0 where it has none."""
    return hash_cells(rows, ["event_id"])


def group_keys(rows: pa.Table, names: EventSettings) -> np.ndarray:
    """A key that is shared by all rows that may bear on each other, unless only their ids tie them."""
    orders = order_keys(rows, names)
    if orders.all():
        return orders
    places = hash_cells(rows, ["basket"])
    if not places.all():
        devices = (
            pc.coalesce(rows["visitor"], rows["user"]) if "visitor" in rows.schema.names else rows["user"]
        )
        places = np.where(
            (places != 0) | are_of_orders(rows, names), places, hash_texts(plain_ids_of(devices))
        )
    return np.where(orders != 0, orders, hash_cells(rows, ("item", "time")) + places)


def keys_without_ids(rows: pa.Table, names: EventSettings) -> np.ndarray:
    """The key that each row's line would have if the row had no id."""
    of_orders = are_of_orders(rows, names)
    keys = np.zeros(len(rows), np.uint64)
    if not of_orders.all():
        kinds = kinds_of(rows)
        keys = hash_cells(rows, SAID) + np.where(kinds >= LOGIN, kinds, 0).astype(np.uint64)
    if of_orders.any():
        is_return, orders = has(rows, "returned"), hash_cells(rows, ["basket"])
        # An order's time may change. But an order can have several returns of one item.
        times = np.where(is_return | (orders == 0), hash_cells(rows, ["time"]), np.uint64(0))
        types = hash_cells(rows, ["type"]) if len(names.goals) > 1 else np.uint64(0)
        lines = hash_cells(rows, ["item"]) + orders + times + np.where(is_return, _RETURN, types)
        keys = np.where(of_orders, lines, keys)
    return keys


def line_keys(rows: pa.Table, names: EventSettings) -> np.ndarray:
    """The key of each row's line. A return may have its purchase's id, and is still a line of its own."""
    ids = id_keys(rows)
    keys = np.where(has(rows, "returned"), ids ^ np.uint64(RETURN_BIT << 32), ids)
    return keys if ids.all() else np.where(ids != 0, keys, keys_without_ids(rows, names))


def row_keys(rows: pa.Table) -> np.ndarray:
    """A hash of what each row says, which is the same for a checked row and for the record made of it."""
    return hash_cells(rows, ("user", "returned", *(name for name in SAID if name != "order")))


def hash_cells(rows: pa.Table, names: Iterable[str]) -> np.ndarray:
    """A hash of each row's cells in some columns. A null counts as a column that is not there, and adds 0.

    >>> keys = hash_cells(pa.table({"time": [5, 5, 5], "item": ["a", "b", "a"]}), ["time", "item", "basket"])
    >>> (keys == keys[0]).tolist()
    [True, False, True]
    """
    hashes, known = np.zeros(len(rows), np.uint64), rows.schema.names
    for name in names:
        if name not in known or (column := rows[name]).null_count == len(rows):
            continue
        if pa.types.is_list(column.type):
            column = pc.binary_join(column, SEPARATOR)
        if column.type == pa.string():
            words = hash_texts(column)
        else:
            words = (column.fill_null(0) if column.null_count else column).to_numpy().view(np.uint64)
        words = mixed(words, hash_text(name))
        if name == "quantity":  # a row without one stands for one
            words[column.to_numpy() == 1] = 0
        hashes += np.where(present(column), words, np.uint64(0)) if column.null_count else words
    return hashes


def mixed(first: np.ndarray, *others: np.ndarray | np.uint64) -> np.ndarray:
    """One hash of several 64-bit words, in their order."""
    words = first.astype(np.uint64)
    for other in others:
        words = (words ^ words >> _HALF) * _ITEM + other.astype(np.uint64)
        words = (words ^ words >> _HALF) * _ITEM
    return words ^ words >> _HALF


def earliest(keys: Keys) -> np.ndarray:
    """For each key, the place of the earliest among those that equal it. Equal keys come by position."""
    columns = [column.view() for column in keys[:4]]
    for column in columns:
        column.flags.writeable = False  # one compiled version serves all
    return _earliest(*columns)


@kernel
def _earliest(high: np.ndarray, low: np.ndarray, time: np.ndarray, order: np.ndarray) -> np.ndarray:
    size = 2
    while size < 2 * len(high):
        size *= 2
    table = np.zeros(size, np.int32)  # a place plus one, by open addressing
    slots = np.empty(len(high), np.int64)
    for place in range(len(high)):
        slot = np.int64((high[place] ^ high[place] >> np.uint64(32)) & np.uint64(size - 1))
        other = table[slot] - 1
        while other >= 0 and (high[other] != high[place] or low[other] != low[place]):
            slot = (slot + 1) & (size - 1)
            other = table[slot] - 1
        if (
            other < 0
            or time[place] < time[other]
            or (time[place] == time[other] and order[place] < order[other])
        ):
            table[slot] = place + 1
        slots[place] = slot
    for place in range(len(high)):
        slots[place] = table[slots[place]] - 1
    return slots

"""128-bit keys that relate rows: duplicates, word of bad outcomes, and the rows of one basket.

Each relation comes down to one question, which row with this key is the earliest. So a cluster can
answer it by passing keys around, a range of them to each task.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamrec.features.hashing import hash_text, hash_texts
from streamrec.jit.compiler import kernel
from streamrec.records import SEPARATOR
from streamrec.rows.values import present
from streamrec.settings.inputs import EventSettings

# Stores hold the keys that these make, so they never change.
_BASKET, _ITEM, _FLAG = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xD6E8FEB86659FD93), np.uint64(1)
EVENT_ID, FLAGGED_ID, PURCHASE, RETURN_ID = range(4)

# What tells rows without an id apart, beside their time. Outcomes keep only the first few columns.
_SUBJECT = ("user", "item", "basket")
_DETAILS = ("type", "quantity", "occasion", "passed_over", "order", "amount", "visitor")
COMPARED = ("time", "event_id", "bad_outcome", "returned", *_SUBJECT, *_DETAILS)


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


def identity_keys(events: pa.Table, names: EventSettings, start: int = 0) -> tuple[Keys, np.ndarray]:
    """The keys by which a later row is known as a duplicate or an outcome, and each key's kind."""
    baskets = basket_keys(events, names, start)
    flagged, purchase, returned = _flags(events)
    kinds = {}
    if names.id:
        ids, known = events["event_id"], present(events["event_id"])
        high, low = hash_texts(ids), hash_texts(pc.binary_join_element_wise("#", ids, ""))
        kinds[EVENT_ID] = baskets._replace(high=high, low=low).take(known & purchase)
        kinds[FLAGGED_ID] = baskets._replace(high=~high, low=low + _FLAG).take(known & flagged & ~returned)
        kinds[RETURN_ID] = baskets._replace(high=~high, low=low - _FLAG).take(known & returned)
    if names.bad_outcome and names.basket is not False:
        items = hash_texts(events["item"])
        kinds[PURCHASE] = baskets._replace(high=baskets.high + items * _ITEM, low=baskets.low + items).take(
            purchase
        )
    if not kinds:
        return baskets.take(np.empty(0, int)), np.empty(0, np.int8)
    keys = Keys(*map(np.concatenate, zip(*kinds.values())))
    return keys, np.repeat(np.array(list(kinds), np.int8), [len(part.high) for part in kinds.values()])


def as_checked(kind: str, table: pa.Table) -> pa.Table:
    """A stored table of the `kind` "block" or "outcomes", with the flag that its rows had when checked."""
    return table if kind == "block" else table.append_column("bad_outcome", pa.repeat(True, len(table)))


def row_keys(rows: pa.Table, ignored: Iterable[str] = ()) -> np.ndarray:
    """A hash of what each row says, which is the same for a checked row and for the record made of it.

    Parameters
    ----------
    rows
        Checked rows, or stored ones `as_checked`, with those of `COMPARED` that they have.
    ignored
        Columns that do not count.

    >>> keys = row_keys(pa.table({"time": [5, 5, 5], "user": ["u"] * 3, "item": ["a", "b", "a"]}))
    >>> (keys == keys[0]).tolist()
    [True, False, True]
    """
    details = _hashed(rows, [name for name in _DETAILS if name not in ignored])
    return _hashed(rows, ("time", "returned", *_SUBJECT)) + np.where(_flags(rows)[0], _FLAG, details)


def are_purchases(rows: pa.Table, names: EventSettings) -> np.ndarray:
    """Which checked rows, or rows of a block, are purchases: neither outcomes nor of a lesser type."""
    goals = present(pc.index_in(rows["type"], pa.array(names.goals, pa.string()))) if names.type else True
    return _flags(rows)[1] & goals


def purchase_keys(rows: pa.Table) -> tuple[np.ndarray, np.ndarray]:
    """The halves of a key for the purchase that each row tells of: by its basket, its id or else its time."""
    visits = _hashed(rows, ["time"])
    for name in ("event_id", "basket"):
        visits = np.where((named := _hashed(rows, [name])) != 0, named, visits)
    return _hashed(rows, ["user", "item"]) + visits, visits


def last_words(keys: np.ndarray, kept: np.ndarray, *orders: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The place of each key's last row, and whether any of its rows is kept. A kept row wins a tie.

    >>> last, bought = last_words(np.array([7, 7, 9, 9]), np.array([True, False] * 2), np.array([1, 2, 1, 1]))
    >>> last.tolist(), bought.tolist()
    ([1, 2], [True, True])
    """
    order = np.lexsort([kept, *orders[::-1], keys])
    last = order[np.diff(keys[order], append=~keys[order[-1:]]) != 0]
    return last, np.isin(keys[last], keys[kept])


def occurrences(*keys: np.ndarray) -> np.ndarray:
    """For each row, how many earlier ones equal it in all the keys.

    >>> occurrences(np.array([7, 3, 7, 7])).tolist()
    [0, 0, 1, 2]
    """
    order, places = np.lexsort(keys), np.arange(len(keys[0]))
    starts = np.any([np.diff(key[order], prepend=key[order[:1]]) != 0 for key in keys], axis=0)
    counts = np.empty_like(places)
    counts[order] = places - np.maximum.accumulate(places * starts)
    return counts


def fates(events: pa.Table, rows: np.ndarray, kinds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which rows are duplicates and which outcomes, given the row and kind of each key seen earlier."""
    seen = np.zeros((4, len(events)), bool)
    seen[kinds, rows] = True
    flagged, purchase, returned = _flags(events)
    duplicate = np.select([returned, flagged], [seen[RETURN_ID], seen[FLAGGED_ID]], seen[EVENT_ID])
    return duplicate, flagged & ~duplicate & (seen[EVENT_ID] | seen[PURCHASE] | ~purchase)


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


def _hashed(rows: pa.Table, names: Iterable[str]) -> np.ndarray:
    """A hash of each row's cells. A null counts as a column that is not there."""
    hashes = np.zeros(len(rows), np.uint64)
    for name in names:
        if name not in rows.column_names or rows[name].null_count == len(rows):
            continue
        column = rows[name]
        if pa.types.is_list(column.type):
            column = pc.binary_join(column, SEPARATOR)
        words = hash_texts(column) if column.type == pa.string() else column.to_numpy().view(np.uint64)
        words = words ^ hash_text(name)
        for _ in range(2):
            words = (words ^ words >> np.uint64(32)) * _ITEM
        hashes += (words ^ words >> np.uint64(32)) * present(column)
    return hashes


def _flags(events: pa.Table) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Whether each row has a bad outcome, whether it can be a purchase, and whether it is a return."""
    returned = (
        present(events["returned"]) if "returned" in events.column_names else np.zeros(len(events), bool)
    )
    flagged, purchase = np.zeros(len(events), bool), np.ones(len(events), bool)
    if "bad_outcome" in events.column_names:
        flagged = events["bad_outcome"].fill_null(False).to_numpy()
    if "purchase" in events.column_names:
        purchase = events["purchase"].to_numpy()
    return flagged | returned, purchase & ~returned, returned

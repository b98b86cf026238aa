"""Which items a request may be given."""

from typing import NamedTuple

import numpy as np

from streamrec.features.arena import LENGTH, START
from streamrec.features.catalogue import Items
from streamrec.features.families.user_counters import has_seen
from streamrec.features.users import Users
from streamrec.jit.intrinsics import inline, lean
from streamrec.ranking.scoring.query import NO_ITEMS, Query


class Filter(NamedTuple):
    unseen_by: int  # the user whose items are left out, or -1
    excluded: np.ndarray = NO_ITEMS  # int32 items, ascending
    attributes: np.ndarray = NO_ITEMS  # int32, ascending: an item needs one of `values` for each of these
    values: np.ndarray = NO_ITEMS  # int32 exact values, ascending
    bands: np.ndarray = NO_ITEMS  # int32, ascending: `values` as the ranker and the tree know them
    barred: np.ndarray = NO_ITEMS  # int32 exact values, ascending: an item may have none of them


@inline
def holds(ascending: np.ndarray, number: int) -> bool:
    low, high = 0, len(ascending)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if ascending[middle] < number else (low, middle)
    return low < len(ascending) and ascending[low] == number


@inline
def allows(only: Filter, items: Items, users: Users, item: int) -> bool:
    if not items.available[item] or holds(only.excluded, item):
        return False
    start = items.values.heads[item, START]
    values = items.values.words[start : start + items.values.heads[item, LENGTH]]
    for value in values[: len(values) if len(only.barred) else 0]:
        if holds(only.barred, value):
            return False
    for attribute in only.attributes:
        found = False
        for value in values:
            found |= items.attribute[value] == attribute and holds(only.values, value)
        if not found:
            return False
    return only.unseen_by < 0 or not has_seen(users.tables, only.unseen_by, np.int64(item))


@lean
def _mark_allowed(only: Filter, items: Items, users: Users, numbers: np.ndarray, marks: np.ndarray) -> None:
    for row in range(len(numbers)):
        marks[row] = allows(only, items, users, numbers[row])


def allowed(only: Filter, query: Query, numbers: np.ndarray) -> np.ndarray:
    """Whether the filter lets each int32 item number through."""
    marks = np.empty(len(numbers), bool)
    _mark_allowed(only, query.model.items, query.users, numbers, marks)
    return marks

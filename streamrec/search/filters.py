"""Which items a request may be given."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamrec.arguments import one_of
from streamrec.conditions import Condition, refuse_comparison
from streamrec.errors import RequestError
from streamrec.features.catalogue import Stock, value_at, value_words
from streamrec.features.families.evidence import has_seen
from streamrec.features.tables.arena import START
from streamrec.features.users import Users
from streamrec.features.values import Values
from streamrec.jit.compiler import inline, no_alloc_kernel
from streamrec.jit.intrinsics import prefetch
from streamrec.jit.structs import Struct
from streamrec.ranking.arrays import distinct
from streamrec.ranking.scoring.query import NO_ITEMS
from streamrec.rows.matching import comparable

# The columns of `Filter.table`, which has a row for each test. Its wanted values are `named[WANTED:BARRED]`,
# and its barred ones `named[BARRED:END]`. An item needs a value from LEAST to MOST if NEEDS is SPAN.
COLUMN, NEEDS, EMPTY, LEAST, MOST, WANTED, BARRED, END = range(8)
NOTHING, VALUE, SPAN = range(3)
_AHEAD = 6


class Test(NamedTuple):
    """A condition in the catalogue's numbers."""

    column: int
    needs: int
    empty: bool  # an item without a value passes
    least: float
    most: float
    wanted: np.ndarray  # int32 exact values, ascending
    barred: np.ndarray  # as well
    bands: np.ndarray | None  # the learned values, ascending, of all that can pass; None if any can


class Tests(Struct):
    """For kernels. An item must pass the first `required` tests, and fail one of any others."""

    required: int
    table: np.ndarray
    named: np.ndarray
    # The same for the tree, in learned values; each ascending. An item needs one of `bands` for each of
    # `attributes`, and may have none of `closed`.
    attributes: np.ndarray
    bands: np.ndarray
    closed: np.ndarray


NO_TESTS = Tests(0, np.zeros((0, END + 1)), NO_ITEMS, NO_ITEMS, NO_ITEMS, NO_ITEMS)


class Filter(Struct):
    """For kernels: which items a list may hold."""

    unseen_by: int  # the user whose products are left out, or -1
    excluded: np.ndarray  # int32 products, ascending
    tests: Tests


_ANY = Filter(-1, NO_ITEMS, NO_TESTS)


def hiding(unseen_by: int, excluded: np.ndarray = NO_ITEMS) -> Filter:
    """The filter that leaves out a user's products, unless that is -1, and some others."""
    return Filter(unseen_by, np.sort(excluded), NO_TESTS) if unseen_by >= 0 or len(excluded) else _ANY


def numbered(field: str, condition: Condition, values: Values) -> Test:
    """A condition of the argument `field`, checked against the catalogue's columns."""
    name, least, most = one_of(field, condition.column, values.columns), *(condition.span or (0.0, 0.0))
    column = values.columns.index(name)
    if condition.span and values.distinct[column] and not values.measurable[column]:
        raise RequestError(field, f"{name!r} holds no numbers or dates to compare. Name its values instead.")
    wanted, wants_empty = _find(field, name, condition.wanted or (), values)
    barred, bars_empty = _find(field, name, condition.barred, values)
    needs = SPAN if condition.span else NOTHING if condition.wanted is None else VALUE
    empty, bands = wants_empty or (needs == NOTHING and not bars_empty), None
    if column < values.attributes and needs == SPAN:
        overlaps = (values.attribute == column) & (values.most >= least) & (values.least <= most)
        bands = np.flatnonzero(overlaps).astype(np.int32)
    elif column < values.attributes and needs == VALUE and not empty:
        bands = distinct(values.learned_as[wanted])
    return Test(column, needs, empty, least, most, wanted, barred, bands)


def _find(field: str, name: str, given: Sequence[object], values: Values) -> tuple[np.ndarray, bool]:
    """The exact values, ascending, of those given that the column has; and whether the empty one is given."""
    if not given:
        return NO_ITEMS, False
    forms, column = list(map(comparable, given)), values.columns.index(name)
    numbers = values.find(name, forms)
    if 2 * values.measurable[column] > values.distinct[column]:
        for place in np.flatnonzero(numbers < 0).tolist():
            refuse_comparison(field, name, given[place])
    return distinct(numbers[numbers >= 0]), "" in forms


def barring(column: int, barred: np.ndarray) -> Test:
    """The test that an item has none of some exact values of a column."""
    return Test(column, NOTHING, True, 0.0, 0.0, NO_ITEMS, barred, None)


def with_tests(only: Filter, values: Values, tests: Sequence[Test], unless: Sequence[Test] = ()) -> Filter:
    """The filter for items that pass all of `tests`, and not all of `unless`."""
    if not (tests or unless):
        return only
    rows, named, end = [], [], 0
    for test in (*tests, *unless):
        middle = end + len(test.wanted)
        rows.append((*test[:WANTED], end, middle, end := middle + len(test.barred)))
        named += [test.wanted, test.barred]
    bands: dict[int, np.ndarray] = {}
    for test in tests:
        if test.bands is not None:
            known = bands.get(test.column)
            bands[test.column] = test.bands if known is None else np.intersect1d(known, test.bands)
    closed = [values.unbanded(test.barred) for test in tests if len(test.barred)]
    tree = np.array(sorted(bands), np.int32), _joined(list(bands.values())), _joined(closed)
    return Filter(
        only.unseen_by, only.excluded, Tests(len(tests), np.array(rows, float), np.concatenate(named), *tree)
    )


def _joined(parts: list[np.ndarray]) -> np.ndarray:
    return distinct(*parts) if parts else NO_ITEMS


@inline
def holds(ascending: np.ndarray, number: int) -> bool:
    low, high = 0, len(ascending)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if ascending[middle] < number else (low, middle)
    return low < len(ascending) and ascending[low] == number


@no_alloc_kernel
def _passes(tests: Tests, stock: Stock, item: int, first: int, last: int) -> bool:
    """Whether an item passes all of a run of the filter's tests."""
    for row in range(first, last):
        test, empty, found = tests.table[row], True, False
        for word in value_words(stock, item):
            value = np.int64(value_at(stock, word))
            if stock.column[value] != test[COLUMN]:
                continue
            if holds(tests.named[int(test[BARRED]) : int(test[END])], value):
                return False
            if test[NEEDS] == SPAN:
                found |= test[LEAST] <= stock.magnitude[value] <= test[MOST]
            else:
                found |= test[NEEDS] == NOTHING or holds(
                    tests.named[int(test[WANTED]) : int(test[BARRED])], value
                )
            empty = False
        if not (found or (empty and test[EMPTY] > 0)):
            return False
    return True


@no_alloc_kernel
def allows(only: Filter, stock: Stock, users: Users, item: int) -> bool:
    product, tests = np.int64(stock.product[item]), only.tests
    if not stock.listed[item] or holds(only.excluded, product):
        return False
    if tests.required and not _passes(tests, stock, np.int64(item), 0, tests.required):
        return False
    if len(tests.table) > tests.required and _passes(
        tests, stock, np.int64(item), tests.required, len(tests.table)
    ):
        return False
    return only.unseen_by < 0 or not has_seen(users.tables, only.unseen_by, product)


@inline
def fetch_ahead(only: Filter, stock: Stock, items: np.ndarray, row: int) -> None:
    """Start loading the values that the tests will read some rows on."""
    if len(only.tests.table) and row + 2 * _AHEAD < len(items):
        prefetch(stock.values.heads, items[row + 2 * _AHEAD] * stock.values.heads.shape[1])
        prefetch(stock.values.words, stock.values.heads[items[row + _AHEAD], START])


@no_alloc_kernel
def _mark_allowed(only: Filter, stock: Stock, users: Users, items: np.ndarray, marks: np.ndarray) -> None:
    for row in range(len(items)):
        fetch_ahead(only, stock, items, row)
        marks[row] = allows(only, stock, users, items[row])


@no_alloc_kernel
def _mark_passing(only: Filter, stock: Stock, items: np.ndarray, marks: np.ndarray) -> None:
    for row in range(len(items)):
        marks[row] = _passes(only.tests, stock, np.int64(items[row]), 0, only.tests.required)


def allowed(only: Filter, stock: Stock, users: Users, items: np.ndarray) -> np.ndarray:
    """Whether the filter lets each int32 item number through."""
    marks = np.empty(len(items), bool)
    _mark_allowed(only, stock, users, items, marks)
    return marks


def passing(only: Filter, stock: Stock, items: np.ndarray) -> np.ndarray:
    """Whether each item passes the required tests, be it listed or not."""
    marks = np.empty(len(items), bool)
    _mark_passing(only, stock, items, marks)
    return marks

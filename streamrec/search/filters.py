"""Conditions on items' values, in the catalogue's numbers, and the kernel that tests an item against them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamrec.arguments import item_column
from streamrec.conditions import Condition, refuse_comparison
from streamrec.errors import RequestError
from streamrec.features.items import Stock, value_at, value_words
from streamrec.features.values import Values
from streamrec.jit.compiler import inline, no_alloc_kernel
from streamrec.jit.intrinsics import i64
from streamrec.jit.structs import Struct
from streamrec.ranking.arrays import distinct
from streamrec.ranking.scoring.query import NO_ITEMS
from streamrec.rows.matching import comparable
from streamrec.search.columns import ItemColumns

# What a test needs of an item, beside that it has no barred value: any value, a wanted one, or one in a
# range.
ANY_VALUE, WANTED_VALUE, VALUE_IN_RANGE = range(3)

# In the place of a column, for a test of a name or a text. An item's one value there is its own number.
ITEM_NUMBER = -1

# The columns of `ConditionTable.rows`. A test's wanted values are `values[_WANTED:_BARRED]`, and its barred
# ones are `values[_BARRED:_END]`.
_COLUMN, _NEEDS, _ALLOWS_EMPTY, _WANTED, _BARRED, _END = range(6)


class ColumnTest(NamedTuple):
    """A condition on one column."""

    column: int
    needs: int
    allows_empty: bool  # an item without a value passes
    least: float
    most: float
    wanted: np.ndarray  # int32 exact values, ascending
    barred: np.ndarray  # int32 exact values, ascending
    bands: np.ndarray | None  # the learned values, ascending, of all that can pass; None if any can


class ConditionTable(Struct):
    """Groups of tests, for kernels. An item matches a group if it passes all of the group's tests."""

    bounds: np.ndarray  # int64: group `k` has the rows `bounds[k]:bounds[k + 1]`
    rows: np.ndarray  # int64 (tests, 6)
    ranges: np.ndarray  # float64 (tests, 2): the least and the most
    values: np.ndarray  # int32


def range_test(column: int, least: float, most: float) -> ColumnTest:
    return ColumnTest(column, VALUE_IN_RANGE, False, least, most, NO_ITEMS, NO_ITEMS, None)


def numbered(field: str, condition: Condition, columns: ItemColumns) -> ColumnTest:
    """A condition of the argument `field`, checked against the catalogue's columns."""
    values = columns.catalogue.columns
    name = item_column(field, condition.column, (*values.columns, *columns.catalogue.text_columns))
    if name not in values.columns:
        return _text_test(field, condition, columns)
    column = values.columns.index(name)
    if condition.span and values.distinct[column] and not values.measurable[column]:
        raise RequestError(field, f"{name!r} holds no numbers or dates to compare. Name its values instead.")
    least, most = condition.span or (0.0, 0.0)
    wanted, wants_empty = _find(field, name, condition.wanted or (), values)
    barred, bars_empty = _find(field, name, condition.barred, values)
    if condition.lacks:
        barred = columns.containing(name, condition.lacks)
    if condition.contains is not None:
        needs = WANTED_VALUE
        wanted = columns.containing(name, condition.contains)
        if condition.span:
            wanted = wanted[(values.magnitude[wanted] >= least) & (values.magnitude[wanted] <= most)]
    elif condition.span:
        needs = VALUE_IN_RANGE
    elif condition.wanted is not None:
        needs = WANTED_VALUE
    else:
        needs = ANY_VALUE
    allows_empty = wants_empty or (needs == ANY_VALUE and not bars_empty)
    bands = None
    if column < values.attributes and needs == VALUE_IN_RANGE:
        overlaps = (values.attribute == column) & (values.most >= least) & (values.least <= most)
        bands = np.flatnonzero(overlaps).astype(np.int32)
    elif column < values.attributes and needs == WANTED_VALUE and not allows_empty:
        bands = distinct(values.learned_as[wanted])
    return ColumnTest(column, needs, allows_empty, least, most, wanted, barred, bands)


def _text_test(field: str, condition: Condition, columns: ItemColumns) -> ColumnTest:
    name = condition.column
    if condition.wanted is not None or condition.barred or condition.span:
        raise RequestError(
            field,
            f'{name!r} is text. Write {{"{name}": {{"contains": "..."}}}}, or add it to items.fields.',
        )
    barred = columns.containing(name, condition.lacks)
    if condition.contains is None:
        return ColumnTest(ITEM_NUMBER, ANY_VALUE, True, 0.0, 0.0, NO_ITEMS, barred, None)
    wanted = columns.containing(name, condition.contains)
    return ColumnTest(ITEM_NUMBER, WANTED_VALUE, False, 0.0, 0.0, wanted, barred, None)


def _find(field: str, name: str, given: Sequence[object], values: Values) -> tuple[np.ndarray, bool]:
    """The exact values, ascending, of those given that the column has; and whether the empty one is given."""
    if not given:
        return NO_ITEMS, False
    forms = list(map(comparable, given))
    column = values.columns.index(name)
    numbers = values.find(name, forms)
    is_numeric = 2 * values.measurable[column] > values.distinct[column]
    if is_numeric:
        for place in np.flatnonzero(numbers < 0).tolist():
            refuse_comparison(field, name, given[place])
    return distinct(numbers[numbers >= 0]), "" in forms


def table_of_tests(groups: Sequence[Sequence[ColumnTest]]) -> ConditionTable:
    tests = [test for group in groups for test in group]
    rows = np.empty((len(tests), _END + 1), np.int64)
    ranges = np.empty((len(tests), 2))
    values = [NO_ITEMS]
    start = 0
    for row, test in enumerate(tests):
        middle = start + len(test.wanted)
        end = middle + len(test.barred)
        rows[row] = test.column, test.needs, test.allows_empty, start, middle, end
        ranges[row] = test.least, test.most
        values += [test.wanted, test.barred]
        start = end
    return ConditionTable(np.cumsum([0, *map(len, groups)]), rows, ranges, np.concatenate(values))


@no_alloc_kernel
def holds(ascending: np.ndarray, number: int) -> bool:
    """Whether a sorted array holds a number."""
    low, high = 0, len(ascending)
    while low < high:
        middle = (low + high) // 2
        if ascending[middle] < number:
            low = middle + 1
        else:
            high = middle
    return low < len(ascending) and ascending[low] == number


@no_alloc_kernel
def _passes(tests: ConditionTable, row: int, stock: Stock, item: int) -> bool:
    test = tests.rows[row]
    if test[_COLUMN] == ITEM_NUMBER:
        if holds(tests.values[test[_BARRED] : test[_END]], item):
            return False
        return test[_NEEDS] == ANY_VALUE or holds(tests.values[test[_WANTED] : test[_BARRED]], item)
    is_empty = True
    is_found = False
    for word in value_words(stock, item):
        value = i64(value_at(stock, word))
        if stock.column[value] != test[_COLUMN]:
            continue
        if holds(tests.values[test[_BARRED] : test[_END]], value):
            return False
        if test[_NEEDS] == VALUE_IN_RANGE:
            is_found |= tests.ranges[row, 0] <= stock.magnitude[value] <= tests.ranges[row, 1]
        elif test[_NEEDS] == WANTED_VALUE:
            is_found |= holds(tests.values[test[_WANTED] : test[_BARRED]], value)
        else:
            is_found = True
        is_empty = False
    return is_found or (is_empty and test[_ALLOWS_EMPTY] != 0)


@inline
def matches(tests: ConditionTable, group: int, stock: Stock, item: int) -> bool:
    """Whether an item passes all tests of a group."""
    for row in range(tests.bounds[group], tests.bounds[group + 1]):
        if not _passes(tests, row, stock, item):
            return False
    return True


@no_alloc_kernel
def _mark_matching(tests: ConditionTable, stock: Stock, items: np.ndarray, marks: np.ndarray) -> None:
    for row in range(len(items)):
        marks[row] = matches(tests, 0, stock, i64(items[row]))


def matching(tests: Sequence[ColumnTest], stock: Stock, items: np.ndarray) -> np.ndarray:
    """Those of some int32 items that pass all of the tests, whether they are available or not."""
    marks = np.empty(len(items), bool)
    _mark_matching(table_of_tests([tests]), stock, items, marks)
    return items[marks]

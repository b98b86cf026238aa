"""Conditions on named columns: the one grammar of `where`, `boost` and `events.keep`.

All of a table's conditions must hold. `streamrec.rows.matching` applies them to cells.

>>> brand, price = read_conditions("where", {"brand": {"not": ["own"]}, "price": {"gte": 2, "lte": 5}})
>>> brand.barred, price.span
(('own',), (2.0, 5.0))
"""

import math
import re
import unicodedata
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import UTC, date, datetime
from decimal import Decimal
from numbers import Real
from typing import Any, NamedTuple

from streamrec.errors import RequestError, suggest

MAX_CONDITIONS = 32
MAX_VALUES = 100_000  # in one condition
MAX_PARTS = 32  # the texts of one `contains`, each of which takes a pass over the column

HALF_CHARACTER = re.compile("[\ud800-\udfff]")  # JSON can spell one, and UTF-8 cannot

_OPERATORS = ("gt", "gte", "lt", "lte", "not", "contains")
_SIGNS = {">": "gt", ">=": "gte", "≥": "gte", "<": "lt", "<=": "lte", "≤": "lte", "!=": "not", "<>": "not"}
_NUMBER = r"\s*(-?\d{1,18}(?:\.\d{1,18})?)\s*"
_SIGNED = re.compile(rf"\s*({'|'.join(_SIGNS)}){_NUMBER}")
_BETWEEN = re.compile(rf"{_NUMBER}(?:(?:-|–|\.\.|to|:){_NUMBER}|\+)")
_DATE = re.compile(r"\d{4}-\d\d-\d\d")


class Condition(NamedTuple):
    """What one column must hold. A cell with several values needs one that passes, and none that is barred.

    An empty cell passes only a condition that has nothing but `barred` and `lacks`. The value "" stands for
    such a cell.
    """

    column: str
    wanted: tuple[Any, ...] | None = None  # as given; None if any value will do
    barred: tuple[Any, ...] = ()
    span: tuple[float, float] | None = None  # the least and the most, both allowed; a date is in seconds
    contains: tuple[str, ...] | None = None  # folded texts, of which a value must hold one
    lacks: tuple[str, ...] = ()  # folded texts that no value may hold


def folded(text: str) -> str:
    """The form that is shared by all values that differ only in case or Unicode form.

    >>> folded("GRÖSSE") == folded("Gro\u0308ße")
    True
    """
    if text.isascii():
        return text.lower()
    return unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold())


def magnitude(text: str) -> float:
    """What a range compares: a number, an ISO date's seconds since 1970 (by default in UTC), or NaN."""
    with suppress(ValueError):
        if not _DATE.match(text):
            return number if math.isfinite(number := float(text)) else math.nan
        moment = datetime.fromisoformat(text)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    return math.nan


def read_conditions(field: str, given: Any) -> tuple[Condition, ...]:
    """Check a table of conditions by column. A mistake is a `RequestError` about `field`."""
    if given is None:
        return ()
    if not isinstance(given, Mapping):
        raise RequestError(field, f"expected a dict by column name, not {given!r:.200}.")
    if len(given) > MAX_CONDITIONS:
        raise RequestError(field, f"{len(given):,} conditions are too many; the most is {MAX_CONDITIONS}.")
    return tuple(_condition(field, str(column), test) for column, test in given.items())


def refuse_comparison(field: str, column: str, value: Any) -> None:
    """Raise if a value for a column of numbers is text such as "<5" or "2-5", and show the right form."""
    if not isinstance(value, str):
        return
    if found := _SIGNED.match(value):
        form = f'"{_SIGNS[found[1]]}": {found[2]}'
    elif found := _BETWEEN.fullmatch(value):
        form = f'"gte": {found[1]}' + (f', "lte": {found[2]}' if found[2] else "")
    elif value.lstrip().startswith(tuple(_SIGNS)):
        form = '"gte": 2, "lt": 5'
    else:
        return
    raise RequestError(
        field, f'{value!r:.100} is text, not a comparison of {column!r}. Write {{"{column}": {{{form}}}}}.'
    )


def _condition(field: str, column: str, test: Any) -> Condition:
    if not isinstance(test, Mapping):
        return Condition(column, wanted=_values(field, column, test))
    if not test:
        raise RequestError(
            field, f"the condition on {column!r} is empty. To allow all, leave {column!r} out."
        )
    low, high = -math.inf, math.inf
    for operator, operand in test.items():
        if operator not in _OPERATORS:
            hint = (
                f"Write {_SIGNS[operator]!r}." if operator in _SIGNS else suggest(str(operator), _OPERATORS)
            )
            raise RequestError(field, f"{operator!r:.100} is no comparison for {column!r}. {hint}")
        if operator in ("gt", "gte"):
            bound = _bound(field, column, operator, operand)
            low = max(low, math.nextafter(bound, math.inf) if operator == "gt" else bound)
        elif operator in ("lt", "lte"):
            bound = _bound(field, column, operator, operand)
            high = min(high, math.nextafter(bound, -math.inf) if operator == "lt" else bound)
    span = None if test.keys() <= {"not", "contains"} else (low, high)
    contains = _parts(field, column, test["contains"]) if "contains" in test else None
    unwanted = test.get("not", ())
    if isinstance(unwanted, Mapping) and unwanted.keys() == {"contains"}:
        return Condition(column, None, (), span, contains, _parts(field, column, unwanted["contains"]))
    return Condition(column, None, _values(field, column, unwanted), span, contains)


def _parts(field: str, column: str, given: Any) -> tuple[str, ...]:
    parts = given if isinstance(given, list | tuple | set) else [given]
    if len(parts) > MAX_PARTS:
        raise RequestError(
            field, f"'contains' for {column!r} has {len(parts):,} texts; the most is {MAX_PARTS}."
        )
    for part in parts:
        if not isinstance(part, str) or not part or HALF_CHARACTER.search(part):
            problem = f"'contains' for {column!r} takes some text, or a list of texts, not {part!r:.100}."
            raise RequestError(field, problem)
    return tuple(map(folded, parts))


def _bound(field: str, column: str, operator: str, operand: Any) -> float:
    bound = magnitude(str(operand)) if isinstance(operand, Real | Decimal | str | date) else math.nan
    if math.isnan(bound):
        problem = f"{operator!r} for {column!r} takes a number or an ISO date, not {operand!r:.100}."
        raise RequestError(field, problem)
    return bound


def _values(field: str, column: str, given: Any) -> tuple[Any, ...]:
    pair = isinstance(given, tuple) and len(given) == 2 and all(isinstance(one, Real) for one in given)
    if pair or isinstance(given, range | slice):
        low, high = given if pair else (given.start, given.stop)
        raise RequestError(
            field,
            f'{given!r} is ambiguous for {column!r}. Write a range as {{"{column}": {{"gte": {low}, "lte": '
            f"{high}}}}}, and single values as a list.",
        )
    several = isinstance(given, Iterable) and not isinstance(given, str | bytes | Mapping)
    values = tuple(given) if several and getattr(given, "ndim", 1) == 1 else (given,)
    if len(values) > MAX_VALUES:
        raise RequestError(field, f"{column!r} has {len(values):,} values; the most is {MAX_VALUES:,}.")
    for value in values:
        if not is_value(value):
            problem = f"{column!r} takes a value or a list of them, not {value!r:.100}."
            raise RequestError(field, f"{problem} To allow all, leave {column!r} out.")
    return values


def is_value(value: Any) -> bool:
    """Whether it is one text, number, flag or the like: neither a collection nor a mark of absence."""
    if isinstance(value, str | int | bytes):
        return True
    if value is None or callable(value) or isinstance(value, Iterable):
        return False
    if isinstance(value, Decimal):
        return not value.is_nan()
    return str(value == value) == "True"  # NaN is not itself, and pandas' NA is its own answer

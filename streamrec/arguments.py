"""Every argument of a request: its check, which needs no model, and its form and limits in JSON."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import date, datetime, timedelta
from functools import partial
from itertools import islice
from numbers import Integral, Real
from typing import Annotated, Any, Literal, NamedTuple, get_args

from pydantic import Field

from streamrec.conditions import MAX_CONDITIONS, Condition, is_value, read_conditions
from streamrec.errors import RequestError, suggest
from streamrec.records import MICROSECONDS_A_DAY

# Limits that hold everywhere.
MAX_BOOSTS = 16
MAX_POWER = 10  # of a boost by a column
MAX_FIELDS = 32
MAX_PINS = 100
MAX_SHELVES = 32
MAX_CART = 1_000  # the items that `similar` and `alternatives` start from
MAX_USERS = 10_000_000

# Tighter limits for JSON, which may come from anyone.
MAX_N = 1_000
MAX_BUDGET = 1_000_000
MAX_ITEMS = 10_000  # to rank or to exclude
MAX_VALUES = 1_000  # context items, users, and the values of one condition
MAX_TEXT = 4_096

Search = Literal["auto", "exact", "mcts"]
Span = Literal["hours", "days", "weeks"]


class Argument(NamedTuple):
    check: Callable[[str, Any], Any]  # from the argument's name and value to the value that the model gets
    json: Any  # a type for pydantic


class Boost(NamedTuple):
    where: tuple[Condition, ...]
    times: float
    by: str | None = None  # a column, whose value multiplies the odds once it is raised to `power`
    power: float = 1.0
    # It holds from `start` to before `end`. A time without a zone is in the log's.
    start: datetime | None = None
    end: datetime | None = None


class MaxShown(NamedTuple):
    times: int
    span: int  # microseconds


_BOOST_KEYS = ("where", "times", "by", "power", "from", "until")
NO_LIMIT = MaxShown(0, 0)
_LONGEST_DAYS = 36_500  # a longer span is as good as for ever


def whole(field: str, value: Any, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, int | Integral) or value < least:
        raise RequestError(field, f"expected a whole number of at least {least}, not {value!r:.100}.")
    return int(value)


def _is_positive(value: Any) -> bool:
    return not isinstance(value, bool) and isinstance(value, float | Real) and 0 < value < 1e300  # type: ignore[operator]


def positive(field: str, value: Any) -> float:
    if not _is_positive(value):
        raise RequestError(field, f"expected a number above 0, not {value!r:.100}.")
    return float(value)


def flag(field: str, value: Any) -> bool:
    if isinstance(value, Iterable):
        raise RequestError(field, f"expected True or False, not {value!r:.100}.")
    return bool(value)


def one_of(field: str, value: Any, choices: Sequence[str], remedy: str = "") -> str:
    if not isinstance(value, str) or value not in choices:
        raise RequestError(field, f"{value!r:.100} is unknown. {suggest(str(value)[:100], choices)}{remedy}")
    return value


def item_column(field: str, name: Any, known: Sequence[str]) -> str:
    """The name of a column of the items, which a request can use only if the settings name it."""
    return one_of(field, name, known, " To use another column, add it to items.fields in the settings.")


def _is_missing(value: Any) -> bool:
    """None, or what a dataframe holds in its place."""
    return not (is_value(value) or callable(value) or isinstance(value, Iterable))


def _id(field: str, value: Any) -> Any:
    if not is_value(value):
        raise RequestError(field, f"an id is text or a number, not {value!r:.100}.")
    return value


def _user(field: str, value: Any) -> Any:
    return None if _is_missing(value) else _id(field, value)


def _several(field: str, values: Any, most: int | None = None) -> list[Any]:
    """One value or several, as a list."""
    if values is None:
        return []
    if getattr(values, "ndim", 1) > 1:
        raise RequestError(field, "expected a list or one column, not a whole table.")
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        return [values]
    listed = list(values if most is None else islice(values, most + 1))
    if most is not None and len(listed) > most:
        raise RequestError(field, f"the list is too long; the most is {most:,}.")
    return listed


def _ids(field: str, values: Any, most: int | None = None) -> list[Any]:
    return [_id(field, value) for value in _several(field, values, most)]


def _table(field: str, values: Any) -> Mapping[Any, Any]:
    if not isinstance(values, Mapping | None):
        raise RequestError(field, f"expected a dict by column name, not {values!r:.100}.")
    return values or {}


def _features(field: str, values: Any) -> dict[str, list[Any]]:
    return {
        name: [_id(field, one) for one in _several(field, given) if not _is_missing(one)]
        for name, given in _table(field, values).items()
    }


def _caps(field: str, values: Any) -> dict[str, int]:
    return {name: whole(field, most) for name, most in _table(field, values).items()}


def _boosts(field: str, values: Any) -> tuple[Boost, ...]:
    rules = [values] if isinstance(values, Mapping) else _several(field, values, MAX_BOOSTS)
    return tuple(_boost(field, rule) for rule in rules)


def _boost(field: str, rule: Any) -> Boost:
    if not isinstance(rule, Mapping) or not ("by" in rule or (rule.get("where") and "times" in rule)):
        forms = '{"where": {"brand": "north"}, "times": 1.5} or {"by": "margin"}'
        raise RequestError(field, f"expected rules such as {forms}, not {rule!r:.200}.")
    for key in rule:
        one_of(field, key, _BOOST_KEYS)
    times, power = rule.get("times", 1), rule.get("power", 1)
    if not _is_positive(times):
        raise RequestError(field, f"times is a number above 0, not {times!r:.100}.")
    if "power" in rule and "by" not in rule:
        raise RequestError(field, "power raises the column that `by` names. Add `by`, or remove power.")
    if isinstance(power, bool) or not isinstance(power, Real) or not abs(float(power)) <= MAX_POWER:
        raise RequestError(field, f"power is a number from -{MAX_POWER} to {MAX_POWER}, not {power!r:.100}.")
    by = _column(field, rule["by"]) if "by" in rule else None
    start, end = _moment(field, "from", rule.get("from")), _moment(field, "until", rule.get("until"))
    if start and end and start.tzinfo == end.tzinfo and end <= start:
        raise RequestError(field, f"until {rule['until']} is not after from {rule['from']}.")
    return Boost(read_conditions(field, rule.get("where")), float(times), by, float(power), start, end)


def _moment(field: str, key: str, given: Any) -> datetime | None:
    """When a boost starts or ends. It lasts all through the day of an `until` that has no time."""
    if given is None:
        return None
    text = given.isoformat() if isinstance(given, date) else str(given).strip()
    with suppress(ValueError):
        moment = datetime.fromisoformat(text)
        if key == "until" and len(text) <= len("2024-12-25") and moment.year < date.max.year:
            return moment + timedelta(days=1)
        return moment
    raise RequestError(field, f"{key} is a date such as 2024-12-25, or an ISO time, not {given!r:.100}.")


def _pins(field: str, values: Any) -> dict[int, Any]:
    if not isinstance(values, Mapping | None):
        raise RequestError(field, f'expected items by position, such as {{1: "i7"}}, not {values!r:.100}.')
    pins: dict[int, Any] = {}
    for place, item in _several(field, (values or {}).items(), MAX_PINS):
        is_text = isinstance(place, str) and place.isdecimal() and len(place) < 10  # as a key in JSON is
        position = int(place) if is_text else place
        if isinstance(position, bool) or not isinstance(position, Integral) or position < 1:
            raise RequestError(field, f"a position is a whole number from 1, not {place!r:.100}.")
        if int(position) in pins:
            raise RequestError(field, f"position {position} is given twice.")
        pins[int(position)] = _id(field, item)
    return dict(sorted(pins.items()))


def _days(field: str, value: Any) -> float:
    """How many days back to look: True is for ever, and False not at all."""
    if str(value) in ("True", "False") and not isinstance(value, str):  # NumPy's booleans too
        return math.inf if value else 0.0
    if not isinstance(value, Real | None) or not 0 <= (value or 0) < 1e300:  # type: ignore[operator]
        raise RequestError(field, f"expected True, False or a number of days, not {value!r:.100}.")
    return float(value or 0)


def _max_shown(field: str, value: Any) -> MaxShown:
    if not isinstance(value, Mapping) or value.keys() != {"times", "days"}:
        raise RequestError(field, f'expected a limit such as {{"times": 3, "days": 7}}, not {value!r:.100}.')
    times, days = whole(field, value["times"]), positive(field, value["days"])
    return MaxShown(min(times, 1 << 31), int(min(days, _LONGEST_DAYS) * MICROSECONDS_A_DAY))


def _share(field: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) <= 1:
        raise RequestError(field, f"expected a number from 0 to 1, not {value!r:.100}.")
    return float(value)


def _column(field: str, name: Any) -> str:
    if not isinstance(name, str):
        raise RequestError(field, f"expected the name of a column, not {name!r:.100}.")
    return name


def _columns(field: str, names: Any) -> list[str]:
    return [_column(field, name) for name in _several(field, names, MAX_FIELDS)]


def _weights(field: str, values: Any) -> list[float]:
    if isinstance(values, Mapping):
        raise RequestError(field, "expected a list of numbers in the order of the items, not a dict.")
    return [positive(field, value) for value in _several(field, values)]


def _cart(field: str, given: Any) -> Any:
    """One id stays as it is, and has to be known. Several become a list, whose unknown ones are ignored."""
    return given if is_value(given) else _ids(field, given, MAX_CART)


def _shelves(field: str, values: Any) -> list[str]:
    names = _several(field, values, MAX_SHELVES)
    for name in names:
        if not isinstance(name, str):
            raise RequestError(field, f"expected the names of shelves, not {name!r:.100}.")
        if names.count(name) > 1:
            raise RequestError(field, f"{name!r:.100} is listed twice.")
    return names


def _at_most(most: int) -> Any:
    return Field(max_length=most, fail_fast=True)


_Text = Annotated[str, Field(max_length=MAX_TEXT)]
_Id = _Text | int | float
_Count = Annotated[int, Field(ge=1, le=MAX_N)]
_Items = Annotated[list[_Id], _at_most(MAX_ITEMS)]
_Ids = Annotated[list[_Id], _at_most(MAX_VALUES)]
_Values = Annotated[list[_Id | bool], _at_most(MAX_VALUES)] | _Id | bool
_Few = Field(max_length=MAX_CONDITIONS)
# The keys of comparisons and boosts are left to the checks, whose messages show the right form.
_Negated = Annotated[dict[_Text, _Values], _Few]
_Where = Annotated[dict[_Text, _Values | Annotated[dict[_Text, _Values | _Negated], _Few]], _Few]
_Boosts = Annotated[list[Annotated[dict[_Text, _Where | _Id], _Few]], _at_most(MAX_BOOSTS)]
_FLAG = Argument(flag, bool)

ARGUMENTS = {
    "user": Argument(_user, _Id | None),
    "visitor": Argument(_user, _Id | None),
    "users": Argument(partial(_ids, most=MAX_USERS), _Ids),
    "item": Argument(_id, _Id),
    "items": Argument(_ids, _Items),
    "weights": Argument(_weights, Annotated[list[float], _at_most(MAX_ITEMS)]),
    "attribute": Argument(_column, _Text),
    "shelves": Argument(_shelves, Annotated[list[_Text], _at_most(MAX_SHELVES)]),
    "shelf": Argument(lambda _, name: name, _Text),  # looked up by the model
    "over": Argument(partial(one_of, choices=get_args(Span)), Span),
    # The visit.
    "context": Argument(_ids, _Ids),
    "features": Argument(_features, Annotated[dict[_Text, _Values | None], _Few]),
    "at": Argument(lambda _, time: time, _Id),  # read in the log's time zone, by the model
    # The rules of a list.
    "n": Argument(whole, _Count),
    "exclude": Argument(_ids, _Items),
    "where": Argument(read_conditions, _Where),
    "max_per": Argument(_caps, Annotated[dict[_Text, _Count], _Few]),
    "variety": Argument(_share, Annotated[float, Field(ge=0, le=1)]),
    "fields": Argument(_columns, Annotated[list[_Text], _at_most(MAX_FIELDS)] | _Text),
    "boost": Argument(_boosts, _Boosts),
    "pin": Argument(_pins, Annotated[dict[_Text, _Id], Field(max_length=MAX_PINS)]),
    "exclude_seen": _FLAG,
    "exclude_bought": Argument(_days, bool | Annotated[float, Field(ge=0)]),
    "max_shown": Argument(_max_shown, Annotated[dict[_Text, int | float], _Few]),
    "only_bought": _FLAG,
    "repeat_context": _FLAG,
    # How it is found and ordered.
    "search": Argument(partial(one_of, choices=get_args(Search)), Search),
    "budget": Argument(whole, Annotated[int, Field(ge=1, le=MAX_BUDGET)]),
    "deadline_ms": Argument(positive, Annotated[float, Field(gt=0, le=10_000)]),
    "rerank": _FLAG,
    "explore": _FLAG,
    "record": _FLAG,
    "seed": Argument(partial(whole, least=0), Annotated[int, Field(ge=0, lt=2**63)]),
}
# `similar` and `alternatives` take one item or several, under the name that `explain` has for one.
CART = Argument(_cart, _Id | _Ids)

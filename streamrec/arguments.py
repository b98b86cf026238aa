"""The arguments of a request, checked and turned into the model's numbers."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np

from streamrec.errors import InputError, RequestError, suggest
from streamrec.features.catalogue import Catalogue
from streamrec.features.hashing import hash_text
from streamrec.ranking.scoring.query import NO_ITEMS, NO_TOKENS
from streamrec.records import token
from streamrec.rows import attribute_text, id_text, instant
from streamrec.rows.values import attribute_values


def _read(field: str, convert: Callable[..., Any], value: Any, *more: Any) -> Any:
    try:
        return convert(value, *more)
    except (InputError, UnicodeError) as error:
        raise RequestError(field, str(error)) from None


def _missing(value: Any) -> bool:
    """None, or what a dataframe holds in its place. pandas' NA is its own answer to a comparison."""
    same = value == value
    return value is None or same is False or same is np.False_ or (same is value and not _is_flag(value))


def _is_flag(value: Any) -> bool:
    return isinstance(value, bool | np.bool_)


def an_id(field: str, value: Any) -> str:
    """An id as the log spells it: 42, 42.0 and "42" are one id."""
    if _missing(value) or isinstance(value, Mapping | list | tuple | set) or not _is_flag(value == value):
        raise RequestError(field, f"an id is text or a number, not {value!r}.")
    return _read(field, id_text, value)


def user_id(value: Any) -> str | None:
    return None if _missing(value) else an_id("user", value)


def _several(field: str, values: Any) -> Iterable[Any]:
    if values is None:
        return ()
    if getattr(values, "ndim", 1) > 1:
        raise RequestError(field, "expected a list or one column, not a whole table.")
    return values if isinstance(values, Iterable) and not isinstance(values, str | bytes) else [values]


def ids(field: str, values: Any) -> list[str]:
    """One id or several, as a list."""
    return [an_id(field, value) for value in _several(field, values)]


def known_items(field: str, values: Any, catalogue: Catalogue) -> np.ndarray:
    """The numbers of those of the ids that the catalogue knows."""
    if not (texts := ids(field, values)):
        return NO_ITEMS
    numbers = catalogue.registry.find_texts(texts)
    return numbers[numbers >= 0]


def known_item(value: Any, catalogue: Catalogue) -> int:
    if not len(numbers := known_items("item", [value], catalogue)):
        raise RequestError("item", f"{value!r} is in neither the catalogue nor the log.")
    return int(numbers[0])


def whole(field: str, value: Any, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or value < least:
        raise RequestError(field, f"expected a whole number of at least {least}, not {value!r}.")
    return int(value)


def positive(field: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise RequestError(field, f"expected a number above 0, not {value!r}.")
    return float(value)


def flag(field: str, value: Any) -> bool:
    if isinstance(value, Iterable):
        raise RequestError(field, f"expected True or False, not {value!r}.")
    return bool(value)


def one_of(field: str, value: Any, choices: Sequence[str]) -> str:
    if value not in choices:
        raise RequestError(field, f"{value!r} is unknown. {suggest(str(value), choices)}")
    return value


def moment(at: Any, timezone: str) -> int:
    return _read("at", instant, at, timezone)


def _entries(field: str, values: Any, known: Sequence[str]) -> list[tuple[str, Any]]:
    if values is not None and not isinstance(values, Mapping):
        raise RequestError(field, f"expected a dict by column name, not {values!r}.")
    return [(one_of(field, name, known), value) for name, value in (values or {}).items()]


def occasion(features: Any, columns: Sequence[str]) -> np.ndarray:
    """The tokens of the occasion, in the order that a log's row gives them."""
    given = dict(_entries("features", features, columns))
    values = [(name, one) for name in columns for one in _several("features", given.get(name))]
    cells = [(name, an_id("features", one)) for name, one in values if not _missing(one)]
    hashes = [hash_text(f"{name}={value}") for name, cell in cells for value in attribute_values(cell)]
    return np.array(hashes, np.uint64) if hashes else NO_TOKENS


def wanted_values(where: Any, catalogue: Catalogue) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The attributes that `where` names, the values that it allows, and their bands; each ascending."""
    if not (entries := _entries("where", where, catalogue.attribute_names)):
        return NO_ITEMS, NO_ITEMS, NO_ITEMS
    for name, given in entries:
        if given is None or callable(given) or isinstance(given, Mapping | slice):
            problem = f"expected a value or a list of them, not {given!r}. To allow all, leave {name!r} out."
            raise RequestError("where", problem)
    cells = [(name, one) for name, given in entries for one in ids("where", given)]
    values = catalogue.values.find_texts(
        token(name, _read("where", attribute_text, one)) for name, one in cells
    )
    values, places = (
        np.unique(values[values >= 0]),
        [catalogue.attribute_names.index(name) for name, _ in entries],
    )
    return np.array(sorted(places), np.int32), values, np.unique(catalogue.items.learned_as[values])


def caps(max_per: Any, catalogue: Catalogue) -> np.ndarray:
    """For each attribute, the most items that may share a value, or 0. Empty if there is no cap at all."""
    names = catalogue.attribute_names
    given = {name: whole("max_per", most, 1) for name, most in _entries("max_per", max_per, names)}
    return np.array([min(given.get(name, 0), len(catalogue)) for name in names if given], np.int64)

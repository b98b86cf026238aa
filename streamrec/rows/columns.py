"""Finding the columns that the settings name, in a header or a dataframe."""

import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import date, datetime
from difflib import get_close_matches
from functools import lru_cache
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from streamrec.errors import InputError
from streamrec.rows import limits
from streamrec.rows.values import id_text
from streamrec.settings import Settings

Subject = Literal["events", "items", "users"]
Profiled = Literal["items", "users"]
PROFILED: tuple[Profiled, ...] = ("items", "users")

# Columns that a reader may add beside the user's: why a row is malformed, and then its text.
FAULT, RAW = "\x1ffault", "\x1fraw"
# The key "available" of an item's JSON object, which counts whatever `items.available` names.
AVAILABLE = "\x1favailable"
# A key of posted events, with one value for the rows of each request.
REQUEST = "\x1frequest"
# A store's own rows have met `keep` already. They have this column instead, true for a cancellation.
TAKEN_BACK = "streamrec_taken_back"
# Beside it stands which line a row tells of, among those of one order and item.
COPY = "streamrec_copy"
# Likewise, this stands in for `shown` and `dismissed`. It holds one of these two words, or nothing.
FEEDBACK = "streamrec_feedback"

ESSENTIAL = ("events.user", "events.item", "events.time", "events.type", "items.id", "users.id")
_ROLES = ("user", "item", "time", "basket", "order", "context", "id", "quantity", "type", "passed_over")


def id_column(settings: Settings, subject: Subject) -> str:
    """The key of the catalogue or of the user table. By default it is named as in the log."""
    return getattr(settings, subject).id or getattr(settings.events, subject.removesuffix("s"))


def profiled_in_log(settings: Settings, given: Collection[str] = ()) -> tuple[Profiled, ...]:
    """Which of "items" and "users" are described by the log's columns. `given` have a table already."""
    return tuple(
        subject
        for subject in PROFILED
        if not getattr(settings, subject).path and subject not in given and profile_columns(settings, subject)
    )


def profile_columns(settings: Settings, subject: Subject) -> dict[str, str]:
    """The columns that describe an item or a user, each with the setting that names it."""
    return _named(
        getattr(settings, subject), subject, ("attributes", "fields", "parent", "text", "name", "available")
    )


def wanted_columns(settings: Settings, subject: Subject, in_log: Iterable[Subject] = ()) -> dict[str, str]:
    """The columns to read from a source, each with the setting that names it."""
    if subject != "events":
        return _first_wins(
            {id_column(settings, subject): f"{subject}.id"}, profile_columns(settings, subject)
        )
    own = _named(
        settings.events,
        subject,
        (*_ROLES, "bad_outcome", "visitor", "amount", "updated", "keep", "shown", "dismissed"),
    )
    if price := settings.events.unit_price:
        own = {price if name == settings.events.amount else name: setting for name, setting in own.items()}
    return _first_wins(own, *(profile_columns(settings, other) for other in in_log))


def essential(wanted: Mapping[str, str]) -> dict[str, str]:
    """The columns without which no row can be used."""
    spared = "events.user" if "events.visitor" in wanted.values() else None
    return {name: setting for name, setting in wanted.items() if setting in ESSENTIAL and setting != spared}


@lru_cache(maxsize=4096)
def folded(name: str) -> str:
    """A column's name without the differences of case and spacing that do not tell columns apart."""
    return " ".join(unicodedata.normalize("NFKC", name).replace("\ufeff", "").casefold().split())


def locate(header: Sequence[str], wanted: Iterable[str], origin: str) -> dict[str, int]:
    """The place in `header` of each wanted column that it has."""
    if len(header) > limits.COLUMNS:
        raise InputError(f"{origin} has {len(header):,} columns; the limit is {limits.COLUMNS:,}.")
    places = {}
    for name in wanted:
        found = [place for place, other in enumerate(header) if other == name]
        if not found and name not in (FAULT, RAW, AVAILABLE, TAKEN_BACK, COPY, FEEDBACK):
            found = [place for place, other in enumerate(header) if folded(other) == folded(name)]
        if len(found) > 1:
            raise InputError(f"{origin} has {len(found)} columns named {name!r}. Rename all but one.")
        if found:
            places[name] = found[0]
    return places


def require(header: Sequence[str], wanted: Mapping[str, str], origin: str) -> None:
    """Refuse a source that lacks a wanted column."""
    if error := missing_column(header, wanted, origin):
        raise error


def missing_column(header: Sequence[str], wanted: Mapping[str, str], origin: str) -> InputError | None:
    """The error for the first wanted column that a source lacks. It lists those that the source has."""
    found = locate(header, wanted, origin)
    excused = ["events.keep"] if TAKEN_BACK in header else []
    if FEEDBACK in header:
        excused += ["events.shown", "events.dismissed"]
    name = next((name for name in wanted if name not in found and wanted[name] not in excused), None)
    if name is None:
        return None
    shown = [other[:60] for other in header if other and not other.startswith("\x1f")]
    listed = ", ".join(shown[:50]) or "none"
    if len(shown) > 50:
        listed += ", ..."
    near = "".join(f" Did you mean {other!r}?" for other in get_close_matches(name, shown, 1, 0.75))
    return InputError(f"{origin} has no column {name!r}; it has {listed}. Set {wanted[name]}.{near}")


def holds_list(name: str) -> str:
    """Why a column that has several ids or records in a row is of no use."""
    return f"{name!r} holds a list; give each value a row of its own, as UNNEST does in SQL"


def header_of(rows: Any, origin: str) -> list[str]:
    """The names of a dataframe's columns and index levels, or of a table's columns."""
    if isinstance(rows, pa.Table):
        return rows.column_names
    if not hasattr(type(rows), "columns") or not hasattr(type(rows), "iloc"):
        raise InputError(f"{origin} is a {type(rows).__name__}; pass a pandas or Dask dataframe.")
    names = [str(name) for name in rows.columns.tolist()]
    return names + [str(name) for name in rows.index.names if name is not None and str(name) not in names]


def column_at(rows: Any, place: int, name: str) -> pa.Array:
    """The column of a dataframe or table that is `name`, at `place` in its `header_of`."""
    if isinstance(rows, pa.Table):
        column = rows.column(place)
    else:
        if place >= len(rows.columns):
            series = rows.index.get_level_values(name).to_series()
        elif rows.columns.is_unique and rows.columns.nlevels == 1:
            series = rows[rows.columns[place]]  # which takes a third of the time of `iloc`
        else:
            series = rows.iloc[:, place]
        if series.dtype.kind == "O" and series.dtype.name.startswith("period"):
            series = series.dt.to_timestamp()
        if series.dtype != object:
            cells = series.to_numpy() if isinstance(series.dtype, np.dtype) else series.array
            with suppress(pa.ArrowException):
                return whole(pa.array(cells, from_pandas=True))
        column = array_of(series.astype(object).where(series.notna(), None).tolist())
    return whole(column)


def select(rows: Any, wanted: Mapping[str, str], origin: str) -> dict[str, pa.Array]:
    """The wanted columns that a dataframe or table has. It must have the essential ones."""
    header = header_of(rows, origin)
    places = locate(header, [*wanted, FAULT, RAW, AVAILABLE, TAKEN_BACK, COPY, FEEDBACK], origin)
    if wanted.keys() - places and essential(wanted).keys() - places:
        require(header, essential(wanted), origin)
    return {name: column_at(rows, place, header[place]) for name, place in places.items()}


def array_of(values: Sequence[Any]) -> pa.Array:
    """Python values as a column: of numbers or times if all are such, or else of text."""
    kinds = set(map(type, values)) - {type(None)}
    with suppress(pa.ArrowException, UnicodeError, OverflowError):
        if kinds <= {str}:
            return pa.array(values, pa.string())
        if kinds in ({int}, {float}, {date}):
            return pa.array(values)
        if kinds == {datetime} and not any(value and value.tzinfo for value in values):
            return pa.array(values)
    return pa.array(map(id_text, values), pa.string())


def whole(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """A column in one piece."""
    if isinstance(column, pa.ChunkedArray):
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    return column


def _named(section: Any, subject: str, keys: Iterable[str]) -> dict[str, str]:
    columns: dict[str, str] = {}
    for key in keys:
        names = vars(section).get(key) or ()
        for name in [names] if isinstance(names, str) else names:
            if name not in columns or f"{subject}.{key}" in ESSENTIAL:
                columns[name] = f"{subject}.{key}"
    return columns


def _first_wins(*maps: Mapping[str, str]) -> dict[str, str]:
    merged: dict[str, str] = {}
    for columns in maps:
        merged |= {name: setting for name, setting in columns.items() if name not in merged}
    return merged

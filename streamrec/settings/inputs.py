"""Where the events, items and users are, and which column holds what."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo, available_timezones

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PositiveFloat,
    ValidationInfo,
    field_validator,
    model_validator,
)

from streamrec.conditions import Condition, read_conditions, refuse_comparison
from streamrec.errors import RequestError, suggest
from streamrec.settings.addresses import is_address, passwords
from streamrec.settings.section import Names, Section


def _as_texts(value: Any) -> Any:
    places = value if isinstance(value, list | tuple) else [value]
    return [os.fspath(place) if isinstance(place, os.PathLike) else place for place in places]


def _readable(paths: tuple[str, ...]) -> tuple[str, ...]:
    for path in paths:
        if not path.strip() or "\0" in path:
            raise ValueError(f"{path!r} is no path. Name a file, folder, glob or URL.")
        if is_address(path) and passwords(path):
            raise ValueError(
                "the database's address holds a password. Put that in the environment: in PGPASSWORD for "
                "PostgreSQL, or in any variable that the address names, as in //user:${SHOP_PASSWORD}@host."
            )
    return paths


def _column(name: str) -> str:
    if not name.strip() or "\x1f" in name:
        raise ValueError(f"{name!r} is no column's name. Name a column, or leave the key out.")
    return name


def _columns(names: tuple[str, ...]) -> tuple[str, ...]:
    if twice := _repeated(names):
        raise ValueError(f"{twice!r} is listed twice.")
    return tuple(map(_column, names))


def _repeated(names: Sequence[str]) -> str | None:
    return next((name for name in names if names.count(name) > 1), None)


def _encoding(name: str) -> str:
    try:
        "".encode(name)
    except (LookupError, ValueError):
        raise ValueError(f"{name!r} is no encoding. Common ones are utf-8, cp1252 and utf-16.") from None
    return name


def _conditions(key: str, table: dict[str, Any]) -> dict[str, Any]:
    try:
        for condition in read_conditions(key, table):
            for value in condition.wanted or ():
                if isinstance(value, str) and value.lstrip().startswith(("<", ">", "!=", "≤", "≥")):
                    refuse_comparison(key, condition.column, value)
    except RequestError as error:
        raise ValueError(error.problem) from None
    return table


Paths = Annotated[tuple[str, ...], BeforeValidator(_as_texts), AfterValidator(_readable)]
Column = Annotated[str, AfterValidator(_column)]
Columns = Annotated[Names, AfterValidator(_columns)]
Encoding = Annotated[str, AfterValidator(_encoding)]

# The values of time_format for numbers, each with its microseconds.
TIME_UNITS = {
    "unix": 1e6,
    "unix_ms": 1e3,
    "unix_us": 1.0,
    "unix_ns": 1e-3,
    "excel": 86_400e6,
    "days": 86_400e6,
}
_EXAMPLE = datetime(2017, 6, 30, tzinfo=UTC)
_ORDER_NAME = re.compile("order|invoice|receipt|transaction", re.I)


class SourceSettings(Section):
    """Where a section's rows come from."""

    path: Paths = ()
    query: str | None = None  # SQL: over files, or in the database at `path`
    cursor: Column | None = None  # of a database's query: a column whose values rise
    folder: str = ""  # where the names of a query's files start; by default the settings file's

    @model_validator(mode="after")
    def _query_fits(self) -> Self:
        if self.cursor and not self.query:
            raise ValueError("cursor needs a query, and a database at path.")
        if self.query:
            return self
        for path in self.path:
            if (scheme := re.match(r"(\w+)\S*://", path)) and scheme[1] not in ("s3", "http", "https"):
                raise ValueError(
                    f"{scheme[1]}:// cannot be read. Use a path, s3:// or https://. A database needs a query."
                )
        return self


class EventSettings(SourceSettings):
    """`[events]`."""

    per_file: bool = False  # the query runs on each file at `path` alone, which is then a source
    columns: Names = ()  # for files without a header
    user: Column
    visitor: Column | None = None  # stands in where `user` is empty
    guests: Names | None = None  # user ids that stand for all guests; by default the usual ones
    item: Column
    time: Annotated[Columns, Field(min_length=1, max_length=6)]
    basket: Column | Literal[False] | None = None
    order: Column | None = None
    context: Columns = ()
    id: Column | None = None
    updated: Column | None = None  # of two versions of a line, the one with the later time here stands
    quantity: Column | None = None
    type: Column | None = None
    weights: dict[str, PositiveFloat] = Field(default_factory=dict)
    goal: Names = ()  # the types that lists aim for; by default the heaviest
    undo: Names = ()  # types that take a purchase back
    keep: dict[Column, Any] = Field(default_factory=dict)  # conditions; other rows are skipped
    shown: dict[Column, Any] = Field(default_factory=dict)  # conditions; such rows are places in lists
    dismissed: dict[Column, Any] = Field(default_factory=dict)  # conditions; such rows say "not this"
    record_pages: bool = True  # the pages that a service hands out count as shown too
    amount: Column | None = None  # a line's money; or "price * qty", where qty is the column of `quantity`
    passed_over: Column | None = None
    bad_outcome: Column | None = None
    time_format: str | None = None
    encoding: Encoding = "utf-8"
    timezone: str = "UTC"
    max_rejected: Annotated[float, Field(ge=0, le=1)] = 0.5  # the share of a file's rows

    @property
    def conditions(self) -> tuple[Condition, ...]:
        """`keep`, as `rows.matching` takes it."""
        return read_conditions("events.keep", self.keep)

    @property
    def feedback_conditions(self) -> dict[str, tuple[Condition, ...]]:
        """`shown` and `dismissed` by their names, if they are set, as `rows.matching` takes them."""
        given = {"shown": self.shown, "dismissed": self.dismissed}
        return {name: read_conditions(f"events.{name}", table) for name, table in given.items() if table}

    @property
    def goals(self) -> tuple[str, ...]:
        """The types that count as purchases."""
        weights = {name: weight for name, weight in self.weights.items() if name not in self.undo}
        return self.goal or tuple(name for name, weight in weights.items() if weight == max(weights.values()))

    @property
    def unit_price(self) -> str | None:
        """The column that `amount` multiplies by the quantity, if it does."""
        product = re.fullmatch(
            rf"(.*\S) *\* *{re.escape(self.quantity or '')}", self.amount or "", re.I | re.S
        )
        return product[1] if product and self.quantity else None

    @property
    def has_outcomes(self) -> bool:
        """Whether a row can tell that a purchase went badly or was taken back."""
        return bool(self.bad_outcome or self.undo or self.quantity or self.keep)

    @property
    def has_orders(self) -> bool:
        """Whether the log shows that its purchases are lines of orders, which may change.

        A log of only users, items, times and baskets may as well hold clicks, of which each is a new event.
        Then only the name of the basket's column tells an order from a visit.
        """
        has_lesser_types = len(self.goals) < len(self.weights)
        may_change = self.has_outcomes or self.updated or (self.id and self.type)
        return bool(may_change or self.amount or has_lesser_types or _ORDER_NAME.search(self.basket or ""))

    @field_validator("keep", "shown", "dismissed")
    @classmethod
    def _known_conditions(cls, table: dict[str, Any], field: ValidationInfo) -> dict[str, Any]:
        return _conditions(str(field.field_name), table)

    @field_validator("columns")
    @classmethod
    def _distinct_columns(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        _columns(tuple(filter(None, names)))  # a column that is of no use needs no name
        return names

    @field_validator("time_format")
    @classmethod
    def _known_format(cls, form: str | None) -> str | None:
        if form is None or form in TIME_UNITS:
            return form
        if form == "%s":
            return "unix"
        with suppress(ValueError, re.error):
            if datetime.strptime(_EXAMPLE.strftime(form), form).year == _EXAMPLE.year:
                return form
        raise ValueError(
            f'{form!r} is no format. Write one for strptime, such as "%d/%m/%Y %H:%M", or one of '
            f"{', '.join(TIME_UNITS)}."
        )

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, zone: str) -> str:
        if zone.upper() == "UTC":
            return "UTC"
        try:
            return zone if re.fullmatch(r"[-+](0\d|1[0-4]):[0-5]\d", zone) else ZoneInfo(zone).key
        except (KeyError, ValueError, OSError):
            near = suggest(zone, available_timezones())
            hint = (
                near if near.endswith("?") else "Name one such as Europe/Berlin, or an offset such as +01:00."
            )
            raise ValueError(f"{zone!r} is no time zone. {hint}") from None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.per_file and (not self.query or any(map(is_address, self.path))):
            raise ValueError("per_file needs a query over the files at path.")
        if self.type and not self.weights:
            raise ValueError(
                "type needs weights for the types to learn, such as weights = { view = 1, purchase = 5 }."
            )
        if self.weights and not self.type:
            raise ValueError("weights needs type, the column that holds each event's type.")
        for name in self.goal:
            if name not in self.weights or name in self.undo:
                known = [name for name in self.weights if name not in self.undo]
                raise ValueError(f"goal names {name!r}, which is no type in weights. {suggest(name, known)}")
        if self.undo and not self.type:
            raise ValueError("undo needs type, the column that holds each event's type.")
        if self.visitor in (self.user, self.item):
            raise ValueError(f"visitor must be another column than user and item, but is {self.visitor!r}.")
        if twice := _repeated([self.user, self.item, *([self.id] if self.id else [])]):
            raise ValueError(f"user, item and id must be different columns, but two are {twice!r}.")
        return self


class UserSettings(SourceSettings):
    """`[users]`. Without `path`, the attributes are columns of the log."""

    id: Column | None = None
    attributes: Columns = ()
    numbers: Columns = ()  # the attributes that hold amounts, which fall into bands; by default guessed
    encoding: Encoding | None = None  # by default that of the events

    @property
    def token_columns(self) -> tuple[str, ...]:
        """The columns whose values a profile holds as tokens, in its `attributes`."""
        return self.attributes

    @property
    def verbatim(self) -> set[str]:
        """Those of them whose cells are taken as they are written, and not as lists or numbers."""
        return set()

    @model_validator(mode="after")
    def _numbers_are_attributes(self) -> Self:
        for name in self.numbers:
            if name not in self.attributes:
                raise ValueError(f"numbers names {name!r}, which is not in attributes. Add it there.")
        return self


class ItemSettings(UserSettings):
    """`[items]`."""

    complete: bool = True  # only the items at `path`, and posted ones, are listed
    available: Column | dict[Column, Any] | None = None  # a column of flags, or conditions
    name: Column | None = None
    text: Columns = ()  # learned as words, like the name
    parent: Column | None = None  # variants share one
    fields: Columns = ()  # for rules and answers only

    @property
    def rule_columns(self) -> tuple[str, ...]:
        """The columns that a list's rules may name."""
        name = [self.name] if self.name else []
        return tuple(dict.fromkeys([*self.attributes, *self.fields, *name, *self.text]))

    @property
    def learned_columns(self) -> tuple[str, ...]:
        """The `token_columns` that the ranker learns from."""
        return (*self.attributes, *self.text, *([self.parent] if self.parent else []))

    @property
    def is_whole_catalogue(self) -> bool:
        """Whether there is a table at `path` that says what is on sale."""
        return self.complete and bool(self.path or self.query)

    @property
    def conditions(self) -> tuple[Condition, ...]:
        """`available`, unless it is a column, as `rows.matching` takes it."""
        return read_conditions("items.available", self.available) if isinstance(self.available, dict) else ()

    @field_validator("available", mode="before")
    @classmethod
    def _known_conditions(cls, available: Any) -> Any:
        if isinstance(available, dict):
            return _conditions("available", available) or None
        if available is None or isinstance(available, str):
            return available
        raise ValueError(
            'expected a column, or conditions such as { status = "active", stock = { gt = 0 } }.'
        )

    @property
    def token_columns(self) -> tuple[str, ...]:
        parent = [self.parent] if self.parent else []
        tested = self.available if isinstance(self.available, dict) else ()  # a post may change one of them
        return tuple(dict.fromkeys([*self.attributes, *self.fields, *parent, *self.text, *tested]))

    @property
    def verbatim(self) -> set[str]:
        return {*self.token_columns} - {*self.attributes, *self.fields}

"""Where the events, items and users are, and which column holds what."""

import os
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, PositiveFloat

from streamrec.sections.section import Names, Section


def _as_texts(value: Any) -> Any:
    places = value if isinstance(value, list | tuple) else [value]
    return [os.fspath(place) if isinstance(place, os.PathLike) else place for place in places]


Paths = Annotated[tuple[str, ...], BeforeValidator(_as_texts)]


class EventSettings(Section):
    """`[events]`."""

    path: Paths = ()
    user: str
    item: str
    time: Annotated[Names, Field(min_length=1)]
    basket: str | Literal[False] | None = None
    order: str | None = None
    context: Names = ()
    id: str | None = None
    quantity: str | None = None
    type: str | None = None
    weights: dict[str, PositiveFloat] = Field(default_factory=dict)
    passed_over: str | None = None
    bad_outcome: str | None = None
    time_format: str | None = None
    encoding: str = "utf-8"
    timezone: str = "UTC"


class UserSettings(Section):
    """`[users]`. Without `path`, the attributes are columns of the log."""

    path: Paths = ()
    id: str | None = None
    attributes: Names = ()
    numbers: Names = ()  # attributes whose whole numbers are amounts, and so fall into bands
    encoding: str | None = None


class ItemSettings(UserSettings):
    """`[items]`."""

    available: str | None = None
    name: str | None = None

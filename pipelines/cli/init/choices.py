"""One proposed setting, and the wording that proposals share."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np


@dataclass
class Choice:
    """A proposed setting. One without a value is a question to the user."""

    key: str
    value: object
    columns: Sequence[str] = ()  # whose values show whether it is right
    others: Sequence[str] = ()  # columns that might serve as well
    remark: str = ""
    left_out: np.ndarray | None = None  # the sample's rows that it keeps from being learned, or listed
    entry: str = ""  # its key within the setting, where that is a table
    doubt: str = ""  # why the user should check it


def column_of(choices: Iterable[Choice], key: str) -> str:
    """The first column that a setting names, or "" if it is not among the choices."""
    found = (choice for choice in choices if choice.key == key and choice.value and choice.columns)
    return next((choice.columns[0] for choice in found), "")


def rows_with(column: str, values: Iterable[str]) -> str:
    return f"rows whose {column!r} is {listing(values)}"


def listing(values: Iterable[str], most: int = 6, last: str = "or") -> str:
    """Values for a sentence.

    >>> listing("abc"), listing("abc", most=2)
    ("'a', 'b' or 'c'", "'a', 'b' or 1 more")
    """
    shown = [repr(value[:60]) for value in values]
    if len(shown) > most:
        shown[most:] = [f"{len(shown) - most:,} more"]
    return f" {last} ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))

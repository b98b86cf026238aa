"""Amounts fall into fixed bands, so that a price of 4.99 teaches the ranker about one of 5.25."""

import math
import re
from collections.abc import Collection
from functools import cache

from streamrec.records import SEPARATOR, token

_NUMBER = re.compile(r"-?\d{1,18}(?:([.,])\d+)?")
_AMOUNTS = {"price", "cost", "amount", "weight", "age", "income", "preis", "prix", "precio", "prezzo", "msrp"}
_LABELS = {"id", "code", "group", "band", "range", "class"}
_STEPS = (1, 1.5, 2, 3, 5, 7, 10)  # the edges of the bands within each power of ten


@cache
def _names_an_amount(attribute: str) -> bool:
    words = {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", attribute)}
    return bool(words & _AMOUNTS) and not words & _LABELS


def banded(text: str, numbers: Collection[str]) -> str:
    """The token that the ranker learns for an attribute's token: its band if it is an amount, or itself.

    `numbers` lists the attributes that hold amounts. If it is empty, a number is an amount where it has a
    decimal point or its attribute is named like one. The bands depend on no data, so they never shift.

    >>> banded(token("price", "4.99"), ()) == token("price", "3 to 5")
    True
    """
    attribute, _, value = text.partition(SEPARATOR)
    found = _NUMBER.fullmatch(value)
    if not found:
        return text
    has_decimal_point = found[1] == "."
    is_amount = attribute in numbers if numbers else has_decimal_point or _names_an_amount(attribute)
    if not is_amount:
        return text
    amount = float(value.replace(",", "."))
    if abs(amount) < 1e-9:
        return token(attribute, "0")
    decade = 10.0 ** math.floor(math.log10(abs(amount)))
    step = sum(abs(amount) / decade >= edge - 1e-9 for edge in _STEPS[1:-1])
    low, high = sorted(math.copysign(edge * decade, amount) for edge in _STEPS[step : step + 2])
    return token(attribute, f"{low:.12g} to {high:.12g}")

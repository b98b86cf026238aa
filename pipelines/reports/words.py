"""Numbers as the reports spell them. None gets an exponent, and a difference of two shares is in points."""

from collections.abc import Mapping

import numpy as np


def spell(value: float | None, form: str) -> str:
    """A figure in a format, or a dash if there is none."""
    return "–" if value is None else format(value, form)


def decimal(value: float, digits: int = 6) -> str:
    """A number to so many significant digits.

    >>> decimal(100.0, 2), decimal(0.000012), decimal(1234.5, 2)
    ('100', '0.000012', '1200')
    """
    return np.format_float_positional(value + 0.0, digits, fractional=False, trim="-")


def counted(count: float, noun: str) -> str:
    """A count with its noun.

    >>> counted(1, "day"), counted(0.5, "day"), counted(12000, "list")
    ('1 day', '0.5 days', '12,000 lists')
    """
    number = f"{int(count):,}" if count == int(count) else decimal(count)
    return f"{number} {noun}" if count == 1 else f"{number} {noun}s"


def in_largest_unit(length: float, units: Mapping[str, float]) -> str | None:
    """A length of time in the first of some units of which it has two, if there is one.

    >>> in_largest_unit(45, {"month": 30, "week": 7}), in_largest_unit(13, {"month": 30, "week": 7})
    ('6 weeks', None)
    """
    for unit, size in units.items():
        if length >= 2 * size:
            return counted(round(length / size), unit)
    return None


def points(difference: float) -> str:
    """The difference of two shares.

    >>> points(0.012), points(-1)
    ('+1.2 points', '-100.0 points')
    """
    return f"{100 * difference:+.1f} points"


def interval(gap: Mapping[str, float], form: str) -> str:
    """The two ends of a difference between figures that have the format `form`.

    >>> interval({"low": -0.012, "high": 0.3}, ".1%"), interval({"low": 1, "high": 2000}, ",.2f")
    ('-1.2 to +30.0 points', '+1.00 to +2,000.00')
    """
    if form.endswith("%"):
        return f"{100 * gap['low']:+{form[:-1]}f} to {100 * gap['high']:+{form[:-1]}f} points"
    return f"{gap['low']:+{form}} to {gap['high']:+{form}}"

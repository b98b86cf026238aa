"""Looking up columns' names and values in `assets/vocabulary.toml`."""

import re
import tomllib
import unicodedata
from collections.abc import Iterable
from functools import cache, lru_cache
from importlib.resources import files

_KNOWN = tomllib.loads((files(__package__) / "assets" / "vocabulary.toml").read_text(encoding="utf-8"))
_LONGEST = 200  # characters of a text that are looked at


@lru_cache(maxsize=2**16)
def words(text: str) -> tuple[str, ...]:
    """The words in a name or a value, without case and accents.

    >>> words("CustomerID"), words("Quantité (2)")
    (('customer', 'id'), ('quantite', '2'))
    """
    return tuple(re.findall(r"[^\W_]+", _plain(re.sub("(?<=[a-z])(?=[A-Z])", " ", text[:_LONGEST]))))


def mentions(text: str, *topics: str) -> set[str]:
    """The words of a text that are listed under any of the topics. Its words run together are one more."""
    return _among(text, " ".join(_KNOWN["words"][topic] for topic in topics))


def rank(column: str, role: str) -> float | None:
    """From 0 to 1, how far down the role's names a column's is. That of `a.b` may be `b`."""
    known = _names(role)
    spellings = ("".join(words(column)), "".join(words(column.rpartition(".")[2])))
    return next((known.index(each) / len(known) for each in spellings if each in known), None)


def hints(column: str, role: str) -> bool:
    """Whether a column's name speaks of the role, and not just of something about it."""
    found = mentions(column, role).intersection(words(column)) if role in _KNOWN["words"] else set()
    return bool(found) and mentions(column, "descriptive") <= found


def usual_voids(statuses: Iterable[str]) -> list[str]:
    """The usual statuses of orders that came to nothing, in the languages of these."""
    seen = list(statuses)
    spoken = [each for each in _KNOWN["usual"].values() if any(_among(one, each["seen"]) for one in seen)]
    return [status for each in spoken for status in each["void"]]


def zone_called(text: str) -> str | None:
    """The time zone that goes by another name, such as "Eastern Time (US & Canada)"."""
    return next((zone for zone, names in _KNOWN["zones"].items() if _among(text, names)), None)


def _among(text: str, terms: str) -> set[str]:
    return set(filter(_pattern(terms).fullmatch, (*words(text), "".join(words(text)))))


@cache
def _pattern(terms: str) -> re.Pattern[str]:
    return re.compile("|".join(_plain(terms).replace("*", ".*").split()))


@cache
def _names(role: str) -> list[str]:
    return _plain(_KNOWN["names"][role]).split()


def _plain(text: str) -> str:
    letters = unicodedata.normalize("NFKD", text.casefold().replace("ł", "l").replace("ı", "i"))
    return "".join(letter for letter in letters if not unicodedata.combining(letter))

"""Looking up columns' names and values in `assets/vocabulary.toml`."""

import re
import tomllib
import unicodedata
from collections.abc import Iterable
from functools import cache, lru_cache
from importlib.resources import files

_KNOWN = tomllib.loads((files(__package__) / "assets" / "vocabulary.toml").read_text(encoding="utf-8"))
_DECLARED_TYPE = re.compile(":(token|float)$")  # as in RecBole's headers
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


def says_only(text: str, topic: str, *fillers: str) -> bool:
    """Whether a text mentions a topic, and has no words but that topic's and the fillers'.

    >>> says_only("Is published?", "on_sale", "of_products"), says_only("active_ingredient", "on_sale")
    (True, False)
    """
    found = mentions(text, topic)
    return _run_together(text) in found or (
        bool(found) and mentions(text, topic, *fillers) >= set(words(text))
    )


def rank(column: str, role: str) -> float | None:
    """From 0 to 1, how far down the role's names a column's is. That of `a.b` or `a/b` may be `b`."""
    known = _names(role)
    column = _DECLARED_TYPE.sub("", column)
    spellings = (_run_together(column), _run_together(re.split("[./]", column)[-1]))
    return next((known.index(each) / len(known) for each in spellings if each in known), None)


def is_named(column: str, *roles: str) -> bool:
    """Whether a column goes by a name of one of the roles."""
    return any(rank(column, role) is not None for role in roles)


def hints(column: str, role: str) -> bool:
    """Whether a column's name speaks of the role, and not just of something about it."""
    found = mentions(column, role).intersection(words(column)) if role in _KNOWN["words"] else set()
    return bool(found) and mentions(column, "descriptive") <= found


def names_an_id(column: str, role: str) -> bool:
    """Whether a name is no more than a word for the role and one for an id, as `member_no` is."""
    return _run_together(column) in _id_names(role)


def lacks_companion(column: str, header: Iterable[str]) -> bool:
    """Whether a column's name means something only beside another, which the table does not have."""
    companion = _KNOWN["only_beside"].get(_run_together(column))
    return companion is not None and companion not in map(_run_together, header)


def off_sale_code(column: str) -> str | None:
    """The number that marks an item as off sale in a column of this name, where that is not 0."""
    return _KNOWN["off_sale_codes"].get(_run_together(column))


def usual_voids(table: str, statuses: Iterable[str]) -> list[str]:
    """The usual statuses that rule a row out, in the languages of these. `table` is the vocabulary's."""
    seen = list(statuses)
    fitting = [each for each in _KNOWN[table].values() if any(_among(one, each["seen"]) for one in seen)]
    return [status for each in fitting for status in each["void"]]


def zone_called(text: str) -> str | None:
    """The time zone that goes by another name, such as "Eastern Time (US & Canada)"."""
    return next((zone for zone, names in _KNOWN["zones"].items() if _among(text, names)), None)


def _run_together(text: str) -> str:
    return "".join(words(text))


def _among(text: str, terms: str) -> set[str]:
    return set(filter(_pattern(terms).fullmatch, (*words(text), _run_together(text))))


@cache
def _pattern(terms: str) -> re.Pattern[str]:
    return re.compile("|".join(_plain(terms).replace("*", ".*").split()))


@cache
def _id_names(role: str) -> set[str]:
    def listed(topic: str) -> set[str]:
        return set(_plain(_KNOWN["words"][topic]).replace("*", "").split())

    identifiers = listed("identifier")
    own = listed(role) - identifiers - listed("visit")
    return {name for word in own for mark in identifiers for name in (word + mark, mark + word)}


@cache
def _names(role: str) -> list[str]:
    return _plain(_KNOWN["names"][role]).split()


def _plain(text: str) -> str:
    letters = unicodedata.normalize("NFKD", text.casefold().replace("ł", "l").replace("ı", "i"))
    return "".join(letter for letter in letters if not unicodedata.combining(letter))

"""User ids that stand for all guests, and what else a log settles about how it is written."""

from collections import Counter
from collections.abc import Mapping

import pyarrow as pa
from pydantic import BaseModel

from streamrec.rows.values import lengths
from streamrec.settings.inputs import EventSettings

INPUTS = "inputs"  # the part of a commit whose state holds the `Conventions`
ZERO = "user 0"  # in the evidence, like the other digits

_WORDS = ("guest", "anonymous", "null", "none", "nan", "n/a", "-1", "00000000-0000-0000-0000-000000000000")
_USUAL = (*{spell(word): 0 for word in _WORDS for spell in (str.lower, str.upper, str.title)}, "NaN")
NO_VISITORS = (*_USUAL, "undefined", "unknown", "Unknown", "UNKNOWN", "0" * 32)
_LEAST_BASKETS = 5  # of user 0, and rows of others, before anything is settled
_LEAST_SHARE = 0.01  # of the rows, that guests have
_BUSIER = 3  # times the baskets of each of the users 1 to 9


class Conventions(BaseModel):
    """What a log's earlier rows have settled. None is not settled yet."""

    day_first: bool | None = None  # as the latest file that could tell had it
    zero_is_guest: bool | None = None


def stand_ins(names: EventSettings, zero_is_guest: bool | None) -> tuple[str, ...]:
    """The user ids that count as an empty cell. By default there are none where that would reject the row."""
    if names.guests is not None:
        return names.guests
    if not (names.basket or names.visitor):
        return ()
    return (*_USUAL, "0") if zero_is_guest else _USUAL


def visitor_stand_ins(names: EventSettings) -> tuple[str, ...]:
    """The visitors' ids that are nobody's."""
    return (*NO_VISITORS, *(names.guests or ()))


def zero_evidence(users: pa.Array, visits: pa.Array, names: EventSettings) -> Counter[str]:
    """The counts that `is_stand_in` needs. `visits` tells a user's baskets apart."""
    if names.guests is not None or not (names.basket or names.visitor):
        return Counter()
    evidence, short = Counter(rows=len(users)), lengths(users) == 1
    if short.any():
        rows = pa.table({"user": users, "visit": visits}).filter(short).group_by("user", use_threads=False)
        for row in rows.aggregate([("visit", "count_distinct"), ([], "count_all")]).to_pylist():
            if row["user"].isdigit():
                evidence[f"user {row['user']}"] = row["visit_count_distinct"]
                if row["user"] == "0":
                    evidence["rows of 0"] += row["count_all"]
    return evidence


def is_stand_in(evidence: Mapping[str, int]) -> bool | None:
    """Whether user 0 is all guests. Where users are numbered from 0, the next few are about as busy.

    >>> evidence = {"rows": 500, "rows of 0": 90, "user 0": 30}
    >>> is_stand_in(evidence), is_stand_in(evidence | {"user 2": 25}), is_stand_in({"rows": 500})
    (True, False, None)
    """
    counts = Counter(evidence)
    if min(counts[ZERO], counts["rows"] - counts["rows of 0"]) < _LEAST_BASKETS:
        return None
    busiest = max(counts[f"user {digit}"] for digit in range(1, 10))
    return counts[ZERO] > _BUSIER * busiest and counts["rows of 0"] >= _LEAST_SHARE * counts["rows"]

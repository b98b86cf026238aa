"""Whether a column's values behave as those of its role do.

A name only makes a column a candidate. Each check gives the reason why the column cannot have the role, as
the rest of a sentence that starts with its name, or "" if the sample shows none.
"""

import numpy as np
import pyarrow.compute as pc

from streamrec.pipelines.cli.init.samples import NAMED, PAIRS_A_VALUE, Sample, count_distinct
from streamrec.pipelines.cli.init.vocabulary import is_named, mentions

ENOUGH_ROWS = 30  # a smaller sample proves nothing
GUEST_IDS = r"(?i)^(0|0\.0|-1|-|null|none|nan|n/?a|undefined|unknown|guest|anonymous|[0-]{36})$"
JSON = r"""^(\{\s*["']|\[\s*[{\]])"""

_IP_ADDRESS = r"(?i)^((\d{1,3}|x+)(\.(\d{1,3}|x+)){3}|[0-9a-f]{0,4}(:[0-9a-f]{0,4}){2,7})$"
_HOLDS_ADDRESSES = "holds IP addresses, which strangers share"
_FEWEST_IDS = 5  # in a column whose name does not say that it holds ids
# The share of the rows whose item some other user took too. A name from the vocabulary needs less proof.
_LEAST_RECURRING, _LEAST_RECURRING_IF_HINTED = 0.01, 0.1
_MOST_ACCOUNTS = 3  # of a family's browser
_MOST_TILLS = 10
_ENOUGH_REPEATS = 20  # of items, to tell that a column has one value for each


def people(log: Sample, name: str) -> np.ndarray:
    """A code for each user in a column, with -1 for an empty cell and for a stand-in such as `guest`."""
    guests = pc.match_substring_regex(log.texts[name], GUEST_IDS).fill_null(False)
    return np.where(guests.to_numpy(zero_copy_only=False), -1, log.codes(name))


def user_fault(log: Sample, name: str, order: str, most_users: int) -> str:
    """A user comes back, is no address or counter, and is the only one of an `order`, if that is known.

    `most_users` is the greatest number of values in any column that might be the user.
    """
    if log.share(name, _IP_ADDRESS) > 0.5:
        return _HOLDS_ADDRESSES
    if fault := _id_fault(log, name, "user"):
        return fault
    users = people(log, name)
    known, count = np.count_nonzero(users >= 0), count_distinct(users)
    if known < ENOUGH_ROWS:
        return ""
    if count < _FEWEST_IDS and known > 0.9 * log.rows and most_users >= _FEWEST_IDS * count:
        return f"has too few different values ({count}), as a shop's staff has"
    if order and not _determines(log.codes(order), users):
        return f"has several values within one {order!r}"
    if log.fit(name, "user") >= NAMED or is_named(name, "visitor", "stand_in"):
        return ""
    if count == known:
        return "has another value in every row"
    if _is_counter(log, name):
        return "seems to count something, since its smallest numbers are the commonest"
    return ""


def item_fault(log: Sample, name: str, user: str) -> str:
    """An item recurs across users, which an order's or a line's number does not."""
    if fault := _id_fault(log, name, "item"):
        return fault
    if not user:
        return ""
    if numbers_lines(log, name, user):
        return "numbers the lines of each order"
    items, users = log.codes(name), people(log, user)
    known = (items >= 0) & (users >= 0)
    if known.sum() < ENOUGH_ROWS or count_distinct(users[known]) < _FEWEST_IDS:
        return ""
    recurring = _partners(items[known], users[known]) > 1
    least = _LEAST_RECURRING if log.fit(name, "item") >= NAMED else _LEAST_RECURRING_IF_HINTED
    if recurring.mean() < least:
        return "hardly ever has one value for two users, so it seems to number orders or their lines"
    return ""


def visitor_fault(log: Sample, name: str, user: str) -> str:
    """A visitor has few accounts, and is not much busier than one. A shop's till fails either."""
    if log.share(name, _IP_ADDRESS) > 0.5:
        return _HOLDS_ADDRESSES
    visitors, users = people(log, name), people(log, user)
    both = (visitors >= 0) & (users >= 0)
    if both.any() and (_partners(visitors[both], users[both]) > _MOST_ACCOUNTS).mean() > 0.5:
        return "is shared by many accounts, as a shop's till is"
    is_device = not is_named(name, "visitor")  # a browser's cookie is no till, however busy
    few = (users >= 0).any() and 0 < count_distinct(visitors) <= _MOST_TILLS
    if few and is_device and _rows_each(visitors) > _MOST_ACCOUNTS * _rows_each(users):
        return "has a few values that are far busier than a customer, as a shop's tills are"
    return ""


def basket_fault(log: Sample, name: str, user: str, time: str) -> str:
    """An order has one user. Where each user's orders are numbered from one, each still has one time."""
    baskets, users = log.codes(name), people(log, user)
    if log.fit(name, "basket") < NAMED and mentions(name, "line"):
        return "numbers lines"
    if log.distinct(name) > 1 and _determines(baskets, users):
        return ""
    if log.fit(name, "basket") < NAMED or log.filled(name) <= 0.5:
        return "has one value for several users"
    if count_distinct(baskets, users, log.codes(time)) > 1.5 * count_distinct(baskets, users):
        return "has one value for several users, and for several times"
    return ""


def describes_items(log: Sample, name: str, item: str, user: str) -> bool | None:
    """Whether a column has one value for each item, whoever takes it. None if too few items recur to tell."""
    values, users = log.codes(name), people(log, user)
    items = np.where(values >= 0, log.codes(item), -1)
    repeats = count_distinct(items, users) - count_distinct(items)
    changes = count_distinct(items, values) - count_distinct(items)
    if changes > 0.1 * count_distinct(items):
        return False
    return None if repeats < _ENOUGH_REPEATS else changes <= 0.1 * repeats


def numbers_lines(log: Sample, name: str, user: str) -> bool:
    """Whether a column counts each order's lines, so that it starts again wherever the user changes."""
    numbers, users = log.all_numbers(name), log.codes(user)
    firsts = numbers[1:][users[1:] != users[:-1]]
    if len(firsts) < _FEWEST_IDS or log.distinct(name) < 2 or not np.isfinite(numbers).all():
        return False
    steps = np.diff(numbers)[numbers[1:] != numbers.min()]
    starts_again = np.mean(firsts == numbers.min()) > 0.95
    rises_evenly = len(steps) > 0 and np.mean(steps == np.median(steps)) > 0.8
    return bool(starts_again and rises_evenly)


def disagree(log: Sample, name: str, other: str, slack: float | None = None) -> bool:
    """Whether two columns of ids tell different things apart.

    With `slack`, one may be finer than the other, as variants are than products, and their pairs may be so
    many times the values of the finer.
    """
    first, second = people(log, name), people(log, other)
    both = (first >= 0) & (second >= 0)
    if both.sum() < ENOUGH_ROWS:
        return False
    sizes = count_distinct(first[both]), count_distinct(second[both])
    most_pairs = PAIRS_A_VALUE * min(sizes) if slack is None else slack * max(sizes)
    return count_distinct(first, second) > most_pairs


def _id_fault(log: Sample, name: str, role: str) -> str:
    if not log.has(name).any():
        return "is empty"
    if log.share(name, JSON) > 0.5:
        return "holds JSON in a cell"
    few = log.distinct(name) < _FEWEST_IDS and log.has(name).sum() >= ENOUGH_ROWS
    if few and log.fit(name, role) < NAMED and not is_named(name, "visitor", "stand_in", "item_name", "key"):
        return f"has too few different values ({log.distinct(name)})"
    return ""


def _is_counter(log: Sample, name: str) -> bool:
    """Whether a column holds whole numbers that start at 0 or 1, and get rarer as they rise."""
    numbers = log.all_numbers(name)[log.has(name)]
    if not np.isfinite(numbers).all() or (numbers % 1).any() or numbers.min() not in (0, 1):
        return False
    return bool(np.median(numbers) < 0.4 * numbers.max() or numbers.max() < _FEWEST_IDS)


def _partners(codes: np.ndarray, others: np.ndarray) -> np.ndarray:
    """For each row, with how many different `others` its code occurs."""
    pairs = np.unique(np.stack([codes, others]), axis=1)
    return np.bincount(pairs[0])[codes]


def _determines(codes: np.ndarray, others: np.ndarray) -> bool:
    return count_distinct(codes, others) <= PAIRS_A_VALUE * count_distinct(np.where(others >= 0, codes, -1))


def _rows_each(codes: np.ndarray) -> float:
    return np.count_nonzero(codes >= 0) / count_distinct(codes)

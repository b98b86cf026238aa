"""Which column of a log holds what."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from streamrec.errors import InputError
from streamrec.pipelines.cli.init.samples import Choice, Sample
from streamrec.pipelines.cli.init.times import propose_time
from streamrec.pipelines.cli.init.types import propose_types
from streamrec.pipelines.cli.init.vocabulary import mentions, rank, words
from streamrec.rows.columns import locate, require
from streamrec.rows.values import as_numbers

_POSITIVE = r"^\+?[0.,]*[1-9][\d.,]*$"
_GUEST = r"(?i)^(0|0\.0|-1|-|null|none|nan|n/?a|undefined|unknown|guest|anonymous)$"


def propose_events(log: Sample, given: Mapping[str, str]) -> list[Choice]:
    """The `[events]` settings that name columns. `given` holds those that the user has named."""
    require(list(log.columns), {name: f"--{key}" for key, name in given.items()}, log.name)
    named = {
        key: [list(log.columns)[locate(list(log.columns), [name], log.name)[name]]]
        for key, name in given.items()
    }
    log.used.update(name for names in named.values() for name in names)
    users = _users(log, named.get("user")) or _missing(log, "user", "who chose")
    items = log.choose("item", named.get("item") or item_columns(log))
    items = items or _missing(log, "item", "what was chosen")
    user, item = users[0].columns[0], items[0].columns[0]
    items[0].remark = _rounded(log, item)
    choices = users + items + propose_time(log, named.get("time"), _join_hint(log))
    choices += log.choose(
        "id", [name for name in log.named("event_id") if _tells_rows_apart(log, name, item)]
    )
    types, baskets = propose_types(log, item), _basket(log, user)
    quantity = _quantity(log, bool(types))
    basket = next((choice.columns[0] for choice in baskets if choice.key == "basket" and choice.columns), "")
    users[0].remark = _rounded(log, user)
    choices += quantity + types + baskets + _amount(log, basket, bool(quantity))
    return choices + _guests(log, user, bool(basket) or len(users) > 1)


def room_for_gaps(log: Sample, choices: Sequence[Choice]) -> list[Choice]:
    """Room for the rows that will be rejected, if they are so many that `fit` might fail."""
    columns = {choice.key: choice.columns[0] for choice in choices if choice.columns}
    gaps = {key: ~log.has(columns[key]) for key in ("user", "item", "time")}
    for key in {"visitor", "basket"} & columns.keys():
        gaps["user"] &= ~log.has(columns[key])
    rejected = np.any(list(gaps.values()), axis=0)
    for choice in choices:
        if choice.left_out is not None:
            rejected &= ~choice.left_out
    worst = columns[max(gaps, key=lambda key: (gaps[key] & rejected).sum())]
    remark = f"check it: {rejected.mean():.0%} of the rows will be rejected, most for an empty {worst!r}"
    return [Choice("max_rejected", 0.99, remark=remark)] if rejected.mean() > 0.4 else []


def item_columns(log: Sample) -> list[str]:
    """The candidates. Shops also say "item" for an order's line, so a column that numbers lines gives way."""
    known, hinted = log.named("item"), log.named("item", hinted=True)
    if log.holder:
        found = dict.fromkeys([*known, *log.named("key"), *log.named("item_name"), *hinted])
        return [name for name in found if name.startswith(f"{log.holder}.")]
    repeating = any(log.distinct(name) < 0.9 * log.filled(name) * log.rows for name in known)

    def numbers_lines(name: str) -> bool:
        numbers = log.numbers(name)
        counting = (numbers == 1) | (numbers == np.roll(numbers, 1) + 1)
        return repeating and (log.distinct(name) == log.rows or bool(counting.all()))

    found = dict.fromkeys([*known, *log.named("item_name"), *hinted])
    return sorted(found, key=lambda name: bool(mentions(name, "line")) and numbers_lines(name))


def basket_columns(log: Sample) -> list[str]:
    """The candidates. Shopify calls an order's number its Name."""
    lines = any(words(name)[:1] in [("lineitem",), ("line",)] for name in log.columns)
    orders = [name for name in log.unused() if words(name) == ("name",) and (lines or log.share(name, "^#"))]
    return orders + log.named("basket", hinted=True)


def _users(log: Sample, given: list[str] | None) -> list[Choice]:
    """The user, and the column that stands in for one who is not logged in."""
    candidates = given or log.named("user", hinted=True)
    visitors = log.named("visitor")
    if not given and candidates and candidates[0] in visitors + log.named("stand_in"):
        accounts = [name for name in log.named("user") if name not in visitors + log.named("stand_in")]
        candidates = list(dict.fromkeys(accounts + candidates))
    if not (choices := log.choose("user", candidates)):
        return []
    unknown = ~log.has(candidates[0]) | log.among(candidates[0], _stand_ins(log, candidates[0]))
    fillers = [name for name in log.named("stand_in") if log.has(name)[unknown].any()]
    others = log.named("visitor") * (candidates[0] not in visitors) + fillers
    choices[0].others = [name for name in choices[0].others if name not in others[:1]]
    return choices + log.choose("visitor", others)


def _rounded(log: Sample, name: str) -> str:
    if not log.share(name, r"^\d[.,]\d{1,5}E\+\d\d$"):
        return ""
    return "check it: a spreadsheet has rounded ids to the form 4.00638E+12; export them again as text"


def _stand_ins(log: Sample, user: str) -> list[str]:
    """The ids such as 0 or guest, if they have far more rows than a person has."""
    if log.share(user, _GUEST) < max(0.02, 5 / log.distinct(user)):
        return []
    return [text for text in log.examples(user, log.rows) if re.match(_GUEST, text)]


def _guests(log: Sample, user: str, learned: bool) -> list[Choice]:
    """Without a basket or a visitor, nothing says which of the guests' rows belong together."""
    if not (found := _stand_ins(log, user)):
        return []
    remark = (
        f"check it: {log.share(user, _GUEST):.0%} of the rows have a user such as {found[0]!r}, who seems "
    )
    fate = "are learned as guests'" if learned else "will be rejected, since no column names their baskets"
    room = [Choice("max_rejected", 0.99)] * (not learned and log.share(user, _GUEST) > 0.4)
    return [Choice("guests", found, remark=f"{remark}to stand for all guests; they {fate}"), *room]


def _quantity(log: Sample, typed: bool) -> list[Choice]:
    """A column that would reject or skip most rows, such as the quantity refunded, is not the one."""
    full = [name for name in log.named("quantity", hinted=True) if typed or log.filled(name) > 0.6]
    usable = [
        name for name in full if log.share(name, _POSITIVE) > (0.8 if mentions(name, "taken_back") else 0.2)
    ]
    choices = log.choose("quantity", usable)
    for choice in choices:
        choice.left_out = as_numbers(log.columns[usable[0]]).fill_null(1).to_numpy() <= 0
        choice.remark = f"rows whose {usable[0]!r} is zero or less; less takes a purchase back"
    return choices


def _amount(log: Sample, basket: str, counted: bool) -> list[Choice]:
    """A line's money. An order's total will not do, nor the price of one unit among several."""

    def of_orders(name: str) -> bool:
        lines = log.has(name).sum() if log.holder or log.unnested else log.rows
        several = bool(basket) and log.distinct(basket) < lines
        return several and log.distinct(basket, name) <= log.distinct(basket) and not mentions(name, "line")

    totals = [name for name in log.named("amount") if log.is_numeric(name) and not of_orders(name)]
    prices = [name for name in log.named("price") if log.is_numeric(name) and not counted]
    return log.choose("amount", totals) or [Choice("amount", name, [name]) for name in prices[:1]]


def _tells_rows_apart(log: Sample, name: str, item: str) -> bool:
    """An id that an event's items share would make duplicates of all but one."""
    listed = (log.unnested and not mentions(name, "line")) or (
        log.holder and not name.startswith(f"{log.holder}.")
    )
    return not listed and log.distinct(name) >= max(0.95 * log.rows, log.distinct(name, item))


def _join_hint(log: Sample) -> str:
    if not any(rank(name, "basket") is not None or words(name) == ("id",) for name in log.columns):
        return ""
    return " If orders and their lines are two tables, pass the other with --join FILE."


def _missing(log: Sample, key: str, meaning: str) -> list[Choice]:
    raise InputError(
        f"Cannot tell which column of {log.name} says {meaning}; it has {log.listed}. "
        f"Name it with --{key} COLUMN.{_join_hint(log)} "
        "If the file has no header, name its columns with --columns A,B,C."
    )


def _basket(log: Sample, user: str) -> list[Choice]:
    candidates = basket_columns(log)
    if baskets := [name for name in candidates if log.determines(name, user)]:
        return log.choose("basket", baskets)
    for name in log.named("order"):
        if log.is_numeric(name) and log.distinct(user, name) >= 0.99 * log.rows:
            return [
                *log.choose("order", [name]),
                Choice("basket", False, remark="each row is a choice of its own"),
            ]
    # Each user's baskets may be numbered from one.
    return log.choose("basket", [name for name in log.named("basket") if log.filled(name) > 0.5])

"""Which columns of a log give a line's quantity and its money."""

from collections.abc import Sequence

import numpy as np

from streamrec.pipelines.cli.init.choices import Choice
from streamrec.pipelines.cli.init.samples import Sample, count_distinct
from streamrec.pipelines.cli.init.vocabulary import is_named, mentions

_USUAL_UNITS = 3  # the median quantity is at most this, and the median of money is more
_LEAST_FILLED = 0.6  # in a log without types, an empty quantity rejects its row
# The share of the quantities that is above zero. A name that speaks of refunds needs more proof.
_LEAST_POSITIVE, _LEAST_POSITIVE_IF_DOUBTFUL = 0.2, 0.8


def propose_quantity(log: Sample, typed: bool) -> list[Choice]:
    """A column that would reject or skip most rows, such as the quantity refunded, is not the one."""

    def is_usable(name: str) -> bool:
        positive = float(np.mean(log.numbers(name) > 0))
        least = _LEAST_POSITIVE_IF_DOUBTFUL if mentions(name, "taken_back") else _LEAST_POSITIVE
        return (typed or log.filled(name) > _LEAST_FILLED) and positive > least

    candidates = log.named("quantity", hinted=True)
    if log.named("price"):
        candidates += [name for name in log.named("maybe_a_quantity") if _counts_units(log, name)]
    choices = log.choose("quantity", [name for name in candidates if log.has(name).any() and is_usable(name)])
    for choice in choices:
        choice.left_out = log.all_numbers(choice.columns[0]) <= 0
        choice.remark = f"rows whose {choice.value!r} is zero or less; less takes a purchase back"
    return choices


def propose_amount(log: Sample, item: str, quantity: str, orders: Sequence[str]) -> list[Choice]:
    """A line's money: its total, or else the price of a unit times the quantity.

    The columns `orders` together tell one order from the next.
    """
    numeric = filter(log.is_numeric, dict.fromkeys(log.named("amount") + log.named("price")))
    candidates = [name for name in numeric if is_named(name, "price") or not _is_of_orders(log, name, orders)]
    if totals := [name for name in candidates if not quantity or not _is_of_units(log, name, item, quantity)]:
        # A price may be an attribute of the items too, so it is not marked as used.
        if not is_named(totals[0], "price"):
            log.used.add(totals[0])
        return [Choice("amount", totals[0], totals[:1], totals[1:4])]
    if not candidates:
        return []
    remark = "a row's money: the price of a unit, times the quantity"
    return [Choice("amount", f"{candidates[0]} * {quantity}", candidates[:1], remark=remark)]


def _counts_units(log: Sample, name: str) -> bool:
    numbers = log.numbers(name)
    return bool(len(numbers) and (numbers % 1 == 0).all() and np.median(numbers) <= _USUAL_UNITS)


def _is_of_orders(log: Sample, name: str, orders: Sequence[str]) -> bool:
    """Whether a column gives the total of a whole order, on each of its lines or on the first."""
    lines = log.has(name).sum() if log.holder or log.unnested else log.rows
    count = log.distinct(*orders)
    return count < lines and log.distinct(*orders, name) <= count and not mentions(name, "line")


def _is_of_units(log: Sample, name: str, item: str, quantity: str) -> bool:
    """Whether a column holds the price of one unit, which stays the same when more units are bought.

    The same is true of a line's total divided by the quantity. If neither shows, the name decides.
    """
    money, units = np.abs(log.all_numbers(name)), np.abs(log.all_numbers(quantity))
    known = (money > 0) & (units > 0)
    if not known.any():
        return is_named(name, "price")

    def prices_of_items(prices: np.ndarray) -> int:
        return count_distinct(log.codes(item)[known], np.unique(prices.round(2), return_inverse=True)[1])

    as_it_is, divided = prices_of_items(money[known]), prices_of_items(money[known] / units[known])
    if min(as_it_is, divided) > 0.95 * max(as_it_is, divided):
        return is_named(name, "price")
    return as_it_is < divided

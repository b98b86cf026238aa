"""The rules of a list that are the same for every user: `where`, `boost`, `max_per`, `variety` and `pin`.

The ranker scores products, and a list shows items. A product is one item, or several variants.

The allowed items are searched in segments: one for each step of the `boosts`, and then all of them.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from streamrec.features.items import Stock
from streamrec.features.tables.arena import LENGTH, START, Tables
from streamrec.jit.compiler import inline, no_alloc_kernel
from streamrec.jit.intrinsics import i64
from streamrec.jit.structs import Struct
from streamrec.search.filters import ColumnTest, ConditionTable, matches
from streamrec.search.variety import Variety

_WHERE, _FIRST_BOOST = 0, 1  # groups of `Rules.tests`


class KernelBoost(Struct):
    """A `ScoreBoost`, less its tests."""

    amount: float
    power: float
    logs: np.ndarray  # float64 an item, as `ItemColumns.logs` gives them. Empty if it goes by no column
    median: float  # stands for a missing logarithm
    buried: float


class Segment(NamedTuple):
    """A part of the allowed items that is searched on its own."""

    tests: Sequence[ColumnTest]  # that they all pass
    unless: Sequence[ColumnTest]  # of which each fails one, if there are any


class Rules(Struct):
    """For kernels: the rules, and what they need of the catalogue."""

    stock: Stock
    variants: Tables  # table `product` holds its variants, if it has any
    has_variants: bool
    # Ties between variants break by their sales, and all other ties by id.
    sales: np.ndarray  # int64 an item
    id_ends: np.ndarray  # int64: an item's id is `id_bytes[id_ends[item]:id_ends[item + 1]]`
    id_bytes: np.ndarray  # uint8
    tests: ConditionTable  # a group for `where`, one for each boost, and one for each segment
    boosts: tuple[KernelBoost, ...]  # never empty, so that it always has one type
    boost_count: int
    passes: np.ndarray  # bool a segment: whether its items pass its tests, or else fail one
    # For each segment, the most that boosts add to one of its items that is in no earlier segment.
    ceilings: np.ndarray  # float64
    usual_ceiling: float  # the first of those, if no item had an unusually high value
    doubt: float  # what a candidate's boosts must leave to spare for it to be scored; -inf to score them all
    caps: np.ndarray  # int64 a column: the most items that may share a value, or 0. Empty without `max_per`
    variety: Variety
    pin_positions: np.ndarray  # int64, from 1 and ascending
    pin_bounds: np.ndarray  # int64: pin `k` shows the best of `pin_items[pin_bounds[k]:pin_bounds[k + 1]]`
    pin_items: np.ndarray  # int32


@dataclass(frozen=True, eq=False)
class RuleSet:
    """Rules for the catalogue as it stands. The search keeps its indexes for them while they live."""

    rules: Rules
    segments: Sequence[Segment]

    @property
    def where(self) -> Sequence[ColumnTest]:
        return self.segments[-1].tests


def ignoring_stock(rule_set: RuleSet) -> RuleSet:
    """The same rules, but for that unavailable items are allowed too."""
    stock = rule_set.rules.stock
    return replace(
        rule_set, rules=rule_set.rules._replace(stock=stock._replace(listed=np.ones_like(stock.listed)))
    )


@inline
def product_of(rules: Rules, item: int) -> int:
    """An item's product. To read that from memory takes 2% of a list's time, so only variants do."""
    return i64(rules.stock.product[item]) if rules.has_variants else i64(item)


@inline
def variant_count(rules: Rules, product: int) -> int:
    """How many items a product has."""
    if not rules.has_variants:
        return 1
    count = rules.variants.heads[product, LENGTH]
    if count == 0 and rules.stock.product[product] == product:
        return 1
    return count


@inline
def variant_at(rules: Rules, product: int, place: int) -> int:
    """One of a product's items. A product without variants is its own item."""
    if rules.has_variants and rules.variants.heads[product, LENGTH]:
        return i64(rules.variants.words[rules.variants.heads[product, START] + place])
    return product


@inline
def is_allowed(rules: Rules, item: int) -> bool:
    """Whether an item is available and meets `where`."""
    return rules.stock.listed[item] and matches(rules.tests, _WHERE, rules.stock, item)


@inline
def is_favoured(rules: Rules, item: int, segment: int) -> bool:
    """Whether an allowed item lies in a segment."""
    group = _FIRST_BOOST + rules.boost_count + segment
    return matches(rules.tests, group, rules.stock, item) == rules.passes[segment]


@inline
def _amount_of(boost: KernelBoost, item: int) -> float:
    if len(boost.logs) == 0:
        return boost.amount
    log = boost.logs[item]
    if log == -np.inf:
        return boost.amount + boost.buried
    return boost.amount + boost.power * (boost.median if np.isnan(log) else log)


@no_alloc_kernel
def boost_of(rules: Rules, item: int) -> float:
    """What the boosts add to an item's score."""
    total = 0.0
    for number in range(rules.boost_count):
        if matches(rules.tests, _FIRST_BOOST + number, rules.stock, item):
            total += _amount_of(rules.boosts[number], item)
    return total


@no_alloc_kernel
def wins_tie(rules: Rules, one: int, other: int) -> bool:
    """Whether one item goes before another with the same score."""
    product = rules.stock.product
    if product[one] != product[other]:
        one, other = i64(product[one]), i64(product[other])
    elif rules.sales[one] != rules.sales[other]:
        return rules.sales[one] > rules.sales[other]
    first = rules.id_bytes[rules.id_ends[one] : rules.id_ends[one + 1]]
    second = rules.id_bytes[rules.id_ends[other] : rules.id_ends[other + 1]]
    for place in range(min(len(first), len(second))):
        if first[place] != second[place]:
            return first[place] < second[place]
    return len(first) < len(second)

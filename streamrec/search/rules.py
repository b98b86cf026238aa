"""The rules of a list that are the same for every user: `where`, `boost`, `max_per` and `pin`.

The ranker scores products, and a list shows items. A product is one item, or several variants.

A boosted item may lie far down the ranking, where a search would never look. So the allowed items are
searched in segments: for each boost, strongest first, the items that it favours, and then all of them.
A boost under 1 favours the items that it does not match.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from streamrec.features.catalogue import Catalogue, Stock
from streamrec.features.tables.arena import LENGTH, START, Tables
from streamrec.jit.compiler import inline, no_alloc_kernel
from streamrec.jit.intrinsics import i64
from streamrec.jit.structs import Struct
from streamrec.ranking.scoring.query import NO_ITEMS
from streamrec.search.filters import ColumnTest, ConditionTable, matches, table_of_tests

_WHERE, _FIRST_BOOST = 0, 1  # groups of `Rules.tests`


class ScoreBoost(NamedTuple):
    """What the items that pass some tests gain in score."""

    tests: Sequence[ColumnTest]
    amount: float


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
    tests: ConditionTable  # a group for `where`, and then one for each boost
    boosts: np.ndarray  # float64: what each adds to a score, the strongest first
    # For each segment, the most that boosts add to one of its items that is in no earlier segment.
    ceilings: np.ndarray  # float64
    caps: np.ndarray  # int64 a column: the most items that may share a value, or 0. Empty without `max_per`
    pin_positions: np.ndarray  # int64, from 1 and ascending
    pin_bounds: np.ndarray  # int64: pin `k` shows the best of `pin_items[pin_bounds[k]:pin_bounds[k + 1]]`
    pin_items: np.ndarray  # int32


@dataclass(frozen=True, eq=False)
class RuleSet:
    """Rules for the catalogue as it stands. The search keeps its indexes for them while they live."""

    rules: Rules
    segments: Sequence[Segment]
    boosts: Sequence[ScoreBoost]  # in the order of their segments

    @property
    def where(self) -> Sequence[ColumnTest]:
        return self.segments[-1].tests


def make_rules(
    catalogue: Catalogue,
    where: Sequence[ColumnTest] = (),
    boosts: Sequence[ScoreBoost] = (),
    caps: Sequence[int] = (),
    pins: Sequence[tuple[int, np.ndarray]] = (),
) -> RuleSet:
    """A pin is a position, with the variants that may take it."""
    boosts = sorted(boosts, key=lambda boost: -abs(boost.amount))
    segments = []
    ceilings = [sum(max(boost.amount, 0.0) for boost in boosts)]
    for boost in boosts:
        if boost.amount > 0:
            segments.append(Segment([*where, *boost.tests], ()))
        else:
            segments.append(Segment(where, boost.tests))
        ceilings.append(ceilings[-1] - abs(boost.amount))
    segments.append(Segment(where, ()))
    rules = Rules(
        stock=catalogue.stock,
        variants=catalogue.variants.members.tables,
        has_variants=catalogue.variants.any,
        sales=catalogue.variants.sales,
        id_ends=catalogue.registry.ends,
        id_bytes=catalogue.registry.bytes,
        tests=table_of_tests([where, *(boost.tests for boost in boosts)]),
        boosts=np.array([boost.amount for boost in boosts], float),
        ceilings=np.array(ceilings, float),
        caps=np.array(caps, np.int64),
        pin_positions=np.array([position for position, _ in pins], np.int64),
        pin_bounds=np.cumsum([0, *(len(items) for _, items in pins)]),
        pin_items=np.concatenate([NO_ITEMS, *(items for _, items in pins)], dtype=np.int32),
    )
    return RuleSet(rules, segments, boosts)


def ignoring_stock(rule_set: RuleSet) -> RuleSet:
    """The same rules, but for that unavailable items are allowed too."""
    stock = rule_set.rules.stock
    return replace(
        rule_set, rules=rule_set.rules._replace(stock=stock._replace(listed=np.ones_like(stock.listed)))
    )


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
    if segment == len(rules.boosts):
        return True
    return matches(rules.tests, _FIRST_BOOST + segment, rules.stock, item) == (rules.boosts[segment] > 0)


@no_alloc_kernel
def boost_of(rules: Rules, item: int) -> float:
    """What the boosts add to an item's score."""
    total = 0.0
    for boost in range(len(rules.boosts)):
        if matches(rules.tests, _FIRST_BOOST + boost, rules.stock, item):
            total += rules.boosts[boost]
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

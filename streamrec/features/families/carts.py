"""What shares baskets with the items in the cart, and with their attribute values.

For items, this reads the co-visits' count WITH. For values it keeps pair counts of its own, between values of
one attribute, such as two categories.
"""

import numpy as np

from streamrec.features.families.batch import ItemBatch
from streamrec.features.families.covisits import NEAR_SHRINKAGE
from streamrec.features.families.declaration import Facts, Family, Needs, Signal
from streamrec.features.families.entries import MINUTE
from streamrec.features.families.popularity import SEASON, Trends, sales
from streamrec.features.families.user_counters import FIRST, entry_of
from streamrec.features.families.visit import VisitState
from streamrec.features.items import Items, value_at, value_words
from streamrec.features.tables.arena import LENGTH
from streamrec.features.tables.buckets import NEAR, WITH, count_at
from streamrec.features.tables.pair_counts import (
    Pairs,
    add_pair,
    add_totals,
    age,
    fetch_pair,
    find_pair,
    pair_count,
    ways_in,
    widen,
)
from streamrec.features.users import Users
from streamrec.jit.compiler import inline, no_alloc_kernel
from streamrec.jit.intrinsics import f32
from streamrec.jit.structs import Scalar, Struct

_CHANCE_SCALE = f32(500)
_COSINE_SCALE = f32(200)
_LIFT_SCALE = f32(2)
_COMPANY_SCALE = f32(2)
_OWN_SCALE = f32(8)
_SHRINKAGE = f32(20)  # added to a total of shared baskets, so that a rare item or value says little

_ALL_WAYS = 1 << 20  # the targets in all tables of values, shared between the values by their counts
_MOST_WAYS = 768  # the targets in one table
_MOST_PAIRED = 24  # of a basket's items, whose values are paired
MOST_VALUES = 128  # of a basket or a cart

# `explain` says that things go together only if they share 1.5 times the baskets that chance gives.
# The inputs VALUE_LIFT and PROVEN then reach:
_CLEAR_LIFT = 1.5
_CLEARLY_PROVEN = 1.0


def with_cart(facts: Facts) -> str:
    return f"often {facts.taken} together with {facts.cart}"


def _apart(facts: Facts) -> str:
    return f"seldom {facts.taken} together with {facts.cart}"


def _own_pair(facts: Facts) -> str:
    return f"{facts.taken} together with {facts.cart} before"


def company(facts: Facts) -> str:
    return f"how often it is {facts.taken} with other things"


def _value_with_cart(facts: Facts) -> str:
    if facts.inputs[SAME_VALUE]:
        return f"{facts.value} is in the cart already"
    if facts.inputs[VALUE_LIFT] >= _CLEAR_LIFT:
        return f"{facts.value} goes with {facts.cart}"
    return f"how well {facts.value} suits {facts.cart}"


def cautious_wording(facts: Facts) -> dict[str, str]:
    """Words to use in place of `with_cart`, unless the inputs of CART in `facts` bear that claim out."""
    if facts.inputs[PROVEN] >= _CLEARLY_PROVEN:
        return {}
    return {with_cart(facts): f"how well it suits {facts.cart}"}


CART = Family(Signal.FOLLOWERS, Needs.CART)
CART_SIZE = CART.input("items in the cart")
COMPANY = CART.input("company that it keeps", company)
CHANCE = CART.input("chance beside the cart's items", with_cart, initial_weight=0.2)
COSINE = CART.input("cosine with the cart's items", with_cart, initial_weight=0.3)
CLOSEST = CART.input("cosine with the closest of them", with_cart)
PROVEN = CART.input("shared baskets beyond chance", with_cart, initial_weight=0.2)
NEARBY = CART.input("cosine of nearby events", with_cart, initial_weight=0.1)
AVOIDED = CART.input("baskets short of chance", _apart, initial_weight=-0.3)

OWN_CARTS = Family(Signal.HISTORY, Needs.CART)
KNOWN_SHARE = OWN_CARTS.input("share of the cart that the user has had")
LAST_TOGETHER = OWN_CARTS.input("last taken with the cart's items", _own_pair, initial_weight=0.1)
FIRST_TOGETHER = OWN_CARTS.input("first taken with the cart's items", _own_pair)

CART_VALUES = Family(Signal.FOLLOWERS, Needs.CART)  # inputs of a value, not of an item
SAME_VALUE = CART_VALUES.input("is in the cart", _value_with_cart)
VALUE_COSINE = CART_VALUES.input("cosine with the cart's", _value_with_cart)
VALUE_LIFT = CART_VALUES.input("lift beside the cart's", _value_with_cart, initial_weight=0.1)


class CartScratch(Struct):
    values: np.ndarray  # int32: the first `value_count` are the cart's distinct values, by attribute
    matching_rows: np.ndarray  # int32: room for a list of rows of the value cache
    value_count = Scalar()
    draws = Scalar()  # the negatives that are drawn among the co-visits of the cart's items


def new_cart_scratch(values: int) -> CartScratch:
    return CartScratch(values=np.zeros(MOST_VALUES, np.int32), matching_rows=np.zeros(values, np.int32))


@inline
def list_values(catalogue: Items, basket: np.ndarray, out: np.ndarray) -> int:
    """Write the distinct values of some items to `out`, sorted by attribute. Returns how many fitted."""
    count = 0
    for item in basket[:_MOST_PAIRED]:
        for word in value_words(catalogue, item):
            value = np.int32(value_at(catalogue, word))
            is_listed = False
            for other in out[:count]:
                is_listed |= other == value
            if is_listed or count == len(out):
                continue
            place = count
            while place > 0 and catalogue.attribute[out[place - 1]] > catalogue.attribute[value]:
                out[place] = out[place - 1]
                place -= 1
            out[place] = value
            count += 1
    return count


@inline
def _run_length(catalogue: Items, values: np.ndarray) -> int:
    """How many of the values that `list_values` gave are of the first one's attribute."""
    count = 1
    while count < len(values) and catalogue.attribute[values[count]] == catalogue.attribute[values[0]]:
        count += 1
    return count


@no_alloc_kernel
def widen_value_pairs(pairs: Pairs, values: np.ndarray) -> bool:
    """Let the tables of some values grow, up to their shares of all ways. False if the arena is full."""
    for value in values:
        share = (pairs.totals[value, WITH] + 1) / (pairs.whole[WITH] + 1)
        if not widen(pairs, value, min(len(values), 4), min(_ALL_WAYS * share, _MOST_WAYS)):
            return False
    return True


@no_alloc_kernel
def count_value_pairs(pairs: Pairs, catalogue: Items, values: np.ndarray, today: int) -> None:
    """Count each two of a basket's values that are of one attribute as having shared a basket."""
    while len(values):
        run = values[: _run_length(catalogue, values)]
        for value in run:
            for other in run:
                fetch_pair(pairs, value, other)
        for value in run:
            age(pairs, value, today)
            for other in run:
                if other != value:
                    add_pair(pairs, value, other, f32(0), f32(1), f32(1))
            add_totals(pairs, value, f32(0), f32(len(run) - 1), f32(len(run) - 1))
        values = values[len(run) :]


@inline
def prepare_cart(catalogue: Items, visit: VisitState, scratch: CartScratch) -> None:
    scratch.value_count = list_values(catalogue, visit.cart[: visit.cart_size], scratch.values)
    scratch.draws = 0


@no_alloc_kernel
def fill_cart(
    covisits: Pairs,
    trends: Trends,
    visit: VisitState,
    scratch: CartScratch,
    items: np.ndarray,
    batch: ItemBatch,
    first: int,
) -> None:
    words, heads, totals = covisits.tables.words, covisits.tables.heads, covisits.totals
    everything = f32(covisits.whole[WITH] + 1)
    draws_per_source = f32(scratch.draws / visit.cart_size)
    for row in range(len(items)):
        item = items[row]
        inputs = batch.inputs[row, first:]
        inputs[CART_SIZE] = visit.cart_size
        if totals[item, NEAR] == 0:
            continue
        item_total = totals[item, WITH]
        inputs[COMPANY] = _COMPANY_SCALE * item_total / (sales(trends, item, SEASON) + f32(1))
        for source in visit.cart[: visit.cart_size]:
            if heads[source, LENGTH] == 0:
                continue
            fetch_pair(covisits, source, items[min(row + 2, len(items) - 1)])
            at, is_found = find_pair(covisits, source, item)
            shared = count_at(words, at, WITH) if is_found else f32(0)
            source_total = totals[source, WITH]
            expected = source_total * item_total / everything  # the baskets that they would share by chance
            inputs[AVOIDED] += max(expected / (shared + f32(1)) - f32(1), f32(0))
            if not is_found:
                continue
            cosine = _COSINE_SCALE * shared / np.sqrt((source_total + _SHRINKAGE) * (item_total + _SHRINKAGE))
            inputs[CHANCE] += _CHANCE_SCALE * shared / (source_total + _SHRINKAGE)
            inputs[COSINE] += cosine
            inputs[CLOSEST] = max(inputs[CLOSEST], cosine)
            inputs[PROVEN] += _LIFT_SCALE * max(shared - expected - f32(1), f32(0)) / (expected + f32(1))
            norm = np.sqrt((totals[source, NEAR] + NEAR_SHRINKAGE) * (totals[item, NEAR] + NEAR_SHRINKAGE))
            inputs[NEARBY] += _COSINE_SCALE * count_at(words, at, NEAR) / norm
            batch.expected_draws[row] += draws_per_source / f32(ways_in(heads[source, LENGTH]))


@no_alloc_kernel
def fill_own_carts(users: Users, visit: VisitState, items: np.ndarray, batch: ItemBatch, first: int) -> None:
    """What the user's own baskets say of the cart. Two items with the same minute were in one basket."""
    words = users.tables.words
    share = _OWN_SCALE / f32(visit.cart_size)
    for source in visit.cart[: visit.cart_size]:
        source_entry = entry_of(users.tables, visit.user, np.int64(source))
        if source_entry < 0:
            continue
        for row in range(len(items)):
            inputs = batch.inputs[row, first:]
            inputs[KNOWN_SHARE] += share
            at = batch.entries[row]
            if at >= 0 and words[at + MINUTE] == words[source_entry + MINUTE]:
                inputs[LAST_TOGETHER] += share
            if at >= 0 and words[at + FIRST] == words[source_entry + FIRST]:
                inputs[FIRST_TOGETHER] += share


@no_alloc_kernel
def fill_cart_values(
    pairs: Pairs, catalogue: Items, scratch: CartScratch, values: np.ndarray, rows: np.ndarray, first: int
) -> None:
    """Fill a row of inputs for each of the values, from the cart's values of the same attribute."""
    everything = f32(pairs.whole[WITH] + 1)
    sources = scratch.values[: scratch.value_count]
    while len(sources):
        run = sources[: _run_length(catalogue, sources)]
        count = 0
        for row in range(len(values)):
            if catalogue.attribute[values[row]] == catalogue.attribute[run[0]]:
                scratch.matching_rows[count] = row
                count += 1
        for source in run:
            for row in scratch.matching_rows[:count]:
                fetch_pair(pairs, source, values[row])
            for row in scratch.matching_rows[:count]:
                value = values[row]
                inputs = rows[row, first:]
                shared = pair_count(pairs, source, value, WITH)
                source_total, value_total = pairs.totals[source, WITH], pairs.totals[value, WITH]
                if source == value:
                    inputs[SAME_VALUE] = 1
                norm = np.sqrt((source_total + _SHRINKAGE) * (value_total + _SHRINKAGE))
                inputs[VALUE_COSINE] += _COSINE_SCALE * shared / norm
                expected = source_total * value_total / everything
                inputs[VALUE_LIFT] = max(inputs[VALUE_LIFT], shared / (expected + f32(2)))
        sources = sources[len(run) :]

"""What shares baskets with the items in the cart, and with their attribute values."""

import numpy as np

from streamrec.features.catalogue import Items, value_at, value_words
from streamrec.features.families.covisits import NEAR_DOUBT
from streamrec.features.families.declaration import Facts, Family
from streamrec.features.families.popularity import SEASON, Trends, sales
from streamrec.features.families.request import CART_VALUES, IN_CART, WHO, Request
from streamrec.features.families.user_counters import FIRST, MINUTE, entry_of
from streamrec.features.tables.arena import LENGTH, START
from streamrec.features.tables.pair_counts import (
    NEAR,
    WITH,
    Pairs,
    add_pair,
    add_totals,
    age,
    bucket_of,
    count_at,
    fetch_pair,
    pair_count,
    way_of,
    widen,
)
from streamrec.features.users import Users
from streamrec.jit.compiler import inline, inner
from streamrec.jit.intrinsics import f32

_CHANCE_SCALE, _COSINE_SCALE, _LIFT_SCALE, _DOUBT = f32(500), f32(200), f32(2), f32(20)
_COMPANY_SCALE, _OWN_SCALE = f32(2), f32(8)
_VALUE_WAYS = 1 << 20  # shared between the values by their counts
_MOST_WAYS = 1024
_MOST_PAIRED = 24  # of a basket's items, for the pairs of their values


def _with_cart(facts: Facts) -> str:
    return f"often {facts.taken} together with {facts.cart}"


def _apart(facts: Facts) -> str:
    return f"seldom {facts.taken} together with {facts.cart}"


def _own_pair(facts: Facts) -> str:
    return f"{facts.taken} together with {facts.cart} before"


def _company(facts: Facts) -> str:
    return f"how often it is {facts.taken} with other things"


def _kind_with_cart(facts: Facts) -> str:
    return f"{facts.value} goes with {facts.cart}"


CART = Family("followers", needs="cart")
CART_SIZE = CART.input("items in the cart")
COMPANY = CART.input("company that it keeps", _company)
CHANCE = CART.input("chance beside the cart's items", _with_cart, guess=0.2)
COSINE = CART.input("cosine with the cart's items", _with_cart, guess=0.3)
CLOSEST = CART.input("cosine with the closest of them", _with_cart)
PROVEN = CART.input("shared baskets beyond chance", _with_cart, guess=0.2)
NEARBY = CART.input("cosine of nearby events", _with_cart, guess=0.1)
AVOIDED = CART.input("baskets short of chance", _apart, guess=-0.3)
OWN_CARTS = Family("history", needs="cart")
KNOWN_SHARE = OWN_CARTS.input("share of the cart that the user has had")
LAST_TOGETHER = OWN_CARTS.input("last taken with the cart's items", _own_pair, guess=0.1)
FIRST_TOGETHER = OWN_CARTS.input("first taken with the cart's items", _own_pair)
CART_KINDS = Family("followers", needs="cart")
SAME = CART_KINDS.input("is in the cart", _kind_with_cart)
KIND_COSINE = CART_KINDS.input("cosine with the cart's", _kind_with_cart)
KIND_LIFT = CART_KINDS.input("lift beside the cart's", _kind_with_cart, guess=0.1)


@inline
def list_values(items: Items, basket: np.ndarray, out: np.ndarray) -> int:
    """Write the distinct values of some items, by attribute, as far as there is room. Returns how many."""
    count = 0
    for item in basket[:_MOST_PAIRED]:
        for word in value_words(items, item):
            value, known = np.int32(value_at(items, word)), False
            for other in out[:count]:
                known |= other == value
            if not known and count < len(out):
                place = count
                while place and items.attribute[out[place - 1]] > items.attribute[value]:
                    out[place] = out[place - 1]
                    place -= 1
                out[place] = value
                count += 1
    return count


@inline
def _akin(items: Items, values: np.ndarray) -> int:
    """How many of some listed values are of the first one's attribute."""
    count = 1
    while count < len(values) and items.attribute[values[count]] == items.attribute[values[0]]:
        count += 1
    return count


@inner
def widen_kinds(kinds: Pairs, values: np.ndarray) -> bool:
    for value in values:
        share = (kinds.totals[value, WITH] + 1) / (kinds.whole[WITH] + 1)
        if not widen(kinds, value, min(len(values), 4), min(_VALUE_WAYS * share, _MOST_WAYS)):
            return False
    return True


@inner
def count_kinds(kinds: Pairs, items: Items, values: np.ndarray, today: int) -> None:
    """Count each two values of one attribute as having shared a basket."""
    while len(values):
        akin = values[: _akin(items, values)]
        for value in akin:
            for other in akin:
                fetch_pair(kinds, value, other)
        for value in akin:
            age(kinds, value, today)
            for other in akin:
                if other != value:
                    add_pair(kinds, value, other, f32(0), f32(1), f32(1))
            add_totals(kinds, value, f32(0), f32(len(akin) - 1), f32(len(akin) - 1))
        values = values[len(akin) :]


@inner
def fill_cart(covisits: Pairs, trends: Trends, request: Request, batch: np.ndarray, first: int) -> None:
    words, heads, totals = covisits.tables.words, covisits.tables.heads, covisits.totals
    everything = f32(covisits.whole[WITH] + 1)
    for row in range(len(batch)):
        item, inputs = batch[row], request.inputs[row, first:]
        inputs[CART_SIZE] = request.state[IN_CART]
        if not totals[item, NEAR]:
            continue
        inputs[COMPANY] = _COMPANY_SCALE * totals[item, WITH] / (sales(trends, item, SEASON) + f32(1))
        for source in request.cart[: request.state[IN_CART]]:
            if not heads[source, LENGTH]:
                continue
            fetch_pair(covisits, source, batch[min(row + 2, len(batch) - 1)])
            at, mask = way_of(words, bucket_of(heads[source, START], heads[source, LENGTH], item), item)
            count, one, other = count_at(words, at, mask, WITH), totals[source, WITH], totals[item, WITH]
            expected = one * other / everything
            inputs[AVOIDED] += max(expected / (count + f32(1)) - f32(1), f32(0))
            if mask:
                cosine = _COSINE_SCALE * count / np.sqrt((one + _DOUBT) * (other + _DOUBT))
                inputs[CHANCE] += _CHANCE_SCALE * count / (one + _DOUBT)
                inputs[COSINE], inputs[CLOSEST] = inputs[COSINE] + cosine, max(inputs[CLOSEST], cosine)
                inputs[PROVEN] += _LIFT_SCALE * max(count - expected - f32(1), f32(0)) / (expected + f32(1))
                spread = np.sqrt((totals[source, NEAR] + NEAR_DOUBT) * (totals[item, NEAR] + NEAR_DOUBT))
                inputs[NEARBY] += _COSINE_SCALE * count_at(words, at, mask, NEAR) / spread
                request.reach[row] += request.cart_draws[0] / f32(heads[source, LENGTH] // 4)


@inner
def fill_own_carts(users: Users, request: Request, rows: int, first: int) -> None:
    """What the user's own baskets say of the cart, after `fill_history` has found the items' entries."""
    words, share = users.tables.words, _OWN_SCALE / f32(request.state[IN_CART])
    for source in request.cart[: request.state[IN_CART]]:
        own = entry_of(users.tables, request.state[WHO], np.int64(source))
        for row in range(rows if own >= 0 else 0):
            at, inputs = request.entries[row], request.inputs[row, first:]
            inputs[KNOWN_SHARE] += share
            if at >= 0:
                inputs[LAST_TOGETHER] += share * f32(words[at + MINUTE] == words[own + MINUTE])
                inputs[FIRST_TOGETHER] += share * f32(words[at + FIRST] == words[own + FIRST])


@inner
def fill_cart_kinds(
    kinds: Pairs, items: Items, request: Request, values: np.ndarray, rows: np.ndarray, first: int
) -> None:
    totals, everything = kinds.totals, f32(kinds.whole[WITH] + 1)
    sources, own = request.cart_values[: request.state[CART_VALUES]], request.akin
    while len(sources):
        akin, count = sources[: _akin(items, sources)], 0
        for row in range(len(values)):  # a list without branches, so that the waits for memory overlap below
            own[count] = row
            count += items.attribute[values[row]] == items.attribute[akin[0]]
        for source in akin:
            for row in own[:count]:
                fetch_pair(kinds, source, values[row])
            for row in own[:count]:
                value, inputs = values[row], rows[row, first:]
                shared, one, other = (
                    pair_count(kinds, source, value, WITH),
                    totals[source, WITH],
                    totals[value, WITH],
                )
                inputs[SAME] = max(inputs[SAME], f32(source == value))
                inputs[KIND_COSINE] += _COSINE_SCALE * shared / np.sqrt((one + _DOUBT) * (other + _DOUBT))
                inputs[KIND_LIFT] = max(inputs[KIND_LIFT], shared / (one * other / everything + f32(2)))
        sources = sources[len(akin) :]

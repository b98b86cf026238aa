"""What users with the same attributes take. A value of a user's attribute is a trait.

Each trait has a table of pair counts, from the trait to items. Of a pair's three counts, only NEAR is used.
"""

import numpy as np

from streamrec.features.families.batch import ItemBatch
from streamrec.features.families.declaration import Facts, Family, Needs, Signal
from streamrec.features.tables.buckets import NEAR
from streamrec.features.tables.pair_counts import (
    MOST_WAYS,
    Pairs,
    add_pair,
    add_totals,
    age,
    pair_count,
    widen,
)
from streamrec.features.users import Users, trait_at, trait_count
from streamrec.jit.compiler import inline, no_alloc_kernel
from streamrec.jit.intrinsics import f32, i64

TRAITS = 1 << 12  # the tables that traits are hashed into
_ALL_WAYS = 1 << 19  # the items in all tables, shared between the traits by their counts
_SHARE_SCALE = f32(200)
_SHRINKAGE = f32(30)  # added to a trait's total, so that a rare trait says little
_ONE_PERSON = f32(1)  # taken off each count, so that nobody alone decides for all who share a trait


def same_traits(facts: Facts) -> str:
    return "users with the same attributes"


PEERS = Family(Signal.TRENDS, Needs.TRAITS)
MEAN_SHARE = PEERS.input("share among users with the same attributes", same_traits, initial_weight=0.3)
BEST_SHARE = PEERS.input("share among the keenest of those", same_traits, initial_weight=0.3)


@inline
def table_of(users: Users, user: int, place: int) -> int:
    """The table of the user's trait at `place`."""
    return i64(trait_at(users, user, place) % np.uint64(TRAITS))


@inline
def widen_traits(traits: Pairs, users: Users, user: int, more: int) -> bool:
    """Make room for `more` items in the table of each of the user's traits. False if the arena is full."""
    for place in range(trait_count(users, user)):
        trait = table_of(users, user, place)
        share = (traits.totals[trait, NEAR] + 1) / (traits.whole[NEAR] + 1)
        if not widen(traits, trait, more, min(_ALL_WAYS * share, MOST_WAYS)):
            return False
    return True


@no_alloc_kernel
def count_traits(
    traits: Pairs, users: Users, user: int, basket: np.ndarray, weights: np.ndarray, today: int
) -> None:
    """Count each item of a basket for each of the user's traits, as the square of its weight."""
    for place in range(trait_count(users, user)):
        trait = table_of(users, user, place)
        age(traits, trait, today)
        for row in range(len(basket)):
            amount = weights[row] * weights[row]
            add_pair(traits, trait, basket[row], f32(0), amount, f32(0))
            add_totals(traits, trait, f32(0), amount, f32(0))


@no_alloc_kernel
def fill_traits(
    traits: Pairs, users: Users, user: int, items: np.ndarray, batch: ItemBatch, first: int
) -> None:
    count = trait_count(users, user)
    for place in range(count):
        trait = table_of(users, user, place)
        scale = _SHARE_SCALE / (traits.totals[trait, NEAR] + _SHRINKAGE)
        for row in range(len(items)):
            inputs = batch.inputs[row, first:]
            share = scale * max(pair_count(traits, trait, items[row], NEAR) - _ONE_PERSON, f32(0))
            inputs[MEAN_SHARE] += share / f32(count)
            inputs[BEST_SHARE] = max(inputs[BEST_SHARE], share)

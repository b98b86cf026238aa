"""What users with the same attributes take. A value of a user's attribute is a trait."""

import numpy as np

from streamrec.features.families.declaration import Facts, Family
from streamrec.features.families.request import WHO, Request
from streamrec.features.tables.pair_counts import NEAR, Pairs, add_pair, add_totals, age, pair_count, widen
from streamrec.features.users import Users, trait_at, trait_count
from streamrec.jit.compiler import inline, inner
from streamrec.jit.intrinsics import f32, i64

TRAITS = 1 << 12  # the tables that traits are hashed into
_ALL_WAYS, _MOST_WAYS = 1 << 19, 4096
_SHARE_SCALE, _DOUBT = f32(200), f32(10)


def same_traits(facts: Facts) -> str:
    return "users with the same attributes"


PEERS = Family("trends", needs="traits")
MEAN_SHARE = PEERS.input("share among users with the same attributes", same_traits, guess=0.3)
BEST_SHARE = PEERS.input("share among the keenest of those", same_traits, guess=0.3)


@inline
def table_of(users: Users, user: int, place: int) -> int:
    return i64(trait_at(users, user, place) % np.uint64(TRAITS))


@inline
def widen_traits(traits: Pairs, users: Users, user: int, more: int) -> bool:
    for place in range(trait_count(users, user)):
        trait = table_of(users, user, place)
        share = (traits.totals[trait, NEAR] + 1) / (traits.whole[NEAR] + 1)
        if not widen(traits, trait, more, min(_ALL_WAYS * share, _MOST_WAYS)):
            return False
    return True


@inner
def count_traits(
    traits: Pairs, users: Users, user: int, basket: np.ndarray, weights: np.ndarray, today: int
) -> None:
    for place in range(trait_count(users, user)):
        trait = table_of(users, user, place)
        age(traits, trait, today)
        for row in range(len(basket)):
            add_pair(traits, trait, basket[row], f32(0), weights[row] * weights[row], f32(0))
            add_totals(traits, trait, f32(0), weights[row] * weights[row], f32(0))


@inner
def fill_traits(traits: Pairs, users: Users, request: Request, batch: np.ndarray, first: int) -> None:
    count = trait_count(users, request.state[WHO])
    for place in range(count):
        trait = table_of(users, request.state[WHO], place)
        scale = _SHARE_SCALE / (traits.totals[trait, NEAR] + _DOUBT)
        for row in range(len(batch)):
            share, inputs = scale * pair_count(traits, trait, batch[row], NEAR), request.inputs[row, first:]
            inputs[MEAN_SHARE] += share / f32(count)
            inputs[BEST_SHARE] = max(inputs[BEST_SHARE], share)

"""How like the user's history an item is, by the items' vectors. `ranking.scoring.vectors` fills these."""

import numpy as np

from streamrec.features.families.covisits import with_latest
from streamrec.features.families.declaration import Facts, Family
from streamrec.features.families.request import MOST_PAST, PAST, WHO, Request
from streamrec.features.families.user_counters import BASKET, PACE, PACE_RATE, WIDTH
from streamrec.features.tables.arena import LENGTH, SIZE, START
from streamrec.features.users import BASKETS, ITEMS, KINDS, Users
from streamrec.jit.compiler import inline
from streamrec.jit.intrinsics import as_float, f32, halved, prefetch

_FOR_A_REQUEST, _FOR_LEARNING = MOST_PAST - 16, 32  # about how many of a user's items are listed


def _like_past(facts: Facts) -> str:
    return f"{facts.taken} by people with a similar history"


def _like_cart(facts: Facts) -> str:
    return f"often {facts.taken} together with {facts.cart}"


LIKENESS = Family("vectors")
LIKE_PAST = LIKENESS.input("likeness to the history", _like_past, is_count=False)
LIKE_RECENT = LIKENESS.input("likeness to the latest items", with_latest, is_count=False)
LIKE_LAST = LIKENESS.input("likeness to the last item", with_latest, is_count=False)
LIKE_CART = LIKENESS.input("likeness to the cart", _like_cart, is_count=False, needs="cart")
LENGTH_OF_VECTOR = LIKENESS.input("length of the vector", is_count=False)


@inline
def list_past(users: Users, request: Request, turn: int) -> None:
    """List the user's items, or an even sample that varies with `turn`. Each weighs by its faded count."""
    user, words, heads = request.state[WHO], users.tables.words, users.tables.heads
    table, count = KINDS * user + ITEMS, 0
    stride = WIDTH * (heads[table, SIZE] // (_FOR_A_REQUEST if turn < 0 else _FOR_LEARNING) + 1)
    for at in range(
        heads[table, START] + max(turn, 0) * WIDTH % stride,
        heads[table, START] + heads[table, LENGTH],
        stride,
    ):
        prefetch(words, at + 8 * stride)
        since = f32(users.totals[user, BASKETS] - words[at + BASKET])
        request.past[count] = words[at] - 1
        request.past_weights[count] = np.sqrt(as_float(words[at + PACE]) * halved(since * PACE_RATE))
        count += words[at] != 0 and count < MOST_PAST - 1
    request.state[PAST] = count

"""Describing each basket beside its negatives, and then counting it. Nothing here reads a weight."""

import numpy as np

from streamrec.features.clock import TIME
from streamrec.features.families.counting import Basket
from streamrec.features.families.evidence import GOAL
from streamrec.features.families.popularity import KNOWN
from streamrec.features.families.request import NEXT_GOAL, REST_OF_CART, STAMP, Request
from streamrec.features.hashing import combine
from streamrec.features.users import GUEST, STEPS, TOKEN, Shards, Users, is_late, shard_of
from streamrec.features.visitors import join
from streamrec.jit.compiler import inline, inner, lean
from streamrec.jit.intrinsics import i64
from streamrec.jit.structs import Struct
from streamrec.ranking.learning.baskets import RETURN, Baskets
from streamrec.ranking.learning.count import (
    count_basket,
    count_return,
    look_ahead,
    make_way,
    weigh_repeats,
)
from streamrec.ranking.learning.negatives import (
    DESCRIBED,
    MOVES_VECTORS,
    POPULAR,
    ROWS,
    SHOWN,
    WINNERS,
    Contest,
    bar,
    below,
    draw_negatives,
    enter,
    is_barred,
    weigh_negatives,
)
from streamrec.ranking.learning.schedule import (
    CART_TURN,
    DRAWS,
    GUEST_TURN,
    OWN_TURN,
    SPLIT,
    TURNS,
    hear,
    lot_of,
    turns_of,
)
from streamrec.ranking.learning.tape import END, carry
from streamrec.ranking.model import CARTS, GOAL_BASKETS, LAST_GUEST, RANKED, Model
from streamrec.ranking.scoring.dense import Visit, describe_items, prepare

_MOST_IN_CART = 6


class Scratch(Struct):
    """Room for one basket's distinct items."""

    items: np.ndarray  # int32
    variants: np.ndarray  # int32
    types: np.ndarray  # int32
    cart: np.ndarray  # int32
    quantities: np.ndarray  # float32
    weights: np.ndarray  # float32


def blank_scratch(rows: int) -> Scratch:
    return Scratch(*np.zeros((4, rows), np.int32), *np.zeros((2, rows), np.float32))


@inline
def _gather(
    model: Model, request: Request, scratch: Scratch, baskets: Baskets, number: int, late: bool
) -> Basket:
    """A basket's distinct items."""
    request.state[STAMP] += 1
    stamp, count, marks = request.state[STAMP] << 32, 0, model.trends.marks
    for event in range(baskets.bounds[number], baskets.bounds[number + 1]):
        item = baskets.item[event]
        marks[KNOWN] = max(marks[KNOWN], item + 1)
        if request.item_place[item] < stamp:
            request.item_place[item], scratch.items[count] = stamp | count, item
            scratch.quantities[count] = scratch.weights[count] = 0
            count += 1
        row = request.item_place[item] - stamp
        scratch.types[row], scratch.weights[row] = (
            baskets.type[event],
            max(scratch.weights[row], baskets.weight[event]),
        )
        scratch.quantities[row] += baskets.quantity[event]
        scratch.variants[row] = baskets.variant[event]
    for item in baskets.passed[baskets.passed_bounds[number] : baskets.passed_bounds[number + 1]]:
        marks[KNOWN] = max(marks[KNOWN], item + 1)
    grade, time = i64(baskets.grade[number]), baskets.time[number]
    return Basket(
        scratch.items[:count],
        scratch.variants[:count],
        scratch.quantities[:count],
        scratch.types[:count],
        grade,
        time,
        late,
    )


@inline
def _fill_cart(scratch: Scratch, basket: Basket, word: np.uint64) -> int:
    """Put at least one of a basket's items into the cart, and not all. Returns how many."""
    size = len(basket.items)
    given = 1 + below(word, min(size - 1, _MOST_IN_CART))
    for row in range(size):
        scratch.cart[row] = basket.items[row]
    for row in range(given):
        other = row + below(combine(word, row), size - row)
        scratch.cart[row], scratch.cart[other] = scratch.cart[other], scratch.cart[row]
    return given


@inline
def _enter_basket(
    request: Request, contest: Contest, scratch: Scratch, basket: Basket, passed: np.ndarray
) -> tuple[int, int]:
    """Give rows to a basket's items, then to those passed over. Returns where each run ends."""
    count = 0
    for row in range(len(basket.items)):
        if not is_barred(enter(request, contest, count, basket.items[row])):
            contest.weights[count] = scratch.weights[row]
            count += 1
    winners = count
    for item in passed:
        row = enter(request, contest, count, item)
        if not is_barred(row):
            count += row == count
            contest.passed[row] = row >= winners
    return winners, count


@inner
def _describe_turn(
    model: Model,
    users: Users,
    request: Request,
    contest: Contest,
    scratch: Scratch,
    basket: Basket,
    passed: np.ndarray,
    visit: Visit,
    ranks: bool,
) -> None:
    """Describe a basket and its negatives as a visit meets them. Unless it `ranks`, only vectors learn."""
    prepare(model, users, request, visit)
    if visit.task == REST_OF_CART:
        for item in visit.context:
            bar(request, item)
    sizes = contest.sizes
    sizes[WINNERS], sizes[SHOWN] = _enter_basket(request, contest, scratch, basket, passed)
    sizes[ROWS], sizes[POPULAR] = draw_negatives(model, users, request, contest, sizes[SHOWN], visit.turn)
    sizes[DESCRIBED] = sizes[ROWS] if ranks and not model.recipe.paper else 0
    sizes[MOVES_VECTORS] = model.recipe.vectors and visit.turn % DRAWS == OWN_TURN
    describe_items(model, users, request, contest.items[: sizes[DESCRIBED]])
    weigh_negatives(request, contest, sizes[DESCRIBED])


@lean
def describe_baskets(
    model: Model,
    shards: Shards,
    request: Request,
    contest: Contest,
    scratch: Scratch,
    baskets: Baskets,
    first: int,
    last: int,
    tape: np.ndarray,
    words: int,
) -> int:
    """Put the turns of the baskets from `first` to before `last` on the tape, and count the baskets.

    Returns where it stopped: early once the tape holds so many words, or if an arena is full.
    """
    tally = model.tally
    for number in range(first, last):
        if tape[END] >= words:
            return number
        (users, user), time, sequence = (
            shard_of(shards, baskets.user[number]),
            baskets.time[number],
            baskets.sequence[number],
        )
        if baskets.visitor[number] >= 0:
            others, visitor = shard_of(shards, baskets.visitor[number])
            if not join(users, user, others, visitor):
                return number
        if baskets.grade[number] == RETURN:
            event = baskets.bounds[number]
            if user >= 0 and baskets.item[event] >= 0:
                count_return(model, users, user, np.int64(baskets.item[event]), -baskets.quantity[event])
            continue
        basket = _gather(
            model,
            request,
            scratch,
            baskets,
            number,
            user >= 0 and is_late(users, user, time, model.clock[TIME]),
        )
        hearing, newcomer = (
            hear(model, users, user, basket, weigh_repeats(users, user, basket, contest), sequence),
            user < 0 or users.totals[user, STEPS] == 0,
        )
        if not make_way(model, users, user, request, basket, hearing):
            return number
        if newcomer and user >= 0:
            users.totals[user, TOKEN] = combine(users.hashes[user], time) | np.uint64(1)

        occasion = baskets.occasion[baskets.occasion_bounds[number] : baskets.occasion_bounds[number + 1]]
        passed = baskets.passed[baskets.passed_bounds[number] : baskets.passed_bounds[number + 1]]
        ranks, as_guest, as_cart = turns_of(model, users, user, basket, sequence)
        for turn in range(TURNS if hearing.current else 0):
            asker, task, context = user, NEXT_GOAL, scratch.cart[:0]
            if turn == GUEST_TURN and as_guest:
                asker, context = GUEST, users.recent[user, : 0 if model.recipe.personal else 1]
            elif turn == CART_TURN and as_cart:
                tally[CARTS] += 1
                asker, task = user if tally[CARTS] % 2 else GUEST, REST_OF_CART
                context = scratch.cart[: _fill_cart(scratch, basket, lot_of(model, sequence, SPLIT))]
            elif turn != OWN_TURN:
                continue
            visit = Visit(asker, time, task, context, occasion, DRAWS * sequence + turn)
            _describe_turn(model, users, request, contest, scratch, basket, passed, visit, ranks)
            tape[END] = carry(model, request, contest, tape, tape[END], False)
        tally[RANKED] += hearing.current and ranks
        if hearing.current and basket.grade == GOAL and (newcomer or as_guest):
            tally[LAST_GUEST] = tally[GOAL_BASKETS]

        look_ahead(model, shards, baskets, number)
        who = np.int64(users.hashes[user]) if user >= 0 else sequence
        count_basket(model, users, user, request, contest, basket, hearing, who)
    return last

"""Turns that were described, end to end in one array, so that another thread can learn them later."""

import numpy as np

from streamrec.features.families.request import ID_CONTEXTS, MOST_CONTEXTS, PAST, VALUES_MET, Request
from streamrec.jit.compiler import inner
from streamrec.jit.intrinsics import exchange
from streamrec.ranking.layout import INPUTS
from streamrec.ranking.learning.negatives import DESCRIBED, POPULAR, ROWS, WINNERS, Contest
from streamrec.ranking.model import Model

END, FIRST = 0, 1  # a tape's first word holds its end, and its first turn follows


def longest_turn(request: Request, contest: Contest, rows: int) -> int:
    """The words that a turn of so many rows can take."""
    whole = (contest.sizes, request.state, request.recent, request.cart, request.past, request.past_weights)
    contexts = (request.slots, request.amounts, request.groups)
    fixed = sum(array.nbytes // 4 for array in (*whole, *contexts, request.value_number, request.value_token))
    return fixed + rows * (INPUTS + 8)


@inner
def carry(model: Model, request: Request, contest: Contest, tape: np.ndarray, at: int, reading: bool) -> int:
    """Write all that learning needs of a turn to the tape from the word `at`, or read it. Returns its end."""
    sizes, state = contest.sizes, request.state
    at = exchange(sizes, 0, len(sizes), tape, at, reading)
    at = exchange(state, 0, len(state), tape, at, reading)
    at = exchange(request.recent, 0, len(request.recent), tape, at, reading)
    at = exchange(request.cart, 0, len(request.cart), tape, at, reading)
    at = exchange(request.past, 0, state[PAST], tape, at, reading)
    at = exchange(request.past_weights, 0, state[PAST], tape, at, reading)
    for kind in range(2):
        start, count = kind * MOST_CONTEXTS, state[ID_CONTEXTS + kind]
        at = exchange(request.slots, start, count, tape, at, reading)
        at = exchange(request.amounts, start, count, tape, at, reading)
        at = exchange(request.groups, start, count, tape, at, reading)
    at = exchange(request.value_number, 0, state[VALUES_MET], tape, at, reading)
    at = exchange(request.value_token, 0, state[VALUES_MET], tape, at, reading)
    at = exchange(request.standing, 0, sizes[DESCRIBED], tape, at, reading)
    at = exchange(request.item_token, 0, sizes[DESCRIBED], tape, at, reading)
    for row in range(sizes[DESCRIBED]):
        at = exchange(request.inputs, row * INPUTS, model.recipe.span, tape, at, reading)
    at = exchange(contest.items, 0, sizes[ROWS], tape, at, reading)
    at = exchange(contest.weights, 0, sizes[ROWS], tape, at, reading)
    at = exchange(contest.drawn, 0, sizes[ROWS], tape, at, reading)
    at = exchange(contest.passed, 0, sizes[ROWS], tape, at, reading)
    at = exchange(contest.fresh, 0, sizes[WINNERS], tape, at, reading)
    return exchange(contest.popular, 0, sizes[POPULAR], tape, at, reading)

"""A request, made ready for scoring: its context tokens, and scratch space that needs no resetting."""

from typing import NamedTuple

import numpy as np

from streamrec.features.arena import LENGTH, START
from streamrec.features.counters import (
    BASKETS,
    EVENTS,
    KINDS,
    LATEST,
    MICROSECONDS_A_MINUTE,
    PROFILE,
    RECENT,
    REPEATS,
    Users,
    push_recent,
)
from streamrec.features.followers import NEAR, NEXT
from streamrec.features.hashing import combine
from streamrec.machine import f32, inline, inner, lean, log2
from streamrec.ranking.lanes import LANES
from streamrec.ranking.model import *

# Places in `Request.state`. WHO is the user's number, or -1. STAMP rises with each request.
WHO, NOW, STAMP, IN_CART, VALUES_MET, ID_CONTEXTS, VALUE_CONTEXTS, SOURCES = range(8)

MOST_CONTEXTS = 512
MOST_VALUES = 16  # of the last item, and of the user, that become context tokens
CONTEXT_ITEMS = 8
_ONE = np.uint64(1)


class Request(NamedTuple):
    state: np.ndarray  # int64
    recent: np.ndarray  # int32 (RECENT,): the context items, then the user's latest; -1 after them
    about_user: np.ndarray  # float32: the dense inputs that are the same for every item
    slots: np.ndarray  # int64 (2, MOST_CONTEXTS): the context tokens that multiply ids, and values
    amounts: np.ndarray  # float32, like `slots`: each token's sign, value and gain
    groups: np.ndarray  # int32, like `slots`
    # Each attribute value is worked out once a request, and gets the next row of `value_rows`.
    value_place: np.ndarray  # int64 a value: STAMP << 32 | its row
    value_number: np.ndarray  # int32 a row
    value_rows: np.ndarray  # float32 (rows, 8): the user's counters for it, then its hashed terms
    item_place: np.ndarray  # int64 an item: STAMP << 32 | its row among the candidates
    sources: np.ndarray  # int64 (RECENT, 2): where each recent item's followers start, and their words
    source_weights: np.ndarray  # float32 (RECENT, 3): what turns its counts into the three inputs
    steps: np.ndarray  # float32 (3, values or rows) scratch
    tally: np.ndarray  # int64 (256,) scratch
    # The items that are being scored, a batch at a time.
    item_number: np.ndarray  # int32 a row: its token
    inputs: np.ndarray  # float32 (rows, INPUTS)
    hidden: np.ndarray  # float32 (rows, LANES)


def blank_request(items: int, values: int, batch: int) -> Request:
    """Scratch space for a catalogue of up to so many items and values, scored `batch` items at a time."""
    return Request(
        state=np.zeros(8, np.int64),
        recent=np.zeros(RECENT, np.int32),
        about_user=np.zeros(4, np.float32),
        slots=np.zeros((2, MOST_CONTEXTS), np.int64),
        amounts=np.zeros((2, MOST_CONTEXTS), np.float32),
        groups=np.zeros((2, MOST_CONTEXTS), np.int32),
        value_place=np.zeros(values, np.int64),
        value_number=np.zeros(values, np.int32),
        value_rows=np.zeros((values, 8), np.float32),
        item_place=np.zeros(items, np.int64),
        sources=np.zeros((RECENT, 2), np.int64),
        source_weights=np.zeros((RECENT, 3), np.float32),
        steps=np.zeros((3, max(values, batch)), np.float32),
        tally=np.zeros(256, np.int64),
        item_number=np.zeros(batch, np.int32),
        inputs=np.zeros((batch, INPUTS), np.float32),
        hidden=np.zeros((batch, LANES), np.float32),
    )


@inline
def _add(request: Request, group: int, token: np.uint64, by_id: float, by_value: float) -> None:
    """Add a context token with its values, for ids and for attribute values. 0 leaves one out."""
    for kind in range(2):
        at, amount = request.state[ID_CONTEXTS + kind], by_value if kind else by_id
        if at < MOST_CONTEXTS and amount > 0:
            word = combine(np.uint64(2 * group + kind), token)
            request.slots[kind, at], request.groups[kind, at] = word >> np.uint64(32), group
            request.amounts[kind, at] = -amount if word & _ONE else amount
            request.state[ID_CONTEXTS + kind] += 1


@inline
def _profile_token(users: Users, user: int, place: int) -> np.uint64:
    at = users.tables.heads[KINDS * user + PROFILE, START] + 2 * place
    return np.uint64(
        np.int64(users.tables.words[at + 1]) << 32 | np.int64(users.tables.words[at]) & 0xFFFFFFFF
    )


@inline
def _value_token(model: Model, item: int, place: int) -> np.uint64:
    items = model.items
    return items.value_hashes[items.learned_as[items.values.words[items.values.heads[item, START] + place]]]


@inner
def _paper_contexts(model: Model, users: Users, request: Request, occasion: np.ndarray, known: bool) -> None:
    """The tensor product of the last item's attributes, the occasion and the user's attributes (eq. 6).

    A source with no tokens drops out of the product.
    """
    user, last = request.state[WHO], request.recent[0]
    values = min(model.items.values.heads[last, LENGTH], MOST_VALUES) if last >= 0 else 0
    traits = min(users.tables.heads[KINDS * user + PROFILE, LENGTH] // 2, MOST_VALUES) if user >= 0 else 0
    for value in range(max(values, 1)):
        first = (
            _value_token(model, last, value) if values else model.items.hashes[last] if last >= 0 else _ONE
        )
        for place in range(max(len(occasion), 1)):
            second = combine(first, occasion[place]) if len(occasion) else first
            for trait in range(max(traits, 1)):
                token = combine(second, _profile_token(users, user, trait)) if traits else second
                if model.recipe.collective:
                    _add(request, LAST_VALUES, token, 1.0, 1.0)
                if model.recipe.personal and known:
                    _add(request, USER, combine(users.hashes[user], token), 1.0, 1.0)


@inner
def _default_contexts(
    model: Model, users: Users, request: Request, occasion: np.ndarray, known: bool
) -> None:
    recipe, user, recent, k = model.recipe, request.state[WHO], request.recent, model.recipe.knobs
    if recipe.personal and known:
        _add(request, USER, users.hashes[user], k[1], k[2])
    for token in occasion:
        if recipe.collective:
            _add(request, OCCASION, token, 0.5, 0.5)
        elif known:
            _add(request, OCCASION, combine(users.hashes[user], token), 0.5, 0.5)
    if not recipe.collective:
        return
    _add(request, EVERYONE, _ONE, k[3], k[4])
    for place in range(
        min(users.tables.heads[KINDS * user + PROFILE, LENGTH] // 2, MOST_VALUES) if user >= 0 else 0
    ):
        _add(request, USER_VALUES, _profile_token(users, user, place), 0.2, 0.3)
    if recipe.moment:
        pause = np.int64(log2(f32(1) + request.about_user[1]) / f32(2)) if request.about_user[0] else -1
        _add(request, MOMENT, np.uint64(pause + 100), k[5], k[6])
        _add(request, MOMENT, np.uint64(request.state[NOW] // (120 * MICROSECONDS_A_MINUTE) % 12), k[7], k[8])
        _add(request, MOMENT, np.uint64(np.int64(log2(f32(1) + request.about_user[0])) + 200), k[42], k[43])
    if recipe.context and recent[0] >= 0:
        for place in range(min(model.items.values.heads[recent[0], LENGTH], MOST_VALUES)):
            _add(request, LAST_VALUES, _value_token(model, recent[0], place), k[9], k[10])
        _add(request, LAST_ITEM, model.items.hashes[recent[0]], k[11], k[12])
        amount = k[13]
        for age in range(1, int(k[15])):
            amount *= k[14]
            if recent[age] >= 0:
                _add(request, EARLIER_ITEMS, model.items.hashes[recent[age]], amount, 0.0)
        if recent[1] >= 0:
            _add(
                request,
                LAST_TWO,
                combine(model.items.hashes[recent[0]], model.items.hashes[recent[1]]),
                k[16],
                k[17],
            )
            _add(request, SPARE, model.items.hashes[recent[1]], k[18], k[19])


@inline
def _weigh_sources(model: Model, request: Request) -> None:
    """A follower's count enters as a share of its source's total, weighted by how recent the source is."""
    heads, totals, k = model.followers.tables.heads, model.followers.totals, model.recipe.knobs
    soon, latest, count = f32(1000), f32(800), 0
    for source in request.recent[: int(k[24]) if model.recipe.followers else 0]:
        if source >= 0 and heads[source, LENGTH]:
            request.sources[count, 0], request.sources[count, 1] = heads[source, START], heads[source, LENGTH]
            near, weights = totals[source, NEAR] + k[21], request.source_weights[count]
            weights[0], weights[1], weights[2] = soon / (totals[source, NEXT] + k[20]), latest / near, f32(200) / near
            count += 1
        soon, latest = soon * f32(0.3) if soon > 1 else f32(0), latest * f32(0.8)
    request.state[SOURCES] = count


@lean
def prepare(
    model: Model, users: Users, request: Request, user: int, time: int, cart: np.ndarray, occasion: np.ndarray
) -> None:
    """Begin a request by `user` (-1 for a guest) at `time`, with items in the cart and occasion tokens."""
    state, about = request.state, request.about_user
    state[WHO], state[NOW], state[IN_CART] = user, time, min(len(cart), RECENT)
    state[STAMP] += 1
    state[VALUES_MET] = state[ID_CONTEXTS] = state[VALUE_CONTEXTS] = 0
    for age in range(RECENT):
        request.recent[age] = users.recent[user, age] if user >= 0 else -1
    for item in cart:
        push_recent(request.recent, item)
    _weigh_sources(model, request)
    about[0] = about[1] = about[2] = about[3] = 0
    if user >= 0 and model.recipe.history and users.totals[user, BASKETS]:
        totals = users.totals[user]
        about[0] = totals[BASKETS]
        about[1] = max(time - totals[LATEST], 0) / (10 * MICROSECONDS_A_MINUTE)
        about[2] = 16 * totals[REPEATS] / totals[EVENTS]
        about[3] = totals[EVENTS] / totals[BASKETS] - 1
    known = user >= 0 and users.hashes[user] != 0  # a guest's stand-in has no hash
    if model.recipe.paper:
        _paper_contexts(model, users, request, occasion, known)
    else:
        _default_contexts(model, users, request, occasion, known)
    for kind in range(2):
        for at in range(state[ID_CONTEXTS + kind]):
            request.amounts[kind, at] *= model.weights.dense[GAINS + kind * GROUPS + request.groups[kind, at]]

"""A request's context tokens: what is known of the user and the occasion before any item is named."""

import numpy as np

from streamrec.features.arena import LENGTH, START
from streamrec.features.covisits import NEAR, NEXT
from streamrec.features.habits import SMALLNESS, density, note_time
from streamrec.features.hashing import combine
from streamrec.features.user_counters import (
    BASKETS,
    EVENTS,
    KINDS,
    PROFILE,
    RECENT,
    RECENT_OF_REGULAR,
    REPEATS,
    Users,
    is_regular,
    pause_of,
    push_recent,
)
from streamrec.jit.intrinsics import f32, inline, inner, lean, log2
from streamrec.ranking.course import trace_course
from streamrec.ranking.model import Model
from streamrec.ranking.scoring import layout as m
from streamrec.ranking.scoring.layout import GAINS, GROUPS
from streamrec.ranking.scoring.request import (
    BRIDGES,
    ID_CONTEXTS,
    IN_CART,
    LAST,
    MOST_CONTEXTS,
    NOW,
    SOURCES,
    STAMP,
    VALUE_CONTEXTS,
    VALUES_MET,
    WHO,
    Request,
)
from streamrec.records import MICROSECONDS_A_DAY

_MOST_VALUES = 16  # of the last item, and of the user, that become context tokens
_CONTEXT_ITEMS = 12
_LARGE_BASKET = 4  # in baskets this large, the order of the last items is chance
_BASKETS, _PAUSE, _REPEAT_RATE, _EXTRA_ITEMS = range(4)  # places in `Request.about_user`
_ONE = np.uint64(1)


@inner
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
def _traits(users: Users, user: int) -> int:
    return min(users.tables.heads[KINDS * user + PROFILE, LENGTH] // 2, _MOST_VALUES) if user >= 0 else 0


@inline
def _trait(users: Users, user: int, place: int) -> np.uint64:
    words, at = users.tables.words, users.tables.heads[KINDS * user + PROFILE, START] + 2 * place
    return np.uint64(np.int64(words[at + 1]) << 32 | np.int64(words[at]) & 0xFFFFFFFF)


@inline
def _values(model: Model, item: int) -> int:
    return min(model.items.values.heads[item, LENGTH], _MOST_VALUES) if item >= 0 else 0


@inline
def _value(model: Model, item: int, place: int) -> np.uint64:
    items = model.items
    return items.value_hashes[items.learned_as[items.values.words[items.values.heads[item, START] + place]]]


@inline
def _paper_contexts(model: Model, users: Users, request: Request, occasion: np.ndarray, known: bool) -> None:
    """The tensor product of the last item's attributes, the occasion and the user's attributes (eq. 6).

    A source with no tokens drops out of the product. A last item with no attributes goes by its id.
    """
    user, last = request.state[WHO], request.recent[0]
    values, traits, bare = (
        _values(model, last),
        _traits(users, user),
        model.items.hashes[last] if last >= 0 else _ONE,
    )
    for value in range(max(values, 1)):
        first = _value(model, last, value) if values else bare
        for place in range(max(len(occasion), 1)):
            second = combine(first, occasion[place]) if len(occasion) else first
            for trait in range(max(traits, 1)):
                token = combine(second, _trait(users, user, trait)) if traits else second
                if model.recipe.collective:
                    _add(request, m.LAST_VALUES, token, 1.0, 1.0)
                if model.recipe.personal and known:
                    _add(request, m.USER, combine(users.hashes[user], token), 1.0, 1.0)


@inline
def _default_contexts(
    model: Model, users: Users, request: Request, occasion: np.ndarray, known: bool
) -> None:
    recipe, hashes, about = model.recipe, model.items.hashes, request.about_user
    user, recent = request.state[WHO], request.recent
    if recipe.personal and known:
        _add(request, m.USER, users.hashes[user], 0.5, 0.5)
    for token in occasion:
        if recipe.collective or known:
            _add(
                request,
                m.OCCASION,
                token if recipe.collective else combine(users.hashes[user], token),
                0.5,
                0.5,
            )
    if not recipe.collective:
        return
    _add(request, m.EVERYONE, _ONE, 0.3, 0.3)
    for place in range(_traits(users, user)):
        _add(request, m.USER_VALUES, _trait(users, user, place), 0.2, 0.3)
    if recipe.moment:
        # The two hours of the day, the pause since the last basket, and how many came before, in bands.
        pause = np.int64(log2(f32(1) + about[_PAUSE]) / 2) if about[_BASKETS] else -1
        _add(request, m.MOMENT, np.uint64(request.state[NOW] // (MICROSECONDS_A_DAY // 12) % 12), 0.2, 0.0)
        _add(request, m.MOMENT, np.uint64(100 + pause), 0.3, 0.2)
        _add(request, m.MOMENT, np.uint64(200 + np.int64(log2(f32(1) + about[_BASKETS]))), 0.3, 0.2)
    if recipe.context and request.state[LAST] >= 0:
        for place in range(_values(model, recent[0])):
            _add(request, m.LAST_VALUES, _value(model, recent[0], place), 0.0, 0.4)
        _add(request, m.LAST_ITEM, hashes[recent[0]], 2.0, 0.0)
        if recent[1] >= 0:
            _add(request, m.LAST_TWO, combine(hashes[recent[0]], hashes[recent[1]]), 1.0, 0.0)
        amount = 1.0
        for item in recent[1:_CONTEXT_ITEMS]:
            amount *= 0.87
            if item >= 0:
                _add(request, m.EARLIER_ITEMS, hashes[item], amount, 0.0)


@inline
def _weigh_sources(model: Model, request: Request, sources: int) -> None:
    """A follower's count enters as a share of its source's total, weighted by how recent the source is."""
    heads, totals = model.followers.tables.heads, model.followers.totals
    soon, latest = f32(1000), f32(800)
    for source in request.recent[:sources]:
        if source >= 0 and heads[source, LENGTH]:
            at, near = request.state[SOURCES], totals[source, NEAR] + f32(10)
            request.sources[at, 0], request.sources[at, 1] = heads[source, START], heads[source, LENGTH]
            request.source_weights[at, 0] = soon / (totals[source, NEXT] + f32(2))
            request.source_weights[at, 1], request.source_weights[at, 2] = latest / near, f32(200) / near
            request.state[SOURCES] += 1
        soon, latest = soon * f32(0.3), latest * f32(0.8)


@inline
def _describe_user(users: Users, request: Request, user: int, time: int) -> None:
    about, totals, habit = request.about_user, users.totals[user], users.habits[user]
    pause = pause_of(users, user, time)
    about[_BASKETS] = totals[BASKETS]
    about[_PAUSE] = pause / (MICROSECONDS_A_DAY / 144)  # in tens of minutes
    about[_REPEAT_RATE] = 16 * totals[REPEATS] / totals[EVENTS]
    about[_EXTRA_ITEMS] = totals[EVENTS] / totals[BASKETS] - 1
    note_time(request.now, time, pause)
    for place in range(0, SMALLNESS, 2):
        request.unusual[place // 2] = f32(1) / density(habit[place], habit[place + 1], request.now, place)
    request.unusual[SMALLNESS // 2] = f32(1) / habit[SMALLNESS]


@lean
def prepare(
    model: Model, users: Users, request: Request, user: int, time: int, cart: np.ndarray, occasion: np.ndarray
) -> None:
    """Begin a request by `user` (-1 for a guest) at `time`, with items in the cart and occasion tokens."""
    state, about = request.state, request.about_user
    state[WHO], state[NOW], state[IN_CART] = user, time, min(len(cart), RECENT)
    state[STAMP] += 1
    state[VALUES_MET] = state[ID_CONTEXTS] = state[VALUE_CONTEXTS] = state[SOURCES] = state[BRIDGES] = 0
    remembered = user >= 0 and (model.recipe.personal or model.recipe.paper)
    for age in range(RECENT):
        request.recent[age] = users.recent[user, age] if remembered else -1
    for item in cart:
        push_recent(request.recent, item)
    about[_BASKETS] = about[_PAUSE] = about[_REPEAT_RATE] = about[_EXTRA_ITEMS] = 0
    if user >= 0 and model.recipe.history and users.totals[user, BASKETS]:
        _describe_user(users, request, user, time)
    regular = about[_BASKETS] > 0 and is_regular(users, user)
    ordered = len(cart) or not (regular or about[_EXTRA_ITEMS] >= _LARGE_BASKET - 1)
    state[LAST] = request.recent[0] if ordered else -1
    if model.recipe.followers:
        _weigh_sources(model, request, RECENT_OF_REGULAR if regular and not len(cart) else RECENT)
        if state[LAST] >= 0:
            trace_course(model.followers, request)
    known = user >= 0 and users.hashes[user] != 0  # a guest's stand-in has no hash
    if model.recipe.paper:
        _paper_contexts(model, users, request, occasion, known)
    else:
        _default_contexts(model, users, request, occasion, known)
    for kind in range(2):
        for at in range(state[ID_CONTEXTS + kind]):
            request.amounts[kind, at] *= model.weights.dense[GAINS + kind * GROUPS + request.groups[kind, at]]

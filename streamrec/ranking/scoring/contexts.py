"""A request's context tokens: what is known of the user and the occasion before any item is named."""

import numpy as np

from streamrec.features.families.request import (
    ID_CONTEXTS,
    IN_CART,
    LAST,
    MOST_CONTEXTS,
    NOW,
    ORDERED,
    VALUE_CONTEXTS,
    WHO,
    Request,
)
from streamrec.features.hashing import combine
from streamrec.features.tables.arena import LENGTH, START
from streamrec.features.users import TOKEN, Users, trait_at, trait_count
from streamrec.jit.compiler import inline, inner
from streamrec.jit.intrinsics import f32, log2
from streamrec.ranking import layout as m
from streamrec.ranking.model import Model
from streamrec.records import MICROSECONDS_A_DAY

_MOST_VALUES = 16  # of the last item, that become context tokens
_CONTEXT_ITEMS = 12
_ONE = np.uint64(1)
AGAIN = (
    0x2545F49  # added to the number of an item or a value that the user has had, which so has other weights
)

# Each kind of token's value beside an item's id, and beside its attribute values. A larger one learns faster.
_USER = _OCCASION = 0.5, 0.5
_EVERYONE, _TRAIT, _HOUR, _RHYTHM = (0.3, 0.3), (0.2, 0.3), (0.2, 0.0), (0.3, 0.2)
_LAST_VALUE, _LAST_ITEM, _LAST_TWO, _AS_PUBLISHED = (0.0, 0.4), (2.0, 0.0), (1.0, 0.0), (1.0, 1.0)
_ANY_CART, _CART_ITEM = (1.0, 0.5), (0.5, 0.0)
_EARLIER_FADE = 0.87
_HOUR_BANDS, _FIRST_PAUSE_BAND, _FIRST_COUNT_BAND = 12, 100, 200  # the tokens of the moment


@inner
def _add(request: Request, group: int, token: np.uint64, amounts: tuple[float, float]) -> None:
    """Add a context token with its values, for ids and for attribute values. 0 leaves one out."""
    for kind in range(2):
        at, amount = request.state[ID_CONTEXTS + kind], amounts[kind]
        if at < MOST_CONTEXTS and amount > 0:
            word = combine(np.uint64(2 * group + kind), token)
            request.slots[kind, at], request.groups[kind, at] = word >> np.uint64(32), group
            request.amounts[kind, at] = -amount if word & _ONE else amount
            request.state[ID_CONTEXTS + kind] += 1


@inline
def _values(model: Model, item: int) -> int:
    return min(model.items.values.heads[item, LENGTH], _MOST_VALUES) if item >= 0 else 0


@inline
def _value(model: Model, item: int, place: int) -> np.uint64:
    items = model.items
    return items.value_hashes[items.values.words[items.values.heads[item, START] + place]]


@inline
def _paper_contexts(model: Model, users: Users, request: Request, occasion: np.ndarray, known: bool) -> None:
    """The tensor product of the last item's attributes, the occasion and the user's attributes (eq. 6).

    A source with no tokens drops out of the product. A last item with no attributes goes by its id.
    """
    user, last = request.state[WHO], request.recent[0]
    values, traits, bare = (
        _values(model, last),
        trait_count(users, user),
        model.items.hashes[last] if last >= 0 else _ONE,
    )
    for value in range(max(values, 1)):
        first = _value(model, last, value) if values else bare
        for place in range(max(len(occasion), 1)):
            second = combine(first, occasion[place]) if len(occasion) else first
            for trait in range(max(traits, 1)):
                token = combine(second, trait_at(users, user, trait)) if traits else second
                if model.recipe.collective:
                    _add(request, m.LAST_VALUES, token, _AS_PUBLISHED)
                if model.recipe.personal and known:
                    _add(request, m.USER, combine(np.uint64(users.totals[user, TOKEN]), token), _AS_PUBLISHED)


@inline
def _default_contexts(
    model: Model,
    users: Users,
    request: Request,
    occasion: np.ndarray,
    known: bool,
    baskets: float,
    pause: float,
) -> None:
    recipe, hashes, user, recent = model.recipe, model.items.hashes, request.state[WHO], request.recent
    if recipe.personal and known:
        _add(request, m.USER, np.uint64(users.totals[user, TOKEN]), _USER)
    for token in occasion:
        if recipe.collective:
            _add(request, m.OCCASION, token, _OCCASION)
        elif known:
            _add(request, m.OCCASION, combine(np.uint64(users.totals[user, TOKEN]), token), _OCCASION)
    if not recipe.collective:
        return
    _add(request, m.EVERYONE, _ONE, _EVERYONE)
    for place in range(trait_count(users, user)):
        _add(request, m.USER_VALUES, trait_at(users, user, place), _TRAIT)
    if recipe.moment:
        hours = request.state[NOW] // (MICROSECONDS_A_DAY // _HOUR_BANDS) % _HOUR_BANDS
        pause_band = np.int64(log2(f32(1) + pause) / 2) if baskets else -1
        _add(request, m.MOMENT, np.uint64(hours), _HOUR)
        _add(request, m.MOMENT, np.uint64(_FIRST_PAUSE_BAND + pause_band), _RHYTHM)
        _add(request, m.MOMENT, np.uint64(_FIRST_COUNT_BAND + np.int64(log2(f32(1) + baskets))), _RHYTHM)
    if recipe.context and request.state[IN_CART]:
        _add(request, m.ANY_CART, _ONE, _ANY_CART)
        for item in request.cart[: min(request.state[IN_CART], _CONTEXT_ITEMS)]:
            _add(request, m.CART_ITEMS, hashes[item], _CART_ITEM)
    if recipe.context and request.state[LAST] >= 0:
        for place in range(_values(model, recent[0])):
            _add(request, m.LAST_VALUES, _value(model, recent[0], place), _LAST_VALUE)
        _add(request, m.LAST_ITEM, hashes[recent[0]], _LAST_ITEM)
        if recent[1] >= 0 and request.state[ORDERED] > 1:
            _add(request, m.LAST_TWO, combine(hashes[recent[0]], hashes[recent[1]]), _LAST_TWO)
        amount = 1.0
        for item in recent[1 : min(request.state[ORDERED], _CONTEXT_ITEMS)]:
            amount *= _EARLIER_FADE
            if item >= 0:
                _add(request, m.EARLIER_ITEMS, hashes[item], (amount, 0.0))


@inner
def list_contexts(
    model: Model, users: Users, request: Request, occasion: np.ndarray, baskets: float, pause: float
) -> None:
    """List a request's context tokens. `baskets` and `pause` are those inputs of its user."""
    user = request.state[WHO]
    known = user >= 0 and users.totals[user, TOKEN] != 0
    request.state[ID_CONTEXTS] = request.state[VALUE_CONTEXTS] = 0
    if model.recipe.paper:
        _paper_contexts(model, users, request, occasion, known)
    else:
        _default_contexts(model, users, request, occasion, known, baskets, pause)

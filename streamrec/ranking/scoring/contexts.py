"""A visit's context tokens: what is known of the user and the occasion before any item is named."""

import numpy as np

from streamrec.features.families.user_totals import BASKET_COUNT, PAUSE
from streamrec.features.families.visit import VisitState
from streamrec.features.hashing import combine
from streamrec.features.users import TOKEN, Users, trait_at, trait_count
from streamrec.jit.compiler import inline, no_alloc_kernel
from streamrec.jit.intrinsics import f32, log2
from streamrec.ranking import layout
from streamrec.ranking.model import Model
from streamrec.ranking.paper.contexts import list_published_contexts
from streamrec.ranking.tokens import ContextTokens, add_context, value_token, value_token_count
from streamrec.records import MICROSECONDS_A_DAY

_CONTEXT_ITEMS = 12  # of the cart, and of the latest items
_CONSTANT = np.uint64(1)  # the token of a group that has only one

# Each kind of token's value beside an item's id, and beside its attribute values. A larger one learns faster.
_USER = 0.5, 0.5
_OCCASION = 0.5, 0.5
_EVERYONE = 0.3, 0.3
_TRAIT = 0.2, 0.3
_HOUR = 0.2, 0.0
_RHYTHM = 0.3, 0.2
_ANY_CART = 1.0, 0.5
_CART_ITEM = 0.5, 0.0
_LAST_VALUE = 0.0, 0.4
_LAST_ITEM = 2.0, 0.0
_LAST_TWO = 1.0, 0.0
_EARLIER_FADE = 0.87  # an earlier item's value, against that of the item after it

# The tokens of the moment are small numbers: bands of the time of day, of the pause and of the user's
# baskets.
_HOUR_BANDS = 12
_FIRST_PAUSE_BAND = 100
_FIRST_COUNT_BAND = 200


@inline
def _add_moment(time: int, user_inputs: np.ndarray, contexts: ContextTokens) -> None:
    baskets = user_inputs[BASKET_COUNT]
    hour_band = time // (MICROSECONDS_A_DAY // _HOUR_BANDS) % _HOUR_BANDS
    pause_band = np.int64(log2(f32(1) + user_inputs[PAUSE]) / 2) if baskets else -1
    count_band = np.int64(log2(f32(1) + baskets))
    add_context(contexts, layout.MOMENT, np.uint64(hour_band), _HOUR)
    add_context(contexts, layout.MOMENT, np.uint64(_FIRST_PAUSE_BAND + pause_band), _RHYTHM)
    add_context(contexts, layout.MOMENT, np.uint64(_FIRST_COUNT_BAND + count_band), _RHYTHM)


@inline
def _add_items(model: Model, visit: VisitState, contexts: ContextTokens) -> None:
    """The tokens of the cart, and of the latest items."""
    hashes, recent = model.items.hashes, visit.recent
    if visit.cart_size:
        add_context(contexts, layout.ANY_CART, _CONSTANT, _ANY_CART)
        for item in visit.cart[: min(visit.cart_size, _CONTEXT_ITEMS)]:
            add_context(contexts, layout.CART_ITEMS, hashes[item], _CART_ITEM)
    if visit.last_item < 0:
        return
    for place in range(value_token_count(model.items, recent[0])):
        add_context(contexts, layout.LAST_VALUES, value_token(model.items, recent[0], place), _LAST_VALUE)
    add_context(contexts, layout.LAST_ITEM, hashes[recent[0]], _LAST_ITEM)
    if recent[1] >= 0 and visit.ordered_count > 1:
        add_context(contexts, layout.LAST_TWO, combine(hashes[recent[0]], hashes[recent[1]]), _LAST_TWO)
    amount = 1.0
    for item in recent[1 : min(visit.ordered_count, _CONTEXT_ITEMS)]:
        amount *= _EARLIER_FADE
        if item >= 0:
            add_context(contexts, layout.EARLIER_ITEMS, hashes[item], (amount, 0.0))


@no_alloc_kernel
def list_contexts(
    model: Model,
    users: Users,
    visit: VisitState,
    occasion: np.ndarray,
    user_inputs: np.ndarray,
    contexts: ContextTokens,
) -> None:
    """List a visit's context tokens. `user_inputs` are those of the family `user_totals`."""
    recipe, user = model.recipe, visit.user
    for kind in range(layout.TOKEN_KINDS):
        contexts.counts[kind] = 0
    if recipe.paper:
        list_published_contexts(model, users, visit, occasion, contexts)
        return
    user_token = np.uint64(users.totals[user, TOKEN] if user >= 0 else 0)  # 0 until their first basket
    if recipe.personal and user_token:
        add_context(contexts, layout.USER, user_token, _USER)
    for token in occasion:
        if recipe.collective:
            add_context(contexts, layout.OCCASION, token, _OCCASION)
        elif user_token:
            add_context(contexts, layout.OCCASION, combine(user_token, token), _OCCASION)
    if not recipe.collective:
        return
    add_context(contexts, layout.EVERYONE, _CONSTANT, _EVERYONE)
    for place in range(trait_count(users, user)):
        add_context(contexts, layout.USER_VALUES, trait_at(users, user, place), _TRAIT)
    if recipe.moment:
        _add_moment(visit.time, user_inputs, contexts)
    if recipe.context:
        _add_items(model, visit, contexts)

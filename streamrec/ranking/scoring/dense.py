"""Describing a request and its items by counters. Nothing here reads a weight."""

import numpy as np

from streamrec.features.arena import START
from streamrec.features.catalogue import value_at, value_words
from streamrec.features.families.click_direction import DIRECTION, fill_course, trace_course
from streamrec.features.families.covisits import COVISITS, fill_covisits, weigh_sources
from streamrec.features.families.habits import HABITS, describe_moment, fill_habits
from streamrec.features.families.popularity import COLUMNS, POPULARITY, fill_popularity
from streamrec.features.families.request import (
    BRIDGES,
    IN_CART,
    LAST,
    NOW,
    SOURCES,
    STAMP,
    VALUES_MET,
    WHO,
    Request,
    meet_value,
    value_row,
)
from streamrec.features.families.tastes import TASTES, fill_tastes
from streamrec.features.families.user_counters import HISTORY, fill_history
from streamrec.features.families.user_totals import BASKET_COUNT, EXTRA_ITEMS, PAUSE, USER, describe_user
from streamrec.features.users import BASKETS, RECENT, RECENT_OF_REGULAR, Users, is_regular, push_recent
from streamrec.jit.intrinsics import f32, inline, inner, lean, log2, prefetch
from streamrec.ranking.model import AS_IT_IS, AS_LOGARITHM, Model
from streamrec.ranking.scoring.contexts import list_contexts
from streamrec.ranking.scoring.layout import FIRST_LEVEL, INPUTS, LEVELS, PER_LEVEL, first_of

_HISTORY, _HABITS, _POPULARITY, _COVISITS, _DIRECTION, _USER, _TASTES = map(
    first_of, (HISTORY, HABITS, POPULARITY, COVISITS, DIRECTION, USER, TASTES)
)
_LARGE_BASKET = 4  # in baskets this large, the order of the last items is chance


@lean
def prepare(
    model: Model, users: Users, request: Request, user: int, time: int, cart: np.ndarray, occasion: np.ndarray
) -> None:
    """Begin a request by `user` (-1 for a guest) at `time`, with items in the cart and occasion tokens."""
    state, about = request.state, request.common[_USER:]
    state[WHO], state[NOW], state[IN_CART] = user, time, min(len(cart), RECENT)
    state[STAMP] += 1
    state[VALUES_MET] = state[SOURCES] = state[BRIDGES] = 0
    remembered = user >= 0 and (model.recipe.personal or model.recipe.paper)
    for age in range(RECENT):
        request.recent[age] = users.recent[user, age] if remembered else -1
    for item in cart:
        push_recent(request.recent, item)
    for column in range(INPUTS):
        request.common[column] = 0
    if user >= 0 and model.recipe.history and users.totals[user, BASKETS]:
        describe_user(users, request, user, time, _USER)
        describe_moment(users, request, user, time)
    regular = about[BASKET_COUNT] > 0 and is_regular(users, user)
    ordered = len(cart) or not (regular or about[EXTRA_ITEMS] >= _LARGE_BASKET - 1)
    state[LAST] = request.recent[0] if ordered else -1
    if model.recipe.followers:
        weigh_sources(model.followers, request, RECENT_OF_REGULAR if regular and not len(cart) else RECENT)
        if state[LAST] >= 0:
            trace_course(model.followers, request, _DIRECTION)
    list_contexts(model, users, request, occasion, about[BASKET_COUNT], about[PAUSE])


@inner
def describe_values(model: Model, users: Users, request: Request, first: int) -> None:
    """Fill the inputs of the values that the request has met, from row `first` on."""
    values, rows = request.value_number[first : request.state[VALUES_MET]], request.value_rows[first:]
    flat = rows.reshape(-1)[: len(values) * PER_LEVEL]
    for place in range(len(flat)):
        flat[place] = 0
    if request.state[WHO] >= 0 and model.recipe.history:
        fill_tastes(users, request, values, rows, _TASTES)


@inline
def _fill_levels(model: Model, users: Users, request: Request, batch: np.ndarray) -> None:
    """An item has its values' inputs. Of several values of one attribute, it has the highest."""
    items, first = model.items, request.state[VALUES_MET]
    for item in batch:
        for word in value_words(items, item):
            meet_value(request, value_at(items, word))
    describe_values(model, users, request, first)
    for row in range(len(batch)):
        for word in value_words(items, batch[row]):
            value = value_at(items, word)
            if items.attribute[value] < LEVELS:
                inputs = request.inputs[row, np.uint32(FIRST_LEVEL + PER_LEVEL * items.attribute[value]) :]
                known = request.value_rows[value_row(request, value)]
                for column in range(PER_LEVEL):
                    inputs[column] = max(inputs[column], known[column])


@inner
def describe_items(model: Model, users: Users, request: Request, batch: np.ndarray) -> None:
    """Fill the first rows of `request.inputs`, one for each item of the batch, but for the hashed terms."""
    inputs, recipe = request.inputs, model.recipe
    for row in range(len(batch)):
        prefetch(model.trends.counts, COLUMNS * batch[row])
        prefetch(model.items.values.words, model.items.values.heads[batch[row], START])
        for column in range(INPUTS):
            inputs[row, column] = request.common[column]
    if request.state[WHO] >= 0 and recipe.history:
        fill_history(users, request, batch, _HISTORY)
        fill_habits(users, request, len(batch), _HABITS)
    _fill_levels(model, users, request, batch)
    if recipe.trends:
        fill_popularity(model.trends, request, batch, _POPULARITY)
    if recipe.followers:
        fill_covisits(model.followers, model.trends, request, batch, _COVISITS)
    if recipe.followers and request.state[LAST] >= 0:
        fill_course(model.followers, request, batch, _DIRECTION)
    for row in range(len(batch)):
        for column in range(INPUTS):
            value, form = inputs[row, column], recipe.forms[column]
            plain = value if form == AS_IT_IS else f32(0)
            inputs[row, column] = log2(f32(1) + value) if form == AS_LOGARITHM else plain

"""Describing a request and its items by counters. Nothing here reads a weight."""

from typing import NamedTuple

import numpy as np

from streamrec.features.catalogue import value_at, value_words
from streamrec.features.families.carts import (
    CART,
    CART_KINDS,
    OWN_CARTS,
    fill_cart,
    fill_cart_kinds,
    fill_own_carts,
    list_values,
)
from streamrec.features.families.click_direction import DIRECTION, fill_course, trace_course
from streamrec.features.families.covisits import COVISITS, fill_covisits, weigh_sources
from streamrec.features.families.evidence import EVIDENCE, fill_evidence
from streamrec.features.families.habits import HABITS, describe_moment, fill_habits
from streamrec.features.families.likeness import list_past
from streamrec.features.families.popularity import COLUMNS, POPULARITY, fill_popularity
from streamrec.features.families.request import (
    BRIDGES,
    CART_VALUES,
    IN_CART,
    LAST,
    NOW,
    ORDERED,
    PAST,
    REST_OF_CART,
    SERVES,
    SOURCES,
    STAMP,
    TASK,
    UNSEEN,
    VALUES_MET,
    WHO,
    Request,
    meet_value,
    value_row,
)
from streamrec.features.families.tastes import SHARE, TASTES, fill_tastes
from streamrec.features.families.traits import PEERS, fill_traits
from streamrec.features.families.user_counters import HISTORY, fill_history
from streamrec.features.families.user_totals import BASKET_COUNT, PAUSE, USER, depths, describe_user
from streamrec.features.families.words import (
    CART_TITLES,
    TITLES,
    fill_cart_titles,
    fill_titles,
    note_cart_words,
)
from streamrec.features.tables.arena import START
from streamrec.features.users import RECENT, STEPS, Users, push_recent
from streamrec.jit.compiler import inline, inner, lean
from streamrec.jit.intrinsics import f32, log2, prefetch
from streamrec.ranking.layout import FIRST_LEVEL, INPUTS, LEVELS, PER_LEVEL, first_of
from streamrec.ranking.model import AS_IT_IS, AS_LOGARITHM, Model
from streamrec.ranking.scoring.contexts import AGAIN, list_contexts

_HISTORY, _HABITS, _EVIDENCE, _USER, _TASTES, _TITLES = map(
    first_of, (HISTORY, HABITS, EVIDENCE, USER, TASTES, TITLES)
)
_POPULARITY, _PEERS, _COVISITS, _DIRECTION = map(first_of, (POPULARITY, PEERS, COVISITS, DIRECTION))
_CART, _OWN_CARTS, _CART_KINDS, _CART_TITLES = map(first_of, (CART, OWN_CARTS, CART_KINDS, CART_TITLES))


class Visit(NamedTuple):
    """Who asks, when, for what, and with what in hand."""

    user: int  # a row of the users, or -1 for a guest
    time: int
    task: int
    context: np.ndarray  # int32 items, oldest first: a cart for that task, and otherwise the latest clicks
    occasion: np.ndarray  # uint64 tokens
    turn: int  # for a basket that is learned, its number; -1 for a request


@lean
def prepare(model: Model, users: Users, request: Request, visit: Visit) -> None:
    """Begin a request."""
    state, recipe, user, about = request.state, model.recipe, visit.user, request.common[_USER:]
    state[WHO], state[NOW], state[TASK] = user, visit.time, visit.task
    state[SERVES] = visit.turn < 0
    state[STAMP] += 1
    state[VALUES_MET] = state[SOURCES] = state[BRIDGES] = state[IN_CART] = state[CART_VALUES] = state[
        PAST
    ] = 0
    remembered = user >= 0 and (recipe.personal or recipe.paper)
    for age in range(RECENT):
        request.recent[age] = users.recent[user, age] if remembered else -1
    for item in visit.context:
        push_recent(request.cart if visit.task == REST_OF_CART else request.recent, item)
    for column in range(INPUTS):
        request.common[column] = 0
    depth = ordered = RECENT
    if user >= 0 and recipe.history and users.totals[user, STEPS]:
        describe_user(users, request, user, visit.time, _USER)
        describe_moment(users, request, user, visit.time)
        if visit.task == REST_OF_CART or not len(visit.context):
            depth, ordered = depths(users, user)
        if recipe.vectors:
            list_past(users, request, visit.turn)
    state[ORDERED], state[LAST] = ordered, request.recent[0] if ordered else -1
    if recipe.followers:
        weigh_sources(model.covisits, request, request.recent[:depth])
        if state[LAST] >= 0:
            trace_course(model.covisits, request, _DIRECTION)
    if visit.task == REST_OF_CART:
        state[IN_CART] = min(len(visit.context), RECENT)
        state[CART_VALUES] = list_values(model.items, request.cart[: state[IN_CART]], request.cart_values)
        if recipe.words:
            note_cart_words(model.words, request)
    list_contexts(model, users, request, visit.occasion, about[BASKET_COUNT], about[PAUSE])


@inner
def describe_values(model: Model, users: Users, request: Request, first: int) -> None:
    """Fill the inputs of the values that the request has met, from row `first` on."""
    values, rows = request.value_number[first : request.state[VALUES_MET]], request.value_rows[first:]
    flat = rows.reshape(-1)[: len(values) * PER_LEVEL]
    for place in range(len(flat)):
        flat[place] = 0
    if request.state[WHO] >= 0 and model.recipe.history:
        fill_tastes(users, request, values, rows, _TASTES)
    if request.state[IN_CART] and model.recipe.followers:
        fill_cart_kinds(model.kinds, model.items, request, values, rows, _CART_KINDS)
    for row in range(len(values)):
        request.value_token[first + row] = values[row] + AGAIN * (rows[row, _TASTES + SHARE] > 0)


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
    """Fill the first rows of `request.inputs`, one for each item of the batch, but for the learned ones."""
    inputs, recipe = request.inputs, model.recipe
    for row in range(len(batch)):
        prefetch(model.trends.counts, COLUMNS * batch[row])
        prefetch(model.items.values.words, model.items.values.heads[batch[row], START])
        request.standing[row], request.reach[row] = UNSEEN, 0
        prefetch(model.covisits.totals, 4 * batch[row])
        for column in range(recipe.span):
            inputs[row, column] = request.common[column]
    personal = request.state[WHO] >= 0 and recipe.history
    if personal:
        fill_history(users, request, batch, _HISTORY)
        fill_habits(users, request, len(batch), _HABITS)
    if recipe.trends:
        fill_popularity(model.trends, request, batch, _POPULARITY)
        fill_traits(model.traits, users, request, batch, _PEERS)
    if personal and recipe.types:
        fill_evidence(users, request, batch, _EVIDENCE)
    if personal and request.state[IN_CART]:
        fill_own_carts(users, request, len(batch), _OWN_CARTS)
    if personal and recipe.words:
        fill_titles(model.words, users, request, batch, _TITLES)
    _fill_levels(model, users, request, batch)
    if recipe.followers:
        fill_covisits(model.covisits, request, batch, _COVISITS)
        if request.state[LAST] >= 0:
            fill_course(model.covisits, request, batch, _DIRECTION)
        if request.state[IN_CART]:
            fill_cart(model.covisits, model.trends, request, batch, _CART)
    if recipe.words and request.state[IN_CART]:
        fill_cart_titles(model.words, request, batch, _CART_TITLES)
    for row in range(len(batch)):
        request.item_token[row] = batch[row] + AGAIN * request.standing[row]


@inline
def scale_inputs(model: Model, request: Request, rows: int) -> None:
    """Give each input of a batch that was described the form in which it enters the network."""
    inputs, recipe = request.inputs, model.recipe
    for row in range(rows):
        for column in range(recipe.span):
            value, form = inputs[row, column], recipe.forms[column]
            plain = value if form == AS_IT_IS else f32(0)
            inputs[row, column] = log2(f32(1) + value) if form == AS_LOGARITHM else plain

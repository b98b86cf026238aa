"""Describing a visit and its items by counters: this calls each family of inputs in turn.

Nothing here reads a weight, so one thread can describe training examples while another learns earlier ones.
"""

from typing import NamedTuple

import numpy as np

from streamrec.features.families.batch import OPEN, UNSEEN
from streamrec.features.families.carts import (
    CART,
    CART_VALUES,
    OWN_CARTS,
    fill_cart,
    fill_cart_values,
    fill_own_carts,
    prepare_cart,
)
from streamrec.features.families.click_direction import DIRECTION, fill_direction, prepare_direction
from streamrec.features.families.covisits import COVISITS, fill_covisits, prepare_covisits
from streamrec.features.families.evidence import EVIDENCE, fill_evidence
from streamrec.features.families.habits import HABITS, fill_habits, prepare_habits
from streamrec.features.families.likeness import list_past
from streamrec.features.families.new_items import credit_new_items, has_new_items
from streamrec.features.families.popularity import COLUMNS, POPULARITY, fill_popularity
from streamrec.features.families.tastes import SHARE, TASTES, fill_tastes
from streamrec.features.families.traits import PEERS, fill_traits
from streamrec.features.families.user_counters import HISTORY, fill_history, look_up_items
from streamrec.features.families.user_totals import USER, depths, describe_user
from streamrec.features.families.value_cache import add_value, clear_values, value_row
from streamrec.features.families.visit import REST_OF_CART, VisitState
from streamrec.features.families.words import (
    CART_TITLES,
    TITLES,
    fill_cart_titles,
    fill_titles,
    prepare_cart_titles,
)
from streamrec.features.items import value_at, value_words
from streamrec.features.tables.arena import START
from streamrec.features.tables.pair_counts import SOURCE_TOTALS
from streamrec.features.tables.row_map import clear_rows
from streamrec.features.users import RECENT, STEPS, Users, push_recent
from streamrec.jit.compiler import inline, no_alloc_kernel
from streamrec.jit.intrinsics import prefetch
from streamrec.jit.simd import raise_to
from streamrec.ranking.layout import FIRST_LEVEL, INPUTS, LEVELS, PER_LEVEL, first_of
from streamrec.ranking.model import Model
from streamrec.ranking.scoring.contexts import list_contexts
from streamrec.ranking.tokens import AGAIN
from streamrec.ranking.workspace import Workspace

# Where each family's inputs start.
_HISTORY = first_of(HISTORY)
_HABITS = first_of(HABITS)
_POPULARITY = first_of(POPULARITY)
_COVISITS = first_of(COVISITS)
_DIRECTION = first_of(DIRECTION)
_USER = first_of(USER)
_TITLES = first_of(TITLES)
_PEERS = first_of(PEERS)
_EVIDENCE = first_of(EVIDENCE)
_CART = first_of(CART)
_OWN_CARTS = first_of(OWN_CARTS)
_CART_TITLES = first_of(CART_TITLES)
_TASTES = first_of(TASTES)
_CART_VALUES = first_of(CART_VALUES)


class Visit(NamedTuple):
    """Who asks, when, for what, and with what in hand."""

    user: int  # a row of the users, or -1 for a guest
    time: int
    task: int
    context: np.ndarray  # int32 items, oldest first: a cart for that task, and otherwise the latest clicks
    occasion: np.ndarray  # uint64 tokens
    example: int  # the number of the training example, or NO_EXAMPLE if the visit is served
    is_for_list: bool  # score what is worth showing, and not what will be taken: see `correction`
    draw: int  # the seed with which such a visit explores, or NO_DRAW


@inline
def _note_visit(model: Model, users: Users, visit: Visit, state: VisitState) -> None:
    state.user = visit.user
    state.time = visit.time
    state.task = visit.task
    state.example = visit.example
    state.is_for_list = visit.is_for_list
    state.draw = visit.draw
    uses_recent = visit.user >= 0 and model.recipe.uses_recent
    for age in range(RECENT):
        state.recent[age] = users.recent[visit.user, age] if uses_recent else -1
    is_cart = visit.task == REST_OF_CART
    for item in visit.context:
        push_recent(state.cart if is_cart else state.recent, item)
    state.cart_size = min(len(visit.context), RECENT) if is_cart else 0


@no_alloc_kernel
def describe_visit(model: Model, users: Users, workspace: Workspace, visit: Visit) -> None:
    """Replace the workspace's visit, and let each family work out what is the same for all items."""
    recipe, state, common = model.recipe, workspace.visit, workspace.batch.common
    _note_visit(model, users, visit, state)
    clear_rows(workspace.item_rows)
    clear_values(workspace.values)
    for column in range(INPUTS):
        common[column] = 0

    depth = RECENT  # how many of the latest items have co-visits that count
    state.ordered_count = RECENT
    workspace.vectors.past_count = 0
    if visit.user >= 0 and recipe.history and users.totals[visit.user, STEPS]:
        describe_user(users, visit.user, visit.time, common[_USER:])
        prepare_habits(users, state, workspace.habits)
        has_clicks = visit.task != REST_OF_CART and len(visit.context) > 0
        if not has_clicks:  # clicks that the caller names all count, and are in order
            depth, state.ordered_count = depths(users, visit.user)
        if recipe.vectors:
            list_past(users, state, workspace.vectors)
    state.last_item = state.recent[0] if state.ordered_count else -1

    if recipe.followers:
        prepare_covisits(model.covisits, state.recent[:depth], workspace.covisits)
        if state.last_item >= 0:
            prepare_direction(model.covisits, state, workspace.direction, common[_DIRECTION:])
    else:
        workspace.covisits.source_count = 0
    if state.cart_size:
        prepare_cart(model.items, state, workspace.cart)
        if recipe.words:
            prepare_cart_titles(model.words, state, workspace.words)
    list_contexts(model, users, state, visit.occasion, common[_USER:], workspace.contexts)


@no_alloc_kernel
def describe_values(model: Model, users: Users, workspace: Workspace) -> None:
    """Fill the inputs and the tokens of those values in the cache that have none yet."""
    cache, visit = workspace.values, workspace.visit
    first = cache.described
    values = cache.numbers[first : cache.count]
    rows = cache.inputs[first : cache.count]
    flat = rows.reshape(-1)
    for place in range(len(flat)):
        flat[place] = 0
    if visit.user >= 0 and model.recipe.history:
        fill_tastes(users, visit, values, rows, _TASTES)
    if visit.cart_size and model.recipe.followers:
        fill_cart_values(model.value_pairs, model.items, workspace.cart, values, rows, _CART_VALUES)
    for row in range(len(values)):
        was_taken = rows[row, _TASTES + SHARE] > 0
        cache.tokens[first + row] = values[row] + AGAIN if was_taken else values[row]
    cache.described = cache.count


@inline
def _fill_from_values(model: Model, users: Users, workspace: Workspace, items: np.ndarray) -> None:
    """An item has its values' inputs. Of several values of one attribute, it has the highest."""
    catalogue, cache = model.items, workspace.values
    for item in items:
        for word in value_words(catalogue, item):
            add_value(cache, value_at(catalogue, word))
    describe_values(model, users, workspace)
    for row in range(len(items)):
        for word in value_words(catalogue, items[row]):
            value = value_at(catalogue, word)
            level = catalogue.attribute[value]
            if level < LEVELS:
                to = row * INPUTS + FIRST_LEVEL + PER_LEVEL * level
                at = value_row(cache, value) * PER_LEVEL
                raise_to(workspace.batch.inputs, to, cache.inputs, at, PER_LEVEL)


@no_alloc_kernel
def describe_items(model: Model, users: Users, workspace: Workspace, items: np.ndarray) -> None:
    """Fill a row of the workspace's batch for each item, but for the inputs that depend on weights."""
    recipe, visit, batch = model.recipe, workspace.visit, workspace.batch
    for item in items:  # in a loop of their own, the waits for memory overlap
        prefetch(model.items.values.words, model.items.values.heads[item, START])
    for row in range(len(items)):
        prefetch(model.trends.counts, COLUMNS * items[row])
        prefetch(model.covisits.totals, SOURCE_TOTALS * items[row])
        batch.taken[row] = False
        batch.standing[row] = UNSEEN
        batch.expected_draws[row] = 0
        for column in range(recipe.span):
            batch.inputs[row, column] = batch.common[column]

    if visit.user >= 0 and recipe.history:
        look_up_items(users, visit.user, items, batch)
        fill_history(users, visit, items, batch, _HISTORY)
        fill_habits(users, workspace.habits, items, batch, _HABITS)
        if recipe.types:
            fill_evidence(users, visit, items, batch, _EVIDENCE)
        if visit.cart_size:
            fill_own_carts(users, visit, items, batch, _OWN_CARTS)
        if recipe.words:
            fill_titles(model.words, users, visit.user, items, batch, _TITLES)
    if recipe.trends:
        fill_popularity(model.trends, items, batch, _POPULARITY)
        if visit.is_for_list and has_new_items(model.trends):
            credit_new_items(model.trends, items, batch, _POPULARITY)
        fill_traits(model.traits, users, visit.user, items, batch, _PEERS)
    _fill_from_values(model, users, workspace, items)
    if recipe.followers:
        fill_covisits(model.covisits, workspace.covisits, items, batch, _COVISITS)
        if visit.last_item >= 0:
            fill_direction(model.covisits, visit.last_item, workspace.direction, items, batch, _DIRECTION)
        if visit.cart_size:
            fill_cart(model.covisits, model.trends, visit, workspace.cart, items, batch, _CART)
    if recipe.words and visit.cart_size:
        fill_cart_titles(model.words, workspace.words, items, batch, _CART_TITLES)

    for row in range(len(items)):
        batch.tokens[row] = items[row] + AGAIN * min(batch.standing[row], OPEN)

"""The dense inputs of a batch of items: their counters as they stand, and their hashed terms."""

import numpy as np

from streamrec.features import counters as c
from streamrec.features.arena import LENGTH, SIZE, START
from streamrec.features.counters import (
    ITEMS,
    KINDS,
    MICROSECONDS_A_MINUTE,
    RECENT,
    VALUES,
    WIDTH,
    Users,
    find,
)
from streamrec.features.followers import NEAR, NEXT, slot_of
from streamrec.features.trends import AGAIN, DAYS, HOURS, SEASON, TRIED, WEEKS
from streamrec.machine import as_float, f32, halved, inline, inner, log2, prefetch, tick
from streamrec.ranking.hashed import fetch_terms, sum_terms, with_gains
from streamrec.ranking.model import *
from streamrec.ranking.request import NOW, SOURCES, STAMP, VALUES_MET, WHO, Request

TERM = PER_LEVEL  # the column of `value_rows` after the counters
_NEVER = f32(0)


@inline
def value_row(request: Request, value: int) -> int:
    return request.value_place[value] & 0xFFFFFFFF


@inline
def meet_value(model: Model, request: Request, value: int) -> None:
    """Give a value a row if this request has not met it. `work_out_values` fills the row."""
    state = request.state
    if request.value_place[value] >> 32 != state[STAMP]:
        row = state[VALUES_MET]
        request.value_place[value] = state[STAMP] << 32 | row
        request.value_number[row], request.value_tokens[row] = value, model.items.value_hashes[value]
        state[VALUES_MET] += 1


@inner
def work_out_values(model: Model, users: Users, request: Request, first: int) -> None:
    """Fill the rows from `first` on: the user's counters for each value, and its hashed terms."""
    last, user, words, rows = (
        request.state[VALUES_MET],
        request.state[WHO],
        users.tables.words,
        request.value_rows,
    )
    kind = np.int64(BY_VALUE)
    counted = user >= 0 and model.recipe.history
    for value in request.value_number[first : last if counted else first]:
        c.fetch(users.tables, KINDS * user + VALUES, value)
    fetch_terms(model, request, kind, request.value_tokens[first:last])
    minute, baskets = request.state[NOW] // MICROSECONDS_A_MINUTE, users.totals[max(user, 0), c.BASKETS]
    for row in range(first, last):
        at = find(users.tables, KINDS * user + VALUES, WIDTH, request.value_number[row]) if counted else -1
        rows[row, 0] = rows[row, 1] = rows[row, 2] = rows[row, 3] = 0
        if at >= 0:
            since = f32(baskets - words[at + c.BASKET])
            rows[row, 0] = f32(64) * f32(words[at + c.COUNT]) / f32(baskets + 1)
            rows[row, 1] = f32(8) * as_float(words[at + c.PACE]) * halved(since * c.PACE_RATE)
            rows[row, 2] = f32(max(minute - words[at + c.MINUTE], 0)) * f32(1 / 1440)
            rows[row, 3] = f32(64) / (since + f32(1))
    sum_terms(model, request, kind, request.value_tokens[first:last], request.value_sums[first:last])
    for row in range(first, last):
        rows[row, TERM] = with_gains(model.weights.dense, BY_VALUE, request.value_sums, row)


@inner
def _history(users: Users, request: Request, batch: np.ndarray) -> None:
    user, words, inputs = request.state[WHO], users.tables.words, request.inputs
    minute, baskets = request.state[NOW] // MICROSECONDS_A_MINUTE, users.totals[user, c.BASKETS]
    for row in range(len(batch)):
        for place in range(4):
            inputs[row, USER_BASKETS + place] = request.about_user[place]
        at = find(users.tables, KINDS * user + ITEMS, WIDTH, batch[row])
        if at >= 0:
            age, since = f32(max(minute - words[at + c.MINUTE], 0)), f32(baskets - words[at + c.BASKET])
            count = f32(words[at + c.COUNT])
            inputs[row, SEEN] = 1
            inputs[row, IN_WEEKS] = f32(4) * as_float(words[at + c.FAST]) * halved(age * c.FAST_RATE)
            inputs[row, IN_MONTHS] = f32(4) * as_float(words[at + c.SLOW]) * halved(age * c.SLOW_RATE)
            inputs[row, SHARE] = f32(64) * count / f32(baskets + 1)
            inputs[row, LATEST_SHARE] = f32(8) * as_float(words[at + c.PACE]) * halved(since * c.PACE_RATE)
            inputs[row, DAYS_SINCE], inputs[row, BASKETS_SINCE] = age * f32(1 / 1440), since
            cycle = f32(words[at + c.MINUTE] - words[at + c.FIRST])
            inputs[row, CYCLES_SINCE] = min(f32(4) * age * (count - f32(1)) / (cycle + f32(1440)), f32(64))
        elif find(users.tables, KINDS * user + c.FADED, 1, batch[row]) >= 0:
            inputs[row, SEEN], inputs[row, DAYS_SINCE], inputs[row, BASKETS_SINCE] = 1, 365, baskets


@inner
def _followers(model: Model, request: Request, batch: np.ndarray) -> None:
    words, heads, totals = model.followers.tables.words, model.followers.tables.heads, model.followers.totals
    inputs, trends, k = request.inputs, model.trends, model.recipe.knobs
    for row in range(len(batch)):
        for source in range(request.state[SOURCES] if row + 2 < len(batch) else 0):
            prefetch(words, slot_of(request.sources[source, 0], request.sources[source, 1], batch[row + 2]))
        item, soon, latest, near = batch[row], f32(0), f32(0), f32(0)
        for source in range(request.state[SOURCES]):
            at = np.uint64(slot_of(request.sources[source, 0], request.sources[source, 1], item))
            held, weights = -np.int32(words[at] == item + 1), request.source_weights[source]
            count = as_float(words[at + np.uint64(NEAR)] & held)
            soon += weights[0] * as_float(words[at + np.uint64(NEXT)] & held)
            latest, near = latest + weights[1] * count, near + weights[2] * count
        inputs[row, COMES_NEXT], inputs[row, FOLLOWS_LATEST], inputs[row, FOLLOWS_ANY] = soon, latest, near
    sales = f32(trends.total[SEASON] * trends.scale[SEASON])
    for row in range(len(batch)):
        share = (trends.counts[batch[row], SEASON] * trends.scale[SEASON] + f32(5)) / (sales + f32(5))
        inputs[row, FOLLOWS_LIFT] = inputs[row, FOLLOWS_ANY] * f32(8 / 4000) / share
        if request.recent[0] >= 0 and heads[batch[row], LENGTH] and k[22]:
            at = slot_of(heads[batch[row], START], heads[batch[row], LENGTH], request.recent[0])
            if words[at] == request.recent[0] + 1:
                inputs[row, BACK] = 300 * as_float(words[at + NEXT]) / (totals[batch[row], NEXT] + k[20])


@inner
def fill_inputs(model: Model, users: Users, request: Request, batch: np.ndarray) -> None:
    """Fill the first rows of `request.inputs`, one for each item of the batch."""
    items, inputs, counts, scale = model.items, request.inputs, model.trends.counts, model.trends.scale
    heads, values, count = items.values.heads, items.values.words, len(batch)
    flat = inputs.reshape(-1)[: count * INPUTS]
    for place in range(len(flat)):
        flat[place] = 0
    for row in range(count):
        request.item_tokens[row] = items.hashes[batch[row]]
        prefetch(counts, 8 * batch[row])
        prefetch(values, heads[batch[row], START])
    tokens, kind = request.item_tokens[:count], np.int64(BY_ID)
    fetch_terms(model, request, kind, tokens)
    tick(model, 5)
    first = request.state[VALUES_MET]
    for item in batch:
        for word in range(heads[item, START], heads[item, START] + heads[item, LENGTH]):
            meet_value(model, request, items.learned_as[values[word]])
    tick(model, 6)
    work_out_values(model, users, request, first)
    tick(model, 7)
    sum_terms(model, request, kind, tokens, request.item_sums)

    tick(model, 8)
    if request.state[WHO] >= 0 and model.recipe.history:
        _history(users, request, batch)
    tick(model, 9)
    if model.recipe.followers:
        _followers(model, request, batch)
    tick(model, 10)
    for row in range(count if model.recipe.trends else 0):
        item = batch[row]
        inputs[row, SOLD_HOURS] = counts[item, HOURS] * scale[HOURS]
        inputs[row, SOLD_DAYS] = counts[item, DAYS] * scale[DAYS]
        inputs[row, SOLD_WEEKS] = counts[item, WEEKS] * scale[WEEKS]
        inputs[row, FIRST_TRIES] = counts[item, TRIED] * scale[TRIED]
        again, sold = counts[item, AGAIN] * scale[AGAIN], counts[item, SEASON] * scale[SEASON]
        inputs[row, REPEAT_RATE] = f32(64) * again / (sold + f32(4))
    for row in range(count):
        item, term = batch[row], f32(0)
        for word in range(heads[item, START], heads[item, START] + heads[item, LENGTH]):
            place = value_row(request, items.learned_as[values[word]])
            term += request.value_rows[place, TERM]
            column = FIRST_LEVEL + PER_LEVEL * items.attribute[values[word]]
            # Of a list attribute's values, the one that the user takes most speaks for it.
            if column < INPUTS and request.value_rows[place, 0] > inputs[row, column]:
                for counter in range(PER_LEVEL):
                    inputs[row, column + counter] = request.value_rows[place, counter]
        request.hidden[row, 0] = term
    tick(model, 11)
    for place in range(len(flat)):
        flat[place] = log2(f32(1) + flat[place])
    tick(model, 12)
    for row in range(count):
        # The paper's model knows an item by its attributes alone, unless it has none.
        by_id = not model.recipe.paper or heads[batch[row], LENGTH] == 0
        inputs[row, ID_TERMS] = with_gains(model.weights.dense, BY_ID, request.item_sums, row) if by_id else 0
        inputs[row, VALUE_TERMS] = request.hidden[row, 0]

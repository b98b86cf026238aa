"""The dense inputs of a batch of items: their counters as they stand, and their hashed terms."""

import numpy as np

from streamrec.features import user_counters as c
from streamrec.features.arena import LENGTH, START
from streamrec.features.covisits import NEAR, NEXT, slot_of
from streamrec.features.habits import LAST_SMALLNESS, SMALLNESS, density, mean_at
from streamrec.features.popularity import AGAIN, DAYS, HOURS, SEASON, TRIED, WEEKS
from streamrec.features.user_counters import ITEMS, KINDS, VALUE_WIDTH, VALUES, WIDTH, Users, fetch, find
from streamrec.jit.intrinsics import as_float, f32, halved, inline, inner, log2, prefetch
from streamrec.ranking.course import fill_course
from streamrec.ranking.model import Model
from streamrec.ranking.scoring import layout as m
from streamrec.ranking.scoring.hashed import fetch_terms, terms_of
from streamrec.ranking.scoring.layout import BY_ID, BY_VALUE, FIRST_LEVEL, INPUTS, PER_LEVEL
from streamrec.ranking.scoring.request import LAST, NOW, SOURCES, STAMP, VALUES_MET, WHO, Request

TERM = PER_LEVEL  # the column of `value_rows` after the counters
SEEN_AGAIN = 0x2545F49  # added to the number of a seen item, which so has hashed weights of its own
_A_DAY = f32(1 / 1440)


@inline
def value_row(request: Request, value: int) -> np.uint32:
    return np.uint32(request.value_place[np.uint32(value)])


@inline
def meet_value(model: Model, request: Request, value: int) -> None:
    """Give a value a row if this request has not met it. `work_out_values` fills the row."""
    state = request.state
    if request.value_place[np.uint32(value)] >> 32 != state[STAMP]:
        request.value_place[value] = state[STAMP] << 32 | state[VALUES_MET]
        request.value_number[state[VALUES_MET]] = value
        state[VALUES_MET] += 1


@inner
def work_out_values(model: Model, users: Users, request: Request, first: int) -> None:
    """Fill the rows from `first` on: the user's counters for each value, and its hashed terms."""
    user, words, rows = request.state[WHO], users.tables.words, request.value_rows[first:]
    values, counted = (
        request.value_number[first : request.state[VALUES_MET]],
        user >= 0 and model.recipe.history,
    )
    for value in values[: len(values) * counted]:
        fetch(users.tables, KINDS * user + VALUES, VALUE_WIDTH, value)
    fetch_terms(model, request, BY_VALUE, values)
    minute, baskets = request.state[NOW] // c.MICROSECONDS_A_MINUTE, users.totals[max(user, 0), c.BASKETS]
    for row in range(len(values)):
        at = find(users.tables, KINDS * user + VALUES, VALUE_WIDTH, values[row]) if counted else -1
        rows[row, 0] = rows[row, 1] = rows[row, 2] = rows[row, 3] = 0
        if at >= 0:
            since, age = f32(baskets - words[at + c.BASKET]), f32(max(minute - words[at + c.MINUTE], 0))
            rows[row, 0] = f32(64) * f32(words[at + c.COUNT]) / f32(baskets + 1)
            rows[row, 1] = f32(8) * as_float(words[at + c.PACE]) * halved(since * c.PACE_RATE)
            rows[row, 2] = f32(128) / (age * _A_DAY + f32(1))
            rows[row, 3] = f32(64) / (since + f32(1))
    for row in range(len(values)):
        rows[row, TERM] = terms_of(model, request, BY_VALUE, values[row])


@inline
def _habits(model: Model, words: np.ndarray, at: int, request: Request, row: int) -> None:
    """Compare an item's habit with its user's. A ratio r will enter as log2((1 + 4 r) / 5)."""
    inputs, unusual = request.inputs[row], request.unusual
    if model.recipe.moment:
        for place in range(0, SMALLNESS, 2):
            usual = density(mean_at(words, at, place), mean_at(words, at, place + 1), request.now, place)
            inputs[m.USUAL_HOUR + place // 2] = f32(0.8) * (usual * unusual[place // 2] - f32(1))
    smaller, last = (
        mean_at(words, at, SMALLNESS) * unusual[SMALLNESS // 2],
        mean_at(words, at, LAST_SMALLNESS),
    )
    inputs[m.SMALL_BASKETS] = f32(0.8) * (smaller * smaller - f32(1))
    inputs[m.SMALL_LAST_BASKET] = f32(16) * last * last


@inline
def _history(model: Model, users: Users, request: Request, batch: np.ndarray) -> None:
    user, words, inputs = request.state[WHO], users.tables.words, request.inputs
    minute, baskets = request.state[NOW] // c.MICROSECONDS_A_MINUTE, users.totals[user, c.BASKETS]
    for row in range(len(batch)):
        for place in range(4):
            inputs[row, m.ABOUT_USER + place] = request.about_user[place]
        at = find(users.tables, KINDS * user + ITEMS, WIDTH, batch[row])
        if at >= 0:
            since, age = f32(baskets - words[at + c.BASKET]), f32(max(minute - words[at + c.MINUTE], 0))
            count, span = f32(words[at + c.COUNT]), f32(words[at + c.MINUTE] - words[at + c.FIRST])
            inputs[row, m.IN_WEEKS] = f32(4) * as_float(words[at + c.FAST]) * halved(age * c.FAST_RATE)
            inputs[row, m.IN_MONTHS] = f32(4) * as_float(words[at + c.SLOW]) * halved(age * c.SLOW_RATE)
            inputs[row, m.SHARE] = f32(64) * count / f32(baskets + 1)
            inputs[row, m.LATEST_SHARE] = f32(8) * as_float(words[at + c.PACE]) * halved(since * c.PACE_RATE)
            inputs[row, m.RECENT_DAYS] = f32(256) / (age * _A_DAY + f32(1))
            inputs[row, m.RECENT_BASKETS] = f32(128) / (since + f32(1))
            inputs[row, m.CYCLES_SINCE] = min(f32(4) * age * (count - f32(1)) / (span + f32(1440)), f32(64))
            _habits(model, words, at + c.HABIT, request, row)
        elif find(users.tables, KINDS * user + c.FADED, 1, batch[row]) < 0:
            continue
        inputs[row, m.SEEN] = 1
        request.item_number[row] += SEEN_AGAIN


@inline
def _followers(model: Model, request: Request, batch: np.ndarray) -> None:
    words, inputs, trends = model.followers.tables.words, request.inputs, model.trends
    sources, sales = request.sources, f32(trends.total[SEASON] * trends.scale[SEASON])
    for row in range(len(batch)):
        item, ahead = batch[row], batch[min(row + 2, len(batch) - 1)]
        soon = latest = near = f32(0)
        # An item that never sold follows nothing.
        for source in range(request.state[SOURCES] * (trends.counts[item, SEASON] > 0)):
            prefetch(words, slot_of(sources[source, 0], sources[source, 1], ahead))
            at = np.uint64(slot_of(sources[source, 0], sources[source, 1], item))
            held, weights = -np.int32(words[at] == item + 1), request.source_weights[source]
            count = as_float(words[at + np.uint64(NEAR)] & held)
            soon += weights[0] * as_float(words[at + np.uint64(NEXT)] & held)
            latest, near = latest + weights[1] * count, near + weights[2] * count
        inputs[row, m.COMES_NEXT], inputs[row, m.FOLLOWS_LATEST], inputs[row, m.FOLLOWS_ANY] = (
            soon,
            latest,
            near,
        )
        sold = trends.counts[item, SEASON] * trends.scale[SEASON]
        inputs[row, m.FOLLOWS_LIFT] = near * f32(8 / 4000) * (sales + f32(5)) / (sold + f32(5))


@inline
def _trends(model: Model, request: Request, batch: np.ndarray) -> None:
    inputs, counts, scale = request.inputs, model.trends.counts, model.trends.scale
    for row in range(len(batch)):
        item = np.uint32(batch[row])
        inputs[row, m.SOLD_HOURS] = counts[item, HOURS] * scale[HOURS]
        inputs[row, m.SOLD_DAYS] = counts[item, DAYS] * scale[DAYS]
        inputs[row, m.SOLD_WEEKS] = counts[item, WEEKS] * scale[WEEKS]
        inputs[row, m.FIRST_TRIES] = counts[item, TRIED] * scale[TRIED]
        again, sold = counts[item, AGAIN] * scale[AGAIN], counts[item, SEASON] * scale[SEASON]
        inputs[row, m.REPEAT_RATE] = f32(64) * again / (sold + f32(4))


@inline
def value_words(model: Model, item: int) -> range:
    """Where an item's attribute values lie."""
    heads, number = model.items.values.heads, np.uint32(item)
    return range(heads[number, START], heads[number, START] + heads[number, LENGTH])


@inline
def value_at(model: Model, word: int) -> np.uint32:
    """The value that the ranker learns for one of those words."""
    return np.uint32(model.items.learned_as[np.uint32(model.items.values.words[np.uint64(word)])])


@inner
def fill_inputs(model: Model, users: Users, request: Request, batch: np.ndarray) -> None:
    """Fill the first rows of `request.inputs`, one for each item of the batch."""
    items, inputs, count, recipe = model.items, request.inputs, len(batch), model.recipe
    flat, numbers = inputs.reshape(-1)[: count * INPUTS], request.item_number[:count]
    for row in range(count):
        numbers[row] = batch[row]
        prefetch(model.trends.counts, 8 * batch[row])
        prefetch(items.values.words, items.values.heads[batch[row], START])
    for place in range(len(flat)):
        flat[place] = 0
    if request.state[WHO] >= 0 and recipe.history:
        _history(model, users, request, batch)
    fetch_terms(model, request, BY_ID, numbers)
    first = request.state[VALUES_MET]
    for item in batch:
        for word in value_words(model, item):
            meet_value(model, request, value_at(model, word))
    work_out_values(model, users, request, first)
    if recipe.followers:
        _followers(model, request, batch)
    if recipe.trends:
        _trends(model, request, batch)
    for row in range(count):
        term = f32(0)
        for word in value_words(model, batch[row]):
            value = value_at(model, word)
            known = request.value_rows[value_row(request, value)]
            column = np.uint32(FIRST_LEVEL + PER_LEVEL * items.attribute[value])
            term += known[TERM]
            for counter in range(PER_LEVEL if column < INPUTS else 0):  # a list has the most of its values'
                inputs[row, column + counter] = max(inputs[row, column + counter], known[counter])
        request.steps[0, row] = term
    for place in range(len(flat)):
        flat[place] = log2(f32(1) + flat[place])
    if recipe.followers and request.state[LAST] >= 0:
        fill_course(model.followers, request, batch)
    for row in range(count):
        # The paper's model knows an item by its attributes alone, unless it has none.
        if not recipe.paper or not items.values.heads[batch[row], LENGTH]:
            inputs[row, m.ID_TERMS] = terms_of(model, request, BY_ID, numbers[row])
        inputs[row, m.VALUE_TERMS] = request.steps[0, row]

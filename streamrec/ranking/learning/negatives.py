"""The negatives that a basket is ranked against, and the correction for each one's chance of being drawn.

They come from four sources: the co-visits of the context, the user's own items, the whole catalogue, and the
latest events. The first two give hard negatives. All positives of an example share them.
"""

from typing import NamedTuple

import numpy as np

from streamrec.features.families.evidence import TOUCHED_WIDTH
from streamrec.features.families.popularity import COLUMNS, IN_RING, RING
from streamrec.features.families.user_counters import WIDTH
from streamrec.features.hashing import scramble
from streamrec.features.tables.arena import HEAD_COLUMNS, LENGTH, SIZE, START
from streamrec.features.tables.hash_table import fetch, find
from streamrec.features.tables.pair_counts import way_at, ways_in
from streamrec.features.users import BASKETS, ITEMS, KINDS, STEPS, TOUCHED, Users
from streamrec.jit.compiler import inline, no_alloc_kernel
from streamrec.jit.intrinsics import f32, prefetch
from streamrec.ranking.examples import NEXT_KEY, UNIFORM_SHARE, TrainingBatch, add_negative, random_below
from streamrec.ranking.model import Model, effort
from streamrec.ranking.scoring.dense import describe_items
from streamrec.ranking.workspace import Workspace

# A catalogue of about this few items stays in the processor's cache, where more negatives cost little and
# still help. It gets up to MORE_NEGATIVES times as many.
_FEW_ITEMS = 2048
MORE_NEGATIVES = 3
_FEWEST = 8  # negatives, so that each source gives some
_OWN_SHARE = 0.28  # the most of the draws that come from the user's own items
_COVISIT_SHARE = 0.3  # and from co-visits
_FEW_SOURCES = 2  # with this many latest items, co-visits get half of their share


class Quotas(NamedTuple):
    """How many negatives are drawn from each source."""

    covisited: int
    touched: int
    taken: int
    uniform: int
    popular: int


@inline
def _quotas(model: Model, users: Users, workspace: Workspace) -> Quotas:
    recipe, user = model.recipe, workspace.visit.user
    total = recipe.negatives
    total += total * (MORE_NEGATIVES - 1) * _FEW_ITEMS // (_FEW_ITEMS + model.trends.item_count)
    total = max(int(total * effort(model.progress)), min(total, _FEWEST))

    taken_items = touched_items = 0
    if recipe.history and user >= 0:
        taken_items = users.tables.heads[KINDS * user + ITEMS, SIZE]
        if users.totals[user, STEPS] > users.totals[user, BASKETS]:  # otherwise they took all of those too
            touched_items = users.tables.heads[KINDS * user + TOUCHED, SIZE]
    own = min(int(total * _OWN_SHARE), 2 * (taken_items + touched_items))
    if touched_items == 0:
        touched = 0
    elif taken_items == 0:
        touched = own
    else:
        touched = (own + 1) // 2

    sources = workspace.covisits.source_count
    if recipe.followers and workspace.visit.cart_size:
        covisited = int(total * _COVISIT_SHARE)
    else:
        covisited = int(total * _COVISIT_SHARE * (sources / (sources + _FEW_SOURCES)))

    rest = total - own - covisited
    uniform = max(int(total * UNIFORM_SHARE), 1) if model.trends.event_count else rest
    return Quotas(covisited, touched, own - touched, uniform, rest - uniform)


@inline
def _note_covisit_draws(workspace: Workspace, draws: int) -> None:
    """Tell the families that read co-visits how `_covisited_item` draws, so that they can sum its chances."""
    if workspace.visit.cart_size:
        workspace.cart.draws = draws
        return
    scratch, sources = workspace.covisits, workspace.covisits.source_count
    for source in range(sources):
        chance = np.sqrt((source + 1) / sources) - np.sqrt(source / sources)
        scratch.draws_per_way[source] = draws * chance / ways_in(scratch.lengths[source])


@inline
def _covisited_item(model: Model, workspace: Workspace, key: np.uint64) -> int:
    """The item in a random way of the table of a cart's item or of a latest item; -1 if that way is empty."""
    tables, visit, scratch = model.covisits.tables, workspace.visit, workspace.covisits
    if visit.cart_size:
        item = visit.cart[random_below(~key, visit.cart_size)]
        start, length = tables.heads[item, START], tables.heads[item, LENGTH]
    else:
        # The square of a uniform number is mostly small, so the latest source is drawn most often.
        source = (random_below(~key, 1 << 16) ** 2 * scratch.source_count) >> 32
        start, length = scratch.starts[source], scratch.lengths[source]
    if length == 0:
        return -1
    return tables.words[way_at(start, random_below(key, ways_in(length)))] - 1


@inline
def _own_item(users: Users, table: int, width: int, key: np.uint64) -> int:
    """A random item of one of a user's tables, which is not empty."""
    words, start = users.tables.words, users.tables.heads[table, START]
    slots = users.tables.heads[table, LENGTH] // width
    while words[start + width * random_below(key, slots)] == 0:
        key = scramble(key)
    return words[start + width * random_below(key, slots)] - 1


@inline
def _draw(
    model: Model, users: Users, workspace: Workspace, example: TrainingBatch, quotas: Quotas, key: np.uint64
) -> None:
    trends = model.trends
    first_table = KINDS * max(workspace.visit.user, 0)
    touched_end = quotas.covisited + quotas.touched
    taken_end = touched_end + quotas.taken
    uniform_end = taken_end + quotas.uniform
    total = uniform_end + quotas.popular
    # The draws wait in the rows that are still free, while their counters are being loaded.
    drawn = example.items[example.rows : example.rows + total]
    for draw in range(total):
        key += NEXT_KEY
        if draw < quotas.covisited:
            drawn[draw] = _covisited_item(model, workspace, key)
        elif draw < touched_end:
            drawn[draw] = _own_item(users, first_table + TOUCHED, TOUCHED_WIDTH, key)
        elif draw < taken_end:
            drawn[draw] = _own_item(users, first_table + ITEMS, WIDTH, key)
        elif draw < uniform_end:
            drawn[draw] = random_below(key, trends.item_count)
        else:
            drawn[draw] = trends.ring[random_below(key, min(trends.event_count, RING))]
            example.popular[total - 1 - draw] = drawn[draw]
    example.popular_count = quotas.popular
    for item in drawn:
        prefetch(workspace.item_rows.entries, item)
        prefetch(model.items.available, item)
        prefetch(trends.counts, COLUMNS * item)
        prefetch(model.items.values.heads, HEAD_COLUMNS * item)
        fetch(users.tables, first_table + ITEMS, WIDTH, item)
    for item in drawn:
        if item >= 0:
            add_negative(model, example, workspace.item_rows, item)


@inline
def _weigh(model: Model, users: Users, workspace: Workspace, example: TrainingBatch, quotas: Quotas) -> None:
    """Set each row's importance, from the times that each source is expected to give its item."""
    trends, tables, batch = model.trends, users.tables, workspace.batch
    first_table = KINDS * max(workspace.visit.user, 0)
    per_item = f32(quotas.uniform / trends.item_count)
    per_event = f32(quotas.popular / max(min(trends.event_count, RING), 1))
    for row in range(example.rows):
        item = example.items[row]
        expected = per_item + trends.counts[item, IN_RING] * per_event
        if quotas.taken and batch.entries[row] >= 0:
            expected += f32(quotas.taken / tables.heads[first_table + ITEMS, SIZE])
        if quotas.touched and find(tables, first_table + TOUCHED, TOUCHED_WIDTH, item) >= 0:
            expected += f32(quotas.touched / tables.heads[first_table + TOUCHED, SIZE])
        draws = f32(1) if row < example.positives else example.draws[row]
        example.importance[row] = draws / (expected + batch.expected_draws[row])


@no_alloc_kernel
def add_negatives(
    model: Model, users: Users, workspace: Workspace, example: TrainingBatch, key: np.uint64
) -> None:
    """Add the negatives to an example. If it trains the ranker, also describe and weigh all of its rows."""
    quotas = _quotas(model, users, workspace)
    _draw(model, users, workspace, example, quotas, key)
    if example.trains_ranker:
        _note_covisit_draws(workspace, quotas.covisited)
        describe_items(model, users, workspace, example.items[: example.rows])
        _weigh(model, users, workspace, example, quotas)

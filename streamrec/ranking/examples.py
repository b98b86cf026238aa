"""A training example: the items of a basket, and those that they should outscore in one visit."""

from typing import NamedTuple

import numpy as np

from streamrec.features.families.popularity import DAYS, TOUCHED_DAYS, sales
from streamrec.features.hashing import scramble
from streamrec.features.tables.row_map import RowMap, has_row, row_of, set_row
from streamrec.jit.compiler import inline
from streamrec.jit.intrinsics import f32
from streamrec.jit.structs import Scalar, Struct
from streamrec.ranking.model import Model

BARRED = 0xFFFFFFFF  # as the row of an item that the example must not hold
NEXT_KEY = np.uint64(0x9E3779B97F4A7C15)  # added to a random key to get another
UNIFORM_SHARE = 0.12  # of the negatives, which are drawn evenly from the whole catalogue
_UNSOLD = f32(0.01)  # people in recent days: what is left of one after three weeks


class Sampling(NamedTuple):
    """How far a basket counts in what users share, and as which examples it is learned."""

    activity: float  # its user's, with this basket
    is_sampled: bool  # it counts in popularity and in pairs; an overactive user's baskets seldom do
    is_trained: bool  # it is sampled, and recent enough to be learned and to enter the ring of latest events
    pairs_values: bool  # its attribute values are counted in pairs
    as_goal: bool  # the ranker learns it as the goal; otherwise only the items' vectors learn from it
    as_guest: bool  # it is learned once more, without its user's history
    as_cart: bool  # it is learned once more, as one part of the basket given the rest


class TrainingBatch(Struct):
    """A row for each distinct item: first the positives, then those passed over, then the drawn negatives."""

    items: np.ndarray  # int32
    type_weights: np.ndarray  # float32: a positive's weight by its event type; 0 in the other rows
    pair_weights: np.ndarray  # float32: a positive's weight, which falls the more often its user has had it
    passed: np.ndarray  # float32: 1 if it was shown and not chosen
    draws: np.ndarray  # float32: the times that it was drawn
    importance: np.ndarray  # float32: those, or 1 for a positive, over the times that were expected
    popular: np.ndarray  # int32, not by row: the negatives that were drawn from the latest events
    positives = Scalar()  # the row where the positives end
    shown = Scalar()  # where those that were passed over end
    rows = Scalar()
    popular_count = Scalar()
    trains_ranker = Scalar()  # 1 if the rows' inputs were computed, for the ranker to learn from
    trains_vectors = Scalar()  # 1 if the items' vectors learn from it
    trains_correction = Scalar()  # 1 if it is a shown list. `passed` then holds each row's attention


def new_training_batch(rows: int) -> TrainingBatch:
    return TrainingBatch(
        items=np.zeros(rows, np.int32),
        type_weights=np.zeros(rows, np.float32),
        pair_weights=np.zeros(rows, np.float32),
        passed=np.zeros(rows, np.float32),
        draws=np.zeros(rows, np.float32),
        importance=np.zeros(rows, np.float32),
        popular=np.zeros(rows, np.int32),
    )


@inline
def add_item(example: TrainingBatch, item_rows: RowMap, item: int) -> int:
    """Give an item the next row, unless it has one. Returns its row, or BARRED."""
    if not has_row(item_rows, item):
        row = example.rows
        set_row(item_rows, item, row)
        example.items[row] = item
        example.type_weights[row] = 0
        example.passed[row] = 0
        example.draws[row] = 0
        example.rows += 1
    return row_of(item_rows, item)


@inline
def add_negative(model: Model, example: TrainingBatch, item_rows: RowMap, item: int) -> None:
    """Count a draw of an item, unless no list may show it and nobody has lately taken it.

    A log's past is learned with today's catalogue, so what was on offer then must still be able to lose.
    """
    if not model.items.available[item]:
        lately = sales(model.trends, item, DAYS) + sales(model.trends, item, TOUCHED_DAYS)
        if lately < _UNSOLD:
            return
    row = add_item(example, item_rows, item)
    if row != BARRED:
        example.draws[row] += 1


@inline
def random_below(key: np.uint64, limit: int) -> np.int64:
    """A number from 0 to before `limit`, which depends on the key alone."""
    fraction = scramble(key) >> np.uint64(32)
    return np.int64((fraction * np.uint64(limit)) >> np.uint64(32))

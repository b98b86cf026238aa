"""All that scoring writes to. Each thread has its own, so any number of threads can score with one model."""

import threading

import numpy as np

from streamrec.features.families.batch import ItemBatch, new_item_batch
from streamrec.features.families.carts import CartScratch, new_cart_scratch
from streamrec.features.families.click_direction import DirectionScratch, new_direction_scratch
from streamrec.features.families.covisits import CovisitScratch, new_covisit_scratch
from streamrec.features.families.dismissals import DismissalScratch, new_dismissal_scratch
from streamrec.features.families.habits import HabitScratch, new_habit_scratch
from streamrec.features.families.likeness import VectorScratch, new_vector_scratch
from streamrec.features.families.shown import SHOWN_INPUTS, ShownScratch, new_shown_scratch
from streamrec.features.families.value_cache import ValueCache, new_value_cache
from streamrec.features.families.visit import VisitState, new_visit_state
from streamrec.features.families.words import WordScratch, new_word_scratch
from streamrec.features.tables.row_map import RowMap, new_row_map
from streamrec.jit.simd import LANES
from streamrec.jit.structs import Struct
from streamrec.ranking.layout import CORRECTIONS, DENSE, INPUTS, PER_LEVEL
from streamrec.ranking.tokens import ContextTokens, new_context_tokens

BATCH = 128  # the items that are scored at a time; their inputs then stay in the processor's cache


class Workspace(Struct):
    """It holds one visit at a time: the one that `scoring.score.prepare_visit` was last given."""

    # What all families read or fill.
    visit: VisitState
    batch: ItemBatch
    values: ValueCache
    # Each family's own.
    habits: HabitScratch
    covisits: CovisitScratch
    direction: DirectionScratch
    vectors: VectorScratch
    cart: CartScratch
    words: WordScratch
    shown: ShownScratch
    dismissals: DismissalScratch
    # The ranker's own.
    contexts: ContextTokens
    network: np.ndarray  # float32 (DENSE,): the dense weights for the visit's task
    correction: np.ndarray  # float32 (CORRECTIONS,): the weights that correct the visit's scores
    hidden: np.ndarray  # float32 (rows, LANES): the hidden units of each item of the batch
    item_rows: RowMap  # the rows of a training example's items. It starts empty with each visit


def new_workspace(items: int, values: int, rows: int = BATCH) -> Workspace:
    """A workspace for a catalogue of up to so many items and values, and batches of up to `rows` items."""
    return Workspace(
        visit=new_visit_state(),
        batch=new_item_batch(rows, INPUTS, SHOWN_INPUTS),
        values=new_value_cache(values, PER_LEVEL),
        habits=new_habit_scratch(),
        covisits=new_covisit_scratch(),
        direction=new_direction_scratch(),
        vectors=new_vector_scratch(),
        cart=new_cart_scratch(values),
        words=new_word_scratch(),
        shown=new_shown_scratch(items),
        dismissals=new_dismissal_scratch(),
        contexts=new_context_tokens(),
        network=np.zeros(DENSE, np.float32),
        correction=np.zeros(CORRECTIONS, np.float32),
        hidden=np.zeros((rows, LANES), np.float32),
        item_rows=new_row_map(items),
    )


class ThreadWorkspaces(threading.local):
    """Keeps a workspace for each thread that asks, until that thread ends."""

    _workspace: Workspace | None = None
    _items = 0
    _values = 0

    def get(self, items: int, values: int) -> Workspace:
        """The calling thread's workspace, with room for so many items and values."""
        if self._workspace is None or items > self._items or values > self._values:
            self._items = 2 * items  # so that a growing catalogue seldom needs a new one
            self._values = 2 * values
            self._workspace = new_workspace(self._items, self._values)
        return self._workspace

    def __reduce__(self) -> tuple[type, tuple]:
        return type(self), ()  # a copy starts without any

"""Training examples that were described, end to end in one array, so that another thread can learn them."""

import numpy as np

from streamrec.features.families.shown import SHOWN_INPUTS
from streamrec.features.tables.row_map import clear_rows, set_row
from streamrec.jit.compiler import inline, no_alloc_kernel
from streamrec.jit.intrinsics import exchange
from streamrec.jit.structs import Scalar, Struct
from streamrec.ranking.examples import TrainingBatch
from streamrec.ranking.layout import INPUTS, TOKEN_KINDS
from streamrec.ranking.model import Model
from streamrec.ranking.tokens import MOST_CONTEXTS
from streamrec.ranking.workspace import Workspace


class ExampleBuffer(Struct):
    words: np.ndarray  # int32
    end = Scalar()  # the word after the last example


def longest_example(workspace: Workspace, example: TrainingBatch) -> int:
    """A bound on the words that one example takes: all arrays of the parts that `_copy` reads from."""
    parts = (example, workspace.visit, workspace.vectors, workspace.contexts, workspace.batch)
    values = workspace.values
    arrays = [array for part in parts for array in part] + [values.scalars, values.numbers, values.tokens]
    return sum(array.nbytes for array in arrays) // 4


@no_alloc_kernel
def _copy(
    model: Model, workspace: Workspace, example: TrainingBatch, words: np.ndarray, at: int, reading: bool
) -> int:
    """Write all that learning needs of an example from the word `at` on, or read it. Returns where it ends.

    One function does both, so that the two cannot disagree. The counts come first, since they give the
    lengths.
    """
    visit, vectors, contexts = workspace.visit, workspace.vectors, workspace.contexts
    values, batch = workspace.values, workspace.batch
    for counts in (example.scalars, visit.scalars, vectors.scalars, values.scalars, contexts.counts):
        at = exchange(counts, 0, len(counts), words, at, reading)

    at = exchange(example.items, 0, example.rows, words, at, reading)
    at = exchange(example.passed, 0, example.rows, words, at, reading)
    at = exchange(example.importance, 0, example.rows, words, at, reading)
    at = exchange(example.type_weights, 0, example.positives, words, at, reading)
    at = exchange(example.pair_weights, 0, example.positives, words, at, reading)
    at = exchange(example.popular, 0, example.popular_count, words, at, reading)

    at = exchange(visit.recent, 0, len(visit.recent), words, at, reading)
    at = exchange(visit.cart, 0, visit.cart_size, words, at, reading)
    at = exchange(vectors.past, 0, vectors.past_count, words, at, reading)
    at = exchange(vectors.past_weights, 0, vectors.past_count, words, at, reading)
    for kind in range(TOKEN_KINDS):
        start, count = kind * MOST_CONTEXTS, contexts.counts[kind]
        at = exchange(contexts.slots, start, count, words, at, reading)
        at = exchange(contexts.groups, start, count, words, at, reading)
        at = exchange(contexts.amounts, start, count, words, at, reading)

    if example.trains_correction:
        at = exchange(batch.shown, 0, example.rows * SHOWN_INPUTS, words, at, reading)
    if example.trains_ranker or example.trains_correction:
        at = exchange(values.numbers, 0, values.count, words, at, reading)
        at = exchange(values.tokens, 0, values.count, words, at, reading)
        at = exchange(batch.standing, 0, example.rows, words, at, reading)
        at = exchange(batch.tokens, 0, example.rows, words, at, reading)
        for row in range(example.rows):
            at = exchange(batch.inputs, row * INPUTS, model.recipe.span, words, at, reading)
    return at


@inline
def write_example(model: Model, workspace: Workspace, example: TrainingBatch, buffer: ExampleBuffer) -> None:
    """Append an example, with its visit and its inputs."""
    buffer.end = _copy(model, workspace, example, buffer.words, buffer.end, False)


@inline
def read_example(
    model: Model, workspace: Workspace, example: TrainingBatch, buffer: ExampleBuffer, at: int
) -> int:
    """Load the example that starts at the word `at`. Returns where the next one starts."""
    at = _copy(model, workspace, example, buffer.words, at, True)
    values = workspace.values
    clear_rows(values.rows)
    for row in range(values.count):
        set_row(values.rows, values.numbers[row], row)
    return at

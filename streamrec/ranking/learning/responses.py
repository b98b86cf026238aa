"""Learning from a response: what the user took from a shown list should outscore the rest of that list.

All items of a list were shown, so being shown explains nothing here. Only the weights of
`streamrec.ranking.scoring.correction` move. Describing belongs to the first stage of learning, and the step
to the second.
"""

import numpy as np

from streamrec.features.families.shown import (
    ATTENTION,
    SHOWN_INPUTS,
    awaits_response,
    fill_shown,
    is_unanswered,
    place_of,
    prepare_shown,
)
from streamrec.features.families.visit import NEXT_GOAL, NO_DRAW
from streamrec.features.tables.arena import SIZE, START
from streamrec.features.tables.journal import ENTRY_WORDS, ITEM, SECOND, time_of
from streamrec.features.tables.row_map import RowMap, has_row, row_of
from streamrec.features.users import KINDS, SHOWN_ITEMS, Users
from streamrec.jit.compiler import inline, no_alloc_kernel
from streamrec.jit.intrinsics import f32, i64
from streamrec.ranking.examples import TrainingBatch, add_item
from streamrec.ranking.layout import CORRECTIONS, INPUTS, OF_SHOWN, PLACE, TRUST
from streamrec.ranking.learning.losses import find_slopes
from streamrec.ranking.learning.updates import SUM_DECAY, Gradients
from streamrec.ranking.model import SOFTMAX, Model, initial_correction
from streamrec.ranking.scoring.correction import weighted_inputs
from streamrec.ranking.scoring.dense import Visit, describe_items, describe_visit
from streamrec.ranking.scoring.score import score_described
from streamrec.ranking.workspace import Workspace

_REACH = 32  # the showings on either side of a response that it is compared with

# AdaGrad's rate for the weights of the ranker's many inputs, and for the few others.
_RATES = np.where(np.arange(CORRECTIONS) < INPUTS, 0.015, 0.045).astype(np.float32)
_WARM_UP = 500  # the steps over which the rates rise, so that the first responses move no list far

# A weight that starts with a sign keeps it, and this share of its size. A shop's lists are a narrow sample of
# its catalogue, in which the ranker's own score can seem to matter less than it does.
_KEPT_SHARE = 0.3
_INITIAL = initial_correction()
_LOWEST = np.where(_INITIAL > 0, _KEPT_SHARE * _INITIAL, -np.inf).astype(np.float32)
_HIGHEST = np.where(_INITIAL < 0, _KEPT_SHARE * _INITIAL, np.inf).astype(np.float32)


@inline
def _latest_response(users: Users, table: int, taken: RowMap, time: int) -> int:
    """The first word of the latest showing that a basket responds to, or -1."""
    words, start = users.tables.words, users.tables.heads[table, START]
    for entry in range(users.tables.heads[table, SIZE] - 1, -1, -1):
        at = start + ENTRY_WORDS * entry
        if has_row(taken, words[at + ITEM]) and awaits_response(words, at, time):
            return at
    return -1


@inline
def _follows(words: np.ndarray, at: int) -> bool:
    """Whether a showing is of the same list as the one before it."""
    before = at - ENTRY_WORDS
    return words[at + SECOND] == words[before + SECOND] and place_of(words, at) > place_of(words, before)


@no_alloc_kernel
def describe_response(
    model: Model,
    users: Users,
    workspace: Workspace,
    example: TrainingBatch,
    visit: Visit,
    taken: RowMap,
    worths: np.ndarray,
) -> bool:
    """Describe the latest list that a basket responds to, as of when it was shown. False if there is none.

    `visit` is the basket's own. `taken` maps its items to their places in `worths`.
    """
    words, table = users.tables.words, KINDS * visit.user + SHOWN_ITEMS
    response = _latest_response(users, table, taken, visit.time)
    if response < 0:
        return False
    start = users.tables.heads[table, START]
    end = start + ENTRY_WORDS * users.tables.heads[table, SIZE]
    first = response
    while first > max(start, response - ENTRY_WORDS * _REACH) and _follows(words, first):
        first -= ENTRY_WORDS
    stop = response + ENTRY_WORDS
    while stop < min(end, response + ENTRY_WORDS * _REACH) and _follows(words, stop):
        stop += ENTRY_WORDS

    shown_at = time_of(words[response + SECOND])
    then = Visit(
        visit.user,
        shown_at,
        i64(NEXT_GOAL),
        visit.context,
        visit.occasion,
        visit.example,
        True,
        i64(NO_DRAW),
    )
    describe_visit(model, users, workspace, then)
    prepare_shown(users, visit.user, shown_at, (first - start) // ENTRY_WORDS, workspace.shown)
    example.rows = 0
    for are_positive in (True, False):
        for at in range(first, stop, ENTRY_WORDS):
            item = words[at + ITEM]
            if is_unanswered(words, at) and has_row(taken, item) == are_positive:
                row = add_item(example, workspace.item_rows, item)
                example.importance[row] = 1
                example.passed[row] = ATTENTION[place_of(words, at)]
                if are_positive:
                    example.type_weights[row] = worths[row_of(taken, item)]
        if are_positive:
            example.positives = example.rows
    example.shown = example.positives
    example.popular_count = 0
    example.trains_ranker = False
    example.trains_vectors = False
    example.trains_correction = True
    describe_items(model, users, workspace, example.items[: example.rows])
    fill_shown(model.trends, workspace.shown, example.items[: example.rows], workspace.batch.shown)
    return True


@no_alloc_kernel
def learn_response(model: Model, workspace: Workspace, example: TrainingBatch, gradients: Gradients) -> None:
    """One AdaGrad step of the correction, down the softmax loss of a list."""
    weights, sums, batch = model.weights.correction, model.weights.correction_sums, workspace.batch
    scores, odds = gradients.scores[: example.rows], gradients.squares[: example.rows]
    slopes, gradient = gradients.slopes[: example.rows], gradients.correction
    score_described(model, workspace, example.items[: example.rows], scores)
    for row in range(example.rows):
        odds[row] = weights[TRUST] * scores[row] + weights[PLACE] * np.log(example.passed[row])
        odds[row] += weighted_inputs(model, weights, batch, row)
    find_slopes(SOFTMAX, example, odds, slopes, gradients.steps)

    for column in range(CORRECTIONS):
        gradient[column] = 0
    for row in range(example.rows):
        for column in range(model.recipe.span):
            gradient[column] += slopes[row] * batch.inputs[row, column]
        for column in range(SHOWN_INPUTS):
            gradient[OF_SHOWN + column] += slopes[row] * batch.shown[row, column]
        gradient[TRUST] += slopes[row] * scores[row]
        gradient[PLACE] += slopes[row] * np.log(example.passed[row])

    model.weights.correction_steps[0] += 1
    warm_up = f32(min(model.weights.correction_steps[0] / _WARM_UP, 1))
    for column in range(CORRECTIONS):
        sums[column] = sums[column] * SUM_DECAY + gradient[column] ** 2
        step = warm_up * _RATES[column] * gradient[column] / np.sqrt(f32(1) + sums[column])
        weights[column] = min(max(weights[column] - step, _LOWEST[column]), _HIGHEST[column])

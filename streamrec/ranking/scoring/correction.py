"""From what a user will take anyway to what is worth showing them.

The ranker predicts the next goal event. In a live shop that favours whatever was shown before. So the score
of a list gets a linear correction, which is learned only by comparing items that were shown together:

    log odds of a response = trust × score + weights · (the ranker's inputs, those of `families.shown`, place)

A list adds the second term over `trust`, which keeps the ranker's scale. It leaves out the place, and adds
three terms that are not learned: a bonus for untried items, a discount for likeness to dismissed ones, and,
if it explores, a random draw from each item's uncertainty. A log without shown lists has only the last two.
"""

import numpy as np

from streamrec.features.families.batch import ItemBatch
from streamrec.features.families.dismissals import likeness_to_dismissed, prepare_dismissals
from streamrec.features.families.popularity import SHOWINGS, TOUCHED_WEEKS, WEEKS, sales
from streamrec.features.families.shown import (
    JUST_PASSED_OVER,
    PASSED_OVER,
    PRIOR_RESPONSES,
    RESPONSE_RATE,
    SHOWN_INPUTS,
    UNTRIED,
    fill_shown,
    prepare_shown,
    usual_response_rate,
)
from streamrec.features.families.visit import NEXT_GOAL, NO_DRAW
from streamrec.features.hashing import combine, uniform
from streamrec.features.tables.arena import SIZE
from streamrec.features.users import KINDS, SHOWN_ITEMS, Users
from streamrec.jit.compiler import inline, no_alloc_kernel
from streamrec.jit.intrinsics import f32, i64
from streamrec.ranking.layout import CORRECTIONS, INPUTS, OF_SHOWN, TRUST
from streamrec.ranking.model import Model
from streamrec.ranking.workspace import Workspace

# An upper confidence bound: two standard deviations of the prior on an item's response rate. Without it, an
# item that has not been shown never gets its chance.
_UNTRIED_BONUS = f32(2 / np.sqrt(PRIOR_RESPONSES))
_DISMISSED_DISCOUNT = f32(0.7)  # of an item that is just like a dismissed one: it halves the odds
# The standard deviations of a draw: for an item of which nothing is known, and for any item, because no
# record tells what one shopper thinks of it.
_ITEM_DOUBT = f32(0.6)
_SHOPPER_DOUBT = f32(0.15)

_REASONS = {
    PASSED_OVER: "shown before and passed over",
    JUST_PASSED_OVER: "shown before and passed over",
    RESPONSE_RATE: "how often it is chosen when shown",
    UNTRIED: "how much it has been shown already",
}


@no_alloc_kernel
def prepare_correction(model: Model, users: Users, workspace: Workspace) -> None:
    """Read what is the same for all items of a visit whose scores are corrected."""
    visit, learned, weights = workspace.visit, model.weights.correction, workspace.correction
    prepare_dismissals(model.items, model.words, users, visit.user, workspace.dismissals)
    if not model.progress.shown_lists:
        return
    showings = users.tables.heads[KINDS * visit.user + SHOWN_ITEMS, SIZE] if visit.user >= 0 else 0
    prepare_shown(users, visit.user, visit.time, showings, workspace.shown)
    # No shown list says what was in the cart, so nothing was learned about how far to trust a cart's score.
    is_cart = visit.task != NEXT_GOAL
    scale = f32(1) if is_cart else f32(1) / learned[TRUST]
    for column in range(CORRECTIONS):
        weights[column] = f32(0) if is_cart and column < INPUTS else scale * learned[column]
    weights[OF_SHOWN + UNTRIED] += scale * _UNTRIED_BONUS


@inline
def weighted_inputs(model: Model, weights: np.ndarray, batch: ItemBatch, row: int) -> float:
    """The sum of a row's inputs and those of `families.shown`, each times its weight in a correction."""
    total = f32(0)
    for column in range(model.recipe.span):
        total += weights[column] * batch.inputs[row, column]
    for column in range(SHOWN_INPUTS):
        total += weights[OF_SHOWN + column] * batch.shown[row, column]
    return total


@inline
def _draw(model: Model, draw: int, item: int) -> float:
    """How much better or worse an item is in one draw from what the model believes (Thompson sampling)."""
    trends = model.trends
    evidence = usual_response_rate(trends) * sales(trends, item, SHOWINGS)
    evidence += max(sales(trends, item, WEEKS), sales(trends, item, TOUCHED_WEEKS))
    variance = _SHOPPER_DOUBT**2 + _ITEM_DOUBT**2 * PRIOR_RESPONSES / (PRIOR_RESPONSES + evidence)
    # The sum of three uniform numbers is nearly normal. It is also bounded, so no large catalogue brings up
    # an unrelated item by sheer luck.
    key = combine(draw, item)
    noise = 2 * (uniform(key) + uniform(combine(key, 1)) + uniform(combine(key, 2))) - 3
    return f32(np.sqrt(variance) * noise)


@no_alloc_kernel
def _dismissal_term(model: Model, workspace: Workspace, item: int) -> float:
    likeness = likeness_to_dismissed(model.items, model.words, model.vectors, workspace.dismissals, item)
    return -_DISMISSED_DISCOUNT * likeness


@no_alloc_kernel
def correct_scores(model: Model, workspace: Workspace, items: np.ndarray, scores: np.ndarray) -> None:
    """Correct the ranker's scores of the items in the workspace's batch."""
    if model.progress.shown_lists and not model.recipe.paper:
        fill_shown(model.trends, workspace.shown, items, workspace.batch.shown)
        for row in range(len(items)):
            scores[row] += weighted_inputs(model, workspace.correction, workspace.batch, row)
    if workspace.dismissals.count and not model.recipe.paper:
        for row in range(len(items)):
            scores[row] += _dismissal_term(model, workspace, i64(items[row]))
    if workspace.visit.draw != NO_DRAW:
        for row in range(len(items)):
            scores[row] += _draw(model, workspace.visit.draw, items[row])


def correction_parts(
    model: Model, workspace: Workspace, item: int
) -> tuple[np.ndarray, list[tuple[str, float]]]:
    """For the item in the batch's first row: what each input adds, and the other terms with their reasons."""
    by_input, parts = np.zeros(INPUTS), []
    if model.progress.shown_lists and not model.recipe.paper:
        by_input += workspace.correction[:INPUTS] * workspace.batch.inputs[0]
        terms = workspace.correction[OF_SHOWN:][:SHOWN_INPUTS] * workspace.batch.shown[0]
        parts += [(reason, float(terms[column])) for column, reason in _REASONS.items()]
    if workspace.dismissals.count and not model.recipe.paper:
        parts.append(("like what the user dismissed", float(_dismissal_term(model, workspace, item))))
    return by_input, parts

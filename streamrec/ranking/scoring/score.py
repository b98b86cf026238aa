"""The one way from a visit and some items to their scores, for learning and serving alike.

    prepare_visit(model, users, workspace, visit)
    score_items(model, users, workspace, items, scores)  # as often as needed

Both are kernels, and write to nothing but the workspace and `scores`. Each has two halves: `dense` describes
by counters, and the functions here apply the weights. Learning runs those halves in two threads. The scores
of a list then get their `correction`.
"""

import numpy as np

from streamrec.features.families.likeness import LIKENESS, blend_contexts, fill_likeness
from streamrec.features.families.visit import NEXT_GOAL, NO_EXAMPLE, REST_OF_CART
from streamrec.features.tables.item_vectors import fetch_vector
from streamrec.features.users import Users
from streamrec.jit.compiler import no_alloc_kernel
from streamrec.ranking.layout import GAINS, first_of
from streamrec.ranking.model import Model
from streamrec.ranking.scoring.correction import correct_scores, prepare_correction
from streamrec.ranking.scoring.dense import Visit, describe_items, describe_values, describe_visit
from streamrec.ranking.scoring.hashed import fill_terms, sum_value_terms, weigh_contexts
from streamrec.ranking.scoring.network import forward, scale_inputs
from streamrec.ranking.workspace import BATCH, Workspace

__all__ = [
    "BATCH",
    "NO_EXAMPLE",
    "Visit",
    "prepare_visit",
    "score_described",
    "score_items",
    "score_values",
    "weigh_visit",
]

_LIKENESS = first_of(LIKENESS)


@no_alloc_kernel
def prepare_visit(model: Model, users: Users, workspace: Workspace, visit: Visit) -> None:
    """Make a workspace ready to score items for a visit."""
    describe_visit(model, users, workspace, visit)
    weigh_visit(model, workspace)
    if visit.is_for_list:
        prepare_correction(model, users, workspace)


@no_alloc_kernel
def score_items(
    model: Model, users: Users, workspace: Workspace, items: np.ndarray, scores: np.ndarray
) -> None:
    """Set scores[k] to the float32 score of item number `items[k]`, for the workspace's visit.

    The inputs of the last BATCH items or fewer stay in `workspace.batch`.
    """
    for start in range(0, len(items), BATCH):
        some = items[start : start + BATCH]
        describe_items(model, users, workspace, some)
        score_described(model, workspace, some, scores[start : start + len(some)])
        if workspace.visit.is_for_list:
            correct_scores(model, workspace, some, scores[start : start + len(some)])


@no_alloc_kernel
def score_values(model: Model, users: Users, workspace: Workspace) -> None:
    """Fill the inputs and the terms of the values that were added to `workspace.values` and have none yet."""
    if workspace.values.scored < workspace.values.count:
        describe_values(model, users, workspace)
        sum_value_terms(model, workspace.contexts, workspace.values)


@no_alloc_kernel
def weigh_visit(model: Model, workspace: Workspace) -> None:
    """Read the weights that are the same for all items of a visit."""
    visit = workspace.visit
    weigh_contexts(model, workspace.contexts)
    dense = model.weights.served if visit.example == NO_EXAMPLE else model.weights.dense
    for place in range(GAINS):
        workspace.network[place] = dense[NEXT_GOAL, place]
    if visit.task == REST_OF_CART:  # its weights are a correction
        for place in range(GAINS):
            workspace.network[place] += dense[REST_OF_CART, place]
    if model.recipe.vectors:
        blend_contexts(model.vectors, visit, workspace.vectors)


@no_alloc_kernel
def score_described(model: Model, workspace: Workspace, items: np.ndarray, scores: np.ndarray) -> None:
    """Score the items whose counters are in the workspace's batch."""
    recipe, batch, task = model.recipe, workspace.batch, workspace.visit.task
    for item in items:
        fetch_vector(model.vectors, item)
    scale_inputs(recipe, batch, len(items))
    fill_terms(model, workspace.contexts, workspace.values, items, batch)
    if recipe.vectors:
        fill_likeness(model.vectors, workspace.vectors, items, batch, _LIKENESS)
    forward(workspace.network, batch, recipe.columns[task, : recipe.widths[task]], workspace.hidden, scores)

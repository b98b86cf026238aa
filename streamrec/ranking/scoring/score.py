"""The one function from (state, user, context, item) to a score, for learning and serving alike."""

import numpy as np

from streamrec.features.families.likeness import LIKENESS
from streamrec.features.families.request import NEXT_GOAL, REST_OF_CART, SERVES, TASK, VALUES_MET, Request
from streamrec.features.users import Users
from streamrec.jit.compiler import inner, lean
from streamrec.jit.intrinsics import f32
from streamrec.ranking.layout import GAINS, first_of
from streamrec.ranking.model import Model
from streamrec.ranking.scoring.dense import describe_items, scale_inputs
from streamrec.ranking.scoring.hashed import fill_terms, weigh_contexts
from streamrec.ranking.scoring.network import forward
from streamrec.ranking.scoring.vectors import blend_context, fetch_vector, fill_likeness

BATCH = 128  # the items whose inputs a request can hold
_LIKENESS = first_of(LIKENESS)


@lean
def weigh_request(model: Model, request: Request) -> None:
    """Read the weights of what `prepare` has noted. Call it once."""
    weigh_contexts(model, request)
    dense = model.weights.served if request.state[SERVES] else model.weights.dense
    corrected = f32(request.state[TASK] == REST_OF_CART)
    for place in range(GAINS):
        request.network[place] = dense[NEXT_GOAL, place] + corrected * dense[REST_OF_CART, place]
    if model.recipe.vectors:
        blend_context(model, request)


@inner
def score_described(model: Model, request: Request, batch: np.ndarray, met: int, scores: np.ndarray) -> None:
    """Score a batch that was just described. The request had met `met` values before."""
    task = request.state[TASK]
    for item in batch:
        fetch_vector(model.weights.vectors, item)
    scale_inputs(model, request, len(batch))
    fill_terms(model, request, batch, met)
    if model.recipe.vectors:
        fill_likeness(model, request, batch, _LIKENESS)
    forward(
        request.network,
        request,
        model.recipe.columns[task, : model.recipe.widths[task]],
        scores,
    )


@lean
def score_items(model: Model, users: Users, request: Request, items: np.ndarray, scores: np.ndarray) -> None:
    """scores[k] = the float32 score of item number `items[k]`, for the request that was last prepared."""
    for start in range(0, len(items), BATCH):
        batch, met = items[start : start + BATCH], request.state[VALUES_MET]
        describe_items(model, users, request, batch)
        score_described(model, request, batch, met, scores[start : start + len(batch)])

"""A basket under `preset = "paper"`: each winner and loser make one pair for the published learner."""

import numpy as np

from streamrec.machine import f32, inline, inner
from streamrec.ranking.hashed import sign_of
from streamrec.ranking.inputs import values_of
from streamrec.ranking.model import BY_ID, BY_VALUE, DENSE, GAINS, Model
from streamrec.ranking.negatives import Contest
from streamrec.ranking.pairs import step_pair
from streamrec.ranking.request import ID_CONTEXTS, Request


@inline
def _add_codes(model: Model, request: Request, item: int, rival: int, side: float, codes: np.ndarray, count: int) -> int:
    """Append an item's features as `pairs.step_pair` reads them, less the values that its rival shares."""
    values, learned_as = values_of(model, item), model.items.learned_as
    kind = BY_VALUE if len(values) else BY_ID
    for place in range(max(len(values), 1)):
        number, shared = learned_as[values[place]] if len(values) else item, False
        for other in values_of(model, rival):
            shared |= kind == BY_VALUE and learned_as[other] == number
        for at in range(0 if shared else min(request.state[ID_CONTEXTS + kind], len(codes) - count)):
            negative = side * sign_of(number) * request.amounts[kind, at] < 0
            codes[count] = (request.slots[kind, at] + number << 32 - model.recipe.bits | negative) & 0xFFFFFFFF
            count += 1
    return count


@inner
def learn_pairs(model: Model, request: Request, contest: Contest, winners: int, losers: int, codes: np.ndarray) -> None:
    """Learn that each of the contest's first rows beat each of the rows after them, up to `losers`."""
    recipe, dense = model.recipe, model.weights.dense
    scale = np.float64(dense[GAINS])  # every gain holds the scale that L2 shrinks
    for winner in range(winners):
        for loser in range(winners, losers):
            count = np.int64(0)
            for mine, rival, side in ((winner, loser, f32(1)), (loser, winner, f32(-1))):
                count = _add_codes(model, request, contest.items[mine], contest.items[rival], side, codes, count)
            rate = recipe.rate * min(contest.weights[winner], 4)
            scale = step_pair(model.weights.hashed, scale, codes[:count], recipe.bits, rate, recipe.l2)
    for place in range(GAINS, DENSE):
        dense[place] = scale

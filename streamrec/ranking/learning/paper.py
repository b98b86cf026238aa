"""A basket under `preset = "paper"`: each winner and loser make one pair for the published learner."""

import numpy as np

from streamrec.features.catalogue import value_at, value_words
from streamrec.features.families.request import ID_CONTEXTS, NEXT_GOAL, Request
from streamrec.jit.compiler import inline, inner
from streamrec.jit.intrinsics import f32
from streamrec.ranking.layout import BY_VALUE, DENSE, GAINS
from streamrec.ranking.learning.negatives import Contest
from streamrec.ranking.model import Model
from streamrec.ranking.pairs import step_pair
from streamrec.ranking.scoring.hashed import sign_of


@inline
def _add_codes(
    model: Model, request: Request, item: int, rival: int, side: float, codes: np.ndarray, count: int
) -> int:
    """Append an item's features as `pairs.step_pair` reads them, less the values that its rival shares."""
    words = value_words(model.items, item)
    kind = np.int64(words.stop > words.start)  # BY_VALUE, or BY_ID for an item with no attributes
    for word in range(words.start, max(words.stop, words.start + 1)):
        number, contexts = np.int64(item), min(request.state[ID_CONTEXTS + kind], len(codes) - count)
        if kind == BY_VALUE:
            number = np.int64(value_at(model.items, word))
            for other in value_words(model.items, rival):
                contexts *= value_at(model.items, other) != number
        for at in range(contexts):
            negative = side * sign_of(number) * request.amounts[kind, at] < 0
            codes[count] = (
                request.slots[kind, at] + number << 32 - model.recipe.bits | negative
            ) & 0xFFFFFFFF
            count += 1
    return count


@inner
def learn_pairs(
    model: Model, request: Request, contest: Contest, winners: int, losers: int, codes: np.ndarray
) -> None:
    """Learn that each of the contest's first rows beat each of the rows after them, up to `losers`."""
    recipe, dense = model.recipe, model.weights.dense[NEXT_GOAL]
    scale = np.float64(dense[GAINS])  # every gain holds the scale that L2 shrinks
    for winner in range(winners):
        for loser in range(winners, losers):
            count = 0
            for mine, rival, side in ((winner, loser, f32(1)), (loser, winner, f32(-1))):
                count = _add_codes(
                    model, request, contest.items[mine], contest.items[rival], side, codes, count
                )
            rate = recipe.rate * min(contest.weights[winner], 4)
            scale = step_pair(model.weights.hashed, scale, codes[:count], recipe.bits, rate, recipe.l2)
    for place in range(GAINS, DENSE):
        dense[place] = scale

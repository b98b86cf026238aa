"""Learning the turns on a tape. Nothing here reads a counter."""

import numpy as np

from streamrec.features.families.request import VALUES_MET, Request
from streamrec.jit.compiler import lean
from streamrec.ranking.learning.negatives import (
    DESCRIBED,
    MOVES_VECTORS,
    POPULAR,
    ROWS,
    SHOWN,
    WINNERS,
    Contest,
)
from streamrec.ranking.learning.paper import learn_pairs
from streamrec.ranking.learning.tape import END, FIRST, carry
from streamrec.ranking.learning.updates import Gradients, learn_contest
from streamrec.ranking.learning.vectors import learn_vectors
from streamrec.ranking.model import Model
from streamrec.ranking.scoring.score import weigh_request


@lean
def learn_turns(
    model: Model,
    request: Request,
    contest: Contest,
    gradients: Gradients,
    codes: np.ndarray | None,
    tape: np.ndarray,
) -> None:
    """`codes` is scratch for the paper's preset, and otherwise None, so that only one learner is compiled."""
    at, sizes = FIRST, contest.sizes
    while at < tape[END]:
        at = carry(model, request, contest, tape, at, True)
        winners, shown, rows = sizes[WINNERS], sizes[SHOWN], sizes[ROWS]
        for row in range(request.state[VALUES_MET]):
            request.value_place[request.value_number[row]] = row
        weigh_request(model, request)
        if codes is not None:
            learn_pairs(model, request, contest, winners, shown if shown > winners else rows, codes)
        elif rows > winners:
            if sizes[DESCRIBED]:
                learn_contest(model, request, contest, gradients, winners, shown, rows)
            if sizes[MOVES_VECTORS]:
                learn_vectors(model, request, contest, winners, sizes[POPULAR])

"""The fold over the log. Each basket is described beside its negatives, learned, and counted.

Describing and counting never read a weight, and learning reads no counter. So the first two run ahead and
fill a tape, while a second thread learns the tape before. One thread gives the same bits.
"""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import cycle

import numpy as np

from streamrec.features.families.request import HEAD, Request, blank_request
from streamrec.features.users import Shards
from streamrec.jit.compiler import is_being_compiled
from streamrec.ranking.layout import DENSE, INPUTS, PER_LEVEL
from streamrec.ranking.learning.baskets import Baskets
from streamrec.ranking.learning.describe import blank_scratch, describe_baskets
from streamrec.ranking.learning.learn import learn_turns
from streamrec.ranking.learning.negatives import MORE_NEGATIVES, blank_contest
from streamrec.ranking.learning.schedule import TURNS
from streamrec.ranking.learning.tape import END, FIRST, longest_turn
from streamrec.ranking.learning.updates import Gradients
from streamrec.ranking.model import Model, Recipe

# The words on a tape. One thread keeps it in its own cache; two hand it over about once a millisecond.
_ALONE, _SHARED = 1 << 15, 1 << 19
_TAPES = 3


def most_rows(recipe: Recipe, baskets: Baskets, first: int, last: int) -> int:
    """The items that a turn of any of some baskets can hold."""
    ends = baskets.bounds[first : last + 1] + baskets.passed_bounds[first : last + 1]
    return int((ends[1:] - ends[:-1]).max()) + MORE_NEGATIVES * recipe.negatives


class Fold:
    """Scratch space for both stages, with as much room as the `request` in which baskets are described."""

    def __init__(self, recipe: Recipe, request: Request) -> None:
        rows, values = len(request.inputs), len(request.value_place)
        self.request, self._contest, self._scratch = (
            request,
            blank_contest(max(rows, HEAD)),
            blank_scratch(rows),
        )
        self.learned, self.contest = (
            blank_request(0, values, rows, INPUTS, PER_LEVEL, DENSE),
            blank_contest(rows),
        )
        self._gradients = Gradients(np.zeros(DENSE, np.float32), np.zeros(values, np.float32))
        self._codes = np.zeros(1 << 16, np.uint32) if recipe.paper else None
        self._tapes = np.zeros(
            (_TAPES, _SHARED + TURNS * longest_turn(request, self.contest, rows)), np.int32
        )

    def run(
        self,
        model: Model,
        shards: Shards,
        make_room: Callable[[int], tuple[Model, Shards]],
        baskets: Baskets,
        first: int,
        last: int,
        threads: int,
    ) -> None:
        """Learn the baskets from `first` to before `last`, in one thread or two.

        `make_room` is given a user whose basket lacks room, and gives the model and the users that have it.
        """
        words, waiting = _SHARED if threads > 1 else _ALONE, deque[Future]()
        describing = self.request, self._contest, self._scratch
        learning = self.learned, self.contest, self._gradients, self._codes
        if is_being_compiled(describe_baskets):  # then compile the other stage meanwhile, on an empty tape
            learn_turns(model, *learning, np.array([FIRST], np.int32))
        with ThreadPoolExecutor(1) as learner:
            for tape in cycle(self._tapes[: _TAPES if threads > 1 else 1]):
                if len(waiting) == _TAPES:
                    waiting.popleft().result()
                tape[END] = FIRST
                first = describe_baskets(model, shards, *describing, baskets, first, last, tape, words)
                if threads > 1 and (waiting or first < last):
                    waiting.append(learner.submit(learn_turns, model, *learning, tape))
                else:
                    learn_turns(model, *learning, tape)
                if first == last:
                    break
                if tape[END] < words:
                    model, shards = make_room(int(baskets.user[first]))
        for turn in waiting:
            turn.result()

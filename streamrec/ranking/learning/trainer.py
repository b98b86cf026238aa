"""Running the two stages of learning over a block's baskets.

The first stage describes and counts, and never reads a weight. The second steps the weights, and never reads
a counter. So the first can run ahead and fill a buffer while another thread learns the buffer before it, and
the bits are the same as in one thread.
"""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import cycle

import numpy as np

from streamrec.features.users import Shards
from streamrec.jit.compiler import is_being_compiled
from streamrec.ranking.learning.baskets import Baskets
from streamrec.ranking.learning.describe import describe_baskets, new_describing_stage
from streamrec.ranking.learning.example_buffer import ExampleBuffer, longest_example
from streamrec.ranking.learning.learn import learn_examples, learn_examples_as_published, new_learning_stage
from streamrec.ranking.learning.negatives import MORE_NEGATIVES
from streamrec.ranking.learning.schedule import MOST_EXAMPLES
from streamrec.ranking.model import Model, Recipe
from streamrec.ranking.workspace import BATCH

# The words after which a buffer is learned. One thread keeps it in its own cache, and two hand one over about
# once a millisecond.
_WORDS_ALONE = 1 << 15
_WORDS_SHARED = 1 << 19
_BUFFERS = 3

# Given the user whose basket lacks room, it returns the model and the users with arrays that have grown.
MakeRoom = Callable[[int], tuple[Model, Shards]]


def most_rows(recipe: Recipe, baskets: Baskets, first: int, last: int) -> int:
    """The most items that an example of any of the baskets from `first` to before `last` can hold."""
    ends = baskets.bounds[first : last + 1] + baskets.passed_bounds[first : last + 1]
    return int((ends[1:] - ends[:-1]).max()) + MORE_NEGATIVES * recipe.negatives


class Trainer:
    """Both stages, with scratch space for a catalogue of so many items and values, and examples of `rows`."""

    def __init__(self, recipe: Recipe, items: int, values: int, rows: int) -> None:
        self._items = 2 * items  # so that a growing catalogue seldom needs a new trainer
        self._values = 2 * values
        self._rows = max(rows, BATCH)
        self.describing = new_describing_stage(self._items, self._values, self._rows)
        self.learning = new_learning_stage(self._values, self._rows)
        self._learn = learn_examples_as_published if recipe.paper else learn_examples
        longest_basket = MOST_EXAMPLES * longest_example(self.describing.workspace, self.describing.example)
        self._buffers = [
            ExampleBuffer(np.zeros(_WORDS_SHARED + longest_basket, np.int32)) for _ in range(_BUFFERS)
        ]

    def has_room(self, items: int, values: int, rows: int) -> bool:
        return items <= self._items and values <= self._values and rows <= self._rows

    def run(
        self,
        model: Model,
        shards: Shards,
        make_room: MakeRoom,
        baskets: Baskets,
        first: int,
        last: int,
        threads: int,
    ) -> None:
        """Learn the baskets from `first` to before `last`, in one thread or two."""
        if is_being_compiled(describe_baskets):  # by another process, so compile the other stage meanwhile
            self._learn(model, self.learning, ExampleBuffer(np.zeros(0, np.int32)))
        words = _WORDS_SHARED if threads > 1 else _WORDS_ALONE
        buffers = self._buffers if threads > 1 else self._buffers[:1]
        waiting: deque[Future] = deque()
        with ThreadPoolExecutor(1) as learner:
            for buffer in cycle(buffers):
                if len(waiting) == _BUFFERS:  # this buffer is the oldest of them
                    waiting.popleft().result()
                buffer.end = 0
                first = describe_baskets(model, shards, self.describing, baskets, first, last, buffer, words)
                is_only_buffer = first == last and not waiting
                if threads > 1 and not is_only_buffer:
                    waiting.append(learner.submit(self._learn, model, self.learning, buffer))
                else:
                    self._learn(model, self.learning, buffer)
                if first == last:
                    break
                if buffer.end < words:  # it stopped early, because an arena is full
                    model, shards = make_room(int(baskets.user[first]))
        for learning in waiting:
            learning.result()

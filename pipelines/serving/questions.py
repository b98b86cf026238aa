"""What a replica can be asked: any picklable function of its model."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from streamrec.recommender import Recommender
from streamrec.results import Ranking

Question = Callable[[Recommender], Any]

_SHORT_LIST = 100


@dataclass
class Recommend:
    """The question for a list."""

    options: dict[str, Any]

    def __call__(self, model: Recommender) -> Ranking:
        return model.recommend(**self.options)


def is_brief(question: Question) -> bool:
    """Whether it asks for a short list from the default search, whose work is bounded."""
    if not isinstance(question, Recommend):
        return False
    n = question.options.get("n", 1)
    return (
        isinstance(n, int) and n <= _SHORT_LIST and question.options.keys().isdisjoint({"search", "budget"})
    )

"""streamrec's ranker behind river's interface for rankers."""

from collections import Counter
from collections.abc import Hashable, Iterable
from datetime import UTC, datetime, timedelta
from typing import Any

from river.reco import base

from streamrec.ranking.ranker import Ranker
from streamrec.recommender import Recommender
from streamrec.rows import id_text, table_of
from streamrec.rows.past import Past
from streamrec.settings import read_settings

_COLUMNS = {"user": "user", "item": "item", "time": "time", "context": "x", "passed_over": "passed_over"}
_START, _TICK = datetime(2000, 1, 1, tzinfo=UTC), timedelta(seconds=1)
_MOST_PASSED_OVER = 32  # a user


class RiverRanker(base.Ranker):
    """An online pairwise ranker that lives in memory, and needs no store or cluster.

    A reward above `threshold` means that the user chose the item. Any other means that they passed it
    over: it scores one less for that user until their next choice, which is then learned as beating it.
    `x` describes the occasion, and its values are categories.

    Parameters
    ----------
    threshold
        The highest reward that is not a choice.
    kernel
        "collective", "personal" or "combined".
    bits
        The hash has 2 ** bits weights.
    seed
        Fixes which negatives are drawn. None is the same as 0.

    Examples
    --------
    >>> model = RiverRanker()
    >>> for _ in range(20):
    ...     model.learn_one("Ada", "tea", True)
    ...     model.learn_one("Bo", "coffee", True)
    >>> model.rank("Ada", {"coffee", "tea"})
    ['tea', 'coffee']

    """

    def __init__(
        self, threshold: float = 0.0, kernel: str = "combined", bits: int = 22, seed: int | None = None
    ) -> None:
        super().__init__(seed)
        self.threshold, self.kernel, self.bits = threshold, kernel, bits
        ranker = {"kernel": kernel, "bits": bits, "seed": seed or 0}
        settings = read_settings({"store": "unused", "events": _COLUMNS, "ranker": ranker})
        self._model = Recommender(settings, Ranker(settings))
        self._passed_over: dict[str, Counter[str]] = {}

    @property
    def is_contextual(self) -> bool:
        return True

    def learn_one(
        self, user: Hashable, item: Hashable, y: Any, x: dict | None = None, t: datetime | None = None
    ) -> None:
        """Learn one reward.

        Parameters
        ----------
        user
            The user's id.
        item
            The item's id.
        y
            The reward.
        x
            The occasion: categories by name.
        t
            Its time; by default a second after the latest choice.
        """
        user, item, model = id_text(user), id_text(item), self._model
        if y > self.threshold:
            latest = model.ranker.next_sequence and model.ranker.clock
            row = {
                "user": user,
                "item": item,
                "time": t or (datetime.fromtimestamp(latest / 1e6, UTC) + _TICK if latest else _START),
                "x": _occasion(x),
                "passed_over": [other for other in self._passed_over.pop(user, ()) if other != item],
            }
            model.past = Past()  # each reward is an event of its own, even if it equals an earlier one
            model.learn(table_of([row], model.settings))
            return
        passed = self._passed_over.setdefault(user, Counter())
        passed[item] += 1
        if len(passed) > _MOST_PASSED_OVER:
            del passed[next(iter(passed))]

    def predict_one(self, user: Hashable, item: Hashable, x: dict | None = None) -> Any:
        """The item's score, which orders items and estimates no reward. An unknown item scores 0.

        Parameters
        ----------
        user, item, x
            As for `learn_one`.
        """
        return self._scores(user, [item], x)[item]

    def rank(self, user: Hashable, items: Iterable[Hashable], x: dict | None = None) -> list[Hashable]:
        """The items by falling score; ties break by id.

        Parameters
        ----------
        items
            The ids to order.
        user, x
            As for `learn_one`.
        """
        scores = self._scores(user, items, x)
        return sorted(scores, key=lambda item: (-scores[item], id_text(item)))

    def _scores(self, user: Hashable, items: Iterable[Hashable], x: dict | None) -> dict[Hashable, float]:
        ids = {item: id_text(item) for item in items}
        numbers = self._model.ranker.catalogue.registry.find_texts(list(ids.values()))
        known = [text for text, number in zip(ids.values(), numbers) if number >= 0]
        top = self._model.rank(id_text(user), known, features={"x": _occasion(x)}, rerank=False)
        scores, passed = dict(zip(top.items, top.scores)), self._passed_over.get(id_text(user), Counter())
        return {item: scores.get(text, 0.0) - passed[text] for item, text in ids.items()}


def _occasion(x: dict | None) -> list[str]:
    return sorted(f"{name}={value}" for name, value in (x or {}).items())

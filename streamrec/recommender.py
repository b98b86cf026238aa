"""The recommender: the ranker, the search and the forest behind one interface."""

import copy
import secrets
import time
import warnings
from collections.abc import Iterable, Mapping
from threading import RLock
from typing import Any, NamedTuple

import numpy as np

from streamrec import arguments
from streamrec.features.hashing import hash_text
from streamrec.ranking.ranker import SHARDS, Ranker
from streamrec.ranking.scoring.candidates import OBVIOUS
from streamrec.ranking.scoring.explain import reasons
from streamrec.ranking.scoring.query import Query
from streamrec.ranking.shortlists import BEST
from streamrec.ranking.similarity import similarities
from streamrec.reranking.reranker import Reranker, Verdict
from streamrec.results import Explanation, Ranking
from streamrec.rows import Counts, records_of
from streamrec.search.filters import Filter, allowed
from streamrec.search.plan import METHODS, plan_search
from streamrec.search.searcher import Searcher
from streamrec.search.top_n import best_rows
from streamrec.settings import Settings

Id = str | int
Ids = Id | Iterable[Id] | None
Columns = Mapping[str, Any] | None


class _Asked(NamedTuple):
    """A request in the model's numbers, as `Ranker.query` takes it."""

    user: int  # -1 for a guest
    time: int
    context: np.ndarray
    occasion: np.ndarray


class Recommender:
    """A fitted model, from `streamrec.fit` or `streamrec.load`. Threads may share it."""

    def __init__(
        self, settings: Settings, ranker: Ranker, reranker: Reranker | None = None, version: int = 0
    ) -> None:
        self.settings, self.ranker, self.version = settings, ranker, version
        self.reranker = reranker or Reranker(settings.forest)
        self.commit: Any = None  # the store's record of `version`
        self.lock = RLock()
        self._searcher = Searcher(ranker)

    def recommend(
        self,
        user: Id | None = None,
        n: int = 10,
        *,
        context: Ids = None,
        features: Columns = None,
        at: Any = None,
        exclude_seen: bool = False,
        exclude: Ids = None,
        where: Columns = None,
        max_per: Mapping[str, int] | None = None,
        search: str = "auto",
        budget: int | None = None,
        deadline_ms: float | None = None,
        rerank: bool = True,
        explore: bool = False,
        seed: int | None = None,
    ) -> Ranking:
        """The best `n` items for a user. None, or an unknown id, is a guest.

        `context` holds the items just viewed or in the cart, oldest first; they are not remembered, and
        not listed. `features` gives values of the log's context columns, and `at` the time, by default
        the latest event's. `where` keeps the items that have one of the given values of each attribute,
        and `max_per` limits how many may share a value. `search` is "auto", "exact" or "mcts", which
        stops after `budget` items or `deadline_ms`. `rerank=False` gives the ranker's own scores.
        `explore=True` ranks by one draw from the forest's posterior, which `seed` makes repeatable.
        """
        n, search = arguments.whole("n", n, 1), arguments.one_of("search", search, METHODS)
        budget = None if budget is None else arguments.whole("budget", budget, 1)
        allowance = np.inf if deadline_ms is None else arguments.positive("deadline_ms", deadline_ms) / 1000
        deadline, draw = time.perf_counter() + allowance, _draw(explore, seed)
        exclude_seen, rerank = arguments.flag("exclude_seen", exclude_seen), arguments.flag("rerank", rerank)
        with self.lock:
            catalogue = self.ranker.catalogue
            plan = plan_search(self.settings.search, len(catalogue), n, search, budget, deadline)
            asked = self._asked(user, context, features, at)
            query = self.ranker.query(*asked, plan.seeds)
            only = self._filter(query.cart, exclude, where, query.user if exclude_seen else -1)
            caps = arguments.caps(max_per, catalogue)
            found = self._searcher.find(query, only, caps, plan)
            best = best_rows(catalogue, found.items, found.scores, max(n, BEST) if rerank else n)
            capped = best_rows(catalogue, found.items, found.scores, n, caps) if len(caps) else best[:0]
            items = found.items[np.union1d(best, capped) if len(caps) else best]
            # The forest and the probabilities measure against all obvious candidates.
            if plan.seeds < OBVIOUS:
                query = self.ranker.query(*asked)
            scores, verdict = self._judge(query, items, rerank, draw)
            rows = best_rows(catalogue, items, scores, n, caps)
            if len(rows) < len(capped):  # under several caps, the forest's favourites can block each other
                rows = best_rows(catalogue, items, scores, len(items))
                rows = rows[np.isin(items[rows], found.items[capped])]
            return self._ranking(items, scores, verdict, rows, asked.user < 0, found.scored)

    def rank(
        self,
        user: Id | None,
        items: Iterable[Id],
        *,
        context: Ids = None,
        features: Columns = None,
        at: Any = None,
        rerank: bool = True,
        explore: bool = False,
        seed: int | None = None,
    ) -> Ranking:
        """The caller's items, each once, best first. Unavailable ones are left out, unknown ones last."""
        ids, rerank = sorted(set(arguments.ids("items", items))), arguments.flag("rerank", rerank)
        with self.lock:
            catalogue = self.ranker.catalogue
            asked = self._asked(user, context, features, at)
            query = self.ranker.query(*asked)
            numbers = catalogue.registry.find_texts(ids)
            known = numbers[numbers >= 0]
            known = known[catalogue.items.available[known]]
            scores, verdict = self._judge(query, known, rerank, _draw(explore, seed))
            rows = best_rows(catalogue, known, scores, len(known))
            top = self._ranking(known, scores, verdict, rows, asked.user < 0, len(known))
        unknown = [ids[place] for place in np.flatnonzero(numbers < 0)]
        top.items.extend(unknown)
        top.scores.extend([min(top.scores, default=0.0) - 1] * len(unknown))
        top.probabilities.extend([0.0] * len(unknown))
        top.spreads.extend([0.0] * len(unknown))
        top.names.extend([None] * len(unknown))
        return top

    def similar(
        self,
        item: Id,
        n: int = 10,
        *,
        exclude: Ids = None,
        where: Columns = None,
        max_per: Mapping[str, int] | None = None,
    ) -> Ranking:
        """The items most often taken with `item`, then those that share its attributes."""
        n = arguments.whole("n", n, 1)
        with self.lock:
            catalogue, model = self.ranker.catalogue, self.ranker.model
            number = arguments.known_item(item, catalogue)
            only = self._filter(np.array([number], np.int32), exclude, where, -1)
            items = np.arange(len(catalogue), dtype=np.int32)
            items = items[allowed(only, self.ranker.query(-1, self.ranker.clock), items)]
            scores = np.empty(len(items))
            similarities(model, number, items, scores)
            rows = best_rows(catalogue, items, scores, n, arguments.caps(max_per, catalogue))
            return self._ranking(items, scores, Verdict(*np.zeros((4, len(items)))), rows, False, len(items))

    def explain(
        self,
        user: Id | None,
        item: Id,
        *,
        context: Ids = None,
        features: Columns = None,
        at: Any = None,
        rerank: bool = True,
    ) -> Explanation:
        """The score that `recommend` and `rank` give an item, split into readable parts."""
        rerank = arguments.flag("rerank", rerank)
        with self.lock:
            number = arguments.known_item(item, self.ranker.catalogue)
            query = self.ranker.query(*self._asked(user, context, features, at))
            scores, verdict = self._judge(query, np.array([number], np.int32), rerank, None)
            parts = reasons(query, self.ranker.catalogue, number, purchases=not self.settings.events.type)
            if rerank:
                parts["forest"] = float(verdict.forest[0])
            if rerank and self.settings.events.bad_outcome:
                parts["risk"] = float(verdict.risk[0])
        return Explanation(arguments.user_id(user), arguments.an_id("item", item), float(scores[0]), parts)

    def learn(self, events: Any) -> Counts:
        """Learn a dataframe with the log's own columns, in memory only, as `fit` would learn it.

        It changes neither the store nor the forest. Returns the rows' counts, and warns of rejected ones.
        """
        if hasattr(events, "__dask_graph__"):
            events = events.compute()
        with self.lock:
            earlier = (self.commit and self.commit.part("inputs").state) or {}
            records = records_of(events, self.settings, self.ranker.next_sequence, earlier.get("day_first"))
            self.ranker.learn_items(records.items)
            self.ranker.learn_users(records.users)
            self.ranker.learn(records.block)
        if (counts := records.counts).rejected:
            why = "; ".join(f"{reason} ({rows:,})" for reason, rows in counts.rejections.most_common())
            warnings.warn(f"learn rejected {counts.rejected:,} of {counts.read:,} rows: {why}", stacklevel=2)
        return counts

    def history(self, user: Id | None, n: int = 20) -> list[tuple[str, int]]:
        """The user's latest `n` distinct items, newest first, with their times in microseconds since 1970."""
        with self.lock:
            if (number := self._user(user)) < 0:
                return []
            items, times = self.ranker.histories.latest(number, arguments.whole("n", n, 1))
            return list(zip(self.ranker.catalogue.ids(items), times.tolist()))

    def users(self) -> list[str]:
        """The ids of the users who have an event."""
        with self.lock:
            return self.ranker.user_ids().to_pylist()

    def warm_up(self) -> None:
        """Compile or load every kernel that a request or new events can need, so that none waits for it."""
        from streamrec.warm_up import warm_up

        warm_up(self)

    def _user(self, user: Id | None) -> int:
        text = arguments.user_id(user)
        return -1 if text is None else int(self.ranker.histories.registry.find_texts([text])[0])

    def _asked(self, user: Id | None, context: Ids, features: Columns, at: Any) -> _Asked:
        number, events = self._user(user), self.settings.events
        cart = arguments.known_items("context", context, self.ranker.catalogue)
        when = self.ranker.clock if at is None else arguments.moment(at, events.timezone)
        return _Asked(number, when, cart, arguments.occasion(features, events.context))

    def _filter(self, given: np.ndarray, exclude: Ids, where: Columns, unseen_by: int) -> Filter:
        excluded = np.concatenate([given, arguments.known_items("exclude", exclude, self.ranker.catalogue)])
        excluded.sort()
        return Filter(unseen_by, excluded, *arguments.wanted_values(where, self.ranker.catalogue))

    def _judge(
        self, query: Query, items: np.ndarray, rerank: bool, draw: int | None
    ) -> tuple[np.ndarray, Verdict]:
        """The items' final scores, and the forests' verdict on them."""
        scores, features = query.features(items)
        verdict = self.reranker.judge(features, items, rerank, draw)
        return scores + verdict.forest + verdict.risk, verdict

    def _ranking(
        self,
        items: np.ndarray,
        scores: np.ndarray,
        verdict: Verdict,
        rows: np.ndarray,
        guest: bool,
        scored: int,
    ) -> Ranking:
        numbers, catalogue = items[rows].tolist(), self.ranker.catalogue
        figures = scores[rows].tolist(), verdict.probabilities[rows].tolist(), verdict.spreads[rows].tolist()
        return Ranking(
            catalogue.ids(numbers), *figures, catalogue.names(numbers), guest, scored, self.version
        )

    def __getstate__(self) -> tuple[Any, ...]:
        """For `copy` and `pickle`: the ranker as a snapshot holds it, with no lock and no tree."""
        with self.lock:
            shards = [self.ranker.shard_state(shard) for shard in range(SHARDS)]
            snapshot = copy.deepcopy((*self.ranker.shared_state(), shards))
            return self.settings, snapshot, self.reranker, self.version, self.commit

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        settings, snapshot, reranker, version, commit = state
        Recommender.__init__(self, settings, Ranker.restore(settings, *snapshot), reranker, version)
        self.commit = commit

    def __repr__(self) -> str:
        users, items = self.ranker.user_count, self.ranker.item_count
        return f"<Recommender version {self.version}: {users:,} users, {items:,} items>"

    def _repr_html_(self) -> str:
        from streamrec.display import model_html

        return model_html(self)


def _draw(explore: bool, seed: int | None) -> int | None:
    """The number of a posterior draw, if the request explores."""
    if not arguments.flag("explore", explore):
        return None
    if seed is None:
        return secrets.randbits(63)
    return int(hash_text(str(arguments.whole("seed", seed, 0)))) >> 1

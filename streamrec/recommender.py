"""The recommender: the ranker, the search and the forest behind one interface."""

import copy
import secrets
import time
import warnings
from collections.abc import Mapping
from datetime import UTC, datetime
from threading import RLock
from typing import Any

import numpy as np
import pyarrow as pa

from streamrec.arguments import one_of
from streamrec.display import table_html
from streamrec.errors import RequestError
from streamrec.features.hashing import hash_text
from streamrec.lists.visits import known_item, known_items, user_number, visit_of
from streamrec.ranking.ranker import SHARDS, Ranker
from streamrec.ranking.scoring.candidates import OBVIOUS
from streamrec.ranking.scoring.explain import reasons
from streamrec.ranking.scoring.query import Query
from streamrec.ranking.shortlists import BEST
from streamrec.ranking.similarity import similarities
from streamrec.records import PROFILES, token
from streamrec.requests import Call, Requests
from streamrec.reranking.reranker import Reranker, Verdict
from streamrec.results import Explanation, Ranking
from streamrec.rows import Counts, attribute_text, id_text, records_of
from streamrec.search.filters import Filter, allowed
from streamrec.search.plan import plan_search
from streamrec.search.searcher import Searcher
from streamrec.search.top_n import NO_CAPS, best_rows
from streamrec.settings import Settings

Asked = Mapping[str, Any]


class Recommender(Requests):
    """A fitted model, from `streamrec.fit` or `streamrec.load`. Threads may share it, and take turns.

    Parameters
    ----------
    settings
        The settings that it was fitted under.
    ranker
        What it has learned from the log.
    reranker
        The forests and the calibration; by default there are none.
    version
        The store's version that it holds.

    Examples
    --------
    >>> from streamrec import examples
    >>> model = examples.model()
    >>> model
    <Recommender version 0: 40 users, 8 items>
    >>> model.recommend("ada", n=1, where={"aisle": "dairy"}).items
    ['parmesan']
    """

    def __init__(
        self, settings: Settings, ranker: Ranker, reranker: Reranker | None = None, version: int = 0
    ) -> None:
        self.settings, self.ranker, self.version = settings, ranker, version
        self.reranker = reranker or Reranker(settings.forest)
        self.commit: Any = None  # the store's record of `version`
        self.lock = RLock()
        self._searcher = Searcher(ranker)

    def answer(self, call: Call) -> Any:
        with self.lock:
            return getattr(self, f"_{call.name}")(call.arguments)

    def _recommend(self, asked: Asked) -> Ranking:
        n, rerank, draw, catalogue = asked["n"], asked["rerank"], _draw(asked), self.ranker.catalogue
        deadline = time.perf_counter() + (asked["deadline_ms"] or np.inf) / 1000
        plan = plan_search(
            self.settings.search, len(catalogue), n, asked["search"], asked["budget"], deadline
        )
        visit = visit_of(self.ranker, self.settings.events, asked)
        query = self.ranker.query(*visit, plan.seeds)
        only = self._filter(query.cart, asked, query.user if asked["exclude_seen"] else -1)
        caps = self._caps(asked)
        found = self._searcher.find(query, only, caps, plan)
        best = best_rows(catalogue, found.items, found.scores, max(n, BEST) if rerank else n)
        capped = best_rows(catalogue, found.items, found.scores, n, caps) if len(caps) else best[:0]
        items = found.items[np.union1d(best, capped) if len(caps) else best]
        # The forest and the probabilities measure against all obvious candidates.
        if plan.seeds < OBVIOUS:
            query = self.ranker.query(*visit)
        scores, verdict = self._judge(query, items, rerank, draw)
        rows = best_rows(catalogue, items, scores, n, caps)
        if len(rows) < len(capped):  # under several caps, the forest's favourites can block each other
            rows = best_rows(catalogue, items, scores, len(items))
            rows = rows[np.isin(items[rows], found.items[capped])]
        return self._ranking(items, scores, verdict, rows, visit.user < 0, found.scored)

    def _rank(self, asked: Asked) -> Ranking:
        ids, catalogue = sorted(set(map(id_text, asked["items"]))), self.ranker.catalogue
        visit = visit_of(self.ranker, self.settings.events, asked)
        numbers = catalogue.registry.find_texts(ids)
        known = numbers[numbers >= 0]
        known = known[catalogue.items.available[known]]
        scores, verdict = self._judge(self.ranker.query(*visit), known, asked["rerank"], _draw(asked))
        rows = best_rows(catalogue, known, scores, len(known))
        top = self._ranking(known, scores, verdict, rows, visit.user < 0, len(known))
        unknown = [ids[place] for place in np.flatnonzero(numbers < 0)]
        top.items.extend(unknown)
        top.scores.extend([min(top.scores, default=0.0) - 1] * len(unknown))
        top.probabilities.extend([0.0] * len(unknown))
        top.spreads.extend([0.0] * len(unknown))
        top.names.extend([None] * len(unknown))
        return top

    def _similar(self, asked: Asked) -> Ranking:
        catalogue, model = self.ranker.catalogue, self.ranker.model
        number = known_item(catalogue, asked["item"])
        only = self._filter(np.array([number], np.int32), asked, -1)
        items = np.arange(len(catalogue), dtype=np.int32)
        items = items[allowed(only, self.ranker.query(-1, self.ranker.clock), items)]
        scores = np.empty(len(items))
        similarities(model, number, items, scores)
        rows = best_rows(catalogue, items, scores, asked["n"], self._caps(asked))
        return self._ranking(items, scores, Verdict(*np.zeros((4, len(items)))), rows, False, len(items))

    def _explain(self, asked: Asked) -> Explanation:
        user, item, rerank = asked["user"], asked["item"], asked["rerank"]
        number = known_item(self.ranker.catalogue, item)
        query = self.ranker.query(*visit_of(self.ranker, self.settings.events, asked))
        scores, verdict = self._judge(query, np.array([number], np.int32), rerank, None)
        parts = reasons(query, self.ranker.catalogue, number, purchases=not self.settings.events.type)
        if rerank:
            parts["forest"] = float(verdict.forest[0])
        if rerank and self.settings.events.bad_outcome:
            parts["risk"] = float(verdict.risk[0])
        return Explanation(None if user is None else id_text(user), id_text(item), float(scores[0]), parts)

    def _history(self, asked: Asked) -> list[tuple[str, int]]:
        if (number := user_number(self.ranker, asked["user"])) < 0:
            return []
        items, times = self.ranker.histories.latest(number, asked["n"])
        return list(zip(self.ranker.catalogue.ids(items), times.tolist()))

    def _users(self, _: Asked) -> list[str]:
        return self.ranker.user_ids().to_pylist()

    def learn(self, events: Any) -> Counts:
        """Learn more events in memory, as `fit` would. This changes neither the store nor the forest.

        Parameters
        ----------
        events
            A dataframe with the log's own columns. Its rows' counts are returned; rejected rows warn.

        Examples
        --------
        >>> import pandas as pd
        >>> from streamrec import examples
        >>> model = examples.model()
        >>> model.learn(pd.DataFrame({"user": ["cy"], "item": ["tea"], "time": ["2024-03-25"]})).events
        1
        >>> model.recommend("cy").guest
        False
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

    def warm_up(self) -> None:
        """Compile or load every kernel that a request or new events can need, so that none waits for it.

        Examples
        --------
        >>> from streamrec import examples
        >>> examples.model().warm_up()
        """
        events = {"user": "user", "item": "item", "time": "time"}
        small = self.settings.ranker.model_dump() | {"bits": 4}
        sections = {"items": {"attributes": "kind"}, "ranker": small, "search": self.settings.search}
        settings = Settings.model_validate({"store": "-", "events": events, **sections})
        toy = Recommender(settings, Ranker(settings))
        toy.ranker.learn_items(
            pa.Table.from_pylist([{"id": "a", "attributes": [token("kind", "x")]}], PROFILES)
        )
        toy.recommend(search="mcts")
        days = ["2020-01-01", "2020-01-02", "2020-01-03"]
        toy.learn(pa.table({"user": ["u"] * 3, "item": ["a", "b", "c"], "time": days}))
        toy.recommend("u", 1, context="a", at="2020-01-04", budget=2, explore=True)
        toy.similar("a")
        toy.explain("u", "a")
        self.recommend(budget=100)  # which also builds its tree

    def _filter(self, given: np.ndarray, asked: Asked, unseen_by: int) -> Filter:
        catalogue = self.ranker.catalogue
        excluded, names = (
            np.concatenate([given, known_items(catalogue, asked["exclude"])]),
            catalogue.attribute_names,
        )
        excluded.sort()
        if not (where := asked["where"]):
            return Filter(unseen_by, excluded)
        if any(condition.wanted is None for condition in where):
            raise RequestError("where", "expected a value or a list of them.")
        places = np.array(sorted(names.index(one_of("where", one.column, names)) for one in where), np.int32)
        tokens = (token(one.column, attribute_text(value)) for one in where for value in one.wanted)
        values = np.unique(catalogue.values.find_texts(tokens))
        values = values[values >= 0]
        return Filter(unseen_by, excluded, places, values, np.unique(catalogue.items.learned_as[values]))

    def _caps(self, asked: Asked) -> np.ndarray:
        if not asked["max_per"]:
            return NO_CAPS
        catalogue, names = self.ranker.catalogue, self.ranker.catalogue.attribute_names
        given = {one_of("max_per", name, names): most for name, most in asked["max_per"].items()}
        return np.array([min(given.get(name, 0), len(catalogue)) for name in names], np.int64)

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
        ranker = self.ranker
        facts = {
            "store": self.settings.store,
            "version": self.version,
            "users": f"{ranker.user_count:,}",
            "items": f"{ranker.item_count:,}",
            "item attributes": ", ".join(self.settings.items.attributes) or "none",
            "forest": "live" if self.reranker.live else "not live: the ranker serves alone",
        }
        if ranker.next_sequence:
            facts["latest event"] = (
                f"{datetime.fromtimestamp(ranker.clock // 10**6, UTC):%Y-%m-%d %H:%M:%S} UTC"
            )
        return table_html([], facts.items(), "streamrec Recommender")


def _draw(asked: Asked) -> int | None:
    """The number of a posterior draw, if the request explores."""
    if not asked["explore"]:
        return None
    return secrets.randbits(63) if asked["seed"] is None else int(hash_text(str(asked["seed"]))) >> 1

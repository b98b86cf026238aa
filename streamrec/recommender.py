"""The recommender: the ranker, the search and the forest behind one interface."""

import copy
import warnings
from collections.abc import Callable, Iterable, Mapping
from datetime import UTC, datetime
from typing import Any

import pyarrow as pa

from streamrec.display import table_html
from streamrec.lists.answers import ANSWERS
from streamrec.lists.arms import Exposure, Page
from streamrec.lists.listing import ListTools, Shop
from streamrec.lists.shelves import fill_shelf
from streamrec.lists.visits import with_one_id
from streamrec.locks import ReadWriteLock
from streamrec.ranking.ranker import SHARDS, Ranker
from streamrec.records import PROFILES, token
from streamrec.requests import Call, Requests
from streamrec.reranking.reranker import Reranker
from streamrec.rows import Counts, records_of
from streamrec.rows.lines import learned_outcomes, with_outcomes
from streamrec.rows.past import Past
from streamrec.settings import Settings, read_settings
from streamrec.settings.experiments import Experiment


class Recommender(Requests):
    """A fitted model, from `streamrec.fit` or `streamrec.load`. Threads may share it, and read side by side.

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
        self.commit: Any = None  # the store's record of `version`, which only the store reads
        self.past = Past()  # a store tells it of the log
        self.lock = ReadWriteLock()
        self.tools = ListTools(ranker, settings.events.timezone)
        self.recorder: Callable[[Iterable[Exposure]], None] | None = None  # a store sets it
        self._shelved: Settings | None = None  # its shelves and experiments replace those of `settings`
        self._experiments = settings, settings.experiments_by_shelf()

    @property
    def shelves(self) -> Mapping[str, Mapping[str, Any]]:
        """The shelves in force, by name."""
        return (self._shelved or self.settings).shelves

    @property
    def experiments(self) -> Mapping[str, Experiment]:
        """The experiments in force, by their shelves' names."""
        settings = self._shelved or self.settings
        if self._experiments[0] is not settings:  # a store replaces the settings as it follows commits
            self._experiments = settings, settings.experiments_by_shelf()
        return self._experiments[1]

    def answer(self, call: Call) -> Any:
        with self.lock.shared():
            answer = ANSWERS[call.name](self.shop(self.shelves), with_one_id(self.ranker, call.arguments))
        if self.recorder is not None and isinstance(answer, Page):
            self.recorder(answer.exposures)
        return answer

    def shop(self, shelves: Mapping[str, Any]) -> Shop:
        """This version under some shelves, as `streamrec.lists` takes it. Hold `lock.shared()` meanwhile."""
        parts = self.settings, self.ranker, self.reranker, self.tools
        return Shop(*parts, shelves, self.version, self.experiments, latest={})

    def use_shelves(
        self, shelves: Mapping[str, Mapping[str, Any]], experiments: Mapping[str, Any] | None = None
    ) -> None:
        """Fill pages from these shelves, in place of the stored ones. If one is wrong, nothing changes.

        Parameters
        ----------
        shelves
            By name, as in the settings: a `kind`, and any arguments of that method.
        experiments
            Those on these shelves, as in the settings; by default none.

        Examples
        --------
        >>> from streamrec import examples
        >>> model = examples.model()
        >>> model.use_shelves({"treats": {"where": {"price": {"gte": 10}}}})
        >>> model.page("ada", ["treats"])["treats"].items
        ['truffles']
        """
        with self.lock:
            checked = read_settings(
                {**dict(self.settings), "shelves": shelves, "experiments": experiments or {}}
            )
            arms = [
                (name, arm.shelf)
                for name, each in checked.experiments_by_shelf().items()
                for arm in each.arms
            ]
            for name, shelf in (*checked.shelves.items(), *arms):
                if shelf is not None:
                    fill_shelf(self.shop({name: shelf}), name, {})
            self._shelved = checked

    def learn(self, events: Any) -> Counts:
        """Learn more events in memory, by the steps of `fit`. This changes neither the store nor the forest.

        A row that repeats or corrects one of the store's, or one of an earlier call, is treated as such.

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
        if hasattr(type(events), "__dask_graph__"):
            events = events.compute()
        with self.lock:
            records = records_of(events, self.settings, self.ranker.next_sequence, self.past)
            self.ranker.learn_items(records.items)
            self.ranker.learn_users(records.users)
            outcomes = learned_outcomes(records.outcomes) if len(records.outcomes) else records.outcomes
            self.ranker.learn(with_outcomes(records.block, outcomes))
            self.past.add(records.block)
            self.past.add(records.outcomes)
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
        days = ["2020-01-01", "2020-01-02", "2020-01-03"]
        toy.learn(pa.table({"user": ["u"] * 3, "item": ["a", "b", "c"], "time": days}))
        toy.ranker.user_ids()  # which packs a user and reads them back, as from disk
        toy.recommend("u", 1, context="a", at="2020-01-04", budget=2, explore=True)
        toy.recommend(n=2, budget=2, where={"kind": {"not": "y"}}, max_per={"kind": 1}, pin={1: "a"})
        toy.similar("a", user="u", where={"kind": "x"})
        toy.alternatives("a")
        toy.explain("u", "a", boost=[{"where": {"kind": "x"}, "times": 2}])
        self.recommend(budget=100)  # which also builds its tree

    def __getstate__(self) -> tuple[Any, ...]:
        """For `copy` and `pickle`: the ranker as a snapshot holds it, with no lock and no tree."""
        with self.lock:
            shards = [self.ranker.shard_state(shard) for shard in range(SHARDS)]
            snapshot = copy.deepcopy((*self.ranker.shared_state(), shards))
            return (
                self.settings,
                snapshot,
                self.reranker,
                self.version,
                self.commit,
                copy.copy(self.past),
                self._shelved,
                self.recorder,
            )

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        settings, snapshot, reranker, version, *rest = state
        Recommender.__init__(self, settings, Ranker.restore(settings, *snapshot), reranker, version)
        self.commit, self.past, self._shelved, self.recorder = rest
        self.ranker.histories.unmarked_visitors = self.past.marks.unmarked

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

"""The counting as tasks on a cluster. The parts depend on the store alone, never on the cluster."""

import math
import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from dask import delayed
from distributed import Client

from streamrec.features.logins import Logins
from streamrec.pipelines.aliases import Products
from streamrec.pipelines.attribution import actions, clocks, lists, money
from streamrec.pipelines.attribution.crediting import Credited, credit
from streamrec.pipelines.attribution.people import People, distinct_ids, ids_of_visitors_alone
from streamrec.pipelines.cluster.connection import away_from_serving
from streamrec.pipelines.cluster.preflight import check_store
from streamrec.pipelines.ingestion.feeds.batch import SERVED
from streamrec.pipelines.ingestion.ledger import Ledger
from streamrec.settings.experiments import Experiment
from streamrec.storage import Commit, Ref, Store, exposures
from streamrec.storage.outcomes import read_logins, standing_changes
from streamrec.storage.stored_settings import settings_of

LISTS_A_TASK = 500_000
ROWS_A_PART = 1_000_000
FOREVER = 100_000 * clocks.DAY  # as a window
LIVE = 10 * clocks.MINUTE  # a log whose latest purchase is this fresh at a commit has nothing outstanding


class Counted(NamedTuple):
    """The result of `Attribution.count`."""

    sums: list[Any]  # one for each part
    cut: int | None  # the time up to which the store has the purchases; None if it has none since the start
    is_log_behind: bool  # the clocks disagree so that purchases are missed
    warnings: list[str]


class Attribution:
    """Some shown lists, read onto a cluster: those in `files` of exposures, and those in `logged` tables."""

    def __init__(
        self,
        client: Client,
        store: Store,
        head: Commit,
        files: Sequence[exposures.File],
        logged: Sequence[Ref] = (),
    ) -> None:
        check_store(client, store)
        self._client, self._options = client, away_from_serving(client)
        self._store, self._head, self._settings = store, head, settings_of(store, head)
        self._sources = Ledger(store, head).sources
        self._parts = self._count_parts(files, logged)
        self._people = self._kept(self._find_people())
        self._products = None
        if self._settings.items.parent:
            self._products = self._kept(
                delayed(Products)(store, self._head.tables("items"), self._settings.items)
            )
        self._lists = self._kept(list(self._read_lists(files, logged)))
        names = [delayed(lists.names_in)(some) for some in self._lists]
        self._vocabulary = self._kept(delayed(lists.vocabulary_of)(names, self._products))
        *spans, self.vocabulary = self._results([*map(delayed(lists.span_of), self._lists), self._vocabulary])
        times = [time for span in spans for time in span]
        self.first, self.last = min(times, default=0), max(times, default=0)  # of the lists

    def count(self, summarise: Callable[[Credited, int | None], Any], since: int, window: int) -> Counted:
        """Credit the lists since a time, and call `summarise` with each part and the cut. Call it once."""
        names, earliest = self._settings.events, since - clocks.DAY  # for logs with dates or a wrong zone
        blocks = recent(self._head.tables("block"), earliest)
        outcomes = recent(self._head.tables("outcomes"), earliest)
        committed = int(self._head.time * clocks.SECOND)
        read = [delayed(clocks.read_stamps)(self._store, ref, names, earliest, committed) for ref in blocks]
        stamps = clocks.merged_stamps(self._results(read), names.timezone)
        cut = _cut(stamps, since, committed)

        if outcomes and names.basket:  # a return may name an old basket, and then leaves later ones alone
            blocks = self._head.tables("block")
        reader = delayed(actions.LineReader)(
            self._store, names, self._people, self._vocabulary, self._products
        )
        changes = delayed(standing_changes)(self._store, outcomes, names)
        changed = delayed(actions.changed_baskets)(changes)
        lines = self._kept(
            [*(reader.events(ref, earliest, changed) for ref in blocks), reader.changes(changes)]
        )
        deal = delayed(lists.deal_lists)
        shown = self._kept([deal(some, self._vocabulary, since, self._people) for some in self._lists])
        self._lists = []  # the workers can then free them

        def summed(part: int) -> Any:
            own_lists, own_lines = ([some[part] for some in dealt] for dealt in (shown, lines))
            credited = delayed(credit)(own_lists, own_lines, _whole(stamps), window)
            return delayed(_sum_part)(summarise, credited, cut, committed)

        sums, histograms, unpriced = zip(*self._results([summed(part) for part in range(self._parts)]))
        lags = np.sum(histograms, axis=0)
        has_feeds = any(source.events and not source.fingerprint.length for source in self._sources.values())
        warnings = [*clocks.clock_warnings(stamps, lags, has_feeds), *money.warnings(names, sum(unpriced))]
        return Counted(list(sums), cut, clocks.is_log_behind(lags), warnings)

    def _count_parts(self, files: Sequence[exposures.File], logged: Sequence[Ref]) -> int:
        """Enough for the lists and for the events of their time."""
        starts = [int(np.datetime64(file.day, "us").astype(int)) for file in files]
        events = recent(self._head.tables("block"), min(starts + [ref.span[0] for ref in logged if ref.span]))
        rows = sum(file.rows for file in files) + sum(ref.rows for ref in (*logged, *events))
        return math.ceil(rows / ROWS_A_PART)

    def _find_people(self) -> Any:
        names, with_ids = self._settings.events, []
        if names.visitor:  # of the shown lists, only the log's own can be logins
            with_ids = [
                *self._head.tables("block"),
                *self._head.tables("outcomes"),
                *logged_tables(self._head),
            ]
        logins = delayed(Logins)([delayed(read_logins)(self._store, ref) for ref in with_ids])
        ids = [delayed(distinct_ids)(self._store, ref) for ref in with_ids]
        return delayed(People)(logins, delayed(ids_of_visitors_alone)(ids), self._parts)

    def _read_lists(self, files: Sequence[exposures.File], logged: Sequence[Ref]) -> Iterator[Any]:
        tested = (Experiment.from_text(shown.text) for shown in exposures.last_shown(self._store).values())
        shelves = {experiment.key: experiment.shelf for experiment in tested}
        for some in _in_tasks(files):
            yield delayed(lists.read_recorded)(self._store, _whole(some), shelves, self._people)
        served = [number for number, source in self._sources.items() if source.name == SERVED]
        yield from (delayed(lists.read_logged)(self._store, ref, served, self._people) for ref in logged)

    def _kept(self, tasks: Any) -> Any:
        return self._client.persist(tasks, **self._options)

    def _results(self, tasks: list[Any]) -> list[Any]:
        return self._client.gather(self._client.compute(tasks, **self._options))


def logged_tables(head: Commit) -> list[Ref]:
    """The tables that may hold lists which the shop's log gave as `events.shown`."""
    return head.tables("shown") if head.totals.shown else []


def recent(refs: Sequence[Ref], since: int) -> list[Ref]:
    """The tables that have rows since a time."""
    return [ref for ref in refs if not ref.span or ref.span[1] >= since]


def stamp_of(store: Store | str | os.PathLike[str]) -> str:
    """A text that changes with each commit and each recorded list. A result with another `stamp` is stale."""
    source = store if isinstance(store, Store) else Store(store)
    files = exposures.newest_files(source)
    return f"{source.latest_version()} {files[0].day if files else ''} {sum(file.rows for file in files)}"


def _cut(stamps: clocks.Stamps, since: int, committed: int) -> int | None:
    """The time of the latest commit if the log is live, and else that of the latest purchase.

    Clicks do not show that a log is live, as they may arrive long before the orders.
    """
    if stamps.latest_purchase is None:
        return None
    latest = int(stamps.latest_meant(np.array([stamps.latest_purchase]), np.array([True]))[0])
    if min(latest, committed) < since:
        return None
    return committed if committed - latest <= LIVE else latest


def _sum_part(
    summarise: Callable[[Credited, int | None], Any], credited: Credited, cut: int | None, committed: int
) -> tuple[Any, np.ndarray, int]:
    """The report's own sums, and the evidence for the warnings."""
    lags = clocks.count_lags(credited.lists, credited.actions, committed)
    return summarise(credited, cut), lags, money.count_unpriced(credited)


def _in_tasks(files: Sequence[exposures.File]) -> Iterator[list[exposures.File]]:
    """Files of one key, with about `LISTS_A_TASK` rows."""
    tasks, rows = defaultdict(list), defaultdict[str, int](int)
    for file in files:
        tasks[file.key, rows[file.key] // LISTS_A_TASK].append(file)
        rows[file.key] += file.rows
    yield from tasks.values()


def _whole(value: Any) -> Any:
    """An argument that Dask is not to take apart."""
    return delayed(value, traverse=False)

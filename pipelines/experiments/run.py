"""One analysis of an experiment, as tasks on the cluster."""

import os
from itertools import accumulate, groupby
from typing import Any

import numpy as np
from dask import delayed
from distributed import Client

from streamrec.errors import InputError, suggest
from streamrec.features.logins import Logins
from streamrec.pipelines import aliases
from streamrec.pipelines.cluster.connection import away_from_serving, connect
from streamrec.pipelines.cluster.preflight import check_store
from streamrec.pipelines.experiments import people
from streamrec.pipelines.experiments.figures import figures_of
from streamrec.pipelines.experiments.inference import DRAWS
from streamrec.pipelines.experiments.report import ExperimentReport
from streamrec.records import MICROSECONDS_A_DAY
from streamrec.settings import Settings, read_settings
from streamrec.settings.experiments import Experiment
from streamrec.storage import Commit, Ref, Store, exposures
from streamrec.storage.outcomes import read_logins, standing_changes
from streamrec.storage.recorder import flush_all
from streamrec.storage.stored_settings import settings_of

EXPOSURES_A_TASK = 100_000
EXPOSURES_A_PART = 500_000


def experiment(
    store: str | os.PathLike[str],
    name: str | Experiment,
    client: Client | None = None,
    scheduler: str | None = None,
) -> ExperimentReport:
    """What each arm's users have bought since their first exposure, against the first arm's.

    Parameters
    ----------
    store
        The store's folder, its `s3://` address, or its settings file.
    name
        As in `[experiments.NAME]`. One that was removed from there is judged in the form last shown.
    client, scheduler
        A Dask client, or a scheduler's address. Without either, a local cluster starts.

    Examples
    --------
    >>> import streamrec
    >>> from streamrec import examples
    >>> test = {"shelf": "home", "arms": {"own": {"holdout": True}, "model": {}}}
    >>> settings = examples.settings("shop.store") | {"experiments": {"test": test}}
    >>> model = streamrec.fit(settings, examples.events(), examples.items(), quiet=True)
    >>> pages = [model.page(user, ["home"]) for user in model.users()]
    >>> result = streamrec.experiment("shop.store", "test")
    >>> int(result.to_frame()["users"].sum()), result.arms["model"]["outcome"]
    (40, 'draw')
    """
    source, known = _experiments(store)
    if (chosen := name if isinstance(name, Experiment) else known.get(str(name))) is None:
        raise InputError(f"There is no experiment {name!r:.100}. {suggest(str(name), known)}")

    def analyse(head: Commit) -> dict[str, Any]:
        settings = settings_of(source, head)
        if files := [file for file in exposures.current_files(source, head) if file.key == chosen.key]:
            with connect(client, scheduler, dashboard=False) as cluster:
                check_store(cluster, source)
                sums, since = _sums(cluster, source, head, settings, files, len(chosen.arms))
        else:
            shapes = [len(people.COLUMNS)], [DRAWS, len(people.DRAWN)]
            sums, since = people.Sums(*(np.zeros((len(chosen.arms), *shape)) for shape in shapes)), None
        until = max((entry.ref.span[1] for entry in head.entries("block") if entry.ref.span), default=None)
        return figures_of(chosen, sums, settings.events, since, until)

    return ExperimentReport(source.with_head(analyse))


def experiment_names(store: str | os.PathLike[str]) -> list[str]:
    """The names that `experiment` takes: those in the settings, and those that were shown earlier."""
    return list(_experiments(store)[1])


def _experiments(target: str | os.PathLike[str]) -> tuple[Store, dict[str, Experiment]]:
    """Each in its latest form: a settings file's, else the newer of the store's and the last shown."""
    flush_all()
    file = read_settings(target) if os.fspath(target).endswith(".toml") else None
    store = Store(file.store if file else target)
    known = _by_name(settings_of(store, store.head()))
    for name, shown in exposures.last_shown(store).items():
        if name not in known or known[name].key == shown.stored:
            known[name] = Experiment.from_text(shown.text)
    return store, known | (_by_name(file) if file else {})


def _by_name(settings: Settings) -> dict[str, Experiment]:
    return {each.name: each for each in settings.experiments_by_shelf().values()}


def _sums(
    client: Client, store: Store, head: Commit, settings: Settings, files: list[exposures.File], arms: int
) -> tuple[people.Sums, int | None]:
    """The arms' sums, and the time of the first exposure. The parts do not depend on the cluster."""
    options = away_from_serving(client)
    blocks, outcomes, items = (
        [entry.ref for entry in head.entries(kind)] for kind in ("block", "outcomes", "items")
    )
    parts = -(-sum(file.rows for file in files) // EXPOSURES_A_PART)
    names = settings.events
    lists = [entry.ref for entry in head.entries("shown") if names.shown]  # a recorded one is no login
    with_ids = [*blocks, *outcomes, *lists] if names.visitor else []
    logins = delayed(Logins)([delayed(read_logins)(store, ref) for ref in with_ids])
    visitors = delayed(people.ids_of_visitors_alone)(
        [delayed(people.distinct_ids)(store, ref) for ref in with_ids]
    )
    products = delayed(aliases.Products)(store, items, settings.items) if settings.items.parent else None
    dealer = delayed(people.Dealer)(store, parts, names, logins, visitors, products)
    dealer = client.persist(dealer, **options)
    tasks = groupby(zip(accumulate(file.rows for file in files), files), lambda at: at[0] // EXPOSURES_A_TASK)
    shown = client.persist(
        [dealer.shown(delayed([file for _, file in some], traverse=False)) for _, some in tasks], **options
    )
    times = client.gather(client.compute([delayed(people.first_time)(some) for some in shown], **options))
    since = min(times)

    def is_recent(ref: Ref) -> bool:
        return not ref.span or ref.span[1] > since - MICROSECONDS_A_DAY

    outcomes = list(filter(is_recent, outcomes))
    # A return may name an earlier basket, and then takes nothing from a later one.
    blocks = blocks if outcomes and settings.events.basket else list(filter(is_recent, blocks))
    changes = delayed(standing_changes)(store, outcomes, names)
    named = delayed(people.changed_baskets)(changes)
    bought, changed = [dealer.purchases(ref, since, named) for ref in blocks], dealer.changes(changes)
    summed = [
        delayed(people.sum_part)(
            [some[part] for some in shown], [some[part] for some in bought], changed[part], arms, part
        )
        for part in range(parts)
    ]
    sums = client.gather(client.compute(summed, **options))
    return people.Sums(*(np.sum(field, axis=0) for field in zip(*sums))), since

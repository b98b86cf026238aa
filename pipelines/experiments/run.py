"""One analysis of an experiment, as tasks on the cluster."""

import os
from functools import partial
from typing import Any

import numpy as np
from distributed import Client

from streamrec.errors import InputError, suggest
from streamrec.pipelines.attribution import Attribution, stamp_of
from streamrec.pipelines.attribution.run import FOREVER
from streamrec.pipelines.cluster.connection import connect
from streamrec.pipelines.experiments.figures import Measured, figures_of
from streamrec.pipelines.experiments.past_orders import past_orders
from streamrec.pipelines.experiments.report import ExperimentReport
from streamrec.pipelines.experiments.sums import ArmSums, sum_arms
from streamrec.settings import Settings, read_settings
from streamrec.settings.experiments import Experiment
from streamrec.storage import Commit, Store, exposures
from streamrec.storage.recorder import flush_all
from streamrec.storage.stored_settings import settings_of


def experiment(
    store: str | os.PathLike[str],
    name: str | Experiment,
    client: Client | None = None,
    scheduler: str | None = None,
) -> ExperimentReport:
    """What each arm's users have bought since their first exposure, and what to do about it.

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
        measured = _measure(source, head, chosen, client, scheduler)
        return figures_of(chosen, measured, settings_of(source, head))

    stamp = stamp_of(source)
    return ExperimentReport(source.with_head(analyse) | {"stamp": stamp})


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


def _measure(
    store: Store, head: Commit, design: Experiment, client: Client | None, scheduler: str | None
) -> Measured:
    arms, has_expired = len(design.arms), exposures.have_expired(store, head, design.key)
    files = [file for file in exposures.current_files(store, head) if file.key == design.key]
    if not files:
        return Measured(ArmSums.of_nobody(arms), has_expired)
    with connect(client, scheduler, dashboard=False) as cluster:
        lists = Attribution(cluster, store, head, files)
        counted = lists.count(partial(sum_arms, arms), lists.first, FOREVER)
        past = past_orders(cluster, store, head, lists.first)
    sums = ArmSums(*(np.sum(field, axis=0) for field in zip(*counted.sums)))
    warnings = tuple(counted.warnings)
    return Measured(sums, has_expired, lists.first, counted.cut, counted.is_log_behind, warnings, past)

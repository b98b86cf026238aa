"""One evaluation, as tasks on the cluster. The rules run beside the fit, which takes the longest."""

from collections.abc import Iterator
from typing import Any
from uuid import uuid4

import numpy as np
from distributed import Client, Future

from streamrec.metrics import calibration, calibration_error
from streamrec.pipelines.cluster.connection import away_from_serving, connect
from streamrec.pipelines.cluster.preflight import check_workers
from streamrec.pipelines.cluster.progress import Progress, showing_progress
from streamrec.pipelines.cluster.task_progress import follow
from streamrec.pipelines.evaluation.cases import Case, check_length, choose_cases, take_census
from streamrec.pipelines.evaluation.cutting import CutLog, by_product, cut_log
from streamrec.pipelines.evaluation.figures import NDCG, NDCG_NEW, Scores
from streamrec.pipelines.evaluation.predictions import Predictions, predict
from streamrec.pipelines.evaluation.report import Report
from streamrec.pipelines.evaluation.rules import Baselines, apply_rules
from streamrec.pipelines.evaluation.sources import Log, gather_log, temporary_store
from streamrec.pipelines.evaluation.verdict import judge
from streamrec.pipelines.fitting.learning import learn_draft
from streamrec.pipelines.terminal import note
from streamrec.reranking import status
from streamrec.rows import instant
from streamrec.settings import Settings, SettingsSource, read_settings
from streamrec.storage import Commit
from streamrec.storage.stored_settings import stored_form


def evaluate(
    settings: SettingsSource,
    events: Any = None,
    items: Any = None,
    users: Any = None,
    client: Client | None = None,
    cut: Any = None,
    quiet: bool = False,
) -> Report:
    """Fit a model of its own up to `cut`, then predict sampled baskets, each before learning it.

    The store does not change, and need not exist.

    Parameters
    ----------
    cut
        A date or time; by default one that leaves a tenth to a quarter of the events.
    settings, events, items, users, client, quiet
        As for `fit`.

    Examples
    --------
    >>> import streamrec
    >>> from streamrec import examples
    >>> report = streamrec.evaluate(examples.settings(), examples.events(), examples.items(), quiet=True)
    >>> report.models["streamrec"]["hit_rate@10"]
    1.0
    """
    checked = read_settings(settings)
    timezone = checked.events.timezone
    when = None if cut is None else instant(cut, timezone)
    with (
        connect(client, dashboard=not quiet) as client,
        showing_progress(client.dashboard_link, quiet) as progress,
        temporary_store(client, checked) as store,
    ):
        check_workers(client, checked.model_copy(update={"store": store.location}))

        def submit(name: str, *call: Any) -> Future:
            return client.submit(*call, key=f"{name}-{uuid4().hex}", **away_from_serving(client))

        whole = gather_log(
            client, checked, {"events": events, "items": items, "users": users}, store, progress
        )
        log = submit(
            "cut", cut_log, submit("products", by_product, whole, checked.items), when, timezone
        ).result()
        census = submit("census", take_census, log)
        baskets = submit("count", getattr, census, "baskets").result()
        check_length(log, baskets)  # here, since a worker would log it as a failed task
        cases = submit("choose-cases", choose_cases, log, census)
        rules = submit("rules", apply_rules, log, census, cases)
        commit = _fit_past(client, checked, log, baskets.before, progress)
        chosen = cases.result()
        replay = submit("replay", predict, log, cases, rules)
        follow(client, replay, progress, "Replaying", len(chosen), "baskets")
        figures = _figures(log, chosen, rules.result(), replay.result(), commit, whole.source)
    if whole.notes and not quiet:
        note("\n".join(whole.notes))
    return Report(figures | {"caveats": list(_caveats(checked, whole))})


def _caveats(settings: Settings, log: Log) -> Iterator[str]:
    """Where the replayed model is not the one that `fit` would make."""
    if settings.events.bad_outcome or log.tables.get("outcomes"):
        yield "Every purchase counts here, so no list is discounted by its risk."
    if settings.users.attributes and not log.has_user_table:
        yield "The users' attributes are left out, since their latest values could give the future away."


def _fit_past(client: Client, settings: Settings, log: CutLog, baskets: int, progress: Progress) -> Commit:
    # A returned purchase is a hit too, so a list that avoids returns would lose to the rules for doing well.
    settings = settings.model_copy(
        update={"events": settings.events.model_copy(update={"bad_outcome": None})}
    )
    draft = Commit().draft("fit")
    draft.settings, draft.baskets = stored_form(settings), baskets
    draft.append("items", log.items)
    draft.append("users", log.users)
    draft.append("block", log.past)
    learn_draft(client, log.store, settings, draft, progress)
    return log.store.commit(draft)


def _figures(
    log: CutLog, cases: list[Case], rules: Baselines, ours: Predictions, commit: Commit, source: str
) -> dict[str, Any]:
    scores = Scores(cases, rules.new, ours.lists | rules.lists)
    models, differences = scores.headline(rules.popular, ours.items), scores.differences()
    verdict = judge(models, differences, NDCG)
    returning = [case for case in cases if case.history]
    groups = calibration(np.array(ours.probabilities), np.array(ours.taken))
    return {
        "verdict": verdict.sentence,
        "outcome": verdict.outcome,
        "verdict_new": judge(models, differences, NDCG_NEW).sentence,
        "cut": log.spell(log.cut),
        "models": models,
        "differences": differences,
        "log": {
            "source": source,
            "start": log.spell(log.start),
            "end": log.spell(log.end),
            "events_before": log.events_before,
            "events_after": sum(ref.rows for ref in log.future),
            "items": ours.items,
        },
        "scored": {
            "baskets": len(returning),
            "users": len({case.user for case in returning}),
            "popularity_bias": float(np.mean([i in rules.popular for case in returning for i in case.taken])),
        },
        "segments": scores.segments(),
        "periods": [period | {"from": log.spell(period["from"])} for period in scores.periods()],
        "calibration": {
            "error": calibration_error(groups),
            "groups": [dict(zip(("probability", "taken", "items"), group)) for group in groups.tolist()],
        },
        "search": [
            {"budget": budget, **dict(zip(("recall", "recall_new"), np.mean(recalls, axis=0).tolist()))}
            for budget, recalls in ours.recalls.items()
        ],
        "forest": {"trunk": ours.trunk, "notes": status.sentences(commit.forest.notes)},
        "samples": ours.samples,
    }

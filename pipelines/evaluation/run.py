"""One evaluation, as tasks on the cluster. The rules run beside the fit, which takes the longest."""

from collections.abc import Iterator, Mapping
from functools import partial
from operator import getitem
from typing import Any
from uuid import uuid4

import numpy as np
from distributed import Client, Future

from streamrec.metrics import calibration, calibration_error
from streamrec.pipelines.cluster.compiling import compiling_aside
from streamrec.pipelines.cluster.connection import away_from_serving, connect
from streamrec.pipelines.cluster.preflight import check_workers
from streamrec.pipelines.cluster.progress import Progress, showing_progress
from streamrec.pipelines.cluster.task_progress import follow
from streamrec.pipelines.evaluation.carts import CartLists, complete_carts
from streamrec.pipelines.evaluation.cases import Case, check_length, choose_cases, lesser_types, take_census
from streamrec.pipelines.evaluation.cutting import CutLog, by_product, cut_log
from streamrec.pipelines.evaluation.figures import NDCG, NDCG_NEW, STREAMREC, Scores
from streamrec.pipelines.evaluation.own_models import Answers, EvaluatedModel, check_models, replay_model
from streamrec.pipelines.evaluation.predictions import Predictions, predict, predict_rival
from streamrec.pipelines.evaluation.report import Report
from streamrec.pipelines.evaluation.rivals import check_rows, rows_in_rival
from streamrec.pipelines.evaluation.rules import RULES, Baselines, apply_rules
from streamrec.pipelines.evaluation.sources import Log, gather_log, temporary_store
from streamrec.pipelines.evaluation.summary import rules_ahead, summary, summary_new
from streamrec.pipelines.evaluation.verdict import judge
from streamrec.pipelines.fitting.learning import learn_draft
from streamrec.pipelines.terminal import note, plain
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
    models: Mapping[str, EvaluatedModel | SettingsSource] | None = None,
) -> Report:
    """Fit a model of its own up to `cut`, then predict sampled baskets, each before learning it.

    The store does not change, and need not exist.

    Parameters
    ----------
    cut
        A date or time; by default one that leaves a tenth to a quarter of the events.
    models
        Rivals by name, to score beside streamrec. Each is other settings, in any form that `settings` takes,
        or your own recommender, with `fit(events, items)`, `learn(events)` and
        `recommend(user, at, exclude_seen)`, which gives item ids, best first.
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
    checked, own = read_settings(settings), check_models({} if models is None else models)
    when = None if cut is None else instant(cut, checked.events.timezone)
    with (
        compiling_aside(quiet),
        connect(client, dashboard=not quiet) as client,
        showing_progress(client.dashboard_link, quiet) as progress,
        temporary_store(client, checked) as store,
    ):
        check_workers(client, checked.model_copy(update={"store": store.location}))
        submit, frames = partial(_submit, client), {"events": events, "items": items, "users": users}
        whole = gather_log(client, checked, frames, store, progress)
        log = submit(
            "cut", cut_log, submit("products", by_product, whole, checked.items), when, checked.events
        ).result()
        census = submit("census", take_census, log)
        baskets = submit("count", getattr, census, "baskets").result()
        check_length(log, baskets)  # here, since a worker would log it as a failed task
        chosen = submit("choose-cases", choose_cases, log, census)
        asked, halved = (submit("cases", getitem, chosen, kind) for kind in range(2))
        rules = submit("rules", apply_rules, log, census, asked)
        cart_rules = submit("cart-rules", complete_carts, log, census, halved)
        commit = _fit_past(client, checked, log, baskets.before, progress)
        replay = submit("replay", predict, log, asked, halved, rules)
        (cases, carts), baselines, theirs = chosen.result(), rules.result(), {}
        for name, model in own.items():
            if isinstance(model, Settings):
                # The store may hold the log, and says whom to forget.
                rival = model.model_copy(update={"store": checked.store})
                theirs[name] = _replay_rival(client, name, rival, frames, log, cases, carts, rules, progress)
                continue
            report = partial(_show_progress, progress, f"Replaying {plain(name)}", len(cases))
            theirs[name] = replay_model(name, model, log, checked.items, cases, carts, baselines.new, report)
        follow(client, replay, progress, "Replaying", len(cases) + len(carts), "baskets")
        ours = replay.result()
        rivals = [name for name, model in own.items() if isinstance(model, Settings)]
        figures = _figures(log, cases, baselines, ours, theirs, rivals, commit, whole.source)
        completions = {STREAMREC: ours.carts} | {name: own.carts for name, own in theirs.items() if own.carts}
        figures["carts"] = _cart_figures(carts, completions | cart_rules.result()) if carts else None
    if whole.notes and not quiet:
        note("\n".join(whole.notes))
    words = {
        "summary": summary(figures),
        "summary_new": summary_new(figures),
        "rules_ahead": list(rules_ahead(figures)),
    }
    return Report(figures | words | {"caveats": list(_caveats(checked, whole))})


def _submit(client: Client, name: str, *call: Any) -> Future:
    return client.submit(*call, key=f"{name}-{uuid4().hex}", **away_from_serving(client))


def _replay_rival(
    client: Client,
    name: str,
    settings: Settings,
    frames: dict[str, Any],
    log: CutLog,
    cases: list[Case],
    carts: list[Case],
    rules: Future,
    progress: Progress,
) -> Answers:
    """Read the log under other settings, fit up to the same cut, and answer the same cases."""
    submit = partial(_submit, client)
    with temporary_store(client, settings) as store:
        whole = gather_log(client, settings, frames, store, progress)
        products = submit("products", by_product, whole, settings.items)
        rival = submit("cut", cut_log, products, log.cut, settings.events).result()
        rows = submit("match", partial(rows_in_rival, log, rival, cases + carts)).result()
        check_rows(name, rows)
        moved = [case._replace(row=row) for case, row in zip(cases + carts, rows)]
        baskets = submit("count", getattr, submit("census", take_census, rival), "baskets").result()
        _fit_past(client, settings, rival, baskets.before, progress)
        replay = submit(
            "replay", partial(predict_rival, rival, moved[: len(cases)], moved[len(cases) :]), rules
        )
        follow(client, replay, progress, f"Replaying {plain(name)}", len(moved), "baskets")
        return replay.result()


def _show_progress(progress: Progress, stage: str, total: int, done: int) -> None:
    if done % 100 == 0:
        progress(stage, done, total, "baskets")


def _caveats(settings: Settings, log: Log) -> Iterator[str]:
    """Where the replayed model is not the one that `fit` would make."""
    if settings.events.bad_outcome or (log.tables.get("outcomes") and settings.events.has_outcomes):
        yield "Every purchase counts here, so no list is discounted by its risk."
    if settings.users.attributes and not log.has_user_table:
        yield "The users' attributes are left out, since their latest values could give the future away."


def _fit_past(client: Client, settings: Settings, log: CutLog, baskets: int, progress: Progress) -> Commit:
    # A returned purchase is a hit too, so a list that avoids returns would lose to the rules for doing well.
    settings = settings.model_copy(update={"forest": settings.forest.model_copy(update={"risk_weight": 0})})
    draft = Commit().draft("fit")
    draft.settings, draft.baskets = stored_form(settings), baskets
    draft.append("items", log.items)
    draft.append("users", log.users)
    draft.append("block", log.past)
    draft.append("outcomes", [log.past_outcomes] if log.past_outcomes.rows else [])
    learn_draft(client, log.store, settings, draft, progress)
    return log.store.commit(draft)


def _figures(
    log: CutLog,
    cases: list[Case],
    rules: Baselines,
    ours: Predictions,
    theirs: dict[str, Answers],
    rivals: list[str],
    commit: Commit,
    source: str,
) -> dict[str, Any]:
    lists = ours.lists | {name: own.lists for name, own in theirs.items()} | rules.lists
    scores = Scores(cases, {"": [case.taken for case in cases], "_new": rules.new}, lists)
    models, differences = scores.headline(rules.popular, ours.items), scores.differences(scores.returning)
    verdict = judge(models, differences, NDCG)
    returning = [case for case in cases if case.history]
    groups = calibration(np.array(ours.probabilities), np.array(ours.taken))
    return {
        "verdict": verdict.sentence,
        "outcome": verdict.outcome,
        "verdict_new": judge(models, differences, NDCG_NEW).sentence,
        "own_models": {
            name: judge(models, differences, NDCG, name, name in rivals).sentence for name in theirs
        },
        "other_settings": rivals,
        "goals": list(log.names.goals) if lesser_types(log.names) else [],
        "rules": RULES,
        "cut": log.spell(log.cut),
        "timezone": log.names.timezone,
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


def _cart_figures(carts: list[Case], lists: dict[str, list[CartLists]]) -> dict[str, Any]:
    scores = Scores(carts, {suffix: [case.taken for case in carts] for suffix in ("", "_guest")}, lists)
    rows = np.arange(len(carts))
    models, differences = scores.means(rows), scores.differences(rows)
    return {
        "verdict": judge(models, differences, NDCG).sentence,
        "baskets": len(carts),
        "models": models,
        "differences": differences,
    }

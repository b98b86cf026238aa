"""The refresh of the recommender's forests, as tasks on the cluster."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from streamrec.pipelines.cluster.tasks import Tasks
from streamrec.pipelines.forests.shortlists import read_window
from streamrec.records import BAD_OUTCOME, CANCELLATION, MICROSECONDS_A_DAY, RETURN, kinds_of
from streamrec.reranking import refit, risk
from streamrec.reranking.reranker import Part
from streamrec.settings import Settings
from streamrec.settings.forest import ForestSettings
from streamrec.settings.inputs import EventSettings
from streamrec.storage import ForestState, Ref, Store
from streamrec.storage.commits import Entry
from streamrec.storage.outcomes import standing_changes

if TYPE_CHECKING:
    from distributed import Client

    from streamrec.ranking.ranker import Ranker

_WORTH_A_LOOK = 0.05  # the share of the window that must be new
_RISK_DAYS = 365
_RISK_EVENTS = 3_000_000


def describe_items(ranker: "Ranker", settings: Settings) -> risk.RiskItems | None:
    """What the forest of bad outcomes needs of the catalogue, if there is to be one."""
    if not settings.events.has_outcomes:
        return None
    catalogue, count = ranker.catalogue, len(ranker.catalogue)
    hashes, products = catalogue.items.hashes[:count].copy(), catalogue.variants.product[:count].copy()
    return risk.RiskItems(hashes, catalogue.levels() + 1, products)


def refresh_forests(
    client: "Client | None",
    store: Store,
    settings: Settings,
    state: ForestState,
    version: int,
    log: Sequence[Entry],
    items: Any,
) -> ForestState:
    """Refit what is stale, and return the state for commit `version`. The window is left as it is.

    `log` is that commit's whole log. `items` is the result of `describe_items`, or its future.
    """
    forest, seed = settings.forest, settings.ranker.seed
    if settings.ranker.preset == "paper":  # the published ranker and nothing else
        forest = forest.model_copy(update={"enabled": False})
    tables = [[entry.ref for entry in log if entry.kind == kind] for kind in ("block", "outcomes", "items")]
    blocks, outcomes, _ = tables
    basis = [*(sum(ref.rows for ref in refs) for refs in tables), forest.outcome_days]
    tasks, written = Tasks(client), []
    if not (blocks and (settings.events.bad_outcome or (outcomes and settings.events.has_outcomes))):
        if "risk" in state.parts:
            state = _changed(state, {"risk": None}, {"risk": None})
    elif "risk" not in state.parts or state.notes["risk"]["basis"] != basis:
        stamp = {"version": version, "basis": basis}
        arguments = store, blocks, outcomes, items, settings.events, forest, seed, stamp
        written.append(tasks.submit("fit-risk", _fit_risk, *arguments))
    if _is_due(store, state, forest):
        lists = tasks.submit("read-shortlists", read_window, store, state, forest)
        parts = tasks.submit("read-forest", _read_parts, store, state)
        planned = tasks.submit("fit-trunk", refit.plan, lists, parts, state.notes, forest)
        fitted = {
            number: tasks.submit("fit-branch", refit.fit_branch, lists, planned, number, forest, seed)
            for number in tasks.result(planned).stale
        }
        verdict = tasks.submit(
            "gate", refit.conclude, lists, parts, state.notes, planned, fitted, forest, version
        )
        written.insert(0, tasks.submit("write", _write, store, verdict))
    for task in written:
        state = _changed(state, *tasks.result(task))
    return state


def _changed(state: ForestState, refs: Mapping[str, Ref | None], notes: refit.Notes) -> ForestState:
    parts = {name: ref for name, ref in {**state.parts, **refs}.items() if ref}
    return state.model_copy(update={"parts": parts, "notes": state.notes | notes})


def _is_due(store: Store, state: ForestState, settings: ForestSettings) -> bool:
    if not state.window:
        return False
    if "calibration" not in state.parts or state.notes.get("settings") != refit.shape_of(settings):
        return True
    enough = _WORTH_A_LOOK * min(sum(ref.rows for ref in state.window), settings.shortlists)
    for ref in reversed(state.window):
        new = np.sum(store.read_table(ref, ["sequence"])["sequence"].to_numpy() > state.notes["looked"])
        enough -= new
        if enough <= 0 or new < ref.rows:
            break
    return bool(enough <= 0)


def _read_parts(store: Store, state: ForestState) -> dict[str, Part]:
    return {name: store.read_arrays(ref) for name, ref in state.parts.items() if name != "risk"}


def _write(
    store: Store, outcome: tuple[Mapping[str, Part | None], refit.Notes]
) -> tuple[dict[str, Ref | None], refit.Notes]:
    changes, notes = outcome
    refs = {
        name: part and store.write_arrays(name.partition("-")[0], *part) for name, part in changes.items()
    }
    return refs, notes


def _fit_risk(
    store: Store,
    blocks: Sequence[Ref],
    outcomes: Sequence[Ref],
    items: risk.RiskItems,
    names: EventSettings,
    settings: ForestSettings,
    seed: int,
    stamp: refit.Notes,
) -> tuple[dict[str, Ref | None], refit.Notes]:
    """Learn from the last year's blocks; of a long log, from evenly spaced ones."""
    since = max(ref.span[1] for ref in blocks if ref.span) - _RISK_DAYS * MICROSECONDS_A_DAY
    blocks, outcomes = (
        [ref for ref in refs if ref.span and ref.span[1] >= since] for refs in (blocks, outcomes)
    )
    stride = (sum(ref.rows for ref in blocks) - 1) // _RISK_EVENTS + 1
    events = [
        risk.events_of(store.read_table(ref, risk.BLOCK_COLUMNS), names.goals)
        for ref in blocks[::-stride][::-1]
    ]
    changes = standing_changes(store, outcomes, names)
    news = risk.news_of(changes.filter(np.isin(kinds_of(changes), (CANCELLATION, RETURN, BAD_OUTCOME))))
    if news.empty and not names.bad_outcome:  # the outcomes are only logins and corrections
        return {"risk": None}, {"risk": None}
    chances, figures = risk.bad_chances(pd.concat(events), news, items, settings, seed)
    part: Part = {"chances": chances.astype(np.float32)}, None
    return _write(store, ({"risk": part}, {"risk": stamp | figures}))

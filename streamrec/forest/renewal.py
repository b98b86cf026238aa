"""Renewing the re-ranking forest by partition: which parts are stale, their refit, and what then serves.

`notes` is the JSON that a commit keeps about the forest; `status` puts it in words. Its marks are sequence
numbers: the latest shortlist that a refresh `looked` at, that a refit was `tried` with, and that a branch
learned `until`.
"""

import time
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from streamrec.forest.bins import bin_rows
from streamrec.forest.calibration import Calibration, calibrate
from streamrec.forest.cart import Limits, Target
from streamrec.forest.gate import log_losses, try_out
from streamrec.forest.posterior import draw_trees
from streamrec.forest.reranker import Part, Reranker, is_usable
from streamrec.forest.trees import Trees
from streamrec.forest.trunk import branch_count, branches_of, grow_trunk, outline, rows_by_branch, stability
from streamrec.forest.window import cut, owners
from streamrec.ranking.shortlists import FEATURES, Shortlists
from streamrec.sections.forest import ForestSettings

Notes = dict[str, Any]

LEAST_SHORTLISTS = 500  # for a forest
_LEAST_HELD_OUT = 200
_ENOUGH_NEW = 0.5  # of the rows that a branch had at its last refit
_TRUNK_ROWS = 50_000
_STABILITY_DRAWS = 20


class Plan(NamedTuple):
    """The work of one refresh."""

    calibration: Calibration
    stale: dict[int, str]  # the branches to refit, and why
    trunk: Part | None = None  # the trunk that they hang from
    replanted: bool = False  # whether that trunk is new
    held_out: int = 0  # the first shortlist that is kept for the gate


class _Examples(NamedTuple):
    features: np.ndarray
    target: Target
    weights: np.ndarray


def shape_of(settings: ForestSettings) -> list[Any]:
    """The settings whose change calls for a new forest."""
    return [settings.enabled, settings.branches, settings.trees, settings.leaf]


def plan(lists: Shortlists, parts: Mapping[str, Part], notes: Notes, settings: ForestSettings) -> Plan:
    """Calibrate, and find what to refit."""
    count, calibration = len(lists.sequence), calibrate(lists.features[:, 0], lists.taken)
    if not settings.enabled or count < min(LEAST_SHORTLISTS, settings.shortlists // 2):
        return Plan(calibration, {})
    reshaped = notes.get("shape") != shape_of(settings)
    held_out = count - count // 5
    if reshaped or not is_usable(parts):
        if reshaped or np.mean(lists.sequence > notes.get("tried", -1)) >= _ENOUGH_NEW / 2:
            return _replanted(lists, calibration, held_out, settings, "new forest")
        return Plan(calibration, {})

    trunk = Trees.from_arrays(parts["trunk"][0])
    branch_rows, sequences = rows_by_branch(trunk, lists.features), lists.sequence[owners(lists)]
    reranker, stale = Reranker(settings, parts), {}
    for number, (rows, branch) in enumerate(zip(branch_rows, notes["branches"])):
        if np.sum(sequences[rows] > branch["tried"]) >= _ENOUGH_NEW * branch["rows_then"]:
            stale[number] = "new rows"
        elif _has_drifted(lists, rows[sequences[rows] > branch["until"]], reranker, branch["tried"]):
            stale[number] = "drift"
    if not stale:
        return Plan(calibration, {})
    # The later half of what is new judges; the earlier half teaches.
    new = int(np.sum(lists.sequence > min(notes["branches"][number]["tried"] for number in stale)))
    held_out = max(held_out, count - max(new // 2, _LEAST_HELD_OUT))
    if fault := _trunk_fault(trunk, lists, calibration, notes, settings):
        return _replanted(lists, calibration, held_out, settings, fault)
    stale = {number: why for number, why in stale.items() if branch_rows[number][0] < lists.bounds[held_out]}
    return Plan(calibration, stale, parts["trunk"] if stale else None, False, held_out)


def fit_branch(lists: Shortlists, work: Plan, number: int, settings: ForestSettings, seed: int) -> Part:
    """The Bayesian forest of one branch, with the calibration that it corrects."""
    assert work.trunk
    lists = cut(lists, 0, work.held_out)
    rows = np.flatnonzero(branches_of(Trees.from_arrays(work.trunk[0]), lists.features) == number)
    features, target, weights = _examples(lists, rows, work.calibration)
    limits = Limits(settings.leaf, max(2, round(len(FEATURES) / 6)))
    key = (seed % 2**63, int(lists.sequence[-1]), number)
    trees = draw_trees(bin_rows(features, 64), target, weights, limits, key, range(settings.trees))
    return trees.to_arrays(), list(work.calibration)


def conclude(
    lists: Shortlists,
    parts: Mapping[str, Part],
    notes: Notes,
    work: Plan,
    fitted: Mapping[int, Part],
    settings: ForestSettings,
    version: int,
) -> tuple[dict[str, Part | None], Notes]:
    """Put the refitted branches to the gate. Gives the changed parts (None: removed) and the notes."""
    latest = int(lists.sequence[-1]) if len(lists.sequence) else -1
    changes: dict[str, Part | None] = {"calibration": ({}, list(work.calibration))}
    uprooted = dict.fromkeys(name for name in parts if name.startswith(("trunk", "branch")))
    notes = {"branches": [], **notes, "looked": latest, "shortlists": len(lists.sequence)}
    if not (settings.enabled and is_usable(parts)):
        changes |= uprooted
        if notes["branches"]:
            notes |= {"branches": [], "gate": None, "shape": None}
    notes |= {"enabled": settings.enabled, "settings": shape_of(settings)}
    if not work.trunk:
        return changes, notes

    calibrated = {**parts, "calibration": ({}, list(work.calibration))}
    new = {f"branch-{number}": part for number, part in fitted.items()}
    new |= {"trunk": work.trunk} if work.replanted else {}
    unseen = cut(lists, work.held_out)
    trial = try_out(Reranker(settings, calibrated | new), unseen)
    refitted = {str(number): reason for number, reason in work.stale.items()}
    gate = {"passed": trial.passed, "version": version, "refitted": refitted, **trial._asdict()}
    notes |= {"gate": gate, "tried": latest, "shape": shape_of(settings)}

    trunk = Trees.from_arrays(work.trunk[0])
    routed, taught = branches_of(trunk, lists.features), lists.bounds[work.held_out]
    now, sizes = (
        np.bincount(rows, minlength=branch_count(trunk)).tolist() for rows in (routed, routed[:taught])
    )
    if trial.passed:
        born = {"version": version, "time": time.time()}
        branches = dict(enumerate([] if work.replanted else notes["branches"]))
        for number in fitted:
            learned = {"size": sizes[number], "until": int(lists.sequence[work.held_out - 1])}
            branches[number] = born | learned | {"tried": latest, "rows_then": now[number]}
        if work.replanted:
            changes, notes["trunk"] = changes | uprooted, born | {"sizes": now}
        return changes | new, notes | {"branches": [branches[k] for k in sorted(branches)]}
    if is_usable(parts) and try_out(Reranker(settings, calibrated), unseen).clearly_worse:
        return changes | uprooted, notes | {"branches": []}
    notes["branches"] = [
        branch | {"tried": latest} if work.replanted or number in fitted else branch
        for number, branch in enumerate(notes["branches"])
    ]
    return changes, notes


def _examples(lists: Shortlists, rows: np.ndarray, calibration: Calibration) -> _Examples:
    """Rows for the trees, whose leaves then take one Newton step on the log loss."""
    features = lists.features[rows]
    chances = calibration.chances(features[:, 0]).clip(1e-4, 1 - 1e-4)
    variances = chances * (1 - chances)
    return _Examples(features, Target((lists.taken[rows] - chances) / variances), variances)


def _trunk_sample(
    lists: Shortlists, calibration: Calibration, settings: ForestSettings
) -> tuple[_Examples, Limits]:
    count = len(lists.taken)
    rows = np.sort(np.random.default_rng(0).choice(count, min(count, _TRUNK_ROWS), replace=False))
    least = max(len(rows) // (4 * settings.branches), 10 * settings.leaf * len(rows) // count, 1)
    sample = _Examples(lists.features[rows], Target(lists.taken[rows].astype(float)), np.ones(len(rows)))
    return sample, Limits(leaf=least, depth=settings.branches.bit_length() - 1)


def _replanted(
    lists: Shortlists, calibration: Calibration, held_out: int, settings: ForestSettings, reason: str
) -> Plan:
    taught = cut(lists, 0, held_out)
    sample, limits = _trunk_sample(taught, calibration, settings)
    trunk = grow_trunk(*sample, limits)
    repeated = stability(trunk, *sample, limits, _STABILITY_DRAWS, seed=0)
    sizes = np.bincount(branches_of(trunk, taught.features)).tolist()
    about = {"features": FEATURES, "outline": outline(trunk, FEATURES, sizes, repeated)}
    return Plan(
        calibration, dict.fromkeys(range(len(sizes)), reason), (trunk.to_arrays(), about), True, held_out
    )


def _trunk_fault(
    trunk: Trees, lists: Shortlists, calibration: Calibration, notes: Notes, settings: ForestSettings
) -> str | None:
    """Why the trunk must go, if it must."""
    sample, limits = _trunk_sample(lists, calibration, settings)
    branches = branches_of(trunk, sample.features)
    sizes, then = np.bincount(branches, minlength=branch_count(trunk)), np.array(notes["trunk"]["sizes"])
    growth = (sizes / sizes.sum()) / (then / then.sum())
    if growth.max() > 4 or growth.min() < 1 / 4:
        return "branches out of balance"
    residuals = sample.target.values - sample.target.values.mean()
    explained = np.sum(np.bincount(branches, residuals) ** 2 / sizes)
    return "trunk no longer holds" if explained < 0.7 * grow_trunk(*sample, limits).gains.sum() else None


def _has_drifted(lists: Shortlists, rows: np.ndarray, reranker: Reranker, since: int) -> bool:
    """Whether ADWIN, shown the error on these rows shortlist by shortlist, finds it risen after `since`."""
    if not len(rows):
        return False
    from river.drift import ADWIN

    chances = reranker.judge(lists.features[rows], lists.features[rows, 0], lists.item[rows]).probabilities
    numbers, owner = np.unique(owners(lists)[rows], return_inverse=True)
    errors = np.bincount(owner, log_losses(chances, lists.taken[rows])) / np.bincount(owner)
    detector = ADWIN()
    # ADWIN's bound is tight for values of about unit variance.
    for sequence, error in zip(lists.sequence[numbers].tolist(), (errors / (errors.std() or 1)).tolist()):
        before = detector.estimation
        detector.update(error)
        if detector.drift_detected and sequence > since and detector.estimation > before:
            return True
    return False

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
from streamrec.forest.cart import Limits, Target
from streamrec.forest.posterior import draw_trees
from streamrec.forest.trees import Trees, join
from streamrec.forest.trunk import bare_trunk, branch_count, branches_of, grow_trunk, outline, stability
from streamrec.ranking.shortlists import FEATURES, Shortlists
from streamrec.reranking.calibration import Calibration, calibrate
from streamrec.reranking.drift import new_detector
from streamrec.reranking.gate import ideal_gain, reranked, try_out
from streamrec.reranking.reranker import Part, Reranker
from streamrec.reranking.status import NEW_FOREST
from streamrec.reranking.window import cut, owners
from streamrec.settings.forest import ForestSettings

Notes = dict[str, Any]

_LEAST_SHORTLISTS = 500  # for a forest
_LEAST_HELD_OUT = 200
_TO_CALIBRATE = 3000  # shortlists, at most, for the chances of re-ranked items
_ENOUGH_NEW = 0.5  # of the rows that a branch had at its last refit
_TRUNK_ROWS = 30_000
_KEPT_PER_EXPECTED = 10  # rows that were not taken, for each that should have been
_STABILITY_DRAWS = 20
_DEPTH = 12  # of a tree; it bounds the time of a request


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
    """What calls for a new forest when it changes."""
    return [settings.enabled, settings.branches, settings.trees, settings.leaf]


def plan(lists: Shortlists, parts: Mapping[str, Part], notes: Notes, settings: ForestSettings) -> Plan:
    """Calibrate, and find what to refit."""
    count, calibration = len(lists.sequence), calibrate(lists.features[:, 0], lists.taken)
    if not settings.enabled or count < min(_LEAST_SHORTLISTS, settings.shortlists // 2):
        return Plan(calibration, {})
    reshaped = notes.get("shape") != shape_of(settings)
    held_out = count - count // 5
    if reshaped or "trunk" not in parts:
        if reshaped or np.mean(lists.sequence > notes.get("tried", -1)) >= _ENOUGH_NEW / 2:
            return _replanted(lists, calibration, held_out, settings, NEW_FOREST)
        return Plan(calibration, {})

    trunk = Trees.from_arrays(parts["trunk"][0])
    routed, sequences = _route(trunk, lists), lists.sequence[owners(lists)]
    branch_rows = [np.flatnonzero(routed == number) for number in range(branch_count(trunk))]
    reranker, stale = Reranker(settings, parts), {}
    for number, (rows, branch) in enumerate(zip(branch_rows, notes["branches"])):
        if np.sum(sequences[rows] > branch["tried"]) >= _ENOUGH_NEW * min(branch["rows_then"], len(rows)):
            stale[number] = "new rows"
        elif _has_drifted(lists, rows[sequences[rows] > branch["until"]], reranker, branch["tried"]):
            stale[number] = "drift"
    if not stale:
        return Plan(calibration, {})
    # The later half of what is new judges; the earlier half teaches.
    new = int(np.sum(lists.sequence > min(notes["branches"][number]["tried"] for number in stale)))
    held_out = max(held_out, count - max(new // 2, _LEAST_HELD_OUT), _learned(lists, notes))
    if fault := _trunk_fault(trunk, lists, notes, settings):
        return _replanted(lists, calibration, held_out, settings, fault)
    return Plan(calibration, stale, parts["trunk"], False, held_out)


def fit_branch(lists: Shortlists, work: Plan, number: int, settings: ForestSettings, seed: int) -> Part:
    """The Bayesian forest of one branch, with the calibration that it corrects."""
    assert work.trunk
    taught = cut(lists, 0, work.held_out)
    is_own = _route(Trees.from_arrays(work.trunk[0]), taught) == number
    features, target, weights = _examples(taught, work.calibration, is_own)
    if not len(weights):
        return join([bare_trunk(len(FEATURES))] * settings.trees).to_arrays(), list(work.calibration)
    binned, limits = bin_rows(features, 64), Limits(settings.leaf, len(FEATURES) // 5, _DEPTH)
    key = (seed % 2**63, int(lists.sequence[work.held_out - 1]), number)
    trees = draw_trees(binned, target, weights, limits, key, range(settings.trees))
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
    latest, curves = int(lists.sequence.max(initial=-1)), {"ranker": list(work.calibration)}
    notes = {"branches": [], **notes, "looked": latest, "shortlists": len(lists.sequence)}
    notes |= {"enabled": settings.enabled, "settings": shape_of(settings)}
    serving = {**parts, "calibration": ({}, curves)}
    if notes["branches"] and not settings.enabled:
        serving, notes = _uprooted(serving), notes | {"branches": [], "gate": None, "shape": None}

    if work.trunk:
        unseen = cut(lists, work.held_out)
        candidate = (_uprooted(serving) | {"trunk": work.trunk}) if work.replanted else dict(serving)
        candidate |= {f"branch-{number}": part for number, part in fitted.items()}
        trial = try_out(Reranker(settings, candidate), unseen)
        refitted = {str(number): reason for number, reason in work.stale.items()}
        notes["gate"] = {"version": version, "refitted": refitted, **trial._asdict()}
        notes |= {"tried": latest, "shape": shape_of(settings)}
        if trial.passed:
            serving, notes = candidate, notes | _after_refit(lists, notes, work, version)
        elif notes["branches"] and try_out(Reranker(settings, serving), unseen).clearly_worse:
            serving, notes["branches"] = _uprooted(serving), []
        else:
            notes["branches"] = [
                branch | {"tried": latest} if work.replanted or number in fitted else branch
                for number, branch in enumerate(notes["branches"])
            ]

    if notes["branches"]:
        unseen = cut(lists, max(_learned(lists, notes), len(lists.sequence) - _TO_CALIBRATE))
        curves["forest"] = list(calibrate(reranked(Reranker(settings, serving), unseen)[0], unseen.taken))
    changed = [name for name in {**parts, **serving} if serving.get(name) is not parts.get(name)]
    return {name: serving.get(name) for name in changed}, notes


def _learned(lists: Shortlists, notes: Notes) -> int:
    """How many of the shortlists some live branch has learned from. The later ones can judge."""
    return int(np.sum(lists.sequence <= max(branch["until"] for branch in notes["branches"])))


def _uprooted(parts: Mapping[str, Part]) -> dict[str, Part]:
    return {"calibration": parts["calibration"]}


def _after_refit(lists: Shortlists, notes: Notes, work: Plan, version: int) -> Notes:
    assert work.trunk
    trunk, born = Trees.from_arrays(work.trunk[0]), {"version": version, "time": time.time()}
    routed, count = _route(trunk, lists), branch_count(trunk)
    now, taught = (
        np.bincount(rows, minlength=count).tolist()
        for rows in (routed, routed[: lists.bounds[work.held_out]])
    )
    marks = born | {"until": int(lists.sequence[work.held_out - 1]), "tried": notes["looked"]}
    branches = [
        marks | {"size": taught[number], "rows_then": now[number]}
        if number in work.stale
        else notes["branches"][number]
        for number in range(count)
    ]
    planted = born | {"sizes": now, "shape": notes["shape"]}
    return {"branches": branches, "trunk": planted if work.replanted else notes["trunk"]}


def _route(trunk: Trees, lists: Shortlists) -> np.ndarray:
    """The branch of each row, from the few columns that the trunk reads."""
    nodes = trunk.nodes.copy()
    used, nodes["feature"] = np.unique(nodes["feature"], return_inverse=True)
    return branches_of(
        trunk._replace(nodes=nodes), np.stack([lists.features[:, column] for column in used], 1)
    )


def _examples(lists: Shortlists, calibration: Calibration, among: np.ndarray) -> _Examples:
    """Some of the rows that `among` marks, whose weighted mean is taken / expected - 1.

    What is expected is scaled to the number taken from each shortlist, so the trees learn the order within
    a list and not who buys much. Unlikely rows that were not taken are thinned, and weigh the more.
    """
    owner, chances = owners(lists), calibration.chances(lists.features[:, 0])
    expected = chances * np.bincount(owner, lists.taken)[owner] / np.bincount(owner, chances)[owner]
    kept = np.where(lists.taken, 1, np.minimum(_KEPT_PER_EXPECTED * expected, 1))
    rows = np.flatnonzero(among & (np.random.default_rng(0).random(len(kept)) < kept))
    expected = np.maximum(expected[rows], 1e-5)
    weights = expected / kept[rows] / ideal_gain(lists.wanted)[owner[rows]]
    return _Examples(np.asarray(lists.features[rows]), Target(lists.taken[rows] / expected - 1), weights)


def _trunk_sample(lists: Shortlists, settings: ForestSettings) -> tuple[_Examples, Limits]:
    count = len(lists.taken)
    rows = np.sort(np.random.default_rng(0).choice(count, min(count, _TRUNK_ROWS), replace=False))
    least = max(len(rows) // (4 * settings.branches), 10 * settings.leaf * len(rows) // count, 1)
    taken = Target(lists.taken[rows].astype(float))
    sample = _Examples(np.asarray(lists.features[rows]), taken, np.ones(len(rows)))
    return sample, Limits(leaf=least, depth=settings.branches.bit_length() - 1)


def _replanted(
    lists: Shortlists, calibration: Calibration, held_out: int, settings: ForestSettings, reason: str
) -> Plan:
    taught = cut(lists, 0, held_out)
    sample, limits = _trunk_sample(taught, settings)
    trunk = grow_trunk(*sample, limits)
    repeated = stability(trunk, *sample, limits, _STABILITY_DRAWS, seed=0)
    sizes = np.bincount(_route(trunk, taught)).tolist()
    about = {"features": FEATURES, "outline": outline(trunk, FEATURES, sizes, repeated)}
    stale = dict.fromkeys(range(len(sizes)), reason)
    return Plan(calibration, stale, (trunk.to_arrays(), about), True, held_out)


def _trunk_fault(trunk: Trees, lists: Shortlists, notes: Notes, settings: ForestSettings) -> str | None:
    """Why the trunk must go, if it must."""
    if notes["trunk"]["shape"] != shape_of(settings):  # the gate kept out the first forest of these settings
        return "new settings"
    sample, limits = _trunk_sample(lists, settings)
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
    features = np.asarray(lists.features[rows])
    chances = reranker.judge(features, lists.item[rows]).probabilities
    numbers, owner = np.unique(owners(lists)[rows], return_inverse=True)
    losses = -np.log(np.where(lists.taken[rows], chances, 1 - chances))
    errors = np.bincount(owner, losses) / np.bincount(owner)
    detector = new_detector()
    # ADWIN's bound is tight for values of about unit variance.
    for sequence, error in zip(lists.sequence[numbers].tolist(), (errors / (errors.std() or 1)).tolist()):
        before = detector.estimation
        detector.update(error)
        if detector.drift_detected and sequence > since and detector.estimation > before:
            return True
    return False

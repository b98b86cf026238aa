"""From the arms' sums to the figures and the sentences of a report, as plain data."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from streamrec.pipelines.experiments import inference
from streamrec.pipelines.experiments.people import COLUMNS, DRAWN, Sums
from streamrec.settings.experiments import Experiment
from streamrec.settings.inputs import EventSettings

# Each figure, as one sum over another.
_RATIOS = {
    "conversion": ("buyers", "users"),
    "purchases": ("purchases", "users"),
    "amount": ("amount", "users"),
    "taken": ("taken", "shown"),
}
_OUTCOMES = {1: "win", 0: "draw", -1: "loss"}
_LEAST_LIFT = 0.05  # that a draw's further users are reckoned for


def figures_of(
    experiment: Experiment, sums: Sums, events: EventSettings, since: int | None, until: int | None
) -> dict[str, Any]:
    """`since` is the time of the first exposure, and `until` that of the log's latest event."""
    totals = pd.DataFrame(sums.totals, columns=COLUMNS)
    draws = _draws(totals, sums.draws)
    arms: dict[str, dict[str, Any]] = {}
    for arm, own in zip(experiment.arms, totals.to_dict("records")):
        figures = {
            name: own[top] / own[bottom] if own[bottom] else 0.0 for name, (top, bottom) in _RATIOS.items()
        }
        arms[arm.name] = {
            "share": arm.share,
            "holdout": arm.shelf is None,
            "shelf": arm.shelf,
            "users": int(own["users"]),
            "buyers": int(own["buyers"]),
            **figures,
            "taken": figures["taken"] if own["shown"] else None,
            "outcome": "draw",
            "differences": dict.fromkeys(_RATIOS),
            "more_users": None,
            "verdict": "The baseline, with which the other arms are compared.",
        }
    (baseline, first), *others = arms.items()
    users = int(totals["users"].sum())
    for number, (name, other) in enumerate(others, 1):
        gaps = {figure: values[number] - values[0] for figure, values in draws.items()}
        _compare(other, first, gaps, len(others))
        other["more_users"], other["verdict"] = _verdict(name, other, baseline, first, users, len(others))
    fit = inference.sizes_fit(totals["users"].to_numpy(), np.array([arm.share for arm in experiment.arms]))
    verdict = " ".join(arm["verdict"] for _, arm in others)
    if not users:
        verdict = (
            f"No user has been shown the shelf {experiment.shelf} under this form of the experiment yet."
        )
    figures = {
        "name": experiment.name,
        "shelf": experiment.shelf,
        "baseline": baseline,
        "verdict": verdict
        if fit
        else f"Do not rely on this yet: the arms' sizes do not fit their shares. {verdict}",
        "sizes_fit": fit,
        "users": users,
        "crossed": int(totals["crossed"].sum()),
        "since": _spelled(since, events.timezone),
        "until": _spelled(until, events.timezone),
        "has_amount": bool(events.amount),
        "arms": arms,
    }
    return figures | {"warnings": list(_warnings(figures, since is not None and (until or 0) < since))}


def _draws(totals: pd.DataFrame, drawn: np.ndarray) -> dict[str, np.ndarray]:
    """Each figure's posterior, as (arms, draws). It is NaN for an arm that has nothing to divide by."""
    sums = dict(zip(DRAWN, np.moveaxis(drawn, -1, 0)))
    with np.errstate(invalid="ignore"):
        draws = {name: sums[top] / sums[bottom] for name, (top, bottom) in _RATIOS.items() if top in sums}
    random = np.random.default_rng(0)
    return {"conversion": inference.conversion_draws(totals["buyers"], totals["users"], random), **draws}


def _compare(
    arm: dict[str, Any], first: dict[str, Any], gaps: dict[str, np.ndarray], comparisons: int
) -> None:
    if (buyers := arm["buyers"] + first["buyers"]) < inference.LEAST_BUYERS or not (
        arm["users"] and first["users"]
    ):
        return
    for figure, draws in gaps.items():
        if arm[figure] is not None and first[figure] is not None:
            low, high = map(float, inference.interval(draws, buyers, comparisons))
            arm["differences"][figure] = {"mean": arm[figure] - first[figure], "low": low, "high": high}
    gap = arm["differences"]["conversion"]
    arm["outcome"] = _OUTCOMES[int(inference.side(gap["low"], gap["high"], buyers))]


def _verdict(
    name: str, arm: dict[str, Any], baseline: str, first: dict[str, Any], users: int, comparisons: int
) -> tuple[int | None, str]:
    """How many more users a draw needs, if that can be told, and the verdict in words."""
    facts = f"{arm['conversion']:.1%} of its users bought, against {first['conversion']:.1%}"
    if arm["outcome"] != "draw":
        return None, f"{name} {'beats' if arm['outcome'] == 'win' else 'loses to'} {baseline}: {facts}."
    if not (buyers := arm["buyers"] + first["buyers"]):
        return None, f"Too early to tell {name} from {baseline}: none of their users has bought yet."
    rate = buyers / (arm["users"] + first["users"])
    gap = max(abs(arm["conversion"] - first["conversion"]), _LEAST_LIFT * rate)
    needed = inference.users_needed(gap, rate, (arm["share"], first["share"]), comparisons)
    more = max(int(float(f"{max(needed - users, users / 10):.2g}")), 1)
    return more, (
        f"No clear difference between {name} and {baseline} yet: {facts}. "
        f"To show a gap of {100 * gap:.2g} points would take about {more:,} more users."
    )


def _warnings(figures: dict[str, Any], log_is_behind: bool) -> Iterator[str]:
    users, arms = figures["users"], figures["arms"]
    if not figures["sizes_fit"]:
        sizes = "; ".join(
            f"{name} has {a['users']:,} where {a['share'] * users:,.0f} are due" for name, a in arms.items()
        )
        yield (
            f"Chance does not explain the arms' sizes: {sizes}. Check that the shop asks for every page "
            "alike, under the id that its log has, and that the services could write to the store."
        )
    if log_is_behind:
        yield "The store has no event since the first exposure. Let `fit` or `watch` commit the latest ones."
    if crossed := figures["crossed"]:
        yield (
            f"{crossed:,} of {users:,} users saw two arms, as when a customer browses before logging in. "
            "Each counts in the arm that they saw first, so true differences may be a little larger."
        )


def _spelled(time: int | None, timezone: str) -> str | None:
    return None if time is None else f"{pd.Timestamp(time // 10**6, unit='s', tz=timezone):%Y-%m-%d %H:%M}"

"""From the arms' sums to the figures and the sentences of a report, as plain data."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from streamrec.pipelines.attribution import money
from streamrec.pipelines.attribution.clocks import DAY, spelled_time
from streamrec.pipelines.experiments import inference
from streamrec.pipelines.experiments.advice import LEAST_DAYS, MARGIN, Advice, advise, may_earn_less, side
from streamrec.pipelines.experiments.describing import describe
from streamrec.pipelines.experiments.sums import ArmSums
from streamrec.pipelines.reports.words import counted, decimal
from streamrec.settings import Settings
from streamrec.settings.experiments import Arm, Experiment

_OUTCOMES = {1: "win", 0: "draw", -1: "loss"}
_UNDOING = (
    "Changing the experiment or its shelf starts the count anew. Undoing the edit brings the result back."
)


class Measured(NamedTuple):
    """What the store holds of an experiment."""

    sums: ArmSums
    has_expired: bool  # its earliest records are gone
    since: int | None = None  # the time of the first exposure
    cut: int | None = None  # see `attribution.run.Counted`, like the next two
    is_log_behind: bool = False
    warnings: tuple[str, ...] = ()
    past: np.ndarray = inference.NO_MOMENTS  # of the orders before the first exposure

    @property
    def age(self) -> float:
        """The days that the figures cover."""
        return 0 if self.since is None or self.cut is None else (self.cut - self.since) / DAY


def figures_of(experiment: Experiment, measured: Measured, settings: Settings) -> dict[str, Any]:
    moments, zone = measured.sums.moments, settings.events.timezone
    sizes, comparisons = inference.total(moments, "users"), len(moments) - 1
    users = int(sizes.sum())
    arms = {arm.name: _arm(arm, own) for arm, own in zip(experiment.arms, moments)}
    (baseline, first), *others = arms.items()
    for (name, arm), own in zip(others, moments[1:]):
        for figure in inference.FIGURES:
            low, high = map(float, inference.difference(own, moments[0], measured.past, figure, comparisons))
            if np.isfinite(low):
                arm["differences"][figure] = {"mean": arm[figure] - first[figure], "low": low, "high": high}
        arm["outcome"] = _OUTCOMES[side(arm, "conversion")]
        arm["more_users"] = _more_users(arm, first, users, comparisons)
        arm["verdict"] = _verdict(name, arm, baseline, first, measured.age)

    verdict = " ".join(arm["verdict"] for _, arm in others)
    advice = advise(arms, measured.age, settings.retention.exposure_days)
    fit = inference.sizes_fit(sizes, np.array([arm.share for arm in experiment.arms]))
    if not users:
        unseen = f"No user has been shown the shelf {experiment.shelf} under this form of the experiment yet."
        verdict = "The records of this experiment have expired." if measured.has_expired else unseen
        advice = advice._replace(reason=verdict)
    elif measured.is_log_behind or not fit:
        fault = (
            "the log's clock disagrees with the service's"
            if fit
            else "the arms' sizes do not fit their shares"
        )
        verdict = f"Do not rely on this yet: {fault}. {verdict}"
        advice = Advice(
            "wait", "Wait, and first mend the fault that the warning names.", f"For now, {fault}."
        )
    figures = {
        "name": experiment.name,
        "shelf": experiment.shelf,
        "baseline": baseline,
        "verdict": verdict,
        "advice": advice._asdict(),
        "sizes_fit": fit,
        "users": users,
        "waiting": int(measured.sums.waiting),
        "crossed": int(measured.sums.crossed),
        "since": spelled_time(measured.since, zone),
        "until": spelled_time(measured.cut, zone),
        "has_amount": bool(settings.events.amount),
        "arms": arms,
        "notes": [_UNDOING, *money.hints(settings.events)],
    }
    warnings = [*measured.warnings, *_warnings(figures, measured, settings.retention.exposure_days)]
    return figures | {"period": _period(figures), "warnings": warnings}


def _arm(arm: Arm, moments: np.ndarray) -> dict[str, Any]:
    """An arm's own figures, as they stand for the baseline."""
    values = {figure: float(np.nan_to_num(inference.value(moments, figure))) for figure in inference.FIGURES}
    return {
        "share": arm.share,
        "holdout": arm.shelf is None,
        "shelf": arm.shelf,
        "shows": describe(arm.shelf),
        "users": int(inference.total(moments, "users")),
        "buyers": int(inference.total(moments, "buyers")),
        **values,
        "taken": values["taken"] if inference.total(moments, "shown") else None,
        "outcome": "draw",
        "differences": dict.fromkeys(inference.FIGURES),
        "more_users": None,
        "verdict": "The baseline, with which the other arms are compared.",
    }


def _more_users(arm: dict[str, Any], first: dict[str, Any], users: int, comparisons: int) -> int | None:
    """For a draw, how many more would show the present gap, or the margin if that is wider."""
    buyers = arm["buyers"] + first["buyers"]
    if arm["outcome"] != "draw" or not buyers:
        return None
    rate = buyers / (arm["users"] + first["users"])
    gap = max(abs(arm["conversion"] - first["conversion"]), MARGIN * rate)
    needed = inference.users_needed(gap, rate, (arm["share"], first["share"]), comparisons)
    return max(int(float(decimal(max(needed - users, users / 10), digits=2))), 1)


def _verdict(name: str, arm: dict[str, Any], baseline: str, first: dict[str, Any], age: float) -> str:
    if not arm["differences"]["conversion"]:
        users, buyers = (arm[count] + first[count] for count in ("users", "buyers"))
        return f"Too early to tell {name} from {baseline}: {buyers:,} of {counted(users, 'user')} bought."
    facts = f"{arm['conversion']:.1%} of its users bought, against {first['conversion']:.1%}"
    so_far = " so far" if age < LEAST_DAYS else ""
    if arm["outcome"] == "draw":
        claim = f"No clear difference in buyers between {name} and {baseline}{so_far}"
    elif side(arm, "conversion") * side(arm, "amount") < 0:
        more = "more buyers but less" if arm["outcome"] == "win" else "fewer buyers but more"
        claim = f"{name} has {more} money than {baseline}{so_far}"
    else:
        claim = f"{name} {'beats' if arm['outcome'] == 'win' else 'loses to'} {baseline}{so_far}"
    if side(arm, "amount"):
        facts += f", and a user spent {arm['amount']:,.2f}, against {first['amount']:,.2f}"
    return f"{claim}: {facts}."


def _period(figures: dict[str, Any]) -> str:
    if not figures["users"]:
        return ""
    if not figures["until"]:
        return f"Users count from {figures['since']}."
    sentence = (
        f"Users and purchases both count from {figures['since']} to {figures['until']}, "
        "which is as far as the store has the purchases."
    )
    if waiting := figures["waiting"]:
        sentence += f" {counted(waiting, 'later user')} will count once the store has later purchases."
    return sentence


def _warnings(figures: dict[str, Any], measured: Measured, kept_days: int) -> Iterator[str]:
    users, arms = figures["users"], figures["arms"]
    if not figures["sizes_fit"]:
        sizes = "; ".join(
            f"{name} has {a['users']:,} where {a['share'] * users:,.0f} are due" for name, a in arms.items()
        )
        yield (
            f"Chance does not explain the arms' sizes: {sizes}. Check that the shop asks for every page "
            "alike, under the id that its log has, and that the services could write to the store."
        )
    if users and not figures["until"] and not measured.is_log_behind:
        yield "The store has no purchase since the first exposure. Let `fit` or `watch` commit the latest."
    first = arms[figures["baseline"]]
    for name, arm in arms.items():
        if arm["outcome"] == "win" and may_earn_less(arm, first):
            yield (
                f"{name} has more buyers, but less money: {arm['amount']:,.2f} a user, against "
                f"{first['amount']:,.2f}.{'' if side(arm, 'amount') else ' Chance may still explain that.'}"
            )
    if measured.has_expired:
        yield (
            f"Records expire after {counted(kept_days, 'day')}, and this experiment began earlier. Each user "
            "counts from their first list that is left. To keep more, raise exposure_days under [retention]."
        )
    if crossed := figures["crossed"]:
        yield (
            f"{crossed:,} of {users:,} users saw two arms, as when a customer browses before logging in. "
            "Each counts in the arm that they saw first, so true differences may be a little larger."
        )

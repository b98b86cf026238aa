"""The one thing to do about an experiment: switch to an arm, keep the baseline, take either, or wait."""

import math
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from streamrec.pipelines.reports.words import counted, in_largest_unit, interval

LEAST_DAYS = 7  # before any advice but to wait, since shoppers differ from weekday to weekday
MARGIN = 0.1  # of the baseline's figure. A smaller difference is taken not to be worth waiting for

Arm = Mapping[str, Any]  # as in the figures' `arms`
Standing = Literal["better", "worse", "alike", "open"]


class Advice(NamedTuple):
    action: Literal["switch", "keep", "either", "wait"]
    text: str
    reason: str
    arm: str | None = None  # to switch to, or to keep
    days: int | None = None  # to wait, where that can be told


def side(arm: Arm, figure: str) -> int:
    """1 if an arm's figure is clearly above the baseline's, -1 if it is clearly below, and else 0."""
    gap = arm["differences"][figure]
    if gap and gap["low"] > 0:
        return 1
    return -1 if gap and gap["high"] < 0 else 0


def may_earn_less(arm: Arm, baseline: Arm) -> bool:
    """Whether an arm's users have spent markedly less, even if chance could still explain it."""
    return side(arm, "amount") < 0 or arm["amount"] - baseline["amount"] < -MARGIN * abs(baseline["amount"])


def standing(arm: Arm, baseline: Arm) -> Standing:
    """Money decides where it is clear, and otherwise the share of users who bought."""
    if money := side(arm, "amount"):
        return "better" if money > 0 else "worse"
    if side(arm, "conversion") > 0:
        return "open" if may_earn_less(arm, baseline) else "better"
    earns_more = arm["amount"] - baseline["amount"] > MARGIN * abs(baseline["amount"])
    if side(arm, "conversion") < 0:
        return "open" if earns_more else "worse"
    gap = arm["differences"]["conversion"]
    is_close = gap and max(-gap["low"], gap["high"]) <= MARGIN * baseline["conversion"]
    return "alike" if is_close and not (earns_more or may_earn_less(arm, baseline)) else "open"


def advise(arms: Mapping[str, Arm], age: float, kept_days: int) -> Advice:
    """`age` is the days from the first exposure to the cut, and `kept_days` how long exposures are kept."""
    baseline, *others = arms
    standings = {name: standing(arms[name], arms[baseline]) for name in others}
    better, alike, undecided = (
        [name for name in others if standings[name] == wanted] for wanted in ("better", "alike", "open")
    )
    if undecided and not better:
        return _wait_for_users(arms, undecided, age, kept_days)
    if better:
        advice = _switch(arms, better)
    elif alike:
        advice = _either(arms, alike)
    else:
        reason = " ".join(_evidence(name, arms) for name in others)
        advice = Advice("keep", f"Keep what you have: {baseline}.", reason, baseline)
    if age < LEAST_DAYS:
        days = math.ceil(LEAST_DAYS - age)
        reason = f"Weekdays differ, so let it run for a whole week. So far the advice would be: {advice.text}"
        return Advice("wait", f"Wait about {_duration(days)}.", reason, days=days)
    return advice


def _switch(arms: Mapping[str, Arm], better: list[str]) -> Advice:
    figure = "amount" if any(arms[name]["amount"] for name in better) else "conversion"
    best, *rest = sorted(better, key=lambda name: -arms[name][figure])
    reason = _evidence(best, arms)
    if rest:
        most = "money a user" if figure == "amount" else "buyers for its size"
        reason += f" So far it has more {most} than {' and '.join(rest)}, which also beat the baseline."
    return Advice("switch", f"Switch to {best}.", reason, best)


def _either(arms: Mapping[str, Arm], alike: list[str]) -> Advice:
    baseline = next(iter(arms))
    sentences = ["In buyers, they differ by less than a tenth."]
    for name in alike:
        sentences.append(_evidence(name, arms))
        gap = arms[name]["differences"]["amount"]
        if gap and max(-gap["low"], gap["high"]) > MARGIN * abs(arms[baseline]["amount"]):
            sentences.append(f"Its money is less certain, and may differ by {interval(gap, ',.2f')} a user.")
    return Advice("either", f"Either will do: {' or '.join([baseline, *alike])}.", " ".join(sentences))


def _evidence(name: str, arms: Mapping[str, Arm]) -> str:
    """The figure that decides an arm's standing, beside the baseline's."""
    baseline = next(iter(arms))
    own, first = arms[name], arms[baseline]
    if side(own, "amount"):
        facts = f"a user spent {own['amount']:,.2f}, against {first['amount']:,.2f}"
    else:
        facts = f"{own['conversion']:.1%} of users bought, against {first['conversion']:.1%}"
    return f"With {name}, {facts} with {baseline}."


def _wait_for_users(arms: Mapping[str, Arm], undecided: list[str], age: float, kept_days: int) -> Advice:
    users, baseline = sum(arm["users"] for arm in arms.values()), next(iter(arms))
    days = math.ceil(LEAST_DAYS - age) if age < LEAST_DAYS else LEAST_DAYS
    needs = [arms[name]["more_users"] for name in undecided if arms[name]["more_users"]]
    if not any(arms[name]["differences"]["conversion"] for name in undecided):
        buyers = sum(arm["buyers"] for arm in arms.values())
        reason = f"With {counted(users, 'user')} and {counted(buyers, 'buyer')}, it is too early to tell."
    elif not needs:
        reason = (
            f"Buyers and money point opposite ways for {' and '.join(undecided)}, and money is not clear yet."
        )
    else:
        reason = (
            f"Chance can still explain the difference from {baseline}, and a large one is still possible. "
            f"To tell will take about {min(needs):,} more users."
        )
        if age >= 1:  # less does not show how many users a day brings
            days = max(math.ceil(min(needs) * age / users), math.ceil(LEAST_DAYS - age))
    if age + days > kept_days:
        reason += (
            f" Records are kept for only {counted(kept_days, 'day')}, so test a bolder change, or raise "
            "exposure_days under [retention]."
        )
    return Advice("wait", f"Wait about {_duration(days)}.", reason, days=days)


def _duration(days: int) -> str:
    """In the largest unit of which there are two.

    >>> _duration(1), _duration(13), _duration(45), _duration(200), _duration(4000)
    ('1 day', '13 days', '6 weeks', '7 months', '11 years')
    """
    return in_largest_unit(days, {"year": 365, "month": 30, "week": 7}) or counted(days, "day")

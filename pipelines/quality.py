"""Live quality: how well the ranker foresaw the sampled baskets of returning users, before it learned them.

The state is plain JSON that a commit keeps. river's detector cannot be stored without pickle, so each
update builds it again from the latest values.
"""

from datetime import UTC, datetime
from typing import Any, NamedTuple

import numpy as np

from streamrec.metrics import measure
from streamrec.ranking.shortlists import Shortlists
from streamrec.records import MICROSECONDS_A_DAY
from streamrec.reranking.drift import new_detector
from streamrec.reranking.shares import Shares, thinned

State = dict[str, Any]

PART = "quality"  # of a commit; it holds the state
WINDOW = 1000  # sampled baskets
GAUGES = {  # a figure's name among the Prometheus metrics, and its meaning
    "ndcg@10": ("quality_ndcg_at_10", "NDCG@10 on recent baskets, each predicted before it was learned."),
    "hit_rate@10": ("quality_hit_rate_at_10", "The share of those baskets with an item in the top ten."),
    "drift": ("quality_drift", "1 while quality has recently fallen, or stays far down."),
}
_PLACES = np.arange(10)
_SCALE = 1000  # values are kept as whole thousandths, which keeps a commit small
_DAYS = 60  # for so many days of the log, the state keeps each day's hits and a fall is remembered
_RECOVERED = 0.75  # a fall is over once the hit rate has this share of its earlier level again
_LEAST_BASKETS = 50  # in a period of the trend. The hit rate of fewer is mostly noise


class Fall(NamedTuple):
    """A fall of the hit rate that has not been made good."""

    day: str
    before: float
    now: float


def observe(state: State | None, shortlists: Shortlists) -> State | None:
    """The state after these shortlists. It is None until there was one of a returning user."""
    returning = (shortlists.history > 0) & _counted(shortlists)
    if not returning.any():
        return state
    state = state or {"recent": [], "since_drift": None, "drifted_at": None}
    known = len(state["recent"])
    values = state["recent"] + _thousandths(shortlists)[returning].tolist()
    times = shortlists.time[returning]
    since, drifted_at = state["since_drift"], state["drifted_at"]
    fell = None if since is None else known - since
    # A fall often comes in steps, and is measured from the top of the first.
    before_fall = state.get("before_fall") if _is_drifting(state) else None

    detector, start = new_detector(), 0
    for position, value in enumerate(values):
        before = detector.estimation
        detector.update(value / _SCALE)
        if detector.drift_detected:
            # What came before the change says nothing of today.
            earlier_start, start = start, position + 1 - int(detector.width)
            if detector.estimation < before:  # a rise is the model learning
                fell, drifted_at = position + 1, _iso(times[max(position - known, 0)])
                before_fall = max(before_fall or 0, _hit_rate(values[earlier_start:start]))

    recent = values[start:][-WINDOW:]
    return {
        "recent": recent,
        "ndcg@10": round(sum(recent) / _SCALE / len(recent), 4),
        "hit_rate@10": _hit_rate(recent),
        "since_drift": None if fell is None else len(values) - fell,
        "drifted_at": drifted_at,
        "before_fall": before_fall,
        "days": _by_day(state.get("days", []), times, values[known:]),
    }


def lasting_fall(state: State | None) -> Fall | None:
    """The latest fall, for as long as the hit rate stays far below what it was."""
    if not state or not state.get("before_fall") or state["hit_rate@10"] >= _RECOVERED * state["before_fall"]:
        return None
    day = state["drifted_at"][:10]
    is_remembered = day >= _date(state["days"][-1][0] - _DAYS)
    return Fall(day, state["before_fall"], state["hit_rate@10"]) if is_remembered else None


def trend(state: State | None) -> list[dict[str, Any]]:
    """The hit rate by day in UTC, the oldest first. Days with few baskets are joined."""
    periods, last, baskets, hits = [], None, 0, 0
    for day, more_baskets, more_hits in reversed((state or {}).get("days", [])):
        last = day if last is None else last
        baskets += more_baskets
        hits += more_hits
        if baskets >= _LEAST_BASKETS:
            periods.append(
                {"from": _date(day), "until": _date(last), "baskets": baskets, "hit_rate": hits / baskets}
            )
            last, baskets, hits = None, 0, 0
    return periods[::-1]


def figures(state: State | None) -> dict[str, Any] | None:
    """What `info` and the metrics show. `drift` is true for a window after a fall, and while it lasts."""
    if state is None:
        return None
    return {
        "baskets": len(state["recent"]),
        "ndcg@10": state["ndcg@10"],
        "hit_rate@10": state["hit_rate@10"],
        "drift": _is_drifting(state),
        "drifted_at": state["drifted_at"],
    }


def sentence(state: State | None) -> str:
    """`figures` for people."""
    if (now := figures(state)) is None:
        return "No live quality yet: no basket of a returning user has been sampled."
    drift = f" Drift: quality fell around {now['drifted_at']}." if now["drift"] else ""
    return (
        f"Live quality over the last {now['baskets']:,} sampled baskets: "
        f"NDCG@10 {now['ndcg@10']:.3f}, hit rate {now['hit_rate@10']:.0%}.{drift}"
    )


def _is_drifting(state: State) -> bool:
    is_recent = state["since_drift"] is not None and state["since_drift"] < WINDOW
    return is_recent or lasting_fall(state) is not None


def _hit_rate(values: list[int]) -> float:
    return round(sum(map(bool, values)) / max(len(values), 1), 4)


def _by_day(known: list[list[int]], times: np.ndarray, values: list[int]) -> list[list[int]]:
    """For each recent day: its number since 1970, its baskets, and those of them with a hit."""
    counts = {day: [day, baskets, hits] for day, baskets, hits in known}
    for day, value in zip((times // MICROSECONDS_A_DAY).tolist(), values):
        counts.setdefault(day, [day, 0, 0])
        counts[day][1] += 1
        counts[day][2] += value > 0
    latest = max(counts)
    return [counts[day] for day in sorted(counts) if day > latest - _DAYS]


def _date(day: int) -> str:
    return str(np.datetime64(day, "D"))


def _counted(shortlists: Shortlists) -> np.ndarray:
    """Which shortlists count. A burst that is small in the forests' window could still fill this one."""
    runs = np.array_split(shortlists.user_hash, len(shortlists.user_hash) // WINDOW + 1)
    return thinned(
        np.concatenate([Shares.among(users).of(users) for users in runs]), shortlists.sequence, seed=1
    )


def _thousandths(shortlists: Shortlists) -> np.ndarray:
    rows = shortlists.bounds[:-1, None] + _PLACES
    inside = rows < shortlists.bounds[1:, None]
    hits = np.zeros(rows.shape, bool)
    hits[inside] = shortlists.taken[rows[inside]]
    return np.rint(measure(hits, shortlists.wanted)["ndcg@10"] * _SCALE).astype(int)


def _iso(microseconds: int) -> str:
    return datetime.fromtimestamp(int(microseconds) // 10**6, UTC).isoformat()

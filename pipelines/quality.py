"""Live quality: how well the ranker foresaw the sampled baskets of returning users, before it learned them.

The state is plain JSON that a commit keeps. river's detector cannot be stored without pickle, so each
update builds it again from the latest values.
"""

from datetime import UTC, datetime
from typing import Any

import numpy as np

from streamrec.metrics import measure
from streamrec.ranking.shortlists import Shortlists
from streamrec.reranking.drift import new_detector
from streamrec.reranking.shares import Shares, thinned

State = dict[str, Any]

PART = "quality"  # of a commit; it holds the state
WINDOW = 1000  # sampled baskets
GAUGES = {  # a figure's name among the Prometheus metrics, and its meaning
    "ndcg@10": ("quality_ndcg_at_10", "NDCG@10 on recent baskets, each predicted before it was learned."),
    "hit_rate@10": ("quality_hit_rate_at_10", "The share of those baskets with an item in the top ten."),
    "drift": ("quality_drift", "1 while quality has recently fallen."),
}
_PLACES = np.arange(10)
_SCALE = 1000  # values are kept as whole thousandths, which keeps a commit small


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

    detector, start = new_detector(), 0
    for position, value in enumerate(values):
        before = detector.estimation
        detector.update(value / _SCALE)
        if detector.drift_detected:
            start = position + 1 - int(detector.width)  # what came before the change says nothing of today
            if detector.estimation < before:  # a rise is the model learning
                fell, drifted_at = position + 1, _iso(times[max(position - known, 0)])

    recent = values[start:][-WINDOW:]
    return {
        "recent": recent,
        "ndcg@10": round(sum(recent) / _SCALE / len(recent), 4),
        "hit_rate@10": round(sum(map(bool, recent)) / len(recent), 4),
        "since_drift": None if fell is None else len(values) - fell,
        "drifted_at": drifted_at,
    }


def figures(state: State | None) -> dict[str, Any] | None:
    """What `info` and the metrics show. `drift` stays true for a window after quality fell."""
    if state is None:
        return None
    return {
        "baskets": len(state["recent"]),
        "ndcg@10": state["ndcg@10"],
        "hit_rate@10": state["hit_rate@10"],
        "drift": state["since_drift"] is not None and state["since_drift"] < WINDOW,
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

"""The verdict: streamrec against the best simple rule, in a sentence."""

from typing import Any, Literal, NamedTuple

from streamrec.pipelines.evaluation.figures import STREAMREC
from streamrec.pipelines.evaluation.rules import RULES

LEAST_USERS = 10  # the bootstrap over fewer gives intervals that are far too narrow


class Verdict(NamedTuple):
    """Who is ahead on one metric. It is a draw unless the whole interval lies on one side of zero."""

    outcome: Literal["win", "draw", "loss"]
    sentence: str


def judge(models: dict[str, Any], differences: dict[str, Any], metric: str) -> Verdict:
    """Compare streamrec with the rule that scored highest on `metric`."""
    if (ours := models[STREAMREC][metric]) is None:
        return Verdict("draw", "No scored basket held such an item, so there is nothing to compare.")
    rule = max(RULES, key=lambda name: models[name][metric])
    theirs, gap = models[rule][metric], differences[rule][metric]
    scores = f"NDCG@10 {ours:.4f} against {theirs:.4f}"
    if gap["users"] < LEAST_USERS:
        return Verdict(
            "draw",
            f"Too few users to tell streamrec from the best simple rule, {rule}: {scores}, "
            f"from {gap['users']} where {LEAST_USERS} are needed.",
        )
    evidence = f"{scores} (95% interval of the difference {gap['low']:+.4f} to {gap['high']:+.4f})."
    if gap["low"] > 0:
        margin = f", by {_percent(ours / theirs - 1)}" if theirs else ""
        return Verdict("win", f"streamrec beats the best simple rule, {rule}{margin}: {evidence}")
    if gap["high"] < 0:
        margin = _percent(1 - ours / theirs)
        return Verdict("loss", f"A simple rule wins, and streamrec is {margin} behind {rule}: {evidence}")
    return Verdict(
        "draw", f"No clear difference between streamrec and the best simple rule, {rule}: {evidence}"
    )


def _percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.1 else f"{share:.1%}"

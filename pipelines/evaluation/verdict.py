"""The verdict: streamrec against the best simple rule, in a sentence."""

from typing import Any, Literal, NamedTuple

from streamrec.pipelines.evaluation.figures import STREAMREC, best_rule

LEAST_USERS = 10  # the bootstrap over fewer gives intervals that are far too narrow


class Verdict(NamedTuple):
    """Who is ahead on one metric. It is a draw unless the whole interval lies on one side of zero."""

    outcome: Literal["win", "draw", "loss"]
    sentence: str


def judge(
    models: dict[str, Any],
    differences: dict[str, Any],
    metric: str,
    own: str | None = None,
    is_settings: bool = False,
) -> Verdict:
    """Compare streamrec with one of the user's `own` models, or else the rule that is best on `metric`."""
    if (ours := models[STREAMREC][metric]) is None:
        return Verdict("draw", "No scored basket held such an item, so there is nothing to compare.")
    rule = own or best_rule(models, metric)
    kind, winner = ("your model", "Your model") if own else ("the best simple rule", "A simple rule")
    if is_settings:
        kind, winner = "the rival", "The rival"
    theirs, gap = models[rule][metric], differences[rule][metric]
    scores = f"NDCG@10 {ours:.4f} against {theirs:.4f}"
    if gap["users"] < LEAST_USERS:
        return Verdict(
            "draw",
            f"Too few users to tell streamrec from {kind}, {rule}: {scores}, "
            f"from {gap['users']} where {LEAST_USERS} are needed.",
        )
    evidence = f"{scores} (95% interval of the difference {gap['low']:+.4f} to {gap['high']:+.4f})."
    if gap["low"] > 0:
        margin = f", by {_percent(ours / theirs - 1)}" if theirs else ""
        return Verdict("win", f"streamrec beats {kind}, {rule}{margin}: {evidence}")
    if gap["high"] < 0:
        margin = _percent(1 - ours / theirs)
        return Verdict("loss", f"{winner} wins, and streamrec is {margin} behind {rule}: {evidence}")
    return Verdict("draw", f"No clear difference between streamrec and {kind}, {rule}: {evidence}")


def _percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.1 else f"{share:.1%}"

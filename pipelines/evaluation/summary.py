"""An evaluation's figures in words that need no training to read."""

from collections.abc import Iterator
from typing import Any

from streamrec.pipelines.evaluation.figures import HIT_RATE, NDCG, NDCG_NEW, STREAMREC, best_rule
from streamrec.pipelines.evaluation.rules import RULES
from streamrec.pipelines.evaluation.verdict import LEAST_USERS, judge

_WORTH_A_RATIO = 1.1  # a smaller one would be spelled "1.0 times"


def summary(figures: dict[str, Any]) -> str:
    """How often a list was right, against the rule of the verdict."""
    models = figures["models"]
    rule = best_rule(models, NDCG)
    ours, theirs = _in_a_hundred(models[STREAMREC][HIT_RATE], models[rule][HIT_RATE])
    return (
        f"streamrec's list of ten held something that the customer then bought in {ours} of 100 visits, "
        f"against {theirs} for the best simple rule, {rule}, which lists {RULES[rule]}."
    )


def summary_new(figures: dict[str, Any]) -> str:
    """The same for items that the customer never had, and whether the difference is more than chance."""
    models = figures["models"]
    if models[STREAMREC][NDCG_NEW] is None:
        return "No customer bought anything new to them in these visits, so there is nothing to compare."
    rule = best_rule(models, NDCG_NEW)
    ours, theirs = (models[name][f"{HIT_RATE}_new"] for name in (STREAMREC, rule))
    outcome = judge(models, figures["differences"], NDCG_NEW).outcome
    if outcome == "draw":
        conclusion = "Chance may explain any difference."
    elif outcome == "loss":
        conclusion = "The rule is clearly better at this."
    elif theirs and ours >= _WORTH_A_RATIO * theirs:
        conclusion = f"That is {ours / theirs:.1f} times as often, which is more than chance."
    else:
        conclusion = "Counting also how many were right and how near the top, streamrec is clearly better."
    ours, theirs = _in_a_hundred(ours, theirs)
    return (
        "When a customer bought something that they had never had, streamrec's list of ten such items "
        f"foresaw one in {ours} of 100 visits, against {theirs} for the best simple rule, {rule}. "
        f"{conclusion}"
    )


def rules_ahead(figures: dict[str, Any]) -> Iterator[str]:
    """A sentence for each segment or task in which a rule's NDCG is above streamrec's."""
    step = "action" if figures["goals"] else "visit"  # with types, each view is a basket
    special = {"guests": "For customers not seen before", "1": f"For customers with one earlier {step}"}
    parts = [
        (special.get(each["history"], f"For customers with {each['history']} earlier {step}s"), each, "")
        for each in figures["segments"]
    ]
    parts.append(("For items new to the customer", figures, "_new"))
    if carts := figures["carts"]:
        parts += [
            ("In completing a customer's cart", carts, ""),
            ("In completing a guest's cart", carts, "_guest"),
        ]
    for where, part, suffix in parts:
        models, metric = part["models"], NDCG + suffix
        if models[STREAMREC][metric] is None:
            continue
        if models[rule := best_rule(models, metric)][metric] > models[STREAMREC][metric]:
            gap = part["differences"][rule][metric]  # one lucky hit is enough to keep it from zero
            is_clear = gap["high"] < 0 and gap["users_who_differ"] >= LEAST_USERS
            theirs, ours = (models[name][HIT_RATE + suffix] for name in (rule, STREAMREC))
            why = "right in {} of 100 visits, against {}".format(*_in_a_hundred(theirs, ours))
            why = why if theirs > ours else "no more often right, but nearer the top"
            yield f"{where}, {rule} is {'clearly ahead' if is_clear else 'ahead, perhaps by chance'}: {why}."


def _in_a_hundred(*shares: float) -> list[str]:
    """Whole numbers, unless those would be small or hide a difference."""
    is_coarse = max(shares) < 0.1 or len({round(100 * share) for share in shares}) < len(set(shares))
    return [f"{100 * share:.{int(is_coarse)}f}" for share in shares]

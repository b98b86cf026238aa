"""The forests in words and plain data, for `fit`, `info` and notebooks."""

import time
from collections.abc import Mapping
from typing import Any

NEW_FOREST = "new forest"  # as the reason for a refit


def summary(notes: Mapping[str, Any]) -> dict[str, Any]:
    """A commit's notes on its forests, as `info --json` gives them. Sizes are rows of shortlists."""
    branches = [{**_version_and_age(branch), "size": branch["size"]} for branch in notes.get("branches", [])]
    risk = notes.get("risk")
    return {
        "live": bool(branches),
        "branches": branches,
        "trunk": _version_and_age(notes["trunk"]) if branches else None,
        "shortlists": notes.get("shortlists", 0),
        "gate": notes.get("gate"),
        "risk": risk and {key: risk[key] for key in ("version", "purchases", "bad", "rate")},
    }


def rows(notes: Mapping[str, Any]) -> list[tuple[str, ...]]:
    """The branches as the texts of a table, after its header; nothing where no forest is live."""
    body = [
        (str(number), str(branch["version"]), f"{branch['size']:,}", f"{branch['age_days']:.1f} days")
        for number, branch in enumerate(summary(notes)["branches"])
    ]
    return [("branch", "version", "rows", "age"), *body] if body else []


def sentences(notes: Mapping[str, Any]) -> list[str]:
    """What serves and why, and what is known of bad outcomes."""
    said = [_of_reranking(notes)]
    if (risk := notes.get("risk")) and risk["bad"]:
        said.append(
            f"Bad outcomes: {risk['bad']:,} of {risk['purchases']:,} purchases, or {risk['rate']:.1%} once "
            "late news is allowed for. forest.risk_weight sets how far lists avoid them."
        )
    return said


def _of_reranking(notes: Mapping[str, Any]) -> str:
    branches, gate = notes.get("branches", []), notes.get("gate")
    if not notes.get("enabled", True):
        return "The forest is switched off, so the ranker serves alone."
    if not gate:
        return "The log is too small for a forest yet, so the ranker serves alone."
    figures = ", ".join(
        f"{name} {gate[key][1]:.4f} against {gate[key][0]:.4f}"
        for key, name in (("ndcg", "NDCG@10"), ("ndcg_new", "on new items"), ("log_loss", "log loss"))
    )
    trial = f"{gate['baskets']:,} baskets that it did not train on ({figures})"
    if not gate["passed"]:
        instead = "The last good forest serves" if branches else "The ranker serves alone"
        return f"The gate kept out a new forest, which showed no clear gain on {trial}. {instead}."
    reasons = sorted(set(gate["refitted"].values()))
    if reasons == [NEW_FOREST]:
        return f"The forest is live: it did no worse than the ranker on {trial}."
    return (
        f"The forest is live. Version {gate['version']} fitted {len(gate['refitted'])} of its "
        f"{len(branches)} branches ({', '.join(reasons)}), and it did no worse than the ranker on {trial}."
    )


def _version_and_age(part: Mapping[str, Any]) -> dict[str, Any]:
    return {"version": part["version"], "age_days": round(max(time.time() - part["time"], 0) / 86_400, 2)}

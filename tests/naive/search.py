"""The search, the slow way: filter every row, sort, and walk down the list."""

import math
from collections import Counter


def best_items(rows, scores, n, hidden=(), where=None, max_per=None):
    """`rows` map each attribute to a list of values, and `scores` map ids to scores."""
    chosen, used = [], Counter()
    listed = [row for row in rows if row["available"] and row["id"] not in hidden]
    for row in sorted(listed, key=lambda row: (-scores[row["id"]], row["id"])):
        capped = [(name, value) for name in max_per or {} for value in row[name]]
        wanted = all(set(row[name]) & set(values) for name, values in (where or {}).items())
        if wanted and all(used[name, value] < max_per[name] for name, value in capped):
            used.update(capped)
            chosen.append(row["id"])
    return chosen[:n]


def uct_choices(history, left, exploration):
    """The branches that equation 9 allows next, after a history of (branch, score), among those `left`."""
    scores = [score for _, score in history]
    visits = {branch: [score for taken, score in history[1:] if taken == branch] for branch in left}
    if unvisited := {branch for branch in left if not visits[branch]}:
        return unvisited
    low, span = min(scores), max(scores) - min(scores)
    bounds = {
        branch: (sum(own) / len(own) - low) / span
        + 2 * exploration * math.sqrt(2 * math.log(len(history)) / len(own))
        for branch, own in visits.items()
    }
    return {branch for branch in left if bounds[branch] > max(bounds.values()) - 1e-4}

"""The search, the slow way: filter every row, sort, and walk down the list."""

import math
import operator
from collections import Counter

COMPARISONS = {"gt": operator.gt, "gte": operator.ge, "lt": operator.lt, "lte": operator.le}


def meets(row, conditions):
    for name, test in (conditions or {}).items():
        values = {value.lower() for value in row[name]}
        if not isinstance(test, dict):
            if not values & {value.lower() for value in test}:
                return False
            continue
        bounds = [(COMPARISONS[key], bound) for key, bound in test.items() if key != "not"]
        if bounds and not any(all(holds(float(value), bound) for holds, bound in bounds) for value in values):
            return False
        if values & {value.lower() for value in test.get("not", ())}:
            return False
    return True


def best_items(rows, scores, n, hidden=(), where=None, max_per=None, boost=(), pin=None, sales=None):
    """`rows` map each column to a list of values. `scores` and `hidden` go by product: a parent or item."""

    def product(row):
        return (row.get("parent") or [row["id"]])[0]

    def order(row):
        lifted = scores[product(row)]
        for rule in boost:
            lifted += math.log(rule["times"]) * meets(row, rule["where"])
        return -lifted, product(row), -(sales or {}).get(row["id"], 0), row["id"]

    def capped(row):
        return [(name, value.lower()) for name in max_per or {} for value in row[name]]

    listed = [row for row in rows if row["available"] and product(row) not in hidden and meets(row, where)]
    listed.sort(key=order)
    pinned = {
        position: found[0]
        for position, item in sorted((pin or {}).items())
        if (found := [row for row in listed if item in (row["id"], product(row))])
    }
    chosen, shown = [], set(map(product, pinned.values()))
    used = Counter(value for row in pinned.values() for value in capped(row))
    for row in listed:
        if product(row) not in shown and all(used[value] < max_per[value[0]] for value in capped(row)):
            used.update(capped(row))
            shown.add(product(row))
            chosen.append(row["id"])
    del chosen[n - len(pinned) :]
    for position, row in pinned.items():
        chosen.insert(position - 1, row["id"])
    return chosen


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

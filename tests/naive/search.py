"""The search, the slow way: filter every row, sort, and walk down the list."""

import math
import operator
from collections import Counter
from statistics import median

COMPARISONS = {"gt": operator.gt, "gte": operator.ge, "lt": operator.lt, "lte": operator.le}


def meets(row, conditions):
    for name, test in (conditions or {}).items():
        values = {value.lower() for value in row[name]}
        if not isinstance(test, dict):
            if not values & {value.lower() for value in test}:
                return False
            continue
        bounds = [(COMPARISONS[key], bound) for key, bound in test.items() if key in COMPARISONS]
        if bounds and not any(all(holds(float(value), bound) for holds, bound in bounds) for value in values):
            return False
        if "contains" in test and not any(test["contains"].lower() in value for value in values):
            return False
        if isinstance(test.get("not"), dict):
            if meets(row, {name: test["not"]}):
                return False
        elif values & {value.lower() for value in test.get("not", ())}:
            return False
    return True


def lifts(rows, rule):
    """What a boost adds to the score of each row, by id."""
    amounts = dict.fromkeys((row["id"] for row in rows), 0.0)
    if "by" in rule:
        values = {row["id"]: max(map(float, row[rule["by"]])) for row in rows if row[rule["by"]]}
        logs = {item: rule.get("power", 1) * math.log(value) for item, value in values.items() if value > 0}
        listed = [logs[row["id"]] for row in rows if row["available"] and row["id"] in logs]
        missing, buried = median(listed), min(*listed, 0) - 100
        amounts = {item: logs.get(item, buried if item in values else missing) for item in amounts}
    times = math.log(rule.get("times", 1))
    return {row["id"]: (times + amounts[row["id"]]) * meets(row, rule.get("where")) for row in rows}


def varied(scores, n, strength, likeness):
    """Maximal marginal relevance: each place goes to the best score, less its penalty."""
    chosen, left = [], dict(scores)
    while left and len(chosen) < n:
        chosen.append(best := max(left, key=left.get))
        left = {item: left[item] - strength * likeness(item, best) ** 2 for item in left if item != best}
    return chosen


def best_items(rows, scores, n, hidden=(), where=None, max_per=None, boost=(), pin=None, sales=None):
    """`rows` map each column to a list of values. `scores` and `hidden` go by product: a parent or item."""

    boosts = [lifts(rows, rule) for rule in boost]

    def product(row):
        return (row.get("parent") or [row["id"]])[0]

    def order(row):
        lifted = scores[product(row)] + sum(each[row["id"]] for each in boosts)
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

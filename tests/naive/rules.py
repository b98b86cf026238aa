"""The simple rules, worked out from scratch for one moment."""

from collections import Counter, defaultdict

DAY = 86_400_000_000


def rule_scores(events, user, now):
    """Each rule's score for each item sold, from `events`: every earlier (user, item, time) in order."""
    sales, trend, again, follows = Counter(), Counter(), Counter(), Counter()
    histories = defaultdict(list)
    last = [None, *(item for owner, item, _ in events if owner == user)][-1]
    for owner, item, time in events:
        sales[item] += 1
        trend[item] += 0.5 ** ((now - time) / (14 * DAY))
        if owner == user:
            again[item] += 0.5 ** ((now - time) / (120 * DAY))
        for gap in (1, 2, 3):
            if len(histories[owner]) >= gap and histories[owner][-gap] == last:
                follows[item] += 1 / gap
        histories[owner].append(item)
    trend = {item: total / max(trend.values()) for item, total in trend.items()}
    return {
        "best-sellers": dict(sales),
        "trending": trend,
        "buy-it-again": {item: trend[item] + again[item] for item in sales},
        "what-follows": {item: trend[item] / 1000 + follows[item] for item in sales},
    }

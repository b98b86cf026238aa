"""The shelf report's rule, one action and one list at a time."""

from collections import Counter, defaultdict


def shelf_report(lists, actions, window):
    """Counts by (date, shelf).

    `lists` are (user, time, shelf, items), and `actions` (user, time, item, amount). Only a purchase has an
    amount.
    """
    counts, clicked, bought = defaultdict(Counter), set(), set()
    for _, time, shelf, items in lists:
        counts[time.date(), shelf].update(lists=1, shown=len(items))
    for user, time, item, amount in actions:
        earlier = [
            (shown, number)
            for number, (viewer, shown, _, items) in enumerate(lists)
            if viewer == user and item in items and shown <= time
        ]
        if not earlier or time - max(earlier)[0] > window:
            continue
        shown, number = max(earlier)
        own = counts[shown.date(), lists[number][2]]
        own["clicked"] += (number, item) not in clicked
        clicked.add((number, item))
        if amount is not None:
            own["bought"] += (number, item) not in bought
            own["amount"] += amount
            bought.add((number, item))
    return counts

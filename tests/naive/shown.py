"""What shown lists say, worked out from scratch. Lists and baskets are (user, items, day), in order."""

import math


def _showings(shown, baskets):
    """(user, item, day, attention, share, the day of its answer or None, whether that is its response)."""
    for number, (user, items, day) in enumerate(shown):
        for place, item in enumerate(items):
            days = [(at, when) for at, (who, them, when) in enumerate(shown) if who == user and item in them]
            answers = [when for who, them, when in baskets if who == user and item in them and when > day]
            answer = min(answers, default=None)
            is_latest = answer and not any(at > number and when < answer for at, when in days)
            share = 1 / (1 + sum(at < number for at, _ in days))
            yield user, item, day, 1 / math.log2(place + 2), share, answer, is_latest and answer - day <= 7


def shown_inputs(shown, baskets, user, items, now, clock):
    """A row for each item: passed over, just passed over, its response rate, and how untried it is."""
    passed, just, showings, responses = (dict.fromkeys(items, 0) for _ in range(4))
    for who, item, day, attention, share, answer, is_response in _showings(shown, baskets):
        showings[item] += share * attention * 2 ** ((day - clock) / 40)
        if is_response:
            responses[item] += share * 2 ** ((answer - clock) / 40)
        if who == user and answer is None:
            passed[item] += attention * 2 ** ((day - now) / 60)
            just[item] += attention * 2 ** ((day - now) / 2)
    usual = (sum(responses.values()) + 1) / (sum(showings.values()) + 10)
    weight = sum(responses.values()) / (sum(responses.values()) + 30)
    return [
        [
            math.log2(1 + passed[item]),
            math.log2(1 + just[item]),
            weight * math.log2((responses[item] + 2) / (usual * showings[item] + 2)),
            weight * (math.sqrt(2 / (usual * showings[item] + 2)) - 1),
        ]
        for item in items
    ]


def shown_often(shown, baskets, user, times, since):
    """The items that `max_shown` leaves out."""
    items = [
        item
        for who, item, day, _, _, answer, _ in _showings(shown, baskets)
        if who == user and day >= since and answer is None
    ]
    return {item for item in items if items.count(item) >= times}

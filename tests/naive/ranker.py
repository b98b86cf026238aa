"""The ranker's arithmetic, slowly and in float64. A basket is (user, items, day)."""

import cmath
import math
from itertools import pairwise

import numpy as np

WORD = 2**64 - 1


def text_hash(text):
    word, data = 0x6A09E667F3BCC909, text.encode()
    for byte in data:
        word = (word ^ byte) * 0x9E3779B97F4A7C15 & WORD
        word ^= word >> 32
    return scrambled(word + len(data))


def scrambled(word):
    word &= WORD
    for _ in range(2):
        word = (word ^ word >> 32) * 0xD6E8FEB86659FD93 & WORD
    return word ^ word >> 32


def combined(first, second):
    return scrambled(scrambled(first + 0x9E3779B97F4A7C15) + second)


def default_contexts(log, user, kinds, now):
    """(group, slot, signed value) of the context tokens for ids, and for values, in a log of single items."""
    own = [(items[0], day) for who, items, day in log if who == user]
    recent = [text_hash(item) for item, _ in own[::-1]]
    pause = int(math.log2(1 + 144 * (now - own[-1][1])) / 2) if own else -1
    tokens = [(1, text_hash(user), 0.5, 0.5)] if own else []
    tokens += [(0, 1, 0.3, 0.3), (4, int(now * 12) % 12, 0.2, 0), (4, 100 + pause, 0.3, 0.2)]
    tokens += [(4, 200 + int(math.log2(1 + len(own))), 0.3, 0.2)]
    if own:
        tokens += [(5, text_hash(f"kind\x1f{kinds[own[-1][0]]}"), 0, 0.4), (6, recent[0], 2, 0)]
        tokens += [(7, combined(*recent[:2]), 1, 0)]
        tokens += [(8, recent[age], 0.87**age, 0) for age in range(1, 12)]
    for kind in range(2):
        words = [(group, combined(2 * group + kind, token), both[kind]) for group, token, *both in tokens]
        yield [(group, word >> 32, -value if word & 1 else value) for group, word, value in words if value]


def history_inputs(log, user, item, kinds, now):
    """The counters of one user for an item, and for its kind. The log is in time order."""
    own = [(items, day) for who, items, day in log if who == user]
    events = [one for items, _ in own for one in items]
    if not own:
        return {}
    inputs = {
        "user's baskets": len(own),
        "user's pause": (now - own[-1][1]) * 144,
        "user's repeat rate": 16 * (1 - len(set(events)) / len(events)),
        "user's basket size": len(events) / len(own) - 1,
    }
    for prefix, wanted in (
        ("", {item}),
        ("attribute 1 ", {one for one in kinds if kinds[one] == kinds[item]}),
    ):
        ages = [(len(own) - 1 - at, now - day) for at, (items, day) in enumerate(own) if wanted & set(items)]
        if not ages:
            continue
        since, days = ages[-1]
        inputs[f"{prefix}share of baskets"] = 64 * len(ages) / (len(own) + 1)
        inputs[f"{prefix}share of latest baskets"] = 8 * sum(2 ** (-baskets / 6) for baskets, _ in ages)
        if prefix:
            inputs[f"{prefix}recency in days"] = 128 / (days + 1)
            inputs[f"{prefix}recency in baskets"] = 64 / (since + 1)
        else:
            inputs |= {
                "seen": 1,
                "recency in days": 256 / (days + 1),
                "recency in baskets": 128 / (since + 1),
            }
            inputs["taken in weeks"] = 4 * sum(2 ** (-age / 20) for _, age in ages)
            inputs["taken in months"] = 4 * sum(2 ** (-age / 120) for _, age in ages)
            inputs["cycles since"] = min(4 * days * (len(ages) - 1) / (ages[0][1] - days + 1), 64)
    return inputs


def habit_inputs(log, user, item, now):
    """The inputs themselves, not counters. Points on a circle are complex numbers, and day 0 is a Monday."""

    def points(day, pause):
        turns = day, (day + 4) / 7, min(11 * math.log2(1 + 288 * pause), 160) / 256
        return [cmath.exp(2j * math.pi * math.floor(256 * turn + 1e-6) / 256) for turn in turns]

    def density(mean, point):
        return (1 - abs(0.9 * mean) ** 2) / abs(point - 0.9 * mean) ** 2

    users, own, taken, before = np.zeros(4, complex), None, 0, -math.inf
    for count, (items, day) in enumerate([(items, day) for who, items, day in log if who == user], 1):
        basket = np.array([*points(day, day - before), len(items) ** -0.5])
        if item in items:
            own, taken, last = own if taken else users, taken + 1, 1 / len(items)
            own = own + (basket - own) / min(taken + 2, 10)
        users, before = users + (basket - users) / np.minimum(count + np.array([1, 1, 1, 0]), 32), day
    if not taken:
        return [0] * 5
    ratios = [
        density(own[at], one) / density(users[at], one) for at, one in enumerate(points(now, now - before))
    ]
    ratios.append(abs(own[3] / users[3]) ** 2)
    return [*(math.log2((1 + 4 * ratio) / 5) for ratio in ratios), math.log2(1 + 16 * last)]


def sales(log, half_life, item=None, repeats=(False, True)):
    """Decayed sales as of the last basket, of one item or of all."""
    had, total = set(), 0
    for user, items, day in log:
        for one in items:
            if item in (None, one) and ((user, one) in had) in repeats:
                total += 2 ** ((day - log[-1][2]) / half_life)
            had.add((user, one))
    return total


def trend_inputs(log, item):
    return {
        "sold in hours": sales(log, 0.25, item),
        "sold in days": sales(log, 3, item),
        "sold in weeks": sales(log, 40, item),
        "first tries": sales(log, 7, item, [False]),
        "repeat rate": 64 * sales(log, 120, item, [True]) / (sales(log, 120, item) + 4),
    }


def follower_inputs(log, user, item):
    """The co-visit inputs, as they are while no two followers share a slot and none has aged.

    The user is no regular, and has small baskets.
    """
    sequences, soon, near = {}, {}, {}
    for place, (who, items, _) in enumerate(log):
        past, baskets = sequences.setdefault(who, []), sum(basket[0] == who for basket in log[:place])
        regular = len(past) - len(set(past)) >= 20 and len(past) >= 1.5 * baskets
        for row, one in enumerate(items):
            for gap, earlier in enumerate(past[::-1][: row + 2 if regular else 20], 1):
                if earlier != one:
                    soon[earlier, one] = soon.get((earlier, one), 0) + (gap <= 3) / gap**2
                    near[earlier, one] = near.get((earlier, one), 0) + gap**-0.5
                    near[one, earlier] = near.get((one, earlier), 0) + 0.3 * gap**-0.5
            past.append(one)

    def shares(counts, doubt):
        for source in sequences.get(user, [])[:-21:-1]:
            total = sum(count for (first, _), count in counts.items() if first == source)
            yield counts.get((source, item), 0) / (total + doubt)

    def next_share(first, second):
        total = sum(count for (source, _), count in soon.items() if source == first)
        return 1000 * soon.get((first, second), 0) / (total + 2)

    flat = 200 * sum(shares(near, 10))
    last, steps = sequences[user][-1], list(pairwise(sequences[user][-8:]))[::-1]
    steps = [(0.8**age, next_share(a, b), next_share(b, a)) for age, (a, b) in enumerate(steps) if a != b]
    weights = 1 + sum(weight for weight, _, _ in steps)
    forwards = 2 * sum(weight * math.log2((on + 3) / (back + 3)) for weight, on, back in steps) / weights
    bridges = [second for first, second in soon if first == last and next_share(last, second) > 20]
    counters = {
        "comes two steps after the last item": sum(
            next_share(last, bridge) * next_share(bridge, item) / 1000 for bridge in bridges
        ),
        "comes next": 1000 * sum(0.3**age * share for age, share in enumerate(shares(soon, 2))),
        "follows latest": 800 * sum(0.8**age * share for age, share in enumerate(shares(near, 10))),
        "comes after the last item": next_share(last, item),
        "comes before the last item": next_share(item, last),
        "follows any": flat,
        "follows more than chance": flat / 500 * (sales(log, 120) + 5) / (sales(log, 120, item) + 5),
    }
    inputs = {name: math.log2(1 + counter) for name, counter in counters.items()}
    onwards = inputs["comes after the last item"] - inputs["comes before the last item"]
    return inputs | {
        "lies on the user's course": 0.05 * forwards * onwards,
        "user goes forwards": forwards,
        "user's steps are common": 2
        * sum(weight * (math.log2(1 + on) - 4) for weight, on, _ in steps)
        / weights,
    }


def hashed_features(contexts, numbers, size):
    """ψ for item tokens, where each context token is (slot, signed value)."""
    features = np.zeros(size)
    for number in numbers:
        sign = -1 if number * 0x9E3779B1 >> 31 & 1 else 1
        for slot, amount in contexts:
            features[(slot + number) % size] += sign * amount
    return features


def network(hidden, bias, outputs, inputs, seen):
    units = inputs @ hidden + bias
    units[2:] = np.maximum(units[2:], 0)
    return units @ outputs[int(seen)]


def contest_loss(loss, scores, odds, winners):
    """The loss of a basket whose items are the first rows."""
    total = 0
    for winner in range(winners):
        margins, weights = scores[winner] - scores[winners:], odds[winners:]
        if loss == "softmax":
            total += math.log(1 + weights @ np.exp(-margins) / odds[winner])
        else:
            pairs = np.maximum(1 - margins, 0) if loss == "hinge" else np.log1p(np.exp(-margins))
            total += weights @ pairs / weights.sum()
    return total / math.sqrt(winners)


def slopes(function, point):
    """The gradient, by central differences."""
    steps = 1e-6 * np.eye(len(point))
    return np.array([function(point + step) - function(point - step) for step in steps]) / 2e-6


def hinge_pass(weights, differences, rate, l2):
    """Stochastic gradient descent on the hinge loss with L2, over ψ(winner) - ψ(loser) a row."""
    for difference in differences:
        weights = weights * (1 - rate * l2) + rate * difference * (weights @ difference < 1)
    return weights

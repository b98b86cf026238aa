"""The ranker's arithmetic, slowly and in float64. A basket is (user, items, day)."""

import cmath
import math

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


def default_contexts(log, user, kinds, now, start):
    """(group, slot, signed value) of the context tokens for ids, and for values, in a log of single items."""
    own = [(items[0], day) for who, items, day in log if who == user]
    recent = [text_hash(item) for item, _ in own[::-1]]
    pause = int(math.log2(1 + 144 * (now - own[-1][1])) / 2) if own else -1
    tokens = (
        [(1, combined(text_hash(user), start + round(own[0][1] * 86_400) * 10**6) | 1, 0.5, 0.5)]
        if own
        else []
    )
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


def hashed_features(contexts, numbers, size):
    """ψ for item tokens, where each context token is (slot, signed value)."""
    features = np.zeros(size)
    for number in numbers:
        sign = -1 if number * 0x9E3779B1 >> 31 & 1 else 1
        for slot, amount in contexts:
            features[(slot + number) % size] += sign * amount
    return features


def network(hidden, bias, outputs, inputs, standing):
    units = inputs @ hidden + bias
    units[3:] = np.maximum(units[3:], 0)
    return units @ outputs[standing]


def example_loss(loss, scores, odds, winners):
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


def vector_step(vectors, sums, basket, fresh, past, recent, popular):
    """The vectors after one basket. `past` and `recent` are lists of (item, weight)."""
    vectors, sums = vectors.copy(), sums.copy()

    def step(item, gradient):
        sums[item] += gradient @ gradient
        vectors[item] -= 0.7 * gradient / math.sqrt(sums[item] + 0.5)

    mate = 0.5 / (len(basket) - 1) if len(basket) > 1 else 0
    blend = [
        (item, 0.5 * weight / sum(each for _, each in part))
        for part in (past, recent)
        for item, weight in part
    ]
    blend += [(item, mate) for item in basket]
    context = sum(weight * vectors[item] for item, weight in blend)
    odds = [math.exp(context @ vectors[item]) for item in popular]
    slope, share = 0, 0
    for item, weight in zip(basket, fresh):
        own = context - mate * vectors[item]
        part = weight / (math.exp(own @ vectors[item]) + sum(odds))
        slope, share = slope - part * sum(odds) * vectors[item], share + part
        step(item, -part * sum(odds) * own)
    for item, one in zip(popular, odds):
        slope = slope + share * one * vectors[item]
        step(item, share * one * context)
    for item, weight in blend:
        step(item, weight * slope)
    return vectors

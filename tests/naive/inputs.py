"""The inputs that users share, counted anew from a log in time order. A basket is (user, items, day)."""

import math
from collections import Counter
from functools import cache
from itertools import accumulate, pairwise, permutations


def clocks(log):
    """The log's clock after each basket: the time that most of the last eight users have reached."""
    witnesses, clock = {}, -math.inf
    for user, _, day in log:
        witnesses[user] = day
        witnesses = dict(list(witnesses.items())[-8:])
        clock = max(clock, sorted(witnesses.values())[(len(witnesses) - 1) // 2])
        yield clock


def people(log, *how):
    return _people(tuple((user, tuple(items), day) for user, items, day in log), *how)


@cache
def _people(log, half_life, item, repeats=range(10**6)):
    """The faded count of the users who took an item after so many earlier times."""
    times, total = list(clocks(log)), 0
    elapsed = [
        0,
        *accumulate(min(after - before, 4) for before, after in pairwise(times)),
    ]  # a gap counts 4 days
    for user in {user for user, _, _ in log}:
        own = [(at, day) for at, (who, items, day) in enumerate(log) if who == user and item in items]
        for earlier, (at, day) in enumerate(own):
            if earlier in repeats:
                kept = 2 ** (-max(min(day, times[at]) - own[earlier - 1][1], 0) / half_life)
                amount = 1 if earlier == repeats[0] else 1 - kept + kept * 0.5 / earlier**2
                total += amount * 2 ** ((elapsed[at] - elapsed[-1]) / half_life)
    return total


def trend_inputs(log, item, seen=False):
    items, again = {one for _, items, _ in log for one in items}, range(1, 10**6)

    def everyone(*how):
        return sum(people(log, how[0], one, *how[1:]) for one in items)

    usual = people(log, 40, item) * everyone(0.25) / (everyone(40) + 1)
    odds = (people(log, 120, item, again) + 0.5) / (
        people(log, 120, item) * everyone(120, again) / everyone(120) + 0.5
    )
    return {
        "sold in hours": people(log, 0.25, item),
        "sold in days": people(log, 3, item),
        "sold in weeks": people(log, 40, item),
        "surge": max(people(log, 0.25, item) / (usual + 1) - 2, 0),
        "first tries": people(log, 7, item, range(1)),
        "taken again by others": odds - 1 if seen else 0,
        "repeat rate": 64 * people(log, 120, item, range(1, 10**6)) / (people(log, 120, item) + 4),
    }


def depth(baskets):
    """How many of a user's latest items count."""
    events = [item for items, _ in baskets for item in items]
    novelty = 1 - (len(events) - len(set(events))) / (len(events) + 20)
    return max(int(20 * novelty ** (8 * (1 - len(baskets) / len(events))) + 0.5), 2) if events else 20


def pair_counts(log):
    """What came next, near and in one basket, for baskets of a few items, while nothing has aged."""
    soon, near, together, histories = Counter(), Counter(), Counter(), {}
    for user, items, day in log:
        own = histories.setdefault(user, [])
        fresh = [
            (1 + sum(2 ** ((then - day) / 20) for had, then in own if item in had)) ** -0.5 for item in items
        ]
        before = [item for had, _ in own for item in had][::-1][: depth(own)]
        for row, item in enumerate(items):
            for gap, earlier in enumerate([*items[:row][::-1], *before][: max(12, len(before))], 1):
                if earlier != item:
                    mates = gap <= row
                    weight = fresh[row] * fresh[row - gap if mates else row]
                    soon[earlier, item] += weight * (gap <= 3) / gap**2
                    near[earlier, item] += weight * gap**-0.5
                    near[item, earlier] += weight * gap**-0.5 * (1 if mates else 0.3)
                    together[earlier, item] += weight * mates
                    together[item, earlier] += weight * mates
        own.append((items, day))
    return soon, near, together


def total(counts, source):
    return sum(count for (first, _), count in counts.items() if first == source)


def covisit_inputs(log, user, item):
    """The inputs themselves, for a user who takes one item at a time."""
    soon, near, _ = pair_counts(log)
    own = [items[0] for who, items, _ in log if who == user]
    sources = list(enumerate(own[:-21:-1]))

    def next_share(first, second):
        return 1000 * soon[first, second] / (total(soon, first) + 2)

    def summed(fade, power):
        return sum(fade**age * near[one, item] / (total(near, one) + 10) ** power for age, one in sources)

    last, steps, spread = own[-1], list(pairwise(own[-8:]))[::-1], total(near, item) + 10
    steps = [(0.8**age, next_share(a, b), next_share(b, a)) for age, (a, b) in enumerate(steps) if a != b]
    weights = 1 + sum(weight for weight, _, _ in steps)
    forwards = 2 * sum(weight * math.log2((on + 3) / (back + 3)) for weight, on, back in steps) / weights
    bridges = [second for first, second in list(soon) if first == last and next_share(last, second) > 20]
    bridges = sorted(bridges, key=lambda one: -next_share(last, one))[:16]
    counters = {
        "comes two steps after the last item": sum(
            next_share(last, one) * next_share(one, item) / 1000 for one in bridges
        ),
        "comes next": sum(0.3**age * next_share(one, item) for age, one in sources),
        "follows latest": 800 * summed(0.8, 1),
        "follows any": 200 * summed(1, 1),
        "follows more than chance": 0.4 * summed(1, 1) * sum(near.values()) / spread,
        "cosine with the latest": 200 * summed(0.8, 0.5) / spread**0.5,
        "cosine with any": 200 * summed(1, 0.5) / spread**0.5,
        "latest items that it follows": sum(near[one, item] > 0 for _, one in sources),
        "comes after the last item": next_share(last, item),
        "comes before the last item": next_share(item, last),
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


def _cosine(counts, one, other, doubt):
    return 200 * counts[one, other] / math.sqrt((total(counts, one) + doubt) * (total(counts, other) + doubt))


def _expected(counts, one, other):
    return total(counts, one) * total(counts, other) / (sum(counts.values()) + 1)


def cart_inputs(log, user, cart, item, kinds):
    _, near, together = pair_counts(log)
    cosines = [_cosine(together, one, item, 20) for one in cart]
    chances = [_expected(together, one, item) for one in cart]
    pairs = Counter(pair for _, items, _ in log for pair in permutations({kinds[one] for one in items}, 2))
    kind, others = kinds[item], {kinds[one] for one in cart} - {kinds[item]}
    days = {one: [day for who, items, day in log if who == user and one in items] for one in (item, *cart)}

    def share(end):
        return 8 * sum(bool(days[one]) and days[one][end] == days[item][end] for one in cart) / len(cart)

    return {
        "share of the cart that the user has had": 8 * sum(bool(days[one]) for one in cart) / len(cart),
        "last taken with the cart's items": share(slice(-1, None)),
        "first taken with the cart's items": share(slice(1)),
        "baskets short of chance": sum(
            max(chance / (together[one, item] + 1) - 1, 0) for one, chance in zip(cart, chances)
        ),
        "items in the cart": len(cart),
        "company that it keeps": 2 * total(together, item) / (people(log, 120, item) + 1),
        "chance beside the cart's items": sum(
            500 * together[one, item] / (total(together, one) + 20) for one in cart
        ),
        "cosine with the cart's items": sum(cosines),
        "cosine with the closest of them": max(cosines),
        "shared baskets beyond chance": sum(
            2 * max(together[one, item] - chance - 1, 0) / (chance + 1) for one, chance in zip(cart, chances)
        ),
        "cosine of nearby events": sum(_cosine(near, one, item, 10) for one in cart),
        "attribute 1 is in the cart": kind in map(kinds.get, cart),
        "attribute 1 cosine with the cart's": sum(_cosine(pairs, one, kind, 20) for one in others),
        "attribute 1 lift beside the cart's": max(
            (pairs[one, kind] / (_expected(pairs, one, kind) + 2) for one in others), default=0
        ),
    }


def trait_inputs(log, traits, user, item):
    """For a log in which nobody repeats. `traits` gives each user's values."""
    shares = []
    for trait in traits[user]:
        taken = [one for who, items, _ in log if trait in traits[who] for one in items]
        shares.append(200 * max(taken.count(item) - 1, 0) / (len(taken) + 30))
    return {
        "share among users with the same attributes": sum(shares) / len(shares),
        "share among the keenest of those": max(shares),
    }


def word_inputs(log, titles, user, cart, item):
    """`titles` are lists of words."""
    tokens = {one: {*words, *pairwise(words)} for one, words in titles.items()}
    having = Counter(token for own in tokens.values() for token in own)
    weights = {
        token: math.log2((len(titles) + 1) / (having[token] + 0.5)) ** 2
        for token in tokens[item]
        if having[token] > 1
    }
    baskets = [set().union(*map(tokens.get, items)) for who, items, _ in log if who == user][::-1]
    ages = {token: [age for age, own in enumerate(baskets) if token in own] for token in weights}
    whole, known = sum(weights.values()), sum(weights[token] for token in weights if ages[token])
    shared = sum(weight for token, weight in weights.items() if any(token in tokens[one] for one in cart))

    def mean(figure):
        return 32 * sum(weights[token] * figure(ages[token]) for token in weights if ages[token]) / whole

    return {
        "words known to the user": 32 * (known / whole) ** 2,
        "words usual for the user": mean(lambda ages: len(ages) / (len(baskets) + 1)),
        "words of the latest baskets": mean(lambda ages: sum(2 ** (-age / 6) for age in ages) / 4),
        "words of the last basket": mean(lambda ages: 4.0 ** -ages[0]),
        "rare words known to the user": known / 16,
        "words of the cart": 32 * shared / whole,
        "rare words of the cart": shared / 16,
    }


def evidence_inputs(events, item, now):
    """The inputs themselves, from one user's (type, item, day), where carts outweigh views."""
    own = [(kind, len(events) - step, day) for step, (kind, one, day) in enumerate(events, 1) if one == item]
    touches = [since for kind, since, _ in own if kind != "purchase"]
    if not touches:
        return {}
    latest = {kind: (since, (now - day) * 1440) for kind, since, day in own}
    bought = latest.get("purchase", [math.inf])[0]
    inputs = {"other events": math.log2(1 + len(touches))}
    if touches[-1] < bought:
        inputs["latest other events"] = math.log2(1 + 8 * sum(2 ** (-since / 6) for since in touches))
    for kind, name in (("purchase", "the goal"), ("cart", "grade 1"), ("view", "grade 2")):
        if kind in latest and latest[kind][0] <= bought:
            inputs[f"recency of {name} in steps"] = math.log2(1 + 128 / (latest[kind][0] + 1))
            inputs[f"recency of {name} in minutes"] = 0.4 * (20 - math.log2(1 + latest[kind][1]))
    return inputs

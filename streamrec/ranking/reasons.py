"""An item's score, split into parts that a person can read."""

from collections import defaultdict

import numpy as np

from streamrec.features import counters as c
from streamrec.features.catalogue import Catalogue
from streamrec.features.trends import DAYS
from streamrec.ranking import model as m
from streamrec.ranking.inputs import TERM
from streamrec.ranking.query import Query
from streamrec.ranking.request import NOW
from streamrec.ranking.scoring import cart_lift
from streamrec.records import SEPARATOR

BASELINE = "baseline"


def _input_parts(query: Query) -> np.ndarray:
    """What each dense input of the item just scored adds, against being zero.

    With its active units held fixed the network is linear, so its output splits exactly.
    """
    dense, inputs = query.model.weights.dense.astype(float), query.request.inputs[0].astype(float)
    side = int(inputs[m.SEEN] > 0.5)
    active = (query.request.hidden[0] > 0) * dense[m.OUTPUT : m.CURVES] * query.model.recipe.network
    slopes = 0.25 * dense[: m.BIAS].reshape(m.INPUTS, -1) @ active
    slopes += 0.2 * dense[m.SLOPES : m.GAINS].reshape(2, -1)[side]
    curves = dense[m.CURVES : m.SLOPES].reshape(2, m.INPUTS, m.KNOTS)[side]
    bends = [np.interp(y, np.arange(m.KNOTS), curve) - curve[0] for y, curve in zip(inputs, curves)]
    return slopes * inputs + bends


def _times(count: float) -> str:
    return "once" if round(count) == 1 else f"{count:,.0f} times"


def _history(query: Query, item: int) -> str:
    heads, words = query.users.tables.heads, query.users.tables.words
    if not query.seen(np.array([item], np.int32))[0]:
        return "never bought"
    start, length, _ = heads[c.KINDS * query.user + c.ITEMS]
    entries = words[start : start + length].reshape(-1, c.WIDTH)
    for entry in entries[entries[:, c.KEY] == item + 1]:
        days = max(query.request.state[NOW] // c.MICROSECONDS_A_MINUTE - entry[c.MINUTE], 0) // 1440
        when = ("within a day", "1 day ago", f"{days} days ago")[min(days, 2)]
        return f"bought {_times(entry[c.COUNT])}, last {when}"
    return "bought long ago"


def reasons(query: Query, catalogue: Catalogue, item: int) -> dict[str, float]:
    """Parts that add up to the ranker's score. `BASELINE` is what does not depend on the item's inputs."""
    score = float(query.score(np.array([item], np.int32))[0])
    model, request, of_input = query.model, query.request, _input_parts(query)
    last = int(request.recent[0])
    after = (
        f"after {catalogue.names([last])[0] or catalogue.ids([last])[0]}"
        if last >= 0
        else "after other items"
    )
    sold = model.trends.counts[item, DAYS] * model.trends.scale[DAYS]

    parts: dict[str, float] = defaultdict(float)
    parts[_history(query, item)] += of_input[m.SEEN : m.SOLD_HOURS].sum()
    sales = f"sold about {_times(sold)} in the last days" if sold >= 0.5 else "little sold in the last days"
    parts[sales] += of_input[m.SOLD_HOURS : m.COMES_NEXT].sum()
    parts[f"what others take {after}"] += of_input[m.COMES_NEXT : m.USER_BASKETS].sum()
    parts["often in one basket with the context"] += cart_lift(model, request, item)
    names = {m.EVERYONE: "its own appeal", m.USER: "the user's taste for it", m.OCCASION: "the occasion"}
    names |= {m.USER_VALUES: "users with the same attributes", m.MOMENT: "the time of the visit"}
    if request.inputs[0, m.ID_TERMS]:
        terms = model.weights.dense[m.GAINS : m.GAINS + m.GROUPS] * request.item_sums[0]
        for group, term in enumerate(terms):
            parts[names.get(group, f"what others take {after}")] += term

    values = model.items.learned_as[catalogue.values_of(np.array([item]))[1]]
    levels = model.items.attribute[values]
    counters = of_input[m.FIRST_LEVEL :].reshape(m.LEVELS, -1).sum(axis=1)
    for value, level, text in zip(values, levels, catalogue.values.texts(values)):
        shared = counters[level] / (levels == level).sum() if level < m.LEVELS else 0
        parts[text.replace(SEPARATOR, " ", 1)] += (
            shared + request.value_rows[request.value_place[value] & 0xFFFFFFFF, TERM]
        )
    found = {reason: float(part) for reason, part in sorted(parts.items(), key=lambda pair: -pair[1]) if part}
    return found | {BASELINE: score - sum(found.values())}

"""An item's score, split into parts that a person can read."""

from collections import defaultdict

import numpy as np

from streamrec.features import counters as c
from streamrec.features.catalogue import Catalogue
from streamrec.features.trends import DAYS
from streamrec.ranking import layout as m
from streamrec.ranking.hashed import each_term
from streamrec.ranking.inputs import TERM
from streamrec.ranking.network import FLOORS
from streamrec.ranking.query import Query
from streamrec.ranking.request import ID_CONTEXTS, NOW
from streamrec.ranking.scoring import cart_lift
from streamrec.records import SEPARATOR

_GROUPS = {
    m.EVERYONE: "its own appeal",
    m.USER: "the user's taste for it",
    m.USER_VALUES: "users with the same attributes",
    m.OCCASION: "the occasion",
    m.MOMENT: "the time of the visit",
}


def _input_parts(query: Query) -> np.ndarray:
    """What each dense input of the item just scored adds through the network.

    With its active units held fixed the network is linear, so its output splits exactly.
    """
    dense, inputs = query.model.weights.dense.astype(float), query.request.inputs[0]
    active = (query.request.hidden[0] > FLOORS) * dense[m.OUTPUT : m.GAINS].reshape(2, -1)[
        int(inputs[m.SEEN] > 0)
    ]
    return inputs * (dense[: m.BIAS].reshape(m.INPUTS, -1) @ active)


def _times(count: float) -> str:
    return "once" if round(count) == 1 else f"{count:,.0f} times"


def _history(query: Query, item: int) -> str:
    if not query.seen(np.array([item], np.int32))[0]:
        return "never bought"
    if item in query.cart:
        return "in the context"
    start, length, _ = query.users.tables.heads[c.KINDS * query.user + c.ITEMS]
    entries = query.users.tables.words[start : start + length].reshape(-1, c.WIDTH)
    for entry in entries[entries[:, c.KEY] == item + 1]:
        days = max(query.request.state[NOW] // c.MICROSECONDS_A_MINUTE - entry[c.MINUTE], 0) // 1440
        when = ("within a day", "1 day ago", f"{days} days ago")[min(days, 2)]
        return f"bought {_times(entry[c.COUNT])}, last {when}"
    return "bought long ago"


def reasons(query: Query, catalogue: Catalogue, item: int) -> dict[str, float]:
    """Parts that add up to the ranker's score, largest first. "baseline" is what no reason accounts for."""
    score = float(query.score(np.array([item], np.int32))[0])
    model, request, of_input = query.model, query.request, _input_parts(query)
    last = [number for number in request.recent[:1].tolist() if number >= 0]
    latest = catalogue.names(last)[0] or catalogue.ids(last)[0] if last else "no item"
    after = f"what others take after {latest}"
    sold = model.trends.counts[item, DAYS] * model.trends.scale[DAYS]
    sales = f"sold about {_times(sold)} in the last days" if sold >= 0.5 else "little sold in the last days"

    parts: dict[str, float] = defaultdict(float)
    parts[_history(query, item)] += of_input[m.SEEN : m.USUAL_HOUR].sum()
    parts["the times at which the user takes it"] += of_input[m.USUAL_HOUR : m.SMALL_BASKETS].sum()
    parts["the size of the baskets that the user takes it in"] += of_input[
        m.SMALL_BASKETS : m.SOLD_HOURS
    ].sum()
    parts[sales] += of_input[m.SOLD_HOURS : m.COMES_NEXT].sum()
    parts["what others take with the latest items"] += of_input[m.FOLLOWS_LATEST : m.AFTER_LAST].sum()
    parts[after] += of_input[m.COMES_NEXT] + of_input[m.AFTER_LAST : m.FORWARDS].sum()
    parts["often in one basket with the context"] += cart_lift(model, request, item)
    if request.inputs[0, m.ID_TERMS]:
        terms = np.empty(request.state[ID_CONTEXTS], np.float32)
        each_term(model, request, m.BY_ID, request.item_number[0], terms)
        for group, term in zip(request.groups[m.BY_ID].tolist(), terms):
            parts[_GROUPS.get(group, after)] += term

    values = model.items.learned_as[catalogue.values_of(np.array([item]))[1]]
    levels, rows = model.items.attribute[values], request.value_place[values] & 0xFFFFFFFF
    counters = of_input[m.FIRST_LEVEL :].reshape(m.LEVELS, -1).sum(axis=1)
    for row, level, text in zip(rows, levels, catalogue.values.texts(values)):
        shared = counters[level] / (levels == level).sum() if level < m.LEVELS else 0
        parts[text.replace(SEPARATOR, " ", 1)] += shared + request.value_rows[row, TERM]
    found = {reason: float(part) for reason, part in sorted(parts.items(), key=lambda pair: -pair[1]) if part}
    return found | {"baseline": score - sum(found.values())}

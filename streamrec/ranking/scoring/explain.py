"""An item's score, split into parts that a person can read."""

from collections import defaultdict

import numpy as np

from streamrec.features import user_counters as c
from streamrec.features.catalogue import Catalogue
from streamrec.features.popularity import DAYS, WEEKS
from streamrec.ranking.scoring import layout as m
from streamrec.ranking.scoring.hashed import each_term
from streamrec.ranking.scoring.inputs import TERM
from streamrec.ranking.scoring.network import FLOORS
from streamrec.ranking.scoring.query import Query
from streamrec.ranking.scoring.request import ID_CONTEXTS, NOW
from streamrec.ranking.scoring.score import cart_lift
from streamrec.records import SEPARATOR

_GROUPS = {
    m.EVERYONE: "its own appeal",
    m.USER: "the user's taste for it",
    m.USER_VALUES: "users with the same attributes",
    m.OCCASION: "the occasion",
    m.MOMENT: "the time of the visit",
}
_SMALLER = 0.25  # the input from which an item's baskets are clearly smaller than its user's
_BRISK = 5  # sales in recent days; fewer say less than those of recent months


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
    return {1: "once", 2: "twice"}.get(round(count), f"{count:,.0f} times")


def _sales(query: Query, item: int) -> str:
    trends = query.model.trends
    days, months = (float(trends.counts[item, span] * trends.scale[span]) for span in (DAYS, WEEKS))
    if days >= _BRISK:
        return f"sold about {_times(days)} in recent days"
    return f"sold about {_times(months)} in recent months" if months > 0.5 else "its earlier sales"


def _history(query: Query, item: int, taken: str) -> str:
    if not query.seen(np.array([item], np.int32))[0]:
        return f"never {taken}"
    if item in query.cart:
        return "in the context"
    start, length, _ = query.users.tables.heads[c.KINDS * query.user + c.ITEMS]
    entries = query.users.tables.words[start : start + length].reshape(-1, c.WIDTH)
    for entry in entries[entries[:, c.KEY] == item + 1]:
        days = max(query.request.state[NOW] // c.MICROSECONDS_A_MINUTE - entry[c.MINUTE], 0) // 1440
        when = ("in the past day", "1 day ago", f"{days} days ago")[min(days, 2)]
        count = int(entry[c.COUNT])
        return f"{taken} once, {when}" if count == 1 else f"{taken} {_times(count)}, last {when}"
    return f"{taken} long ago"


def reasons(query: Query, catalogue: Catalogue, item: int, purchases: bool) -> dict[str, float]:
    """Parts that add up to the ranker's score, largest first. "baseline" is what no reason accounts for.

    Unless the events are all `purchases`, nothing is called bought, and sales are weighted sums, not counts.
    """
    score = float(query.score(np.array([item], np.int32))[0])
    model, request, of_input = query.model, query.request, _input_parts(query)
    last = [number for number in request.recent[:1].tolist() if number >= 0]
    latest = last and (catalogue.names(last)[0] or catalogue.ids(last)[0])
    after = f"what others take after {latest}" if last else _GROUPS[m.EVERYONE]
    taken, sales = ("bought", _sales(query, item)) if purchases else ("chosen", "its popularity")
    history, inputs = _history(query, item, taken), request.inputs[0]
    usual = inputs[m.USUAL_HOUR : m.SMALL_BASKETS].sum() >= 0
    timing = f"{taken} at times like this" if usual else f"{taken} mostly at other times"
    sizes = f"{taken} even in small baskets" if inputs[m.SMALL_BASKETS] > _SMALLER else history

    parts: dict[str, float] = defaultdict(float)
    parts[history] += of_input[m.SEEN : m.USUAL_HOUR].sum()
    parts[timing] += of_input[m.USUAL_HOUR : m.SMALL_BASKETS].sum()
    parts[sizes] += of_input[m.SMALL_BASKETS : m.SOLD_HOURS].sum()
    parts[sales] += of_input[m.SOLD_HOURS : m.COMES_NEXT].sum()
    parts["what others take with the latest items"] += of_input[m.FOLLOWS_LATEST : m.AFTER_LAST].sum()
    parts[after] += of_input[m.COMES_NEXT] + of_input[m.AFTER_LAST : m.FORWARDS].sum()
    parts["often in one basket with the context"] += cart_lift(model, request, item)
    if inputs[m.ID_TERMS]:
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
